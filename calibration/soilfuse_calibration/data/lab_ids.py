"""Matching a library's ids with a lab's."""

from dataclasses import replace

from soilfuse_calibration.data.library import Library, common_ids, near_matches
from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError


def under_lab_ids(library: Library, lab: Lab) -> Library:
    """A lab may call job/sample by its short id, where only one scanned sample answers to that."""
    in_lab = set(lab.ids)
    answering: dict[str, list[str]] = {}
    for sample in library.ids:
        answering.setdefault(sample if sample in in_lab else library.short_ids.get(sample, sample), []).append(sample)
    for name, samples in answering.items():
        if len(samples) > 1 and name in in_lab:
            raise InputError(
                f'Lab sample "{name}" could be {" or ".join(samples)}. '
                "Write its id as job/sample, or narrow with --job."
            )
    renamed = {samples[0]: name for name, samples in answering.items() if len(samples) == 1}
    places = lab.places | {renamed.get(sample, sample): place for sample, place in library.places.items()}
    jobs = {
        renamed.get(sample, sample): sample.removesuffix(f"/{short}") for sample, short in library.short_ids.items()
    }
    return replace(library, ids=[renamed.get(sample, sample) for sample in library.ids], places=places, jobs=jobs)


def matched_ids(library: Library, lab: Lab, notes: list[str]) -> set[str]:
    """Those that both have. The notes get the others."""
    matched = set(common_ids(library.name, library.ids, "the lab table", lab.ids))
    if unscanned := [sample for sample in lab.ids if sample not in matched]:
        notes.append(f"No spectra for lab samples {listed(unscanned)}.{near_matches(unscanned, library.ids)}")
    if unanalysed := [sample for sample in library.ids if sample not in matched]:
        notes.append(f"No lab values for {listed(unanalysed)}.")
    return matched
