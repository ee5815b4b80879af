"""A measurement as it begins: its job, its time, its fix and its model."""

from collections.abc import Iterable
from dataclasses import replace

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_daemon.core.config import Config
from soilfuse_daemon.core.messages import Kind, Mode
from soilfuse_daemon.instruments.track import Track
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.scans import Fix


class NewMeasurements:
    """`standing_flags` are what the demo says of every one."""

    def __init__(
        self,
        config: Config,
        store: Store,
        clock: Clock,
        track: Track,
        models: InstalledModels,
        standing_flags: Iterable[Flag] = (),
    ) -> None:
        self._config, self._settings, self._clock, self._track, self._models = (
            config,
            store.settings,
            clock,
            track,
            models,
        )
        self._standing_flags = frozenset(standing_flags)
        self._not_before = store.measurements.last_trusted_time()  # a clock that is behind this is wrong

    def make(
        self, sample: str, kind: Kind, mode: Mode, fix: Fix | None = None, moment_s: float | None = None
    ) -> Measurement:
        """Not yet stored."""
        time, trusted = self._track.time_at(self._clock.monotonic() if moment_s is None else moment_s, self._not_before)
        measurement = Measurement(
            job=self._settings.job,
            sample=sample,
            kind=kind,
            mode=mode,
            time=time,
            preparation=self._config.preparation(mode),
            flags=self._standing_flags if trusted else self._standing_flags | {Flag.CLOCK_UNSURE},
            model=self._models[mode].model_id,
        )
        if fix is None:
            return measurement
        return replace(
            measurement,
            lat=round(fix.lat_deg, 8),
            lon=round(fix.lon_deg, 8),
            fix_quality=fix.quality,
            speed_m_s=None if fix.speed_m_s is None else round(fix.speed_m_s, 2),
        )
