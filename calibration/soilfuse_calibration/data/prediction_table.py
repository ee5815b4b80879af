"""Predictions for a library's samples, as `predict` writes them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.data.streamed_library import StreamedLibrary
from soilfuse_calibration.data.tables.writing import table_writer
from soilfuse_calibration.runtime.flags import Effect, Flag, advice, flag_of
from soilfuse_calibration.runtime.instrument_shift import RejectionTally, rejecting_sensors
from soilfuse_calibration.runtime.model import Model, Prediction

_HEADINGS = ("id", "quality", "flags")
_ENDINGS = ("", "_lo", "_hi", "_extrapolated")


@dataclass
class Outcomes:
    qualities: Counter[str] = field(default_factory=Counter)
    flags: Counter[str] = field(default_factory=Counter)
    rejections: RejectionTally = field(default_factory=RejectionTally)

    def add(self, prediction: Prediction) -> None:
        self.qualities[prediction.quality] += 1
        self.flags.update(prediction.flags)
        self.rejections.add(prediction.sensors, prediction.flags)

    def advice(self) -> list[str]:
        """What to do about the samples that lost their values."""
        shift = self.rejections.advice()
        lines = [shift] if shift else []
        for flag, count in self.flags.most_common():
            if shift and rejecting_sensors([flag]):
                lines.append(f"{count} {flag}.")
            elif flag_of(flag).effect is Effect.REJECTS or flag in (Flag.NEW_FIELD, Flag.MOIST_SOIL):
                lines.append(f"{count} {flag}: {advice(flag)}")
        return lines


def predictions_of(
    model: Model, library: StreamedLibrary, library_fields: Mapping[str, str]
) -> Iterator[tuple[str, Prediction]]:
    """With the flags that reading the spectra gave. `library` is on the model's axes, and `library_fields` is by id."""
    for block in library.blocks():
        for library_field, ids in groupby(block.ids, library_fields.get):
            own = block.rows(list(ids))
            yield from zip(own.ids, _predicted(model, own, library_field))


def all_from_field(model: Model, library: StreamedLibrary, name: str | None) -> dict[str, str]:
    """As `library_fields`."""
    if name is not None and model.info.area:
        model.info.area.check_field(name)
    return {} if name is None else dict.fromkeys(library.labels.ids, name)


def write_predictions(path: Path, model: Model, library: StreamedLibrary, library_field: str | None) -> Outcomes:
    outcomes, library_fields = Outcomes(), all_from_field(model, library, library_field)
    with table_writer(path, [*_HEADINGS, *(name + ending for name in model.names for ending in _ENDINGS)]) as write:
        for sample, each in predictions_of(model, library, library_fields):
            groups = (each.values, each.lo, each.hi, each.extrapolated)
            write([sample, each.quality, ";".join(each.flags)], (own.get(n) for n in model.names for own in groups))
            outcomes.add(each)
    return outcomes


def _predicted(model: Model, library: Library, library_field: str | None) -> list[Prediction]:
    places, provenance = [library.places.get(sample) for sample in library.ids], library.provenance
    predictions = model.predict(
        library.spectra, library.live_time_s, None, places, library_field, provenance.preparation
    )
    shared = model.info.provenance.mismatches(provenance.preparation, provenance.instruments)
    if model.info.provenance.synthetic:
        shared.append(Flag.SYNTHETIC)
    for sample, prediction in zip(library.ids, predictions):
        for flag in (*library.flags.get(sample, ()), *shared):
            prediction.add_flag(flag)
    return predictions
