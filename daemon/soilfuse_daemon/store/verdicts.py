"""How blanks and check soils turned out."""

from dataclasses import dataclass

from soilfuse_daemon.core.messages import CheckKind
from soilfuse_daemon.store.database import Database
from soilfuse_daemon.store.measurements import Measurement


@dataclass(frozen=True)
class Verdict:
    """`first_scan` orders it among the scans. One with no `measurement` lifts a failure that cannot be checked."""

    kind: CheckKind
    first_scan: int
    passed: bool
    measurement: int | None


class Verdicts:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, verdict: Verdict) -> None:
        self._db.run("INSERT INTO verdicts VALUES (?, ?, ?, ?)", *vars(verdict).values())

    def from_the_last_before(self, scan: int) -> list[Verdict]:
        """In order: each kind's last verdict before a scan, and all since."""
        sql = """
            SELECT kind, first_scan, passed, measurement FROM verdicts WHERE kind = ?1 AND first_scan >= (
                SELECT coalesce(max(first_scan), 0) FROM verdicts WHERE kind = ?1 AND first_scan <= ?2
            ) ORDER BY first_scan, rowid
        """
        return [Verdict(*row) for kind in ("blank", "check") for row in self._db.rows(sql, kind, scan)]

    def on(self, measurement: Measurement) -> Verdict | None:
        sql = """
            SELECT kind, first_scan, passed, measurement FROM verdicts
            WHERE kind = ? AND first_scan = ? AND measurement = ?
        """
        rows = self._db.rows(sql, measurement.kind, measurement.first_scan, measurement.number)
        return next((Verdict(*row) for row in rows), None)

    def last(self, kind: CheckKind) -> Verdict | None:
        sql = """
            SELECT kind, first_scan, passed, measurement FROM verdicts WHERE kind = ?
            ORDER BY first_scan DESC, rowid DESC LIMIT 1
        """
        return next((Verdict(*row) for row in self._db.rows(sql, kind)), None)

    def is_failing(self, kind: CheckKind) -> bool:
        last = self.last(kind)
        return last is not None and not last.passed

    def samples_since_a_pass(self, kind: CheckKind, most: int) -> int:
        """How many samples the station has measured since then, counting no further than `most`."""
        sql = """
            SELECT count(*) FROM (
                SELECT 1 FROM measurements WHERE mode = 'station' AND kind = 'soil' AND NOT imported_through
                AND number > (
                    SELECT coalesce(max(measurement), 0) FROM verdicts WHERE kind = ? AND passed
                ) LIMIT ?
            )
        """
        return int(self._db.value(sql, kind, most))
