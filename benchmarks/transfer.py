"""A model on a second instrument: corn on two real ones, and Tavares's soils through a simulated other XRF.

The standards are eight of the training samples, drawn at random. An argument is the number of fold seeds.
"""

import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import row
from benchmarks.scoring import error, rejected
from soilfuse_calibration import Model, SoilModel, join, read_lab, read_library, save_model, transfer
from soilfuse_calibration.numerics.splits import k_folds
from support.data import SHARED, covered, geometric_mean, tavares
from support.instruments import OTHER_XRFS, through_another_xrf

STANDARDS = 8


def fitted(data, spectra, rows, path):
    model = SoilModel(data.library.layout, attributes=data.attributes, repeats=1)
    save_model(model.fit(spectra[rows], data.samples.targets[rows]), path)
    return Model.load(path)


def compare(title, data, seconds, seeds, folder, with_new_calibration):
    """`seconds` has the same samples' spectra on each second instrument."""
    first, predictions, order = data.samples.spectra, defaultdict(list), []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        for out in k_folds(np.arange(len(first)), 5, rng) == np.arange(5)[:, None]:
            model = fitted(data, first, ~out, folder / "first.onnx")
            ids = rng.choice(np.array(data.ids)[~out], STANDARDS, replace=False).tolist()
            order += list(np.flatnonzero(out))
            predictions["the first instrument"] += model.predict(first[out])
            for name, second in seconds.items():
                new = replace(data.library, spectra=second)
                moved = transfer(folder / "first.onnx", data.library.rows(ids), new.rows(ids))
                predictions[f"{name}, as it is"] += model.predict(second[out])
                predictions[f"{name}, transferred"] += Model(moved.model_bytes, "moved").predict(second[out])
                if with_new_calibration:
                    anew = fitted(data, second, ~out, folder / "second.onnx")
                    predictions[f"{name}, calibrated anew"] += anew.predict(second[out])
    measured = data.samples.targets[order]
    own = geometric_mean(error(predictions["the first instrument"], measured))
    row(title, "RMSE", "÷ the first's", "covered %", "rejected %")
    for name, each in predictions.items():
        rmse = geometric_mean(error(each, measured))
        row(name, rmse, f"{rmse / own:.3f}", covered(each, measured), rejected(each))


def corn(seeds, folder):
    lab = read_lab(SHARED / "corn/lab.csv")
    first, second = (join(read_library(SHARED / f"corn/{name}.csv"), lab) for name in ("first", "second"))
    compare("corn", first, {"the second": second.samples.spectra}, seeds, folder, with_new_calibration=True)


def xrf(seeds, folder):
    data = tavares()
    seconds = {name: through_another_xrf(data.library, **how).spectra for name, how in OTHER_XRFS.items()}
    compare("Tavares", data, seconds, seeds, folder, with_new_calibration=False)


if __name__ == "__main__":
    for measure in (corn, xrf):
        with tempfile.TemporaryDirectory() as name:
            measure(int(sys.argv[1]) if sys.argv[1:] else 3, Path(name))
