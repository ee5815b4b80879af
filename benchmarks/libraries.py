"""The default model on three other libraries, with nothing set for any of them."""

import csv
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import row
from benchmarks.scoring import error, exported, rejected
from soilfuse_calibration import Model, SoilModel, calibrate, join, read_lab, read_library
from soilfuse_calibration.numerics.splits import k_folds
from support.data import SHARED, covered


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
    """Each field is predicted by a model of the others, which also lacks a sixth of their samples."""
    folder = SHARED / "field-survey"
    library, placed = read_library(folder / "visnir.csv"), read_lab(folder / "lab.csv", group="Field")
    whole = join(library, placed)
    ids, spectra, measured = np.array(whole.ids), whole.samples.spectra, whole.samples.targets
    row("field-survey, a field left out", "rejected %", "covered %", "known fields: rejected %", "covered %")
    for name, lab in (("with positions", placed), ("with only --group", replace(placed, places={}))):
        new, known, new_rows, known_rows = [], [], [], []
        for number, field in enumerate(np.unique(whole.groups)):
            is_new, is_spared = whole.groups == field, np.arange(len(ids)) % 6 == number
            model = Model(calibrate(join(library.rows(ids[~is_new & ~is_spared].tolist()), lab)).model_bytes(), "model")
            for each in np.flatnonzero(is_new | is_spared):
                named = None if is_new[each] or lab.places else whole.groups[each]
                found = model.predict(spectra[[each]], places=[lab.places.get(ids[each])], library_field=named)
                (new if is_new[each] else known).extend(found)
                (new_rows if is_new[each] else known_rows).append(each)
        row(
            name, rejected(new), covered(new, measured[new_rows]), rejected(known), covered(known, measured[known_rows])
        )


def halves():
    """A model of the northern, southern, eastern or western half of each field, on the other half."""
    folder = SHARED / "field-survey"
    library, lab = read_library(folder / "visnir.csv"), read_lab(folder / "lab.csv", group="Field")
    whole, shares = join(library, lab), []
    for degrees in whole.places.T:
        middles = np.array([np.median(degrees[whole.groups == field]) for field in whole.groups])
        for sampled in (degrees > middles, degrees <= middles):
            model = Model(
                calibrate(join(library.rows(np.array(whole.ids)[sampled].tolist()), lab)).model_bytes(), "model"
            )
            found = model.predict(whole.samples.spectra[~sampled], places=list(map(tuple, whole.places[~sampled])))
            shares.append(covered(found, whole.samples.targets[~sampled]))
    row("field-survey, the other half of each field, covered %", *shares)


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
    halves()
    wet_dry()
