"""A few coordinates for each sample, in which like spectra lie close together."""

import numpy as np

from soilfuse_calibration.numerics.components import principal_axes
from soilfuse_calibration.preprocessing.counting_noise import spread_over
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.uncertainty.domain import VIEWS
from soilfuse_drivers.scans import Array

_ROWS_FOR_AXES = 400


def spectral_coordinates(training: Training, components: int) -> Array:
    """(samples, at most `components` for each sensor): principal components, with the sensors weighing alike.

    Each is divided by the root of its deviation, so that brightness does not drown the rest, nor noise rule.
    """
    blocks = []
    for sensor in training.layout.sensors:
        rows = training.values(training.features(sensor, VIEWS[sensor]).expr)
        some = rows[spread_over(len(rows), min(len(rows), _ROWS_FOR_AXES))]
        centre, axes, variances = principal_axes(some, components, np.ones(len(some)))
        scaled = axes * variances**-0.25 / np.sqrt(np.sqrt(variances).sum())
        blocks.append(rows @ scaled - centre @ scaled)
    return np.hstack(blocks)
