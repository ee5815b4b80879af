"""The page's requests that only read."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec import Meta
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from soilfuse_daemon.core.errors import StoreError
from soilfuse_daemon.interfaces.port import StationPort
from soilfuse_daemon.interfaces.web.job_sheet import job_sheet
from soilfuse_daemon.interfaces.web.live_zones import LiveZones
from soilfuse_daemon.interfaces.web.points import points_after
from soilfuse_daemon.interfaces.web.readings import reading
from soilfuse_daemon.interfaces.web.station_sheet import station_sheet
from soilfuse_daemon.interfaces.web.wording import Wording
from soilfuse_daemon.lab.inventory import jobs_of
from soilfuse_daemon.plans.own_rules import own_rules, rule_to_read
from soilfuse_daemon.plans.rule_file import read_rule_file, shipped_rules
from soilfuse_drivers.errors import InputError

Number = Annotated[int, Meta(ge=0, le=2**62)]


class _Query(msgspec.Struct, frozen=True):
    """`known` is the version that the page has."""

    job: str = ""
    known: str = ""
    sample: str = ""
    attribute: str = ""
    number: Number | None = None
    after: Number = 0
    mark: Number | None = None


class Lookups:
    def __init__(self, station: StationPort, wording: Wording) -> None:
        self._station, self._store, self._wording = station, station.store, wording
        self._zones_of = lru_cache(maxsize=2)(lambda job: LiveZones(station.store, job))

    def routes(self) -> list[Route]:
        lookups = [self.jobs, self.job, self.reading, self.points, self.survey, self.zones, self.rules, self.station]
        return [Route(f"/{lookup.__name__}", self._endpoint(lookup)) for lookup in lookups]

    def jobs(self, query: _Query) -> object:
        return jobs_of(self._store)[::-1]

    def job(self, query: _Query) -> object:
        version = self._store.jobs.fingerprint(query.job)
        if version == query.known:
            return {}
        radius_m = self._station.status.config.survey.bag_radius_m
        return {"version": version, **job_sheet(self._store, query.job, radius_m)}

    def reading(self, query: _Query) -> object:
        return reading(self._store, query.job, query.sample, query.number)

    def points(self, query: _Query) -> object:
        return points_after(self._store, query.job, query.attribute, query.after, query.mark)

    def survey(self, query: _Query) -> object:
        return self._store.jobs.survey_fingerprint(query.job)

    def zones(self, query: _Query) -> object:
        return self._zones_of(query.job).after(query.after, query.known)

    def rules(self, query: _Query) -> object:
        state = self._store.folder
        return {name: read_rule_file(rule_to_read(state, name)) for name in [*own_rules(state), *shipped_rules()]}

    def station(self, query: _Query) -> object:
        return station_sheet(self._station)

    def _endpoint(self, lookup: Callable[[_Query], object]) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            try:
                found = lookup(msgspec.convert(dict(request.query_params), _Query, strict=False))
            except (InputError, StoreError, msgspec.ValidationError) as error:
                return Response(self._wording.plain(str(error)), 400, media_type="text/plain")
            return Response(msgspec.json.encode(found), media_type="application/json")

        return endpoint
