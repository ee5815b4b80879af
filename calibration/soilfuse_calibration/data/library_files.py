"""A library from what the command line calls SPECTRA: tables, folders of instruments' files, or single files."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.data.library_scans import ScannedSamples, library_from_scans
from soilfuse_calibration.data.library_tables import visnir_library, xrf_library
from soilfuse_calibration.data.stacking import stacked
from soilfuse_calibration.data.streamed_library import StreamedLibrary, side_by_side
from soilfuse_calibration.data.tables.id_column import IdColumns
from soilfuse_calibration.data.tables.spectra import read_spectra_table
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.model import Model
from soilfuse_calibration.runtime.prepare import Preparer, ReferencedScan
from soilfuse_calibration.runtime.xrf_checks import same_setting
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files import MOST_FILE_BYTES, UnknownFormatError
from soilfuse_drivers.files.folder import FileScan, FolderSettings, files_in
from soilfuse_drivers.files.recorded import VisNirUnit
from soilfuse_drivers.io.text import read_bytes
from soilfuse_drivers.scans import Beam, Sensor

_SMALLEST_TABLE_BYTES = 5_000_000  # a larger file is read as a table without first trying the vendors' formats


def read_library(
    visnir: str | Path | Sequence[str | Path] | None = None,
    xrf: str | Path | Sequence[str | Path] = (),
    visnir_unit: VisNirUnit | None = None,
    beams: Sequence[Beam] = (),
    id_column: str | IdColumns | None = None,
    naming: Mapping[Sensor, FolderSettings] | None = None,
    model: Model | None = None,
    joins: Collection[str] = (),
    sheet: str | None = None,
) -> Library:
    """Read spectra from tables or from folders of instruments' files, and join them on the sample id.

    Parameters
    ----------
    visnir : str, Path or a sequence of them, optional
        Several hold different samples, and are cut to the range that all cover.
    xrf : str, Path or a sequence of them
        One table for each beam, or one folder. Tables whose `beams` are alike hold different samples.
    visnir_unit : {"reflectance", "percent", "absorbance"}, optional
        By default it is told from the values, and absorbance is refused.
    beams : sequence of Beam
        One for each XRF table.
    id_column : str, optional
        By default it is chosen by evidence, and refused if in doubt.
    naming : mapping of sensor to FolderSettings, optional
        How a folder's files are named and laid out.
    model : Model, optional
        The spectra are put on its axes.
    joins : collection of str
        The lab's ids, which help to tell a table's column of ids.
    sheet : str, optional
        A workbook's sheet. It is needed only if several have a sensor's spectra.

    Returns
    -------
    Library
        With replicates pooled, and XRF energy drift corrected.
    """
    files = SpectraFiles(_paths(visnir), _paths(xrf), visnir_unit, beams, id_column, naming or {}, sheet)
    return files.open(model, joins).whole()


@dataclass(frozen=True)
class SpectraFiles:
    """As `read_library` takes them."""

    visnir: Sequence[Path]
    xrf: Sequence[Path]
    visnir_unit: VisNirUnit | None = None
    beams: Sequence[Beam] = ()
    id_column: str | IdColumns | None = None
    naming: Mapping[Sensor, FolderSettings] = field(default_factory=dict)
    sheet: str | None = None

    def open(self, model: Model | None = None, joins: Collection[str] = ()) -> StreamedLibrary:
        if not (self.visnir or self.xrf):
            raise InputError("No spectra were given. Give --visnir, --xrf or both.")
        if self.beams and len(self.beams) != len(self.xrf):
            raise InputError(
                f"The counts of --beam and --xrf differ: {len(self.beams)} and {len(self.xrf)}. "
                "Give one for each, in the same order."
            )
        parts: list[StreamedLibrary] = []
        if self.visnir:
            preparer = _preparer(model, "visnir", None) if model else None
            parts.append(stacked([self._open(path, "visnir", None, preparer, joins) for path in self.visnir]))
        by_beam = self._xrf_by_beam()
        known = model.layout.beams if model and len(model.layout.beams) == len(by_beam) else [None] * len(by_beam)
        for number, sources in enumerate(by_beam):
            preparer = _preparer(model, "xrf", number if len(by_beam) > 1 else None) if model else None
            ids = {*joins, *(parts[0].labels.ids if parts else ())}
            opened = [self._open(path, "xrf", beam or known[number], preparer, ids) for path, beam in sources]
            parts.append(stacked(opened))
        library = side_by_side(parts)
        return library.onto(model.layout) if model else library

    def _xrf_by_beam(self) -> list[list[tuple[Path, Beam | None]]]:
        if not self.beams:
            return [[(path, None)] for path in self.xrf]
        by_beam: dict[Beam, list[tuple[Path, Beam | None]]] = {}
        for path, beam in zip(self.xrf, self.beams):
            first_alike = next(other for other in self.beams if same_setting(other, beam))
            by_beam.setdefault(first_alike, []).append((path, beam))
        return list(by_beam.values())

    def _open(
        self, path: Path, sensor: Sensor, beam: Beam | None, preparer: Preparer | None, joins: Collection[str]
    ) -> StreamedLibrary:
        settings = self.naming.get(sensor) or FolderSettings(path="")
        if filed := read_files(path, sensor, msgspec.structs.replace(settings, unit=self.visnir_unit or settings.unit)):
            return StreamedLibrary.of(_from_files(path, *filed, beam if self.beams else None, preparer))
        table = read_spectra_table(path, sensor, self.id_column, joins, sheet_name=self.sheet)
        return visnir_library(table, self.visnir_unit) if sensor == "visnir" else xrf_library(table, beam)


def _paths(given: str | Path | Sequence[str | Path] | None) -> list[Path]:
    return [Path(given)] if isinstance(given, str | Path) else [Path(path) for path in given or ()]


def _preparer(model: Model, sensor: Sensor, beam: int | None) -> Preparer | None:
    """For the model's share of one source: its vis-NIR, all its beams, or the one beam that a folder holds."""
    layout = model.layout
    parts = layout.parts(sensor) if beam is None else layout.parts(sensor)[beam : beam + 1]
    if not parts:
        return None
    chosen = slice(None) if beam is None else slice(beam, beam + 1)
    own = (
        Layout(layout.wavelengths_nm)
        if sensor == "visnir"
        else Layout((), layout.energies_kev[chosen], layout.beams[chosen])
    )
    return Preparer(own)


