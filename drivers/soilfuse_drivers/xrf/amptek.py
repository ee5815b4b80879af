"""An Amptek X-123 or DP5 detector, on USB or a serial port, with a Mini-X2 tube on USB."""

import time
from contextlib import ExitStack
from threading import Event
from typing import Annotated

import numpy as np
from msgspec import Meta

from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError
from soilfuse_drivers.instruments import Enough, Settings, raise_if_stopped
from soilfuse_drivers.scans import Beam, XrfScan
from soilfuse_drivers.transport.links import SerialLink
from soilfuse_drivers.transport.usb_link import LIBUSB
from soilfuse_drivers.xray_lines import energy_scale
from soilfuse_drivers.xrf.amptek_packets import DETECTOR_STATUS, open_usb
from soilfuse_drivers.xrf.dp5 import OLDEST_FIRMWARE, Dp5
from soilfuse_drivers.xrf.guarded_tube import GuardedTube

_RAMP_S = 10.0
_POLL_S = 0.5
_AT_SET_POINT = 0.02  # the controller's own tolerance


class AmptekSettings(Settings, frozen=True, tag="amptek"):
    energy_lines: Annotated[tuple[tuple[float, float], ...], Meta(min_length=2)]  # known lines: channel, keV
    serial_port: str | None = None  # the detector's; without it, USB
    baud: int = 115200
    filter: str = ""  # what is fixed in front of the tube
    usb_backend: str = LIBUSB
    timeout_s: float = 1.5

    def __post_init__(self) -> None:
        energy_scale(self.energy_lines)

    def connect(self, clock: Clock) -> Amptek:
        return Amptek(self, clock)


class Amptek:
    def __init__(self, settings: AmptekSettings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._offset_kev, self._gain_kev = energy_scale(settings.energy_lines)
        with ExitStack() as opened:
            # The tube first: its guard turns it off, and holds its link before the detector is looked for.
            self._tube = GuardedTube(settings.usb_backend)
            opened.callback(self._tube.close)
            link = (
                SerialLink("The Amptek detector", settings.serial_port, settings.baud)
                if settings.serial_port
                else open_usb("The Amptek detector", DETECTOR_STATUS, settings.usb_backend, [self._tube.address])[0]
            )
            opened.callback(link.close)
            self._detector = Dp5(link, settings.timeout_s)
            self.name = f"Amptek DP5 {self._detector.status().serial} with Mini-X2 {self._tube.serial}"
            self.poll()
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def poll(self) -> None:
        self._warm_up = self._tube.warm_up_due()
        status = self._detector.status()
        if status.firmware < OLDEST_FIRMWARE:
            has, needs = ("{}.{:02}".format(*version) for version in (status.firmware, OLDEST_FIRMWARE))
            raise InstrumentError(
                f"{self.name} has firmware {has}, and soilfuse needs {needs} or later. "
                "Update the detector with Amptek's Firmware Manager."
            )
        if not status.configured:
            raise InstrumentError(
                f"{self.name} has no configuration. Send it the detector's own, with BOOT=ON, from Amptek's DppMCA."
            )

    def check(self, beam: Beam) -> None:
        self._tube.limits.check(beam, self.name)
        if beam.filter != self._settings.filter:
            raise InputError(
                f'The beam {beam} needs the filter "{beam.filter}", '
                f'and the settings (`station.toml`) say that "{self._settings.filter}" is fitted.'
            )

    def expose(self, beam: Beam, enough: Enough, stop: Event) -> XrfScan:
        self.check(beam)
        self.poll()
        self._detector.prepare(beam.duration_s)
        raise_if_stopped(stop)
        self._tube.start("fire", kv=beam.voltage_kv, ua=beam.current_ua, seconds=beam.duration_s * 1.05 + _RAMP_S)
        ramp_ends = time.monotonic() + _RAMP_S
        while not self._at_set_point(beam):
            if time.monotonic() > ramp_ends:
                raise ScanRefusedError(f"The Mini-X2 did not reach {beam}.")
            self._pause(stop)
        self._detector.start()
        while True:
            self._pause(stop)
            counts, status = self._detector.snapshot(lambda: self._stay_alert(stop))
            # Asked after the snapshot, so every count in it is known to have come with the beam on.
            if not self._at_set_point(beam):
                raise ScanRefusedError(f"The Mini-X2 fell away from {beam}.")
            scan = XrfScan(
                counts,
                self._offset_kev,
                self._gain_kev,
                status.live_time_s,
                status.accumulation_s,
                beam.voltage_kv,
                beam.current_ua,
                beam.filter,
                status.detector_c,
                self.name,
            )
            if enough(scan) or not status.counting:
                return scan

    def ensure_off(self, in_any_case: bool = False) -> None:
        self._tube.turn_off()

    def reports_beam(self) -> bool:
        return False  # nothing but this driver can fire it

    def maintenance_due(self) -> str | None:
        return f"{self._warm_up} warm-up" if self._warm_up else None

    def maintain(self, stop: Event) -> None:
        raise_if_stopped(stop)
        self._tube.start("warm_up")
        self._pause(stop)
        while self._tube.heartbeat().warming_up:
            self._pause(stop)
        self._tube.finish_warm_up()
        self.poll()

    def _at_set_point(self, beam: Beam) -> bool:
        tube = self._tube.heartbeat()
        wanted = [beam.voltage_kv, beam.current_ua]
        return tube.on and np.allclose([tube.voltage_kv, tube.current_ua], wanted, rtol=_AT_SET_POINT, atol=0.2)

    def _stay_alert(self, stop: Event) -> None:
        """A spectrum can take longer over RS-232 than the guard waits for a heartbeat."""
        raise_if_stopped(stop)
        self._tube.heartbeat()

    def _pause(self, stop: Event) -> None:
        self._clock.sleep(_POLL_S)
        raise_if_stopped(stop)
