"""Raw scans and white references, exactly as the drivers gave them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_calibration.runtime.prepare import ReferencedScan
from soilfuse_daemon.store.database import Database
from soilfuse_drivers.scans import Array, Detector, Reference, Scan, Sensor, VisNirScan, XrfScan

_LATEST_DARKS = 50
_PRUNED_AT_ONCE = 20


@dataclass(frozen=True)
class StoredWhite:
    """A stored reference, and how long before a scan it was taken. None means that the lamp was off since."""

    id: int
    reference: Reference
    age_s: float | None


@dataclass(frozen=True, slots=True)
class ScanRecord:
    """A stored scan without its counts. With a `next_white`, its white is interpolated to `next_share`.

    One that `is_wrong_beam` ran at another voltage or current than the station asked for.
    """

    id: int
    position: int
    white: int | None
    next_white: int | None
    next_share: float
    file: str | None
    is_wrong_beam: bool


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
        white: StoredWhite | None = None,
        file: str | None = None,
        checks: dict[str, Any] | None = None,
        is_wrong_beam: bool = False,
    ) -> ScanRecord:
        white_id, white_age_s = (white.id, white.age_s) if white else (None, None)
        if is_wrong_beam:
            checks = {**(checks or {}), "wrong_beam": True}
        sql = """
            INSERT INTO scans (measurement, position, white, white_age_s, file, checks, header, counts)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?)
        """
        text = msgspec.json.encode(checks).decode() if checks else None
        with self._db.transaction():
            number = self._db.run(sql, measurement, position, white_id, white_age_s, file, text, *self._encode(scan))
        return ScanRecord(number, position, white_id, None, 0.0, file, is_wrong_beam)

    def note_checks(self, scan: int, **checks: Any) -> None:
        text = msgspec.json.encode(checks).decode()
        self._db.run("UPDATE scans SET checks = json_patch(coalesce(checks, '{}'), ?) WHERE id = ?", text, scan)

    def of(self, measurement: int) -> list[ScanRecord]:
        """In the order taken, without those that a corrected file has superseded."""
        sql = """
            SELECT id, position, white, next_white, next_share, file, json_extract(checks, '$.wrong_beam') IS TRUE
            FROM scans WHERE measurement = ? AND NOT superseded ORDER BY id
        """
        return [ScanRecord(*row) for row in self._db.rows(sql, measurement)]

    def load(self, record: ScanRecord) -> ReferencedScan | None:
        """None if it has been pruned since."""
        for header, counts in self._db.rows("SELECT header, counts FROM scans WHERE id = ?", record.id):
            white, later = (self.reference(each) if each else None for each in (record.white, record.next_white))
            return ReferencedScan(self._decode(header, counts), white, record.position, later, record.next_share)
        return None

    def supersede(self, measurement: int, sensor: Sensor, file: str) -> bool:
        """Whether the measurement had this sensor's scans from a file of this name."""
        sql = """
            UPDATE scans SET superseded = 1
            WHERE measurement = ? AND file = ? AND json_extract(header, '$.sensor') = ? RETURNING 1
        """
        return bool(self._db.rows(sql, measurement, file, sensor))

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
            target,
            source,
        )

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
            return self._db.run("INSERT INTO whites VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0)", *values)

    def last_reference(self, instrument: str) -> int | None:
        found: int | None = self._db.value(
            "SELECT id FROM whites WHERE instrument = ? AND NOT is_imported ORDER BY id DESC LIMIT 1", instrument
        )
        return found

    def darks(self, instrument: str) -> Iterator[VisNirScan]:
        """An instrument's latest, newest first."""
        sql = "SELECT id FROM whites WHERE instrument = ? AND NOT is_imported ORDER BY id DESC LIMIT ?"
        for (number,) in self._db.rows(sql, instrument, _LATEST_DARKS):
            yield self._decode(*self._db.rows("SELECT dark_header, dark_counts FROM whites WHERE id = ?", number)[0])

    def measured_against(self, white: int, flag: Flag | None = None) -> list[int]:
        """The measurements with a scan against this white, and with this flag if one is given."""
        sql = (
            "SELECT DISTINCT number FROM scans CROSS JOIN measurements ON number = measurement WHERE white = ? AND "
            "instr(flags, ?)"
        )
        return [number for (number,) in self._db.rows(sql, white, flag or "")]

    def next_id(self) -> int:
        return int(self._db.value("SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'scans'"))

    def bracket(self, measurement: int, white: int, next_white: int, interval_s: float | None, first_scan: int) -> bool:
        """Sets scans between two whites, `interval_s` apart, and returns whether that reached them all.

        Across a lamp restart, the new white alone holds, and only for scans from `first_scan` on.
        """
        own = "WHERE measurement = ? AND +white = ?"
        self._db.run(
            f"UPDATE scans SET next_white = ?, next_share = coalesce(min(white_age_s / ?, 1), 1) {own} "
            "AND (? OR (white_age_s IS NULL AND id >= ?))",
            next_white,
            interval_s,
            measurement,
            white,
            interval_s is not None,
            first_scan,
        )
        return not self._db.value(f"SELECT count(*) FROM scans {own} AND next_white IS NULL", measurement, white)

    def prune(self, measurements: Sequence[int]) -> int:
        """Deletes their scans, and keeps each one's result as a fact. Returns how many it passed over, as unsettled.

        In small steps, each of which gives its room back, so that it works on a disk that is all but full.
        """
        pruned = 0
        for start in range(0, len(measurements), _PRUNED_AT_ONCE):
            with self._db.transaction():
                pruned += sum(self.keep_result(number) for number in measurements[start : start + _PRUNED_AT_ONCE])
            self._db.shrink()
        return len(measurements) - pruned

    def keep_result(self, measurement: int) -> bool:
        """In place of its scans, unless it is being measured or revised."""
        sql = """
            UPDATE measurements SET kept_message = message
            WHERE number = ?1 AND stage = 'done' AND NOT voided
                AND NOT EXISTS (SELECT 1 FROM stale WHERE measurement = ?1)
                AND NOT EXISTS (SELECT 1 FROM replicates WHERE measurement = ?1 AND outcome = 'scanning')
            RETURNING 1
        """
        with self._db.transaction():
            if not self._db.rows(sql, measurement):
                return False
            self._db.run("DELETE FROM scans WHERE measurement = ?", measurement)
            self._db.run("DELETE FROM stale WHERE measurement = ?", measurement)  # its result is as it was
        return True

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
        disc = None if row[4] is None else np.frombuffer(row[4], "<f8")
        return Reference(self._decode(*row[:2]), self._decode(*row[2:4]), disc)
