"""Scoring an exported model's predictions. A rejected sample counts by its extrapolated values."""

import tempfile
from pathlib import Path

import numpy as np

from soilfuse_calibration import Model, save_model
from support.data import estimates, rmse


def exported(fitted):
    with tempfile.TemporaryDirectory() as name:
        save_model(fitted, Path(name) / "model.onnx")
        return Model.load(Path(name) / "model.onnx")


def rejected(predictions):
    return 100 * float(np.mean([each.quality == "rejected" for each in predictions]))


def error(predictions, measured):
    return rmse([estimates({"values": p.values, "extrapolated": p.extrapolated}) for p in predictions], measured)
