"""Telling a changed instrument from strange soil, by which sensor rejects a run of samples."""

from collections import Counter
from collections.abc import Collection

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_drivers.scans import SENSOR_NAMES, Sensor

FEWEST_SAMPLES = 5
_NEARLY_ALL, _FEW = 0.8, 0.3
_OUT_OF_DOMAIN = (Flag.UNLIKE_LIBRARY, Flag.BEYOND_LIBRARY, Flag.COUNT_RATE)
_PARTS: dict[Sensor, str] = {
    "xrf": "its window, the cup's film and its beam",
    "visnir": "its white disc, lamp and window",
}


def rejecting_sensors(flags: Collection[str]) -> list[Sensor]:
    return [sensor for sensor in SENSOR_NAMES if any(flag.about(sensor) in flags for flag in _OUT_OF_DOMAIN)]


def changed_instrument_advice(sensor: Sensor) -> str:
    return (
        f"The {SENSOR_NAMES[sensor]} may have changed, or be another than the library's. Check {_PARTS[sensor]}. "
        "If the change is for good, move the model to it with a few standards (`soilfuse transfer`)."
    )


class RejectionTally:
    def __init__(self) -> None:
        self._scanned, self._rejected = Counter[Sensor](), Counter[Sensor]()

    def add(self, sensors: Collection[Sensor], flags: Collection[str]) -> None:
        self._scanned.update(sensors)
        self._rejected.update(rejecting_sensors(flags))

    def advice(self) -> str | None:
        """Strange soil is strange to the XRF only if it is to both sensors, but moisture upsets the vis-NIR alone."""
        shares = {sensor: self._rejected[sensor] / n for sensor, n in self._scanned.items() if n >= FEWEST_SAMPLES}
        for sensor, share in shares.items():
            others = [other for other in shares if other != sensor]
            if share < _NEARLY_ALL or any(shares[other] > _FEW for other in others):
                continue
            evidence = f"Nearly every soil is unlike the library to the {SENSOR_NAMES[sensor]}"
            if others:
                evidence += f", but not to the {SENSOR_NAMES[others[0]]}"
            if others and sensor == "xrf":
                return f"{evidence}. {changed_instrument_advice(sensor)}"
            return (
                f"{evidence}. The soil may be moist, or of another kind. Scan a dry library soil again. "
                "If that is rejected too, the cause is not the soil. "
                f"{changed_instrument_advice(sensor)}"
            )
        return None
