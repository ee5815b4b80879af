"""The form that every fitted method takes, so that fusing and exporting need to know only one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from soilfuse_calibration.graph.expression import Expr
from soilfuse_calibration.methods.field_scans import FieldScans
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_drivers.scans import Array

_TEMPERING = 0.15


@dataclass(frozen=True, eq=False)
class Formula:
    """The intercept plus each term times its (width, attributes) coefficients."""

    terms: dict[Expr, Array]
    intercept: Array

    def __matmul__(self, mixing: Array) -> Formula:
        return Formula({term: weights @ mixing for term, weights in self.terms.items()}, self.intercept @ mixing)

    def placed(self, columns: Sequence[int] | Array, width: int) -> Formula:
        """The same predictions as some columns of a wider formula, whose other columns are zero."""
        return self @ np.eye(width)[columns]

    def expression(self) -> Expr:
        first, *others = (term @ weights for term, weights in self.terms.items())
        return sum(others, first) + self.intercept


def add_up(formulas: Iterable[Formula]) -> Formula:
    terms: dict[Expr, Array] = {}
    intercepts = []
    for formula in formulas:
        intercepts.append(formula.intercept)
        for term, weights in formula.terms.items():
            if weights.any() or not terms:
                terms[term] = terms.get(term, 0) + weights
    return Formula(terms, np.sum(intercepts, axis=0))


@dataclass(frozen=True, eq=False)
class Member:
    """A fitted method, with its predictions for training samples that were left out in turn.

    In a large library, a method may leave out only some, and has NaN for the others.
    """

    formula: Formula
    out_of_fold: Array


def weighted(members: Sequence[Member], weights: Array, intercept: Array) -> Member:
    """The members added up with (members, attributes) weights."""
    scaled = (member.formula @ np.diag(row) for member, row in zip(members, weights))
    out_of_fold = sum((member.out_of_fold * row for member, row in zip(members, weights)), intercept)
    return Member(add_up([*scaled, Formula({}, intercept)]), out_of_fold)


def assemble(pieces: Sequence[tuple[Array, Member]], attributes: int) -> Member:
    """One member from several that each cover some attributes."""
    out_of_fold = np.empty((len(pieces[0][1].out_of_fold), attributes))
    for columns, member in pieces:
        out_of_fold[:, columns] = member.out_of_fold
    return Member(add_up(member.formula.placed(columns, attributes) for columns, member in pieces), out_of_fold)


@dataclass(frozen=True, eq=False)
class Task:
    """Lab values to predict from training rows, and the inner folds that every choice is made on."""

    training: Training
    targets: Array
    folds: Array
    components: int
    field_scans: FieldScans | None = None
    averages: bool = False

    def only(self, columns: Sequence[int] | Array) -> Task:
        return replace(self, targets=self.targets[:, columns])

    def shares(self, errors: Array) -> Array:
        """Each candidate's weight, from (candidates, attributes) errors: all on the best, unless the task averages."""
        if self.averages:
            return likelihood_shares(errors, len(self.targets))
        return np.asarray(np.eye(len(errors))[:, errors.argmin(axis=0)])

    def rmse(self, predictions: Array, rows: Array | slice = slice(None)) -> Array:
        """Over the samples of (..., samples, attributes) predictions, or over some `rows` of them."""
        squares = (predictions[..., rows, :] - self.targets[rows]) ** 2
        mean_squares: Array = np.average(squares, axis=-2, weights=self.training.weights[rows])
        return np.sqrt(mean_squares)


def likelihood_shares(errors: Array, samples: int) -> Array:
    """Candidates' weights by a tempered likelihood. Near ties share, and on a large library the best takes all."""
    errors = np.maximum(errors, 1e-300)
    likelihoods = (errors.min(axis=0) / errors) ** (_TEMPERING * samples)
    return np.asarray(likelihoods / likelihoods.sum(axis=0))
