"""Finding what a correction names: a sample, a bag, or a run of a survey's points."""

from dataclasses import dataclass

from soilfuse_daemon.commands.arguments import OnSample
from soilfuse_daemon.core.names import checked_name
from soilfuse_daemon.core.turns import Turns
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.errors import InputError


@dataclass
class SampleFinder:
    """It is used inside the correction's transaction, so that what it finds still holds when the fact is added."""

    store: Store
    turns: Turns

    def named(self, command: OnSample) -> tuple[str, str]:
        """The job and the id, unless that sample is being measured."""
        job, sample = command.job or self.store.settings.job, checked_name(command.sample, "sample id")
        self.turns.check_not_reserved(job, sample)
        return job, sample

    def measurement(self, job: str, sample: str) -> Measurement:
        if (found := self.store.measurements.find(job, sample)) is None:
            raise InputError(f"Job {job} has no sample {sample}.")
        return found

    def is_unmeasured_bag(self, job: str, sample: str) -> bool:
        """A bag from a waypoint has the id of a survey's point, and is what that id then means."""
        measured = self.store.measurements.find(job, sample)
        return (job, sample) in self.store.places.bags() and not (measured and measured.mode == "station")

    def run_of_points(self, job: str, first: str, last: str) -> list[Measurement]:
        """From one to the other in the order recorded, voided or not."""
        ends = []
        for sample in (first, checked_name(last, "sample id")):
            if (point := self.store.measurements.survey_point(job, sample)) is None:
                raise InputError(f"{sample} is not a point of job {job}'s survey.")
            ends.append(point.number)
        return self.store.measurements.survey_points(job, min(ends), max(ends))

    def check_free(self, job: str, sample: str, incoming: Measurement) -> None:
        """That an id can go to this measurement. A waypoint's id is shared by its survey point and its bag."""
        self.turns.check_not_reserved(job, sample)
        other = self.store.measurements.find(job, sample)
        is_waypoint = other and other.mode != incoming.mode == "station" and self.store.places.find(job, sample)
        if other and not is_waypoint:
            raise InputError(f"Job {job} already has a sample {sample}. Void or relabel that one first.")
