"""Fits methods on demand to one task, so that they share the members and the choices that they have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from soilfuse_calibration.graph.expression import Expr, concat
from soilfuse_calibration.methods.field_scans import FieldScans
from soilfuse_calibration.methods.formula import Member, Task, assemble, weighted
from soilfuse_calibration.methods.fusion import blend_share
from soilfuse_calibration.methods.pls_search import Choice
from soilfuse_calibration.methods.recipe import Recipe
from soilfuse_calibration.preprocessing.training import Signal
from soilfuse_calibration.preprocessing.xrf import NoLinesError
from soilfuse_drivers.scans import Array, Sensor

Sensors = tuple[Sensor, ...]
_KERNEL_SHARE = 0.6


@dataclass(frozen=True)
class Method:
    """`sensors` are those that it needs, or None if it works with any. `members` are the methods that it fuses.

    One that `is_square` needs a samples × samples matrix, which limits the library's size.
    """

    fit: Callable[[Fitter, Sensors], Member]
    sensors: Sensors | None = ("visnir", "xrf")
    members: tuple[str, ...] = ()
    is_square: bool = False

    def works_with(self, sensors: Sensors) -> bool:
        return set(self.sensors or ()) <= set(sensors)


@dataclass(eq=False)
class Fitter:
    """`choices` and `weights` record, for the report, what the fitted methods settled on.

    `selections` holds each sensor's PLS on selected variables. A method may keep in `noiseless` whatever does not
    depend on the scans' noise. `short_scans` are those that `for_short_scans` fits for.
    """

    task: Task
    recipe: Recipe
    methods: Mapping[str, Method]
    short_scans: FieldScans | None = None
    choices: dict[Sensor, list[Choice]] = field(default_factory=dict)
    weights: dict[str, Array] = field(default_factory=dict)
    selections: dict[Sensor, tuple[Member, list[Choice]]] = field(default_factory=dict)
    noiseless: dict[object, Any] = field(default_factory=dict)
    _members: dict[tuple[str, Sensors], Member] = field(default_factory=dict)

    def member(self, name: str, sensors: Sensors | None = None) -> Member:
        """`sensors` narrows a method that works with any. By default it gets all."""
        method = self.methods[name]
        used = method.sensors or sensors or self.task.training.layout.sensors
        if (name, used) not in self._members:
            self._members[name, used] = method.fit(self, used)
        return self._members[name, used]

    def for_short_scans(self) -> Fitter:
        """The same methods for other XRF noise, keeping what does not depend on it."""
        return replace(
            self,
            task=replace(self.task, field_scans=self.short_scans),
            choices=dict(self.choices),
            weights={},
            selections=dict(self.selections),
            _members={key: member for key, member in self._members.items() if "xrf" not in key[1]},
        )

    def choose(self, names: Sequence[str], sensors: Sensors) -> tuple[Member, list[str]]:
        """The answer from these sensors among these methods, and its name for each attribute."""
        members = [self.member(name, sensors) for name in names]
        attributes = self.task.targets.shape[1]
        predictions = np.array([member.out_of_fold for member in members])
        rows = np.isfinite(predictions).all(axis=(0, 2))
        if self.recipe.choose == "best":
            best = self.task.rmse(predictions, rows).argmin(axis=0)
            weights, labels = np.eye(len(names))[:, best], [names[winner] for winner in best]
        else:
            weights = self._shares(names, predictions, rows)
            labels = [" + ".join(name for name, share in zip(names, own) if share) for own in weights.T]
        return weighted(members, weights, np.zeros(attributes)), labels

    def views(self, recipe: Recipe, sensor: Sensor, names: Sequence[str]) -> dict[str, Signal]:
        """The named views. One that finds no lines steps aside, unless it is the only one."""
        chains, views = recipe.views(sensor), {}
        for name in names:
            try:
                views[name] = self.task.training.features(sensor, chains[name])
            except NoLinesError:
                if len(chains) == 1:
                    raise
        return views

    def chosen(self, sensor: Sensor) -> list[Choice]:
        """For each attribute, the view that this sensor's own model chose."""
        self.member(sensor)
        return self.choices[sensor]

    def on_chosen_views(self, fit: Callable[[Task, Expr, Expr], Member]) -> Member:
        """Fits on the vis-NIR and the XRF view that each attribute's single-sensor models chose."""
        pairs = [(a.signal.expr, b.signal.expr) for a, b in zip(self.chosen("visnir"), self.chosen("xrf"))]
        columns = {pair: np.flatnonzero([pair == other for other in pairs]) for pair in pairs}
        return assemble([(own, fit(self.task.only(own), *pair)) for pair, own in columns.items()], len(pairs))

    def side_by_side(self, *views: Expr) -> Expr:
        """Each with unit total variance."""
        spreads = [np.sqrt(self.task.training.values(view).var(axis=0).sum()) or 1.0 for view in views]
        return concat([view * (1 / spread) for view, spread in zip(views, spreads)])

    def _shares(self, names: Sequence[str], predictions: Array, rows: Array) -> Array:
        """(methods, attributes). The kernel is weighed against the mean of the others, by their errors out of fold.

        A method that a listed fusion already contains would count twice, and gets none.
        """
        parts = [set(self.methods[name].members or [name]) for name in names]
        is_kernel = np.array(names) == "kernel"
        is_other = ~is_kernel & [not any(part < other for other in parts) for part in parts]
        share = np.full(predictions.shape[2], float(is_kernel.any()))
        if is_kernel.any() and is_other.any():
            kernel, others = (predictions[which].mean(axis=0)[rows] for which in (is_kernel, is_other))
            share = blend_share(
                kernel, others, self.task.targets[rows], self.task.training.weights[rows], _KERNEL_SHARE
            )
        return np.asarray(np.outer(is_kernel, share) + np.outer(is_other / max(is_other.sum(), 1), 1 - share))
