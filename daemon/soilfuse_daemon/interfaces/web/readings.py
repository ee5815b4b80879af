"""One sample, bag, check or point for the page: its result, its flags in words, its spectra and its lab values."""

from typing import Any

import numpy as np

from soilfuse_calibration.runtime.flags import advice, flag_of
from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.interfaces.web.wording import without_commands
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.prediction.stored_models import NO_MODEL
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.facts import Facts
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array, XrfScan

_SPECTRUM_POINTS = 500
_MOST_SPECTRA = 24


def reading(store: Store, job: str, sample: str, number: int | None) -> dict[str, Any]:
    """Of the measurement of that `number`, or with none of the bag of that id."""
    if number is None:
        around = store.places.bags().get((job, sample), [])[:_MOST_SPECTRA]
        return {"spectra": _spectra(store, [*map(store.facts.of, around)]), "lab": _lab_values(store, job, sample)}
    if store.measurements.numbered(number) is None:
        raise InputError("The station has no such measurement.")
    facts, result = store.facts.of(number), store.results.newest(number)
    own = facts.measurement
    last_voided = store.measurements.last_voided(own.job, own.sample)
    return {
        **{name: getattr(own, name) for name in ("job", "sample", "kind", "mode", "stage", "voided")},
        "can_unvoid": last_voided is not None and last_voided.number == number,
        "result": result,
        "flags": flags_in_words(result) if result else [],
        "replicates": [{"outcome": each.outcome, "voided": each.voided} for each in facts.replicates],
        "spectra": _spectra(store, [facts]),
        "lab": _lab_values(store, own.job, own.sample) if own.kind == "soil" and not own.voided else [],
    }


def flags_in_words(result: Result) -> list[dict[str, str]]:
    return [
        {"name": flag, "effect": flag_of(flag).effect.name.lower(), "advice": without_commands(advice(flag))}
        for flag in result.flags
    ]


def coarse(values: Array) -> list[float]:
    size = max(len(values) // _SPECTRUM_POINTS, 1)
    return list(np.round(values[: len(values) // size * size].reshape(-1, size).mean(axis=1), 4).tolist())


def _spectra(store: Store, measurements: list[Facts]) -> list[dict[str, Any]]:
    """Each dish's and each beam's, since one that stands apart is what a user looks for."""
    records = [record for facts in measurements for record in rules.counted_scans(facts)]
    lines = []
    for referenced in filter(None, map(store.scans.load, records[-_MOST_SPECTRA:])):
        scan = referenced.scan
        if isinstance(scan, XrfScan):
            x, y = scan.energies_kev, scan.counts / max(scan.live_time_s, 1e-9)
            label = f"{scan.voltage_kv:.0f} kV" if scan.voltage_kv else ""
            lines.append({"sensor": "xrf", "label": label, "x": coarse(x), "y": coarse(y)})
        elif seen := NO_MODEL.preparer.reduce(referenced).seen:
            lines.append({"sensor": "visnir", "x": coarse(seen[0]), "y": coarse(seen[1])})
    return lines


def _lab_values(store: Store, job: str, sample: str) -> list[dict[str, Any]]:
    return [
        {"attribute": each.attribute, "value": each.value, "unit": each.unit, "method": each.method}
        for each in store.lab.of(job)
        if each.sample == sample
    ]
