"""Commands that use the instruments, and those that stop them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from soilfuse_daemon.acquisition.moving.bags import Bags
from soilfuse_daemon.acquisition.moving.survey import Survey
from soilfuse_daemon.acquisition.stationary.measuring import Measuring
from soilfuse_daemon.commands import arguments
from soilfuse_daemon.commands.dispatch import Handlers, Reply
from soilfuse_daemon.core.config import Config
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.errors import StoreError
from soilfuse_daemon.core.names import checked_name
from soilfuse_daemon.core.turns import Turns
from soilfuse_daemon.instruments.attached import Instruments
from soilfuse_daemon.instruments.whites import Whites
from soilfuse_daemon.instruments.xrays import MAY_BE_ON
from soilfuse_daemon.prediction.resolver import Resolver
from soilfuse_daemon.store.settings import Settings
from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError


@dataclass
class ScanningCommands:
    config: Config
    settings: Settings
    turns: Turns
    instruments: Instruments
    measuring: Measuring
    survey: Survey
    bags: Bags
    resolver: Resolver

    def handlers(self) -> Handlers:
        return {
            arguments.Measure: self.measure,
            arguments.Blank: self.blank,
            arguments.Check: self.check,
            arguments.TakeReference: self.reference,
            arguments.RunSurvey: self.run_survey,
            arguments.Bag: self.bag,
            arguments.Answer: self.answer,
            arguments.Stop: self.stop,
            arguments.XraysOff: self.xrays_off,
        }

    def measure(self, command: arguments.Measure, dialogue: Dialogue) -> Reply:
        sample, in_place = checked_name(command.sample, "sample id"), command.in_place
        if in_place is None:
            in_place = self.config.procedure.in_place or self.survey.running
        with self._turn(dialogue):
            result = self.resolver.result(self.measuring.sample(dialogue, sample, in_place, command.full_time))
        return Reply(f"Sample {sample} {'is measured' if result else 'is stored, and waits for its files'}.", result)

    def blank(self, command: arguments.Blank, dialogue: Dialogue) -> Reply:
        with self._turn(dialogue):
            return Reply(data=self.resolver.result(self.measuring.check(dialogue, "blank")))

    def check(self, command: arguments.Check, dialogue: Dialogue) -> Reply:
        with self._turn(dialogue):
            return Reply(data=self.resolver.result(self.measuring.check(dialogue, "check")))

    def reference(self, command: arguments.TakeReference, dialogue: Dialogue) -> Reply:
        whites = self._ready_whites()
        with self._turn(dialogue):
            whites.take(dialogue, command.new_lamp)
        return Reply("The white reference is taken.")

    def run_survey(self, command: arguments.RunSurvey, dialogue: Dialogue) -> Reply:
        if not command.running:
            with self._turn(dialogue):
                self.survey.stop()
            return Reply("The survey is stopped.")
        whites = self._ready_whites()
        with self._turn(dialogue):
            if command.job not in (None, self.settings.job):
                raise InputError(f"The job is {self.settings.job} by now, and not {command.job}. Check it first.")
            if whites.due():
                whites.take(dialogue)
            self.survey.start()
        message = f"The survey of job {self.settings.job} is running."
        if self.config.gnss is None:
            message += " With no GNSS receiver set up (`[gnss] in station.toml`), it has no positions."
        return Reply(message)

    def bag(self, command: arguments.Bag, dialogue: Dialogue) -> Reply:
        sample = checked_name(command.sample, "bag id")
        points, has_fix = self.bags.mark(sample)
        self.resolver.resolve_all()
        message = f"Bag {sample} is tied to {points} of the survey's scans."
        if not has_fix:
            message += " There is no GNSS fix, so it has no position. Note where it is, and give it one later."
        return Reply(message)

    def answer(self, command: arguments.Answer, dialogue: Dialogue) -> Reply:
        (self.turns.dialogue or dialogue).answer(command.prompt, command.choice)
        return Reply()

    def stop(self, command: arguments.Stop, dialogue: Dialogue) -> Reply:
        if running := self.turns.dialogue:
            running.cancel()
        xrays = self.instruments.xrays
        if xrays and xrays.state != "on":  # the station's own scan turns itself off
            xrays.turn_off()
        message = "Stopping." if running else "No sample is being measured."
        if self.survey.running:
            message += " The survey goes on until you end it (`soilfuse survey stop`)."
        if xrays and not self.instruments.xrf:
            message += " The XRF is not connected, so this did not reach it."
        return Reply(message)

    def xrays_off(self, command: arguments.XraysOff, dialogue: Dialogue) -> Reply:
        if self.instruments.xrays:
            self.instruments.xrays.confirm_off()
        return Reply("X-rays are taken to be off.")

    @contextmanager
    def _turn(self, dialogue: Dialogue) -> Iterator[None]:
        """However the command ends, the results that it bears on are revised before it answers."""
        try:
            with self.turns.occupied(dialogue):
                yield
        finally:
            with suppress(StoreError):  # they stay stale, and the resolver's thread tries again
                self.resolver.resolve_all()

    def _ready_whites(self) -> Whites:
        visnir, whites = self.instruments.visnir, self.instruments.whites
        if visnir is None or whites is None:
            raise InputError(
                "The station drives no vis-NIR spectrometer. Set one up (`station.toml`); files need no white."
            )
        if self.instruments.xrays_may_be_on:
            raise ScanRefusedError(MAY_BE_ON)
        if not self.turns.dialogue and not visnir.is_ready():
            raise InstrumentError(visnir.problem)
        return whites
