"""The one place where results are revised: it works out each stale measurement afresh from its facts."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_daemon.core.errors import StoreError
from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.prediction.checked_scans import CheckedScan, ScanChecker
from soilfuse_daemon.prediction.predictor import Predictor
from soilfuse_daemon.prediction.result import Case, results_from, says_the_same
from soilfuse_daemon.prediction.stored_models import NO_MODEL, StoredModels
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.facts import Facts

log = logging.getLogger(__name__)

BATCH = 100  # measurements a transaction, so that a running station never waits long for the store


@dataclass(frozen=True)
class _Outcome:
    facts: Facts
    result: Result
    scans: Sequence[CheckedScan] = field(default_factory=list)


class Resolver:
    """Several may work on one store, in several processes: only the first to clear a mark adds the revision.

    `revised` is called after each batch that has queued a revision.
    """

    def __init__(
        self, store: Store, models: StoredModels | None = None, revised: Callable[[], None] = lambda: None
    ) -> None:
        self.checker = ScanChecker(store.scans)
        self._store, self._models, self._revised = store, models or StoredModels(store), revised
        self._previewed: dict[int, bytes] = {}  # by the hash of the facts
        self._lock = threading.Lock()  # so that two threads do not do the same work

    def resolve_all(self) -> None:
        while self.resolve_some():
            pass

    def resolve_some(self) -> bool:
        """One batch. Returns whether anything was stale."""
        with self._lock:
            stale = self._store.results.stale(BATCH)
            self._resolve(stale)
        return bool(stale)

    def resolve(self, numbers: Sequence[int]) -> None:
        """These measurements, ahead of any others."""
        with self._lock:
            while stale := self._store.results.stale_among(numbers):
                self._resolve(stale)

    def result(self, number: int) -> Result | None:
        """Its newest revision, once all is up to date. One that waits for files has none."""
        self.resolve_all()
        return self._store.results.newest(number)

    def preview(self, cases: Sequence[Case], predictor: Predictor) -> list[Result]:
        """The results of facts that are not yet stored. If they come to be, they are not worked out again."""
        results = results_from(cases, predictor)
        self._previewed |= {hash(facts): msgspec.json.encode(result) for (facts, _), result in zip(cases, results)}
        return results

    def _resolve(self, stale: dict[int, int]) -> None:
        """With no lock on the store. A fact that arrives meanwhile changes the mark, and the work is dropped."""
        if not stale:
            return
        outcomes = {mark: self._work_out(number) for number, mark in stale.items()}
        revisions = 0
        with self._store.transaction():
            for mark, outcome in outcomes.items():
                if self._store.results.clear(mark) and outcome:
                    revisions += self._record(outcome)
        if revisions:
            self._revised()

    def _work_out(self, number: int) -> _Outcome | None:
        facts = self._store.facts.of(number)
        measurement = facts.measurement
        if measurement.stage != "done":
            return None
        if self._previewed and (payload := self._previewed.pop(hash(facts), None)):
            return _Outcome(facts, msgspec.json.decode(payload, type=Result))
        try:
            predictor = self._models.of(measurement)
            scans = self.checker.stored(rules.counted_scans(facts), predictor, measurement.kind != "blank")
            (result,) = results_from([(facts, scans)], predictor)
            return _Outcome(facts, result, [each for each in scans if each.reduced.flags])
        except StoreError:
            raise
        except Exception:  # one damaged scan or model must neither stop the others nor leave an old value standing
            log.exception("Sample %s of job %s could not be predicted.", measurement.sample, measurement.job)
            (result,) = results_from([(facts, [])], NO_MODEL)
            result.flags = [Flag.NOT_PREDICTED.value if flag == Flag.NO_MODEL else flag for flag in result.flags]
            return _Outcome(facts, result)

    def _record(self, outcome: _Outcome) -> bool:
        """Returns whether the result has changed."""
        store, number = self._store, outcome.facts.measurement.number
        store.results.set_recency(number, rules.recency(outcome.facts))
        for each in outcome.scans:
            store.scans.note_checks(each.record.id, flags=each.reduced.flags, dropped_frames=each.reduced.dropped)
        newest = store.results.newest(number)
        if newest and says_the_same(newest, outcome.result):
            return False
        store.results.add_revision(number, outcome.result)
        return True
