import re
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files import parse_file, read_file
from soilfuse_drivers.files.folder import FolderSettings
from soilfuse_drivers.files.recorded import ColumnLayout, FileOptions

XRF = {
    "pdz24_example.pdz": [(40, 6, 19.146, 481004)],
    "pdz24_example_2.pdz": [(35, 7, 29.107, 607348)],
    "pdz25_example.pdz": [(40, 20, 5.372, 1593761)],
    "pdz25_example_2.pdz": [(40, 30, 13.242, 4604400)],
    "pdz25_example_images.pdz": [(40, 8, 3.897, 237648)],
    "pdz25_example_dual_phase.pdz": [(15, 70, 17.785, 4944701), (45, 45, 77.007, 2617739)],
    "MS15W4-IVSD-MAJ.CSV": [(15, 25, 172.084, 3307239)],
    "MS40BL-1-5-IVSD-TR.CSV": [(40, 12.2, 58.224, 760542)],
    "minix_20kV_15uA_sdd.mca": [(None, None, 8994.995, 65028866)],
    "NIST 2586.txt": [(50, 669, 30, 811974)],
    "NIST 2587.txt": [(50, 683, 30, 797139)],
    "Spectra_05_01_21.csv": [(40, 70.871, 12.8636, 554275)],
}
VISNIR = {
    "v6sample00000.asd": (1000, 0.878999),
    "v7sample00003.asd": (1000, 0.892996),
    "v8sample00001.asd": (1000, 0.882573),
    "44231B009-1-FW3R00000.asd": (1000, 0.390784),
    "1566060_09506_working.sed": (800, 0.429675),
    "BNL13001_000.sig": (799.9, 0.4596),
    "BNL13001_000_moc.sig": (799.9, 0.4418),
    "OOusb4000.txt": (600, 0.07176),
    "OceanView.txt": (600, 0.098277),
    "OO_comma.txt": (600, 0.12557),
}


def parse(content, **options):
    return parse_file(
        content.encode() if isinstance(content, str) else content, Path("scan.dat"), FileOptions(**options)
    )


def test_every_real_file_is_listed_here(data):
    assert {path.name for path in (data / "files").iterdir()} == {*XRF, *VISNIR, "1566060_15025_not_working.sed"}


@pytest.mark.parametrize("name", XRF)
def test_xrf_files_give_their_true_values_whatever_their_name(data, name):
    recorded = parse((data / "files" / name).read_bytes())
    assert len(recorded) == (37 if name.startswith("Spectra") else len(XRF[name]))
    for scan, expected in zip((each.scan for each in recorded), XRF[name]):
        assert (scan.voltage_kv, scan.current_ua, scan.live_time_s, scan.counts.sum()) == pytest.approx(
            expected, abs=1e-3
        )
    scan = recorded[0].scan
    near = np.abs(scan.energies_kev - 6.4) < 0.35
    if name.endswith("mca"):  # it holds no iron; this is one of its own calibration points
        assert scan.energies_kev[1300] == pytest.approx(13.95, abs=0.02)
    else:
        assert scan.energies_kev[near][scan.counts[near].argmax()] == pytest.approx(6.4, abs=0.03)


@pytest.mark.parametrize("name", VISNIR)
def test_visnir_files_give_their_true_values_on_rising_wavelengths(data, name):
    (recorded,) = read_file(data / "files" / name)
    wavelengths, (nm, value) = recorded.scan.wavelengths_nm, VISNIR[name]
    assert recorded.scan.counts[0, np.abs(wavelengths - nm).argmin()] == pytest.approx(value, abs=1e-6)
    assert (np.diff(wavelengths) > 0).all()


@pytest.mark.parametrize("name", [name for name in XRF if name.endswith("pdz")])
def test_pdz_counts_match_pdz_tool(data, name):
    from pdz_tool import PDZTool

    spectra = PDZTool(str(data / "files" / name)).parse()["XRF Spectrum"]
    theirs = [list(each["spectrum_data"]) for each in (spectra if isinstance(spectra, list) else [spectra])]
    assert [each.scan.counts.tolist() for each in read_file(data / "files" / name)] == theirs


