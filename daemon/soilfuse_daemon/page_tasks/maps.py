"""A job's waypoints and maps."""

from typing import Any

import numpy as np

from soilfuse_daemon.commands.dispatch import Reply
from soilfuse_daemon.fields.attribute import NoValuesError
from soilfuse_daemon.fields.field_map import AttributeMap, FieldMaps, Mapper, MapRequest
from soilfuse_daemon.fields.grid import Grid
from soilfuse_daemon.fields.map_files import write_maps, write_zones
from soilfuse_daemon.fields.pictures.classes import attribute_classes
from soilfuse_daemon.fields.waypoints import propose_from_store
from soilfuse_daemon.fields.zones import USUAL_ZONES, spectral_zones
from soilfuse_daemon.interfaces.web.tasks import ChooseWaypoints, MapFile, OnField, ShowMaps
from soilfuse_daemon.page_tasks.desk import Desk
from soilfuse_daemon.page_tasks.pictures import picture
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError


def choose_waypoints(task: ChooseWaypoints, desk: Desk) -> Reply:
    proposal = propose_from_store(desk.store, Selection(task.job), task.count, None)
    words = f"{len(proposal.places)} waypoints are chosen."
    if proposal.taken:
        words += f" They allow for the {proposal.taken} bags that are taken."
    return Reply(words)


def show(task: ShowMaps, desk: Desk) -> Reply:
    maps = all_maps(mapper_for(task, desk))
    assert maps.grid is not None
    return Reply("\n".join(maps.notes), [_shown(each, maps.grid) for each in maps.maps])


def write(task: MapFile, desk: Desk) -> Reply:
    mapper = mapper_for(task, desk)
    if task.of_zones:
        zones = spectral_zones(mapper, USUAL_ZONES)
        write_zones(zones, desk.download(task.job, "zones", ending=task.format))
        return Reply(" ".join(zones.notes))
    write_maps(all_maps(mapper), desk.download(task.job, "maps", ending=task.format))
    return Reply()


def mapper_for(task: OnField, desk: Desk) -> Mapper:
    return Mapper(desk.store, MapRequest(Selection(task.job), insisted=task.insisted))


def all_maps(mapper: Mapper) -> FieldMaps:
    try:
        return mapper.over_cells(())
    except NoValuesError as error:
        raise InputError(f"{error} Take bags, and then upload the lab's file.") from error


def _shown(each: AttributeMap, grid: Grid) -> dict[str, Any]:
    values, verdict = each.estimates.values, each.verdict
    has_value = np.isfinite(values)
    return {
        "title": each.title,
        "mean": verdict.amount(float(np.average(values[has_value], weights=grid.hectares[has_value])), 3),
        "trust": verdict.trust(),
        "verdict": " ".join(verdict.sentences()),
        "set_aside": [aside.id for aside in verdict.set_aside],
        "picture": picture(grid, values, attribute_classes(each.model.name, values)),
    }
