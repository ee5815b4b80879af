"""Correcting what is said of samples: their ids, their jobs and their positions."""

from collections.abc import Callable
from dataclasses import dataclass

from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.commands import arguments
from soilfuse_daemon.commands.dispatch import Handlers, Reply
from soilfuse_daemon.commands.positions import give_positions
from soilfuse_daemon.commands.samples import SampleFinder
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.names import checked_name
from soilfuse_daemon.prediction.resolver import Resolver
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.errors import InputError


@dataclass
class CorrectionCommands:
    store: Store
    finder: SampleFinder
    resolver: Resolver
    finish_waiting: Callable[[Measurement], None]

    def handlers(self) -> Handlers:
        return {
            arguments.Relabel: self.relabel,
            arguments.Move: self.move,
            arguments.Finish: self.finish,
            arguments.Positions: self.positions,
        }

    def relabel(self, command: arguments.Relabel, dialogue: Dialogue) -> Reply:
        with self.store.transaction():
            job, sample = self.finder.named(command)
            to_job, to = checked_name(command.to_job or job, "job name"), checked_name(command.to, "sample id")
            if self.finder.is_unmeasured_bag(job, sample):
                if command.to_job or (job, to) in self.store.places.bags():
                    raise InputError(
                        f"A bag stays in its survey's job, and needs an id that no other bag of {job} has."
                    )
                self.store.places.rename(job, sample, to)
                message, number = f"Bag {sample} is now {to}.", None
            else:
                found = self.finder.measurement(job, sample)
                self.finder.check_free(to_job, to, found)
                self.store.measurements.relabel(found.number, to_job, to)
                if to == sample:
                    self.store.lab.move(job, [sample], to_job)
                message, number = f"Sample {sample} is now {to} in job {to_job}.", found.number
        self.resolver.resolve_all()
        return Reply(message, self.store.results.newest(number) if number else None)

    def move(self, command: arguments.Move, dialogue: Dialogue) -> Reply:
        """A run of survey points takes along its waypoints, its bags, and what has been measured under their ids."""
        to_job, measurements = checked_name(command.to_job, "job name"), self.store.measurements
        with self.store.transaction():
            job, first = self.finder.named(command)
            if to_job == job:
                raise InputError(f"The points are in job {job} already.")
            points = self.finder.run_of_points(job, first, command.through or first)
            places = self._places_along(job, points)
            measured = [each for name in places if (each := measurements.find(job, name)) and each.mode == "station"]
            if taken := places & self.store.places.of(to_job).keys():
                raise InputError(f"Job {to_job} already has the ids {listed(sorted(taken))}. Relabel those first.")
            for each in [*points, *measured]:
                self.finder.turns.check_not_reserved(job, each.sample)
                self.finder.check_free(to_job, each.sample, each)
            measurements.move([each.number for each in [*points, *measured]], to_job)
            self.store.places.move(job, places, to_job)
            self.store.lab.move(job, places | {point.sample for point in points}, to_job)
        self.resolver.resolve_all()
        along = f", with {len(places)} bags and waypoints" if places else ""
        return Reply(f"{len(points)} of the survey's points are now in job {to_job}{along}.")

    def finish(self, command: arguments.Finish, dialogue: Dialogue) -> Reply:
        with self.store.transaction():
            found = self.finder.measurement(*self.finder.named(command))
            self.finish_waiting(found)
        return Reply(
            f"Sample {found.sample} is published from the scans that it has.", self.resolver.result(found.number)
        )

    def positions(self, command: arguments.Positions, dialogue: Dialogue) -> Reply:
        return Reply(give_positions(self.store, self.resolver, command))

    def _places_along(self, job: str, points: list[Measurement]) -> set[str]:
        """The ids of the waypoints among these points, and of the bags most of whose points are among them."""
        numbers = {point.number for point in points}
        bags = {
            sample
            for (own_job, sample), nearby in self.store.places.bags().items()
            if own_job == job and 2 * len(numbers.intersection(nearby)) > len(nearby)
        }
        return bags | (self.store.places.of(job).keys() & {point.sample for point in points})
