"""Commands about the station itself: its status, its job, its models and its outbox."""

from dataclasses import dataclass
from typing import get_args

from soilfuse_daemon.commands import arguments
from soilfuse_daemon.commands.dispatch import Handlers, Reply
from soilfuse_daemon.commands.status import StatusReport
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.messages import Mode
from soilfuse_daemon.core.names import checked_name
from soilfuse_daemon.core.turns import Turns
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.prediction.resolver import Resolver
from soilfuse_daemon.store import Store
from soilfuse_drivers.errors import InputError


@dataclass
class AdministrationCommands:
    store: Store
    turns: Turns
    models: InstalledModels
    report: StatusReport
    resolver: Resolver

    def handlers(self) -> Handlers:
        return {
            arguments.Status: self.status,
            arguments.Job: self.job,
            arguments.Replay: self.replay,
            arguments.InstallModel: self.install_model,
        }

    def status(self, command: arguments.Status, dialogue: Dialogue) -> Reply:
        return Reply(data={"state": self.report.state(), "info": self.report.info()})

    def job(self, command: arguments.Job, dialogue: Dialogue) -> Reply:
        store, name = self.store, checked_name(command.name, "job name")
        with self.turns.occupied(dialogue):
            if self.report.survey.running and name != store.settings.job:
                raise InputError(
                    f"The survey of job {store.settings.job} is running, and would run on into job {name}. "
                    "End it first with `soilfuse survey stop`."
                )
            last_seq = store.outbox.last_seq(store.settings.stream)
            if command.library_field is not None:
                self._check_library_field(command.library_field)
                store.jobs.set_library_field(name, command.library_field or None)
                self.resolver.resolve_all()
            revised = store.outbox.last_seq(store.settings.stream) - last_seq
            store.settings.job = name
        message = f"The job is {name}."
        if field := store.jobs.library_field(name):
            message += f" Its soil is taken to be from the library's field {field}."
        if revised:
            message += f" {revised} results are revised."
        return Reply(message)

    def replay(self, command: arguments.Replay, dialogue: Dialogue) -> Reply:
        count = self.store.outbox.replay(command.stream or self.store.settings.stream, command.seq)
        return Reply(f"{count} messages will be sent again.", {"count": count})

    def install_model(self, command: arguments.InstallModel, dialogue: Dialogue) -> Reply:
        predictor = self.models.install(command.mode, command.content, command.name)
        message = f"The {command.mode} model is now {predictor.model_id}. To apply it to stored scans, repredict them."
        return Reply(message, predictor.summary())

    def _check_library_field(self, field: str) -> None:
        areas = [area for mode in get_args(Mode) if (area := self.models[mode].area) and area.fields]
        if field and areas and not any(field in area.fields for area in areas):
            areas[0].check_field(field)
