"""Several depths of one plot, which share its id and are not replicates."""

import re
from collections.abc import Collection, Sequence

from soilfuse_calibration.data.tables.lab_headings import words_of
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError

_DEPTH_WORDS = {"depth", "depths", "tiefe", "profondeur", "profundidad", "profundidade", "diepte", "horizon"}
_NOT_OF_THE_SAMPLE = {"bedrock", "root", "rooting", "water", "band"}


def depth_columns(headings: Sequence[str]) -> list[int]:
    words = [set(words_of(heading)) for heading in headings]
    return [i for i, own in enumerate(words) if own & _DEPTH_WORDS and not own & _NOT_OF_THE_SAMPLE]


def ids_by_depth(
    name: str, ids: list[str], depth_cells: Sequence[Sequence[str]], joins: Collection[str], notes: list[str]
) -> list[str]:
    """If any id stands at several depths, every id gets its depth, as in "P1 0-15". `depth_cells` are by column."""
    depths = [_depth(cells) for cells in zip(*depth_cells)]
    by_id: dict[str, dict[str, None]] = {}
    for sample, depth in zip(ids, depths):
        if depth:
            by_id.setdefault(sample, {})[depth] = None
    layered = [sample for sample, own in by_id.items() if len(own) > 1]
    if not layered:
        return ids
    with_depths = [f"{sample} {depth}".strip() for sample, depth in zip(ids, depths)]
    if any(sample in joins for sample in layered) and not any(sample in joins for sample in with_depths):
        raise InputError(
            f"{name} has {layered[0]} at several depths ({listed(by_id[layered[0]], 4)}), which are not replicates. "
            "Keep only the depth that was scanned, or give the depths in both tables."
        )
    notes.append(f"{name}: its depths are different samples, named as in {listed(with_depths, 2)}.")
    return with_depths


def _depth(cells: Sequence[str]) -> str:
    """The same for "0-15 cm" in one column, and for 0 and 15.0 in two."""
    amounts = re.findall(r"\d+(?:[.,]\d+)?", " ".join(cell for cell in cells if cell[:1].isdigit()))
    return "-".join(f"{float(each.replace(',', '.')):g}" for each in amounts) or " ".join(cells).strip()
