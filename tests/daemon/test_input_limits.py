"""Options given twice, and input that is too large, through the command line."""

import csv
import time
from dataclasses import replace

import openpyxl
import pytest

from soilfuse_calibration import calibrate
from support.processes import soilfuse
from support.synthetic import training_set, write_table, write_tables


def with_3_gb():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))


@pytest.mark.parametrize("option", ["--state", "--job", "--cell"])
def test_an_option_that_takes_one_value_is_refused_twice(option):
    assert (
        f"{option} is given 2 times" in soilfuse("map", option, "a", f"{option}=b", "--out", "m.png", expect=2).stderr
    )


def test_two_tables_of_vis_nir_are_not_taken_for_the_last():
    assert "given 2 times" in soilfuse("select", "--visnir", "a.csv", "--visnir", "b.csv", expect=2).stderr


def stray_cell(path):
    book = openpyxl.Workbook()
    book.active.append(["id", "pH"])
    book.active["XFD5000"] = "x"
    book.save(path := path.with_suffix(".xlsx"))
    return ["select", "--visnir", path], "limit of 20,000,000 cells"


def huge_table(path):
    with path.open("wb") as file:
        file.truncate(4_000_000_000)
    return ["select", "--visnir", path], "limit of 2,000 MB"


def old_mac_rows(path):
    path.write_bytes(b"id,400,410,420,430,440,450,460,470\r" + b"a,1,2,3,4,5,6,7,8\r" * 600_000)
    return ["select", "--visnir", path], "limit of 500,000"


def nested_boundary(path):
    path.write_text("[" * 200_000 + "]" * 200_000)
    return ["map", "--boundary", path, "--out", path.with_suffix(".png")], "limit of 100 levels"


@pytest.mark.parametrize("write", [stray_cell, huge_table, old_mac_rows, nested_boundary])
def test_input_past_a_limit_is_refused_at_once(tmp_path, write):
    (arguments, limit), started = write(tmp_path / "input"), time.monotonic()
    assert limit in soilfuse(*arguments, expect=2, preexec_fn=with_3_gb).stderr
    assert time.monotonic() < started + 30


def test_an_attribute_named_quality_gets_a_heading_of_its_own(tmp_path):
    data = replace(training_set(), attributes=["quality", "ID", "pH", "pH_lo", "Mg"])
    (model := tmp_path / "m.onnx").write_bytes(calibrate(data, method="ls2", validate="cv:1x2").model_bytes())
    soilfuse("predict", model, *write_tables(tmp_path, 3)[0], "--out", tmp_path / "out.csv")
    headings = next(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert len({heading.casefold() for heading in headings}) == len(headings) == 23


def test_each_table_gets_its_own_id_column(tmp_path):
    (spectra, table, *_), lab = write_tables(tmp_path, 14)
    rows = list(csv.reader(lab.read_text().splitlines()))
    write_table(
        lab, [["Sample ID" if not n else f"x{n}", "Beutel" if not n else row[0], row[1]] for n, row in enumerate(rows)]
    )
    options = ["calibrate", "--lab", lab, spectra, table, "--validate", "cv:1x2", "--out", tmp_path / "m.onnx"]
    assert "14 samples" in soilfuse(*options).stdout
    assert "14 samples" in soilfuse(*options, "--id", "Beutel").stdout
    assert 'No table has a column "Beutle"' in soilfuse(*options, "--id", "Beutle", expect=2).stderr
    assert "Send these 3" in soilfuse("select", spectra, table, "--id", "id", "-n", 3).stdout
