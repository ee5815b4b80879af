"""Lime misapplied on two real fields, and one field out of a file of 5,000 parcels.

The error is the mean absolute difference from the rule at the true lab values, at the scanned points where no method
has a bag. Ours is the plan's rate in the cell over each point. The flat rate knows the field's true mean values.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from pyogrio import raw
from scipy.spatial import KDTree

from benchmarks import measured_command, row
from benchmarks.fields import draws, evenly_spread, kriged
from soilfuse_daemon.plans.rule import Rule
from support.fields import Job, numbers, read_table, synthetic_field

# The targets are common ones, for maize and for a clay soil. They were not varied.
CASES = {
    "tavares": ("lime-base-saturation", {"target": "70", "prnt": "90"}, {"CEC": "CEC (mmolc/dm3)", "V": "V (%)"}),
    "uppsala": (
        "lime-ph-clay",
        {"target": "6.5", "cao_percent": "50"},
        {"pH": "pH", "Clay": "Clay (%)", "SOM": "OM (%)"},
    ),
}


def misapplied(folder, seed, field, name, settings, headings):
    columns = [field.names.index(attribute) for attribute in headings]
    field, rule = (
        replace(field, headings=list(headings.values()), truth=field.truth[:, columns]),
        Rule(name, settings, {}),
    )

    def rates(values):
        return rule.rates(dict(zip(field.names, values.T)))

    job = Job(folder / f"{name} {seed}", field)
    job.send(bags := job.select(10), "--depth", "0-20", *(["--method", "pH=water"] if "pH" in headings else []))
    options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    said = job.run("prescribe", "--rule", name, *options, "--out", job.folder / "plan.csv")
    cells = read_table(job.folder / "plan.csv")
    ours = numbers(cells, "rate")[KDTree(numbers(cells, "lat", "lon")).query(field.degrees)[1], 0]
    even, true = evenly_spread(field, 30, seed), rates(field.truth)
    scored = np.setdiff1d(np.arange(len(field)), [*bags, *even])
    others = (rates(field.truth.mean(axis=0, keepdims=True)), rates(kriged(field, even)))
    errors = [np.abs(each - true)[scored].mean() for each in (*others, ours, rates(job.at_points()[0]))]
    return true.mean(), *errors, 100 * ("flat rate is advised" in said)


def whole_farm(folder):
    job = Job(folder / "farm", synthetic_field())
    job.send(job.select(10))
    lat, lon = job.field.degrees.mean(axis=0)
    centres = np.mgrid[-35:36, -35:36].reshape(2, -1).T[:5000] * 0.004 + (lon, lat)
    parcels = shapely.buffer(shapely.points(centres), 0.0015, quad_segs=50)
    names = np.array([f"parcel {number}" for number in range(len(parcels))], object)
    raw.write(folder / "farm.shp", shapely.to_wkb(parcels), [names], ["name"], geometry_type="Polygon", crs="EPSG:4326")
    features = [{"type": "Feature", "properties": {}, "geometry": parcel.__geo_interface__} for parcel in parcels]
    (folder / "farm.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    row("5,000 parcels of 200 corners", "seconds", "peak MB")
    for name in ("farm.shp", "farm.geojson"):
        for out in ("map.csv", "map.png"):
            options = ["--state", job.state, "--boundary", folder / name, "--out", folder / out]
            row(f"{name} to {out}", *measured_command("map", *options))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        row("t/ha", "mean need", "flat rate", "kriging of 30", "ours from 10", "at the points", "flat advised, %")
        for name, case in CASES.items():
            figures = [misapplied(Path(temporary), seed, field, *case) for seed, field, _ in draws(name)]
            row(name, *np.mean(figures, axis=0).tolist())
        whole_farm(Path(temporary))
