"""A store's raw spectra, as tables that `calibrate` reads."""

import csv
from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np

from soilfuse_calibration.data.tables.lab_headings import LIVE_TIME_COLUMN
from soilfuse_calibration.runtime.prepare import Preparer
from soilfuse_daemon.prediction.stored_library import library_of, stored_samples, thinned
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import replacing, spreadsheet_text

_SPECTRA_A_PAGE = 500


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
                        name = spreadsheet_text(library.short_ids[sample] if has_one_job else sample)
                        csv.writer(file, lineterminator="").writerow([name])
                        file.write(f",{msgspec.json.encode(row.round(9).tolist())[1:-1].decode()}\r\n")
    left = f" {len(samples) - len(written)} have no usable scans." if len(written) < len(samples) else ""
    return f"Wrote the spectra of {len(written)} {samples[0].mode} samples.{left} Read them with: {' '.join(options)}"