def test_direct_energy_is_refused_as_not_reflectance(data):
    with pytest.raises(InputError, match=r"not_working\.sed.*not reflectance.*direct energy"):
        read_file(data / "files/1566060_15025_not_working.sed")


@pytest.mark.parametrize("name", [*XRF, *VISNIR])
def test_a_cut_file_is_refused_or_its_spectra_are_whole(data, name):
    content = (data / "files" / name).read_bytes()
    whole = [each.scan.counts.tolist() for each in parse(content)]
    refused = 0
    for size in np.random.default_rng(0).integers(1, len(content), 25):
        try:
            assert [each.scan.counts.tolist() for each in parse(content[:size])] == whole
        except InputError:
            refused += 1
    assert refused


def test_a_pdz_cut_between_its_phases_is_refused(data):
    content, at, ends = (data / "files/pdz25_example_dual_phase.pdz").read_bytes(), 0, []
    while at < len(content):
        kind, length = struct.unpack_from("<HI", content, at)
        ends += [at := at + 6 + length] * (kind == 3)
    with pytest.raises(InputError, match="cut short"):
        parse(content[: ends[0]])


@pytest.mark.parametrize(
    "name",
    [
        "pdz24_example.pdz",
        "pdz25_example.pdz",
        "MS15W4-IVSD-MAJ.CSV",
        "minix_20kV_15uA_sdd.mca",
        "NIST 2586.txt",
        "Spectra_05_01_21.csv",
        "v7sample00003.asd",
        "1566060_09506_working.sed",
        "BNL13001_000.sig",
        "OO_comma.txt",
    ],
)
@settings(max_examples=20)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 900),
            st.sampled_from([b"\xff\xff\xff\x7f", b"\xff" * 8, b"\0\0", b"nan", b"9e999", b"-", b"\n", b",", b'"']),
        ),
        min_size=1,
        max_size=6,
    )
)
def test_an_altered_file_gives_finite_scans_or_a_clear_error_in_little_memory(data, name, changes):
    content = bytearray((data / "files" / name).read_bytes())
    for at, new in changes:
        content[at : at + len(new)] = new
    tracemalloc.start()
    try:
        assert all(np.isfinite(each.scan.counts).all() for each in parse(bytes(content)))
    except InputError as error:
        assert "scan.dat" in str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 30e6


def emsa(extra="#LIVETIME  -s: 20\n"):
    rows = "\n".join(", ".join(str(4 * row + i) for i in range(4)) + "," for row in range(64))
    return (
        "#FORMAT : EMSA/MAS\n#NPOINTS : 256\n#XUNITS : eV\n#DATATYPE : Y\n#XPERCHAN : 40\n#OFFSET : -80\n"
        f"{extra}#SPECTRUM :\n{rows}\n#ENDOFDATA :\n"
    )


def test_emsa_in_ev_with_several_counts_a_line():
    scan = parse(emsa())[0].scan
    assert (scan.live_time_s, scan.counts[162], scan.energies_kev[162]) == pytest.approx((20, 162, 6.4))


def test_counts_with_no_live_time_are_refused():
    with pytest.raises(InputError, match="no live time"):
        parse(emsa(""))


@pytest.mark.parametrize(("value", "cause"), [(30000, "not reflectance"), (0.4, "absorbance or reflectance")])
def test_ocean_text_that_is_not_plainly_percent_is_refused(value, cause):
    with pytest.raises(InputError, match=cause):
        parse(
            "Spectrometer: X\n>>>>>Begin Spectral Data<<<<<\n" + "".join(f"{nm}\t{value}\n" for nm in range(400, 900))
        )


