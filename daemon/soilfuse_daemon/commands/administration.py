"""Commands about the station itself: its status, its job, its models and its outbox."""

from dataclasses import dataclass
from typing import get_args

from soilfuse_daemon.commands import arguments
from soilfuse_daemon.commands.dispatch import Handlers, Reply
from soilfuse_daemon.commands.jobs import change_job
from soilfuse_daemon.commands.status import StatusReport
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.messages import Mode
from soilfuse_daemon.core.names import checked_name
from soilfuse_daemon.core.turns import Turns
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.prediction.resolver import Resolver
from soilfuse_daemon.store import Store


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
        name = checked_name(command.name, "job name")
        areas = [area for mode in get_args(Mode) if (area := self.models[mode].area)]
        with self.turns.occupied(dialogue):
            is_surveying = self.report.survey.running
            return Reply(change_job(self.store, self.resolver, name, command.library_field, is_surveying, areas))

    def replay(self, command: arguments.Replay, dialogue: Dialogue) -> Reply:
        count = self.store.outbox.replay(command.stream or self.store.settings.stream, command.seq)
        return Reply(f"{count} messages will be sent again.", {"count": count})

    def install_model(self, command: arguments.InstallModel, dialogue: Dialogue) -> Reply:
        predictor = self.models.install(command.mode, command.content, command.name)
        message = f"The {command.mode} model is now {predictor.model_id}. To apply it to stored scans, repredict them."
        return Reply(message, predictor.summary())