def read_files(path: Path, sensor: Sensor, settings: FolderSettings) -> tuple[list[FileScan], list[str]] | None:
    """The scans and notes of a folder or a vendor's file, or None for a table."""
    if not path.is_dir():
        if path.is_file() and path.stat().st_size > _SMALLEST_TABLE_BYTES:
            return None
        try:
            return msgspec.structs.replace(settings, columns=None).scans(
                path, read_bytes(path, MOST_FILE_BYTES), sensor
            ), []
        except UnknownFormatError:
            return None
    filed: list[FileScan] = []
    notes = []
    for file in files_in(path):
        try:
            filed += [
                each
                for each in settings.scans(file, read_bytes(file, MOST_FILE_BYTES), None)
                if each.scan.sensor == sensor
            ]
        except UnknownFormatError:
            notes.append(f"{file} is not an instrument's file that soilfuse knows, and is left out.")
    if not filed:
        raise InputError(
            f"{path} holds no {'XRF' if sensor == 'xrf' else 'vis-NIR'} file that soilfuse knows. "
            "Try `soilfuse inspect` on one."
        )
    return filed, notes


def _from_files(
    path: Path, filed: list[FileScan], notes: list[str], beam: Beam | None, preparer: Preparer | None
) -> Library:
    by_sample: dict[str, list[ReferencedScan]] = {}
    distinct = {(each.sample, each.digest): each for each in filed}
    if len(distinct) < len(filed):
        notes = [*notes, f"{path}: {len(filed) - len(distinct)} scans are saved twice, and count once."]
    for each in distinct.values():
        by_sample.setdefault(each.sample, []).append(ReferencedScan(each.scan, position=each.replicate))
    library = library_from_scans(ScannedSamples(str(path), list(by_sample), by_sample.__getitem__), preparer)
    if beam and library.layout.beams == (None,):
        library = replace(library, layout=msgspec.structs.replace(library.layout, beams=(beam,)))
    inferred = dict.fromkeys(f"{path}: {each.note}" for each in filed if each.note)
    places = {each.sample: each.place for each in filed if each.place}
    return replace(library, notes=[*notes, *inferred, *library.notes], places=places)
