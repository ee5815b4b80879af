"""Lab reports and spectra as other people's software writes them."""

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.main import get_command

from soilfuse_calibration import InputError, read_lab, read_library
from soilfuse_calibration.data.tables.positions import read_positions
from soilfuse_daemon.cli.app import app
from support.synthetic import write_table

IDS = [f"S{number}" for number in range(6)]
CLAY = [21.5, 30.0, 12.5, 44.0, 18.0, 27.5]
NM, KEV = np.arange(1350.0, 2550, 50), np.arange(1.0, 13, 0.25)
REFLECTANCE = (0.3 + 0.02 * np.arange(6)[:, None] + NM / 50_000).round(5)
RATES = (5.5 + np.arange(6)[:, None] * KEV / 7).round(3)


@pytest.fixture
def table(tmp_path):
    return lambda rows, name="table.csv", **dialect: write_table(tmp_path / name, rows, **dialect)


def by_columns(**columns):
    return [[name.rstrip("_") for name in columns], *map(list, zip(*columns.values()))]


def spectra_rows(headings, values=REFLECTANCE, first="id"):
    return [[first, *headings], *([sample, *row] for sample, row in zip(IDS, values))]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([*row])
    book.save(path)
    return path


def test_the_id_and_the_attributes_are_found_among_a_labs_bookkeeping(table):
    bookkeeping = (
        "LABNUM",
        "RptNo",
        "StartingDepth",
        "Ending Depth (in)",
        "producerId",
        *("OWNERID", "SAMPLEDATE", "Job #", "Barcode", "Yield Goal", "Price", "Cd MDL", "Top", "OBJECTID"),
        "id.scan_c",
        "CLIENT",
        "Zip Code",
    )
    columns = {name: [100 * i + 7] * 6 for i, name in enumerate(bookkeeping)} | {"Ticket": range(88120, 88126)}
    measured = dict.fromkeys(("Clay", "NO3", "NO3-N", "Humic acid", "pH", "CaCO3", "exMg", "Sand 50-2000"), CLAY)
    measured |= dict.fromkeys(("Aluminum", "MOLYBDENUM", "Lab pH", "Field capacity", "P2O5 DL", "Silt ref"), CLAY)
    lab = read_lab(table(by_columns(**columns, Beutel=IDS, **measured)), joins=IDS)
    assert (lab.ids, lab.attributes) == (IDS, list(measured))


def test_repeated_headings_matter_only_to_whoever_asks_for_them(table):
    empty, potassium = [""] * 6, np.arange(6) + 100.5
    path = table(
        by_columns(id=IDS, Advice=empty, Clay=empty, Clay_=CLAY, Clay__=CLAY, Advice_=empty, K=CLAY, K_=potassium)
    )
    lab = read_lab(path)
    assert (lab.attributes, lab.values[:, 0].tolist()) == (["Clay"], CLAY)
    assert any('two columns named "K". Both are left out' in note for note in lab.notes)
    with pytest.raises(InputError, match='two columns named "K"'):
        read_lab(path, ["K"])


@pytest.mark.parametrize(
    ("words", "unit"),
    [
        ("Percent", "%"),
        ("parts per million", "ppm"),
        ("grams per kilogram", "g/kg"),
        ("meq/100g", "meq/100g"),
        ("None", ""),
    ],
)
def test_rows_of_units_methods_and_comments_are_no_samples(table, words, unit):
    heading, *rows = by_columns(id=IDS, Clay=CLAY)
    above = [["# Exported on Monday", " by the lab"], heading, ["UNITS", words], ["Method", "Hydrometer"]]
    lab = read_lab(
        table([*above, *rows[:3], ["# rerun from here on", " see tray 2"], *rows[3:], ["Comments:", "none due"]])
    )
    assert (lab.ids, lab.units, lab.values[:, 0].tolist()) == (IDS, [unit], CLAY)


