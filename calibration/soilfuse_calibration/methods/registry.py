"""Every method, by the name that `--method` and recipes know it by. A new one is a module, and a line here."""

from pathlib import Path

from soilfuse_calibration.methods import fusion, joined_pls, kernel, outer_product, single_sensor, svm
from soilfuse_calibration.methods.fitter import Method
from soilfuse_calibration.methods.fused import fused
from soilfuse_calibration.methods.recipe import Recipe, read_recipe
from soilfuse_drivers.errors import InputError

MOST_SAMPLES_FOR_SQUARE_METHODS = 2000

METHODS = {
    "visnir": Method(single_sensor.fit, sensors=("visnir",)),
    "xrf": Method(single_sensor.fit, sensors=("xrf",)),
    "sf-pls": Method(joined_pls.fit),
    "sf-svm": Method(svm.fit, is_square=True),
    "opa-fs": Method(outer_product.fit_on_full_spectra, is_square=True),
    "opa-ss": Method(outer_product.fit_on_selected_variables, is_square=True),
    "gr2": fused("gr2", fusion.granger_ramanathan, "visnir", "xrf"),
    "gr3": fused("gr3", fusion.granger_ramanathan, "visnir", "xrf", "sf-pls"),
    "ls2": fused("ls2", fusion.least_squares, "visnir", "xrf"),
    "ls3": fused("ls3", fusion.least_squares, "visnir", "xrf", "sf-pls"),
    "iv": fused("iv", fusion.inverse_variance, "visnir", "xrf"),
    "kernel": Method(kernel.fit, sensors=None),
}


def load_recipe(name: str | Path) -> Recipe:
    """Read a recipe: the preprocessing and the methods that a calibration tries.

    Parameters
    ----------
    name : str or Path
        A shipped recipe's name, such as "auto", or the path of a TOML file.

    Raises
    ------
    InputError
        If the file is no valid recipe. The message names the key.
    """
    recipe = read_recipe(name)
    if unknown := [method for method in recipe.methods if method not in METHODS]:
        raise InputError(f'{name}: there is no method "{unknown[0]}". The methods are {", ".join(METHODS)}.')
    return recipe
