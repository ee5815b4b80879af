"""Where samples were taken, for those that are measured somewhere else."""

from collections.abc import Sequence

import msgspec

from soilfuse_daemon.store.database import Database


class Places:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, job: str, sample: str, lat: float | None, lon: float | None, nearby: Sequence[int] = ()) -> None:
        """`nearby` makes it a bag, whose spectrum is the mean of those moving measurements."""
        self._db.run(
            "INSERT INTO places VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE "
            "SET lat = excluded.lat, lon = excluded.lon, voided = 0, "
            "nearby = coalesce(excluded.nearby, iif(voided, NULL, nearby))",
            job, sample, lat, lon, msgspec.json.encode(nearby).decode() if nearby else None,
        )  # fmt: skip

    def find(self, job: str, sample: str) -> tuple[float, float] | None:
        found = self._db.rows(
            "SELECT lat, lon FROM places WHERE job = ? AND sample = ? AND lat IS NOT NULL AND NOT voided", job, sample
        )
        return found[0] if found else None

    def rename(self, job: str, sample: str, to: str) -> None:
        self._db.run("UPDATE OR REPLACE places SET sample = ? WHERE job = ? AND sample = ?", to, job, sample)

    def set_voided(self, job: str, sample: str, voided: bool) -> None:
        self._db.run("UPDATE places SET voided = ? WHERE job = ? AND sample = ?", voided, job, sample)

    def bags(self, voided: bool = False) -> dict[tuple[str, str], list[int]]:
        rows = self._db.rows("SELECT job, sample, nearby FROM places WHERE nearby IS NOT NULL AND voided = ?", voided)
        return {(job, sample): msgspec.json.decode(nearby) for job, sample, nearby in rows}
