"""A store filled with made-up results, for tests of what reads it."""

from contextlib import contextmanager
from dataclasses import asdict

import numpy as np

from soilfuse_calibration.runtime.model import Prediction
from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.emulators.field import Vehicle

PLANE = Vehicle().plane
MORNING, MODEL = "2027-03-02T09:00:00.000Z", "0123456789ab"


def _as_published(values, offset=0.0):
    return {name: float(f"{value + offset:.6g}") for name, value in values.items()}


@contextmanager
def filling(state):
    """Gives the store, and a function that adds one result to it at a place in metres."""
    with Store(state, create=True) as store:
        store.settings.station = "test"

        def add(
            values, place=None, sample="", job="north", half=20.0, flags=(), time=MORNING, unit="g/kg", model=MODEL
        ):
            lat, lon = PLANE.degrees(*map(float, place)) if place is not None else (None, None)
            mode = "station" if sample else "moving"
            lo, hi = (_as_published(values, sign * half) for sign in (-1, 1))
            prediction = Prediction(_as_published(values), lo, hi, {}, ("visnir",), "ok", [])
            for flag in flags:
                prediction.add_flag(flag)
            labels = {"job": job, "kind": "soil", "mode": mode, "time": time, "lat": lat, "lon": lon}
            labels["fix_quality"] = None if lat is None else 4
            with store.transaction():
                measurement = store.measurements.add(
                    Measurement(sample=sample, preparation="unstated", stage="done", **labels)
                )
                result = Result(
                    id=measurement.id,
                    sample=measurement.sample,
                    **labels,
                    **asdict(prediction),
                    units=dict.fromkeys(values, unit),
                    model=model,
                    revision=0,
                    station="",
                    stream="",
                    seq=0,
                )
                store.results.add_revision(measurement.number, result)
                store.results.set_recency(measurement.number, measurement.number)
                store.results.clear(*store.results.stale_among([measurement.number]).values())
                store.scans.keep_result(measurement.number)  # it has no scans, as if they were pruned
            return result

        yield store, add


def long_survey(state, count, attributes=("Clay", "OC", "pH", "Ca", "Mg")):
    vehicle, rng = Vehicle(pass_m=800, passes=60), np.random.default_rng(0)
    with filling(state) as (store, add):
        for start in range(0, count, 5000):
            with store.transaction():
                for number in range(start, min(start + 5000, count)):
                    east, north, _ = vehicle.pose(number * 17_000 / count)
                    level = 250 + 80 * np.sin(east / 90) * np.cos(north / 120)
                    add(dict(zip(attributes, (level + 10 * rng.normal(size=len(attributes))).tolist())), (east, north))
        store.settings.job = "north"
