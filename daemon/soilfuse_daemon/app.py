"""Builds the station's parts, starts its threads, and stops them. Nothing else does any of these."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_daemon.acquisition.automatic_white import AutomaticWhite
from soilfuse_daemon.acquisition.folders.intake import FileIntake
from soilfuse_daemon.acquisition.folders.waiting import WaitingSamples
from soilfuse_daemon.acquisition.folders.watcher import FolderWatcher
from soilfuse_daemon.acquisition.moving.bags import Bags
from soilfuse_daemon.acquisition.moving.survey import Survey
from soilfuse_daemon.acquisition.new_measurements import NewMeasurements
from soilfuse_daemon.acquisition.stationary.checks import ScheduledChecks
from soilfuse_daemon.acquisition.stationary.measuring import Measuring
from soilfuse_daemon.acquisition.stationary.replicate import end_interrupted
from soilfuse_daemon.commands.administration import AdministrationCommands
from soilfuse_daemon.commands.corrections import CorrectionCommands
from soilfuse_daemon.commands.dispatch import Dispatcher
from soilfuse_daemon.commands.samples import SampleFinder
from soilfuse_daemon.commands.scanning import ScanningCommands
from soilfuse_daemon.commands.status import StatusReport
from soilfuse_daemon.commands.voiding import VoidingCommands
from soilfuse_daemon.core.config import Config
from soilfuse_daemon.core.errors import DamagedStoreError, DiskFullError, StoreError
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.messages import Mode
from soilfuse_daemon.core.turns import Turns
from soilfuse_daemon.core.watchdog import Watchdog
from soilfuse_daemon.core.workers import Workers
from soilfuse_daemon.instruments.attached import Instruments
from soilfuse_daemon.interfaces.control.server import ControlServer
from soilfuse_daemon.interfaces.port import StationPort
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.prediction.resolver import Resolver
from soilfuse_daemon.prediction.shift_watch import warn_of_a_shift
from soilfuse_daemon.prediction.stored_models import StoredModels
from soilfuse_daemon.store import LOW_DISK_BYTES, Store
from soilfuse_daemon.store.database import FILE_NAME
from soilfuse_daemon.store.lock import exclusive
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InstrumentError

_POLL_S = 2.0
_LOW_DISK = "Less than 1 GB of the disk is free. Make a backup, then free some room (`soilfuse prune`)."


class Station:
    """Each part is handed the others that it uses. None is handed the station."""

    def __init__(self, config: Config, store: Store, clock: Clock, standing_flags: Iterable[Flag] = ()) -> None:
        self.config, self.store, self.clock = config, store, clock
        self.page_link: str | None = None
        self.events = events = Events()
        self.watchdog = watchdog = Watchdog()
        self.workers = Workers(events, watchdog)
        self.turns = turns = Turns(events)
        with suppress(DiskFullError):  # for commands that work on the store alone
            store.settings.station, store.settings.beams = config.station, config.procedure.beams

        self.models = models = InstalledModels(config, events, store.models)
        self.resolver = resolver = Resolver(store, StoredModels(store, lambda mode: models[mode]), events.changed)
        self.instruments = instruments = Instruments(config, store, clock, models, events, watchdog)

        checker = resolver.checker
        new = NewMeasurements(config, store, clock, instruments.track, models, standing_flags)
        self._waiting = waiting = WaitingSamples(config, store, models, checker)
        self._checks = checks = ScheduledChecks(config, store, models)
        self._automatic_white = AutomaticWhite(instruments, turns, clock, events)
        intake = FileIntake(config, store, models, checker, new, waiting, events)
        self.folders = FolderWatcher(config.folders, intake, store.has_room, clock, events)
        measuring = Measuring(config, store, instruments, models, checker, checks, new, waiting, turns, watchdog)
        self.survey = survey = Survey(config.survey, store, instruments, models, resolver, new, clock, events)
        bags = Bags(config.survey.bag_radius_m, store, instruments.track, survey)
        turns.before_each_command.append(survey.flush)

        self.status = StatusReport(config, store, events, turns, instruments, models, checks, survey, waiting)
        finder = SampleFinder(store, turns)
        handlers = {
            **ScanningCommands(
                config, store.settings, turns, instruments, measuring, survey, bags, resolver
            ).handlers(),
            **VoidingCommands(store, finder, resolver).handlers(),
            **CorrectionCommands(store, finder, resolver, waiting.finish).handlers(),
            **AdministrationCommands(store, turns, models, self.status, resolver).handlers(),
        }
        self.commands = Dispatcher(handlers, lambda: instruments.xrays_may_be_on, events)

    def start(self) -> None:
        """Raises an InputError if an instrument answers and cannot serve the model or the procedure."""
        workers, instruments = self.workers, self.instruments
        for connection in reversed(instruments.connections.values()):  # the tube first, in case it is on
            with suppress(InstrumentError), connection.use():
                pass
        with suppress(DiskFullError):
            self._finish_what_was_left()
        for name, connection in instruments.connections.items():
            workers.repeat(name, connection.keep, _POLL_S)
        if self.config.gnss:
            workers.repeat("gnss", instruments.track.listen, finish=instruments.track.close)
        if instruments.visnir:
            workers.repeat("frames", self._read_frame)
            workers.repeat("survey", self._record_windows)
        workers.repeat("resolver", self._resolve)
        workers.repeat("upkeep", self._keep_up, 1.0)

    def open_interfaces(self, stack: ExitStack) -> None:
        """The libraries of an interface that is turned off are never loaded."""
        port = StationPort(self.commands, self.status, self.store, self.events, self.workers)
        control = ControlServer(self.commands, self.store.folder)
        self.workers.repeat("control", control.handle_request, finish=control.close)
        if self.config.mqtt:
            from soilfuse_daemon.interfaces.mqtt.publisher import Publisher

            publisher = Publisher(port, self.config.station, self.config.mqtt, self.instruments.track.time_now)
            self.workers.repeat("publisher", publisher.step, finish=publisher.leave)
        if self.config.web.enabled:
            from soilfuse_daemon.interfaces.web.server import PageServer

            page = PageServer(port, self.config.web, lambda link: setattr(self, "page_link", link))
            self.workers.run("page", page.serve)
            stack.callback(page.stop)

    def stop(self) -> None:
        """Ends any scan, which turns the beam off, and stores what the survey still holds."""
        self.workers.stopping.set()
        with self.turns.closed(), suppress(StoreError):
            self.survey.flush()
        self.workers.stop()
        for connection in self.instruments.connections.values():
            connection.close()

    def _finish_what_was_left(self) -> None:
        end_interrupted(self.store, {mode: self.models[mode].model_id for mode in get_args(Mode)})
        self._waiting.settle_all()
        self._checks.lift_failures_that_cannot_be_checked()
        self.resolver.resolve_some()

    def _read_frame(self) -> None:
        was_read = False
        if self.survey.running and not self.turns.dialogue:
            with self.turns.instruments:
                if not (was_read := self.survey.read_frame()):
                    self.survey.close_window()
        if not was_read:
            self.workers.stopping.wait(0.02 if self.survey.running else 0.5)

    def _record_windows(self) -> None:
        if self.survey.running:
            self.survey.record()
        else:
            self.workers.stopping.wait(0.5)

    def _resolve(self) -> None:
        """Whatever nobody is waiting for: a command and the survey resolve their own at once."""
        if not self.resolver.resolve_some():
            self.workers.stopping.wait(0.5)

    def _keep_up(self) -> None:
        self.models.reload_changed()
        self.store.keep_ballast()
        self.events.warn("disk_low", _LOW_DISK if self.store.free_bytes() < LOW_DISK_BYTES else None)
        warn_of_a_shift(self.store, self.models, self.events)
        if self.config.folders and self.turns.instruments.acquire(timeout=0 if self.turns.dialogue else 1):
            try:
                self._waiting.settle()
                self.folders.look()
            finally:
                self.turns.instruments.release()
            self.resolver.resolve_some()
        self._automatic_white.take_if_due()


@contextmanager
def running(config: Config, clock: Clock, standing_flags: Iterable[Flag] = ()) -> Iterator[Station]:
    """A started station, with its terminal link, publisher and page. Leaving the block stops it."""
    with ExitStack() as stack:
        stack.enter_context(exclusive(Path(config.state)))
        store, set_aside = _open_store(Path(config.state))
        stack.enter_context(store).prove_writable()
        station = Station(config, store, clock, standing_flags)
        stack.callback(station.stop)
        station.events.warn("store", set_aside)
        station.start()
        station.open_interfaces(stack)
        yield station


def _open_store(folder: Path) -> tuple[Store, str | None]:
    """A damaged store is set aside and a new one begun, so that a crew far from help can still work."""
    try:
        return Store(folder, create=True), None
    except DamagedStoreError:
        kept = folder / f"damaged-{datetime.now(UTC):%Y%m%dT%H%M%S}-{os.getpid()}"
        kept.mkdir()
        for path in folder.glob(f"{FILE_NAME}*"):
            path.rename(kept / path.name)
        return Store(folder, create=True), f"The store was damaged. It is kept in {kept}, and a new one has begun."
