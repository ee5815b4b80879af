"""Everything that measuring needs, wired together from the configuration: instruments, store and models."""

from collections import Counter
from typing import Any, get_args

import msgspec

from soilfuse_calibration.model_info import Preparation
from soilfuse_daemon.acquisition.connection import Connection
from soilfuse_daemon.acquisition.dialogue import Dialogue
from soilfuse_daemon.acquisition.track import Track
from soilfuse_daemon.acquisition.whites import Renewal, Whites
from soilfuse_daemon.acquisition.xrays import Xrays
from soilfuse_daemon.board import Board
from soilfuse_daemon.config import Config
from soilfuse_daemon.messages import Kind, Mode
from soilfuse_daemon.models import Models
from soilfuse_daemon.predictor import Predictor
from soilfuse_daemon.results import Results, in_batches
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement, Selection
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.files.folder import FolderSettings
from soilfuse_drivers.instruments import VisNirInstrument, XrfInstrument
from soilfuse_drivers.scans import Array, Beam, Fix, Sensor

LOW_DISK_BYTES, FULL_DISK_BYTES = 1_000_000_000, 20_000_000
DISK_FULL = "The disk is full, so measuring is paused. Make a backup, then free room with `soilfuse prune`."


class Rig:
    def __init__(self, config: Config, store: Store, clock: Clock, board: Board) -> None:
        self.config, self.store, self.clock, self.board = config, store, clock, board
        self.standing_flags: list[str] = []  # what the demo says of every measurement
        # For commands that work on the store alone.
        for key, value in {
            "station": config.station,
            "beams": msgspec.json.encode(config.procedure.beams).decode(),
        }.items():
            if store.setting(key) != value:
                store.set(key, value)
        self.results = Results(store)
        self.track = Track(config.gnss, clock, board)
        self.models = Models(config, board, self._check_model, self.results.keep_model)
        self.spectra: dict[str, tuple[Array, Array]] = {}  # the newest of each sensor, for the page
        self.xrays: Xrays | None = None
        self.visnir: Connection[VisNirInstrument] | None = None
        self.whites: Whites | None = None
        xrf, visnir = config.xrf, config.visnir
        if xrf and not isinstance(xrf, FolderSettings):
            self.xrays = Xrays(
                lambda: xrf.connect(clock), lambda found: self._check_xrf(found, self.models["station"]), store, board
            )
        if visnir and not isinstance(visnir, FolderSettings):
            self.visnir = Connection(lambda: visnir.connect(clock), self._check_visnir, board)
            self.whites = Whites(config.white, self.visnir, store, clock)
        self.connections: dict[Sensor, Connection[Any]] = {"visnir": self.visnir} if self.visnir else {}
        if self.xrays:
            self.connections["xrf"] = self.xrays.connection
        # The time of the last trusted measurement. A clock that is behind it is wrong.
        self._not_before: str = (
            store.value(
                "SELECT time FROM measurements WHERE NOT instr(flags, 'clock_unsure') ORDER BY number DESC LIMIT 1"
            )
            or ""
        )

    @property
    def job(self) -> str:
        return self.store.setting("job", "default")

    def instrument_names(self) -> dict[Sensor, str]:
        """Empty for one that is not connected."""
        return {sensor: getattr(connection.instrument, "name", "") for sensor, connection in self.connections.items()}

    def beams(self, predictor: Predictor) -> list[Beam]:
        return predictor.beams(self.config.procedure)

    def preparation(self, mode: Mode) -> Preparation:
        return self.config.survey.preparation if mode == "moving" else self.config.procedure.preparation

    def has_room(self) -> bool:
        return self.store.free_bytes() > FULL_DISK_BYTES

    def new_measurement(
        self,
        sample: str,
        kind: Kind,
        mode: Mode,
        fix: Fix | None = None,
        moment_s: float | None = None,
        job: str | None = None,
    ) -> Measurement:
        """Not yet stored. A sample with a waypoint or a bag's place lies there, wherever it is measured."""
        time, trusted = self.track.time_at(self.clock.monotonic() if moment_s is None else moment_s, self._not_before)
        flags = ["clock_unsure"] * (not trusted) + self.standing_flags
        measurement = Measurement(
            job or self.job, sample, kind, mode, time, self.preparation(mode), flags=" ".join(flags)
        )
        if place := sample and kind == "soil" and self.store.places.find(measurement.job, sample):
            measurement.lat, measurement.lon = place
        elif fix:
            measurement.lat, measurement.lon = round(fix.lat_deg, 8), round(fix.lon_deg, 8)
            measurement.fix_quality, measurement.speed_m_s = fix.quality, fix.speed_m_s and round(fix.speed_m_s, 2)
        return measurement

    def set_library_field(self, job: str, field: str) -> int:
        """Says which of the library's fields a job is. Returns how many of its results that has revised."""
        areas = [area for mode in get_args(Mode) if (area := self.models[mode].area) and area.fields]
        if field and areas and not any(field in area.fields for area in areas):
            areas[0].check_field(field)
        if field == (self.results.library_field(job) or ""):
            return 0
        self.store.set(f"library field of {job}", field)
        revised = 0
        for batch in in_batches(self.store.measurements.numbers(Selection(job))):
            with self.store.transaction():
                for measurement in map(self.store.measurements.get, batch):
                    revised += self.results.reconsider_field(measurement, self.models[measurement.mode])
        return revised

    def take_white(self, dialogue: Dialogue, new_lamp: bool = False) -> None:
        if self.whites and (
            renewal := self.whites.take(dialogue, lambda: self.track.time_at(self.clock.monotonic())[0], new_lamp)
        ):
            dialogue.show("Correcting earlier results")
            reached = self._correct(renewal)
            if reached[True]:
                dialogue.tell(f"{reached[True]} results were corrected between this white and the last.")
            if reached[False]:
                dialogue.tell(
                    f"{reached[False]} results cannot be corrected, because the lamp may have been off since."
                )
        self.board.changed()

    def _correct(self, renewal: Renewal) -> Counter[bool]:
        """Revises what was measured on an overdue white, and after a large drift all since the last white.

        Counts the results by whether they could be corrected.
        """
        scans, measurements = self.store.scans, self.store.measurements
        drifted = renewal.drift > self.config.white.drift_limit and (
            renewal.interval_s is not None or renewal.drift > 0.25
        )
        numbers = scans.measured_against(renewal.old, "" if drifted else "reference_due")
        reached = Counter[bool]()
        for batch in in_batches(numbers):
            with self.store.transaction():
                for measurement in map(measurements.get, batch):
                    is_reached = scans.bracket(
                        measurement.number, renewal.old, renewal.new, renewal.interval_s, renewal.first_scan
                    )
                    reached[is_reached] += 1
                    if not is_reached and "reference_due" in measurement.flags:
                        measurements.set_flag(measurement.number, "reference_missed")
                    measurements.set_flag(measurement.number, "reference_due", present=False)
                    measurements.set_flag(measurement.number, "white_drift", present=drifted)
                    if measurement.stage == "done":
                        self.results.reissue(measurement, self.models[measurement.mode])
            self.board.changed()
        return reached

    def _check_model(self, mode: Mode, predictor: Predictor) -> None:
        if self.visnir and (spectrometer := self.visnir.instrument):
            predictor.check_wavelengths(spectrometer.wavelengths_nm, spectrometer.name)
        if mode == "station" and self.xrays and (xrf := self.xrays.connection.instrument):
            self._check_xrf(xrf, predictor)

    def _check_xrf(self, instrument: XrfInstrument, predictor: Predictor) -> None:
        for beam in self.beams(predictor):
            instrument.check(beam)

    def _check_visnir(self, instrument: VisNirInstrument) -> None:
        for predictor in (self.models["station"], self.models["moving"]):
            predictor.check_wavelengths(instrument.wavelengths_nm, instrument.name)
