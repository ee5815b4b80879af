"""Assigning a new model to stored measurements, after saying what that would change."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from soilfuse_calibration.runtime.flags import Effect, advice, with_effect
from soilfuse_calibration.runtime.model import Model
from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.prediction.predictor import Predictor
from soilfuse_daemon.prediction.resolver import BATCH, Resolver
from soilfuse_daemon.prediction.result import Case, says_the_same
from soilfuse_daemon.prediction.stored_models import needs_stated_beams
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError

_PREVIEWED_AT_ONCE = 32


class Reprediction:
    """Making one changes nothing, and `apply` carries it out.

    A measurement keeps its model if the new one can use none of its scans. A voided one is assigned it too, so that
    it does not come back with the old.
    """

    def __init__(self, store: Store, content: bytes, name: str, selection: Selection) -> None:
        self.model = Model(content, name)
        self.qualities: Counter[str] = Counter()
        self.changed = self.passed_over = 0
        self.losing_jobs: Counter[str] = Counter()  # how many results of each would lose a value or an attribute
        self.lost_attributes: Counter[str] = Counter()
        self._store, self._content, self._resolver = store, content, Resolver(store)
        self._beams = store.models.beams(self.model.id)
        if not self._beams and needs_stated_beams(self.model):
            self._beams = store.settings.beams
            if not self._beams:
                raise InputError(f"{name} does not know which of its beams is which. Calibrate it again (`--beam`).")
        self._predictor = Predictor(self.model, [each.beam() for each in self._beams], name)
        self._numbers: list[int] = []
        self._cause = "It uses another sensor, or the scans were pruned."
        self._resolver.resolve_all()
        for batch in _batches(store.measurements.finished(replace(selection, with_voided=True)), _PREVIEWED_AT_ONCE):
            self._preview(batch)
        if not (self.qualities or self.passed_over):
            jobs = ", ".join(store.jobs.names()) or "none"
            raise InputError(f"The selection has no measurements. The store's jobs are {jobs}.")
        if not self.qualities:
            raise InputError(
                f"{name} can use none of the {self.passed_over} measurements' scans, so nothing was changed. "
                f"{self._cause}"
            )

    def losses(self) -> str:
        """In words, or empty if no result would lose a value or an attribute."""
        if not self.losing_jobs:
            return ""
        attributes = [f"{name} in {count}" for name, count in self.lost_attributes.most_common()]
        return (
            f"With model {self.model.id}, {self.changed} results would change, and {self.losing_jobs.total()} would "
            f"lose values: {listed(attributes)}. Their jobs: {listed(self.losing_jobs)}."
        )

    def summary(self) -> str:
        counts = ", ".join(f"{count} {quality}" for quality, count in self.qualities.most_common())
        words = f"Repredicted {self.qualities.total()} measurements with model {self.model.id}: {counts}."
        words += f" {self.changed} results have changed, and {self.losing_jobs.total()} have lost values."
        if self.passed_over:
            words += f" {self.passed_over} keep their results, because the model cannot use their scans."
        return f"{words} The station publishes the revisions."

    def apply(self) -> None:
        self._store.models.add(self.model.id, self._content, self._beams)
        for batch in _batches(self._numbers, BATCH):
            with self._store.transaction(flush=False):
                self._store.measurements.reassign_model(batch, self.model.id)
            self._resolver.resolve(batch)
        self._resolver.resolve_all()

    def _preview(self, numbers: Sequence[int]) -> None:
        cases: list[Case] = []
        for facts in map(self._store.facts.of, numbers):
            measurement = facts.measurement
            scans = self._resolver.checker.stored(rules.counted_scans(facts), self._predictor)
            if any(each.reduced.values is not None for each in scans):
                self._numbers.append(measurement.number)
                if not measurement.voided:
                    cases.append((replace(facts, measurement=replace(measurement, model=self.model.id)), scans))
            elif not measurement.voided:
                failures = with_effect(Effect.FAILS_SCAN, (flag for each in scans for flag in each.reduced.flags))
                self._cause = advice(failures[0]) if failures else self._cause
                self.passed_over += 1
        for (facts, _), new in zip(cases, self._resolver.preview(cases, self._predictor)):
            self._count(self._store.results.in_message(facts.measurement.message), new)

    def _count(self, old: Result | None, new: Result) -> None:
        self.qualities[new.quality] += 1
        if old and says_the_same(old, new):
            return
        self.changed += 1
        had = old.values.items() if old else ()
        lost = [name for name, value in had if value is not None and new.values.get(name) is None]
        if lost:
            self.losing_jobs[new.job] += 1
            self.lost_attributes.update(lost)


def _batches(numbers: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (numbers[start : start + size] for start in range(0, len(numbers), size))
