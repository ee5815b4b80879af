"""Reading users' files, with errors that name the file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import msgspec

from soilfuse_drivers.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what editors, Excel and instruments' software write
_NUMBERS_COMPARED = 50


def read_bytes(path: Path, most: int) -> bytes:
    with opened(path, most) as file:
        return file.read()


@contextmanager
def opened(path: Path, most: int) -> Iterator[BinaryIO]:
    try:
        if (size := path.stat().st_size) > most:
            raise InputError(f"{path} is {size / 1e6:,.0f} MB, over the limit of {most / 1e6:,.0f} MB for such a file.")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def decode(data: bytes, path: Path) -> str:
    return data.decode(encoding_of(data, path)).removeprefix("\ufeff")


def encoding_of(data: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes  # slow to import, and `status` needs none of it

    match = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
    if match is None:
        raise InputError(f"{path} is not text. Save it as UTF-8.")
    return match.encoding


def looks_cut(cells: Sequence[str]) -> bool:
    """Whether the last of a spectrum's numbers, which has no line end after it, has lost digits.

    It is shorter than all those before it, which have one length or a course that it breaks.
    """
    *before, last = (cell.strip(' "') for cell in cells[-_NUMBERS_COMPARED:])
    lengths = set(map(len, before))
    if len(before) < 2 or len(last) >= min(lengths):
        return False
    try:
        *steps, last_step = (abs(a - b) for a, b in pairwise(float(cell.replace(",", ".")) for cell in [*before, last]))
    except ValueError:
        return True
    return len(lengths) == 1 or last_step > 2 * max(steps)


def read_toml[T](path: Path, kind: type[T]) -> T:
    with settings_errors(path):
        return msgspec.toml.decode(read_bytes(path, 1_000_000).decode("utf-8-sig"), type=kind)


@contextmanager
def settings_errors(path: Path, section: str = "") -> Iterator[None]:
    """Words what goes wrong with a TOML file, or with one section of it, for whoever edits it."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not in UTF-8, as TOML must be. Save it again with that encoding.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested hundreds of levels deep, as no settings are. Check the file.") from error
    except msgspec.MsgspecError as error:
        cause, _, at = str(error).replace("`", '"').partition(' - at "$')
        cause = cause.replace("Object contains unknown field", "unknown key")
        cause = cause.replace("Object missing required field", "missing key")
        if key := (section + at.removesuffix('"')).strip("."):
            cause += f" in {key}"
        raise InputError(f"{path}: {cause}. Correct it and try again.") from error
