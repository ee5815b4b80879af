"""Outer product analysis (Javadi and Mouazen 2021, section 2.10.1), without forming the outer product.

The inner product of two flattened outer products is the product of the two sensors' inner products.
"""

import numpy as np

from soilfuse_calibration.graph.expression import Expr
from soilfuse_calibration.methods.fitter import Fitter, Sensors
from soilfuse_calibration.methods.formula import Formula, Member, Task, assemble
from soilfuse_calibration.methods.pls_search import best_pls, select_variables
from soilfuse_calibration.numerics.pls import gram_factor
from soilfuse_calibration.preprocessing.training import Training


def fit_on_full_spectra(fitter: Fitter, sensors: Sensors) -> Member:
    return fitter.on_chosen_views(outer_product_member)


def fit_on_selected_variables(fitter: Fitter, sensors: Sensors) -> Member:
    selected = []
    for sensor in sensors:
        member, choices = fitter.member(sensor), fitter.chosen(sensor)
        if sensor not in fitter.selections:
            fitter.selections[sensor] = select_variables(fitter.task, member, choices)
        selected.append([each.signal.expr.take(np.asarray(each.variables)) for each in fitter.selections[sensor][1]])
    pieces = [
        (np.array([attribute]), outer_product_member(fitter.task.only([attribute]), *views))
        for attribute, views in enumerate(zip(*selected))
    ]
    return assemble(pieces, len(pieces))


def outer_product_member(task: Task, first: Expr, second: Expr) -> Member:
    # The paper shifts each spectrum so that its minimum is zero.
    kernel = _kernel(task.training, first - first.reduce("Min"), second - second.reduce("Min"))
    gram = task.training.values(kernel)
    means = gram.mean(axis=0)
    features = gram_factor(gram - means - means[:, None] + means.mean())
    found = best_pls(task, features)
    dual = features @ (found.coefficients / np.maximum((features**2).sum(axis=0), 1e-300)[:, None])
    dual -= dual.mean(axis=0)
    return Member(Formula({kernel: dual}, found.intercept - means @ dual), found.out_of_fold)


def _kernel(training: Training, u: Expr, v: Expr) -> Expr:
    """Inner products with each training row, of u⊗v − ū⊗v̄ = a⊗v + ū⊗b, where a = u − ū and b = v − v̄.

    Taking the mean spectra's product out beforehand saves the digits that centring afterwards would lose.
    """
    u_mean, v_mean = (training.values(expr).mean(axis=0) for expr in (u, v))
    a, b = u - u_mean, v - v_mean
    a_rows, b_rows = training.values(a), training.values(b)
    b_b = b @ b_rows.T
    b_v = b_b + b @ v_mean[:, None]
    v_b, v_v = b_b + b_rows @ v_mean, b_v + training.values(v) @ v_mean
    kernel: Expr = (
        (a @ a_rows.T) * v_v + v_b * (a @ u_mean[:, None]) + b_v * (a_rows @ u_mean) + b_b * (u_mean @ u_mean)
    )
    return kernel
