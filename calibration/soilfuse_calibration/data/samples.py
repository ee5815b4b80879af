"""The arrays that a fit takes, checked once and kept in step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from soilfuse_calibration.graph.picked_rows import Rows, pick
from soilfuse_calibration.numerics.splits import FEWEST_SAMPLES
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array


@dataclass(frozen=True, eq=False)
class Samples:
    """`wet` is the vis-NIR of the same soils when wet, NaN where there is none, or has no columns.

    Rows that share one of `groups` are one soil, and stay in one fold. `batches` numbers each lab value's batch, with
    -1 where it has none that could be doubted.
    """

    spectra: Rows
    targets: Array
    weights: Array
    groups: Array
    wet: Array
    batches: Array

    @classmethod
    def checked(
        cls,
        layout: Layout,
        X: ArrayLike,
        y: ArrayLike,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        wet: ArrayLike | None = None,
    ) -> Samples:
        spectra = cls.checked_rows(layout, X)
        count = len(spectra)
        targets = np.asarray(y, np.float64)
        targets = targets.reshape(len(targets), -1)
        samples = cls(
            spectra,
            targets,
            np.ones(count) if weights is None else np.asarray(weights, np.float64),
            np.arange(count) if groups is None else np.asarray(groups),
            np.empty((count, 0)) if wet is None else np.asarray(wet, np.float64),
            np.full(targets.shape, -1),
        )
        if {len(samples.targets), len(samples.weights), len(samples.groups), len(samples.wet)} != {count}:
            raise InputError(f"X has {count} rows, and y, sample_weight, groups and wet must have as many.")
        if wet is not None and samples.wet.shape[1:] != (len(layout.wavelengths_nm),):
            raise InputError("wet must have one column for each of the layout's wavelengths.")
        if np.isinf(targets).any() or not (np.isfinite(samples.weights) & (samples.weights > 0)).all():
            raise InputError("y must hold no infinity, and each sample_weight must be above zero.")
        for column, values in enumerate(samples.targets.T):
            if (known := len(np.unique(samples.groups[np.isfinite(values)]))) < FEWEST_SAMPLES:
                raise InputError(f"Column {column} of y has {known} samples; a fit needs {FEWEST_SAMPLES}.")
        return samples

    @staticmethod
    def checked_rows(layout: Layout, X: ArrayLike) -> Array:
        rows = np.asarray(X, np.float64)
        if rows.ndim != 2 or rows.shape[1] != layout.width or not layout.width:
            raise InputError(f"X is {rows.shape}, but the layout describes rows of {layout.width} values.")
        if not np.isfinite(rows).all():
            raise InputError("X holds NaN or infinity. Leave those spectra out.")
        return rows

    def __len__(self) -> int:
        return len(self.spectra)

    def __getitem__(self, keep: Array) -> Samples:
        if keep.all():
            return self
        return Samples(
            pick(self.spectra, keep),
            self.targets[keep],
            self.weights[keep],
            self.groups[keep],
            self.wet[keep],
            self.batches[keep],
        )

    @cached_property
    def has_wet(self) -> Array:
        return np.asarray(np.isfinite(self.wet).all(axis=1) & bool(self.wet.shape[1]))

    def moisture(self) -> tuple[Array, Array] | None:
        """The dry and the wet rows of the soils that have both."""
        if not self.has_wet.any():
            return None
        dry = self.spectra[self.has_wet]
        return dry, np.hstack([self.wet[self.has_wet], dry[:, self.wet.shape[1] :]])

    @cached_property
    def origins(self) -> Array:
        """For each row of `with_wet_rows`, its row here."""
        return np.concatenate([np.arange(len(self)), np.flatnonzero(self.has_wet)])

    def with_copies_pooled(self) -> Samples:
        """One mean row for each soil's rows with the same lab values, whose agreement a fit would take for accuracy."""
        soils = np.unique(self.groups, return_inverse=True)[1]
        keys = np.column_stack([soils, np.nan_to_num(self.targets, nan=np.inf), self.has_wet])
        _, firsts, pool = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        if len(firsts) == len(self):
            return self
        order = np.argsort(firsts)
        shares = 1 / np.bincount(pool)[pool]
        mean = sparse.csr_array((shares, (np.argsort(order)[pool], np.arange(len(self)))))
        kept = firsts[order]
        spectra = mean @ self.spectra[:]
        return Samples(
            spectra, self.targets[kept], mean @ self.weights, self.groups[kept], mean @ self.wet, self.batches[kept]
        )

    def with_wet_rows(self) -> Samples:
        """These rows, then each wet scan as a replicate of its soil."""
        if (pairs := self.moisture()) is None:
            return self
        rows = self.origins
        return Samples(
            np.vstack([self.spectra[:], pairs[1]]),
            self.targets[rows],
            self.weights[rows],
            self.groups[rows],
            np.empty((len(rows), 0)),
            self.batches[rows],
        )
