"""The blocks of a kernel sum. Each has one or more parts, scaled to unit mean variance, for the fit to weigh.

A block compares any sample with the landmarks: the training samples, or some of them in a large library.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from soilfuse_calibration.graph.expression import Expr, evaluate, source
from soilfuse_calibration.methods.radial import matern_kernel, squared_distances
from soilfuse_calibration.numerics.components import principal_axes
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_COMPONENTS = 40
_REGIONS = 8
_MOST_VARIABLES = 200
_ROWS_FOR_COMPONENTS = 2000


class Block(Protocol):
    """`weights` are (attributes, parts). `centred` is rows of the term less its `centre`, or changes in the term."""

    term: Expr
    centre: Array

    def parts(self, rows: Array) -> Array:
        """Among some training samples: (parts, rows, rows), or (parts, rows) for rows' own outer products."""

    def with_landmarks(self, centred: Array, weights: Array) -> Array:
        """The kernel, as (attributes, rows, landmarks)."""

    def coefficients(self, duals: Array, weights: Array) -> Array:
        """(width, attributes) for the term, from (attributes, landmarks) for the kernel."""


class LinearBlock:
    """With several `stretches` of the term's columns, an attribute can lean on the regions that tell of it."""

    def __init__(self, training: Training, term: Expr, landmarks: Array, stretches: int = 1) -> None:
        self.term, self._values = term, training.values(term)
        self.centre: Array = self._values.mean(axis=0)
        bounds = np.unique(np.linspace(0, term.width, stretches + 1).round().astype(int))
        self._stretches = [slice(start, stop) for start, stop in pairwise(bounds)]
        variances = np.add.reduceat(self._values.var(axis=0), bounds[:-1])
        self._scales = np.repeat(1 / np.where(variances > 0, variances, 1), np.diff(bounds))
        self._landmarks = landmarks

    def parts(self, rows: Array) -> Array:
        return self._products(self._values[rows] - self.centre, rows)

    def with_landmarks(self, centred: Array, weights: Array) -> Array:
        return np.tensordot(weights, self._products(centred, self._landmarks), 1)

    def coefficients(self, duals: Array, weights: Array) -> Array:
        widths = [each.stop - each.start for each in self._stretches]
        return np.asarray((duals @ self._scaled(self._landmarks) * np.repeat(weights, widths, axis=1)).T)

    def _products(self, centred: Array, rows: Array) -> Array:
        others = self._scaled(rows)  # anew each time, since keeping every block's would cost a large library 50 MB
        return np.array([centred[:, own] @ others[:, own].T for own in self._stretches])

    def _scaled(self, rows: Array) -> Array:
        return np.asarray((self._values[rows] - self.centre) * self._scales)


class VariablesBlock:
    """A part for each variable, which lets an attribute lean on its own emission line."""

    def __init__(self, training: Training, term: Expr, landmarks: Array) -> None:
        if term.width > _MOST_VARIABLES:
            raise InputError(
                f"The recipe's kernel.each_variable has a view of {term.width} variables, "
                f"and takes at most {_MOST_VARIABLES}."
            )
        values = training.values(term)
        self.term, self.centre = term, values.mean(axis=0)
        deviations = np.where(values.std(axis=0) > 0, values.std(axis=0), 1)
        self._standardised = (values - self.centre) / deviations
        self._landmarks = self._standardised[landmarks] / deviations

    def parts(self, rows: Array) -> Array:
        return np.asarray(self._standardised[rows].T)

    def with_landmarks(self, centred: Array, weights: Array) -> Array:
        return np.asarray((centred * weights[:, None]) @ self._landmarks.T)

    def coefficients(self, duals: Array, weights: Array) -> Array:
        return np.asarray((duals @ self._landmarks * weights).T)


class RadialBlock:
    """Matérn, on the leading principal components, which keeps the graph small. The length is the samples' spread."""

    def __init__(self, training: Training, components: Components, landmarks: Array) -> None:
        scores = components.half_whitened()
        self._scores, self._length = training.values(scores), np.sqrt(np.sqrt(components.variances).sum())
        self.term, self.centre = self._kernel(scores, landmarks), np.zeros(len(landmarks))

    def parts(self, rows: Array) -> Array:
        scores = source("scores", self._scores.shape[1])
        return evaluate([self._kernel(scores, rows)], {scores: self._scores[rows]})[0][None]

    def with_landmarks(self, centred: Array, weights: Array) -> Array:
        return np.asarray(weights[:, :, None] * centred)

    def coefficients(self, duals: Array, weights: Array) -> Array:
        return np.asarray((duals * weights).T)

    def _kernel(self, scores: Expr, rows: Array) -> Expr:
        return matern_kernel(squared_distances(scores, self._scores[rows]), self._length)


@dataclass(frozen=True, eq=False)
class Components:
    """A term's leading principal axes, and the variance along each."""

    term: Expr
    axes: Array
    variances: Array

    @classmethod
    def of(cls, training: Training, term: Expr) -> Components:
        rows = training.values(term)[:: -(-len(training.rows) // _ROWS_FOR_COMPONENTS)]
        return cls(term, *principal_axes(rows, _COMPONENTS, np.ones(len(rows)))[1:])

    def half_whitened(self) -> Expr:
        """Each is divided by the root of its deviation, or the first two would decide every distance."""
        scores: Expr = self.term @ (self.axes * self.variances**-0.25)
        return scores


def whitened_block(training: Training, components: Components, landmarks: Array) -> Block:
    """Linear, with every component counting alike: a faint feature can tell as much as a strong one."""
    return LinearBlock(training, components.term @ (components.axes / np.sqrt(components.variances)), landmarks)


def regions_block(training: Training, term: Expr, landmarks: Array) -> Block:
    return LinearBlock(training, term, landmarks, _REGIONS)
