"""What `transfer` reads and prints."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.data.library_files import SpectraFiles
from soilfuse_calibration.instrument_transfer.moved_model import Transfer
from soilfuse_calibration.report.document import number, title
from soilfuse_calibration.runtime.model import Model
from soilfuse_daemon.prediction.stored_library import standards_in
from soilfuse_daemon.store import Store
from soilfuse_drivers.errors import InputError


def read_standards(
    model: Model, files: SpectraFiles, state: Path | None, job: str | None, dashes: str, joins: Collection[str] = ()
) -> Library:
    """One instrument's scans, on their own axes. `dashes` is how that instrument's options begin."""
    has_files = bool(files.visnir or files.xrf)
    if has_files == bool(state) or (has_files and job):
        raise InputError(
            f"Give the {'old' if 'old' in dashes else 'new'} instrument's standards either with {dashes}visnir and "
            f"{dashes}xrf, or with {dashes}state and {dashes}job."
        )
    if state:
        with Store(state) as store:
            return standards_in(store, job)
    known = [beam for beam in model.layout.beams if beam]
    if not files.beams and len(known) == len(files.xrf):
        files = replace(files, beams=known)
    return files.open(None, joins).whole()


def transfer_rows(old: Model, moved: Transfer) -> list[dict[str, str]]:
    new = Model(moved.model_bytes, "The new model").info
    return [
        {
            "Attribute": title(attribute),
            "Before": number(moved.gaps_before[attribute.name]),
            "After": number(moved.gaps_after[attribute.name]),
            "Old RMSE": number(own.rmse) if (own := old.info.scores.get(attribute.name)) else "",
            "Expected RMSE": number(own.rmse) if (own := new.scores.get(attribute.name)) else "",
            "Verdict": "kept" if new.layout.heads[0] in attribute.skilled else "withheld",
        }
        for attribute in new.attributes
    ]
