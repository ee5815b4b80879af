"""What is known of the ground at any place, and the parts of a covariance that is built on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy.spatial.distance import cdist

from soilfuse_daemon.fields.model.covariance import matern
from soilfuse_daemon.fields.model.geometry import Spacing, evenly
from soilfuse_daemon.fields.model.kriging import Kriging
from soilfuse_daemon.fields.model.spectra import COMPONENTS, VIEWS, Scores
from soilfuse_drivers.scans import Array, Sensor

Source = Literal["spectra", "position", "library"]
NO_POINT = -1

# The prior's median for each part's share of the variance. One set serves every field and attribute.
SPECTRAL_MEDIAN, NOISE_MEDIAN = 0.15, 0.25
_SPATIAL_MEDIAN = _LOCAL_MEAN_MEDIAN = 0.1
_SPATIAL_RANGES = (0.25, 0.7, 2.0)  # times the field's RMS radius
_SPECTRAL_RANGE = 1.4  # the usual distance between two rows of scores
_MOST_UNSEEN_AT_A_BAG = 0.5
_POINTS_FOR_SCALE = 300


@dataclass(frozen=True, eq=False)
class Sites:
    """Places, with their scores in each view. `points` has the scanned point that each one is, or NO_POINT.

    Where the scores were interpolated, `unseen` has the variance that a scan would add to them.
    """

    metres: Array
    points: Array
    views: dict[str, Array]
    unseen: dict[str, Array]

    def __len__(self) -> int:
        return len(self.metres)

    def __getitem__(self, rows: Array) -> Self:
        views, unseen = ({name: each[rows] for name, each in own.items()} for own in (self.views, self.unseen))
        return replace(self, metres=self.metres[rows], points=self.points[rows], views=views, unseen=unseen)

    def followed_by(self, others: Self) -> Self:
        views, unseen = (
            {name: np.concatenate([each, theirs[name]]) for name, each in own.items()}
            for own, theirs in ((self.views, others.views), (self.unseen, others.unseen))
        )
        return type(self)(np.vstack([self.metres, others.metres]), np.append(self.points, others.points), views, unseen)

    def with_view(self, name: str, scores: Array, unseen: Array) -> Self:
        return replace(self, views=self.views | {name: scores}, unseen=self.unseen | {name: unseen})


@dataclass(frozen=True)
class Part:
    """One way in which soil may vary: with a view's scores, or with position if it has none.

    With no `range`, it varies in a line. `scale` gives it unit variance over the field.
    """

    source: Source
    median: float
    view: str | None = None
    range: float | None = None
    scale: float = 1.0

    def between(self, these: Sites, those: Sites) -> Array:
        one, other = (each.views[self.view] if self.view else each.metres for each in (these, those))
        if self.range is None:
            return np.asarray(self.scale * (one @ other.T))
        if self.view is None:
            return self.scale * matern(cdist(one, other) / self.range)
        squares = np.vecdot(one, one)[:, None] + np.vecdot(other, other) - 2 * one @ other.T
        return self.scale * matern(np.sqrt(np.maximum(squares, 0)) / self.range)

    def variances(self, sites: Sites) -> Array:
        if self.view is None:
            return np.full(len(sites), self.scale)
        seen = np.vecdot(sites.views[self.view], sites.views[self.view]) if self.range is None else 1.0
        return np.asarray(self.scale * seen + sites.unseen[self.view])

    def among(self, sites: Sites) -> Array:
        covariance = self.between(sites, sites)
        np.fill_diagonal(covariance, self.variances(sites))
        return covariance


class Ground:
    """A field's scanned points. With no `metres`, as for a table without positions, only their spectra are known."""

    def __init__(self, count: int, metres: Array | None, spacing: Spacing, scores: Mapping[Sensor, Scores]) -> None:
        self.has_positions, self.spacing, self.scores = metres is not None, spacing, scores
        self.metres = np.zeros((count, 2)) if metres is None else metres
        self._krigings: dict[Sensor, Kriging] = {}
        self._rows: dict[Sensor, Array] = {}
        for sensor, own in scores.items():
            self._rows[sensor] = np.full(count + 1, -1)  # the last answers for NO_POINT
            self._rows[sensor][own.points] = np.arange(len(own.points))
            if metres is not None:
                self._krigings[sensor] = self.kriging(own.points, own.rows)

    def __len__(self) -> int:
        return len(self.metres)

    def kriging(self, points: Array, columns: Array) -> Kriging:
        """Of what only these points have, which may lie farther apart than all do."""
        return Kriging(self.metres[points], columns, self.spacing.usual_m * (len(self) / len(points)) ** 0.5)

    def at_points(self, points: Array) -> Sites:
        return self.at_places(self.metres[points], points)

    def at_places(self, metres: Array, points: Array) -> Sites:
        """`points` has the scanned point that each place is, or NO_POINT. With no scan, the scores are interpolated."""
        sites = Sites(metres, points, {}, {})
        for sensor, own in self.scores.items():
            local, unseen = np.zeros((len(metres), own.rows.shape[1])), np.ones(len(metres))
            if self.has_positions and len(metres):
                estimates, variances = self._krigings[sensor].at(metres)
                local, unseen = estimates.astype(float), variances / len(VIEWS[sensor])
            scores, rows = local.copy(), self._rows[sensor][points]
            scores[rows >= 0], unseen[rows >= 0] = own.rows[rows[rows >= 0]], 0
            for name, columns in _view_columns(sensor):
                sites = sites.with_view(name, scores[:, columns], unseen)
                sites = sites.with_view(f"{name} local", local[:, columns], np.zeros(len(metres)))
        return sites

    def at_samples(self, metres: Array, tied: Sequence[Sequence[int]]) -> Sites:
        """`tied` has, for each bag or stop, any points that stand for it. Several give it the mean of their scores."""
        sites = self.at_places(metres, np.array([own[0] if len(own) == 1 else NO_POINT for own in tied], int))
        for unseen in sites.unseen.values():
            # Kriging can promise more than the whole field varies, which would explain any bag away.
            np.minimum(unseen, _MOST_UNSEEN_AT_A_BAG, out=unseen)
        for sensor, own in self.scores.items():
            for site, points in enumerate(tied):
                if rows := [row for row in self._rows[sensor][list(points)] if row >= 0]:
                    for name, columns in _view_columns(sensor):
                        sites.views[name][site], sites.unseen[name][site] = own.rows[rows, columns].mean(axis=0), 0
        return sites

    @cached_property
    def sample(self) -> Sites:
        """Points from all over the field, which stand for it in averages."""
        return self.at_points(evenly(len(self), _POINTS_FOR_SCALE))

    @cached_property
    def parts(self) -> list[Part]:
        parts = [part for sensor in self.scores for part in self._spectral_parts(sensor)]
        if self.has_positions:
            radius_m = max(float(np.sqrt(self.metres.var(axis=0).sum())), 1.0)
            parts += [Part("position", _SPATIAL_MEDIAN, range=share * radius_m) for share in _SPATIAL_RANGES]
        return [self._with_unit_variance(part) for part in parts]

    def _spectral_parts(self, sensor: Sensor) -> list[Part]:
        share = len(self.scores[sensor].points) / len(self)
        parts = []
        for (name, _), view in zip(_view_columns(sensor), VIEWS[sensor]):
            parts.append(Part("spectra", share * SPECTRAL_MEDIAN, name))
            if view.is_detailed:
                parts.append(Part("spectra", share * SPECTRAL_MEDIAN, name, _SPECTRAL_RANGE))
            if view.is_detailed and self.has_positions:
                parts.append(Part("spectra", share * _LOCAL_MEAN_MEDIAN, f"{name} local"))
        return parts

    def _with_unit_variance(self, part: Part) -> Part:
        """A part that hardly varies is left small, since scaling it up would only scale up its rounding."""
        covariance = part.among(self.sample)
        return replace(part, scale=1 / max(float(np.diag(covariance).mean() - covariance.mean()), 0.05))


def _view_columns(sensor: Sensor) -> list[tuple[str, slice]]:
    """Each view's name, and its part of a row of scores."""
    starts = range(0, len(VIEWS[sensor]) * COMPONENTS, COMPONENTS)
    return [(f"{sensor} {start}", slice(start, start + COMPONENTS)) for start in starts]
