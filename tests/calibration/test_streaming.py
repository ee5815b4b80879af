"""Tables that are too large for memory, and several tables as one library."""

import tracemalloc

import numpy as np
import pytest

from soilfuse_calibration import Beam, InputError, read_lab, read_library
from soilfuse_calibration.data.library_files import SpectraFiles
from soilfuse_calibration.data.tables import delimited, spooled_rows
from support.synthetic import write_table

NM = np.arange(400.0, 1400, 5)


def reflectance(count, nm=NM):
    return (0.2 + np.linspace(0, 0.2, count)[:, None] + nm / 10_000).round(6)


def table(path, ids, nm=NM):
    return write_table(path, [["id", *nm], *([sample, *row] for sample, row in zip(ids, reflectance(len(ids), nm)))])


@pytest.fixture
def small_buffers(monkeypatch):
    monkeypatch.setattr(spooled_rows, "_IN_MEMORY_BYTES", 50_000)
    monkeypatch.setattr(spooled_rows, "BLOCK_ROWS", 64)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 5000)


def test_a_table_is_never_held_whole(tmp_path, small_buffers):
    nm = np.arange(400.0, 1400, 2)
    path, expected = table(tmp_path / "t.csv", [f"s{i}" for i in range(3000)], nm), reflectance(3000, nm)
    read_library(table(tmp_path / "first.csv", ["a", "b"]))  # so that imports are not counted
    tracemalloc.start()
    sums = np.concatenate([block.spectra.sum(axis=1) for block in SpectraFiles([path], []).open().blocks()])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sums == pytest.approx(expected.sum(axis=1)) and peak < expected.nbytes / 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_late_rows_are_read_like_the_first_whatever_they_hold(tmp_path, small_buffers, encoding):
    ids = [*(f"s{i}" for i in range(300)), "Müller", "a, b", 'say "c"', "two lines", "s0"]
    values = np.vstack([reflectance(304), reflectance(304)[:1] + 0.002])
    rows = [[sample, *row, "note"] for sample, row in zip(ids, values)]
    rows[303][0], rows[290][3], heading = "two\nlines", f" {rows[290][3]:.6E}", ["id", *NM, "remark"]
    path = write_table(tmp_path / "t.csv", [heading, *rows[:200], heading, [], *rows[200:]])
    path.write_bytes(path.read_bytes().decode().encode(encoding))
    library = read_library(path)
    assert library.ids == ids[:-1] and len(library.notes) == (encoding == "cp1252")
    assert library.spectra == pytest.approx(np.vstack([values[0] + 0.001, values[1:-1]]))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda cells: cells[:50] + cells[51:], "row 291: the value under 1395.0 is missing"),
        (lambda cells: [*cells, "0.3"], "row 291 has 202 cells"),
        (lambda cells: ['"a,0.3"', *cells[2:]], "row 291: the value under 1395.0 is missing"),
        (lambda cells: [*cells[:9], "true", *cells[10:]], 'row 291: the value under 440.0 is "true"'),
    ],
)
def test_a_late_row_that_is_spoilt_is_named(tmp_path, spoil, words):
    lines = table(tmp_path / "t.csv", [f"s{i}" for i in range(300)]).read_text().splitlines()
    lines[290] = ",".join(spoil(lines[290].split(",")))
    (tmp_path / "t.csv").write_text("\n".join([*lines, ""]))
    with pytest.raises(InputError, match=words):
        read_library(tmp_path / "t.csv")


def test_several_tables_are_cut_to_their_common_range(tmp_path):
    wide, narrow = table(tmp_path / "a.csv", "ab"), table(tmp_path / "b.csv", "cd", np.arange(500.0, 1601, 2))
    library = read_library([wide, narrow])
    common = np.arange(500.0, 1400, 5)
    assert library.ids == [*"abcd"] and library.layout.wavelengths_nm == tuple(common)
    assert library.spectra == pytest.approx(np.tile(reflectance(2, common), (2, 1)), abs=2e-4)
    assert sum("cut to what every source covers, 500–1395 nm" in note for note in library.notes) == 2
    with pytest.raises(InputError, match="both have a, b"):
        read_library([wide, table(tmp_path / "c.csv", "ab")])
    with pytest.raises(InputError, match="almost no wavelengths in common"):
        read_library([wide, table(tmp_path / "d.csv", "ef", np.arange(1500.0, 2400, 5))], visnir_unit="reflectance")


def test_xrf_tables_of_one_beam_hold_different_samples(tmp_path):
    kev = 0.02 * np.arange(1, 800)
    paths = [
        table(tmp_path / f"{ids}{n}.csv", ids, own) for n, own in enumerate([kev, kev[:600]]) for ids in ("ab", "cd")
    ]
    low, high = Beam(15, 30, 10), Beam(45, 30, 10)
    library = read_library(xrf=[paths[0], paths[1], paths[3], paths[0]], beams=[low, high, low, high])
    assert library.ids == [*"abcd"] and library.layout.beams == (low, high)
    assert [len(axis) for axis in library.layout.energies_kev] == [600, 799] and np.isfinite(library.spectra).all()


def test_two_labs_headings_become_one_attribute(tmp_path):
    german = write_table(tmp_path / "de.csv", [["id", "Ton (%)", "pH"], ["a", 20, 6], ["b", 30, 7]])
    english = write_table(tmp_path / "en.csv", [["id", "Clay (%)"], ["c", 40], ["d", 10]])
    lab = read_lab([german, english], rename={"ton": "Clay"})
    assert (lab.attributes, lab.units, lab.values[:, 0].tolist()) == (["Clay", "pH"], ["%", ""], [20, 30, 40, 10])
    with pytest.raises(InputError, match='No lab values are named "Tom"'):
        read_lab([german, english], rename={"Tom": "Clay"})
    with pytest.raises(InputError, match='two columns named "pH"'):
        read_lab(german, rename={"Ton": "pH"})