def test_a_first_sample_with_a_mistyped_value_is_not_taken_for_such_a_row(table):
    with pytest.raises(InputError, match=r'row 2: Clay is "2l\.5"'):
        read_lab(table(by_columns(id=IDS, Clay=["2l.5", *CLAY[1:]])), joins=IDS)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *((cell, np.nan) for cell in ("ND (u)", "ND", "BDL", "<LOD", "Not detected", "QNS", "7.5 R", "7.5 (r)", "N/D")),
        *((cell, 0.25) for cell in ("<0.5 (u)", "0.5 U", "< 0.5", "0.5U", "0.5 (BD)")),
        *((cell, 7.5) for cell in ("7.5 J", "7.5 (H)", "7.5*", "7.5 VL", "7.5VH")),
    ],
)
def test_a_qualifier_is_read_as_the_lab_means_it(table, cell, value):
    lab = read_lab(table(by_columns(id=IDS, Nitrate=[cell, *CLAY[1:]])))
    assert lab.values[:, 0] == pytest.approx([value, *CLAY[1:]], nan_ok=True)
    assert bool(lab.notes) != cell.startswith("ND")


@pytest.mark.parametrize("cell", ["7.5 kg", "7.5 K", "7.5 (2)"])
def test_what_is_no_qualifier_is_refused(table, cell):
    with pytest.raises(InputError, match="not a number"):
        read_lab(table(by_columns(id=IDS, Nitrate=[*CLAY[1:], cell])))


def test_the_depths_of_one_plot_are_different_samples(table):
    plots = ["P1", "P1", "P2", "P2", "P3", "P3"]
    lab = table(by_columns(id=plots, StartingDepth=[0, 15] * 3, EndingDepth=[15.0, 30.0] * 3, Clay=CLAY), "lab.csv")
    spectra = [
        ["id", "Depth", *NM],
        *([plot, depth, *row] for plot, depth, row in zip(plots, ["0-15 cm", "15-30 cm"] * 3, REFLECTANCE)),
    ]
    library = read_library(table(spectra))
    values = read_lab(lab, joins=library.ids)
    assert library.ids == values.ids and library.ids[:2] == ["P1 0-15", "P1 15-30"]
    assert (library.spectra == REFLECTANCE).all() and values.values[:, 0].tolist() == CLAY
    with pytest.raises(InputError, match=r"P1 at several depths \(0-15, 15-30\)"):
        read_lab(lab, joins=["P1", "P2", "P3"])


@pytest.mark.parametrize(
    "rows",
    [
        spectra_rows([f"scan_visnir.{nm:.0f}_ref" for nm in NM], first="id.layer_uuid_txt"),
        spectra_rows([f"{1e7 / nm:.4f}" for nm in NM[::-1]], 100 * REFLECTANCE[:, ::-1], "Sample Name"),
        spectra_rows([f"{1e7 / nm:.4f} cm-1" for nm in NM]),
        [*zip(*spectra_rows(NM, first="Wavelength"))],
        [["Exported spectra"], *zip(*spectra_rows(NM / 1000, first="Wavelength (µm)"))],
        spectra_rows([f"wl-{nm:.0f}" for nm in NM]),
        spectra_rows([f"R({nm:.0f})" for nm in NM]),
        [*zip(*spectra_rows(NM, first=""))],
        [["", "wavelength", *IDS], *([row + 1, nm, *own] for row, (nm, own) in enumerate(zip(NM, REFLECTANCE.T)))],
        [[*IDS, "nm"], ["-"] * 7, *([*own, nm] for nm, own in zip(NM, REFLECTANCE.T))],
        [*zip(*spectra_rows([f"{nm:,.0f}" for nm in NM], first="Wavelength"))],
    ],
)
def test_each_way_of_exporting_spectra_gives_the_same_library(table, rows):
    library = read_library(table(rows, delimiter="\t"))
    assert library.ids == IDS and library.layout.wavelengths_nm == pytest.approx(NM)
    assert library.spectra == pytest.approx(REFLECTANCE)


