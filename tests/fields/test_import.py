"""`import`, of spectra and of another station's store."""

import shutil
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from soilfuse_calibration import read_library
from soilfuse_daemon.prediction.resolver import Resolver
from soilfuse_daemon.prediction.stored_library import standards_in
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError
from support.data import TAVARES_BEAM
from support.fields import Job, numbers, read_table, synthetic_field, track, write_table
from support.processes import command
from support.station import BRIEF, SOILS, Lab, stored_results
from support.survey import DrivingClock, drive, start_survey
from support.synthetic import write_tables

FIELD = synthetic_field(track(2, 30))
RELEASED = Path(__file__).parents[1] / "daemon" / "released" / "backup-format-1.zip"


def results(state, **selection):
    with Store(state) as store:
        return [result for page in store.results.pages(Selection(**selection)) for result in page]


def test_a_track_keeps_its_ids_places_and_times_and_importing_twice_adds_nothing(tmp_path):
    times = [("2026-10-05", f"09:00:{second:02}Z") for second in range(len(FIELD))]
    rows = (
        [*time, sample, *place, *row]
        for time, sample, place, row in zip(times, FIELD.ids, FIELD.degrees, FIELD.spectra)
    )
    table = write_table(tmp_path / "log.csv", ["Date", "Time", "id", "Latitude", "Longitude", *FIELD.axis], rows)
    options = ["--visnir", table, "--mode", "moving", "--job", "north", "--state", tmp_path / "new"]
    command("import", *options)
    found = results(tmp_path / "new")
    assert [(each.sample, each.lat, each.lon) for each in found] == list(zip(FIELD.ids, *FIELD.degrees.T))
    assert (found[3].time, found[3].mode, found[3].station) == ("2026-10-05T09:00:03.000Z", "moving", "office")
    assert "12 were imported before" in command("import", *options)
    assert len(stored_results(tmp_path / "new")) == len(FIELD)


