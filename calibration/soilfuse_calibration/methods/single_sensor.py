"""PLS on one sensor, or MLR where the recipe says so."""

from soilfuse_calibration.methods import pls_search
from soilfuse_calibration.methods.fitter import Fitter, Sensors
from soilfuse_calibration.methods.formula import Member


def fit(fitter: Fitter, sensors: Sensors) -> Member:
    (sensor,) = sensors
    settings = fitter.recipe.sensor(sensor)
    candidates = fitter.views(fitter.recipe, sensor, settings.pls or list(fitter.recipe.views(sensor)))
    member, choices = pls_search.search(fitter.task, candidates, full_rank=settings.regressor == "mlr")
    if settings.select_variables:
        member, choices = fitter.selections[sensor] = pls_search.select_variables(fitter.task, member, choices)
    fitter.choices[sensor] = choices
    return member
