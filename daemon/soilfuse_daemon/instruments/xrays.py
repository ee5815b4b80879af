"""The one way to the tube. Every exposure ends with the beam turned off and checked.

The store is marked before each exposure and cleared after that check, so a crash in between is known at the
next start. While the mark stands, X-rays may be on and no scan starts.
"""

import threading
from collections.abc import Callable
from contextlib import suppress

from soilfuse_daemon.core.errors import StoreError
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.messages import XrayState
from soilfuse_daemon.core.watchdog import Watchdog
from soilfuse_daemon.instruments.connection import Connection
from soilfuse_daemon.store.settings import Settings
from soilfuse_drivers.errors import InputError, ScanRefusedError
from soilfuse_drivers.instruments import Enough, XrfInstrument
from soilfuse_drivers.scans import Beam, XrfScan

MAY_BE_ON = (
    "X-RAYS MAY BE ON. Keep away from the window. Reconnect the XRF, or switch it off and then confirm that "
    "(`soilfuse xrays-off`)."
)
_MARGIN_S = 120.0


class Xrays:
    def __init__(
        self,
        connect: Callable[[], XrfInstrument],
        check: Callable[[XrfInstrument], None],
        settings: Settings,
        events: Events,
        watchdog: Watchdog,
    ) -> None:
        self._settings, self._events, self._watchdog, self._check = settings, events, watchdog, check
        self.state: XrayState = "may_be_on" if settings.xrays_may_be_on else "off"
        self.connection = Connection(connect, self._on_open, events, self._on_close)

    def scan[T](self, beam: Beam, enough: Enough, stop: threading.Event, keep: Callable[[XrfScan], T]) -> T:
        """`keep` stores the scan. It runs once the beam is off, and also if that could not be confirmed."""
        scans: list[XrfScan] = []
        try:
            self._expose(lambda instrument: scans.append(instrument.expose(beam, enough, stop)), beam.duration_s)
        finally:
            kept = [keep(scan) for scan in scans]
        return kept[0]

    def maintain(self, stop: threading.Event) -> None:
        self._expose(lambda instrument: instrument.maintain(stop), 3600)

    def turn_off(self) -> None:
        """Also ends a scan that was started on the instrument itself."""
        if self.connection.instrument or self.state != "off":
            with self.connection.use() as instrument:
                self._turn_off(instrument, in_any_case=True)

    def shown(self) -> XrayState:
        instrument = self.connection.instrument
        return "on" if self.state == "off" and instrument and instrument.reports_beam() else self.state

    def confirm_off(self) -> None:
        """The operator's word that the instrument is switched off."""
        if self.state == "on":
            raise InputError("A scan is running. Stop it first.")
        self._set("off")

    def _expose(self, fire: Callable[[XrfInstrument], None], seconds: float) -> None:
        try:
            with self.connection.use() as instrument, self._watchdog.within(1.1 * seconds + _MARGIN_S):
                if self.state != "off":
                    raise ScanRefusedError(MAY_BE_ON)
                self._settings.xrays_may_be_on = True
                self._set("on")
                try:
                    fire(instrument)
                finally:
                    self._turn_off(instrument)
        finally:
            if self.state == "may_be_on":
                self.connection.keep()  # a new link may reach a tube that the old one cannot

    def _on_open(self, instrument: XrfInstrument) -> None:
        if self.state != "off":
            self._turn_off(instrument)
        self._check(instrument)

    def _on_close(self, instrument: XrfInstrument) -> None:
        if self.state == "off" and instrument.reports_beam():
            self._set("may_be_on")
            with suppress(StoreError):
                self._settings.xrays_may_be_on = True

    def _turn_off(self, instrument: XrfInstrument, in_any_case: bool = False) -> None:
        try:
            instrument.ensure_off(in_any_case)
        except BaseException:
            self._set("may_be_on")
            raise
        self._set("off")

    def _set(self, state: XrayState) -> None:
        self.state = state
        self._events.changed()
        if state == "off":
            with suppress(StoreError):  # a mark that is left only costs one more check
                self._settings.xrays_may_be_on = False
