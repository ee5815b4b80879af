"""What `inspect` says about a file."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files import read_file
from soilfuse_drivers.files.recorded import ColumnLayout, FileOptions, Recorded, VisNirUnit
from soilfuse_drivers.scans import XrfScan


def read_scans(file: Path, unit: VisNirUnit | None, config: Path | None) -> list[Recorded]:
    """With a configuration, column text is tried against each watched folder's layout."""
    layouts: list[ColumnLayout | None] = []
    if config:
        from soilfuse_daemon.core.config import load_config

        layouts = [folder.columns for folder in load_config(config).folders.values() if folder.columns]
    *earlier, last = layouts or [None]
    for columns in earlier:
        with suppress(InputError):
            return read_file(file, FileOptions(unit, columns))
    return read_file(file, FileOptions(unit, last))


def scan_object(recorded: Recorded) -> dict[str, Any]:
    scan = recorded.scan
    common = {"kind": scan.sensor, "sample": recorded.sample, "instrument": scan.instrument or None}
    if not isinstance(scan, XrfScan):
        return common | {"axis": scan.wavelengths_nm.tolist(), "values": scan.counts[0].tolist()}
    beam = {
        "live_time_s": scan.live_time_s,
        "real_time_s": scan.real_time_s,
        "kv": scan.voltage_kv,
        "ua": scan.current_ua,
        "filter": scan.filter,
    }
    return common | beam | {"axis": scan.energies_kev.tolist(), "values": scan.counts.tolist()}


def describe_scan(recorded: Recorded) -> str:
    from soilfuse_calibration.runtime.xrf_checks import check_xrf

    scan = recorded.scan
    if isinstance(scan, XrfScan):
        beam = f"{scan.voltage_kv:g} kV, {scan.current_ua or 0:g} µA" if scan.voltage_kv else "beam not recorded"
        parts = ["XRF", beam, scan.filter, f"live {scan.live_time_s:.3f} s", f"{scan.counts.sum():.0f} counts"]
        parts += [
            f"{len(scan.counts)} channels to {scan.energies_kev[-1]:.1f} keV",
            *(f"check: {flag}" for flag in check_xrf(scan)),
        ]
    else:
        axis = scan.wavelengths_nm
        parts = [
            "vis-NIR",
            f"{len(axis)} bands from {axis[0]:g} to {axis[-1]:g} nm",
            f"median reflectance {np.median(scan.counts):.3f}",
        ]
        parts += [f"alarm: {alarm}" for alarm in scan.alarms]
    return "; ".join(filter(None, [recorded.sample, *parts, scan.instrument]))


def describe_model(file: Path) -> object:
    from soilfuse_calibration.runtime.model import Model
    from soilfuse_daemon.prediction.predictor import Predictor

    return Predictor(Model.load(file)).summary()
