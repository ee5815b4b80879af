"""The newest revisions, as a table or as points."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, fields
from pathlib import Path

import msgspec

from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.fields.files.layer import Feature, Field, Layer
from soilfuse_daemon.fields.files.writers import check_format, write_layer
from soilfuse_daemon.lab.inventory import ListedSample
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError


class _Units(msgspec.Struct):
    """All of a result that its table's headings need. The text is parsed only where it is new."""

    units: msgspec.Raw


def export_results(store: Store, selection: Selection, path: Path) -> str:
    """Returns what was written, in words."""
    check_format(path)
    units, total = _units(store, selection)
    if not total:
        raise InputError(
            f"The selection has no results. The store's jobs are {', '.join(store.jobs.names()) or 'none'}."
        )
    if path.suffix.lower() == ".zip":
        return _export_shapefile(store, selection, path, units, total)
    _write(selection, _results(store, selection), path, units, ("", "_lo", "_hi", "_extrapolated"))
    return f"Wrote {total} results to {path}."


def export_samples(samples: list[ListedSample], path: Path) -> None:
    if path.suffix.lower() == ".zip":
        samples = [each for each in samples if each.lat is not None]
    columns = [Field(each.name, float if each.name in ("lat", "lon") else str) for each in fields(ListedSample)]
    features = [(None if each.lat is None else (each.lon, each.lat), astuple(each)) for each in samples]
    write_layer(Layer("samples", columns, features), path)


def merge_units(units: dict[str, str], more: Mapping[str, str]) -> None:
    for name, unit in more.items():
        if units.setdefault(name, unit) != unit:
            raise InputError(
                f'{name} is in "{units[name]}" in some results and in "{unit}" in others. '
                "Repredict them with one model (`soilfuse repredict`)."
            )


def _units(store: Store, selection: Selection) -> tuple[dict[str, str], int]:
    """Of every attribute, and the number of results."""
    units: dict[str, str] = {}
    total = 0
    for _, page in store.results.pages_as(_Units, selection):
        total += len(page)
        for text in dict.fromkeys(bytes(each.units) for each in page):
            merge_units(units, msgspec.json.decode(text))
    return units, total


def _export_shapefile(store: Store, selection: Selection, path: Path, units: dict[str, str], total: int) -> str:
    """A shapefile has no dependable way to say "no value", and farm software may read one as zero.

    So it gets only positioned results that have values, and no attribute that is always withheld.
    """
    valued: set[str] = set()
    kept = 0
    for result in filter(_is_mappable, _results(store, selection)):
        kept += 1
        valued.update(name for name, value in result.values.items() if value is not None)
    if not kept:
        raise InputError(f"None of the selection's {total} results has both a position and values. Write a .csv.")
    units = {name: unit for name, unit in units.items() if name in valued}
    _write(selection, filter(_is_mappable, _results(store, selection)), path, units, ("", "_lo", "_hi"))
    left_out = f" {total - kept} that are rejected or have no position are left out." if kept < total else ""
    return f"Wrote {kept} results to {path}.{left_out}"


def _write(
    selection: Selection,
    results: Iterator[Result],
    path: Path,
    units: dict[str, str],
    endings: tuple[str, ...],
) -> None:
    labels = ("time", "mode", "quality", "flags", "sensors", "model")
    columns = [
        *(Field(name, str) for name in ("sample", "job", "id")),
        Field("revision", int),
        *(Field(name, str) for name in labels),
        Field("lat", float),
        Field("lon", float),
        *(Field(name + ending, float, unit) for name, unit in units.items() for ending in endings),
    ]
    features = (_feature(result, units, len(endings)) for result in results)
    write_layer(Layer(selection.job or "results", columns, features), path)


def _feature(result: Result, units: dict[str, str], columns_each: int) -> Feature:
    groups = (result.values, result.lo, result.hi, result.extrapolated)[:columns_each]
    labels = [
        result.sample,
        result.job,
        result.id,
        result.revision,
        result.time,
        result.mode,
        result.quality,
        ";".join(result.flags),
        ";".join(result.sensors),
        result.model or "",
        result.lat,
        result.lon,
    ]
    point = None if result.lat is None or result.lon is None else (result.lon, result.lat)
    return point, labels + [group.get(name) for name in units for group in groups]


def _results(store: Store, selection: Selection) -> Iterator[Result]:
    return (result for page in store.results.pages(selection) for result in page)


def _is_mappable(result: Result) -> bool:
    return result.lat is not None and result.quality != "rejected"
