"""Moving mode."""

import csv
import json
from contextlib import closing
from datetime import datetime, timedelta
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from soilfuse_calibration import calibrate, join, read_lab, read_library
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.instruments.track import Track
from soilfuse_drivers.emulators.bench import WHITE_DISC, Specimen, library_specimen
from soilfuse_drivers.emulators.clocks import FastClock
from soilfuse_drivers.emulators.field import Vehicle
from soilfuse_drivers.emulators.gnss import GnssEmulator
from soilfuse_drivers.emulators.synthetic import SyntheticSoil
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.gnss.receiver import GnssSettings
from support.data import covered, estimates
from support.processes import soilfuse, wait_for
from support.station import SOILS, Lab, stored_results
from support.survey import FIELD, DrivingClock, drive, start_survey
from support.synthetic import placed_model_bytes, synthetic_model_bytes, write_table


@pytest.fixture
def lab(tmp_path, model_path):
    with Lab(tmp_path, visnir="asd", model=model_path, clock=DrivingClock()) as lab:
        yield lab


def finished(lab):
    lab.do("survey", running=False)
    return lab.newest()


def test_a_track_is_within_30_cm_despite_late_fixes_and_an_offset_antenna():
    clock = DrivingClock(Vehicle(antenna_ahead_m=3.0))
    clock.track = Track(GnssSettings(gpsd_host="unused", antenna_ahead_m=3.0), clock, Events())
    clock.advance(160)
    for moment in (*np.linspace(5, 70, 50), *np.linspace(82, 148, 50)):
        fix = clock.track.at(moment)
        assert clock.vehicle.plane.metres(fix.lat_deg, fix.lon_deg) == pytest.approx(
            clock.vehicle.pose(moment)[:2], abs=0.02
        )
    clock.has_fix = False
    clock.advance(10)
    clock.has_fix = True
    assert (clock.track.now(), clock.track.at(165)) == (None, None)
    clock.advance(5)
    assert (clock.track.at(165), clock.track.at(172).quality) == (None, 4)


def test_at_10_km_h_with_a_1_hz_receiver_results_lie_within_30_cm_of_where_their_light_came_from(tmp_path):
    clock, vehicle, lit = FastClock(1), Vehicle(antenna_ahead_m=2.5), []
    with (
        closing(GnssEmulator(clock, vehicle)) as gnss,
        Lab(tmp_path, None, clock=clock, gnss=msgspec.to_builtins(gnss.settings)) as lab,
    ):
        # The soil's brightness says when it was seen, so each stored scan carries its own true position.
        lab.bench.ground = lambda moment: (
            lit.append(moment) or Specimen(lambda nm: np.full(len(nm), 0.2 + 0.01 * moment))
        )
        lab.start().do("survey", running=True)
        wait_for(lambda: lab.count("messages") >= 6)
        results = finished(lab)
        seen = [lab.scans(n, "moving")[0].reduced.seen[1].mean() for n in range(1, 7)]
    for result, reflectance in zip(results, seen):
        true = vehicle.pose((reflectance - 0.2) / 0.01)[:2]
        assert np.hypot(*np.subtract(vehicle.plane.metres(result["lat"], result["lon"]), true)) < 0.3
        assert (result["fix_quality"], result["speed_m_s"]) == (4, 2.78)


def test_results_follow_the_field_and_stale_fixes_give_no_position(lab):
    drive(start_survey(lab), 30)
    lab.clock.has_fix = False
    drive(lab, 15)
    results = finished(lab)
    placed = [result for result in results if result["lat"]]
    truth = [
        FIELD.soil(*lab.clock.vehicle.plane.metres(result["lat"], result["lon"])).attributes()[0] for result in placed
    ]
    assert np.abs(np.array([estimates(result)[0] for result in placed]) - truth).mean() < 15
    assert {(result["mode"], *result["sensors"]) for result in results} == {("moving", "visnir")}
    assert (results[-1]["lat"], results[-1]["fix_quality"], lab.xrf.tube.exposures) == (None, None, 0)


def test_averaging_by_distance(lab):
    lab.settings["survey"] = {"average_m": 10}
    drive(start_survey(lab), 40)
    norths = [lab.clock.vehicle.plane.metres(result["lat"], result["lon"])[1] for result in finished(lab)[1:8]]
    assert np.diff(norths) == pytest.approx([10] * 6, abs=0.5)


