"""Screening the frames of a moving probe, and averaging the good ones over a window."""

from collections import Counter, deque
from dataclasses import dataclass, field, replace

import numpy as np

from soilfuse_calibration.runtime import reflectance
from soilfuse_daemon.store.scans import StoredWhite
from soilfuse_drivers.scans import Array, VisNirScan

CAUSES = {
    "saturated": "saturated: daylight may be reaching the probe",
    "out_of_ground": "too dark or too bright for soil: the probe may be out of the ground",
    "residue": "of plants or straw: run the probe deeper, or clear its path",
    "alarm": "marked by the spectrometer's own alarm",
}
_LIFTED = 0.35  # of the recent brightness: a window off the soil gets little light back
_GREEN_NDVI = 0.55
_STRAW_DEPTH = 0.03  # cellulose's band at 2100 nm, which soil lacks
_BANDS_NM = (670, 800, 2030, 2100, 2210)


class Screen:
    def __init__(self) -> None:
        self._levels: deque[float] = deque(maxlen=201)
        self._white = 0

    def cause(self, frame: VisNirScan, white: StoredWhite) -> str | None:
        """Why a frame is not of soil, as a key of CAUSES."""
        if reflectance.saturated(frame).any():
            return "saturated"
        if frame.alarms:
            return "alarm"
        level = reflectance.white_level(white.reference)
        if self._white != white.id:
            self._white, self._lit = white.id, np.flatnonzero(np.isfinite(level))[::16]
            self._bands = [
                np.flatnonzero((np.abs(frame.wavelengths_nm - nm) < 10) & np.isfinite(level)) for nm in _BANDS_NM
            ]
        values = reflectance.signal(frame, white.reference.dark)[0] / level
        if reflectance.brightness_flags(values[self._lit]):
            return "out_of_ground"
        # Every frame counts towards the usual, so that truly darker soil soon becomes it.
        self._levels.append(brightness := float(values[self._lit].mean()))
        if brightness < _LIFTED * np.median(self._levels):
            return "out_of_ground"
        red, infrared, before, cellulose, after = (values[band].mean() if len(band) else np.nan for band in self._bands)
        is_green = infrared - red > _GREEN_NDVI * (infrared + red)
        return "residue" if is_green or cellulose < (1 - _STRAW_DEPTH) * min(before, after) else None


@dataclass
class Window:
    """The frames that make one result. Moments are on the monotonic clock, at the middle of each exposure."""

    white: StoredWhite
    overdue: bool
    started_s: float
    metres: float = 0.0
    frames: list[VisNirScan] = field(default_factory=list)
    moments: list[float] = field(default_factory=list)
    screened: Counter[str] = field(default_factory=Counter)

    @property
    def is_usable(self) -> bool:
        return len(self.frames) >= max(self.screened.total(), 1)

    @property
    def middle_s(self) -> float:
        return sum(self.moments) / len(self.moments)

    def mean(self) -> tuple[VisNirScan, float]:
        """The mean frame, and the frames' spread as a share of their level."""
        counts: Array = np.concatenate([frame.counts for frame in self.frames])
        detectors = tuple(
            replace(own[0], drift_counts=sum(detector.drift_counts for detector in own) / len(own))
            for own in zip(*(frame.detectors for frame in self.frames))
        )
        levels = counts.mean(axis=1) - self.white.reference.dark.counts[0].mean()
        mean = counts.mean(axis=0, dtype=np.float64, keepdims=True).astype(np.float32)
        return replace(self.frames[0], counts=mean, detectors=detectors), float(levels.std() / abs(levels.mean()))
