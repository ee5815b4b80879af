"""Every method, fitted on demand to one task, so that methods share the members they have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from soilfuse_calibration import fusion
from soilfuse_calibration.expression import Expr, concat
from soilfuse_calibration.field_scans import FieldScans
from soilfuse_calibration.preprocessing.training import Signal
from soilfuse_calibration.preprocessing.xrf import NoLinesError
from soilfuse_calibration.recipe import Kernel, Recipe, load_recipe
from soilfuse_calibration.regressors import pls_search
from soilfuse_calibration.regressors.formula import Member, Task, assemble, weighted
from soilfuse_calibration.regressors.kernel_blocks import Block, linear_block, radial_block, variables_block
from soilfuse_calibration.regressors.kernel_sum import KernelSum
from soilfuse_calibration.regressors.outer_product import outer_product_member
from soilfuse_calibration.regressors.pls_search import Choice
from soilfuse_calibration.regressors.svm import svm_member
from soilfuse_drivers.scans import Array, Sensor

SQUARE_METHODS = ("sf-svm", "opa-fs", "opa-ss", "kernel")  # these need a samples × samples matrix
MOST_SAMPLES_FOR_SQUARE_METHODS = 2000
FUSIONS: dict[str, tuple[fusion.Rule, tuple[str, ...]]] = {
    "gr2": (fusion.granger_ramanathan, ("visnir", "xrf")),
    "gr3": (fusion.granger_ramanathan, ("visnir", "xrf", "sf-pls")),
    "ls2": (fusion.least_squares, ("visnir", "xrf")),
    "ls3": (fusion.least_squares, ("visnir", "xrf", "sf-pls")),
    "iv": (fusion.inverse_variance, ("visnir", "xrf")),
}
_KERNEL_SHARE = 0.75  # fixed, since a weight learned from some 70 samples is mostly noise


@dataclass(eq=False)
class Methods:
    """`choices` and `weights` record, for the report, what the fitted methods settled on."""

    task: Task
    recipe: Recipe
    choices: dict[Sensor, list[Choice]] = field(default_factory=dict)
    weights: dict[str, Array] = field(default_factory=dict)
    _members: dict[str, Member] = field(default_factory=dict)
    _selections: dict[Sensor, tuple[Member, list[Choice]]] = field(default_factory=dict)
    _blocks: dict[Sensor, list[Block]] = field(default_factory=dict)
    _kernels: dict[tuple[Sensor, ...], KernelSum] = field(default_factory=dict)

    def member(self, name: str) -> Member:
        if name not in self._members:
            self._members[name] = self._fit(name)
        return self._members[name]

    def for_scans(self, field_scans: FieldScans) -> "Methods":
        """The same methods for other XRF noise, keeping what does not depend on it."""
        kept = {name: member for name, member in self._members.items() if name in ("visnir", "kernel visnir")}
        task = replace(self.task, field_scans=field_scans)
        return replace(
            self, task=task, choices=dict(self.choices), weights={}, _members=kept, _selections=dict(self._selections)
        )

    def choose(self, names: Sequence[str], sensors: tuple[Sensor, ...]) -> tuple[Member, list[str]]:
        """The answer from these sensors among these methods, and its name for each attribute."""
        members = {name: self._kernel(sensors) if name == "kernel" else self.member(name) for name in names}
        attributes = self.task.targets.shape[1]
        if self.recipe.choose == "best":
            best = np.argmin([self.task.rmse(member.out_of_fold) for member in members.values()], axis=0)
            weights, labels = np.eye(len(names))[:, best], [names[winner] for winner in best]
        else:
            # A method that a listed fusion already contains would count twice.
            within = [set(FUSIONS[name][1]) for name in names if name in FUSIONS]
            parts = [{name} if name not in FUSIONS else set(FUSIONS[name][1]) for name in names]
            used = np.array([not any(part < other for other in within) for part in parts])
            is_kernel = np.array(names) == "kernel"
            shares = np.where(is_kernel, _KERNEL_SHARE, used * (1 - _KERNEL_SHARE) / max(sum(used & ~is_kernel), 1))
            weights = np.tile(shares[:, None] / shares.sum(), attributes)
            labels = [" + ".join(name for name, use in zip(names, used) if use)] * attributes
        return weighted(list(members.values()), weights, np.zeros(attributes)), labels

    def _fit(self, name: str) -> Member:
        match name:
            case "visnir" | "xrf":
                return self._single("visnir" if name == "visnir" else "xrf")
            case "sf-pls":
                return self._for_each_pair(self._joined_pls)
            case "sf-svm":
                return self._for_each_pair(lambda task, *pair: svm_member(task, self._joined(*pair)))
            case "opa-fs":
                return self._for_each_pair(outer_product_member)
            case "opa-ss":
                return self._selected_outer_product()
            case "kernel":
                return self._kernel(self.task.training.layout.sensors)
        return self._fused(name)

    def _views(self, recipe: Recipe, sensor: Sensor, names: Sequence[str]) -> dict[str, Signal]:
        """The named views. One that finds no lines steps aside, unless it is the only one."""
        chains, views = recipe.views(sensor), {}
        for name in names:
            try:
                views[name] = self.task.training.features(sensor, chains[name])
            except NoLinesError:
                if len(chains) == 1:
                    raise
        return views

    def _single(self, sensor: Sensor) -> Member:
        part = self.recipe.sensor(sensor)
        candidates = self._views(self.recipe, sensor, part.pls or list(self.recipe.views(sensor)))
        member, choices = pls_search.search(self.task, candidates, part.regressor == "mlr")
        if part.select_variables:
            member, choices = self._selections[sensor] = pls_search.select_variables(self.task, member, choices)
        self.choices[sensor] = choices
        return member

    def _chosen(self, sensor: Sensor) -> list[Choice]:
        self.member(sensor)
        return self.choices[sensor]

    def _for_each_pair(self, fit: Callable[[Task, Expr, Expr], Member]) -> Member:
        """Fits on the two views that each attribute's single-sensor models chose."""
        pairs = [(a.signal.expr, b.signal.expr) for a, b in zip(self._chosen("visnir"), self._chosen("xrf"))]
        columns = {pair: np.flatnonzero([pair == other for other in pairs]) for pair in pairs}
        return assemble([(own, fit(self.task.only(own), *pair)) for pair, own in columns.items()], len(pairs))

    def _joined(self, *blocks: Expr) -> Expr:
        """Side by side, each with unit total variance."""
        spreads = [np.sqrt(self.task.training.values(block).var(axis=0).sum()) or 1.0 for block in blocks]
        return concat([block * (1 / spread) for block, spread in zip(blocks, spreads)])

    def _joined_pls(self, task: Task, *blocks: Expr) -> Member:
        term = self._joined(*blocks)
        member = pls_search.pls_on(task, term).member(term)
        task.training.forget(term)
        return member

    def _selected_outer_product(self) -> Member:
        selected = []
        for sensor in self.task.training.layout.sensors:
            member, choices = self.member(sensor), self.choices[sensor]
            if sensor not in self._selections:
                self._selections[sensor] = pls_search.select_variables(self.task, member, choices)
            selected.append([c.signal.expr.take(np.asarray(c.variables)) for c in self._selections[sensor][1]])
        pieces = [
            (np.array([attribute]), outer_product_member(self.task.only([attribute]), *pair))
            for attribute, pair in enumerate(zip(*selected))
        ]
        return assemble(pieces, len(pieces))

    def _kernel(self, sensors: tuple[Sensor, ...]) -> Member:
        if sensors not in self._kernels:
            self._kernels[sensors] = KernelSum(
                self.task, [block for sensor in sensors for block in self._kernel_blocks(sensor)]
            )
        key = " ".join(("kernel", *sensors))
        if key not in self._members:
            self._members[key] = self._kernels[sensors].member(self.task.field_scans, not self.task.averages)
        return self._members[key]

    def _kernel_blocks(self, sensor: Sensor) -> list[Block]:
        """A recipe that names no blocks for a sensor takes the default's."""
        if sensor not in self._blocks:
            recipe = self.recipe if self.recipe.sensor(sensor).kernel != Kernel() else load_recipe("auto")
            names = recipe.sensor(sensor).kernel
            self._blocks[sensor] = [
                make(self.task.training, view.expr)
                for make, views in (
                    (linear_block, names.linear),
                    (variables_block, names.each_variable),
                    (radial_block, names.radial),
                )
                for view in self._views(recipe, sensor, views).values()
            ]
        return self._blocks[sensor]

    def _fused(self, name: str) -> Member:
        rule, names = FUSIONS[name]
        members, training, targets = [self.member(name) for name in names], self.task.training, self.task.targets
        predictions = [member.out_of_fold for member in members]
        if self.recipe.fusion_residuals == "noise-modified":
            rng = np.random.default_rng(self.recipe.seed)
            predictions = [
                fusion.noise_modified(training.values(member.formula.expression()), member.out_of_fold, targets, rng)
                for member in members
            ]
        by_attribute = np.stack(predictions, axis=-1).swapaxes(0, 1)
        weights, intercepts = zip(*(rule(p, y, training.weights) for p, y in zip(by_attribute, targets.T)))
        self.weights[name] = np.array(weights).T
        return weighted(members, self.weights[name], np.array(intercepts))
