"""Features with their columns, as every writer takes them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

Point = tuple[float, float]  # longitude first
Feature = tuple[Any, Sequence[Any]]  # a Point, None or a shapely area; and the values


@dataclass(frozen=True)
class Field:
    name: str
    kind: type
    unit: str = ""


@dataclass(frozen=True)
class Layer:
    """`name` is the user's, and `table` says what the features are."""

    name: str
    fields: Sequence[Field]
    features: Iterable[Feature]
    table: str = "points"

    @property
    def is_areas(self) -> bool:
        return self.table != "points"
