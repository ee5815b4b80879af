"""Radial kernels, as graph fragments."""

import numpy as np

from soilfuse_calibration.graph.expression import Expr
from soilfuse_drivers.scans import Array


def squared_distances(features: Expr, rows: Array) -> Expr:
    """From each sample to each of `rows`."""
    centre: Array = rows.mean(axis=0)
    centred, others = features - centre, rows - centre
    distances: Expr = centred @ (-2 * others.T) + np.vecdot(others, others) + centred.reduce("SumSquare")
    return distances


def gaussian_kernel(distances: Expr, gamma: float) -> Expr:
    return (distances * -gamma).map("Exp")


def matern_kernel(distances: Expr, length: float) -> Expr:
    """Matérn 3/2, which assumes less smoothness than the Gaussian."""
    reach = (distances * (3 / length**2)).at_least(0).map("Sqrt")
    return (reach + 1) * (reach * -1).map("Exp")
