"""The default model on three other libraries, with nothing set for any of them."""

import csv
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import row
from benchmarks.scoring import covered, error, exported, rejected
from soilfuse_calibration import Model, SoilModel, calibrate, join, read_lab, read_library
from soilfuse_calibration.splits import k_folds
from support.data import SHARED


def nirsoil():
    folder = SHARED / "nirsoil"
    data = join(read_library(folder / "nir.csv", visnir_unit="absorbance"), read_lab(folder / "lab.csv"))
    with (folder / "lab.csv").open() as file, tempfile.TemporaryDirectory() as name:
        test = [line["id"] for line in csv.DictReader(file) if line["set"] == "test" and line["id"] in data.ids]
        (ids := Path(name) / "ids.txt").write_text("\n".join(test))
        calibration = calibrate(data, validate=f"ids:{ids}")
    out = np.isin(data.ids, test)
    predictions = Model(calibration.model_bytes(), "model").predict(data.samples.spectra[out])
    row(
        "nirsoil, its test set",
        *_errors(calibration),
        f"covered {covered(predictions, data.samples.targets[out]):.1f} %",
    )


def field_survey():
    folder = SHARED / "field-survey"
    calibration = calibrate(join(read_library(folder / "visnir.csv"), read_lab(folder / "lab.csv", group="Field")))
    row("field-survey, 3 × 5-fold", *_errors(calibration), f"rejected {100 * calibration.rejected_share:.1f} %")
    row("field-survey, each field left out", *(f"{a} {s.rmse:.3g}" for a, s in calibration.new_group_scores.items()))


def new_fields():
    """Each field is predicted by a model of the others, with and without its samples' positions."""
    folder = SHARED / "field-survey"
    data = join(read_library(folder / "visnir.csv"), read_lab(folder / "lab.csv", group="Field"))
    blind, placed, order = [], [], []
    for field in np.unique(data.groups):
        model, out = Model(calibrate(data, validate=f"groups:{field}").model_bytes(), "model"), data.groups == field
        blind += model.predict(data.samples.spectra[out])
        placed += model.predict(data.samples.spectra[out], places=list(map(tuple, data.places[out])))
        order += list(np.flatnonzero(out))
    row("field-survey, new fields", "rejected %", "covered %")
    for name, each in (("without positions", blind), ("with positions", placed)):
        row(name, rejected(each), covered(each, data.samples.targets[order]))


def wet_dry():
    folder = SHARED / "wet-dry"
    dry, wet = (read_library(folder / f"{name}.csv", visnir_unit="absorbance") for name in ("dry", "wet"))
    data = join(dry, read_lab(folder / "lab.csv"), wet)
    samples, found = data.samples, []
    for seed in range(5):
        folds, predictions = (
            k_folds(samples.groups, 5, np.random.default_rng(seed)),
            np.empty((4, len(samples)), object),
        )
        for out in folds == np.arange(5)[:, None]:
            for number, pairs in enumerate((None, samples.wet[~out])):
                fitted = SoilModel(data.library.layout, attributes=data.attributes, repeats=1)
                model = exported(fitted.fit(samples.spectra[~out], samples.targets[~out], wet=pairs))
                predictions[2 * number, out] = model.predict(samples.spectra[out])
                predictions[2 * number + 1, out] = model.predict(samples.wet[out])
        found.append([(error(each, samples.targets)[0], rejected(each)) for each in predictions])
    row("wet-dry, mean of five 5-fold seeds", "RMSE", "rejected %")
    names = ("dry model, dry soil", "dry model, wet soil", "EPO, dry soil", "EPO, wet soil")
    for name, figures in zip(names, np.mean(found, axis=0)):
        row(name, *figures)


def _errors(calibration):
    return [f"{name} {scores.rmse:.3g}" for name, scores in calibration.scores["chosen"].items()]


if __name__ == "__main__":
    nirsoil()
    field_survey()
    new_fields()
    wet_dry()