def test_column_text_is_read_as_its_layout_says():
    text = "Voltage;45\nLive time (s);12,5\n" + "".join(f"{i};{20 * i};{i},5\n" for i in range(100))
    layout = ColumnLayout(2, 100, "eV", "cps", 2, 3, ";", live_time_s="Live time (s)", kv="Voltage", ua=30)
    scan = parse(text, columns=layout)[0].scan
    assert (scan.counts[2], scan.gain_kev, scan.live_time_s, scan.voltage_kv, scan.current_ua) == pytest.approx(
        (31.25, 0.02, 12.5, 45, 30)
    )
    with pytest.raises(InputError, match="cut short"):
        parse(text[:400], columns=layout)
    with pytest.raises(InputError, match="state its layout"):
        parse(text)


def test_a_name_gives_the_sample_the_replicate_and_a_beam_that_the_file_lacks():
    folder = FolderSettings(path="", pattern="{sample}_{kv}kV{ua}uA_{replicate}")
    (filed,) = folder.scans(Path("north_007_45kV30uA_2.msa"), emsa().encode(), "xrf")
    assert (filed.sample, filed.replicate, filed.scan.voltage_kv, filed.scan.current_ua) == ("north_007", 2, 45, 30)
    with pytest.raises(InputError, match="not named as the pattern"):
        folder.scans(Path("north.msa"), emsa().encode(), "xrf")


def column_scan(header, count=lambda i: i):
    text = header + "\n" + "".join(f"{20 * i};{count(i)}\n" for i in range(100))
    layout = ColumnLayout(header.count("\n") + 1, 100, "eV", "counts", delimiter=";", live_time_s="Live time")
    return parse(text.encode(), columns=layout)[0].scan


@pytest.mark.parametrize(
    "header",
    [
        "Live time;2.85E+01",
        "Live time;28500 ms",
        "Live time (ms): 28500",
        "Live time = 28,5 s;Real time = 30 s",
        "Live time 28.5 Real time 30",
        "Preset Live time;60\nLive time;28.5",
    ],
)
def test_a_live_time_in_column_text_is_read_whole(header):
    assert column_scan(header).live_time_s == 28.5


@pytest.mark.parametrize(
    "header", ["Live time;01:30", "Live time;2 min", "Live time;1,250.5", "Live time;-5", "Live time;1\nLive time;2"]
)
def test_a_doubtful_live_time_in_column_text_is_refused(header):
    with pytest.raises(InputError, match="in its header"):
        column_scan(header)


def test_counts_with_thousands_separators_are_refused():
    with pytest.raises(InputError, match="thousands"):
        column_scan("Live time;30", lambda i: f"{123 * i:,}")


def test_an_mca_whose_live_time_is_its_accumulation_time_is_corrected(data):
    content = (data / "files/minix_20kV_15uA_sdd.mca").read_bytes()
    (recorded,) = parse(re.sub(rb"LIVE_TIME - [\d.]+", b"LIVE_TIME - 9252.206000", content))
    assert recorded.scan.live_time_s == pytest.approx(8994.995, abs=0.01)


def test_emsa_units_are_honoured(data):
    content = (data / "files/NIST 2586.txt").read_bytes()
    for unit in (b"Counts per second", b"counts s-1", b"cps"):
        (recorded,) = parse(re.sub(rb"(#YUNITS *: *)[^\r\n]*", rb"\1" + unit, content))
        assert recorded.scan.counts.sum() == pytest.approx(30 * 811974)
    with pytest.raises(InputError, match="seconds"):
        parse(re.sub(rb"#LIVETIME[^:]*", b"#LIVETIME -ms", content))


@pytest.mark.parametrize("written", ["{:.4f}", "{:.0f}"])
def test_column_text_cut_inside_its_last_number_is_refused(written):
    text = "Live time;30\n" + "\n".join(f"{20 * i};{written.format(900 - 2.5 * i)}" for i in range(100))
    layout = ColumnLayout(1, 100, "eV", "counts", delimiter=";", live_time_s="Live time")
    assert parse(text, columns=layout)[0].scan.counts[-1] == pytest.approx(652.5, abs=0.5)
    for lost in (1, 2):
        with pytest.raises(InputError, match="cut short"):
            parse(text[:-lost], columns=layout)
