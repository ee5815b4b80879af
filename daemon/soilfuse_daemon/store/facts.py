"""Everything in the store that bears on one measurement's result."""

from dataclasses import dataclass, field

from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.store.jobs import Jobs
from soilfuse_daemon.store.measurements import Measurement, Measurements
from soilfuse_daemon.store.places import Places, StatedPlace
from soilfuse_daemon.store.replicates import Replicate, Replicates
from soilfuse_daemon.store.results import Results
from soilfuse_daemon.store.scans import ScanRecord, Scans
from soilfuse_daemon.store.verdicts import Verdict, Verdicts


@dataclass(frozen=True)
class Facts:
    """A new kind of fact needs a field here, and a trigger that marks what it bears on.

    `track_point` is a point of the job's survey, for a measurement with no fix. `kept` is its result when its scans
    were pruned.
    """

    measurement: Measurement
    replicates: tuple[Replicate, ...]
    scans: tuple[ScanRecord, ...]
    verdicts: tuple[Verdict, ...]
    stated_place: StatedPlace | None
    track_point: Measurement | None
    library_field: str | None
    kept: Result | None = field(hash=False)


@dataclass(frozen=True)
class FactReader:
    """It takes no lock: if a fact changes meanwhile, the measurement is stale again."""

    measurements: Measurements
    replicates: Replicates
    scans: Scans
    places: Places
    verdicts: Verdicts
    jobs: Jobs
    results: Results

    def of(self, number: int) -> Facts:
        measurement = self.measurements.get(number)
        job, is_soil = measurement.job, measurement.kind == "soil"
        needs_track = is_soil and not measurement.fix
        return Facts(
            measurement=measurement,
            replicates=tuple(self.replicates.of(number)) if measurement.mode == "station" else (),
            scans=tuple(self.scans.of(number)),
            verdicts=tuple(self.verdicts.from_the_last_before(measurement.first_scan)),
            stated_place=self.places.find(job, measurement.sample) if is_soil else None,
            track_point=self.measurements.nearest_on_the_track(job, number) if needs_track else None,
            library_field=self.jobs.library_field(job),
            kept=self.results.in_message(measurement.kept_message),
        )
