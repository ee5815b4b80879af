from contextlib import suppress

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soilfuse_calibration import join, read_lab, read_library
from soilfuse_calibration.data.tables import numbers, sheet
from soilfuse_calibration.data.tables.positions import read_positions
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Beam
from support.synthetic import write_table

NM = list(range(400, 900, 25))
SOIL = np.linspace(0.05, 0.4, len(NM)).round(3) * np.array([[1], [1.5]])
LAB = "id,Field,lat,lon,Texture,Clay (g/dm³),pH\n007,1,51.1,3.8,loam,1250,5.3\n8,2,51.2,3.9,sand,80,\n"


def spectra_text(heading="{}", values=SOIL, ids=("007", "8")):
    rows = [["id", "site", *map(heading.format, NM)], *([sample, "x", *row] for sample, row in zip(ids, values))]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def save(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


FORMS = {
    "plain": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "title": lambda text: "Results for North Farm, 2027\nDate:,2027-03-02\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n,,\n\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "no last line end": lambda text: text[:-1],
    "old Mac": lambda text: text.replace("\n", "\r"),
    "footnote": lambda text: text + "Measured by the lab\n",
    "a numbered first column": lambda text: "".join(
        f"{n or 'No'},{line}\n" for n, line in enumerate(text.splitlines())
    ),
    "row numbers": lambda text: "".join(f"{n or ''},{line}\n" for n, line in enumerate(text.splitlines())),
}


@pytest.mark.parametrize("form", FORMS)
def test_tables_as_people_save_them_give_the_clean_result(tmp_path, form):
    library = read_library(save(tmp_path, FORMS[form](spectra_text())))
    assert (library.ids, list(library.layout.wavelengths_nm)) == (["007", "8"], NM)
    assert library.spectra == pytest.approx(SOIL)
    lab = read_lab(save(tmp_path, FORMS[form](LAB)))
    assert (lab.ids, lab.attributes, lab.units) == (["007", "8"], ["Clay", "pH"], ["g/dm³", ""])
    np.testing.assert_equal(lab.values, [[1250, 5.3], [80, np.nan]])


@pytest.mark.parametrize("heading", ["X{}", "wl_{}", "{} nm", "{}.0", "R{}nm"])
def test_headings_in_other_spellings(tmp_path, heading):
    assert list(read_library(save(tmp_path, spectra_text(heading))).layout.wavelengths_nm) == NM


@pytest.mark.parametrize("heading", ["1,129.5", "1.129,5", "1 129.5"])
def test_a_heading_with_a_thousands_separator_is_a_band(tmp_path, heading):
    table = save(tmp_path, spectra_text().replace(",875\n", f',"{heading}"\n'))
    assert read_library(table).layout.wavelengths_nm[-1] == 1129.5


@pytest.mark.parametrize(
    ("band", "heading"), [(500, "#REF!"), (500, ""), (875, "#REF!"), (400, "400 nm"), (400, "NaN"), (875, "n/a")]
)
def test_a_band_under_a_broken_heading_is_never_dropped(tmp_path, band, heading):
    with pytest.raises(InputError, match=f'headed "{heading}", unlike the rest'):
        read_library(save(tmp_path, spectra_text().replace(f",{band}", f",{heading}", 1)))


def test_batches_may_spell_an_attribute_in_another_case(tmp_path):
    batches = [
        save(tmp_path, "id,Clay,Co,CO\n,-,-,-\na,1,2,3\n", "1.csv"),
        save(tmp_path, "ID,CLAY,CO\nb,4,5\n", "2.csv"),
    ]
    lab = read_lab(batches)
    assert lab.attributes == ["Clay", "Co", "CO"]
    np.testing.assert_array_equal(lab.values, [[1, 2, 3], [4, np.nan, 5]])


def test_a_workbook_with_several_sheets_asks_for_one(tmp_path):
    book = openpyxl.Workbook()
    for page, clay in ((book.active, 1), (book.create_sheet("March"), 230.125)):
        for row in (["Lab report"], [], ["id", "Clay"], [None, "g/kg"], [7, clay], ["007", "<0.9"]):
            page.append(row)
    book.save(tmp_path / "lab.xlsx")
    with pytest.raises(InputError, match="Sheet, March"):
        read_lab(tmp_path / "lab.xlsx")
    lab = read_lab(tmp_path / "lab.xlsx", sheet="March")
    assert (lab.ids, lab.units, lab.values.ravel().tolist()) == (["7", "007"], ["g/kg"], [230.125, 0.45])
    assert "half that limit" in lab.notes[0]


def test_percent_is_told_by_its_size_and_absorbance_is_asked_about(tmp_path):
    assert read_library(save(tmp_path, spectra_text(values=SOIL * 100))).spectra == pytest.approx(SOIL)
    path = save(tmp_path, spectra_text(values=-np.log10(SOIL)))
    with pytest.raises(InputError, match=r"looks like absorbance.*--visnir-unit"):
        read_library(path)
    assert read_library(path, visnir_unit="absorbance").spectra == pytest.approx(SOIL)


@pytest.mark.parametrize(("text", "cause"), [
    (spectra_text().replace("0.05,", "0.05?,", 1), 'row 2: the value under 400 is "0.05\\?"'),
    (spectra_text().replace("0.05,", ",", 1), "row 2: the value under 400 is missing"),
    (spectra_text().replace("0.05,", "-999,", 1), "row 2: the value under 400 is missing"),
    (spectra_text(values=SOIL.round(3))[:-3], 'row 3 ends in "0" with no line end'),
    (spectra_text()[:-40], "row 3: the value under .* is missing"),
    (spectra_text().replace("0.05,", "0,05,", 1), "row 2 has 23 cells"),
    (spectra_text().replace("007", ""), "row 2 has a spectrum but no id"),
    (spectra_text().replace("425", "400", 1), "400 stands twice"),
    (spectra_text(values=SOIL * [[1], [100]]), "row 2.*one unit"),
    (spectra_text(values=SOIL * 1e5), "cannot be soil"),
    (spectra_text().partition("\n")[2], "not vis-NIR wavelengths"),
    ("nm,a,b\n400,0.1,0.2\n410,0.1,0.2\n", "one column for each"),
    ("", "holds no table"),
])  # fmt: skip
def test_a_bad_table_of_spectra_names_the_place_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"table\.csv.*{cause}"):
        read_library(save(tmp_path, text))


