"""Proposing which scanned samples go to the lab, and the way to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from soilfuse_calibration.data.streamed_library import StreamedLibrary
from soilfuse_calibration.runtime.area import Place
from soilfuse_daemon.fields.coverage import in_metres
from soilfuse_daemon.fields.evidence import FieldEvidence
from soilfuse_daemon.fields.files.gpx import write_gpx
from soilfuse_daemon.fields.files.layer import Field, Layer
from soilfuse_daemon.fields.files.writers import write_layer
from soilfuse_daemon.fields.model.choice import choose_bags
from soilfuse_daemon.fields.model.geometry import Spacing, spacing_of, strays
from soilfuse_daemon.fields.model.ground import Ground, Sites
from soilfuse_daemon.fields.route import length_m, short_route
from soilfuse_daemon.fields.survey import Survey, SurveyReader
from soilfuse_daemon.fields.survey_spectra import FEWEST_SPECTRA, library_scores
from soilfuse_daemon.lab.inventory import samples_of
from soilfuse_daemon.prediction.stored_library import library_of, stored_samples, thinned
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.scans import Array

_MOST_CANDIDATES = 4000
_HEADLAND_M = 15.0
_MOST_HEADLAND = 0.4  # of the points, in a small field


@dataclass(frozen=True)
class Proposal:
    """`places` has the chosen samples in the order to visit them, by the ids that the lab is to use."""

    places: dict[str, Place | None]
    candidates: int
    taken: int = 0  # bags that were allowed for
    route_m: float | None = None


def propose_from_library(library: StreamedLibrary, count: int, out: Path | None) -> Proposal:
    proposal = _for_library(library, count)
    _write(proposal, "waypoints", out)
    return proposal


def propose_from_store(store: Store, selection: Selection, count: int, out: Path | None) -> Proposal:
    """A survey's chosen points become waypoints, so that each one's bag can be measured under the same id.

    They replace any earlier waypoints that have no bag.
    """
    reader = SurveyReader(store, selection)
    scanned = reader.scanned
    # A point of a survey is of use only if someone can walk back to it, but a sample needs no position.
    is_field = len(set(scanned.jobs)) == 1 and (scanned.is_moving.any() or not reader.unplaced or _needs_places(out))
    if is_field and len(scanned) >= FEWEST_SPECTRA:
        survey = reader.survey()
        proposal = propose_for_field(store, survey, count)
        keys = [(survey.jobs[0], sample) for sample in proposal.places]
    else:
        proposal, keys = _for_stored_samples(store, selection, count)
    _write(proposal, selection.job or "waypoints", out)
    with store.transaction():
        for job in {job for job, _ in keys}:
            for sample in store.places.waypoints(job) - set(_taken(store, job)):
                store.places.set_waypoint(job, sample, False)
        for (job, sample), place in zip(keys, proposal.places.values()):
            store.places.set_waypoint(job, sample)
            if place and store.measurements.survey_point(job, sample):
                store.places.add(job, sample, place)
    return proposal


def propose_for_field(store: Store, survey: Survey, count: int) -> Proposal:
    """It changes nothing in the store."""
    job = survey.jobs[0]
    evidence = FieldEvidence(store, survey, more_bags=[(job, sample) for sample in _taken(store, job)])
    survey, ground = evidence.survey, evidence.ground_with_spectra
    is_usable = np.zeros(len(ground), bool)
    is_strange = survey.points.is_doubtful.copy()
    for own in list(ground.scores.values())[:1]:
        is_usable[own.points] = True
        is_strange[own.points] |= own.is_strange
    is_usable &= ~np.isin(survey.points.numbers, [number for bag in evidence.bags.values() for number in bag.tied])
    stored = store.jobs.details(job).boundary
    is_headland = _is_headland(survey, in_metres(shapely.from_wkb(stored), survey.plane) if stored else None)
    rows = _choose(ground, count, is_usable, [is_strange, is_headland], evidence.bag_sites(ground, list(evidence.bags)))
    ids, degrees = survey.points.ids[rows], survey.points.degrees[rows].tolist()
    places: dict[str, Place | None] = {sample: (lat, lon) for sample, (lat, lon) in zip(ids, degrees)}
    return _routed(Proposal(places, int(is_usable.sum()), len(evidence.bags)), survey.points.degrees[-1].tolist())


def _taken(store: Store, job: str) -> list[str]:
    """A waypoint counts once its bag has been measured or analysed. Until then, it is only advice."""
    return [
        each.id
        for each in samples_of(store, job)
        if each.kind == "bag" or each.lab == "received" or (each.kind == "waypoint" and _is_bagged(store, job, each.id))
    ]


def _is_bagged(store: Store, job: str, sample: str) -> bool:
    newest, point = store.measurements.find(job, sample), store.measurements.survey_point(job, sample)
    return bool(newest and point and newest.mode == "station")


def _is_headland(survey: Survey, boundary: shapely.Geometry | None) -> Array:
    """Where machines turn, the soil is packed and has had double doses. Scattered points show no headland."""
    metres = survey.point_metres
    if boundary is None:
        if not (survey.spacing.is_track and survey.points.is_moving.all()):
            return np.zeros(len(metres), bool)
        boundary = shapely.convex_hull(shapely.multipoints(metres))
    inward_m = shapely.distance(shapely.boundary(boundary), shapely.points(metres))
    is_outside = ~shapely.intersects_xy(boundary, *metres.T)
    return np.asarray(is_outside | (inward_m < min(_HEADLAND_M, np.quantile(inward_m, _MOST_HEADLAND))))


def _for_stored_samples(store: Store, selection: Selection, count: int) -> tuple[Proposal, list[tuple[str, str]]]:
    samples = stored_samples(store, selection)
    samples = [sample for sample in samples if sample.mode == "station" or sample.place] or samples
    by_id = {sample.id: sample for sample in samples}
    analysed = {f"{each.job}/{each.sample}" for each in store.lab.of(selection.job)}
    library = library_of(store, thinned(samples, _MOST_CANDIDATES))
    library = replace(library, places={sample.id: sample.place for sample in samples if sample.place})
    proposal = _for_library(StreamedLibrary.of(library), count, analysed)
    keys = [(by_id[each].job, by_id[each].sample) for each in proposal.places]
    if len({sample.job for sample in samples}) == 1:
        proposal = replace(proposal, places={by_id[each].sample: place for each, place in proposal.places.items()})
    return proposal, keys


def _for_library(source: StreamedLibrary, count: int, analysed: set[str] | None = None) -> Proposal:
    is_whole = [bool(np.isfinite(row.sum())) for block in source.blocks() for row in block.spectra]
    source = source.only(np.flatnonzero(is_whole))
    library = source.labels
    _check_enough(len(library.ids), max(count, 2))
    places = [place for sample in library.ids if (place := library.places.get(sample))]
    metres, spacing, is_stray = None, Spacing(1.0), np.zeros(len(library.ids), bool)
    if len(places) == len(library.ids):
        metres = np.column_stack(LocalPlane(*places[0]).metres(*np.array(places).T))
        spacing = spacing_of(metres)
        is_stray = strays(metres, spacing)
    ground = Ground(len(library.ids), metres, spacing, library_scores(source))
    is_taken = np.array([sample in (analysed or ()) for sample in library.ids])
    is_strange = np.any([is_stray, *(own.is_strange for own in ground.scores.values())], axis=0)
    rows = _choose(ground, count, ~is_taken, [is_strange], ground.at_points(np.flatnonzero(is_taken)))
    chosen = {library.ids[row]: library.places.get(library.ids[row]) for row in rows}
    proposal = Proposal(chosen, int((~is_taken).sum()), int(is_taken.sum()))
    return proposal if metres is None else _routed(proposal, places[-1])


def _choose(ground: Ground, count: int, is_usable: Array, avoided: Sequence[Array], taken: Sites) -> list[int]:
    """Each of `avoided` is heeded as far as it leaves a choice."""
    _check_enough(int(is_usable.sum()), count)
    for is_avoided in avoided:
        if (is_usable & ~is_avoided).sum() >= count:
            is_usable = is_usable & ~is_avoided
    return choose_bags(ground, count, is_usable, taken)


def _check_enough(usable: int, count: int) -> None:
    if usable < count:
        raise InputError(
            f"Only {usable} samples have no lab value yet, and usable scans that are not pruned. "
            "Ask for fewer (`--count`)."
        )


def _routed(proposal: Proposal, start: Sequence[float]) -> Proposal:
    """From where the survey ended."""
    ids, degrees = list(proposal.places), np.array(list(proposal.places.values()))
    metres = np.column_stack(LocalPlane(*start).metres(*degrees.T))
    order = short_route(metres, np.zeros(2))
    return replace(
        proposal, places={ids[row]: proposal.places[ids[row]] for row in order}, route_m=length_m(metres[order])
    )


def _needs_places(out: Path | None) -> bool:
    return out is not None and out.suffix.lower() in (".zip", ".gpx")


def _write(proposal: Proposal, name: str, out: Path | None) -> None:
    if out is None:
        return
    placed = {sample: place for sample, place in proposal.places.items() if place}
    if _needs_places(out) and len(placed) < len(proposal.places):
        raise InputError(f"Some of the samples have no position, which a {out.suffix} file needs. Write a .csv.")
    if out.suffix.lower() == ".gpx":
        write_gpx(placed, name, out)
        return
    fields = [Field("id", str), Field("lat", float), Field("lon", float)]
    features = [
        (place and place[::-1], (sample, *(place or (None, None)))) for sample, place in proposal.places.items()
    ]
    write_layer(Layer("waypoints", fields, features), out)
