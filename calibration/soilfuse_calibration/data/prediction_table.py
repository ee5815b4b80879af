"""Predictions for a library's samples, as `predict` writes them."""

import csv
from collections.abc import Sequence
from pathlib import Path

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.runtime.flags import Flag
from soilfuse_calibration.runtime.model import Model, Prediction
from soilfuse_drivers.io.output import distinct_headings, replacing, spreadsheet_text

_HEADINGS = ("id", "quality", "flags")
_ENDINGS = ("", "_lo", "_hi", "_extrapolated")


def predict_library(model: Model, library: Library, library_field: str | None = None) -> list[Prediction]:
    """With the flags that reading the spectra gave. `library` is on the model's axes."""
    if library_field is not None and model.info.area:
        model.info.area.check_field(library_field)
    places = [library.places.get(sample) for sample in library.ids]
    predictions = model.predict(library.spectra, library.live_time_s, places=places, library_field=library_field)
    shared = model.info.provenance.mismatches("unstated", library.provenance.instruments)
    if model.info.provenance.synthetic:
        shared.append(Flag.SYNTHETIC)
    for sample, prediction in zip(library.ids, predictions):
        for flag in (*library.flags.get(sample, ()), *shared):
            prediction.add_flag(flag)
    return predictions


def write_predictions(path: Path, names: Sequence[str], ids: Sequence[str], predictions: Sequence[Prediction]) -> None:
    headings = distinct_headings([*_HEADINGS, *(name + ending for name in names for ending in _ENDINGS)])
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(spreadsheet_text, headings))
        for sample, each in zip(ids, predictions):
            numbers = (
                group.get(name) for name in names for group in (each.values, each.lo, each.hi, each.extrapolated)
            )
            writer.writerow([spreadsheet_text(sample), each.quality, ";".join(each.flags), *numbers])
