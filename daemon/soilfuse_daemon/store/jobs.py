"""Jobs: one visit to one field."""

from soilfuse_daemon.store.database import Database


class Jobs:
    def __init__(self, database: Database) -> None:
        self._db = database

    def names(self) -> list[str]:
        """Of those that have a measurement."""
        return [job for (job,) in self._db.rows("SELECT DISTINCT job FROM measurements")]

    def library_field(self, job: str) -> str | None:
        field: str | None = self._db.value("SELECT library_field FROM jobs WHERE name = ?", job)
        return field

    def set_library_field(self, job: str, field: str | None) -> None:
        with self._db.transaction():
            self._db.run("INSERT OR IGNORE INTO jobs (name) VALUES (?)", job)
            self._db.run("UPDATE jobs SET library_field = ? WHERE name = ?", field, job)
