"""A library from what the command line calls SPECTRA: tables, folders of instruments' files, or single files."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from soilfuse_calibration.data.library import Library, side_by_side
from soilfuse_calibration.data.library_scans import ScannedSamples, library_from_scans
from soilfuse_calibration.data.library_tables import visnir_library, xrf_library
from soilfuse_calibration.data.tables.id_column import IdColumns
from soilfuse_calibration.data.tables.spectra import read_spectra_table
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.model import Model
from soilfuse_calibration.runtime.prepare import Preparer, ReferencedScan
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files import MOST_FILE_BYTES, UnknownFormatError
from soilfuse_drivers.files.folder import FileScan, FolderSettings, files_in
from soilfuse_drivers.files.recorded import VisNirUnit
from soilfuse_drivers.io.text import read_bytes
from soilfuse_drivers.scans import Beam, Sensor

_SMALLEST_TABLE_BYTES = 5_000_000  # a larger file is read as a table without first trying the vendors' formats


def read_library(
    visnir: str | Path | None = None,
    xrf: str | Path | Sequence[str | Path] = (),
    visnir_unit: VisNirUnit | None = None,
    beams: Sequence[Beam] = (),
    id_column: str | IdColumns | None = None,
    naming: Mapping[Sensor, FolderSettings] | None = None,
    model: Model | None = None,
    joins: Collection[str] = (),
) -> Library:
    """Read spectra from tables or from folders of instruments' files, and join them on the sample id.

    Parameters
    ----------
    visnir : str or Path, optional
    xrf : str, Path or a sequence of them
        One table for each beam, or one folder.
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

    Returns
    -------
    Library
        With replicates pooled, and XRF energy drift corrected.
    """
    xrf = [xrf] if isinstance(xrf, str | Path) else xrf
    if visnir is None and not xrf:
        raise InputError("No spectra were given. Give --visnir, --xrf or both.")
    if beams and len(beams) != len(xrf):
        raise InputError(
            f"There are {len(beams)} --beam options for {len(xrf)} --xrf tables. Give one for each, in the same order."
        )
    sources: list[tuple[Sensor, Path, Beam | None]] = [("visnir", Path(visnir), None)] if visnir else []
    known: Sequence[Beam | None] = beams or (
        model.layout.beams if model and len(model.layout.beams) == len(xrf) else [None] * len(xrf)
    )
    sources += [("xrf", Path(path), beam) for path, beam in zip(xrf, known)]
    parts: list[Library] = []
    for number, (sensor, path, beam) in enumerate(sources):
        settings = (naming or {}).get(sensor) or FolderSettings(path="")
        filed = read_files(path, sensor, msgspec.structs.replace(settings, unit=visnir_unit or settings.unit))
        if filed is None:
            table = read_spectra_table(path, sensor, id_column, {*joins, *(parts[0].ids if parts else ())})
            parts.append(visnir_library(table, visnir_unit) if sensor == "visnir" else xrf_library(table, beam))
        else:
            own_beam = number - bool(visnir) if sensor == "xrf" and len(xrf) > 1 else None
            parts.append(
                _from_files(
                    path, *filed, beam if beams else None, _preparer(model, sensor, own_beam) if model else None
                )
            )
    library = side_by_side(parts)
    return library.onto(model.layout) if model else library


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
