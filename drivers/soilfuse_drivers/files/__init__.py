"""Instruments' files, recognised by their content."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files import asd, columns, emsa, jcamp, mca, ocean, olympus, pdz, s1pxrf, sed, sig, vanta
from soilfuse_drivers.files.recorded import FileOptions, FormatError, Recorded
from soilfuse_drivers.io.text import decode, read_bytes
from soilfuse_drivers.registry import registered_formats

MOST_FILE_BYTES = 50_000_000
_HEAD_LINES, _HEAD_BYTES = 80, 500

_BINARY: dict[str, tuple[tuple[bytes, ...], Callable[[bytes], list[Recorded]]]] = {
    "Bruker PDZ 25": ((b"\x19\x00\x0e\x00\x00\x00",), pdz.read_version_25),
    "Bruker PDZ 24": ((b"\x01\x01\x17\x00",), pdz.read_version_24),
    "ASD": ((b"as6", b"as7", b"as8"), asd.read),
    "old ASD": ((b"ASD",), asd.read_old),
}
_TEXT = {
    "Bruker S1PXRF CSV": s1pxrf,
    "Amptek MCA": mca,
    "EMSA": emsa,
    "Olympus Delta CSV": olympus,
    "Vanta beamspectra": vanta,
    "JCAMP-DX": jcamp,
    "Spectral Evolution": sed,
    "SVC": sig,
    "Ocean text": ocean,
}


class UnknownFormatError(InputError):
    """The file is none of the instruments' formats. It may still be a table of spectra."""


def read_file(path: Path, options: FileOptions | None = None) -> list[Recorded]:
    return parse_file(read_bytes(path, MOST_FILE_BYTES), path, options or FileOptions())


def parse_file(data: bytes, path: Path, options: FileOptions) -> list[Recorded]:
    kind = "column text"
    try:
        for kind, (starts, read) in _BINARY.items():  # noqa: B007
            if data.startswith(starts) and b"\0" in data[:_HEAD_BYTES]:  # a table may start with "ASD" too
                return read(data)
        try:
            text = decode(data, path)
        except InputError:
            text = ""
        lines = [line.strip() for line in text.splitlines()]
        filled = [line for line in lines if line]
        for kind, module in chain(_TEXT.items(), _other_packages_formats()):  # noqa: B007
            if hasattr(module, "STARTS"):
                if data.startswith(module.STARTS):
                    return list(module.read(data))
            elif filled and module.recognises(filled[:_HEAD_LINES]):
                if module in (olympus, vanta):  # a tab at either end of their lines stands for an empty cell
                    filled = [line for line in text.splitlines() if line.strip()]
                return list(module.read(filled, text[-1] in "\r\n", options))
        kind = "column text"
        if options.columns and lines:
            return columns.read(lines, text[-1] in "\r\n", options.columns)
    except FormatError as error:
        raise InputError(f"{path} ({kind}) {error}") from error
    except Exception as error:  # whatever a reader trips over, its words would mean nothing to a user
        raise InputError(
            f"{path} ({kind}) is damaged or cut short, or is a variant that soilfuse does not know. Export it again."
        ) from error
    formats = ", ".join([*_BINARY, *_TEXT, *registered_formats()])
    raise UnknownFormatError(
        f"{path} is not a format that soilfuse knows ({formats}). For column text, state its layout (`station.toml`)."
    )


def _other_packages_formats() -> Iterator[tuple[str, Any]]:
    """Looked up only if no built-in format has taken the file."""
    yield from registered_formats().items()
