"""From scans to a row of spectra on a model's axes. Calibration, `predict` and the daemon all come here.

Each scan is reduced on its own, as it arrives, and a sample's reduced scans are then pooled.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from soilfuse_calibration.runtime import reflectance
from soilfuse_calibration.runtime.flags import Flag, fails
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.xrf_checks import check_xrf, energy_gain, is_beam
from soilfuse_drivers.axes import band_means, rebin, uncovered
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array, Reference, Scan, Sensor, VisNirScan, XrfScan

_OUTLYING_FRAME, _OUTLYING_DISH = 0.01, 0.10  # of the reflectance
_WIDE_SPREAD = 0.10
_DRIFT_TO_REPORT = 0.005


@dataclass(frozen=True, eq=False)
class ReferencedScan:
    """A scan with what it was measured against. With a `next_reference`, the white is interpolated to `next_share`."""

    scan: Scan
    reference: Reference | None = None
    position: int = 0
    next_reference: Reference | None = None
    next_share: float = 0.0


@dataclass(frozen=True, eq=False)
class ReducedScan:
    """One scan on the layout's axis. `weight` is its good frames, or its live seconds.

    `values` is None if the scan failed. `dropped` numbers the frames that were left out.
    """

    sensor: Sensor
    values: Array | None
    weight: float
    flags: tuple[str, ...] = ()
    beam: int = 0
    position: int = 0
    dropped: tuple[int, ...] = ()
    seen: tuple[Array, Array] | None = None  # wavelengths and reflectance, on the instrument's own pixels


@dataclass(frozen=True, eq=False)
class Prepared:
    """A row with NaN for a sensor that has no usable scan, and each beam's live time."""

    row: Array
    live_time_s: Array
    flags: list[str]


class Preparer:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def reduce(self, referenced: ReferencedScan, is_soil: bool = True) -> ReducedScan:
        scan = referenced.scan
        reduced = (
            self._reduce_xrf(scan, is_soil) if isinstance(scan, XrfScan) else self._reduce_visnir(scan, referenced)
        )
        return replace(
            reduced, flags=tuple(f"{flag}:{scan.sensor}" for flag in reduced.flags), position=referenced.position
        )

    def pool(self, scans: Sequence[ReducedScan]) -> Prepared:
        """Reflectance is averaged by frames, and XRF counts are added up and divided by their live time."""
        layout = self.layout
        row, live_time_s = np.full(layout.width, np.nan), np.full(len(layout.beams), np.nan)
        flags = [flag for scan in scans if scan.sensor in layout.sensors for flag in scan.flags]
        for sensor in layout.sensors:
            for beam, (columns, _) in enumerate(layout.parts(sensor)):
                own = [s for s in scans if s.sensor == sensor and s.beam == beam and s.values is not None]
                if not own:
                    continue
                values, weights = np.array([scan.values for scan in own]), np.array([scan.weight for scan in own])
                if sensor == "xrf":
                    live_time_s[beam] = weights.sum()
                elif len(own) > 1:
                    keep = ~reflectance.outlying(values, _OUTLYING_DISH)
                    values, weights = values[keep], weights[keep]
                    if not keep.all():
                        flags.append(Flag.REPLICATE_DROPPED.about("visnir"))
                    if values.std(axis=0).mean() > _WIDE_SPREAD * values.mean():
                        flags.append(Flag.REPLICATE_SPREAD.about("visnir"))
                row[columns] = weights @ values / weights.sum()
        return Prepared(row, live_time_s, list(dict.fromkeys(flags)))

    def _reduce_visnir(self, scan: VisNirScan, referenced: ReferencedScan) -> ReducedScan:
        frames = scan.counts
        if referenced.reference is not None:
            white = reflectance.white_level(referenced.reference)
            if referenced.next_reference is not None:
                white = white + referenced.next_share * (reflectance.white_level(referenced.next_reference) - white)
            frames = reflectance.signal(scan, referenced.reference.dark) / white
        lit = np.isfinite(frames[0])
        good = ~reflectance.saturated(scan)
        if good.sum() * 2 <= len(good) or lit.sum() < 8:
            return ReducedScan("visnir", None, 0, (Flag.LOW_SIGNAL if lit.sum() < 8 else Flag.SATURATED,))
        frames, wavelengths = frames[:, lit], scan.wavelengths_nm[lit]
        good[good] = ~reflectance.outlying(frames[good], _OUTLYING_FRAME)
        mean = frames[good].mean(axis=0, dtype=np.float64)
        flags = reflectance.brightness_flags(mean)
        if scan.alarms:
            flags.append(Flag.INSTRUMENT_ALARM)
        if not good.all():
            flags.append(Flag.REPLICATE_DROPPED)
        values = None
        for _, axis in self.layout.parts("visnir"):
            if len(uncovered(wavelengths, axis)):
                flags.append(Flag.NOT_COVERED if len(uncovered(scan.wavelengths_nm, axis)) else Flag.LOW_SIGNAL)
            values = None if fails(flags) else band_means(mean, wavelengths, axis)
        return ReducedScan(
            "visnir",
            values,
            float(good.sum()),
            tuple(flags),
            dropped=tuple(np.flatnonzero(~good).tolist()),
            seen=(wavelengths, mean),
        )

    def _reduce_xrf(self, scan: XrfScan, is_soil: bool) -> ReducedScan:
        flags = check_xrf(scan, is_soil)
        beams = self.layout.beams
        matches = [i for i, beam in enumerate(beams) if (is_beam(scan, beam) if beam else len(beams) == 1)]
        if not beams:
            return ReducedScan("xrf", None, 0 if fails(flags) else scan.live_time_s, tuple(flags))
        if len(matches) != 1:
            return ReducedScan("xrf", None, 0, (*flags, Flag.WRONG_BEAM))
        beam = matches[0]
        axis, energies = self.layout.parts("xrf")[beam][1], scan.energies_kev
        if not covers_energies(energies, axis, scan.voltage_kv):
            flags.append(Flag.NOT_COVERED)
        if fails(flags):
            return ReducedScan("xrf", None, 0, tuple(flags), beam)
        gain = energy_gain(scan.counts, energies) if is_soil else 1.0
        if abs(gain - 1) > _DRIFT_TO_REPORT:
            flags.append(Flag.ENERGY_DRIFT)
        rates = rebin(scan.counts, energies, axis, gain) / scan.live_time_s
        return ReducedScan("xrf", rates, scan.live_time_s, tuple(flags), beam)


def covers_energies(source: Array, target: Array, voltage_kv: float | None) -> bool:
    """Whether channels span the part of an axis that can hold signal: past the zero peak, and below the voltage."""
    return bool(source[0] <= max(target[0], 0.5) + 0.05 and source[-1] >= 0.98 * min(target[-1], voltage_kv or np.inf))


def check_coverage(sensor: Sensor, source: Array, target: Array, name: str) -> None:
    if sensor == "visnir" and len(missing := uncovered(source, target)):
        raise InputError(
            f"The model needs {target[0]:g}–{target[-1]:g} nm, and {name} lacks {missing[0]:g}–{missing[-1]:g} nm. "
            "Calibrate on spectra cut to the range that both cover."
        )
    if sensor == "xrf" and not covers_energies(source, target, None):
        raise InputError(
            f"The model needs {target[0]:g}–{target[-1]:g} keV, and {name} covers {source[0]:g}–{source[-1]:g} keV. "
            "Calibrate on spectra cut to the range that both cover."
        )
