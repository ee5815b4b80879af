"""The blocks of a kernel sum. Each has one or more parts, scaled to unit mean variance, for the fit to weigh."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from soilfuse_calibration.graph.expression import Expr
from soilfuse_calibration.methods.radial import matern_kernel, squared_distances
from soilfuse_calibration.numerics.components import principal_axes
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_RADIAL_COMPONENTS = 20
_MOST_VARIABLES = 200


class Block(Protocol):
    """A sample's kernel row is `((term − centre) × weights) @ to_rows`."""

    term: Expr
    centre: Array
    to_rows: Array

    def parts(self, chunk: slice) -> Array:
        """Among some training samples: (1, samples, samples), or (parts, samples) for rows' own outer products."""

    def kernel(self, weights: Array) -> Array: ...

    def moved(self, jitter: Array) -> Callable[[Array], Array]:
        """From the parts' weights, how a change in the term changes the kernel rows."""


@dataclass(eq=False)
class _Whole:
    term: Expr
    centre: Array
    to_rows: Array
    gram: Array

    def parts(self, chunk: slice) -> Array:
        return self.gram[None, chunk, chunk]

    def kernel(self, weights: Array) -> Array:
        return np.asarray(weights[0] * self.gram)

    def moved(self, jitter: Array) -> Callable[[Array], Array]:
        rows = jitter @ self.to_rows
        return lambda weights: weights[0] * rows


@dataclass(eq=False)
class _EachVariable:
    term: Expr
    centre: Array
    to_rows: Array
    standardised: Array

    def parts(self, chunk: slice) -> Array:
        return self.standardised[chunk].T

    def kernel(self, weights: Array) -> Array:
        return np.asarray((self.standardised * weights) @ self.standardised.T)

    def moved(self, jitter: Array) -> Callable[[Array], Array]:
        return lambda weights: (jitter * weights) @ self.to_rows


def linear_block(training: Training, term: Expr) -> Block:
    rows = training.values(term)
    centred = rows - rows.mean(axis=0)
    to_rows = centred.T / (float((centred**2).sum(axis=1).mean()) or 1.0)
    return _Whole(term, rows.mean(axis=0), to_rows, centred @ to_rows)


def variables_block(training: Training, term: Expr) -> Block:
    """A part for each variable, which lets an attribute lean on its own emission line."""
    if term.width > _MOST_VARIABLES:
        raise InputError(
            f"The recipe's kernel.each_variable has a view of {term.width} variables, "
            f"and takes at most {_MOST_VARIABLES}."
        )
    rows = training.values(term)
    deviations = np.where(rows.std(axis=0) > 0, rows.std(axis=0), 1)
    standardised = (rows - rows.mean(axis=0)) / deviations
    return _EachVariable(term, rows.mean(axis=0), (standardised / deviations).T, standardised)


def radial_block(training: Training, term: Expr) -> Block:
    """On the leading principal components, which keeps the graph small. The length is the samples' spread."""
    _, axes, variances = principal_axes(training.values(term), _RADIAL_COMPONENTS, np.ones(len(training.rows)))
    scores = term @ axes
    kernel = matern_kernel(squared_distances(scores, training.values(scores)), np.sqrt(variances.sum()))
    gram = training.values(kernel)
    return _Whole(kernel, np.zeros(len(gram)), np.eye(len(gram)), gram)
