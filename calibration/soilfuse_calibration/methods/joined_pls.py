"""PLS on both sensors' features side by side (SF-PLS)."""

from soilfuse_calibration.graph.expression import Expr
from soilfuse_calibration.methods.fitter import Fitter, Sensors
from soilfuse_calibration.methods.formula import Member, Task
from soilfuse_calibration.methods.pls_search import pls_on


def fit(fitter: Fitter, sensors: Sensors) -> Member:
    def on_pair(task: Task, visnir: Expr, xrf: Expr) -> Member:
        joined = fitter.side_by_side(visnir, xrf)
        member = pls_on(task, joined).member(joined)
        task.training.forget(joined)
        return member

    return fitter.on_chosen_views(on_pair)
