"""A folder of instruments' files, whose names say which sample and replicate each one is."""

import hashlib
import os
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files import parse_file
from soilfuse_drivers.files.recorded import ColumnLayout, FileOptions, VisNirUnit
from soilfuse_drivers.instruments import Settings
from soilfuse_drivers.scans import Scan, Sensor, XrfScan

_FIELDS = {"sample": ".+", "replicate": r"\d{1,9}", "kv": r"\d+(?:\.\d+)?", "ua": r"\d+(?:\.\d+)?"}
_NOT_SCANS = (".tmp", ".part", ".partial", ".crdownload", ".ini", ".db")


@dataclass(frozen=True)
class FileScan:
    sample: str
    replicate: int
    scan: Scan
    note: str
    place: tuple[float, float] | None = None

    @property
    def digest(self) -> bytes:
        """The same for one scan saved in two formats. Noise makes it differ for any two scans."""
        return hashlib.sha256(self.scan.counts.astype("<f4").tobytes()).digest()


class FolderSettings(Settings, frozen=True, tag="folder"):
    path: str
    pattern: str = "{sample}"  # the name without its ending; also {replicate}, {kv}, {ua} and *
    replicates: Annotated[int, Meta(ge=1)] = 1  # of each beam, that a sample waits for
    settle_s: Annotated[float, Meta(ge=0)] = 3.0  # how long a file must stay unchanged to count as whole
    unit: VisNirUnit | None = None
    columns: ColumnLayout | None = None

    def __post_init__(self) -> None:
        name_pattern(self.pattern)

    def scans(self, path: Path, data: bytes, sensor: Sensor | None) -> list[FileScan]:
        """A file's scans. With no `sensor`, those of either."""
        recorded = parse_file(data, path, FileOptions(self.unit, self.columns))
        match = name_pattern(self.pattern).fullmatch(path.stem)
        if match is None and not all(each.sample for each in recorded):
            raise InputError(f'{path} is not named as the pattern "{self.pattern}" says. Rename it.')
        named = match.groupdict() if match else {}
        filed = []
        for each in recorded:
            scan = each.scan
            if isinstance(scan, XrfScan):
                kv, ua = (float(named[key]) if key in named else None for key in ("kv", "ua"))
                scan = replace(scan, voltage_kv=scan.voltage_kv or kv, current_ua=scan.current_ua or ua)
            if sensor is None or scan.sensor == sensor:
                sample, replicate = each.sample or named["sample"].strip(), int(named.get("replicate", 0))
                filed.append(FileScan(sample, replicate, scan, each.note, each.place))
        if not filed:
            raise InputError(
                f"{path} holds no {'XRF' if sensor == 'xrf' else 'vis-NIR'} spectrum. "
                "Move it to the other sensor's folder."
            )
        return filed


def files_in(folder: Path) -> list[Path]:
    return sorted(folder / entry.name for entry in os.scandir(folder) if may_hold_scans(entry))


def may_hold_scans(entry: os.DirEntry[str]) -> bool:
    """Not a hidden file, nor one that a program writes on the way to a whole one."""
    return entry.name[0] not in ".~" and not entry.name.lower().endswith(_NOT_SCANS) and entry.is_file()


@cache
def name_pattern(pattern: str) -> re.Pattern[str]:
    parts = re.split(r"(\{\w*\}|\*)", pattern)
    names = [part[1:-1] for part in parts[1::2] if part != "*"]
    if "sample" not in names or len(set(names)) < len(names) or not set(names) <= _FIELDS.keys():
        raise InputError(
            f'The pattern "{pattern}" needs {{sample}}, and may have {{replicate}}, {{kv}} and {{ua}}, each once'
        )
    return re.compile(
        "".join(
            re.escape(part) if i % 2 == 0 else ".*" if part == "*" else f"(?P<{part[1:-1]}>{_FIELDS[part[1:-1]]})"
            for i, part in enumerate(parts)
        ),
        re.IGNORECASE,
    )
