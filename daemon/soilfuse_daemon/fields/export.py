"""The newest revisions as a table or as points, and the raw spectra as tables that `calibrate` reads."""

import csv
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np

from soilfuse_calibration.data.tables.lab_headings import LIVE_TIME_COLUMN
from soilfuse_calibration.runtime.prepare import Preparer
from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.fields.writers import Feature, Field, Layer, check_format, write_layer
from soilfuse_daemon.prediction.stored_library import library_of, stored_samples, thinned
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import replacing, spreadsheet_text

_SPECTRA_A_PAGE = 500


def export_results(store: Store, selection: Selection, path: Path) -> str:
    """Returns what was written, in words.

    A shapefile has no dependable way to say "no value", and farm software may read one as zero. So it gets
    only positioned results that have values, and no attribute that is always withheld.
    """
    check_format(path)
    is_shapefile = path.suffix.lower() == ".zip"
    units: dict[str, str] = {}
    valued: set[str] = set()
    longest = {"job": 1, "sample": 1, "flags": 1}
    total = kept = 0
    for result in (result for page in store.results.pages(selection) for result in page):
        total += 1
        if result.units.items() - units.items():
            merge_units(units, result)
        if is_shapefile and _is_mappable(result):
            kept += 1
            valued.update(name for name, value in result.values.items() if value is not None)
            for key, text in (("job", result.job), ("sample", result.sample), ("flags", ";".join(result.flags))):
                longest[key] = max(longest[key], len(text.encode()))
    if not (kept if is_shapefile else total):
        jobs = ", ".join(store.jobs.names()) or "none"
        raise InputError(
            f"The selection has no results{' with both a position and values' * bool(total)}. "
            f"The store's jobs are {jobs}."
        )
    names = [name for name in units if name in valued or not is_shapefile]
    endings = ("", "_lo", "_hi") if is_shapefile else ("", "_lo", "_hi", "_extrapolated")
    fields = [
        *(Field(name, str, longest=longest.get(name, 26)) for name in ("sample", "job", "id")),
        Field("revision", int),
        *(
            Field(name, str, longest=longest.get(name, 24))
            for name in ("time", "mode", "quality", "flags", "sensors", "model")
        ),
        Field("lat", float),
        Field("lon", float),
        *(Field(name + ending, float, units[name]) for name in names for ending in endings),
    ]

    def features() -> Iterator[Feature]:
        for r in (result for page in store.results.pages(selection) for result in page):
            if not is_shapefile or _is_mappable(r):
                groups = (r.values, r.lo, r.hi, r.extrapolated)[: len(endings)]
                values = [
                    r.sample,
                    r.job,
                    r.id,
                    r.revision,
                    r.time,
                    r.mode,
                    r.quality,
                    ";".join(r.flags),
                    ";".join(r.sensors),
                    r.model or "",
                    r.lat,
                    r.lon,
                ]
                yield (
                    [] if r.lat is None or r.lon is None else [(r.lon, r.lat)],
                    values + [group.get(name) for name in names for group in groups],
                )

    write_layer(Layer(selection.job or "results", fields, features()), path)
    if is_shapefile and kept < total:
        return f"Wrote {kept} results to {path}. {total - kept} that are rejected or have no position are left out."
    return f"Wrote {total} results to {path}."


def merge_units(units: dict[str, str], result: Result) -> None:
    for name, unit in result.units.items():
        if units.setdefault(name, unit) != unit:
            raise InputError(
                f'{name} is in "{units[name]}" in some results and in "{unit}" in others. '
                "Run `soilfuse repredict` with one model."
            )


def export_spectra(store: Store, selection: Selection, folder: Path) -> str:
    """One table for the vis-NIR and one for each beam. Returns the options that read them back."""
    samples = stored_samples(store, selection)
    layout = library_of(store, thinned(samples, 300)).layout
    preparer, has_one_job = Preparer(layout), len({sample.job for sample in samples}) == 1
    folder.mkdir(parents=True, exist_ok=True)
    parts = [(folder / "visnir.csv", *part) for part in layout.parts("visnir")]
    options = [f"--visnir {path}" for path, _, _ in parts]
    for number, (beam, part) in enumerate(zip(layout.beams, layout.parts("xrf")), 1):
        parts.append((folder / f"xrf-{number}.csv", *part))
        options.append(f"--xrf {parts[-1][0]}")
        if beam:
            setting = f"{beam.voltage_kv:g},{beam.current_ua:g},{beam.duration_s:g}"
            options.append(f'--beam "{setting},{beam.filter}"' if beam.filter else f'--beam "{setting}"')
    if existing := [str(path) for path, _, _ in parts if path.exists()]:
        raise InputError(f"{existing[0]} exists already, and may be a library. Delete it, or name another folder.")
    written = set[str]()
    with ExitStack() as stack:
        files = [
            stack.enter_context(stack.enter_context(replacing(path)).open("w", newline="", encoding="utf-8"))
            for path, _, _ in parts
        ]
        first_beam = len(layout.parts("visnir"))
        for number, (file, (_, _, axis)) in enumerate(zip(files, parts)):
            labels = ["id", LIVE_TIME_COLUMN] if number >= first_beam else ["id"]
            csv.writer(file).writerow([*labels, *(f"{value:.9g}" for value in axis)])
        for start in range(0, len(samples), _SPECTRA_A_PAGE):
            library = library_of(store, samples[start : start + _SPECTRA_A_PAGE], preparer)
            for number, (file, (_, columns, _)) in enumerate(zip(files, parts)):
                times = (
                    library.live_time_s[:, number - first_beam : number - first_beam + 1]
                    if number >= first_beam
                    else library.live_time_s[:, :0]
                )
                for sample, row in zip(library.ids, np.hstack([times, library.spectra[:, columns]])):
                    if np.isfinite(row).all():
                        written.add(sample)
                        csv.writer(file, lineterminator=",").writerow(
                            [spreadsheet_text(library.short_ids[sample] if has_one_job else sample)]
                        )
                        file.write(msgspec.json.encode(row.round(9).tolist())[1:-1].decode() + "\r\n")
    left = f" {len(samples) - len(written)} have no usable scans." if len(written) < len(samples) else ""
    return f"Wrote the spectra of {len(written)} {samples[0].mode} samples.{left} Read them with: {' '.join(options)}"


def _is_mappable(result: Result) -> bool:
    return result.lat is not None and result.quality != "rejected"
