"""The white reference: when it falls due, taking it, and refusing one that is not white."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from soilfuse_calibration.runtime.reflectance import saturated, signal, white_level, with_drift_sign
from soilfuse_daemon.core.config import WhiteSettings
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.instruments.connection import Connection
from soilfuse_daemon.instruments.track import Track
from soilfuse_daemon.instruments.white_correction import Renewal, record_renewal
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.scans import StoredWhite
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import ScanRefusedError
from soilfuse_drivers.instruments import VisNirInstrument
from soilfuse_drivers.scans import Array, Reference, VisNirScan
from soilfuse_drivers.visnir.control_line import ControlLines, Line

_FRAMES = 20
_DIMMEST = 0.8  # of the last white; even pale soil is darker
_MOST_TILT = 0.15  # soil is redder than any lamp's drift makes a white
_LEAST_SIGNAL = 0.1  # of full scale
_LEAST_CONTRAST = 25.0  # times a frame's noise
_MOST_FLICKER = 0.02


class WhiteRefusedError(ScanRefusedError):
    pass


class Whites:
    def __init__(
        self,
        settings: WhiteSettings,
        connection: Connection[VisNirInstrument],
        store: Store,
        clock: Clock,
        track: Track,
    ) -> None:
        self._settings, self._connection, self._store = settings, connection, store
        self._clock, self._track = clock, track
        self._id: int | None = None
        self._taken_s: float | None = None
        self._session = -1  # the link on which the exposure is that of `_id`
        self._first_scan = 0  # of that link
        self._is_suspect = False

    @property
    def is_automatic(self) -> bool:
        lines, instrument = self._settings.lines, self._connection.instrument
        return bool(lines and lines.reference and (lines.shutter or (instrument and instrument.has_shutter)))

    def due(self) -> bool:
        """Every so many minutes, and after a reconnect or a change of exposure."""
        age_s = self.age_s()
        return age_s is None or self._is_suspect or age_s > 60 * self._settings.every_minutes

    def age_s(self) -> float | None:
        """None if none has been taken on this link."""
        if self._session != self._connection.session or self._taken_s is None:
            return None
        return self._clock.monotonic() - self._taken_s

    def make_due(self) -> None:
        """A scan suggests that the light has changed, or that the white was not one."""
        self._is_suspect = True

    def current(self, instrument: VisNirInstrument) -> StoredWhite | None:
        """The white to measure against, due or not. After a reconnect, the last one's exposure is set again."""
        if self._session != self._connection.session:
            self._id, self._taken_s = self._store.scans.last_reference(instrument.name), None
            self._first_scan = self._store.scans.next_id()
            if self._id is None or not np.array_equal(
                self._store.scans.reference(self._id).white.wavelengths_nm, instrument.wavelengths_nm
            ):
                self._id = None
                return None
            instrument.restore(self._store.scans.reference(self._id).white.settings)
            self._session = self._connection.session
        if self._id is None:
            return None
        age_s = None if self._taken_s is None else self._clock.monotonic() - self._taken_s
        return StoredWhite(self._id, self._store.scans.reference(self._id), age_s)

    def take(self, dialogue: Dialogue, new_lamp: bool = False) -> None:
        """`new_lamp` accepts a white that is unlike the last."""
        lines = self._settings.lines
        if not (lines and lines.reference):
            dialogue.ask("white", "Put the clean white reference disc under the probe.")
        dialogue.show("Taking the white reference")
        with self._connection.use() as instrument:
            last = self.current(instrument)
            self._session = -1  # the exposure is about to change
            try:
                with self._asserted(lines.reference if lines else None):
                    instrument.optimise()
                    white, taken_s = instrument.read(_FRAMES), self._clock.monotonic()
                dark = with_drift_sign(self._dark(instrument, dialogue), self._store.scans.darks(instrument.name))
                reference = Reference(dark, white, self._disc(white.wavelengths_nm))
                drift = _judge(reference, None if new_lamp or last is None else last.reference)
                interval_s = None if self._taken_s is None or new_lamp else taken_s - self._taken_s
                first_scan = self._store.scans.next_id() if new_lamp else self._first_scan
                corrected = missed = 0
                with self._store.transaction():
                    new = self._store.scans.add_reference(reference, self._track.time_now()[0])
                    if last:
                        renewal = Renewal(last.id, new, interval_s, drift, first_scan)
                        corrected, missed = record_renewal(self._store, renewal, self._settings.drift_limit)
            except ScanRefusedError:
                if last:  # the old white still holds, for a survey that must go on
                    instrument.restore(last.reference.white.settings)
                    self._session = self._connection.session
                raise
            self._id, self._taken_s, self._session, self._is_suspect = new, taken_s, self._connection.session, False
        if corrected:
            dialogue.tell(f"{corrected} results were corrected between this white and the last.")
        if missed:
            dialogue.tell(f"{missed} results cannot be corrected, because the lamp may have been off since.")

    def _dark(self, instrument: VisNirInstrument, dialogue: Dialogue) -> VisNirScan:
        lines = self._settings.lines
        if lines and lines.shutter:
            with self._asserted(lines.shutter):
                return instrument.read(_FRAMES)
        if not instrument.has_shutter:
            dialogue.ask("dark", "For the dark, close the lamp's shutter or cover the probe.")
            dark = instrument.read(_FRAMES)
            dialogue.ask("light", "Open the shutter, or uncover the probe.")
            return dark
        instrument.set_shutter(closed=True)
        try:
            return instrument.read(_FRAMES)
        finally:
            instrument.set_shutter(closed=False)

    @contextmanager
    def _asserted(self, line: Line | None) -> Iterator[None]:
        if not (line and (settings := self._settings.lines)):
            yield
            return
        with closing(ControlLines(settings)) as lines:
            lines.set(line, True)
            self._clock.sleep(settings.settle_s)
            try:
                yield
            finally:
                lines.set(line, False)
                self._clock.sleep(settings.settle_s)

    def _disc(self, wavelengths_nm: Array) -> Array | None:
        certified = self._settings.disc_reflectance
        if isinstance(certified, tuple):
            return np.asarray(np.interp(wavelengths_nm, *np.array(sorted(certified)).T))
        return None if certified == 1 else np.full(len(wavelengths_nm), certified)


