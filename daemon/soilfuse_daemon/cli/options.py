"""Options that several commands share."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import check_writable, replacing

if TYPE_CHECKING:
    from soilfuse_calibration.data.library_files import SpectraFiles
    from soilfuse_calibration.data.tables.id_column import IdColumns
    from soilfuse_calibration.data.tables.renaming import Renaming
    from soilfuse_daemon.store.measurements import Selection
    from soilfuse_drivers.files.folder import FolderSettings
    from soilfuse_drivers.scans import Beam, Sensor

DEFAULT_CONFIG = Path("station.toml")
Mode = Literal["station", "moving"]
Unit = Literal["reflectance", "percent", "absorbance"]

ConfigFile = Annotated[Path, Option("--config", envvar="SOILFUSE_CONFIG", help="The station's configuration.")]
State = Annotated[Path | None, Option(help="A station's state folder. By default, the one that --config names.")]
Job = Annotated[str | None, Option(help="Only this job.")]
Jobs = Annotated[list[str] | None, Option(help="Only this job. May be repeated.")]
Since = Annotated[str | None, Option(help="From this date or time on. Local time, unless it ends in Z or an offset.")]
Until = Annotated[str | None, Option(help="Up to this time, or to the end of this date.")]
OnlyMode = Annotated[Mode | None, Option(help="Only measurements of this mode.")]
VisNir = Annotated[Path | None, Option(help="vis-NIR spectra: a table, or a folder of instruments' files.")]
VisNirUnit = Annotated[Unit | None, Option(help="What the vis-NIR values are, where the files do not show it.")]
Xrf = Annotated[
    list[Path] | None, Option(help="XRF spectra: a table for each beam, or a folder of instruments' files.")
]
Beams = Annotated[
    list[str] | None,
    Option(metavar="KV,UA,SECONDS[,FILTER]", help="One for each --xrf table, with the total seconds a sample."),
]
Ids = Annotated[
    list[str] | None,
    Option(
        "--id",
        metavar="[FILE=]COLUMN",
        help="The column of sample ids, where a table does not make it clear. May be repeated.",
    ),
]
LabFiles = Annotated[
    list[Path] | None, Option(help="Lab values, one row a sample. Repeat it for each batch. A store has its own.")
]
Sheet = Annotated[str | None, Option(help="A workbook's sheet, where it has several.")]
Targets = Annotated[str | None, Option(metavar="A,B", help="By default, every column of lab values.")]
Rename = Annotated[
    list[str] | None, Option(metavar="OLD=NEW", help="Read a lab's column under another name. May be repeated.")
]
ModelFile = Annotated[Path, Argument(help="A model from `calibrate`.")]
HtmlReport = Annotated[Path | None, Option(help="An HTML report to write.")]
JsonScores = Annotated[Path | None, Option(help="A JSON file of scores to write.")]
LibraryField = Annotated[
    str | None,
    Option(metavar="NAME", help="The soil is from this field of the model's library. For soil with no position."),
]
Boundary = Annotated[
    Path | None, Option(help="The field's outline: a shapefile, KML, KMZ, GeoPackage, GeoJSON or ISOXML.")
]
FieldName = Annotated[
    str | None,
    Option("--field", metavar="NAME", help="Which field of the boundary file. By default, the one surveyed."),
]
Cell = Annotated[float | None, Option(min=0.5, max=1000, help="The cells' size in metres. By default, 5.")]
Insist = Annotated[
    list[str] | None,
    Option(metavar="ID", help="Believe this bag or stop, though it disagrees with all else. May be repeated."),
]
Pattern = Annotated[str | None, Option(help="How a folder's files are named, such as {sample}_{replicate}.")]
FileLayouts = Annotated[
    Path | None, Option("--config", help="A station.toml whose watched folders describe the files' names and columns.")
]


def state_folder(state: Path | None, config: Path) -> Path:
    """Reads the one key, since the whole configuration would load every driver."""
    import msgspec

    from soilfuse_drivers.io.text import read_toml

    class Located(msgspec.Struct):
        state: str = "state"

    if state is None and not config.exists():
        raise InputError(f"There is no {config} here. Name one with --config, or a state folder with --state.")
    return state or config.parent / Path(read_toml(config, Located).state).expanduser()


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        check_writable(path)
        if path.resolve() in taken:
            raise InputError(
                f"{path} is named twice, and writing it would destroy the other. Give the output another name."
            )
        taken.add(path.resolve())


def write_outputs(contents: Mapping[Path | None, bytes]) -> None:
    """Those that were asked for."""
    for path, content in contents.items():
        if path:
            with replacing(path) as temporary:
                temporary.write_bytes(content)


def check_no_selection(*options: object) -> None:
    if any(options):
        raise InputError("--job, --since, --until and --mode choose among a store's scans, and do not apply to tables.")


def selection(job: str | None, since: str | None, until: str | None, mode: Mode | None = None) -> Selection:
    from soilfuse_daemon.store.measurements import Selection

    return Selection(job, _moment(since, "--since", 0), _moment(until, "--until", 1), mode)


@contextmanager
def id_columns(names: list[str] | None) -> Iterator[IdColumns]:
    """For the block that reads every table."""
    from soilfuse_calibration.data.tables.id_column import IdColumns

    columns = IdColumns(names or ())
    yield columns
    columns.check_all_were_used()


def spectra(
    visnir: Path | Sequence[Path] | None,
    unit: Unit | None,
    xrf: list[Path] | None,
    beams: list[str] | None = None,
    id_columns: IdColumns | None = None,
    pattern: str | None = None,
    config: Path | None = None,
    sheet: str | None = None,
) -> SpectraFiles:
    from soilfuse_calibration.data.library_files import SpectraFiles

    paths = [visnir] if isinstance(visnir, Path) else visnir or ()
    return SpectraFiles(paths, xrf or (), unit, parsed_beams(beams), id_columns, folder_naming(pattern, config), sheet)


@contextmanager
def renaming(texts: list[str] | None) -> Iterator[Renaming]:
    """For the block that reads every lab value."""
    from soilfuse_calibration.data.tables.renaming import Renaming

    names = Renaming(pairs(texts, "--rename", "Ton=Clay"))
    yield names
    names.check_all_were_used()


def folder_naming(pattern: str | None, config: Path | None) -> dict[Sensor, FolderSettings]:
    from msgspec.structs import replace

    from soilfuse_drivers.files.folder import FolderSettings, name_pattern

    naming: dict[Sensor, FolderSettings] = {"visnir": FolderSettings(path=""), "xrf": FolderSettings(path="")}
    if config:
        from soilfuse_daemon.core.config import load_config

        naming |= load_config(config).folders
    if pattern and name_pattern(pattern):
        naming = {sensor: replace(settings, pattern=pattern) for sensor, settings in naming.items()}
    return naming


def pairs(texts: Sequence[str] | None, option: str, example: str) -> dict[str, str]:
    """Of an option that is given as NAME=VALUE."""
    parts = [text.partition("=") for text in texts or ()]
    if wrong := [name + sign + value for name, sign, value in parts if not (name.strip() and sign)]:
        raise InputError(f'{option} is "{wrong[0]}". Give a name, = and a value, such as {example}.')
    found = {name.strip(): value.strip() for name, _, value in parts}
    if len(found) < len(parts):
        raise InputError(f"{option} gives one name two values. Give it once.")
    return found


def print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)


def print_utf_8(text: str) -> None:
    """For text that is meant to be saved as a file, which a Windows pipe would otherwise spoil."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(text, end="")


def parsed_beams(texts: Sequence[str] | None) -> list[Beam]:
    return [_beam(text) for text in texts or ()]


def _beam(text: str) -> Beam:
    from soilfuse_drivers.scans import Beam

    parts = text.split(",", 3)
    try:
        kv, ua, seconds = map(float, parts[:3])
    except ValueError:
        kv = ua = seconds = 0
    if not (1 <= kv <= 100 and 0 < ua <= 2000 and 0 < seconds <= 86400):
        raise InputError(
            f'--beam is "{text}". Give kV, µA, the total seconds a sample and any filter, such as 35,7,270.'
        )
    return Beam(kv, ua, seconds, "".join(parts[3:]).strip())


def _moment(text: str | None, option: str, days_if_date: int) -> str | None:
    from soilfuse_daemon.core.messages import timestamp

    if text is None:
        return None
    try:
        return timestamp(datetime.fromisoformat(text) + timedelta(days=days_if_date * (len(text) <= len("2027-03-02"))))
    except ValueError, OverflowError:
        raise InputError(f'{option} is "{text}". Give a date or time such as 2027-03-02 or 2027-03-02T14:30.') from None