@pytest.mark.parametrize(("text", "cause"), [
    ('id,pH\n1,5.1\n2,"5,3?"\n3,6\n', 'row 3: pH is "5,3\\?", which is not a number'),
    ('id,Ca\n1,"1,250"\n2,980\n', "could mean 1250 or 1.25"),
    ("id;Ca\n1;1.250\n2;980\n", "could mean 1250 or 1.25"),
    ("id,pH,pH\n1,5,6\n", "two columns"),
    ("id,pH\n1,5\n,6\n", "row 3 has values but no id"),
    ("1,5.1\n2,5.2\n", "no row of headings"),
])  # fmt: skip
def test_a_bad_lab_table_names_the_place_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_lab(save(tmp_path, text))


def test_batches_join_and_their_oddities_are_listed(tmp_path):
    first = save(tmp_path, "id,Clay [g/kg],P (Olsen)\n1,200,-999\n2,300,12\n2,300,14\n", "a.csv")
    lab = read_lab([first, save(tmp_path, "id,Clay (g kg-1),pH\n1,,6\n3,250,n/a\n", "b.csv")])
    assert lab.attributes == ["Clay", "P (Olsen)", "pH"]
    np.testing.assert_equal(lab.values, [[200, np.nan, 6], [300, 13, np.nan], [250, np.nan, np.nan]])
    assert all(
        any(words in note for note in lab.notes)
        for words in ("-999 is taken as missing", "2 (12 and 14)", "count once")
    )
    with pytest.raises(InputError, match=r"Clay is in % in .*c\.csv, but in g/kg"):
        read_lab([first, save(tmp_path, "id,Clay (%)\n4,25\n", "c.csv")])


