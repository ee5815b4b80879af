"""From the new instrument's spectrum to what the old one would have shown, as a banded matrix.

Few standards can teach only a few numbers a band, so nothing here is a free regression on neighbouring bands. A
correction is a gain for each band, after an optional change of the peaks' place and width that varies slowly.
"""

import numpy as np
from scipy import ndimage, sparse

from soilfuse_calibration.preprocessing.general import SavitzkyGolay
from soilfuse_drivers.scans import Array, Sensor

_LOWEST_KEV = 1.0  # below lies the detector's zero peak, which no model reads
_XRF_GAIN_KNOTS, _SHAPE_KNOTS = 14, 4
_XRF_SHAPES = [SavitzkyGolay(width=0.25, order=4, derivative=each) for each in (1, 2, 3, 4)]
_VISNIR_SHAPES = [SavitzkyGolay(width=20, order=2, derivative=each) for each in (1, 2)]
_NEARLY_EMPTY = 1e-3  # of the mean channel
_DARKEST_REFLECTANCE = 1e-4


def correction(sensor: Sensor, axis: Array, new: Array, old: Array, reshapes: bool) -> sparse.csc_array:
    """`new @ correction` is like `old`. Both are (standards, bands)."""
    return _for_xrf(axis, new, old, reshapes) if sensor == "xrf" else _for_visnir(axis, new, old, reshapes)


def _for_visnir(axis: Array, new: Array, old: Array, reshapes: bool) -> sparse.csc_array:
    """The gain is the mean difference in absorbance."""
    matrix = sparse.eye_array(len(axis), format="csc")
    if reshapes:
        terms = [each.matrix(axis) * knot for each in _VISNIR_SHAPES for knot in _knots(axis, _SHAPE_KNOTS)]
        floored = np.maximum(new, _DARKEST_REFLECTANCE)
        changes = np.array([_details(new @ term / floored, axis) for term in terms])
        matrix = matrix + _fitted_sum(terms, changes, _details(_log_ratio(old, new), axis))
    return sparse.csc_array(matrix * np.exp(_log_ratio(old, new @ matrix).mean(axis=0)))


def _log_ratio(old: Array, new: Array) -> Array:
    return np.asarray(np.log(np.maximum(old, _DARKEST_REFLECTANCE) / np.maximum(new, _DARKEST_REFLECTANCE)))


def _details(rows: Array, axis: Array) -> Array:
    """Without what the gain takes, which all standards share, and the broad changes that repacking a dish makes."""
    centred = rows - rows.mean(axis=0)
    broad = np.linalg.qr(_knots(axis, 2 * _SHAPE_KNOTS).T)[0]
    return np.asarray(centred - centred @ broad @ broad.T)


def _for_xrf(axis: Array, new: Array, old: Array, reshapes: bool) -> sparse.csc_array:
    """A window's absorption changes fastest at low energies, so the knots are even in the energy's logarithm."""
    places = np.log(np.maximum(axis, _LOWEST_KEV))
    identity = sparse.eye_array(len(axis), format="csc")
    level = new.sum() / old.sum()
    terms = [identity * knot for knot in _knots(places, _XRF_GAIN_KNOTS)]
    if reshapes:
        terms += [each.matrix(axis) * knot for each in _XRF_SHAPES for knot in _knots(places, _SHAPE_KNOTS)]
    mean = ndimage.uniform_filter1d(old.mean(axis=0), 5)
    precision = (axis >= _LOWEST_KEV) / np.sqrt(mean + _NEARLY_EMPTY * mean.mean())
    changes = np.array([new @ term * precision for term in terms])
    matrix = identity / level + _fitted_sum(terms, changes, (old - new / level) * precision)
    return sparse.csc_array(matrix * _channel_gains(new @ matrix, old))


def _channel_gains(corrected: Array, old: Array) -> Array:
    """For what no smooth curve holds, such as the lines of an instrument's own metal. Empty channels keep theirs."""
    corrected, old = (ndimage.gaussian_filter1d(each.mean(axis=0), 1) for each in (corrected, old))
    floor = _NEARLY_EMPTY * old.mean()
    return np.asarray((np.maximum(old, 0) + floor) / (np.maximum(corrected, 0) + floor))


def _knots(places: Array, count: int) -> Array:
    """(knots, bands) that add up to one in each band."""
    at = np.linspace(places[0], places[-1], count)
    return np.array([np.interp(places, at, own) for own in np.eye(count)])


def _fitted_sum(terms: list[sparse.csc_array], changes: Array, wanted: Array) -> sparse.csc_array:
    """The terms' sum whose `changes` come nearest to those wanted. One that the standards cannot show gets nothing."""
    design = changes.reshape(len(terms), -1).T
    sizes = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    weights = np.linalg.lstsq(design / sizes, wanted.ravel(), rcond=1e-6)[0] / sizes
    return sparse.csc_array(sum(term * weight for term, weight in zip(terms, weights)))
