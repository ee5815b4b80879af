"""Which of a table's columns holds the sample ids, by its heading, its values, and whether it joins another table."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from soilfuse_calibration.data.tables import numbers
from soilfuse_calibration.data.tables.lab_headings import COORDINATES, LIVE_TIME_COLUMN, split_unit
from soilfuse_calibration.numerics.scores import is_ph
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError

_SAMPLE = r"(soil ?)?(sample|specimen|amostra|muestra|proben?|[eé]chantillon|monster|campione)"
_NUMBER = r"(id|no|nr|num|number|#|code|name|label|ref)"
_SAMPLE_ID = re.compile(rf"id|{_SAMPLE} ?{_NUMBER}?|(id|no|nr) {_SAMPLE}|id layer.*")
_LAB_NUMBER = re.compile(rf"lab(oratory)? ?{_NUMBER}")
_LIKE_AN_ID = re.compile(
    r"name|label|.*code|bag|point|nummer|n[uú]m[eé]ro|.*id|id .*|.*sample.*|(your|client|customer) ref.*"
)
_COUNTER = re.compile(r"|#|n|n[or°]|row|index|unnamed.*|x")
_BOOKKEEPING = re.compile(
    rf"(field|site|plot|block|area|farm|group|job|batch|report|client|customer|year|rep|replicate|depth) ?{_NUMBER}?"
)
_LAST_RESORT = re.compile(r".*\b(date|time|timestamp)\b.*|file ?(name)?|path|comments?|notes?|remarks?")
_JOINING_BY_CHANCE = 0.25


class IdInDoubtError(InputError):
    """No column is clearly the id."""


class _Heading(IntEnum):
    """How strongly a heading suggests the id."""

    BOOKKEEPING = 0
    OTHER = 1
    LIKE_AN_ID = 2
    SAMPLE_ID = 3


@dataclass
class IdColumns:
    """What --id says. Each is COLUMN, for every table that has it, or FILE=COLUMN, for that one."""

    names: Sequence[str] = ()
    _used: set[str] = field(default_factory=set)

    def find(self, path: Path, headings: Sequence[str]) -> int | None:
        found: dict[int, str] = {}
        for name in self.names:
            file, _, column = name.rpartition("=")
            if file and Path(file).resolve() != path.resolve() and file != path.name:
                continue
            if (index := _index(headings, column)) is not None:
                self._used.add(name)
                if file:
                    return index
                found[index] = column
            elif file:
                raise _no_such_column(path, headings, column)
        if len(found) > 1:
            raise InputError(f"{path} has both {' and '.join(found.values())}. Say which (`--id {path.name}=COLUMN`).")
        return next(iter(found), None)

    def check_all_were_used(self) -> None:
        if unused := [name for name in self.names if name not in self._used]:
            raise InputError(f'No table has a column "{unused[0]}" for the ids (`--id`). Check its spelling.')


def named_id_column(path: Path, headings: Sequence[str], given: str | IdColumns | None) -> int | None:
    """A plain name must be there."""
    if isinstance(given, IdColumns):
        return given.find(path, headings)
    if given and _index(headings, given) is None:
        raise _no_such_column(path, headings, given)
    return _index(headings, given) if given else None


def possible_id_columns(headings: Sequence[str], rows: Sequence[Sequence[str]], others: Collection[int]) -> list[int]:
    """From a table's first rows, those that are not among `others` and do not hold measurements."""
    possible: list[int] = []
    last_resort: list[int] = []
    is_first = True
    for index, heading in enumerate(headings):
        cells = [] if index in others else [row[index].strip() for row in rows if index < len(row)]
        if not any(cells):
            is_first = is_first and index not in others
            continue
        if is_headed_as_the_id(heading):
            possible.append(index)
        elif not _holds_measurements(heading, cells, is_first):
            (last_resort if _LAST_RESORT.fullmatch(_words(heading)) else possible).append(index)
        is_first = False
    return possible or last_resort


def _holds_measurements(heading: str, cells: Sequence[str], is_first: bool) -> bool:
    if heading.casefold() == LIVE_TIME_COLUMN or any(pattern.fullmatch(heading) for pattern in COORDINATES.values()):
        return True
    amounts = [cell for cell in cells if numbers.is_number(cell.strip("<>≤≥% "))]
    if 2 * len(amounts) <= sum(map(bool, cells)):
        return False
    if is_ph(heading) or split_unit(heading)[1]:
        return True
    is_label = _rank(heading) != _Heading.OTHER
    are_whole = all(cell.removesuffix(".0").isdecimal() for cell in amounts)
    return not (is_first or is_label) if are_whole else not (is_first and is_label)  # plots may be 1.1, 1.2


