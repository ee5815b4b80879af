"""Checks on one XRF scan, and the drift of its energy scale, from the spectrum alone."""

import numpy as np

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_drivers.scans import Array, Beam, XrfScan
from soilfuse_drivers.xray_lines import peak_width_kev

# Kα1 and Kα2 blended, strongest in soil first. Silicon serves a beam too low to excite iron.
SOIL_LINES_KEV = (6.400, 3.691, 1.740)
LARGEST_DRIFT = 0.03
_COUNTS_TO_MEASURE_DRIFT = 300  # at a line's top; with fewer, its noise would pass for drift
_MOST_DEAD_TIME = 0.75
_FEWEST_COUNTS_A_SECOND = 50.0
_WARMEST_DETECTOR_C = -12.0  # a Tracer III-SD runs at −15, and newer detectors colder
_SHARE_ABOVE_VOLTAGE = 0.02  # pile-up puts a little there
_SHARE_NEAR_VOLTAGE = 3e-4
_CLEAR_LINE = 2.0  # times its flanks


def check_xrf(scan: XrfScan, is_soil: bool = True) -> list[str]:
    if not scan.live_time_s > 0:
        return [Flag.NO_LIVE_TIME]
    energies = scan.energies_kev
    total = float(scan.counts[energies > 1].sum())
    if total / scan.live_time_s < _FEWEST_COUNTS_A_SECOND:
        return [Flag.LOW_COUNT_RATE]
    flags: list[str] = []
    if scan.real_time_s and 1 - scan.live_time_s / scan.real_time_s > _MOST_DEAD_TIME:
        flags.append(Flag.DEAD_TIME)
    if scan.detector_c is not None and scan.detector_c > _WARMEST_DETECTOR_C:
        flags.append(Flag.WARM_DETECTOR)
    if is_soil and all(line_centre(scan.counts, energies, line) is None for line in SOIL_LINES_KEV):
        flags.append(Flag.EMPTY_WINDOW)
    if kv := scan.voltage_kv:
        # The tube's continuum ends at its voltage, and the sample scatters some of it all the way up.
        near = (energies > 0.6 * kv) & (energies < 0.85 * kv)
        if scan.counts[energies > 1.05 * kv].sum() > _SHARE_ABOVE_VOLTAGE * total:
            flags.append(Flag.VOLTAGE_TOO_HIGH)
        elif energies[-1] > 0.7 * kv and scan.counts[near].sum() < _SHARE_NEAR_VOLTAGE * total:
            flags.append(Flag.VOLTAGE_TOO_LOW)
    return flags


def soil_line_share(scan: XrfScan) -> float:
    """The share of a scan's counts that lies in soil's lines, above their flanks. A clean blank has little."""
    energies, net = scan.energies_kev, 0.0
    for line in SOIL_LINES_KEV:
        distances = np.abs(energies - line) / peak_width_kev(line)
        core, flanks = scan.counts[distances < 1], scan.counts[(distances >= 1.2) & (distances < 1.8)]
        net += max(float(core.sum()) - len(core) * float(flanks.mean()), 0) if len(flanks) else 0
    return net / max(float(scan.counts[energies > 1].sum()), 1)


def is_beam(scan: XrfScan, beam: Beam) -> bool:
    """Whether a scan ran at this beam, as far as it recorded its own."""
    filter_text = beam.filter if scan.filter is None else scan.filter
    return same_setting(
        beam, Beam(scan.voltage_kv or beam.voltage_kv, scan.current_ua or beam.current_ua, 0, filter_text)
    )


def same_setting(beam: Beam, other: Beam) -> bool:
    return (
        abs(other.voltage_kv - beam.voltage_kv) <= 0.02 * beam.voltage_kv
        and abs(other.current_ua - beam.current_ua) <= 0.05 * beam.current_ua
        and _layers(other.filter) == _layers(beam.filter)
    )


def energy_gain(counts: Array, energies: Array) -> float:
    """What the energies must be multiplied by to put the soil's strongest clear line where it belongs.

    Libraries are corrected as well as scans. A model would otherwise learn the day of a scan from its drift.
    """
    for line in SOIL_LINES_KEV:
        if found := line_centre(counts, energies, line, _COUNTS_TO_MEASURE_DRIFT):
            return line / found
    return 1.0


def line_centre(counts: Array, energies: Array, nominal_kev: float, least_height: float = 0) -> float | None:
    """Where a line really lies, or None if no clear peak is within the largest drift of it."""
    width = peak_width_kev(nominal_kev)
    reach = LARGEST_DRIFT * nominal_kev + 1.5 * width
    first, last = energies.searchsorted((nominal_kev - reach, nominal_kev + reach))
    if last - first < 7:
        return None
    values, axis = counts[first:last].astype(np.float64), energies[first:last]
    top = int(np.convolve(values, [1, 1, 1], "same").argmax())
    flanks = sum(values[:3].tolist() + values[-3:].tolist()) / 6
    peak = sum(around := values[max(top - 1, 0) : top + 2].tolist()) / len(around)
    if (
        peak <= max(_CLEAR_LINE * flanks, least_height)
        or abs(axis[top] - nominal_kev) > LARGEST_DRIFT * nominal_kev + width / 4
    ):
        return None
    core = np.maximum(values - (peak + flanks) / 2, 0) * (np.abs(axis - axis[top]) < width)
    return float(core @ axis / core.sum())


def _layers(text: str) -> list[str]:
    return sorted(text.casefold().replace(" ", "").replace("µ", "u").split(":"))
