"""Choosing which scanned samples to send to the lab."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from soilfuse_calibration.graph.expression import source
from soilfuse_calibration.numerics.components import principal_axes
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.uncertainty.domain import COMPONENTS, VIEWS
from soilfuse_drivers.scans import Array

_SPACE_SHARE = 0.5  # of each sensor's variance: the spectra lead, and position breaks their ties


def spectral_scores(layout: Layout, spectra: Array) -> Array:
    """Principal component scores, with unit total variance for each sensor."""
    weights = np.ones(len(spectra))
    training = Training(layout, source("spectra", layout.width), spectra, weights)
    blocks = []
    for sensor in layout.sensors:
        rows = training.values(training.features(sensor, VIEWS[sensor]).expr)
        centre, axes, variances = principal_axes(rows, COMPONENTS, weights)
        blocks.append((rows - centre) @ axes / np.sqrt(variances.sum()))
    return np.hstack(blocks)


def clusters(points: Array, count: int) -> tuple[Array, Array]:
    """Each point's cluster, and the clusters' centres."""
    count = min(count, len(np.unique(points, axis=0)))
    means = KMeans(count, n_init=10 if len(points) < 5000 else 1, random_state=0).fit(points)
    return means.labels_, means.cluster_centers_


def select_samples(layout: Layout, spectra: Array, count: int, metres: Array | None = None) -> list[int]:
    """The most typical sample of each of `count` clusters, largest cluster first.

    Clusters span the spectra and, where `metres` gives (east, north), the field. The samples farthest apart
    would span them too, but would spend the lab's budget on bad scans.
    """
    points = spectral_scores(layout, spectra)
    if metres is not None and np.isfinite(metres).any():
        placed = np.isfinite(metres[:, 0])
        offsets = np.where(placed[:, None], metres - metres[placed].mean(axis=0), 0)
        points = np.hstack([points, offsets * np.sqrt(_SPACE_SHARE / (offsets.var(axis=0).sum() or 1))])
    labels, centres = clusters(points, count)
    distances = np.where(labels == np.arange(len(centres))[:, None], cdist(centres, points), np.inf)
    return [int(distances[cluster].argmin()) for cluster in np.argsort(-np.bincount(labels), kind="stable")]
