"""PLS with its components, its preprocessing and its variables chosen by cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from soilfuse_calibration.expression import Expr
from soilfuse_calibration.pls import fit_pls, out_of_fold
from soilfuse_calibration.preprocessing.training import Signal
from soilfuse_calibration.regressors.formula import Formula, Member, Task, assemble
from soilfuse_drivers.scans import Array

_THRESHOLDS = 25
_FEWEST_VARIABLES = 10


@dataclass(frozen=True, eq=False)
class Components:
    """The outcome of cross-validating PLS: `errors` is (components, attributes)."""

    errors: Array
    best: Array
    out_of_fold: Array


@dataclass(frozen=True, eq=False)
class Choice:
    """What was chosen for one attribute."""

    name: str
    signal: Signal
    components: int
    errors: Array
    variables: Array | None = None


def choose_components(task: Task, features: Array, full_rank: bool = False) -> Components:
    """With `full_rank`, PLS runs to the last component, where it equals multiple linear regression."""
    most = min(features.shape[1], len(features) - 1, features.shape[1] if full_rank else task.components)
    predictions = out_of_fold(features, task.targets, most, task.folds, task.training.weights)
    errors = task.rmse(predictions)
    best = np.full(errors.shape[1], most - 1) if full_rank else errors.argmin(axis=0)
    return Components(errors, best + 1, predictions[best, :, np.arange(len(best))].T)


def pls_member(task: Task, term: Expr) -> tuple[Member, Components]:
    features = task.training.values(term)
    found = choose_components(task, features)
    coefficients, intercept = fit_pls(features, task.targets, found.best, task.training.weights)
    return Member(Formula({term: coefficients}, intercept), found.out_of_fold), found


def search(task: Task, candidates: Mapping[str, Signal], full_rank: bool) -> tuple[Member, list[Choice]]:
    """For each attribute, the candidate preprocessing and number of components with the least error."""
    names = list(candidates)
    trials = [choose_components(task, task.training.values(candidates[name].expr), full_rank) for name in names]
    winners = np.argmin([task.rmse(trial.out_of_fold) for trial in trials], axis=0)
    pieces = []
    for winner in np.unique(winners):
        columns, term, trial = np.flatnonzero(winners == winner), candidates[names[winner]].expr, trials[winner]
        coefficients, intercept = fit_pls(
            task.training.values(term), task.targets[:, columns], trial.best[columns], task.training.weights
        )
        pieces.append((columns, Member(Formula({term: coefficients}, intercept), trial.out_of_fold[:, columns])))
    choices = [
        Choice(names[winner], candidates[names[winner]], int(trials[winner].best[i]), trials[winner].errors[:, i])
        for i, winner in enumerate(winners)
    ]
    return assemble(pieces, len(winners)), choices


def select_variables(task: Task, full: Member, choices: list[Choice]) -> tuple[Member, list[Choice]]:
    """Keep the variables whose coefficient passes the best threshold (Javadi and Mouazen 2021, section 2.9)."""
    pieces, selected = [], []
    for attribute, choice in enumerate(choices):
        single = replace(task.only([attribute]), components=choice.components)
        term = choice.signal.expr
        features = task.training.values(term)
        ranked = np.argsort(-np.abs(full.formula.terms[term][:, attribute]), kind="stable")
        sizes = np.geomspace(min(_FEWEST_VARIABLES, term.width), term.width, _THRESHOLDS).round().astype(int)
        trials = {size: choose_components(single, features[:, ranked[:size]]) for size in np.unique(sizes)}
        size = min(trials, key=lambda size: trials[size].errors.min())
        found, variables = trials[size], np.sort(ranked[:size])
        coefficients = np.zeros((term.width, 1))
        coefficients[variables], intercept = fit_pls(
            features[:, variables], single.targets, found.best, task.training.weights
        )
        pieces.append((np.array([attribute]), Member(Formula({term: coefficients}, intercept), found.out_of_fold)))
        selected.append(replace(choice, components=int(found.best[0]), variables=variables))
    return assemble(pieces, len(choices)), selected
