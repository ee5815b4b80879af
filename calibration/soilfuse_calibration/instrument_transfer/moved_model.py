"""A model for the new instrument, from the old one and the standards."""

from dataclasses import dataclass
from dataclasses import replace as replace_field

import numpy as np
from msgspec.structs import replace

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.estimators.export import sealed
from soilfuse_calibration.graph.expression import Expr, evaluate, in_order
from soilfuse_calibration.instrument_transfer.remainder import Answers, Remainder
from soilfuse_calibration.instrument_transfer.standards import Standards, paired
from soilfuse_calibration.instrument_transfer.wrapping import corrected_inputs, widened_outputs, wrapped
from soilfuse_calibration.runtime.flags import Effect, flag_of
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.model import Model
from soilfuse_calibration.runtime.model_info import KnownAnswer, ModelInfo
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import SENSOR_NAMES, Array, Beam, Sensor

_VOLTAGE_TOLERANCE = 0.02
_BLUNT_CHECK = 4.0  # times its old limit


@dataclass(frozen=True, eq=False)
class Transfer:
    """A model that has been moved to another instrument.

    Attributes
    ----------
    model_bytes : bytes
        The content of the new model.onnx.
    standards : list of str
    gaps_before, gaps_after : dict of attribute to float
        The RMS gap between the two instruments' estimates of the standards. Each was left out for `gaps_after`.
    notes : list of str
    """

    model_bytes: bytes
    standards: list[str]
    gaps_before: dict[str, float]
    gaps_after: dict[str, float]
    notes: list[str]


def move_model(content: bytes, name: str, old: Library, new: Library) -> Transfer:
    model = Model(content, name)
    layout, standards = model.layout, paired(model.layout, old, new)
    reading = _Reading(model, standards)
    reading.check_the_model_knows_them()
    reshapes, left_out = {}, {}
    for sensor in standards.sensors:
        trials = {each: standards.left_out(sensor, each) for each in (False, True)}
        sizes = {each: reading.remainder({sensor: rows}).size for each, rows in trials.items()}
        reshapes[sensor] = sizes[True] < sizes[False]
        left_out[sensor] = trials[reshapes[sensor]]
        standards.check_they_match(sensor, left_out[sensor])
    remainder = reading.remainder(left_out)
    brightness = _brightness(standards)
    inputs = corrected_inputs(layout, {s: standards.correction(s, own) for s, own in reshapes.items()}, brightness)
    outputs = widened_outputs({key: own.shape[1] for key, own in reading.old.items()}, model.info.attributes, remainder)
    as_scanned = {sensor: standards.new.spectra[:, layout.columns(sensor)] for sensor in standards.sensors}
    seconds = np.array(model.info.library_seconds) / brightness
    info = replace(
        remainder.taken_into(model.info),
        layout=replace(layout, beams=_beams(layout, new, seconds) if "xrf" in standards.sensors else layout.beams),
        library_seconds=tuple(seconds.tolist()),
        known_answer=_known_answer(model, inputs, outputs, reading.rows(as_scanned).mean(axis=0), seconds / 4),
        provenance=replace(model.info.provenance, instruments=_instruments(model, standards)),
        validation=f"{model.info.validation}, then moved to another instrument by {remainder.standards} standards",
    )
    before, after = (dict(zip(model.names, own.errors.tolist())) for own in (reading.remainder(as_scanned), remainder))
    notes = [*standards.notes, *_losses(model.info, info, remainder)]
    return Transfer(sealed(wrapped(content, inputs, outputs), info), standards.old.ids, before, after, notes)


