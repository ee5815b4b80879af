"""A store filled with made-up results, for tests of what reads it."""

from contextlib import contextmanager

import numpy as np

from soilfuse_calibration.model import Prediction
from soilfuse_daemon.results import Results
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.emulators.field import Vehicle

PLANE = Vehicle().plane


@contextmanager
def filling(state):
    """Gives the store, and a function that adds one result to it at a place in metres."""
    with Store(state, create=True) as store:
        store.set("station", "test")
        results = Results(store)

        def add(values, place=None, sample="", job="north", half=20.0, flags=(), time="2027-03-02T09:00:00.000Z"):
            lat, lon = PLANE.degrees(*map(float, place)) if place is not None else (None, None)
            mode = "station" if sample else "moving"
            measurement = store.measurements.add(
                Measurement(job, sample, "soil", mode, time, "unstated", lat, lon, lat and 4)
            )
            lo, hi = ({name: float(value + sign * half) for name, value in values.items()} for sign in (-1, 1))
            prediction = Prediction(dict(values), lo, hi, {}, ("visnir",), "ok", [])
            for flag in flags:
                prediction.add_flag(flag)
            return results.publish(measurement, prediction, dict.fromkeys(values, "g/kg"), "0123456789ab", None)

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
        store.set("job", "north")
