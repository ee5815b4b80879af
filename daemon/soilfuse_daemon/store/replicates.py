"""Replicates: each run of the procedure on a sample, a blank or a check soil."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from soilfuse_daemon.store.database import Database

Outcome = Literal["scanning", "finished", "interrupted", "failed"]  # it has failed if none of its scans passed


@dataclass(frozen=True)
class Replicate:
    """Its scans are its measurement's from `first_scan` to the next replicate's, apart from those from files."""

    id: int
    first_scan: int
    outcome: Outcome
    voided: bool
    flags: frozenset[str]


class Replicates:
    def __init__(self, database: Database) -> None:
        self._db = database

    def begin(self, measurement: int, first_scan: int) -> int:
        sql = "INSERT INTO replicates (measurement, first_scan, outcome) VALUES (?, ?, 'scanning')"
        return self._db.run(sql, measurement, first_scan)

    def end(self, replicate: int, outcome: Outcome, flags: Iterable[str] = ()) -> None:
        self._db.run("UPDATE replicates SET outcome = ?, flags = ? WHERE id = ?", outcome, " ".join(flags), replicate)

    def set_voided(self, replicate: int, voided: bool) -> None:
        self._db.run("UPDATE replicates SET voided = ? WHERE id = ?", voided, replicate)

    def of(self, measurement: int) -> list[Replicate]:
        """In the order measured."""
        sql = "SELECT id, first_scan, outcome, voided, flags FROM replicates WHERE measurement = ? ORDER BY id"
        return [
            Replicate(number, first_scan, outcome, bool(voided), frozenset(flags.split()))
            for number, first_scan, outcome, voided, flags in self._db.rows(sql, measurement)
        ]

    def unfinished(self) -> dict[int, int]:
        """Each that is still scanning, as after a crash, with its measurement."""
        return dict(self._db.rows("SELECT id, measurement FROM replicates WHERE outcome = 'scanning'"))
