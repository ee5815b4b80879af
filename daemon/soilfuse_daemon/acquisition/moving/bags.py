"""Tying a bag of soil to the survey's scans around the place where it was taken."""

from math import hypot

from soilfuse_daemon.acquisition.moving.survey import Survey
from soilfuse_daemon.instruments.fixes import SAME_SPOT_M
from soilfuse_daemon.instruments.track import Track
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.scans import Fix

_POINTS_WITHOUT_FIX = 5


class Bags:
    def __init__(self, radius_m: float, store: Store, track: Track, survey: Survey) -> None:
        self._radius_m, self._store, self._track, self._survey = radius_m, store, track, survey

    def mark(self, sample: str) -> tuple[int, bool]:
        """Returns how many of this job's survey points the bag is tied to, and whether it has a position."""
        job, fix = self._store.settings.job, self._track.now()
        if (job, sample) in self._store.places.bags():
            raise InputError(f"Job {job} already has a bag {sample}. Give this one another id.")
        self._survey.wait_until_recorded()
        if fix:
            self._check_id_is_from_here(job, sample, fix)
            nearby = self._points_around(job, fix)
        elif self._survey.has_recorded_lately():
            nearby = self._store.measurements.latest_survey_points(job, _POINTS_WITHOUT_FIX)
        else:
            raise InputError("With no GNSS fix, a bag can be marked only while the survey is recording.")
        if not nearby:
            raise InputError(
                f"The survey has no scan within {self._radius_m:g} m of here. Take the bag on the probe's track."
            )
        place = (round(fix.lat_deg, 8), round(fix.lon_deg, 8)) if fix else None
        self._store.places.add(job, sample, place, [point.number for point in nearby])
        return len(nearby), place is not None

    def _points_around(self, job: str, fix: Fix) -> list[Measurement]:
        plane = LocalPlane(fix.lat_deg, fix.lon_deg)
        south_deg, north_deg = (plane.degrees(0.0, north_m)[0] for north_m in (-self._radius_m, self._radius_m))
        points = self._store.measurements.on_the_track_between(job, south_deg, north_deg)
        return [point for point in points if point.fix and hypot(*plane.metres(*point.fix)) <= self._radius_m]

    def _check_id_is_from_here(self, job: str, sample: str, fix: Fix) -> None:
        """The lab's values for a waypoint's id go to that waypoint."""
        point = self._store.measurements.survey_point(job, sample)
        metres = hypot(*LocalPlane(fix.lat_deg, fix.lon_deg).metres(*point.fix)) if point and point.fix else 0.0
        if metres > max(SAME_SPOT_M, self._radius_m):
            raise InputError(f"{sample} is a point {metres:.0f} m from here. Go there, or give this bag another id.")