@given(st.integers(1, 70), st.integers(8, 70), st.sampled_from([1, 400]))
def test_numbered_samples_are_read_rightly_in_rows_and_in_columns(tmp_path_factory, samples, bands, first_id):
    ids, nm = [str(first_id + i) for i in range(samples)], 400 + 10 * np.arange(bands)
    values = np.random.default_rng(0).uniform(0.2, 0.3, (samples, bands)).round(4)
    rows = [[sample, *row] for sample, row in zip(ids, values)]
    for layout in ([["", *nm], *rows], [["id", *nm], *rows], [*zip(["Wavelength", *nm], *rows)]):
        library = read_library(write_table(tmp_path_factory.mktemp("t") / "t.csv", layout), visnir_unit="reflectance")
        assert library.ids == ids and (library.spectra == values).all()


def test_samples_named_after_their_files_join_the_lab_by_their_stems(table):
    path = table([*zip(["Wavelength", *NM], *([f"{sample}.asd.ref", *row] for sample, row in zip(IDS, REFLECTANCE)))])
    assert read_library(path, joins=IDS).ids == IDS and read_library(path).ids[0] == "S0.asd.ref"


def test_one_table_may_hold_the_lab_values_both_sensors_and_spectra_that_are_not_wanted(table):
    mir, unused = (
        [f"scan_mir.{number}_abs" for number in range(600, 4000, 50)],
        [f"scan_a.{nm}_ref" for nm in range(400, 900, 10)],
    )
    rows = [
        [sample, clay, *xrf, *nir, *[1.2] * len(mir), *["NA"] * 50]
        for sample, clay, xrf, nir in zip(IDS, CLAY, RATES, REFLECTANCE)
    ]
    path = table([["id", "Clay", *KEV, *NM, *mir, *unused], *rows])
    library = read_library(path, path)
    assert (library.layout.wavelengths_nm, library.layout.energies_kev) == (tuple(NM), (tuple(KEV),))
    assert (library.spectra == np.hstack([REFLECTANCE, RATES])).all() and read_lab(path).attributes == ["Clay"]
    with pytest.raises(InputError, match="mid-infrared"):
        read_library(table(spectra_rows(mir, np.ones((6, len(mir))))))


def test_a_workbooks_spectra_are_found_or_named_and_the_advice_works(tmp_path):
    sheets = {
        "Lab": by_columns(id=IDS, Clay=CLAY, lat=CLAY, lon=CLAY),
        "NIR": spectra_rows(NM),
        "XRF": spectra_rows(KEV, RATES),
    }
    path = workbook(tmp_path / "book.xlsx", **sheets)
    assert (read_library(path, path, sheet="Lab").spectra == np.hstack([REFLECTANCE, RATES])).all()
    assert read_lab(path, sheet="Lab").attributes == ["Clay"] and read_positions(path, sheet="Lab")["S1"] == (30, 30)
    path = workbook(tmp_path / "two.xlsx", **sheets, Wet=spectra_rows(NM, REFLECTANCE / 2))
    with pytest.raises(InputError, match=r"NIR, Wet\. Name one"):
        read_library(path)
    assert (read_library(path, sheet="Wet").spectra == REFLECTANCE / 2).all()
    with pytest.raises(InputError, match=r"NIR, Wet\. Save the right one"):
        read_library(path, sheet="Lab")


def test_every_command_that_reads_a_table_has_the_options_that_its_messages_advise():
    commands = {
        name: {flag for each in own.params for flag in each.opts} for name, own in get_command(app).commands.items()
    }
    reading = {name for name, flags in commands.items() if flags & {"--visnir", "--xrf", "--lab", "--id"}}
    assert len(reading) == 10 and all({"--id", "--sheet"} <= commands[name] for name in reading)


@pytest.mark.parametrize(
    ("encoding", "sample", "is_said"), [("cp1252", "Löß", True), ("utf-8", "Löß", False), ("cp1252", "S9", False)]
)
def test_a_guessed_encoding_is_named_where_an_id_depends_on_it(tmp_path, encoding, sample, is_said):
    (path := tmp_path / "lab.csv").write_bytes(f"id,Clay,Größe\n{sample},20.5,a\nS1,30,b\n".encode(encoding))
    lab = read_lab(path)
    assert lab.ids[0] == sample and any("read as Windows-1252" in note for note in lab.notes) == is_said


