"""Format 1's results had an ASD's drift added. Its whites keep that sign, unless the unit's darks show the other."""

import sqlite3
from dataclasses import replace

import msgspec
import numpy as np

from soilfuse_calibration.runtime.reflectance import with_drift_sign
from soilfuse_drivers.scans import Detector, VisNirScan


def keep_drift_signs(connection: sqlite3.Connection) -> None:
    darks: dict[str, dict[int, VisNirScan]] = {}
    for number, instrument, text, counts in connection.execute(
        "SELECT id, instrument, dark_header, dark_counts FROM whites "
        "WHERE json_extract(dark_header, '$.detectors[0].drift_counts')"
    ):
        header = msgspec.json.decode(text)
        detectors = tuple(replace(each, drift_sign=-1) for each in msgspec.convert(header["detectors"], list[Detector]))
        mean = np.frombuffer(counts, header["type"]).reshape(header["shape"]).mean(axis=0, keepdims=True)
        darks.setdefault(instrument, {})[number] = VisNirScan(mean, np.empty(0), detectors)
    for own in darks.values():
        for number, dark in own.items():
            connection.execute(
                "UPDATE whites SET dark_header = json_set(dark_header, '$.detectors[0].drift_sign', ?) WHERE id = ?",
                (with_drift_sign(dark, own.values()).detectors[0].drift_sign, number),
            )