def test_rows_join_on_their_id_and_near_matches_are_listed_not_joined(tmp_path):
    ids = [f"{number:03}" for number in range(1, 14)]
    library = read_library(save(tmp_path, spectra_text(values=SOIL[0] * np.linspace(1, 2, 13)[:, None], ids=ids)))
    lab = write_table(
        tmp_path / "lab.csv", [["id", "Clay"], *([sample.replace("007", "7"), int(sample)] for sample in reversed(ids))]
    )
    joined = join(library, read_lab(lab))
    assert joined.samples.spectra[:, 0] == pytest.approx(0.05 * (1 + (joined.samples.targets[:, 0] - 1) / 12))
    assert len(joined.ids) == 12
    assert 'No spectra for lab samples 7. These nearly match: "7" and "007".' in joined.notes
    with pytest.raises(InputError, match=r"no id in common.*nearly match"):
        join(library, read_lab(save(tmp_path, "id,Clay\n1,2\n2,3\n", "other.csv")))


@pytest.mark.parametrize("heading", ["{:.2f}", "{:.2f} keV", "eV"])
def test_xrf_replicates_pool_by_live_time_in_kev_or_ev(tmp_path, heading):
    kev = np.arange(1, 21) * 0.5
    headings = [str(value * 1000) if heading == "eV" else heading.format(value) for value in kev]
    path = write_table(
        tmp_path / "xrf.csv", [["id", "live_time_s", *headings], ["a", 10, *[1.5] * 20], ["a", 30, *[1.625] * 20]]
    )
    library = read_library(xrf=[path])
    assert (library.layout.energies_kev[0], library.spectra[0, 0], library.live_time_s[0, 0]) == (
        tuple(kev),
        1.59375,
        40,
    )


def test_a_table_of_whole_counts_is_divided_by_the_beams_time(tmp_path):
    path = write_table(tmp_path / "xrf.csv", [["id", *np.arange(1, 21) * 0.5], ["a", *[600] * 20]])
    assert read_library(xrf=[path], beams=[Beam(35, 7, 60)]).spectra[0, 0] == 10
    assert "probably counts" in read_library(xrf=[path]).notes[0]


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_a_table_past_the_limit_is_refused_before_it_is_parsed(tmp_path, line_end):
    with pytest.raises(InputError, match="over the limit of 500,000"):
        read_library(save(tmp_path, '"' + f"x{line_end}" * (sheet.MOST_ROWS + 100)))


def test_positions_are_read_and_the_equators_zero_is_refused(tmp_path):
    assert read_positions(save(tmp_path, "ID;Latitude;Longitude\na;-14,1;-57,75\nb;;\n")) == {"a": (-14.1, -57.75)}
    assert read_positions(save(tmp_path, "Longitude (deg),Latitude (deg),ID\n3.8,51.1,a\n")) == {"a": (51.1, 3.8)}
    with pytest.raises(InputError, match="position of b"):
        read_positions(save(tmp_path, "id,lat,lon\nb,0,0\n"))


@given(st.floats(-1e9, 1e9), st.sampled_from(["{!r}", "{:.4f}", "{:,.2f}", "{:.6E}"]), st.booleans())
def test_numbers_parse_back_under_either_decimal_mark(value, form, is_european):
    text = form.format(value)
    written = text.translate(str.maketrans(".,", ",.")) if is_european else text
    assert numbers.parse(written, "," if is_european else ".") == float(text.replace(",", ""))