LEAF = Specimen(lambda nm: np.where(nm < 700, 0.05, 0.45))
STRAW = Specimen(lambda nm: 0.35 - 0.07 * np.exp(-(((nm - 2100) / 40) ** 2)))
LIFTED, DAYLIGHT = (Specimen(lambda nm, level=level: np.full(len(nm), level)) for level in (0.003, 9))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (LEAF, "residue"),
        (STRAW, "residue"),
        (LIFTED, "out_of_ground"),
        (WHITE_DISC, "out_of_ground"),
        (DAYLIGHT, "saturated"),
    ],
)
def test_frames_that_are_not_soil_never_reach_a_result(lab, bad, cause):
    soil, frames = SOILS[3].specimen(), iter(range(10**9))
    drive(start_survey(lab, lambda moment: bad if next(frames) % 4 == 0 else soil), 8)
    lab.bench.ground = lambda moment: bad
    assert "Nothing is being recorded" in wait_for(lambda: lab.warnings().get("survey"))
    results = finished(lab)[:5]
    assert np.mean([estimates(result)[0] for result in results]) == pytest.approx(SOILS[3].attributes()[0], abs=20)
    checks = json.loads(lab.query("SELECT checks FROM scans"))
    assert (list(checks["screened"]), checks["frames"] >= 7, checks["spread"] < 0.01) == ([cause], True, True)


def test_an_overdue_white_flags_the_survey_and_the_next_one_corrects_it(lab):
    lab.bench.lamp_drift_an_hour, soil = -0.03, SOILS[3].specimen()
    drive(start_survey(lab, lambda moment: soil), 10)
    with lab.station.turns.occupied(Dialogue()):
        lab.clock.advance(31 * 60)
    drive(lab, 10)
    wait_for(lambda: "reference_due" in lab.newest()[-1]["flags"])
    assert (lab.station.status.state().state, lab.waiting_for()) == ("surveying", ["reference"])
    lab.do("reference")
    results = finished(lab)
    fresh, corrected = results[:8], [result for result in results if result["revision"] == 2]
    overdue = [result for result in stored_results(lab.state) if "reference_due" in result["flags"]]
    assert {result["id"] for result in corrected} == {result["id"] for result in overdue}
    assert not any("reference_due" in result["flags"] for result in results)
    before, drifted, after = (
        np.mean([estimates(result)[1] for result in each]) for each in (fresh, overdue, corrected)
    )
    assert abs(after - before) < 0.4 * abs(drifted - before)


def test_a_stop_gives_a_fused_sample_in_place_and_the_survey_goes_on(lab):
    drive(start_survey(lab), 5)
    stop = lab.measure("stop", SOILS[3])
    drive(lab, 5)
    assert (stop.mode, stop.sensors, stop.fix_quality) == ("station", ["visnir", "xrf"], 4)
    assert lab.measure("bag at the gate", in_place=False).lat is None
    assert [result["mode"] for result in finished(lab)][-3:-1].count("moving") >= 1


def test_after_a_power_cut_the_survey_resumes_flagged_and_fires_nothing(tmp_path, model_path):
    with Lab(tmp_path, model=model_path, clock=FastClock(5), survey={"average_s": 0.05}) as lab:
        lab.soil = SOILS[3].specimen()
        lab.bench.ground = lambda moment: lab.soil
        with lab.daemon() as daemon:
            lab.ask("survey", running=True)
            lab.bench.under_probe = lab.soil
            before = wait_for(lambda: lab.status()["seq"])
            daemon.kill()
        with lab.daemon():
            wait_for(lambda: lab.status()["seq"] > before + 20)
            assert lab.status()["state"] == "surveying"
    last = stored_results(lab.state)[-2]
    assert ("reference_due" in last["flags"], lab.xrf.tube.exposures) == (True, 0)
    assert estimates(last)[0] == pytest.approx(SOILS[3].attributes()[0], abs=60)


def test_with_a_wrong_clock_results_take_gnss_time(lab):
    lab.clock.now = lambda: lab.clock.epoch - timedelta(days=12)
    lab.clock.is_trusted = lambda: False
    drive(start_survey(lab), 8)
    last = finished(lab)[-1]
    assert 0 < (datetime.fromisoformat(last["time"]) - lab.clock.epoch).total_seconds() <= lab.clock.monotonic()
    assert "clock_unsure" not in last["flags"]


