"""A model as one station uses it: with known beams, and checked against what is measured."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import msgspec
import numpy as np

from soilfuse_calibration.runtime.area import Place
from soilfuse_calibration.runtime.flags import Flag
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.model import Model, Prediction
from soilfuse_calibration.runtime.model_info import Preparation
from soilfuse_calibration.runtime.prepare import Prepared, Preparer, ReducedScan, check_coverage
from soilfuse_calibration.runtime.xrf_checks import same_setting
from soilfuse_daemon.core.config import JAVADI_BEAMS, Procedure
from soilfuse_daemon.core.messages import AttributeInfo, Mode, ModelSummary
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array, Beam, Sensor


@dataclass(frozen=True, slots=True)
class ScannedSoil:
    """What a model is told of one measurement. `flags` are those that it has already."""

    scans: Sequence[ReducedScan]
    flags: Sequence[str] = ()
    mode: Mode = "station"
    place: Place | None = None
    library_field: str | None = None
    preparation: Preparation = "unstated"


class Predictor:
    """With no model it still checks scans, and its predictions are empty.

    `stated` are station.toml's beams, which stand in for those that the model does not know.
    """

    def __init__(self, model: Model | None = None, stated: Sequence[Beam] = (), name: str = "The model") -> None:
        self.model, self.name, self.stated_beams = model, name, tuple(stated)
        self.model_id = model.id if model else None
        self.layout, self.area = (model.layout, model.info.area) if model else (Layout(), None)
        known = self.layout.beams
        if stated and known:
            if len(stated) != len(known) or any(
                own and not same_setting(own, given) for own, given in zip(known, stated)
            ):
                wanted = "; ".join(str(beam or "unknown") for beam in known)
                raise InputError(
                    f"{name} was calibrated for the beams {wanted}, and [procedure] beams lists others. "
                    "Make them agree."
                )
            self.layout = msgspec.structs.replace(
                self.layout, beams=tuple(own or given for own, given in zip(known, stated))
            )
        self.preparer = Preparer(self.layout)
        self.units = {attribute.name: attribute.unit for attribute in model.info.attributes} if model else {}

    @property
    def any_field(self) -> str | None:
        """For what comes from no field, such as a check soil, and is judged as the library's own soil is."""
        return next(iter(self.area.fields), None) if self.area else None

    def uses(self, sensor: Sensor) -> bool:
        return self.model is None or sensor in self.layout.sensors

    def beams(self, procedure: Procedure) -> list[Beam]:
        """What the XRF fires at each position: the stated beams, or else the model's, or else Javadi's."""
        if not self.uses("xrf"):
            return []
        if procedure.beams or self.model is None:
            return [each.beam() for each in procedure.beams or JAVADI_BEAMS]
        if None in self.layout.beams:
            raise InputError(
                f"{self.name} does not know its beams, since a table does not say. State them in the station's "
                "settings (`[procedure] beams in station.toml`), or calibrate again with them (`--beam`)."
            )
        return [
            replace(beam, duration_s=float(np.ceil(beam.duration_s / procedure.positions)))
            for beam in self.layout.beams
            if beam
        ]

    def check_wavelengths(self, wavelengths_nm: Array, instrument: str) -> None:
        for _, axis in self.layout.parts("visnir"):
            check_coverage("visnir", wavelengths_nm, axis, instrument)

    def mismatches(self, preparation: Preparation, instruments: Iterable[tuple[Sensor, str]]) -> list[str]:
        named: dict[str, list[str]] = {}
        for sensor, name in instruments:
            if self.uses(sensor):
                named.setdefault(sensor, []).append(name)
        return self.model.info.provenance.mismatches(preparation, named) if self.model else []

    def predict(self, soils: Sequence[ScannedSoil]) -> list[Prediction]:
        """Neighbours that are alike but for their scans and places go through the model together, which is faster."""
        if self.model is None:
            return [_without_a_model(soil) for soil in soils]
        runs = groupby(soils, lambda soil: (soil.mode, soil.library_field, soil.preparation))
        return [prediction for _, run in runs for prediction in self._predict_alike(self.model, list(run))]

    def _predict_alike(self, model: Model, soils: list[ScannedSoil]) -> list[Prediction]:
        pooled, first = [self.preparer.pool(soil.scans) for soil in soils], soils[0]
        expected: tuple[Sensor] | None = ("visnir",) if first.mode == "moving" else None
        places = [soil.place for soil in soils]
        predictions = model.predict(*_stacked(pooled), expected, places, first.library_field, first.preparation)
        for soil, prepared, prediction in zip(soils, pooled, predictions):
            flags = [*prepared.flags, *soil.flags]
            if model.info.provenance.synthetic:
                flags.append(Flag.SYNTHETIC)
            positions = self._positions(soil.scans) if "xrf" in prediction.sensors else []
            if positions and disagree(model.predict(*_stacked(positions), None, None, self.any_field, "dried")):
                flags.append(Flag.POSITIONS_DISAGREE)
            for flag in flags:
                prediction.add_flag(flag)
        return predictions

    def summary(self) -> ModelSummary | None:
        if self.model is None:
            return None
        info, head = self.model.info, self.layout.heads[0]
        attributes = {
            a.name: AttributeInfo(
                a.unit,
                a.method,
                head in a.skilled,
                info.scores.get(a.name),
                a.name in info.area.elsewhere[head] if info.area else None,
            )
            for a in info.attributes
        }
        beams = [str(beam or "unknown") for beam in self.layout.beams]
        library = info.provenance
        return ModelSummary(
            id=self.model.id,
            recipe=info.recipe,
            sensors=self.layout.sensors,
            beams=beams,
            preparation=library.preparation,
            synthetic=library.synthetic,
            validation=info.validation,
            rejected_share=info.rejected_share,
            attributes=attributes,
            library_fields=list(info.area.fields) if info.area else [],
        )

    def _positions(self, scans: Sequence[ReducedScan]) -> list[Prepared]:
        """Each XRF position that has every beam, if there are several."""
        own = [scan for scan in scans if scan.sensor == "xrf" and "xrf" in self.layout.sensors]
        pooled = [
            self.preparer.pool([s for s in own if s.position == position]) for position in {s.position for s in own}
        ]
        whole = [each for each in pooled if np.isfinite(each.live_time_s).all()]
        return whole if len(whole) > 1 else []


def _stacked(prepared: Sequence[Prepared]) -> tuple[Array, Array]:
    return np.array([each.row for each in prepared]), np.array([each.live_time_s for each in prepared])


def _without_a_model(soil: ScannedSoil) -> Prediction:
    prediction = Prediction.empty(sensors=tuple(dict.fromkeys(scan.sensor for scan in soil.scans)))
    for flag in [Flag.NO_MODEL, *soil.flags, *(flag for scan in soil.scans for flag in scan.flags)]:
        prediction.add_flag(flag)
    return prediction


def disagree(positions: Sequence[Prediction]) -> bool:
    """Whether the intervals for one soil's positions fail, on the whole, to overlap."""
    squares = []
    for name in positions[0].values if positions else ():
        bounds = ((each.lo[name], each.values[name], each.hi[name]) for each in positions)
        halves = [
            max(value - lo, hi - value)
            for lo, value, hi in bounds
            if lo is not None and value is not None and hi is not None
        ]
        if halves:
            estimates = [each.extrapolated.get(name, each.values[name] or 0.0) for each in positions]
            squares.append(((max(estimates) - min(estimates)) / (2 * sum(halves) / len(halves))) ** 2)
    return sum(squares) > len(squares)
