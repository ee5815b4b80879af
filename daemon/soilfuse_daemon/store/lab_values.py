"""What labs have reported. A value that is corrected or withdrawn stays in the store, marked as replaced."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass

from soilfuse_daemon.store.database import Database


@dataclass(frozen=True, slots=True)
class LabValue:
    """`unit`, `method` and `depth` are as the user stated them, and may be empty."""

    job: str
    sample: str
    attribute: str
    value: float
    unit: str
    method: str
    depth: str
    batch: str
    time: str


class LabValues:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, values: Sequence[LabValue]) -> None:
        """Each takes the place of any that stands for its sample and attribute."""
        sql = "UPDATE lab_values SET replaced = 1 WHERE job = ? AND sample = ? AND attribute = ? AND NOT replaced"
        with self._db.transaction():
            self._db.run_each(sql, [(each.job, each.sample, each.attribute) for each in values])
            self._db.run_each("INSERT INTO lab_values VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)", [*map(astuple, values)])

    def withdraw(self, job: str, sample: str, attribute: str | None = None) -> int:
        """Of one attribute or of all. Returns how many there were."""
        sql = """
            UPDATE lab_values SET replaced = 1
            WHERE job = ? AND sample = ? AND attribute = coalesce(?, attribute) AND NOT replaced RETURNING 1
        """
        with self._db.transaction():
            return len(self._db.rows(sql, job, sample, attribute))

    def move(self, job: str, samples: Collection[str], to_job: str) -> None:
        with self._db.transaction():
            moving = [each for each in self.of(job) if each.sample in samples and to_job != job]
            for sample in {each.sample for each in moving}:
                self.withdraw(job, sample)
            self.add([LabValue(to_job, *astuple(each)[1:]) for each in moving])

    def of(self, job: str | None, replaced: bool = False) -> list[LabValue]:
        """Of one job or of all, in the order taken in."""
        sql = """
            SELECT job, sample, attribute, value, unit, method, depth, batch, time FROM lab_values
            WHERE (?1 IS NULL OR job = ?1) AND replaced = ?2 ORDER BY rowid
        """
        return [LabValue(*row) for row in self._db.rows(sql, job, replaced)]