def choose_id_column(
    name: str, headings: Sequence[str], columns: Mapping[int, Sequence[str]], joins: Collection[str] = ()
) -> int:
    """`columns` holds the cells of each possible column, and `joins` the ids of the tables that this one is to join."""
    if not columns:
        raise IdInDoubtError(f"{name} has no column of sample ids. Add one, or name it (`--id`).")
    distinct = {index: set(cells) - {""} for index, cells in columns.items()}
    ranks = {index: _rank(headings[index]) for index in columns}
    # Row numbers join any table whose ids are numbers, and prove nothing against a column that says it is the id.
    counters = {index for index in columns if _COUNTER.fullmatch(_words(headings[index]))}
    has_clear_heading = max(ranks.values()) >= _Heading.LIKE_AN_ID
    left = [index for index in columns if not (has_clear_heading and index in counters)]
    by_chance = _JOINING_BY_CHANCE * min(max(map(len, distinct.values())), len(joins))
    joined = {index: _joining(distinct[index].intersection(joins), by_chance) for index in left}
    left = [index for index in left if 2 * joined[index] >= max(joined.values())]
    most = max(len(distinct[index]) for index in left)

    def is_varied(index: int) -> bool:
        """Replicates repeat an id, so a column that looks like one may repeat."""
        may_repeat = ranks[index] == _Heading.SAMPLE_ID or (index == 0 and ranks[index] > _Heading.BOOKKEEPING)
        return 2 * len(distinct[index]) >= most or (may_repeat and len(distinct[index]) > 1)

    def standing(index: int) -> tuple[int, bool]:
        is_first = index == min(columns)
        return max(ranks[index], _Heading.LIKE_AN_ID) if is_first and ranks[index] else ranks[index], is_first

    left = list(filter(is_varied, left))
    best = [index for index in left if standing(index) == max(map(standing, left))]
    if _is_outdone(best[0], min(left), headings, columns):
        best.append(min(left))
    if any(list(columns[index]) != list(columns[best[0]]) for index in best):
        candidates = listed([f'"{headings[index]}"' for index in sorted(best)])
        raise IdInDoubtError(f"{name}: the sample ids could be in any of {candidates}. Name their column (`--id`).")
    if len(distinct[best[0]]) == 1 < len(columns[best[0]]) and ranks[best[0]] < _Heading.LIKE_AN_ID:
        raise IdInDoubtError(
            f'{name}: "{headings[best[0]]}" is the same in every row, so it may not be the sample id. '
            "Name the right column, or this one (`--id`)."
        )
    return best[0]


def _joining(shared: set[str], by_chance: float) -> int:
    """A few plain numbers, such as a field's or a lab's own, match a few ids by chance."""
    return 0 if len(shared) < by_chance and all(map(str.isdecimal, shared)) else len(shared)


def _is_outdone(best: int, first: int, headings: Sequence[str], columns: Mapping[int, Sequence[str]]) -> bool:
    """Whether the best heading stands over a mere count, 1, 2, 3, behind a column that names every row."""
    cells = list(dict.fromkeys(columns[best]))
    return (
        first < best
        and cells == [str(number) for number in range(1, len(cells) + 1)]
        and 1 < len(set(columns[first])) == len(columns[first])
        and _rank(headings[first]) > _Heading.BOOKKEEPING
        and not _LAB_NUMBER.fullmatch(_words(headings[first]))
    )


def may_name_a_point(heading: str, cells: Sequence[str]) -> bool:
    """Whether a logged track's column holds ids, and not its times, its passes or its field."""
    is_distinct = len(set(cells)) == len(cells)
    return is_headed_as_the_id(heading) or (is_distinct and not _LAST_RESORT.fullmatch(_words(heading)))


def is_headed_as_the_id(heading: str) -> bool:
    return _rank(heading) == _Heading.SAMPLE_ID


def _rank(heading: str) -> _Heading:
    words = _words(heading)
    if _SAMPLE_ID.fullmatch(words):
        return _Heading.SAMPLE_ID
    if _COUNTER.fullmatch(words) or _BOOKKEEPING.fullmatch(words):
        return _Heading.BOOKKEEPING
    return _Heading.LIKE_AN_ID if _LIKE_AN_ID.fullmatch(words) or _LAB_NUMBER.fullmatch(words) else _Heading.OTHER


def _words(heading: str) -> str:
    return " ".join(re.split(r"[\s_.:-]+", heading.casefold())).strip()


def _index(headings: Sequence[str], name: str) -> int | None:
    if name in headings:
        return headings.index(name)
    return next((i for i, heading in enumerate(headings) if heading.casefold() == name.casefold()), None)


def _no_such_column(path: Path, headings: Sequence[str], name: str) -> InputError:
    shown = ", ".join(heading for heading in headings[:12] if heading)
    return InputError(f'{path} has no column "{name}" for the ids (`--id`). Its columns start: {shown}.')
