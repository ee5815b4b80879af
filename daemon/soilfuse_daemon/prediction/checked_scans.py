"""Stored scans, put through a model's checks and onto its axes."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace

from soilfuse_calibration.runtime.flags import Flag, fails
from soilfuse_calibration.runtime.prepare import ReducedScan, ReferencedScan
from soilfuse_daemon.prediction.predictor import Predictor
from soilfuse_daemon.store.scans import ScanRecord, Scans
from soilfuse_drivers.scans import Scan

_REMEMBERED = 32


@dataclass(frozen=True, slots=True)
class CheckedScan:
    record: ScanRecord
    scan: Scan
    reduced: ReducedScan

    @property
    def passed(self) -> bool:
        return not fails(self.reduced.flags)


class ScanChecker:
    """It remembers the newest, so that a scan that was checked as it came is not read and checked again."""

    def __init__(self, scans: Scans) -> None:
        self._scans = scans
        self._newest: dict[tuple[ScanRecord, Predictor], CheckedScan] = {}
        self._lock = threading.Lock()

    def stored(self, records: Iterable[ScanRecord], predictor: Predictor, is_soil: bool = True) -> list[CheckedScan]:
        checked = []
        for record in records:
            if known := self._newest.get((record, predictor)):
                checked.append(known)
            elif scan := self._scans.load(record):
                checked.append(self.check(record, scan, predictor, is_soil))
        return checked

    def check(
        self, record: ScanRecord, referenced: ReferencedScan, predictor: Predictor, is_soil: bool = True
    ) -> CheckedScan:
        reduced = predictor.preparer.reduce(referenced, is_soil)
        if record.is_wrong_beam and not fails(reduced.flags):
            reduced = replace(reduced, values=None, weight=0, flags=(*reduced.flags, Flag.WRONG_BEAM.about("xrf")))
        checked = CheckedScan(record, referenced.scan, reduced)
        with self._lock:
            self._newest[record, predictor] = checked
            if len(self._newest) > _REMEMBERED:
                del self._newest[next(iter(self._newest))]
        return checked
