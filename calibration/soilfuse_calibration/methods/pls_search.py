"""PLS with its components, its preprocessing and its variables chosen by cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from soilfuse_calibration.graph.expression import Expr
from soilfuse_calibration.methods.formula import Formula, Member, Task, assemble, weighted
from soilfuse_calibration.numerics.pls import fit_pls, out_of_fold
from soilfuse_calibration.preprocessing.training import Signal
from soilfuse_drivers.scans import Array

_THRESHOLDS = 25
_FEWEST_VARIABLES = 10


@dataclass(frozen=True, eq=False)
class PlsFit:
    """PLS with each attribute's best number of components. `errors` is (components, attributes)."""

    errors: Array
    components: Array
    out_of_fold: Array
    coefficients: Array
    intercept: Array

    @property
    def least_errors(self) -> Array:
        return np.asarray(self.errors[self.components - 1, np.arange(len(self.components))])

    def member(self, term: Expr) -> Member:
        return Member(Formula({term: self.coefficients}, self.intercept), self.out_of_fold)


@dataclass(frozen=True, eq=False)
class Choice:
    """What was chosen for one attribute. `by_view` has each view's predictions for it, out of fold."""

    name: str
    signal: Signal
    components: int
    errors: Array
    by_view: dict[str, Array]
    variables: Array | None = None


def best_pls(task: Task, features: Array, jitter: Array | None = None, full_rank: bool = False) -> PlsFit:
    """With `jitter`, the errors include what a field scan's noise would add.

    With `full_rank`, PLS runs to the last component, where it equals multiple linear regression.
    """
    most = min(features.shape[1], len(features) - 1, features.shape[1] if full_rank else task.components)
    predictions = out_of_fold(features, task.targets, most, task.folds, task.training.weights)
    coefficients, intercepts = fit_pls(features, task.targets, most, task.training.weights)
    errors = task.rmse(predictions)
    if jitter is not None:
        moved = coefficients.reshape(-1, features.shape[1]) @ jitter.T
        errors = np.sqrt(errors**2 + np.vecdot(moved, moved).reshape(errors.shape))
    shares = np.broadcast_to(np.eye(most)[:, -1:], errors.shape) if full_rank else task.shares(errors)
    mixed = np.einsum("ka,kna->na", shares, predictions), np.einsum("ka,kap->pa", shares, coefficients)
    return PlsFit(errors, np.asarray(shares.argmax(axis=0) + 1), *mixed, (shares * intercepts).sum(axis=0))


def pls_on(task: Task, term: Expr, full_rank: bool = False) -> PlsFit:
    features = task.training.values(term)
    return best_pls(task, features, task.field_scans.jitter(term) if task.field_scans else None, full_rank)


def search(task: Task, candidates: Mapping[str, Signal], full_rank: bool) -> tuple[Member, list[Choice]]:
    """For each attribute, the preprocessing and number of components with the least error, or their average."""
    trials = [(name, signal, pls_on(task, signal.expr, full_rank)) for name, signal in candidates.items()]
    shares = task.shares(np.array([fit.least_errors for _, _, fit in trials]))
    chosen = enumerate(trials[winner] for winner in shares.argmax(axis=0))
    by_view = [{name: fit.out_of_fold[:, i] for name, _, fit in trials} for i in range(shares.shape[1])]
    choices = [
        Choice(name, signal, int(fit.components[i]), fit.errors[:, i], by_view[i]) for i, (name, signal, fit) in chosen
    ]
    return weighted([fit.member(signal.expr) for _, signal, fit in trials], shares, np.zeros(len(choices))), choices


def select_variables(task: Task, full: Member, choices: list[Choice]) -> tuple[Member, list[Choice]]:
    """Keep the variables whose coefficient passes the best threshold (Javadi and Mouazen 2021, section 2.9)."""
    pieces, selected = [], []
    for attribute, choice in enumerate(choices):
        single = replace(task.only([attribute]), components=choice.components)
        term = choice.signal.expr
        features = task.training.values(term)
        ranked = np.argsort(-np.abs(full.formula.terms[term][:, attribute]), kind="stable")
        sizes = np.geomspace(min(_FEWEST_VARIABLES, term.width), term.width, _THRESHOLDS).round().astype(int)
        trials = {size: best_pls(single, features[:, ranked[:size]]) for size in np.unique(sizes)}
        size = min(trials, key=lambda size: trials[size].errors.min())
        coefficients = np.zeros((term.width, 1))
        coefficients[ranked[:size]] = trials[size].coefficients
        pieces.append((np.array([attribute]), replace(trials[size], coefficients=coefficients).member(term)))
        selected.append(replace(choice, components=int(trials[size].components[0]), variables=np.sort(ranked[:size])))
    return assemble(pieces, len(choices)), selected
