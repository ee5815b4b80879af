"""The training samples that a kernel keeps, to compare new soil with."""

import numpy as np
from scipy.spatial.distance import cdist

from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.uncertainty.domain import VIEWS
from soilfuse_drivers.scans import Array

_LOCAL_SHARE = 0.5
_LOCAL_SAMPLES_COMPARED = 200


def choose_landmarks(training: Training, most: int, seed: int) -> Array:
    """Their row numbers, in order. The fit is most detailed near them.

    Local samples are those that weigh more than most. With any, half of the landmarks are they and the library's
    soils that are most like them. The others are drawn at random.
    """
    count, weights = len(training.rows), training.weights
    if count <= most:
        return np.arange(count)
    priority = np.random.default_rng(seed).random(count)
    if len(local := np.flatnonzero(weights > np.median(weights))):
        distances = _distances(training, local[:: -(-len(local) // _LOCAL_SAMPLES_COMPARED)])
        distances[local] = 0
        priority[np.lexsort((priority, distances))[: int(_LOCAL_SHARE * most)]] = -1
    return np.sort(np.argsort(priority, kind="stable")[:most])


def _distances(training: Training, local: Array) -> Array:
    """From each sample to the nearest local one, with the sensors counting alike."""
    squares = np.zeros((len(training.rows), len(local)))
    for sensor in training.layout.sensors:
        values = training.values(training.features(sensor, VIEWS[sensor]).expr)
        squares += cdist(values, values[local], "sqeuclidean") / (values.var(axis=0).sum() or 1.0)
    return np.asarray(squares.min(axis=1))
