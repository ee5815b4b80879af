"""The id that a crew will most likely use next."""

import re
from collections.abc import Callable

_LAST_NUMBER = re.compile(r"(.*?)([0-9]+)([^0-9]*)")


def next_id(last: str, is_taken: Callable[[str], bool]) -> str:
    """Its last number counts up, and keeps its leading zeros. Empty if it has none."""
    match = _LAST_NUMBER.fullmatch(last)
    if match is None:
        return ""
    before, digits, after = match.groups()
    number = int(digits) + 1
    while is_taken(sample := f"{before}{number:0{len(digits)}}{after}"):
        number += 1
    return sample
