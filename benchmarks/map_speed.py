"""How long a map takes beside PyKrige and GSTools, and how `map` grows with a job. The soil is synthetic."""

import tempfile
from dataclasses import replace
from pathlib import Path

import gstools
import numpy as np
from pykrige.ok import OrdinaryKriging

from benchmarks import measured_command, row, seconds
from soilfuse_daemon.fields.field_map import Mapper, MapRequest
from soilfuse_daemon.fields.model.geometry import spacing_of
from soilfuse_daemon.fields.model.kriging import Kriging
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from support.fields import Job, synthetic_field, track
from support.results import filling

_NEAREST = 24  # as many neighbours as ours takes
_MOST_FOR_ONE_SYSTEM = 3000


def peers(metres, values, cells):
    """Each fits a variogram, and gives estimates and variances. The window is PyKrige's way with many points."""

    def pykrige(**options):
        return OrdinaryKriging(*metres.T, values, variogram_model="exponential").execute("points", *cells.T, **options)

    def with_gstools():
        model = gstools.Exponential(dim=2)
        model.fit_variogram(
            *gstools.vario_estimate(metres.T, values, sampling_size=min(len(values), 1000), sampling_seed=0)
        )
        return gstools.krige.Ordinary(model, metres.T, values, pseudo_inv=False)(cells.T, chunk_size=2000)

    ways = {
        "PyKrige": pykrige,
        "PyKrige, window": lambda: pykrige(backend="C", n_closest_points=_NEAREST),
        "GSTools": with_gstools,
    }
    return {
        name: seconds(way) if "window" in name or len(values) <= _MOST_FOR_ONE_SYSTEM else ""
        for name, way in ways.items()
    }


def side_by_side(folder, passes, pass_m):
    """The whole map also reads the store, finds the cells and gives the verdict, none of which the peers do."""
    metres, rng = track(passes, pass_m, 3), np.random.default_rng(0)
    values = 250 + 80 * np.sin(metres[:, 0] / 90) * np.cos(metres[:, 1] / 120) + rng.normal(0, 10, len(metres))
    with filling(folder) as (store, add), store.transaction():
        for place, value in zip(metres, values):
            add({"Clay": value}, place)
    with Store(folder) as store:

        def ours():
            return Mapper(store, MapRequest(Selection())).over_cells(["Clay"])

        cells, took = ours().grid.centres, seconds(ours, 3)
    alone = seconds(lambda: Kriging(metres, values[:, None], spacing_of(metres).usual_m).at(cells), 3)
    theirs = peers(metres, values, cells)
    fastest = min(each for each in theirs.values() if each)
    row(len(metres), len(cells), alone, took, *theirs.values(), fastest / alone, fastest / took)


def whole_job(folder, passes, pass_m):
    field = synthetic_field(track(passes, pass_m, 3), axis=np.arange(400.0, 2201.0, 5.0))
    more = field.truth[:, :4] * np.random.default_rng(0).uniform(0.8, 1.2, (len(field), 4))
    field = replace(field, headings=[*field.headings, "A", "B", "C", "D"], truth=np.hstack([field.truth, more]))
    job, options = Job(folder, field[:1]), ["--state", folder / "state", "--job", "north"]
    table = field.write_spectra(folder / "track.csv")
    row(f"import, {len(field)} scans", *measured_command("import", "--visnir", table, "--mode", "moving", *options))
    row("select", *measured_command("select", "-n", 20, "--out", folder / "waypoints.gpx", *options))
    job.field = field
    job.send(job.select(20))
    for ending in ("csv", "gpkg", "png"):
        row(f"map, nine attributes, .{ending}", *measured_command("map", "--out", folder / f"map.{ending}", *options))
    row("map --points", *measured_command("map", "--points", "--out", folder / "points.csv", *options))


if __name__ == "__main__":
    row(
        "points",
        "cells",
        "interpolation, s",
        "whole map",
        "PyKrige",
        "PyKrige, window",
        "GSTools",
        "fastest ÷ ours",
        "÷ whole map",
    )
    for size in ((6, 100), (10, 300), (20, 420), (40, 750)):
        with tempfile.TemporaryDirectory() as name:
            side_by_side(Path(name), *size)
    row("command", "seconds", "peak MB")
    for size in ((32, 466), (100, 1497)):
        with tempfile.TemporaryDirectory() as name:
            whole_job(Path(name), *size)