@given(
    st.integers(0, 400),
    st.sampled_from([b"", b",", b'"', b"\n", b"\0", b"\xff", b";", b"\t", b"1e999", b"nan"]),
    st.integers(0, 200),
)
def test_an_altered_table_gives_finite_values_or_a_clear_error(tmp_path_factory, at, inserted, removed):
    folder = tmp_path_factory.mktemp("table")
    spectra, lab = (
        text[: at % len(text)] + inserted + text[at % len(text) + removed :]
        for text in (spectra_text().encode(), LAB.encode())
    )
    with suppress(InputError):
        assert np.isfinite(read_library(save(folder, spectra)).spectra).all()
    with suppress(InputError):
        assert not np.isinf(read_lab(save(folder, lab)).values).any()


def batches(tmp_path, *tables):
    return [write_table(tmp_path / f"lab{number}.csv", table) for number, table in enumerate(tables)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([["id", "OM", "K"], ["", "g/kg", "mg/kg"]], [["id", "OM", "K"], ["", "wt%", "mg/kg"]]),
        ([["id", "OM", "K"], ["", "g/kg", "mg K/kg"]], [["id", "OM", "K"], ["", "g/kg", "cmol K/kg"]]),
        ([["id", "OM (g/kg)", "K"]], [["id", "OM", "K"]]),
    ],
)
def test_batches_in_other_units_are_refused_however_they_say_so(tmp_path, first, second):
    with pytest.raises(InputError, match=r"Convert|Give its unit"):
        read_lab(batches(tmp_path, [*first, ["a", 24, 100]], [*second, ["b", 2.4, 100]]))


def test_a_batch_with_no_unit_and_like_values_joins_with_a_note(tmp_path):
    lab = read_lab(batches(tmp_path, [["id", "OM (g/kg)"], ["a", 24]], [["id", "OM"], ["b", 31]]))
    assert (lab.units, lab.values.tolist(), "gives no unit" in lab.notes[0]) == (["g/kg"], [[24], [31]], True)


def test_a_lone_negative_whole_number_is_a_code_and_an_impossible_ph_is_refused(tmp_path):
    rows = [["id", "K", "dpH", "pH"], ["a", 1.5, -1, 5.3], ["b", -1, -0.5, 6], ["c", -1, 0.2, 7]]
    lab = read_lab(batches(tmp_path, rows))
    np.testing.assert_equal(lab.values[:, :2], [[1.5, -1], [np.nan, -0.5], [np.nan, 0.2]])
    with pytest.raises(InputError, match='row 5: pH is "53"'):
        read_lab(batches(tmp_path, [*rows, ["d", 1, 0, 53]]))


@pytest.mark.parametrize(
    "pair",
    [
        "POINT_X POINT_Y",
        "xcoord ycoord",
        "coord_x coord_y",
        "East North",
        "UTM_E UTM_N",
        "Lat. Long.",
        "decimalLatitude decimalLongitude",
    ],
)
def test_coordinates_are_never_default_targets(tmp_path, pair):
    assert read_lab(batches(tmp_path, [["id", *pair.split(), "N"], ["a", 1.5, 2.5, 3]])).attributes == ["N"]


def test_totals_and_means_below_a_table_are_not_samples(tmp_path):
    ids = ["Max", "b", "Mean", "Total:"]
    lab, spectra = batches(
        tmp_path,
        [["id", "pH"], *([each, 6] for each in ids)],
        [["id", *range(400, 2400, 100)], *([each, *np.linspace(0.1, 0.4, 20)] for each in ids)],
    )
    for table in (read_lab(lab), read_library(spectra)):
        assert (table.ids, "Mean, Total:" in table.notes[0]) == (["Max", "b"], True)


def test_a_unit_in_full_width_brackets_is_a_unit(tmp_path):
    lab = read_lab(save(tmp_path, "id,Clay（g/kg）,pH\n1,200,6\n2,300,7\n"))
    assert lab.attributes == ["Clay", "pH"]
