"""Taking the white when it falls due, on a station whose disc and shutter move by themselves."""

from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.turns import Turns
from soilfuse_daemon.instruments.attached import Instruments
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InstrumentError, ScanRefusedError

_RETRY_S = 60.0


class AutomaticWhite:
    def __init__(self, instruments: Instruments, turns: Turns, clock: Clock, events: Events) -> None:
        self._instruments, self._turns, self._clock, self._events = instruments, turns, clock, events
        self._not_before_s = 0.0

    def take_if_due(self) -> None:
        whites = self._instruments.whites
        if not (whites and whites.is_automatic and self._instruments.white_is_due()):
            return
        if self._turns.dialogue or self._clock.monotonic() < self._not_before_s:
            return
        try:
            with self._turns.occupied(dialogue := Dialogue()):
                whites.take(dialogue)
            self._events.warn("white", None)
        except (ScanRefusedError, InstrumentError) as error:
            self._not_before_s = self._clock.monotonic() + _RETRY_S
            self._events.warn("white", f"The automatic white failed. {error}")
