"""A rule as its TOML file has it, and the rules that are shipped."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.text import read_toml

Rate = Annotated[float, Meta(ge=0, le=1e9)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]


class Input(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`attribute` is the lab's name for it, if that is another. Any one of several methods will do."""

    unit: str
    method: str | tuple[str, ...] = ()
    depth: str | float | None = None
    attribute: str | None = None


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`edges` part each name's classes, and an edge belongs to the class above it. `values` nest in their order."""

    edges: dict[str, list[float]]
    values: list[Any]


class RuleFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`strength` is the percentage of the product that counts, where `rate` is of the nutrient.

    `meanings` has each setting in words, for the page's form.
    """

    product: Annotated[str, Meta(min_length=1, max_length=100)]
    unit: str
    rate: str | float | Table
    inputs: dict[str, str | Input]
    settings: dict[str, float | Literal["required"]] = {}
    meanings: dict[str, str] = {}
    ranges: dict[str, tuple[float, float]] = {}
    tables: dict[str, Table] = {}
    strength: str | Positive | None = None
    least: Rate | None = None
    most: Positive | None = None
    step: Positive | None = None
    blank: Rate | Literal["mean"] | None = None
    below_least: Literal["zero", "raise"] = "zero"
    source: str = ""
    region: str = ""


def shipped_rules() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files(__package__) / "rules")).glob("*.toml"))}


def shipped_rule(name: str) -> Path:
    if name not in shipped_rules():
        raise InputError(f'There is no rule or file "{name}". The shipped rules are {", ".join(shipped_rules())}.')
    return shipped_rules()[name]


def read_rule_file(name: str) -> RuleFile:
    """A shipped rule's name, or a file."""
    is_file = name not in shipped_rules() and (Path(name).exists() or Path(name).suffix)
    return read_toml(Path(name) if is_file else shipped_rule(name), RuleFile)
