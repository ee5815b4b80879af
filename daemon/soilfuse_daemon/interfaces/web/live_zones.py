"""Zones of soil that looks alike, worked out as a survey goes, for ground that the model gives no values for.

They need only numpy, and a point is read once. `map --zones` makes finer ones, over cells.
"""

import secrets
import threading
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from soilfuse_calibration.runtime.flags import fails
from soilfuse_daemon.prediction.stored_models import NO_MODEL
from soilfuse_daemon.store import Store
from soilfuse_drivers.scans import Array

ZONES = 4
_BANDS, _COMPONENTS = 24, 3
_FEWEST, _LEARNT_FROM = 12, 2000
_READ_AT_ONCE = 500
_GROWTH = 1.25  # of the survey, after which the zones are found again


@dataclass(frozen=True, eq=False)
class Zoning:
    """k-means on the leading components of absorbance. `centres` run from the darkest."""

    mean: Array
    axes: Array
    centres: Array

    @classmethod
    def of(cls, absorbance: Array) -> Zoning:
        mean = absorbance.mean(axis=0)
        _, deviations, axes = np.linalg.svd(absorbance - mean, full_matrices=False)
        # Halfway to equal variances: brightness leads a spectrum's variance far more than it leads the soil's.
        axes = axes[:_COMPONENTS].T / np.sqrt(np.maximum(deviations[:_COMPONENTS], 1e-12))
        scores, darkness = (absorbance - mean) @ axes, absorbance.mean(axis=1)
        # Starting from darkness keeps the zones much the same from one time to the next.
        zones = np.argsort(np.argsort(-darkness)) * ZONES // len(scores)
        for _ in range(30):
            centres = np.array([scores[zones == zone].mean(axis=0) for zone in np.unique(zones)])
            order = np.argsort([-darkness[zones == zone].mean() for zone in np.unique(zones)])
            zones = _nearest(scores, centres[order])
        return cls(mean, axes, centres[order])

    def zones(self, absorbance: Array) -> Array:
        """From 1."""
        return _nearest((absorbance - self.mean) @ self.axes, self.centres) + 1


class LiveZones:
    """Of one job."""

    def __init__(self, store: Store, job: str) -> None:
        self._store, self._job, self._lock = store, job, threading.Lock()
        self._read_through, self._zoned = 0, 0
        self._numbers, self._absorbance = np.empty(0, int), np.empty((0, _BANDS), np.float32)
        self._zoning: Zoning | None = None
        self._edition = ""

    def after(self, number: int, edition: str) -> dict[str, Any]:
        """The zones of the points after this one, or of all if the page has another edition's."""
        with self._lock:
            has_more = self._read_more()
            if len(self._numbers) >= max(_GROWTH * self._zoned, _FEWEST):
                self._zoned = len(self._numbers)
                self._zoning = Zoning.of(self._absorbance[:: self._zoned // _LEARNT_FROM + 1].astype(float))
                self._edition = secrets.token_hex(4)
            if self._zoning is None:
                return {"edition": edition, "has_more": has_more, "number": [], "zone": []}
            is_new = self._numbers > (number if edition == self._edition else 0)
            return {
                "edition": self._edition,
                "has_more": has_more,
                "number": self._numbers[is_new].tolist(),
                "zone": self._zoning.zones(self._absorbance[is_new]).tolist(),
            }

    def _read_more(self) -> bool:
        page = self._store.results.of_survey(msgspec.Raw, self._job, self._read_through)
        numbers = [number for number, _ in page[:_READ_AT_ONCE]]
        rows = {number: row for number in numbers if (row := self._absorbance_of(number)) is not None}
        if rows:
            self._numbers = np.append(self._numbers, list(rows))
            self._absorbance = np.vstack([self._absorbance, *rows.values()], dtype=np.float32)
        self._read_through = max(numbers, default=self._read_through)
        return len(page) > len(numbers)

    def _absorbance_of(self, number: int) -> Array | None:
        """None if its scan failed a check, or has been pruned."""
        for referenced in filter(None, map(self._store.scans.load, self._store.scans.of(number))):
            reduced = NO_MODEL.preparer.reduce(referenced)
            if reduced.seen and len(reflectance := reduced.seen[1]) >= _BANDS and not fails(reduced.flags):
                edges = np.linspace(0, len(reflectance), _BANDS + 1).astype(int)
                means = np.add.reduceat(reflectance, edges[:-1]) / np.diff(edges)
                return np.asarray(-np.log10(np.maximum(means, 1e-3)))
        return None


def _nearest(scores: Array, centres: Array) -> Array:
    return np.asarray(((scores[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1))
