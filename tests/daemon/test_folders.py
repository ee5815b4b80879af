"""Watched folders, and folders of files for calibrate and predict."""

import csv
import os
import shutil
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from soilfuse_calibration import read_library
from soilfuse_daemon.acquisition.folders.listing import FolderListing
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.errors import StoreError
from soilfuse_daemon.store.verdicts import Verdict
from soilfuse_drivers.scans import Beam
from support.data import estimates
from support.processes import soilfuse, wait_for
from support.station import SOILS, Lab, stored_results
from support.synthetic import write_table

KEV, NM = 0.02 * np.arange(2048), np.arange(350.0, 2501)
PATTERN = {"driver": "folder", "pattern": "{sample}_*_{replicate}", "replicates": 2, "settle_s": 1}


def write_emsa(path, soil, kv, seed=0):
    counts = np.random.default_rng([seed, *path.name.encode()]).poisson(soil.rates(Beam(kv, 30, 1), KEV) * 80)
    head = (
        f"#FORMAT : EMSA/MAS\n#NPOINTS : 2048\n#XUNITS : keV\n#DATATYPE : XY\n#LIVETIME : 80\n#BEAMKV : {kv}\n"
        "#PROBECUR : 30000\n#SPECTRUM :\n"
    )
    path.write_text(head + "".join(f"{kev:.2f}, {count}\n" for kev, count in zip(KEV, counts)) + "#ENDOFDATA :\n")


def write_sed(path, soil):
    values = soil.reflectance(NM) + np.random.default_rng(list(path.name.encode())).normal(0, 3e-4, len(NM))
    head = "Version: 2.2\nInstrument: PSR\nDetectors: 512\nChannels: 2151\nData:\nWvl\tReflect. %\n"
    path.write_text(head + "".join(f"{nm}\t{100 * value:.4f}\n" for nm, value in zip(NM, values)))


def write_sample(xrf, visnir, sample, soil):
    for replicate in (1, 2):
        for kv in (15, 45) if xrf else ():
            write_emsa(xrf / f"{sample}_{kv}_{replicate}.msa", soil, kv)
        if visnir:
            write_sed(visnir / f"{sample}_nir_{replicate}.sed", soil)


@pytest.fixture
def lab(tmp_path, model_path):
    folders = {name: PATTERN | {"path": str(tmp_path / name)} for name in ("xrf", "visnir")}
    for name in folders:
        (tmp_path / name).mkdir()
    with Lab(tmp_path, model=model_path, **folders) as lab:
        yield lab


def look(lab):
    """Two looks, a settling time apart."""
    with lab.station.turns.occupied(Dialogue()):
        for _ in range(2):
            lab.station.folders.look()
            lab.clock.advance(2)
    lab.station.resolver.resolve_all()
    return stored_results(lab.state)


def test_a_sample_waits_for_all_its_files_across_a_restart_and_each_is_taken_once(lab, tmp_path):
    write_sample(tmp_path / "xrf", None, "007", SOILS[0])
    (last := tmp_path / "xrf/007_45_2.msa").rename(tmp_path / "later")
    assert look(lab.start()) == []
    assert "2 more vis-NIR; 1 more XRF at 45 kV" in soilfuse("status", "--state", lab.state).stdout
    lab.start()
    write_sample(None, tmp_path / "visnir", "007", SOILS[0])
    (tmp_path / "later").rename(last)
    (result,) = look(lab)
    assert (result["sample"], result["quality"], lab.waiting_for(), lab.station.status.state().waiting_samples) == (
        "007",
        "ok",
        [],
        [],
    )
    assert result["values"]["Clay"] == pytest.approx(SOILS[0].attributes()[0], abs=25)
    assert (len(look(lab.start())), lab.count("scans")) == (1, 6)


def test_the_watcher_runs_by_itself_and_waits_until_a_file_is_whole(lab, tmp_path):
    write_sed(path := tmp_path / "visnir/a_nir_1.sed", SOILS[0])
    content = path.read_bytes()
    lab.start()
    for size in (1000, 9000):
        path.write_bytes(content[:size])
        lab.clock.advance(0.6)
    path.write_bytes(content)
    wait_for(lambda: lab.clock.advance(0.05) or lab.count("scans"))
    assert "bad_files" not in lab.warnings()


def test_a_late_file_does_not_take_away_a_pruned_result(lab, tmp_path):
    write_sample(tmp_path / "xrf", tmp_path / "visnir", "a", SOILS[0])
    (whole,) = look(lab.start())
    soilfuse("prune", "--state", lab.state, "--job", "default", "--yes")
    for kv in (15, 45):
        write_emsa(tmp_path / f"xrf/a_{kv}_3.msa", SOILS[0], kv)
    write_sed(tmp_path / "visnir/a_nir_3.sed", SOILS[0])
    assert (look(lab), lab.count("scans")) == ([whole], 3)


def test_the_two_sensors_files_may_have_the_same_name(lab, tmp_path):
    write_emsa(tmp_path / "xrf/a_x_1.txt", SOILS[0], 15)
    write_sed(tmp_path / "visnir/a_x_1.txt", SOILS[0])
    look(lab.start())
    assert sorted(each.scan.sensor for each in lab.scans(1)) == ["visnir", "xrf"]