def test_a_track_needs_no_ids_and_its_passes_are_not_taken_for_them(tmp_path):
    rows = ([number // 6, *place, *row] for number, (place, row) in enumerate(zip(FIELD.degrees, FIELD.spectra)))
    table = write_table(tmp_path / "day1.csv", ["Pass", "lat", "lon", *FIELD.axis], rows)
    command("import", "--visnir", table, "--mode", "moving", "--job", "north", "--state", tmp_path / "state")
    assert [each.sample for each in results(tmp_path / "state")] == [f"day1-{number}" for number in range(1, 13)]


def test_other_soil_under_a_used_id_is_refused_and_a_bad_spectrum_is_kept_and_flagged(tmp_path):
    job = Job(tmp_path, FIELD[:6])
    with pytest.raises(InputError, match="other spectra under the ids s5, s6"):
        Job(tmp_path, replace(FIELD[4:], spectra=FIELD.spectra[4:] * 1.01))
    assert len(results(job.state)) == 6
    spectra = FIELD.spectra[6:].copy()
    spectra[0] += 0.7
    assert "1 are flagged brighter_than_soil" in Job(tmp_path, replace(FIELD[6:], spectra=spectra)).imported


def test_imported_tables_give_the_values_that_predict_gives(tmp_path, model_path):
    tables, state = write_tables(tmp_path, 6)[0], tmp_path / "state"
    command("predict", model_path, *tables, "--out", tmp_path / "p.csv")
    state.mkdir()
    shutil.copy(model_path, state / "station.onnx")
    command("import", *tables[:2], "--job", "batch", "--state", state)
    command("import", *tables, "--beam", "15,30,360", "--beam", "45,30,360", "--job", "batch", "--state", state)
    imported = [[each.values["Clay"], each.values["pH"]] for each in results(state)]
    assert imported == pytest.approx(numbers(read_table(tmp_path / "p.csv"), "Clay", "pH"), rel=2e-3)


def test_instruments_files_bring_their_own_positions(data, tmp_path):
    (folder := tmp_path / "files").mkdir()
    sed = (data / "files" / "1566060_09506_working.sed").read_bytes()
    (folder / "a.sed").write_bytes(
        sed.replace(b"Latitude: n/a", b"Latitude: -14.5").replace(b"Longitude: n/a", b"Longitude: -57.25")
    )
    sig = (data / "files" / "BNL13001_000.sig").read_text()
    sig = sig.replace("longitude=  ", "longitude= 11100.0000W, 11130.0000W").replace(
        "latitude=  ", "latitude= 5300.0,N, 5315.0,N"
    )
    (folder / "b.sig").write_text(sig)
    shutil.copy(data / "files" / "v7sample00003.asd", folder / "c.asd")
    pdz = (data / "files" / "pdz25_example.pdz").read_bytes()
    fix = struct.pack("<HIiddf", 138, 24, 1, 45.0, 7.0, 0)
    (folder / "d.pdz").write_bytes(pdz[:20] + fix + pdz[20:])
    command("import", "--visnir", folder, "--xrf", folder, "--job", "bags", "--state", tmp_path / "state")
    places = {each.sample: (each.lat, each.lon) for each in results(tmp_path / "state")}
    assert places == {"a": (-14.5, -57.25), "b": (53.25, -111.5), "c": (None, None), "d": (45.0, 7.0)}


def test_a_running_station_publishes_an_import_but_its_checks_and_its_latest_are_its_own(tmp_path, model_path):
    with Lab(tmp_path, model=model_path, procedure=BRIEF).start() as lab:
        lab.measure("own")
        lab.fail_a_blank()
        Job(tmp_path, FIELD[:3], mode="station", state=lab.state)
        flags = {each["sample"]: each["flags"] for each in lab.newest() if each["kind"] == "soil"}
        assert [sample for sample, own in flags.items() if "blank_failed" in own] == ["own"] and len(flags) == 4
        assert b'"own"' in lab.station.store.results.latest()


def said_of(found):
    numbering = {"revision", "station", "stream", "seq"}
    return {each.id: {name: getattr(each, name) for name in set(each.__struct_fields__) - numbering} for each in found}


def test_a_merge_gives_the_same_results_and_brings_later_changes(tmp_path, model_path):
    office = tmp_path / "office"
    with Lab(tmp_path, model=model_path, clock=DrivingClock(), procedure=BRIEF) as lab:
        drive(start_survey(lab), 20)
        lab.do("bag", sample="B1")
        lab.do("survey", running=False)
        lab.bench.ground = None
        lab.measure("doubtful")
        lab.fail_a_blank()
        lab.do("blank")
        lab.measure("twice", SOILS[1])
        command("lab", write_table(tmp_path / "lab.csv", ["id", "pH"], [["B1", 6.1]]), "--state", lab.state)
        for change in (
            None,
            lambda: lab.measure("twice", answers={"used_id": "replicate"}),
            lambda: lab.do("void", sample="doubtful"),
        ):
            if change:
                change()
            command("import", "--from", lab.state, "--state", office)
            assert said_of(results(office, with_voided=True)) == said_of(results(lab.state, with_voided=True))
        assert all(ours.revision > theirs.revision for ours, theirs in zip(results(office), results(lab.state)))
        assert command("samples", "--state", office) == command("samples", "--state", lab.state)
        count = len(stored_results(office))
        assert "Added 0 measurements and 0 lab values" in command("import", "--from", lab.state, "--state", office)
        assert "Added 0 measurements" in command("import", "--from", office, "--state", lab.state)
        assert len(stored_results(office)) == count


def test_a_released_backup_merges_whole_and_a_correction_here_outlasts_a_second_import(tmp_path):
    command("restore", RELEASED, "--config", tmp_path / "restored" / "station.toml")
    with Store(restored := tmp_path / "restored" / "state") as store:
        Resolver(store).resolve_all()
    command("import", "--from", RELEASED, "--state", office := tmp_path / "office")
    ours, theirs = (results(each, with_voided=True) for each in (office, restored))
    assert [(each.id, each.quality, set(each.flags)) for each in ours] == [
        (each.id, each.quality, set(each.flags)) for each in theirs
    ]
    values = [np.array([[*each.values.values()] or [None] * 5 for each in own], float) for own in (ours, theirs)]
    assert values[0] == pytest.approx(values[1], rel=1e-4, nan_ok=True)
    command(
        "positions",
        write_table(tmp_path / "p.csv", ["id", "lat", "lon"], [["good", 52, 5]]),
        "--job",
        "north",
        "--state",
        office,
    )
    command("import", "--from", RELEASED, "--state", office)
    assert next(each.lat for each in results(office) if each.sample == "good") == 52


def test_two_stations_never_put_two_soils_under_one_id(tmp_path):
    ours, theirs = Job(tmp_path / "ours", FIELD[:6]), Job(tmp_path / "theirs", FIELD[3:])
    assert '3 survey points had ids that are in use, and now start "office-"' in command(
        "import", "--from", theirs.state, "--state", ours.state
    )
    assert len({each.sample for each in results(ours.state, job="north")}) == 15
    third = Job(tmp_path / "third", FIELD[:2], mode="station")
    third.send(np.arange(2))
    for _ in range(2):
        command("import", "--from", third.state, "--state", ours.state)
    with Store(ours.state) as store:
        assert {each.job for each in store.lab.of(None)} == {"north (office)"} and len(store.jobs.names()) == 2


def test_what_is_no_store_is_refused(tmp_path):
    (tmp_path / "notes.zip").write_text("notes")
    for source, cause in (("notes.zip", "neither a state folder nor"), (".", "holds no store"), ("state", "itself")):
        with pytest.raises(InputError, match=cause):
            command("import", "--from", tmp_path / source, "--state", tmp_path / "state")


def test_lab_values_follow_a_point_that_a_merge_has_renamed_and_its_old_id_is_refused(tmp_path):
    ours, theirs = Job(tmp_path / "ours", FIELD[:6]), Job(tmp_path / "theirs", replace(FIELD[6:], ids=FIELD.ids[:6]))
    command("import", "--from", theirs.state, "--state", ours.state)
    theirs.send(bags := theirs.select(2))
    command("import", "--from", theirs.state, "--state", ours.state)
    ours.run("samples", "--out", tmp_path / "samples.csv")
    listed = {(row["id"], float(row["lon"]), row["lab"]) for row in read_table(tmp_path / "samples.csv")}
    assert listed == {(f"office-{theirs.field.ids[bag]}", theirs.field.degrees[bag, 1], "received") for bag in bags}
    with pytest.raises(InputError, match=r"could be north/s\d or office-s\d"):
        ours.run("lab", theirs.folder / "lab.csv")


def test_a_later_merge_brings_moves_withdrawals_and_positions_and_an_older_copy_takes_nothing_back(tmp_path):
    job, office = Job(tmp_path, FIELD), tmp_path / "office"
    old = shutil.copytree(job.state, tmp_path / "old")
    job.send(np.array([0, 1, 11]))

    def place(lat):
        job.run("positions", write_table(tmp_path / "p.csv", ["id", "lat", "lon"], [["B1", lat, 4]]))

    changes = [
        lambda: place(51),
        lambda: place(52),
        lambda: place(51),
        lambda: job.run("lab", "--withdraw", "s2"),
        lambda: job.run("move", "s9", "--through", "s12", "--to-job", "south"),
        lambda: job.run("void", "s3"),
    ]
    for change in changes:
        change()
        for source in (job.state, old):
            command("import", "--from", source, "--state", office)
            assert command("samples", "--points", "--state", office) == command(
                "samples", "--points", "--state", job.state
            )


def test_two_methods_that_meet_in_a_merge_make_no_map(tmp_path):
    job = Job(tmp_path, FIELD)
    command("import", "--from", job.state, "--state", office := tmp_path / "office")
    job.send(np.arange(3), "--method", "pH=H2O")
    command("lab", FIELD[6:].write_lab(tmp_path / "other.csv"), "--method", "pH=CaCl2", "--state", office)
    command("import", "--from", job.state, "--state", office)
    said = command("map", "--state", office, "--out", tmp_path / "map.csv")
    assert "Wrote Clay, OC, Ca, Mg" in said and "The method of pH" in said
    with pytest.raises(InputError, match="cannot be mixed"):
        command("calibrate", "--state", office, "--out", tmp_path / "model.onnx")


def test_a_file_is_known_under_another_name_or_after_a_merge_and_its_corrected_positions_count(tmp_path):
    def imported(name, degrees, state):
        table = write_table(tmp_path / name, ["lat", "lon", *FIELD.axis], np.hstack([degrees, FIELD.spectra]))
        return command("import", "--visnir", table, "--mode", "moving", "--job", "north", "--state", state)

    imported("log.csv", FIELD.degrees, first := tmp_path / "first")
    assert "Imported 0" in imported("log (1).csv", FIELD.degrees, first)
    command("import", "--from", first, "--state", tmp_path / "second")
    assert "Imported 0" in imported("log.csv", FIELD.degrees, tmp_path / "second")
    assert "12 of them have a new position" in imported("log.csv", FIELD.degrees + 0.01, first)
    assert [each.lat for each in results(first)] == pytest.approx(FIELD.degrees[:, 0] + 0.01)


def test_an_imported_table_gives_the_spectra_that_calibrate_reads_from_it(data, tmp_path):
    table = data / "tavares2022/xrf.tsv"
    command("import", "--xrf", table, "--beam", "35,7,270", "--state", tmp_path, "--job", "a")
    direct = read_library(xrf=table, beams=[TAVARES_BEAM])
    with Store(tmp_path) as store:
        stored = standards_in(store, "a")
    assert stored.onto(direct.layout).spectra == pytest.approx(direct.spectra, rel=1e-3, abs=1e-3)
