"""The running station: its threads, who has the instruments, and its state."""

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import get_args

from soilfuse_calibration.flags import advice
from soilfuse_daemon import __version__
from soilfuse_daemon.acquisition.dialogue import Dialogue
from soilfuse_daemon.acquisition.folders import Folders
from soilfuse_daemon.acquisition.measuring import CHECK_NAMES, Measuring
from soilfuse_daemon.acquisition.survey import Survey
from soilfuse_daemon.acquisition.xrays import MAY_BE_ON
from soilfuse_daemon.board import Board
from soilfuse_daemon.config import Config
from soilfuse_daemon.messages import Info, Mode, Notice, State
from soilfuse_daemon.rig import DISK_FULL, LOW_DISK_BYTES, Rig
from soilfuse_daemon.store import Store
from soilfuse_daemon.workers import Workers
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InstrumentError, ScanRefusedError

_POLL_S = 2.0
_WHITE_RETRY_S = 60.0


class Station:
    def __init__(self, config: Config, store: Store, clock: Clock) -> None:
        self.config, self.store, self.board = config, store, Board()
        self.instance = secrets.token_hex(4)
        self.workers = Workers(self.board)
        self.rig = Rig(config, store, clock, self.board)
        self.folders, self.survey = Folders(self.rig), Survey(self.rig)
        self.measuring = Measuring(self.rig, self.folders)
        self.dialogue: Dialogue | None = None
        self.page_link: str | None = None
        self._operator = threading.Lock()  # one command at a time
        self._bench = threading.Lock()  # the survey, the folders and that command take turns
        self._white_retry_s = 0.0

    def start(self) -> None:
        """Raises an InputError if an instrument answers and cannot serve the model or the procedure."""
        rig = self.rig
        for connection in reversed(rig.connections.values()):  # the tube first, in case it is on
            with suppress(InstrumentError), connection.use():
                pass
        if rig.has_room():
            self.measuring.conclude_interrupted()
        for name, connection in rig.connections.items():
            self.workers.repeat(name, connection.keep, _POLL_S)
        if self.config.gnss:
            self.workers.repeat("gnss", rig.track.listen, finish=rig.track.close)
        if rig.visnir:
            self.workers.repeat("frames", self._stream)
            self.workers.repeat("survey", self._record)
        self.workers.repeat("upkeep", self._upkeep, 1.0)

    def stop(self) -> None:
        """Ends any scan, which turns the beam off, and stores what the survey still holds."""
        self.workers.stopping.set()
        if dialogue := self.dialogue:
            dialogue.cancel()
        with self._operator, self._bench, suppress(sqlite3.OperationalError):
            self.survey.flush()
        self.workers.stop()
        for connection in self.rig.connections.values():
            connection.close()

    @contextmanager
    def occupied(self, dialogue: Dialogue) -> Iterator[None]:
        """Gives one command the instruments. A survey pauses meanwhile, since the probe sees discs and dishes."""
        if not self._operator.acquire(blocking=False):
            raise ScanRefusedError("The station is busy. Finish or stop what it is doing first.")
        try:
            dialogue.listeners.append(lambda *_: self.board.changed())
            self.dialogue = dialogue
            if self.workers.stopping.is_set():
                raise ScanRefusedError("The station is shutting down.")
            with self._bench:
                self.survey.flush()
                yield
        finally:
            self.dialogue = None
            self._operator.release()
            self.board.changed()

    def state(self) -> State:
        rig, dialogue, waiting_for = self.rig, self.dialogue, self._waiting_for()
        prompt = dialogue.prompt if dialogue else None
        backlog, held = self.store.outbox.counts()
        stream = self.store.setting("stream")
        warnings = self.board.warnings() + [Notice(flag, advice(flag)) for flag in self._mismatches()]
        if held:
            warnings.append(
                Notice(
                    "held", f"The broker refuses {held} results. Check its ACL and size limit; they are offered again."
                )
            )
        return State(
            station=self.config.station,
            instance=self.instance,
            state="waiting"
            if prompt
            else "measuring"
            if dialogue
            else "surveying"
            if self.survey.running
            else "waiting"
            if waiting_for
            else "ready",
            xrays=rig.xrays.shown() if rig.xrays else "off",
            job=rig.job,
            doing=dialogue.doing if dialogue else "",
            progress=dialogue.progress if dialogue else None,
            prompt=prompt,
            surveying=self.survey.running,
            waiting_for=waiting_for,
            warnings=warnings,
            waiting_samples=self.folders.waiting(),
            stream=stream,
            seq=self.store.outbox.last_seq(stream),
            backlog=backlog,
            held=held,
        )

    def info(self) -> Info:
        instruments: dict[str, str | None] = {
            sensor: name or None for sensor, name in self.rig.instrument_names().items()
        }
        instruments |= dict.fromkeys(self.config.folders, "watched folder")
        instruments |= {"gnss": self.rig.track.name} if self.config.gnss else {}
        modes = get_args(Mode) if self.config.visnir else ("station",)
        models = {mode: summary for mode in modes if (summary := self.rig.models[mode].summary())}
        return Info(station=self.config.station, version=__version__, instruments=instruments, models=models)

    def _mismatches(self) -> list[str]:
        if self.survey.running and not self.dialogue:
            return self.rig.models["moving"].mismatches(self.rig.preparation("moving"), {})
        return self.measuring.mismatches()

    def _waiting_for(self) -> list[Notice]:
        rig, notices = self.rig, []
        if rig.xrays and rig.xrays.state == "may_be_on":
            notices.append(Notice("xrays", MAY_BE_ON))
        if not (self.config.xrf or self.config.visnir):
            notices.append(
                Notice("instruments", "No instrument is set up. Uncomment one in station.toml, and restart.")
            )
        notices += [Notice(name, each.problem) for name, each in rig.connections.items() if not each.instrument]
        if not rig.has_room():
            notices.append(Notice("disk", DISK_FULL))
        if rig.visnir and rig.visnir.instrument and rig.whites and rig.whites.due():
            notices.append(
                Notice(
                    "reference",
                    "The white reference is due. Put the disc under the probe, and take it (`soilfuse reference`).",
                )
            )
        if rig.xrays and (xrf := rig.xrays.connection.instrument) and (due := xrf.maintenance_due()):
            notices.append(Notice("maintenance", f"The XRF's {due} is due. The next measurement asks for it first."))
        return notices + [
            Notice(kind, f"A {CHECK_NAMES[kind]} is due (`soilfuse {kind}`).") for kind in self.measuring.checks.due()
        ]

    def _stream(self) -> None:
        was_read = False
        if self.survey.running and not self.dialogue:
            with self._bench:
                if not (was_read := self.survey.read_frame()):
                    self.survey.close_window()
        if not was_read:
            self.workers.stopping.wait(0.02 if self.survey.running else 0.5)

    def _record(self) -> None:
        if self.survey.running:
            self.survey.record()
        else:
            self.workers.stopping.wait(0.5)

    def _upkeep(self) -> None:
        rig = self.rig
        rig.models.reload_changed()
        self.store.keep_ballast()
        low = self.store.free_bytes() < LOW_DISK_BYTES
        self.board.warn(
            "disk_low", "Less than 1 GB of the disk is free. Make a backup, then run `soilfuse prune`." if low else None
        )
        if self.config.folders and self._bench.acquire(timeout=0 if self.dialogue else 1):
            try:
                self.folders.look()
            finally:
                self._bench.release()
        if (
            rig.whites
            and rig.whites.is_automatic
            and rig.whites.due()
            and rig.visnir
            and rig.visnir.instrument
            and not self.dialogue
        ):
            self._take_automatic_white()

    def _take_automatic_white(self) -> None:
        if self.rig.clock.monotonic() < self._white_retry_s:
            return
        try:
            with self.occupied(dialogue := Dialogue()):
                self.rig.take_white(dialogue)
            self.board.warn("white", None)
        except (ScanRefusedError, InstrumentError) as error:
            self._white_retry_s = self.rig.clock.monotonic() + _WHITE_RETRY_S
            self.board.warn("white", f"The automatic white failed. {error}")
