"""One replicate's way into the store: each scan as it comes, and then how it ended."""

import threading
import time
from collections.abc import Collection, Mapping

from soilfuse_calibration.runtime.prepare import ReferencedScan
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.errors import StoreError
from soilfuse_daemon.core.messages import Mode
from soilfuse_daemon.prediction.checked_scans import CheckedScan, ScanChecker
from soilfuse_daemon.prediction.predictor import Predictor
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement, Stage
from soilfuse_daemon.store.replicates import Outcome
from soilfuse_daemon.store.scans import ScanRecord, StoredWhite
from soilfuse_drivers.scans import Scan


class ReplicateRecorder:
    """A new `measurement` is stored with its first scan, so cancelling before that leaves nothing behind."""

    def __init__(
        self, store: Store, checker: ScanChecker, predictor: Predictor, measurement: Measurement, dialogue: Dialogue
    ) -> None:
        self.measurement, self.predictor = measurement, predictor
        self.scans: list[CheckedScan] = []
        self.id: int | None = None  # once it has a scan
        self._store, self._checker, self._dialogue = store, checker, dialogue
        self._earlier_positions = max((scan.position for scan in store.scans.of(measurement.number)), default=0)
        self._lock = threading.Lock()  # the two sensors may scan together

    def keep(
        self, scan: Scan, position: int, white: StoredWhite | None = None, is_wrong_beam: bool = False
    ) -> CheckedScan:
        """Stores the scan before anything is computed from it."""
        referenced = ReferencedScan(scan, white.reference if white else None, self._earlier_positions + position)
        with self._lock:
            record = self._store_when_there_is_room(referenced, white, is_wrong_beam)
            checked = self._checker.check(record, referenced, self.predictor, self.measurement.kind != "blank")
            self.scans.append(checked)
        return checked

    def end(self, is_finished: bool, flags: Collection[str] = (), stage: Stage = "done") -> Outcome:
        outcome: Outcome = "interrupted"
        if is_finished:
            outcome = "finished" if any(each.passed for each in self.scans) else "failed"
        if self.id is not None:
            # The scans are on the disk. If a power cut undoes this, the replicate counts as interrupted.
            with self._store.transaction(flush=False):
                end_replicate(self._store, self.id, self.measurement.number, outcome, flags, stage)
                if outcome == "finished":
                    self._store.measurements.assign_model([self.measurement.number], self.predictor.model_id)
        return outcome

    def _store_when_there_is_room(
        self, referenced: ReferencedScan, white: StoredWhite | None, is_wrong_beam: bool
    ) -> ScanRecord:
        """If the disk filled during the scan, the scan is held until there is room or the operator gives up."""
        store = self._store
        while True:
            try:
                with store.transaction():
                    measurement = (
                        self.measurement if self.measurement.number else store.measurements.add(self.measurement)
                    )
                    record = store.scans.add(
                        measurement.number, referenced.scan, referenced.position, white, is_wrong_beam=is_wrong_beam
                    )
                    replicate = self.id or store.replicates.begin(measurement.number, record.id)
            except StoreError as error:
                if self._dialogue.stop.is_set():
                    raise
                self._dialogue.show(f"The scan cannot be stored yet. {error}")
                time.sleep(0.5)
            else:
                self.measurement, self.id = measurement, replicate
                return record


def end_replicate(
    store: Store, replicate: int, number: int, outcome: Outcome, flags: Collection[str] = (), stage: Stage = "done"
) -> None:
    """A replacement takes over only if it has finished. Otherwise it is voided itself, and the old result stands."""
    measurement = store.measurements.get(number)
    store.replicates.end(replicate, outcome, flags)
    if measurement.stage != "done":
        store.measurements.set_stage(number, stage)
    if measurement.replaces and outcome == "finished":
        store.scans.copy_filed(measurement.replaces, number)  # a file is taken only once
        store.measurements.set_voided([measurement.replaces], True)
        store.measurements.stand_alone(number)
    elif measurement.replaces:
        store.measurements.set_voided([number], True)


def end_interrupted(store: Store, models: Mapping[Mode, str | None]) -> None:
    """Ends what a crash left unfinished, so that it is published from the scans that it had stored.

    `models` has each mode's model, for a measurement from a store that assigned it none as it began.
    """
    with store.transaction():
        for measurement in store.measurements.at_stage("scanning"):
            store.measurements.assign_model([measurement.number], measurement.model or models[measurement.mode])
            store.measurements.set_stage(measurement.number, "done")
        for replicate, number in store.replicates.unfinished().items():
            end_replicate(store, replicate, number, "interrupted")
