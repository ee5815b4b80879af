"""The training samples that a kernel keeps, to compare new soil with."""

import numpy as np
from scipy.spatial.distance import cdist

from soilfuse_calibration.methods.kernel_blocks import Components
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.uncertainty.domain import VIEWS
from soilfuse_drivers.scans import Array

_LOCAL_SHARE = 0.5
_LOCAL_SAMPLES_COMPARED = 200
_CANDIDATES_A_LANDMARK = 5  # from more, a huge library's faulty scans would take every place


def choose_landmarks(training: Training, most: int, seed: int) -> Array:
    """Their row numbers, in order. The fit is most detailed near them.

    Local samples are those that weigh more than most. With any, half of the landmarks are they and the library's
    soils that are most like them. Each of the others is the soil least like any landmark before it.
    """
    count, weights = len(training.rows), training.weights
    if count <= most:
        return np.arange(count)
    scores, order = _scores(training), np.random.default_rng(seed).permutation(count)
    first = 1
    if len(local := np.flatnonzero(weights > np.median(weights))):
        compared = local[:: -(-len(local) // _LOCAL_SAMPLES_COMPARED)]
        distances = cdist(scores, scores[compared], "sqeuclidean").min(axis=1)
        distances[local] = 0
        first = int(_LOCAL_SHARE * most)
        is_near = np.isin(order, order[np.argsort(distances[order], kind="stable")[:first]])
        order = np.concatenate([order[is_near], order[~is_near]])
    candidates = order[: _CANDIDATES_A_LANDMARK * most]
    return np.sort(candidates[_spread(scores[candidates], first, most)])


def _scores(training: Training) -> Array:
    """As a radial block compares samples, with the sensors counting alike."""
    terms = (training.features(sensor, VIEWS[sensor]).expr for sensor in training.layout.sensors)
    each = [training.values(Components.of(training, term).half_whitened()) for term in terms]
    return np.hstack([own / (np.sqrt(own.var(axis=0).sum()) or 1.0) for own in each])


def _spread(scores: Array, first: int, count: int) -> list[int]:
    """The first rows, and then always the one farthest from those chosen."""
    chosen: list[int] = []
    distances = np.full(len(scores), np.inf)
    for number in range(count):
        chosen.append(row := number if number < first else int(distances.argmax()))
        distances = np.minimum(distances, cdist(scores[[row]], scores, "sqeuclidean")[0])
        distances[row] = -1
    return chosen
