"""Several depths of one plot, which share its id and are not replicates."""

import re
from collections.abc import Collection, Sequence

from soilfuse_calibration.data.tables.lab_headings import is_depth, words_of
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError

_MEASURED = re.compile(r"\d++(?![A-Z](?![MN]))")


def depth_columns(headings: Sequence[str]) -> list[int]:
    """Failing those, a horizon's."""
    depths = [i for i, heading in enumerate(headings) if is_depth(heading)]
    return depths or [i for i, heading in enumerate(headings) if "horizon" in words_of(heading)]


def ids_by_depth(
    name: str, ids: list[str], depth_cells: Sequence[Sequence[str]], joins: Collection[str], notes: list[str]
) -> list[str]:
    """Every id gets its depth, as in "P1 0-15", if any stands at several, or the other table's have theirs.

    `depth_cells` are by column.
    """
    depths = [_depth(cells) for cells in zip(*depth_cells)]
    by_id: dict[str, dict[str, None]] = {}
    for sample, depth in zip(ids, depths):
        if depth:
            by_id.setdefault(sample, {})[depth] = None
    layered = [sample for sample, own in by_id.items() if len(own) > 1]
    with_depths = [f"{sample} {depth}".strip() for sample, depth in zip(ids, depths)]
    joins_bare, joins_with_depths = (any(sample in joins for sample in each) for each in (ids, with_depths))
    if not layered and (joins_bare or not joins_with_depths):
        return ids
    if any(sample in joins for sample in layered) and not joins_with_depths:
        depths_there = list(by_id[layered[0]])
        raise InputError(
            f"{name} has {layered[0]} at several depths ({listed(depths_there, 4)}), which are not replicates. Keep "
            f'only the depth that was scanned, or name the scans with theirs, as in "{layered[0]} {depths_there[0]}".'
        )
    notes.append(f"{name}: its depths are different samples, named as in {listed(with_depths, 2)}.")
    return with_depths


def depths_in_cm(ids: list[str], headings: Sequence[str], depth_cells: Sequence[Sequence[str]]) -> dict[str, str]:
    """As "0-20", by id. Only a range that is said to be in cm counts, since many labs give inches."""
    return {
        sample: depth
        for sample, cells in zip(ids, zip(*depth_cells))
        if re.search(r"(?<![a-z])cm\b", " ".join([*headings, *cells]).casefold())
        and re.fullmatch(r"[\d.]+-[\d.]+", depth := _depth(cells))
    }


def _depth(cells: Sequence[str]) -> str:
    """The same for "0-15 cm" in one column, and for 0 and 15.0 in two. A horizon such as 2Bt stays as it is."""
    amounts = re.findall(r"\d+(?:[.,]\d+)?", " ".join(cell for cell in cells if _MEASURED.match(cell)))
    return "-".join(f"{float(each.replace(',', '.')):g}" for each in amounts) or " ".join(cells).strip()
