"""The station's own instruments, as its configuration names them. Each is checked against the models in use."""

from typing import Any, get_args

from soilfuse_daemon.core.config import Config
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.messages import Mode
from soilfuse_daemon.core.watchdog import Watchdog
from soilfuse_daemon.instruments.connection import Connection
from soilfuse_daemon.instruments.track import Track
from soilfuse_daemon.instruments.whites import Whites
from soilfuse_daemon.instruments.xrays import Xrays
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.prediction.predictor import Predictor
from soilfuse_daemon.store import Store
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.instruments import VisNirInstrument, XrfInstrument
from soilfuse_drivers.scans import Array, Sensor


class Instruments:
    """A sensor that is absent, or that only saves files, is None. `spectra` has each one's newest, for the page."""

    def __init__(
        self, config: Config, store: Store, clock: Clock, models: InstalledModels, events: Events, watchdog: Watchdog
    ) -> None:
        self._procedure, self._models = config.procedure, models
        self.track = Track(config.gnss, clock, events)
        self.spectra: dict[Sensor, tuple[Array, Array]] = {}
        self.connections: dict[Sensor, Connection[Any]] = {}
        self.visnir: Connection[VisNirInstrument] | None = None
        self.whites: Whites | None = None
        self.xrays: Xrays | None = None
        if (visnir := config.visnir) and "visnir" not in config.folders:
            self.visnir = Connection(lambda: visnir.connect(clock), self._check_visnir, events)
            self.whites = Whites(config.white, self.visnir, store, clock, self.track)
            self.connections["visnir"] = self.visnir
        if (xrf := config.xrf) and "xrf" not in config.folders:
            self.xrays = Xrays(lambda: xrf.connect(clock), self._check_xrf, store.settings, events, watchdog)
            self.connections["xrf"] = self.xrays.connection
        models.checks.append(self._check_model)

    @property
    def xrf(self) -> XrfInstrument | None:
        """While it is connected. It is fired only through `xrays`."""
        return self.xrays.connection.instrument if self.xrays else None

    @property
    def xrays_may_be_on(self) -> bool:
        return self.xrays is not None and self.xrays.state == "may_be_on"

    def white_is_due(self) -> bool:
        """Only while the spectrometer is there to take it."""
        return bool(self.visnir and self.visnir.instrument and self.whites and self.whites.due())

    def names(self) -> dict[Sensor, str]:
        """Empty for one that is not connected."""
        return {sensor: getattr(connection.instrument, "name", "") for sensor, connection in self.connections.items()}

    def _check_model(self, mode: Mode, predictor: Predictor) -> None:
        if self.visnir and (spectrometer := self.visnir.instrument):
            predictor.check_wavelengths(spectrometer.wavelengths_nm, spectrometer.name)
        if mode == "station" and (xrf := self.xrf):
            self._check_xrf(xrf, predictor)

    def _check_xrf(self, instrument: XrfInstrument, predictor: Predictor | None = None) -> None:
        for beam in (predictor or self._models["station"]).beams(self._procedure):
            instrument.check(beam)

    def _check_visnir(self, instrument: VisNirInstrument) -> None:
        for mode in get_args(Mode):
            self._models[mode].check_wavelengths(instrument.wavelengths_nm, instrument.name)
