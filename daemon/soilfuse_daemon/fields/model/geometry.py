"""How a survey's points lie: their spacing, their edge, and which of them are strays. Places are (points, 2) metres."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, KDTree, QhullError

from soilfuse_drivers.scans import Array

WIDEST_PASSES_M = 60.0  # wider than any sprayer's tramlines
_SAME_PLACE_M = 1.0
_WINDOW_POINTS = 1000
_TRACK_RATIO = 2.0  # passes lie at least this many times farther apart than their points
_LINK_SPACINGS, _SHORTEST_LINK_M = 6.0, 30.0
_FEWEST_OF_A_GROUP, _LEAST_SHARE_OF_A_GROUP = 3, 0.002


@dataclass(frozen=True)
class Spacing:
    """`usual_m` is that of the passes, or of the points where there are no passes. `is_track` is for close passes."""

    usual_m: float
    is_track: bool = False


def spacing_of(metres: Array) -> Spacing:
    """From geometry alone, since an imported table may be in any order."""
    places = metres[squares(metres, _SAME_PLACE_M)[0]]  # a vehicle that stands still adds nothing
    if len(places) < 2:
        return Spacing(_SAME_PLACE_M)
    tree = KDTree(places)
    along_m = max(float(np.median(tree.query(places[:: len(places) // 2000 + 1], 2)[0][:, 1])), _SAME_PLACE_M)
    windows = [places]
    if len(places) > 3 * _WINDOW_POINTS:
        anchors = places[np.array([1, 3, 5]) * len(places) // 6]
        windows = list(places[tree.query(anchors, _WINDOW_POINTS)[1]])
    across_m = float(np.median([_across_m(window) for window in windows]))
    if across_m > max(WIDEST_PASSES_M, 5 * along_m):  # one pass that bends, such as a round of the headland
        return Spacing(along_m)
    return Spacing(max(across_m, along_m), is_track=_TRACK_RATIO * along_m < across_m <= WIDEST_PASSES_M)


def _across_m(places: Array) -> float:
    """A triangle between two passes has its shortest side on one of them, and their distance as its height."""
    try:
        corners = places[Delaunay(places).simplices]
    except QhullError:  # one straight pass
        return 0.0
    sides = corners - np.roll(corners, 1, axis=1)
    twice_area = np.abs(sides[:, 0, 0] * sides[:, 1, 1] - sides[:, 0, 1] * sides[:, 1, 0])
    return float(np.median(twice_area / np.linalg.norm(sides, axis=2).min(axis=1)))


def squares(metres: Array, side_m: float) -> tuple[Array, Array]:
    """Groups places by the square that they lie in: the first place of each square, and each place's square."""
    east, north = np.floor(metres / side_m).astype(np.int64).T
    _, firsts, square = np.unique((east << 32) + north, return_index=True, return_inverse=True)
    return firsts, square


def averaging(group: Array) -> sparse.csr_array:
    """(groups, places): times a column of the places' values, it gives each group's mean."""
    return sparse.csr_array((1 / np.bincount(group)[group], (group, np.arange(len(group)))))


def strays(metres: Array, spacing: Spacing) -> Array:
    """Which places lie alone or in a handful, far from the rest: a fix that jumped, or a sample scanned in the yard."""
    link_m = max(_LINK_SPACINGS * spacing.usual_m, _SHORTEST_LINK_M)
    firsts, square = squares(metres, link_m / 4)
    pairs = KDTree(metres[firsts]).query_pairs(link_m, output_type="ndarray")
    links = sparse.coo_array((np.ones(len(pairs)), pairs.T), (len(firsts), len(firsts)))
    group = connected_components(links, directed=False)[1][square]
    sizes = np.bincount(group)
    fewest = min(max(_FEWEST_OF_A_GROUP, _LEAST_SHARE_OF_A_GROUP * len(metres)), sizes.max())
    return np.asarray(sizes[group] < fewest)


def evenly(count: int, most: int) -> Array:
    """Up to `most` of the numbers below `count`. They are drawn, since a stride can fall in step with the passes."""
    if count <= most:
        return np.arange(count)
    edges = np.arange(most + 1) * count // max(most, 1)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])
