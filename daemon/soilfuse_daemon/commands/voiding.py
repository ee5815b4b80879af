"""Withdrawing a sample, a replicate, a bag or a run of survey points, and bringing it back."""

from dataclasses import dataclass

from soilfuse_daemon.commands import arguments
from soilfuse_daemon.commands.dispatch import Handlers, Reply
from soilfuse_daemon.commands.samples import SampleFinder
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.prediction.resolver import Resolver
from soilfuse_daemon.store import Store
from soilfuse_drivers.errors import InputError

Change = tuple[str, int | None]  # in words, and the measurement whose result the reply carries


@dataclass
class VoidingCommands:
    store: Store
    finder: SampleFinder
    resolver: Resolver

    def handlers(self) -> Handlers:
        return {arguments.Void: self.run, arguments.Unvoid: self.run}

    def run(self, command: arguments.Void, dialogue: Dialogue) -> Reply:
        voids = not isinstance(command, arguments.Unvoid)
        if command.replicate and command.through:
            raise InputError("Name a replicate or a run of points, not both.")
        with self.store.transaction():
            job, sample = self.finder.named(command)
            if command.through:
                message, number = self._set_run(job, sample, command.through, voids)
            elif command.replicate:
                message, number = self._set_replicate(job, sample, command.replicate, voids)
            else:
                message, number = self._void(job, sample) if voids else self._unvoid(job, sample)
        self.resolver.resolve_all()
        return Reply(message, self.store.results.newest(number) if number else None)

    def _void(self, job: str, sample: str) -> Change:
        if self.finder.is_unmeasured_bag(job, sample):
            self.store.places.set_voided(job, sample, True)
            return f"Bag {sample} is no longer tied to the survey.", None
        number = self.finder.measurement(job, sample).number
        self.store.measurements.set_voided([number], True)
        return f"Sample {sample} is voided. Its scans are kept.", number

    def _unvoid(self, job: str, sample: str) -> Change:
        measurements = self.store.measurements
        if (job, sample) in self.store.places.bags(voided=True):
            self.store.places.set_voided(job, sample, False)
            return f"Bag {sample} is tied to the survey again.", None
        found = measurements.last_voided(job, sample)
        if found is None or not (found.kept_message or self.store.scans.of(found.number)):
            raise InputError(f"Job {job} has no voided sample {sample} to bring back.")
        if (other := measurements.find(job, sample)) and other.mode == found.mode:
            raise InputError(f"Job {job} has another sample {sample} by now. Relabel that one first.")
        measurements.set_voided([found.number], False)
        measurements.stand_alone(found.number)
        return (
            f"Sample {sample} {'waits for its files again' if found.stage == 'waiting' else 'is back'}.",
            found.number,
        )

    def _set_replicate(self, job: str, sample: str, place: int, voids: bool) -> Change:
        facts = self.store.facts.of(self.finder.measurement(job, sample).number)
        if place > len(facts.replicates):
            raise InputError(f"Sample {sample} has no replicate {place}. It has {len(facts.replicates)}.")
        replicate = facts.replicates[place - 1]
        if not any(rules.replicate_of(facts, scan) == replicate for scan in facts.scans):
            raise InputError(f"The scans of {sample} were pruned, so its replicates can no longer be told apart.")
        if voids and all(each.voided for each in facts.replicates if each != replicate):
            raise InputError(f"That is the only replicate of {sample} that is left. Void the whole sample.")
        self.store.replicates.set_voided(replicate.id, voids)
        return f"Replicate {place} of sample {sample} is {'voided' if voids else 'back'}.", facts.measurement.number

    def _set_run(self, job: str, first: str, last: str, voids: bool) -> Change:
        points = [point for point in self.finder.run_of_points(job, first, last) if point.voided != voids]
        self.store.measurements.set_voided([point.number for point in points], voids)
        return f"{len(points)} of the survey's points are {'voided' if voids else 'back'}.", None