def _judge(reference: Reference, last: Reference | None) -> float:
    """Raises unless this is a sound white. Returns its drift since the last one, as a share."""
    white = reference.white
    if saturated(white).any():
        raise WhiteRefusedError(
            "The white is saturated at the shortest exposure. Dim the lamp, or move the probe back."
        )
    if white.alarms:
        raise WhiteRefusedError(
            f"The spectrometer reports an alarm ({', '.join(white.alarms)}). Let it cool, and try again."
        )
    frames = signal(white, reference.dark)
    for detector, pixels in white.detector_pixels():
        counts = frames[:, pixels] * detector.exposure_s
        peak, noise = np.quantile(counts.mean(axis=0), 0.98), np.median(counts.std(axis=0))
        if peak <= max(_LEAST_SIGNAL * (detector.saturation_counts or 0), _LEAST_CONTRAST * noise, 1):
            raise WhiteRefusedError(
                "The white is dark, or no brighter than the dark. Check the lamp, the fibre and the disc, and that the "
                "light was shut off for the dark."
            )
        if counts.mean(axis=1).std() > _MOST_FLICKER * counts.mean():
            raise WhiteRefusedError(
                "The white changed while it was read. Hold the disc still, and let the lamp warm up."
            )
    if last is None:
        return 0.0
    ratio = white_level(reference) / white_level(last)
    levels = np.array(
        [float(np.median(part)) for part in np.array_split(ratio[np.isfinite(ratio)], 8) if len(part)] or [0]
    )
    # A much brighter one cannot be soil; it shows that the last one was, and the drift will say so.
    if levels.min() < _DIMMEST or (np.ptp(levels) > _MOST_TILT and levels.max() < 1 / _DIMMEST):
        raise WhiteRefusedError(
            f"This is not the white: it gives {100 * levels.min():.0f} to {100 * levels.max():.0f} % of the last "
            "one's light. "
            "Clean the disc and put it under the probe. "
            "If the lamp or fibre has changed, take the white after a lamp change (`soilfuse reference --new-lamp`)."
        )
    return float(np.abs(levels - 1).max())