def test_files_that_come_after_a_failed_check_are_marked(lab, tmp_path):
    write_sample(None, tmp_path / "visnir", "a", SOILS[0])
    look(lab.start())
    store = lab.station.store
    for passed in (True, False):
        store.verdicts.add(Verdict("check", store.scans.next_id(), passed, None))
    write_sample(tmp_path / "xrf", None, "a", SOILS[0])
    assert look(lab)[-1]["flags"] == ["check_failed"]


def test_a_sample_whose_settling_met_a_failing_disk_is_still_published(lab, tmp_path):
    measurements = lab.start().station.store.measurements
    set_stage, measurements.set_stage = measurements.set_stage, Mock(side_effect=StoreError("The disk failed."))
    write_sample(tmp_path / "xrf", tmp_path / "visnir", "a", SOILS[0])
    with suppress(StoreError):
        look(lab)
    measurements.set_stage = set_stage
    assert wait_for(lambda: stored_results(lab.state))[-1]["quality"] == "ok"


def test_a_late_or_corrected_file_raises_the_revision(lab, tmp_path):
    write_sample(tmp_path / "xrf", None, "a", SOILS[0])
    look(lab.start())
    early = lab.do("finish", sample="a").data
    assert (early.sensors, early.quality) == (["xrf"], "degraded")
    write_sample(None, tmp_path / "visnir", "a", SOILS[0])
    whole = look(lab)[-1]
    assert (whole["id"], whole["quality"], whole["revision"] > 1) == (early.id, "ok", True)
    write_emsa(tmp_path / "xrf/a_15_1.msa", SOILS[0], 15, seed=1)
    corrected = look(lab)[-1]
    assert (corrected["revision"], corrected["live_time_s"], lab.count("scans")) == (whole["revision"] + 1, 320, 7)


def test_bad_files_are_reported_and_nothing_is_deleted_or_stopped(lab, tmp_path):
    write_sample(tmp_path / "xrf", tmp_path / "visnir", "a", SOILS[0])
    (tmp_path / "xrf/b_15_1.msa").write_bytes((tmp_path / "xrf/a_15_1.msa").read_bytes()[:5000])
    shutil.copy(tmp_path / "xrf/a_15_1.msa", tmp_path / "xrf/c_15_1.msa")
    write_emsa(tmp_path / "xrf/unnamed.msa", SOILS[1], 15)
    assert len(look(lab.start())) == 1
    assert all(
        cause in lab.warnings()["bad_files"] for cause in ("cut short", "same content as a_15_1.msa", "not named as")
    )
    assert len(list((tmp_path / "xrf").iterdir())) == 7


def test_files_join_a_sample_measured_live_and_a_subfolder_names_the_job(tmp_path, model_path):
    (tmp_path / "xrf/north").mkdir(parents=True)
    with Lab(tmp_path, PATTERN | {"path": str(tmp_path / "xrf")}, model=model_path).start() as lab:
        lab.do("job", name="north")
        assert lab.measure("a", SOILS[2]) is None
        lab.do("job", name="south")
        write_sample(tmp_path / "xrf/north", None, "a", SOILS[2])
        (result,) = look(lab)
    assert (result["job"], result["sensors"], result["quality"]) == ("north", ["visnir", "xrf"], "ok")


