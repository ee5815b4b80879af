"""A short way through a few places."""

import numpy as np
from scipy.spatial.distance import cdist

from soilfuse_drivers.scans import Array


def short_route(metres: Array, start: Array) -> list[int]:
    """From `start`, and not back. Each stretch is reversed for as long as that shortens the way (2-opt)."""
    distances = np.pad(cdist(*[np.vstack([start, metres])] * 2), (0, 1))  # the last is an end that is near to all
    route = [0]
    while len(route) <= len(metres):
        left = np.setdiff1d(np.arange(1, len(metres) + 1), route)
        route.append(int(left[distances[route[-1], left].argmin()]))
    order = np.array([*route, len(metres) + 1])
    while True:
        before, after = order[:-1], order[1:]
        legs = distances[before, after]
        savings = legs[:, None] + legs - distances[np.ix_(before, before)] - distances[np.ix_(after, after)]
        first, last = np.unravel_index(np.triu(savings, 1).argmax(), savings.shape)
        if first == last or savings[first, last] < 1e-6:
            return [int(place) - 1 for place in order[1:-1]]
        order[first + 1 : last + 1] = order[last:first:-1].copy()


def length_m(metres: Array) -> float:
    return float(np.linalg.norm(np.diff(metres, axis=0), axis=1).sum())