def test_a_new_field_goes_from_a_rejected_survey_through_select_and_the_lab_to_a_map(data, tmp_path):
    """Real spectra. The model is of dried soil, and the probe visits a moist field's sampling points."""
    folder = data / "field-survey"
    library, table = read_library(folder / "visnir.csv"), read_lab(folder / "lab.csv", ["lat", "lon", "SOM"], "Field")
    wavelengths, rows = np.array(library.layout.wavelengths_nm), library.rows(table.ids).spectra
    own = np.flatnonzero(np.array(table.groups) == "2")
    dried = read_library(data / "wet-dry/dry.csv", visnir_unit="absorbance").onto(library.layout)
    (tmp_path / "old.onnx").write_bytes(calibrate(join(dried, read_lab(data / "wet-dry/lab.csv"))).model_bytes())
    specimens = [library_specimen(wavelengths, rows[row], []) for row in own]

    class Visits(DrivingClock):
        """The probe is carried to each point for 20 s with no fix, and stays for 4 s."""

        def point(self, moment_s):
            return int(moment_s // 24) % len(own)

        def antenna(self, second):
            self.has_fix = second % 24 >= 20
            return *table.values[own[self.point(second)], :2].tolist(), 0.0

        def ground(self, moment_s):
            self.advance(max(20 - moment_s % 24, 0))
            return specimens[self.point(moment_s)] if 21.7 < moment_s % 24 < 22.9 else LIFTED

    clock = Visits()
    clock.vehicle = SimpleNamespace(speed_m_s=0.0, antenna=clock.antenna)
    sections = {"survey": {"average_s": 0.5}, "white": {"every_minutes": 60}}
    with Lab(tmp_path, None, "asd", tmp_path / "old.onnx", clock, **sections) as lab:
        lab.bench.visnir_noise = False
        drive(start_survey(lab), 24 * len(own) + 4)
        surveyed = finished(lab)
        assert np.mean([result["quality"] == "rejected" for result in surveyed]) == 1
        state = ["--state", lab.state]
        assert "zones (no units)" in soilfuse("map", *state, "--out", tmp_path / "zones.png").stdout
        soilfuse("select", *state, "-n", 30, "--out", tmp_path / "waypoints.csv")
        with (tmp_path / "waypoints.csv").open() as file:
            waypoints = list(csv.DictReader(file))

        def truth(lat, lon):
            return table.values[own[np.hypot(*LocalPlane(lat, lon).metres(*table.values[own, :2].T)).argmin()], 2:]

        write_table(
            tmp_path / "new.csv",
            [
                ["id", "SOM"],
                *([each["id"], *truth(float(each["lat"]), float(each["lon"]))] for each in waypoints),
            ],
        )
        # Other moist fields make up the library, and the new field's samples spike it.
        others = (
            [sample, values[2]] for sample, values, group in zip(table.ids, table.values, table.groups) if group != "2"
        )
        labs = ["--lab", tmp_path / "new.csv", "--lab", write_table(tmp_path / "others.csv", [["id", "SOM"], *others])]
        soilfuse("calibrate", *labs, "--visnir", folder / "visnir.csv", *state, "--out", tmp_path / "new.onnx")
        assert f"Repredicted {len(surveyed)}" in soilfuse("repredict", *state, "--model", tmp_path / "new.onnx").stdout
        # The last window has no position if emulated time stopped before the next fix.
        valued = [result for result in lab.newest() if None not in (result["values"]["SOM"], result["lat"])]
        errors = [result["values"]["SOM"] - truth(result["lat"], result["lon"])[0] for result in valued]
        assert len(valued) > 0.8 * len(surveyed)
        assert np.sqrt(np.mean(np.square(errors))) < 0.85 * table.values[own, 2].std()
        assert "Wrote SOM" in soilfuse("map", *state, "--attribute", "SOM", "--out", tmp_path / "som.geojson").stdout


def test_a_rejected_field_is_announced_within_a_minute_and_bags_tie_its_frames_to_the_lab(lab, tmp_path):
    def moist(moment_s):
        return SyntheticSoil(FIELD.soil(*lab.clock.vehicle.pose(moment_s)[:2]).traits, 0.15)

    start_survey(lab, lambda moment: moist(round(moment)).specimen())
    assert "Keep driving" in wait_for(lambda: lab.warnings().get("new_field"))
    bags = []
    for number in range(25):
        drive(lab, 14)
        lab.clock.real_share = 3  # slowly, while the bag is marked
        wait_for(lambda: lab.do("bag", sample=f"B{len(bags)}", expect=None).status == "ok")
        place, lab.clock.real_share = lab.station.store.places.find("default", f"B{number}").place, 0
        bags.append([f"B{number}", FIELD.soil(*lab.clock.vehicle.plane.metres(*place)).attributes()[0]])
    finished(lab)
    assert (
        "Clay has 0 values from a model"
        in soilfuse("map", "--state", lab.state, "--out", tmp_path / "zones.geojson").stdout
    )
    soilfuse(
        "calibrate",
        "--lab",
        write_table(tmp_path / "bags.csv", [["id", "Clay"], *bags]),
        "--state",
        lab.state,
        "--out",
        tmp_path / "m.onnx",
    )
    soilfuse("repredict", "--state", lab.state, "--model", tmp_path / "m.onnx")
    valued = [result for result in lab.newest() if result["values"]["Clay"] and result["lat"]]
    errors = [
        r["values"]["Clay"] - FIELD.soil(*lab.clock.vehicle.plane.metres(r["lat"], r["lon"])).attributes()[0]
        for r in valued
    ]
    assert len(valued) > 0.7 * len(lab.newest()) and np.abs(errors).mean() < 25
    assert lab.measure("B3", in_place=False).lat == lab.station.store.places.find("default", "B3").place[0]


def overdue_survey(lab):
    lab.settings["white"] = {"every_minutes": 1}
    drive(start_survey(lab), 70)
    overdue = {result["id"] for result in finished(lab) if "reference_due" in result["flags"]}
    assert overdue
    lab.bench.ground = None
    return lambda: [result for result in lab.newest() if result["id"] in overdue]


def test_a_white_after_a_restart_does_not_vouch_for_what_was_overdue_before_it(lab):
    overdue = overdue_survey(lab)
    lab.start().do("reference")
    assert {(result["quality"], *result["flags"]) for result in overdue()} == {("degraded", "reference_missed")}
    assert "cannot be corrected" in lab.remarks[-1]


def test_a_white_corrects_repredicted_results_with_their_own_model(lab, tmp_path):
    overdue = overdue_survey(lab)
    (other := tmp_path / "other.onnx").write_bytes(synthetic_model_bytes("iv"))
    soilfuse("repredict", "--state", lab.state, "--model", other)
    other.unlink()
    (model,) = {result["model"] for result in overdue()}
    lab.do("reference")
    assert {(result["model"], result["revision"], result["quality"]) for result in overdue()} == {(model, 3, "ok")}


def test_a_bag_is_measured_under_its_waypoints_id_and_a_mistaken_one_is_mended(lab, tmp_path):
    drive(start_survey(lab), 30)
    lab.do("bag", sample="B1")
    lab.do("bag", sample="B2")
    lab.do("relabel", sample="B1", to="B2", expect="refused")
    lab.do("relabel", sample="B1", to="B3")
    lab.do("void", sample="B2")
    assert [sample for _, sample in lab.station.store.places.bags()] == ["B3"]
    lab.do("unvoid", sample="B2")
    assert len(lab.station.store.places.bags()) == 2
    assert "survey goes on" in lab.do("stop").message
    points = {result["sample"] for result in finished(lab)}
    sample, lat, lon = soilfuse("select", "--state", lab.state, "-n", 1).stdout.splitlines()[-1].split()
    lab.bench.ground = None
    lab.do("measure", sample=min(points - {sample}), expect="refused")
    lab.do("void", sample=lab.measure(sample).sample)
    result = lab.do("relabel", sample=lab.measure("typo").sample, to=sample).data
    assert (result.mode, result.lat, result.lon) == ("station", float(lat), float(lon))


def test_a_waypoints_bag_is_marked_only_there_and_is_then_what_its_id_means(lab):
    drive(start_survey(lab), 40)
    finished(lab)
    here = lab.clock.track.now()
    plane = LocalPlane(here.lat_deg, here.lon_deg)
    placed = [point for point in lab.newest() if point["lat"]]
    points = sorted(placed, key=lambda point: np.hypot(*plane.metres(point["lat"], point["lon"])))
    near, far = points[0]["sample"], points[-1]["sample"]
    assert "m from here" in lab.do("bag", sample=far, expect="refused").message
    lab.do("bag", sample=near)
    assert [sample for _, sample in lab.station.store.places.bags()] == [near]
    lab.do("void", sample=near)
    assert not lab.station.store.places.bags()
    assert [point for point in lab.newest() if "voided" in point["flags"]] == []


def test_a_new_field_stays_new_while_the_receiver_has_no_fix(tmp_path):
    (model := tmp_path / "placed.onnx").write_bytes(placed_model_bytes())
    with Lab(tmp_path, None, "asd", model, DrivingClock()) as lab:
        drive(start_survey(lab), 10)
        lab.clock.has_fix = False
        drive(lab, 15)
        results = finished(lab)[3:]
    assert {result["lat"] is None for result in results} == {True, False}
    assert all("new_field" in result["flags"] for result in results)


@pytest.mark.parametrize("visnir", ["ocean", "asd"])
def test_results_of_one_frame_each_keep_their_values_and_their_intervals_hold(tmp_path, visnir):
    (model := tmp_path / "model.onnx").write_bytes(synthetic_model_bytes(None))
    with Lab(tmp_path, None, visnir, model, DrivingClock(Vehicle(speed_m_s=15)), survey={"average_s": 0.001}) as lab:
        start_survey(lab)
        wait_for(lambda: lab.count("messages") > 300, 100)
        results = [result for result in finished(lab) if result["lat"]]
    rng, plane = np.random.default_rng(0), lab.clock.vehicle.plane
    measured = [FIELD.soil(*plane.metres(result["lat"], result["lon"])).lab_values(rng) for result in results]
    assert np.mean([result["quality"] == "rejected" for result in results]) < 0.03
    assert covered([SimpleNamespace(**result) for result in results], measured) > 85