class _Reading:
    """The old model's answers for the standards. A sensor that they lack stands at the library's mean."""

    def __init__(self, model: Model, standards: Standards) -> None:
        self._model, self._standards = model, standards
        self._old_rows = np.where(np.isnan(standards.old.spectra), model.typical_row, standards.old.spectra)
        self.old = self._run(self._old_rows)

    def rows(self, changed: dict[Sensor, Array]) -> Array:
        rows = self._old_rows.copy()
        for sensor, values in changed.items():
            rows[:, self._model.layout.columns(sensor)] = values
        return rows

    def remainder(self, changed: dict[Sensor, Array]) -> Remainder:
        return Remainder.between(self.old, self._run(self.rows(changed)))

    def check_the_model_knows_them(self) -> None:
        """Its answers for other soils would say nothing of what the transfer costs."""
        old, checks = self._standards.old, self._model.info.checks
        distances = self._run(self._old_rows, old.live_time_s)["distance"]
        own = [each.head in self._standards.sensors and flag_of(each.name).effect is Effect.REJECTS for each in checks]
        rejected = [sample for sample, row in zip(old.ids, distances[:, own]) if (row > 1).any()]
        if 2 * len(rejected) > len(old.ids):
            raise InputError(
                f"The model rejects the old scans of {listed(rejected, 5)}. As the old ones, give scans from the "
                "instrument that this model is for, and use soils like the library's."
            )

    def _run(self, rows: Array, live_time_s: Array | None = None) -> Answers:
        seconds = np.tile(self._model.info.library_seconds, (len(rows), 1))
        return self._model.run(rows, seconds if live_time_s is None else np.fmin(live_time_s, seconds))


def _brightness(standards: Standards) -> Array:
    parts = standards.old.layout.parts("xrf")
    if "xrf" not in standards.sensors:
        return np.ones(len(parts))
    return np.array([standards.new.spectra[:, own].sum() / standards.old.spectra[:, own].sum() for own, _ in parts])


def _beams(layout: Layout, new: Library, seconds: Array) -> tuple[Beam | None, ...]:
    """The new instrument's, each for as long as gives the library's counts. Only the voltage must stay."""
    beams = []
    new_beams = [new.layout.beams[number] for number in new.layout.beams_as_in(layout)]
    for old_beam, new_beam, time_s in zip(layout.beams, new_beams, seconds.tolist()):
        if old_beam and new_beam and abs(new_beam.voltage_kv / old_beam.voltage_kv - 1) > _VOLTAGE_TOLERANCE:
            raise InputError(
                f"The model's beam is {old_beam}, and {new.name} has {new_beam}. Scan at the same voltage."
            )
        beam = new_beam or old_beam
        beams.append(beam and replace_field(beam, duration_s=round(time_s, 1)))
    return tuple(beams)


def _instruments(model: Model, standards: Standards) -> dict[str, tuple[str, ...]]:
    named = standards.new.provenance.instruments
    return model.info.provenance.instruments | {sensor: named.get(sensor, ()) for sensor in standards.sensors}


def _known_answer(
    model: Model, inputs: dict[str, Expr], outputs: dict[str, Expr], row: Array, seconds: Array
) -> KnownAnswer:
    """By numpy and the old model, so that loading the new one checks how its graph was put together."""
    given = {"spectra": row[None]} | ({"live_time_s": seconds[None]} if len(seconds) else {})
    corrected = _evaluated(inputs, given)
    answers = _evaluated(outputs, model.run(corrected["spectra"], corrected.get("live_time_s", np.empty(0))))
    return KnownAnswer(*({name: own[0].tolist() for name, own in each.items()} for each in (given, answers)))


def _evaluated(expressions: dict[str, Expr], given: dict[str, Array]) -> dict[str, Array]:
    sources = {expr: given[expr.detail] for expr in in_order(expressions.values()) if expr.op == "Input"}
    return dict(zip(expressions, evaluate(list(expressions.values()), sources)))


def _losses(old: ModelInfo, new: ModelInfo, remainder: Remainder) -> list[str]:
    head, notes = old.layout.heads[0], []
    lost = [a.name for a, b in zip(old.attributes, new.attributes) if head in a.skilled and head not in b.skilled]
    if lost and not any(each.skilled for each in new.attributes):
        raise InputError(
            "After the correction, the two instruments still differ too much for any attribute. "
            "Scan the standards again, more carefully, or calibrate the new instrument."
        )
    if lost:
        notes.append(f"The instruments still differ too much for {listed(lost, 30)}, which the new model withholds.")
    for sensor in old.layout.sensors:
        factor = 1 + max(own for check, own in zip(old.checks, remainder.allowances) if check.head == sensor)
        if factor > _BLUNT_CHECK:
            notes.append(f"The {SENSOR_NAMES[sensor]}'s domain check now lets {factor:.0f} times as much pass.")
    return notes
