"""Raw scans and white references, exactly as the drivers gave them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from soilfuse_calibration.prepare import Taken
from soilfuse_calibration.reflectance import with_drift_sign
from soilfuse_daemon.store.database import Database
from soilfuse_drivers.scans import Array, Detector, Reference, Scan, VisNirScan, XrfScan

_LATEST_DARKS = 50


@dataclass(frozen=True)
class White:
    """A stored reference, and how long before a scan it was taken. None means that the lamp was off since."""

    id: int
    reference: Reference
    age_s: float | None


class Scans:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.reference = lru_cache(maxsize=8)(self._read_reference)
        self._axis = lru_cache(maxsize=8)(self._read_axis)

    def add(
        self,
        measurement: int,
        scan: Scan,
        position: int = 0,
        white: White | None = None,
        file: str | None = None,
        checks: dict[str, Any] | None = None,
    ) -> int:
        with self._db.transaction():
            return self._db.run(
                "INSERT INTO scans (measurement, position, white, white_age_s, file, checks, header, "
                "counts) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                measurement, position, white and white.id, white and white.age_s, file,
                checks and msgspec.json.encode(checks).decode(), *self._encode(scan),
            )  # fmt: skip

    def note_checks(self, scan: int, **checks: Any) -> None:
        text = msgspec.json.encode(checks).decode()
        self._db.run("UPDATE scans SET checks = json_patch(coalesce(checks, '{}'), ?) WHERE id = ?", text, scan)

    def of(self, measurement: int) -> dict[int, Taken]:
        """By their ids, without those that a corrected file has superseded."""
        rows = self._db.rows(
            "SELECT id, position, white, next_white, next_share, header, "
            "counts FROM scans WHERE measurement = ? AND NOT superseded",
            measurement,
        )
        return {
            number: Taken(
                self._decode(header, counts),
                white and self.reference(white),
                position,
                later and self.reference(later),
                share,
            )
            for number, position, white, later, share, header, counts in rows
        }

    def supersede(self, measurement: int, file: str) -> bool:
        """Whether the measurement had scans from a file of this name."""
        own = "WHERE measurement = ? AND file = ?"
        self._db.run(f"UPDATE scans SET superseded = 1 {own}", measurement, file)
        return bool(self._db.value(f"SELECT count(*) FROM scans {own}", measurement, file))

    def supersede_one(self, file: str, scan: Scan) -> int | None:
        """Returns the measurement that had this scan from this file."""
        sql = "UPDATE scans SET superseded = 1 WHERE file = ? AND counts = ? AND NOT superseded RETURNING measurement"
        return max((number for (number,) in self._db.rows(sql, file, self._encode(scan)[1])), default=None)

    def copy_filed(self, source: int, target: int) -> None:
        """Gives one measurement the scans that another has from files."""
        columns = "position, file, checks, header, counts"
        self._db.run(
            f"INSERT INTO scans (measurement, {columns}) SELECT ?, {columns} FROM scans "
            "WHERE measurement = ? AND file IS NOT NULL AND NOT superseded",
            target, source,
        )  # fmt: skip

    def add_reference(self, reference: Reference, time: str) -> int:
        disc = None if reference.disc_reflectance is None else reference.disc_reflectance.astype("<f8").tobytes()
        with self._db.transaction():
            values = (
                time,
                reference.white.instrument,
                *self._encode(reference.dark),
                *self._encode(reference.white),
                disc,
            )
            return self._db.run("INSERT INTO whites VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", *values)

    def last_reference(self, instrument: str) -> int | None:
        found: int | None = self._db.value(
            "SELECT id FROM whites WHERE instrument = ? ORDER BY id DESC LIMIT 1", instrument
        )
        return found

    def darks(self, instrument: str) -> Iterator[VisNirScan]:
        """An instrument's latest, newest first."""
        sql = "SELECT id FROM whites WHERE instrument = ? ORDER BY id DESC LIMIT ?"
        for (number,) in self._db.rows(sql, instrument, _LATEST_DARKS):
            yield self._decode(*self._db.rows("SELECT dark_header, dark_counts FROM whites WHERE id = ?", number)[0])

    def measured_against(self, white: int, flag: str = "") -> list[int]:
        """The measurements with a scan against this white, and with this flag if one is given."""
        sql = (
            "SELECT DISTINCT number FROM scans CROSS JOIN measurements ON number = measurement WHERE white = ? AND "
            "instr(flags, ?)"
        )
        return [number for (number,) in self._db.rows(sql, white, flag)]

    def next_id(self) -> int:
        return int(self._db.value("SELECT coalesce(max(id), 0) + 1 FROM scans"))

    def bracket(self, measurement: int, white: int, next_white: int, interval_s: float | None, first_scan: int) -> bool:
        """Sets scans between two whites, `interval_s` apart, and returns whether that reached them all.

        Across a lamp restart, the new white alone holds, and only for scans from `first_scan` on.
        """
        own = "WHERE measurement = ? AND +white = ?"
        self._db.run(
            f"UPDATE scans SET next_white = ?, next_share = coalesce(min(white_age_s / ?, 1), 1) {own} "
            "AND (? OR (white_age_s IS NULL AND id >= ?))",
            next_white, interval_s, measurement, white, interval_s is not None, first_scan,
        )  # fmt: skip
        return not self._db.value(f"SELECT count(*) FROM scans {own} AND next_white IS NULL", measurement, white)

    def delete(self, measurements: list[int]) -> None:
        """In small steps, each of which gives its room back, so that it works on a disk that is all but full."""
        for start in range(0, len(measurements), 20):
            self._db.run_each(
                "DELETE FROM scans WHERE measurement = ?", [(number,) for number in measurements[start : start + 20]]
            )
            self._db.shrink()

    def _encode(self, scan: Scan) -> tuple[str, bytes]:
        header = {
            field.name: getattr(scan, field.name)
            for field in fields(scan)
            if field.name not in ("counts", "wavelengths_nm")
        }
        counts = np.asarray(scan.counts, scan.counts.dtype.newbyteorder("<"))
        header |= {"sensor": scan.sensor, "type": counts.dtype.str, "shape": counts.shape}
        if isinstance(scan, VisNirScan):
            axis = scan.wavelengths_nm.astype("<f8").tobytes()
            digest = hashlib.sha256(axis).digest()
            known = self._db.value("SELECT id FROM axes WHERE digest = ?", digest)
            header["axis"] = known or self._db.run("INSERT INTO axes VALUES (NULL, ?, ?)", digest, axis)
        return msgspec.json.encode(header, enc_hook=float).decode(), counts.tobytes()

    def _decode(self, text: str, data: bytes) -> Any:
        header = msgspec.json.decode(text)
        counts = np.frombuffer(data, header.pop("type")).reshape(header.pop("shape"))
        if header.pop("sensor") == "xrf":
            return XrfScan(counts, **header | {"as_reported": tuple(map(tuple, header["as_reported"]))})
        detectors = msgspec.convert(header["detectors"], tuple[Detector, ...])
        return VisNirScan(
            counts,
            self._axis(header["axis"]),
            detectors,
            header["instrument"],
            tuple(header["alarms"]),
            tuple(header["settings"]),
        )

    def _read_axis(self, number: int) -> Array:
        return np.frombuffer(self._db.value("SELECT nm FROM axes WHERE id = ?", number), "<f8")

    def _read_reference(self, number: int) -> Reference:
        row = self._db.rows(
            "SELECT dark_header, dark_counts, white_header, white_counts, disc FROM whites WHERE id = ?", number
        )[0]
        dark = self._decode(*row[:2])
        if "drift_sign" not in row[0]:  # its results had the drift added, which stands unless the darks say otherwise
            dark = replace(dark, detectors=tuple(replace(each, drift_sign=-1) for each in dark.detectors))
            dark = with_drift_sign(dark, self.darks(dark.instrument))
        return Reference(dark, self._decode(*row[2:4]), None if row[4] is None else np.frombuffer(row[4], "<f8"))
