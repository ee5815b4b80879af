"""The lab of the demo's synthetic field, and the way from its survey to a map."""

import csv
import shlex
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from soilfuse_calibration.data.tables.lab import read_lab
from soilfuse_calibration.runtime.area import Place
from soilfuse_daemon.fields.field_map import Mapper, MapRequest
from soilfuse_daemon.fields.survey import SurveyReader
from soilfuse_daemon.fields.waypoints import propose_for_field
from soilfuse_daemon.lab.intake import LabIntake, Stated
from soilfuse_daemon.lab.inventory import samples_of
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.emulators import synthetic
from soilfuse_drivers.emulators.field import SyntheticField, Vehicle
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import replacing, spreadsheet_text

FIELD_JOB = "demo-field"
_LAB_FILE = "synthetic-field-lab.csv"
_BAGS, _FEWEST_POINTS = 10, 100


def finish_the_field(state: Path, keeps_state: bool) -> Iterator[str]:
    """Writes what the lab would answer for the bags that `select` proposes, and for any others. Yields lines to show.

    A store that is kept is left for its user to carry on with. One that is not is taken through to the map.
    """
    with Store(state) as store:
        if store.jobs.totals(FIELD_JOB).points < _FEWEST_POINTS:
            return
        try:
            proposal = propose_for_field(store, SurveyReader(store, Selection(FIELD_JOB)).survey(), _BAGS)
        except InputError as error:
            yield str(error)
            return
        marked = [each for each in samples_of(store, FIELD_JOB) if each.kind in ("bag", "waypoint")]
        places = {each.id: (each.lat, each.lon) for each in marked if each.lat is not None and each.lon is not None}
        _write_lab(places | {sample: place for sample, place in proposal.places.items() if place}, state / _LAB_FILE)
        if keeps_state:
            job = f"--state {shlex.quote(str(state))} --job {FIELD_JOB}"
            yield "The survey is in the store. To finish the field, with a SYNTHETIC lab's answer for ten bags:"
            yield f"  soilfuse select {job} --out waypoints.gpx"
            yield f"  soilfuse lab {shlex.quote(str(state / _LAB_FILE))} {job}"
            yield f"  soilfuse map {job} --out map.png"
            return
        LabIntake(store, FIELD_JOB).take([read_lab(state / _LAB_FILE)], Stated())
        yield f"With bags at {', '.join(proposal.places)}, and a SYNTHETIC lab's answer, the maps would be:"
        for each in Mapper(store, MapRequest(Selection(FIELD_JOB))).over_cells(()).maps:
            yield f"  {each.title}: {' '.join(each.verdict.sentences())}"
        yield "Add --state to keep the survey, and make them yourself."


def _write_lab(places: Mapping[str, Place], path: Path) -> None:
    field, plane = SyntheticField(), Vehicle().plane
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", *(f"{name} ({unit})" if unit else name for name, unit in synthetic.UNITS.items())])
        for sample, place in places.items():
            rng = np.random.default_rng(zlib.crc32(sample.encode()))  # so that a bag's values never change
            values = field.soil(*plane.metres(*place)).lab_values(rng)
            writer.writerow([spreadsheet_text(sample), *(f"{value:.4g}" for value in values)])
