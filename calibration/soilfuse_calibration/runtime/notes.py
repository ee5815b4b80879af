"""Wording shared by notes and errors."""

from collections.abc import Collection
from itertools import islice


def listed(items: Collection[str], most: int = 10) -> str:
    shown = ", ".join(islice(items, most))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"
