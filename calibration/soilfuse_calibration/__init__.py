"""From scans and lab values to model.onnx, and from model.onnx to predictions. docs/api.md is the reference.

Names load on first use, because a running station must not import scipy or scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Beam

if TYPE_CHECKING:
    from soilfuse_calibration.data.library import Library
    from soilfuse_calibration.data.library_files import read_library
    from soilfuse_calibration.data.tables.lab import Lab, read_lab
    from soilfuse_calibration.data.training_set import TrainingSet, join
    from soilfuse_calibration.estimators.export import save_model
    from soilfuse_calibration.estimators.fused_regressor import FusedRegressor
    from soilfuse_calibration.estimators.soil_model import SoilModel
    from soilfuse_calibration.instrument_transfer.moved_model import Transfer
    from soilfuse_calibration.methods.registry import load_recipe
    from soilfuse_calibration.numerics.pls import cross_validate_pls
    from soilfuse_calibration.runtime.layout import Layout
    from soilfuse_calibration.runtime.model import Model, Prediction
    from soilfuse_calibration.validation.calibration import Calibration
    from soilfuse_calibration.validation.scoring import Scoring
    from soilfuse_calibration.workflow import calibrate, score, transfer

__all__ = [
    "Beam",
    "Calibration",
    "FusedRegressor",
    "InputError",
    "Lab",
    "Layout",
    "Library",
    "Model",
    "Prediction",
    "Scoring",
    "SoilModel",
    "TrainingSet",
    "Transfer",
    "calibrate",
    "cross_validate_pls",
    "join",
    "load_recipe",
    "read_lab",
    "read_library",
    "save_model",
    "score",
    "transfer",
]

_MODULES = {
    "Calibration": "validation.calibration",
    "FusedRegressor": "estimators.fused_regressor",
    "Lab": "data.tables.lab",
    "Layout": "runtime.layout",
    "Library": "data.library",
    "Model": "runtime.model",
    "Prediction": "runtime.model",
    "Scoring": "validation.scoring",
    "SoilModel": "estimators.soil_model",
    "TrainingSet": "data.training_set",
    "Transfer": "instrument_transfer.moved_model",
    "calibrate": "workflow",
    "cross_validate_pls": "numerics.pls",
    "join": "data.training_set",
    "load_recipe": "methods.registry",
    "read_lab": "data.tables.lab",
    "read_library": "data.library_files",
    "save_model": "estimators.export",
    "score": "workflow",
    "transfer": "workflow",
}

if not TYPE_CHECKING:  # or a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
