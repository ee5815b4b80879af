"""A table's numbers, kept in a temporary file once they would take much memory."""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile, gettempdir

import numpy as np

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_IN_MEMORY_BYTES = 16_000_000
BLOCK_ROWS = 256


class Spool:
    """Rows of one width. All are appended before any is read."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115, since it lasts as long as the spool
        weakref.finalize(self, self._file.close)

    def append(self, row: Array) -> None:
        try:
            self._file.write(row.tobytes())
        except OSError as error:
            raise InputError(
                f"A large table needs room in {gettempdir()}: {error.strerror}. Make some, or set TMPDIR."
            ) from error

    def read(self, numbers: Array) -> Array:
        rows = np.empty((len(numbers), self.width))
        starts = np.flatnonzero(np.diff(numbers, prepend=-2) != 1)
        for start, run in zip(starts, np.split(rows, starts[1:])):
            self._file.seek(int(numbers[start]) * rows.strides[0])
            self._file.readinto(run.data)
        return rows


@dataclass(frozen=True, eq=False)
class SpooledRows:
    """The first `count` rows of a spool, in some of its columns."""

    spool: Spool
    count: int
    columns: Array

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, numbers: Sequence[int] | Array) -> Array:
        rows = self.spool.read(np.asarray(numbers))
        return rows if np.array_equal(self.columns, np.arange(self.spool.width)) else rows[:, self.columns]

    def blocks(self) -> Iterator[Array]:
        return (self[numbers] for numbers in in_blocks(self.count))


def in_blocks(count: int) -> Iterator[Array]:
    """The numbers of this many rows, a few at a time."""
    return (np.arange(start, min(start + BLOCK_ROWS, count)) for start in range(0, count, BLOCK_ROWS))
