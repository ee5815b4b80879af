"""Tavares et al.'s (2021) table beside ours, and every method's skill on shuffled lab values, which must be none."""

from dataclasses import replace

import numpy as np

from benchmarks import row
from soilfuse_calibration import calibrate
from support.data import TAVARES, geometric_mean, paper_rmse, tavares


def table(data):
    scores = calibrate(data, "tavares2021", validate=f"ids:{TAVARES / 'validation_ids.txt'}").scores
    row("RMSE, ours (paper's)", *data.attributes, "ours ÷ paper's")
    for method, theirs in paper_rmse().items():
        ours = np.array([scores[method][name].rmse for name in data.attributes])
        row(method, *(f"{a:.2f} ({b:.2f})" for a, b in zip(ours, theirs)), geometric_mean(ours / theirs))


def shuffled(data):
    targets = np.random.default_rng(0).permutation(data.samples.targets)
    data = replace(data, samples=replace(data.samples, targets=targets), groups=None)
    row("shuffled", "method", "mean R²", "highest R²")
    for recipe, method in (("auto", None), ("auto", "iv"), ("tavares2021", None), ("javadi2021", None)):
        calibration = calibrate(data, recipe, method, "cv:1x5")
        assert not any(attribute.skilled for attribute in calibration.model.attributes_)
        for name, scores in calibration.scores.items():
            r2 = [each.r2 for each in scores.values()]
            row(recipe, name, f"{np.mean(r2):.2f}", f"{max(r2):.2f}")


if __name__ == "__main__":
    table(tavares())
    shuffled(tavares())
