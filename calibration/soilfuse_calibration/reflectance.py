"""From a spectrometer's counts to reflectance, and the checks on its frames and whites."""

from functools import lru_cache

import numpy as np

from soilfuse_drivers.ranks import quantile
from soilfuse_drivers.scans import Array, Reference, VisNirScan

SATURATED_SHARE = 0.98  # rounding in the driver's scaling can leave a saturated pixel just short of full
_LIT_SHARE = 0.01  # of a detector's brightest pixel on the white
_DARKEST_SOIL, _BRIGHTEST_SOIL = 0.01, 0.9
_OUTLYING = 6.0  # times the usual distance from the median replicate


def signal(scan: VisNirScan, dark: VisNirScan) -> Array:
    """(frames, pixels) above the dark, made linear, for each second of exposure."""
    counts = scan.counts.astype(np.float64)
    for (detector, pixels), in_dark in zip(scan.detector_pixels(), dark.detectors):
        if detector.needs_dark:
            shift = detector.offset_counts + detector.drift_counts - in_dark.drift_counts
            counts[:, pixels] += shift - dark.counts[:, pixels].mean(axis=0, dtype=np.float64)
        if detector.linearity:
            counts[:, pixels] /= np.polyval(detector.linearity[::-1], counts[:, pixels])
        counts[:, pixels] /= detector.exposure_s
    return np.asarray(counts)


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
    level = float(quantile(reflectance))
    return ["low_signal"] if level < _DARKEST_SOIL else ["brighter_than_soil"] if level > _BRIGHTEST_SOIL else []


def outlying(replicates: Array, least: float) -> Array:
    """Replicates far from the median one: far beside the others, and by at least this share of its level."""
    if len(replicates) < 3:
        return np.zeros(len(replicates), bool)
    coarse = replicates[:, :: max(replicates.shape[1] // 256, 1)]
    middle = quantile(coarse)
    distances = np.abs(coarse - middle).mean(axis=1)
    return np.asarray(distances > max(_OUTLYING * quantile(distances), least * np.abs(middle).mean()))
