"""Trying every part of a station, without firing the tube."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

from serial.tools import list_ports

from soilfuse_daemon.core.config import Config
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.messages import Mode
from soilfuse_daemon.interfaces.control.client import NotRunningError, Request
from soilfuse_daemon.interfaces.mqtt.link import BrokerError, Link
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.prediction.predictor import Predictor
from soilfuse_daemon.store import LOW_DISK_BYTES, Store
from soilfuse_daemon.store.database import FILE_NAME
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InputError, InstrumentError
from soilfuse_drivers.files.folder import FolderSettings, files_in
from soilfuse_drivers.gnss.receiver import NOT_BEFORE, GnssReceiver
from soilfuse_drivers.transport.usb_link import LIBUSB, find_usb
from soilfuse_drivers.visnir import ocean_units
from soilfuse_drivers.xrf import amptek_packets

_FIX_S = 4.0


@dataclass(frozen=True)
class Finding:
    part: str
    passed: bool
    text: str


class _FailedError(Exception):
    pass


def examine(config: Config, clock: Clock) -> Iterator[Finding]:
    doctor = _Doctor(config, clock)
    trials: dict[str, Callable[[], str]] = {"attached": doctor.attached, "model": doctor.model}
    running = _running_status(Path(config.state))
    for name, trial in {"xrf": doctor.xrf, "visnir": doctor.visnir, "gnss": doctor.gnss}.items():
        if getattr(config, name):
            # A second link to an instrument could disturb a scan.
            trials[name] = partial(_as_the_station_sees, running, name) if running else trial
    for part, trial in (trials | {"broker": doctor.broker, "clock": doctor.clock, "disk": doctor.disk}).items():
        try:
            yield Finding(part, True, trial())
        except (InputError, InstrumentError, BrokerError, OSError, _FailedError) as error:
            yield Finding(part, False, str(error))


def _running_status(state: Path) -> dict[str, Any] | None:
    with suppress(NotRunningError), Request(state, "status", {}) as request:
        status: dict[str, Any] = list(request)[-1]["response"]["data"]
        return status
    return None


def _as_the_station_sees(status: dict[str, Any], name: str) -> str:
    for notice in status["state"]["waiting_for"] + status["state"]["warnings"]:
        if notice["code"] in (name, f"folder:{name}"):
            raise _FailedError(notice["text"])
    return f"The running station has {status['info']['instruments'].get(name)}."


class _Doctor:
    def __init__(self, config: Config, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self._predictors = dict.fromkeys(get_args(Mode), Predictor())
        self._has_gnss_time = False

    def attached(self) -> str:
        found = [f"serial port {port.device} ({port.description})" for port in list_ports.comports() if port.vid]
        backend = getattr(self._config.visnir, "usb_backend", None) or getattr(self._config.xrf, "usb_backend", LIBUSB)
        with suppress(InstrumentError):
            found += [
                f"Ocean spectrometer {device.idProduct:04X}"
                for vendor in ocean_units.VENDORS
                for device in find_usb(backend, vendor)
            ]
            found += [
                "Amptek detector or tube"
                for device in find_usb(backend, amptek_packets.VENDOR)
                if device.idProduct == amptek_packets.PRODUCT
            ]
        text = f"On USB: {', '.join(found) or 'nothing that soilfuse knows'}."
        if not (self._config.xrf or self._config.visnir):
            raise _FailedError(f"{text} station.toml sets up no instrument: uncomment [xrf] or [visnir] in it.")
        return text

    def model(self) -> str:
        models = InstalledModels(self._config, Events())
        self._predictors = {mode: models[mode] for mode in get_args(Mode)}
        texts = [
            f"{mode}: {model.id}, for {', '.join(model.names)}"
            for mode, each in self._predictors.items()
            if (model := each.model)
        ]
        return "; ".join(texts) + "." if texts else "There is none, so the station collects scans for a library."

    def xrf(self) -> str:
        if (settings := self._config.xrf) is None or isinstance(settings, FolderSettings):
            return _folder(settings)
        with closing(settings.connect(self._clock)) as instrument:
            beams = self._predictors["station"].beams(self._config.procedure)
            for beam in beams:
                instrument.check(beam)
            due = instrument.maintenance_due()
            return (
                f"{instrument.name} can run {'; '.join(map(str, beams))}. "
                f"Nothing was fired.{f' Its {due} is due.' * bool(due)}"
            )

    def visnir(self) -> str:
        if (settings := self._config.visnir) is None or isinstance(settings, FolderSettings):
            return _folder(settings)
        with closing(settings.connect(self._clock)) as instrument:
            wavelengths = instrument.read(1).wavelengths_nm
            for predictor in self._predictors.values():
                predictor.check_wavelengths(wavelengths, instrument.name)
            return f"{instrument.name} reads {wavelengths[0]:.0f}–{wavelengths[-1]:.0f} nm."

    def gnss(self) -> str:
        if self._config.gnss is None:
            return ""
        heard, deadline = False, time.monotonic() + _FIX_S
        with closing(GnssReceiver(self._config.gnss)) as receiver:
            while time.monotonic() < deadline:
                for fix, _ in receiver.read(0.5):
                    heard = True
                    if fix and fix.time:
                        self._has_gnss_time = True
                        return (
                            f"{receiver.name} has a fix of quality {fix.quality} at {fix.lat_deg:.6f}, "
                            f"{fix.lon_deg:.6f}."
                        )
        cause = (
            "has no fix. Give its antenna a clear sky"
            if heard
            else "sends no NMEA. Check the baud rate, and turn on GGA and RMC"
        )
        raise _FailedError(f"{receiver.name} {cause}.")

    def broker(self) -> str:
        if (settings := self._config.mqtt) is None:
            return "There is none, so results wait in the store."
        try:
            # Under the station's own client id, the broker would cut a running station off.
            link = Link(
                settings, f"{settings.client_id or 'soilfuse'}-doctor-{time.time_ns() % 10**6}", None, lambda _: None
            )
        except BrokerError as error:
            raise _FailedError(f"{error} Check [mqtt] in station.toml. The station measures without it.") from error
        topic, deadline = f"soilfuse/{self._config.station}/response/doctor", time.monotonic() + 5
        try:
            link.publish(topic, b'{"status":"ok"}')
            while not link.acknowledged and time.monotonic() < deadline:
                link.exchange(0.2)
        finally:
            link.close(politely=True)
        if not (link.acknowledged and link.acknowledged[0][1]):
            raise _FailedError(
                f"{link.name} does not accept {topic}. Give this user soilfuse/{self._config.station}/# in its ACL."
            )
        return f"{link.name} accepts this station's messages."

    def clock(self) -> str:
        now = self._clock.now()
        if self._clock.is_trusted() and now.date() >= NOT_BEFORE:
            return f"It is {now:%Y-%m-%d %H:%M} UTC."
        if self._has_gnss_time:
            return "The computer's clock is unsure, so results take GNSS time."
        raise _FailedError(
            f"It says {now:%Y-%m-%d %H:%M} UTC, with no battery clock or time server behind it, so results are flagged "
            "clock_unsure. Attach a GNSS receiver, a battery clock or a network."
        )

    def disk(self) -> str:
        state = Path(self._config.state)
        if (state / FILE_NAME).exists():
            with Store(state) as store:
                if problems := store.problems():
                    raise _FailedError(
                        f"The store is damaged: {problems[0]}. "
                        f"Export what opens, move {state} away, and restore a backup."
                    )
        folder = next(path for path in (state, *state.parents) if path.exists())
        if not os.access(folder, os.W_OK):
            raise _FailedError(f"{folder} cannot be written. Check its owner, and that the card is not read-only.")
        if (free := shutil.disk_usage(folder).free) < LOW_DISK_BYTES:
            raise _FailedError(f"Only {free / 1e6:.0f} MB is free. Make a backup, then run `soilfuse prune`.")
        return f"{free / 1e9:.1f} GB is free for {state}."


def _folder(settings: FolderSettings | None) -> str:
    if settings is None or not Path(settings.path).is_dir():
        raise _FailedError(
            f"The watched folder {settings and settings.path} does not exist. Create it, or correct its path."
        )
    return f"The watched folder {settings.path} holds {len(files_in(Path(settings.path)))} files."
