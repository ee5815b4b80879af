"""What instruments measure. Values are frozen, and units are in the names."""

from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
Sensor = Literal["visnir", "xrf"]
SENSOR_NAMES: dict[Sensor, str] = {"visnir": "vis-NIR", "xrf": "XRF"}


@dataclass(frozen=True)
class Beam:
    """One setting of the tube, and how long it fires.

    Parameters
    ----------
    voltage_kv, current_ua, duration_s : float
    filter : str
        As the instrument names it, or empty for none.
    """

    voltage_kv: float
    current_ua: float
    duration_s: float
    filter: str = ""

    def __str__(self) -> str:
        return f"{self.voltage_kv:g} kV, {self.current_ua:g} µA" + (f", {self.filter}" if self.filter else "")


@dataclass(frozen=True, eq=False)
class XrfScan:
    """Counts in channels whose centres are `offset_kev + index * gain_kev`. None means not recorded."""

    sensor: ClassVar[Sensor] = "xrf"

    counts: Array
    offset_kev: float
    gain_kev: float
    live_time_s: float
    real_time_s: float | None = None
    voltage_kv: float | None = None
    current_ua: float | None = None
    filter: str | None = None
    detector_c: float | None = None
    instrument: str = ""
    as_reported: tuple[tuple[str, float], ...] = ()  # figures whose unit or meaning the vendor leaves open

    @property
    def energies_kev(self) -> Array:
        return self.offset_kev + self.gain_kev * np.arange(len(self.counts))


@dataclass(frozen=True)
class Detector:
    """One spectrometer's share of a vis-NIR scan's pixels."""

    pixels: int
    exposure_s: float
    saturation_counts: float | None = None
    linearity: tuple[float, ...] = ()  # true counts = x / polynomial(x), constant first, x above the dark
    needs_dark: bool = True
    drift_counts: float = 0.0  # from masked pixels; its rise since the dark is taken off the signal
    offset_counts: float = 0.0  # taken off the signal
    drift_sign: int = 1  # on a dark: -1 if this unit's darks fall as its drift rises, so that both are added


@dataclass(frozen=True, eq=False)
class VisNirScan:
    """Replicate frames, (frames, pixels), on rising wavelengths.

    A scan with no detectors came from a file, and its `counts` are already reflectance.
    """

    sensor: ClassVar[Sensor] = "visnir"

    counts: Array
    wavelengths_nm: Array
    detectors: tuple[Detector, ...] = ()
    instrument: str = ""
    alarms: tuple[str, ...] = ()  # what the instrument itself reported, such as "saturated"
    settings: tuple[int, ...] = ()  # exposures and gains in the instrument's own terms, for `restore`

    def detector_pixels(self) -> list[tuple[Detector, slice]]:
        ends = accumulate(detector.pixels for detector in self.detectors)
        return [(detector, slice(end - detector.pixels, end)) for detector, end in zip(self.detectors, ends)]


@dataclass(frozen=True, eq=False)
class Reference:
    """The dark and the white that turn counts at the same exposure into reflectance."""

    dark: VisNirScan
    white: VisNirScan
    disc_reflectance: Array | None = None  # certified, at each pixel; None means 1


@dataclass(frozen=True)
class Fix:
    """A position from a GNSS receiver. `quality` is NMEA's: 1 plain, 2 differential, 4 RTK, 5 float RTK."""

    lat_deg: float
    lon_deg: float
    time: datetime | None = None
    quality: int = 1
    speed_m_s: float | None = None
    course_deg: float | None = None


Scan = XrfScan | VisNirScan