def test_calibrate_and_predict_read_folders_and_agree_with_the_station(lab, tmp_path):
    for number, soil in enumerate(SOILS):
        write_sample(tmp_path / "xrf", tmp_path / "visnir", f"s{number}", soil)
    (tmp_path / "lab.csv").write_text(
        "id,Clay\n" + "".join(f"s{n},{soil.attributes()[0]}\n" for n, soil in enumerate(SOILS[1:], 1))
    )
    spectra = ["--visnir", tmp_path / "visnir", "--xrf", tmp_path / "xrf", "--pattern", PATTERN["pattern"]]
    soilfuse(
        "calibrate",
        "--lab",
        tmp_path / "lab.csv",
        *spectra,
        "--out",
        lab.state / "station.onnx",
        "--validate",
        "cv:1x3",
    )
    soilfuse("predict", lab.state / "station.onnx", *spectra, "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        predicted = {row["id"]: float(row["Clay"] or row["Clay_extrapolated"]) for row in csv.DictReader(file)}
    assert predicted["s0"] == pytest.approx(SOILS[0].attributes()[0], abs=15)
    published = {
        result["sample"]: result["values"]["Clay"] or result["extrapolated"]["Clay"] for result in look(lab.start())
    }
    assert published == pytest.approx(predicted, rel=1e-5)


def test_a_file_that_is_overwritten_and_put_back_gives_its_first_result_again(lab, tmp_path):
    write_sample(tmp_path / "xrf", tmp_path / "visnir", "a", SOILS[0])
    first, path = look(lab.start())[-1], tmp_path / "xrf/a_15_1.msa"
    content = path.read_bytes()
    write_emsa(path, SOILS[1], 15)
    assert estimates(look(lab)[-1]) != pytest.approx(estimates(first))
    path.write_bytes(content)
    assert look(lab)[-1]["values"] == pytest.approx(first["values"])


def test_a_scan_saved_twice_is_one_replicate(lab, tmp_path):
    write_sample(tmp_path / "xrf", tmp_path / "visnir", "a", SOILS[0])
    again = (tmp_path / "xrf/a_15_1.msa").read_text().replace("#SPECTRUM", "#TITLE : again\n#SPECTRUM")
    (tmp_path / "xrf/a_15_2.msa").write_text(again)
    assert look(lab.start()) == []
    assert "same content as a_15_1.msa" in lab.warnings()["bad_files"]
    (tmp_path / "xrf/a_45_2.msa").unlink()
    library = read_library(None, [tmp_path / "xrf"], naming={"xrf": lab.station.config.xrf})
    assert library.live_time_s.tolist() == [[80, 80]]


def test_a_growing_file_adds_its_new_samples_and_revives_no_voided_one(data, tmp_path):
    rows = list(csv.reader((data / "files/Spectra_05_01_21.csv").read_text().splitlines()))
    (folder := tmp_path / "xrf").mkdir()
    with Lab(tmp_path, {"driver": "folder", "path": str(folder), "settle_s": 1}, None, procedure={}).start() as lab:
        write_table(folder / "day.csv", [row[:8] for row in rows])
        before = {result["sample"] for result in look(lab)}
        lab.do("void", sample=min(before))
        count = len(stored_results(lab.state))
        write_table(folder / "week.csv", rows)
        added = {result["sample"] for result in look(lab)[count:]}
    assert added
    assert min(before) not in added


def test_a_file_that_was_locked_is_taken_once_it_can_be_read(lab, tmp_path, monkeypatch):
    write_sed(tmp_path / "visnir/a_nir_1.sed", SOILS[0])
    lab.start()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", Mock(side_effect=PermissionError(13, "Permission denied")))
        look(lab)
        assert lab.count("scans") == 0
    look(lab)
    assert (lab.count("scans"), "bad_files" in lab.warnings()) == (1, False)


def test_replacing_the_live_scans_keeps_those_from_files(tmp_path, model_path):
    (tmp_path / "xrf").mkdir()
    with Lab(tmp_path, PATTERN | {"path": str(tmp_path / "xrf")}, model=model_path).start() as lab:
        write_sample(tmp_path / "xrf", None, "a", SOILS[2])
        look(lab)
        first, second = lab.measure("a", SOILS[2]), lab.measure("a", answers={"used_id": "replace"})
    assert (second.sensors, second.live_time_s, second.id == first.id) == (["visnir", "xrf"], 320, False)


def test_a_waiting_sample_that_is_voided_and_brought_back_waits_again(lab, tmp_path):
    write_sed(tmp_path / "visnir/a_nir_1.sed", SOILS[0])
    look(lab.start())
    for command in ("void", "unvoid"):
        lab.do(command, sample="a")
    assert (look(lab), len(lab.station.status.state().waiting_samples)) == ([], 1)


def test_an_id_corrected_inside_a_file_of_many_samples_moves_its_scans(data, tmp_path):
    rows = [row[:8] for row in csv.reader((data / "files/Spectra_05_01_21.csv").read_text().splitlines())]
    (folder := tmp_path / "xrf").mkdir()
    with Lab(tmp_path, {"driver": "folder", "path": str(folder), "settle_s": 1}, None, procedure={}).start() as lab:

        def live_times(ids):
            write_table(folder / "day.csv", [["TestID", *ids], *rows[1:]])
            newest = {result["id"]: result for result in look(lab)}.values()
            return {result["sample"]: result["live_time_s"] for result in newest if "voided" not in result["flags"]}

        first = live_times("aabbccd")
        assert live_times("aaxxccd") == {"a": first["a"], "x": first["b"], "c": first["c"], "d": first["d"]}
        assert live_times("ccbbaad") == first | {"a": first["c"], "c": first["a"]}


def test_a_large_idle_folder_is_rarely_listed_and_no_change_is_missed(tmp_path, monkeypatch):
    for number in range(5000):
        (tmp_path / f"{number}.msa").touch()
    listing, listed, scandir = FolderListing(tmp_path), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))

    def taken_in(looks):
        names = []
        for _ in range(looks):
            for path in listing.settled(0, 0):
                listing.mark_handled(path)
                names.append(path.name)
        return names

    assert len(taken_in(2)) == 5000 and taken_in(22) == [] and len(listed) == 4
    (tmp_path / "7.msa").write_text("overwritten, which leaves the folder's own time as it was")
    assert taken_in(7) == ["7.msa"]
    (tmp_path / "new.msa").touch()
    assert taken_in(2) == ["new.msa"]


def test_a_jobs_folder_among_many_files_is_rarely_listed(tmp_path, monkeypatch):
    for number in range(500):
        (tmp_path / f"{number}.msa").touch()
    listing, listed, scandir = FolderListing(tmp_path), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    for _ in range(42):
        listing.settled(0, 0, files_elsewhere=19_500)
    assert len(listed) == 2