def test_limits_methods_and_a_footer_are_no_samples_and_a_fields_name_is_no_comment(table):
    heading, *rows = by_columns(Field=["#1 North Farm"] * 3 + ["South"] * 3, id=IDS, P=CLAY)
    above = [heading, ["", "", "Olsen/Bray"], ["", "", "mg/kg"], ["LOR", "", 2]]
    below = [["ND = not detected", " J = estimated"], ["Checked", "yes", "2031-01-02"]]
    lab = read_lab(table([*above, *rows, *below]))
    assert (lab.ids, lab.units, lab.values[:, 0].tolist()) == (IDS, ["mg/kg"], CLAY)


def test_a_report_with_a_row_for_each_analyte_is_read_as_one_with_columns(table):
    rows = [
        row
        for sample, clay in zip(IDS, CLAY)
        for row in ([sample, "Clay", clay, "Percent", ""], [sample, "Cd", 0.5, "mg/kg", "U" if clay < 20 else ""])
    ]
    lab = read_lab(table([["Sample ID", "Analyte", "Result", "Units", "Qualifier"], *rows]))
    assert (lab.ids, lab.attributes, lab.units) == (IDS, ["Clay", "Cd"], ["%", "mg/kg"])
    assert lab.values.T.tolist() == [CLAY, [0.5, 0.5, 0.25, 0.5, 0.25, 0.5]]


@pytest.mark.parametrize(
    ("depths", "first_ids"),
    [
        ({"STARTDEPTH": [0, 15], "ENDDEPTH": [15, 30]}, ["P1 0-15", "P1 15-30"]),
        ({"Top": [0, 15], "Bottom": [15, 30], "Horizon": ["Ap", "2Bt"]}, ["P1 0-15", "P1 15-30"]),
        ({"Entnahmetiefe": ["0-30cm", "30-60cm"]}, ["P1 0-30", "P1 30-60"]),
        ({"Horizon": ["2Bt", "2C"]}, ["P1 2Bt", "P1 2C"]),
    ],
)
def test_depths_are_known_under_other_headings(table, depths, first_ids):
    lab = read_lab(table(by_columns(id=["P1", "P1"], **depths, Clay=CLAY[:2])))
    assert (lab.ids, lab.attributes) == (first_ids, ["Clay"])


def test_a_labs_one_depth_joins_scans_that_are_named_with_theirs(table):
    path = table(by_columns(id=["P1", "P2"], Depth=["0-15"] * 2, Clay=CLAY[:2]))
    assert read_lab(path, joins=["P1 0-15", "P1 15-30"]).ids == ["P1 0-15", "P2 0-15"]


def test_wavenumbers_and_electronvolts_are_not_taken_for_each_other(table):
    wavenumbers = (1e7 / NM).round(2)
    with pytest.raises(InputError, match="not XRF energies"):
        read_library(xrf=table(spectra_rows(wavenumbers)))
    headings = [*(f"xrf_{4000 + 300 * number}" for number in range(len(KEV))), *wavenumbers]
    path = table(spectra_rows(headings, np.hstack([RATES, REFLECTANCE])))
    assert (read_library(path, path).spectra == np.hstack([REFLECTANCE, RATES])).all()


def test_under_an_unknown_heading_the_values_tell_whether_spectra_run_down(table):
    values = (0.3 + NM / 50_000 + np.random.default_rng(0).uniform(0, 0.2, (12, 1))).round(5)
    named, numbered = (
        [["Welle", *ids], *([nm, *own] for nm, own in zip(NM, values.T))]
        for ids in ([f"S{number}" for number in range(1, 13)], range(1001, 1013))
    )
    assert (read_library(table(named)).spectra == values).all()
    with pytest.raises(InputError, match="in rows or in columns"):
        read_library(table(numbered))
    numbered[0][0] = "Wavelength"
    assert (read_library(table(numbered)).spectra == values).all()
