"""Writing files whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from soilfuse_drivers.errors import InputError


def check_writable(path: Path) -> None:
    """Refuses before long work what would fail after it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file's name.")
    if path.suffix.startswith((".sqlite", ".toml")) and path.exists():
        raise InputError(f"{path} is a store or a configuration, and writing it would destroy it. Give another name.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written: its folder does not exist or is read-only.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` only if the block ends well."""
    check_writable(path)
    temporary = path.with_name(f".{path.stem}.{os.getpid()}{path.suffix}")
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def spreadsheet_text(text: str) -> str:
    """Text for a CSV cell, which a spreadsheet will not run as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def distinct_headings(names: Iterable[str], longest: int = 200, taken: Iterable[str] = ()) -> list[str]:
    """Cut to length, and numbered where they would collide, whatever their case."""
    used, distinct = {name.casefold() for name in taken}, []
    for name in names:
        endings = ("" if number == 1 else f"_{number}" for number in count(1))
        distinct.append(
            next(new for end in endings if (new := name[: longest - len(end)] + end).casefold() not in used)
        )
        used.add(distinct[-1].casefold())
    return distinct
