"""What the station is doing or waiting for, and what it is made of."""

import secrets
from dataclasses import dataclass, field
from typing import get_args

from soilfuse_calibration.runtime.flags import advice
from soilfuse_daemon import __version__
from soilfuse_daemon.acquisition.folders.waiting import WaitingSamples
from soilfuse_daemon.acquisition.moving.survey import Survey
from soilfuse_daemon.acquisition.stationary.checks import CHECK_NAMES, ScheduledChecks
from soilfuse_daemon.core.config import Config
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.messages import Activity, Info, Mode, Notice, State, XrayState
from soilfuse_daemon.core.turns import Turns
from soilfuse_daemon.instruments.attached import Instruments
from soilfuse_daemon.instruments.xrays import MAY_BE_ON
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.store import DISK_FULL, Store

_NO_INSTRUMENT = "No instrument is set up. Add one to the station's settings (`station.toml`), and restart."
_WHITE_DUE = "The white reference is due. Put the disc under the probe, and take it (`soilfuse reference`)."


@dataclass
class StatusReport:
    """`instance` tells this run of the station from any other."""

    config: Config
    store: Store
    events: Events
    turns: Turns
    instruments: Instruments
    models: InstalledModels
    checks: ScheduledChecks
    survey: Survey
    waiting: WaitingSamples
    instance: str = field(default_factory=lambda: secrets.token_hex(4))

    def xrays(self) -> XrayState:
        return self.instruments.xrays.shown() if self.instruments.xrays else "off"

    def state(self) -> State:
        dialogue, waiting_for = self.turns.dialogue, self._waiting_for()
        prompt = dialogue.prompt if dialogue else None
        backlog, held = self.store.outbox.counts()
        stream = self.store.settings.stream
        warnings = self.events.warnings() + [Notice(flag, advice(flag)) for flag in self._mismatches(dialogue)]
        if held:
            text = f"The broker refuses {held} results. Check its ACL and size limit; they are offered again."
            warnings.append(Notice("held", text))
        return State(
            station=self.config.station,
            instance=self.instance,
            state="waiting" if prompt else self._activity(dialogue, waiting_for),
            xrays=self.xrays(),
            job=self.store.settings.job,
            doing=dialogue.doing if dialogue else "",
            progress=dialogue.progress if dialogue else None,
            prompt=prompt,
            surveying=self.survey.running,
            waiting_for=waiting_for,
            warnings=warnings,
            waiting_samples=self.waiting.newest(),
            stream=stream,
            seq=self.store.outbox.last_seq(stream),
            backlog=backlog,
            held=held,
        )

    def info(self) -> Info:
        names: dict[str, str | None] = {sensor: name or None for sensor, name in self.instruments.names().items()}
        names |= dict.fromkeys(self.config.folders, "watched folder")
        if self.config.gnss:
            names["gnss"] = self.instruments.track.name
        modes = get_args(Mode) if self.config.visnir else ("station",)
        models = {mode: summary for mode in modes if (summary := self.models[mode].summary())}
        return Info(station=self.config.station, version=__version__, instruments=names, models=models)

    def _activity(self, dialogue: Dialogue | None, waiting_for: list[Notice]) -> Activity:
        if dialogue:
            return "measuring"
        if self.survey.running:
            return "surveying"
        return "waiting" if waiting_for else "ready"

    def _mismatches(self, dialogue: Dialogue | None) -> list[str]:
        if self.survey.running and not dialogue:
            return self.models["moving"].mismatches(self.config.preparation("moving"), [])
        return self.models["station"].mismatches(self.config.preparation("station"), self.instruments.names().items())

    def _waiting_for(self) -> list[Notice]:
        instruments, notices = self.instruments, []
        if instruments.xrays_may_be_on:
            notices.append(Notice("xrays", MAY_BE_ON))
        if not (self.config.xrf or self.config.visnir):
            notices.append(Notice("instruments", _NO_INSTRUMENT))
        notices += [Notice(name, each.problem) for name, each in instruments.connections.items() if not each.instrument]
        if not self.store.has_room():
            notices.append(Notice("disk", DISK_FULL))
        if instruments.white_is_due():
            notices.append(Notice("reference", _WHITE_DUE))
        if (xrf := instruments.xrf) and (due := xrf.maintenance_due()):
            notices.append(Notice("maintenance", f"The XRF's {due} is due. The next measurement asks for it first."))
        notices += [Notice(kind, f"A {CHECK_NAMES[kind]} is due (`soilfuse {kind}`).") for kind in self.checks.due()]
        return notices
