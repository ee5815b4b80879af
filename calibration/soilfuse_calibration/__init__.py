"""From scans and lab values to model.onnx, and from model.onnx to predictions.

Names load on first use, because a running station must not import scipy or scikit-learn.
"""

from importlib import import_module
from typing import Any

from soilfuse_drivers.errors import InputError

_MODULES = {
    "FusedRegressor": "estimator",
    "Layout": "layout",
    "Model": "model",
    "SoilModel": "soil_model",
    "calibrate": "validation",
    "cross_validate_pls": "pls",
    "join": "training_set",
    "load_recipe": "recipe",
    "read_lab": "tables.lab",
    "read_library": "library_files",
    "save_model": "export",
}
__all__ = ["InputError"]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
