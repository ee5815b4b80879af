"""Tying a bag of soil to the survey's scans around the place where it was taken."""

from math import hypot

from soilfuse_daemon.acquisition.moving.survey import Survey
from soilfuse_daemon.instruments.track import Track
from soilfuse_daemon.store import Store
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane

_POINTS_SEARCHED = 5000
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
        points = self._store.measurements.latest_survey_points(job, _POINTS_SEARCHED)
        if fix:
            plane = LocalPlane(fix.lat_deg, fix.lon_deg)
            nearby = [point for point in points if point.fix and hypot(*plane.metres(*point.fix)) <= self._radius_m]
        else:
            nearby = points[:_POINTS_WITHOUT_FIX] if self._survey.has_recorded_lately() else []
        if not nearby:
            raise InputError(
                f"The survey has no scan within {self._radius_m:g} m of here. "
                "Take the bag on the probe's track, while the survey is recording."
            )
        place = (round(fix.lat_deg, 8), round(fix.lon_deg, 8)) if fix else None
        self._store.places.add(job, sample, place, [point.number for point in nearby])
        return len(nearby), place is not None
