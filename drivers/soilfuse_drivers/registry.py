"""The drivers that station.toml can name: those built in, and those that other packages register.

A package registers its `Settings` subclass as an entry point in the group `soilfuse.xrf` or `soilfuse.visnir`, and a
file format in `soilfuse.formats`. Only what is used is imported.
"""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.instruments import Settings
from soilfuse_drivers.scans import Sensor

_FOLDER = "soilfuse_drivers.files.folder:FolderSettings"
_BUILT_IN: dict[Sensor, dict[str, str]] = {
    "xrf": {
        "bruker": "soilfuse_drivers.xrf.bruker:BrukerSettings",
        "amptek": "soilfuse_drivers.xrf.amptek:AmptekSettings",
        "sciaps": "soilfuse_drivers.xrf.sciaps:SciApsSettings",
        "folder": _FOLDER,
    },
    "visnir": {
        "ocean": "soilfuse_drivers.visnir.ocean:OceanSettings",
        "asd": "soilfuse_drivers.visnir.asd:AsdSettings",
        "folder": _FOLDER,
    },
}


def driver_settings(sensor: Sensor, name: str) -> type[Settings]:
    """The class that holds a driver's keys, and connects to its instrument."""
    group, built_in = f"soilfuse.{sensor}", _BUILT_IN[sensor]
    if name in built_in:
        found = _load(EntryPoint(name, built_in[name], group))
    elif registered := entry_points(group=group, name=name):
        found = _load(next(iter(registered)))
    else:
        names = ", ".join([*built_in, *sorted(entry_points(group=group).names)])
        raise InputError(f'there is no driver "{name}" for [{sensor}]. The drivers are {names}')
    if not (isinstance(found, type) and issubclass(found, Settings)):
        raise InputError(f'the driver "{name}" is not a subclass of soilfuse_drivers.instruments.Settings')
    return found


@cache
def registered_formats() -> dict[str, Any]:
    """Other packages' file formats, by name. Each is a module like those in `files`."""
    return {entry.name: _load(entry) for entry in entry_points(group="soilfuse.formats")}


def _load(entry: EntryPoint) -> Any:
    try:
        return entry.load()
    except Exception as error:  # importing a stranger's package can raise anything
        raise InputError(
            f'"{entry.name}" does not load from {entry.value} ({error}). Install its package again'
        ) from error
