"""Some of an array's rows, without a copy: a fold of a large library would nearly double its memory."""

from dataclasses import dataclass

import numpy as np

from soilfuse_drivers.scans import Array

_COPIED_UP_TO_VALUES = 5_000_000  # a copy is quicker to read again and again


@dataclass(frozen=True, eq=False)
class PickedRows:
    whole: Rows
    numbers: Array

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, which: slice | Array) -> Array:
        return self.whole[self.numbers[which]]


type Rows = Array | PickedRows


def pick(rows: Rows, keep: Array) -> Rows:
    return rows[keep] if rows[:1].size * keep.sum() <= _COPIED_UP_TO_VALUES else PickedRows(rows, np.flatnonzero(keep))
