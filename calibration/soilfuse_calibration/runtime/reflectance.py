"""From a spectrometer's counts to reflectance, and the checks on its frames and whites."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_drivers.scans import Array, Reference, VisNirScan

SATURATED_SHARE = 0.98  # rounding in the driver's scaling can leave a saturated pixel just short of full
_LIT_SHARE = 0.01  # of a detector's brightest pixel on the white
_DARKEST_SOIL, _BRIGHTEST_SOIL = 0.01, 0.9
_TELLING_DRIFT_COUNTS = 5.0
_OUTLYING = 6.0  # times the usual distance from the median replicate


def signal(scan: VisNirScan, dark: VisNirScan) -> Array:
    """(frames, pixels) above the dark, made linear, for each second of exposure."""
    counts = scan.counts.astype(np.float64)
    for (detector, pixels), in_dark in zip(scan.detector_pixels(), dark.detectors):
        if detector.needs_dark:
            shift = detector.offset_counts + detector.drift_counts - in_dark.drift_counts
            counts[:, pixels] -= dark.counts[:, pixels].mean(axis=0, dtype=np.float64) + in_dark.drift_sign * shift
        if detector.linearity:
            counts[:, pixels] /= np.polyval(detector.linearity[::-1], counts[:, pixels])
        counts[:, pixels] /= detector.exposure_s
    return np.asarray(counts)


def with_drift_sign(dark: VisNirScan, others: Iterable[VisNirScan]) -> VisNirScan:
    """A dark that says which way its unit's darks follow the drift value, on which the vendor's documents differ.

    Another dark at the same exposure shows it, if its drift value differs. If none does, the dark stays as it is.
    """
    for number, (detector, pixels) in enumerate(dark.detector_pixels()):
        for other in others if detector.drift_counts else ():
            if (
                other.counts.shape[1] != dark.counts.shape[1]
                or other.detectors[number].exposure_s != detector.exposure_s
            ):
                continue
            drift = detector.drift_counts - other.detectors[number].drift_counts
            rise = float(dark.counts[:, pixels].mean() - other.counts[:, pixels].mean())
            if abs(drift) >= _TELLING_DRIFT_COUNTS and 0.5 < abs(rise / drift) < 2:
                sign = 1 if rise / drift > 0 else -1
                return replace(dark, detectors=tuple(replace(each, drift_sign=sign) for each in dark.detectors))
    return dark


@lru_cache(maxsize=16)
def white_level(reference: Reference) -> Array:
    """The signal that a perfect reflector would give. NaN where too little light reaches a pixel."""
    level = signal(reference.white, reference.dark).mean(axis=0)
    for _, pixels in reference.white.detector_pixels():
        part = level[pixels]
        part[part <= _LIT_SHARE * max(part.max(), 0)] = np.nan
    return np.asarray(level if reference.disc_reflectance is None else level / reference.disc_reflectance)


def saturated(scan: VisNirScan) -> Array:
    """For each frame. Counts are tested as read, before any correction."""
    frames = np.full(len(scan.counts), "saturated" in scan.alarms)
    for detector, pixels in scan.detector_pixels():
        if detector.saturation_counts:
            frames |= scan.counts[:, pixels].max(axis=1) >= SATURATED_SHARE * detector.saturation_counts
    return frames


def brightness_flags(reflectance: Array) -> list[str]:
    middle = len(reflectance) // 2
    level = float(np.partition(reflectance, middle)[middle])  # the median, in a fifth of np.median's time
    if level < _DARKEST_SOIL:
        return [Flag.LOW_SIGNAL]
    return [Flag.BRIGHTER_THAN_SOIL] if level > _BRIGHTEST_SOIL else []


def outlying(replicates: Array, least: float) -> Array:
    """Replicates far from the median one: far beside the others, and by at least this share of its level."""
    if len(replicates) < 3:
        return np.zeros(len(replicates), bool)
    coarse = replicates[:, :: max(replicates.shape[1] // 256, 1)]
    middle = np.median(coarse, axis=0)
    distances = np.abs(coarse - middle).mean(axis=1)
    return np.asarray(distances > max(_OUTLYING * np.median(distances), least * np.abs(middle).mean()))
