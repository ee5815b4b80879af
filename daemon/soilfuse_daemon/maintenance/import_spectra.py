"""Reading what `import` is given: tables and instruments' files, as each sample's scans, place and time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.data.library_files import read_files
from soilfuse_calibration.data.library_tables import visnir_library, xrf_library
from soilfuse_calibration.data.tables.id_column import IdColumns
from soilfuse_calibration.data.tables.lab_headings import LIVE_TIME_COLUMN
from soilfuse_calibration.data.tables.spectra import SpectraTable, read_spectra_table
from soilfuse_calibration.runtime.area import Place
from soilfuse_daemon.core.names import checked_name
from soilfuse_drivers.axes import rebin
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files.folder import FolderSettings
from soilfuse_drivers.files.recorded import VisNirUnit
from soilfuse_drivers.scans import Array, Beam, Scan, Sensor, VisNirScan, XrfScan

_ASSUMED_LIVE_TIME_S = 60.0
_UNIX_TIMES_S = (6e8, 5e9)  # 1989 to 2128


@dataclass(frozen=True)
class IncomingScan:
    scan: Scan
    file: str
    position: int = 0


@dataclass
class IncomingSample:
    """`identity` tells it again in a later import: its id, or its row if the id was made from the file's name."""

    identity: str
    scans: list[IncomingScan] = field(default_factory=list)
    place: Place | None = None
    time: datetime | None = None


@dataclass
class Incoming:
    """Samples by id, in the order read. A track's rows need no ids."""

    is_track: bool
    unit: VisNirUnit | None = None
    id_columns: IdColumns | None = None
    naming: Mapping[Sensor, FolderSettings] = field(default_factory=dict)
    sheet: str | None = None
    samples: dict[str, IncomingSample] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _made_up_start: str = ""

    def read(self, visnir: Path | None, xrf: Sequence[Path], beams: Sequence[Beam]) -> None:
        if self.is_track and (xrf or not visnir):
            raise InputError(
                "A track is vis-NIR alone. Give --visnir, and import the XRF of its stops with --mode station."
            )
        if (beams or len(xrf) > 1) and len(beams) != len(xrf) and not all(path.is_dir() for path in xrf):
            raise InputError(f"The counts of --beam and --xrf differ: {len(beams)} and {len(xrf)}. Give one for each.")
        if visnir:
            self._read(visnir, "visnir", None)
        for number, path in enumerate(xrf):
            self._read(path, "xrf", beams[number] if beams else None)

    def _read(self, path: Path, sensor: Sensor, beam: Beam | None) -> None:
        settings = self.naming.get(sensor) or FolderSettings(path="")
        if filed := read_files(path, sensor, msgspec.structs.replace(settings, unit=self.unit or settings.unit)):
            self.notes += [*filed[1], *dict.fromkeys(f"{path}: {each.note}" for each in filed[0] if each.note)]
            for each in {(each.sample, each.digest): each for each in filed[0]}.values():
                self._add(each.sample, IncomingScan(each.scan, path.name, each.replicate), each.place, None)
            return
        table = read_spectra_table(path, sensor, self.id_columns, list(self.samples), self.is_track, self.sheet)
        # A stored scan is aligned whenever it is used, and doing that twice would blur it.
        rows = visnir_library(table, self.unit) if sensor == "visnir" else xrf_library(table, beam, aligned=False)
        library = rows.whole()
        self.notes += library.notes
        times, self._made_up_start = self._times(table), "" if table.has_ids else f"{path.stem}-"
        for sample, scan in zip(library.ids, self._scans(library, table.axis, beam)):
            if np.isfinite(scan.counts).all():  # the notes name the others
                self._add(sample, IncomingScan(scan, path.name), library.places.get(sample), times.get(sample))

    def _add(self, sample: str, scan: IncomingScan, place: Place | None, time: datetime | None) -> None:
        name = checked_name(sample, "sample id")
        own = self.samples.setdefault(name, IncomingSample(name.removeprefix(self._made_up_start)))
        own.scans.append(scan)
        own.place, own.time = own.place or place, own.time or time

    def _scans(self, library: Library, axis: Array, beam: Beam | None) -> list[Scan]:
        if not library.layout.beams:
            return [VisNirScan(row[None], axis) for row in library.spectra]
        seconds = library.live_time_s[:, 0]
        if np.isnan(seconds).any() and beam is None:
            self.notes.append(
                f"{library.name} gives no live time, so {_ASSUMED_LIVE_TIME_S:g} s is assumed for its counting noise. "
                f"For another, give --beam or a {LIVE_TIME_COLUMN} column."
            )
        seconds = np.nan_to_num(seconds, nan=beam.duration_s if beam else _ASSUMED_LIVE_TIME_S)
        even = np.linspace(axis[0], axis[-1], len(axis))  # a scan has channels of one width
        is_even = np.abs(even - axis).max() <= (even[1] - even[0]) / 2
        return [
            XrfScan(
                counts=(rates if is_even else rebin(rates, axis, even)) * time_s,
                offset_kev=float(even[0]),
                gain_kev=float(even[1] - even[0]),
                live_time_s=time_s,
                voltage_kv=beam.voltage_kv if beam else None,
                current_ua=beam.current_ua if beam else None,
                filter=beam.filter if beam else None,
            )
            for rates, time_s in zip(library.spectra, seconds.tolist())
        ]

    def _times(self, table: SpectraTable) -> dict[str, datetime]:
        times = {sample: time for sample, text in table.times.items() if (time := _time(text))}
        if unread := [text for sample, text in table.times.items() if sample not in times]:
            self.notes.append(
                f'{table.name}: {len(unread)} times, such as "{unread[0]}", are not written as 2027-03-02T14:30:00. '
                "Those rows get the time of this import."
            )
        if self.is_track and not table.times:
            self.notes.append(f"{table.name} has no Date or Time column, so maps and reports date the survey today.")
        return times


def _time(text: str) -> datetime | None:
    """ISO 8601, which is local time unless it says otherwise, or seconds since 1970."""
    try:
        if text.replace(".", "", 1).isdecimal():
            return (
                datetime.fromtimestamp(float(text), UTC) if _UNIX_TIMES_S[0] < float(text) < _UNIX_TIMES_S[1] else None
            )
        return datetime.fromisoformat(text).astimezone(UTC)
    except ValueError, OverflowError:
        return None
