"""Instruments' files as other software versions write them."""

import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files import UnknownFormatError, ocean, parse_file
from soilfuse_drivers.files.recorded import FileOptions

COUNTS = np.random.default_rng(0).poisson(40, (64, 2))
NM = np.arange(400.0, 800, 10)
PERCENT = (10 + (NM - 400) / 20).round(2)


def parse(content):
    return parse_file(content.encode() if isinstance(content, str) else content, Path("scan.dat"), FileOptions())


def delta(delimiter, pad):
    named = {"TestID": ("a", "b"), "ExposureNum": (0, 1), "Offset": (0, 0), "Slope": (0.02, 0.02), "Livetime": (9.5, 8)}
    rows = [[name, *cells] for name, cells in (named | {"NumData": (64, 60)}).items()]
    rows += [["", first, second if channel < 60 else ""] for channel, (first, second) in enumerate(COUNTS)]
    return "".join(delimiter.join(f"{cell:<{pad}}" for cell in row) + "\r\n" for row in rows)


def vanta(first_line="sep=,", counts=COUNTS):
    known = {1: "14.03.2031", 2: "09:15:00", 7: 0.02, 8: -0.01, 9: 20, 10: 19, 11: 17.5, 12: 800123, 19: 48, 21: 40}
    rows = [[f"Zeile {row}", known.get(row, 0), known.get(row, 0)] for row in range(1, 40)]
    rows[2][1:], rows[14][1:], rows[26][1:], rows[28][1:] = (7, 8), COUNTS.sum(axis=0), ("Al", 0), (2000, 0)
    rows += [["" if channel else "Daten", *own] for channel, own in enumerate(counts)]
    return "".join(line + "\n" for line in [first_line, *(",".join(map(str, row)) for row in rows)])


def jcamp(data, form="XYPOINTS= (XY..XY)", units=("NANOMETERS", "REFLECTANCE"), more=""):
    head = f"##TITLE= soil\n##JCAMP-DX= 4.24 $$ a comment\n##XUNITS= {units[0]}\n##YUNITS= {units[1]}\n{more}"
    return f"{head}##{form}\n{data}\n##END=\n"


def pairs(x, y):
    return "\n".join(f"{a:.4f}, {b:.6f}" for a, b in zip(x, y))


def spectrasuite(rows, end=""):
    return f"Number of Pixels in Processed Spectrum: 40\n>>>>>Begin Processed Spectral Data<<<<<\n{rows}{end}"


def old_asd(kind=1):
    header = bytearray(b"ASD".ljust(484, b"\0"))
    header[186] = kind
    struct.pack_into("<ffB4xH", header, 191, 400, 10, 0, len(NM))
    return bytes(header) + (PERCENT / 100).astype("<f4").tobytes()


TWO_COLUMNS = "".join(f"{nm}\t{value}\n" for nm, value in zip(NM, PERCENT))
JAZ = "W\tD\tR\tS\tP\n" + "".join(f"{nm}\t900\t9000\t2000\t{value}\n" for nm, value in zip(NM, PERCENT))
REFLECTANCES = {
    "no end line": spectrasuite(TWO_COLUMNS),
    "Jaz": spectrasuite(JAZ, ">>>>>End Processed Spectral Data<<<<<"),
    "old ASD": old_asd(),
    "JCAMP pairs": jcamp(pairs(NM, PERCENT / 100)),
    "JCAMP absorbance in wavenumbers": jcamp(
        pairs(1e7 / NM[::-1], 2 - np.log10(PERCENT[::-1])), units=("1/CM", "ABSORBANCE")
    ),
    "JCAMP linked blocks with decimal commas": "##TITLE= all\n##JCAMP-DX= 5.01\n##DATA TYPE= LINK\n"
    + jcamp(pairs(NM, PERCENT).replace(".", ","), units=("Wavelength (nm)", "Transmission (%)"))
    + jcamp(pairs(NM, NM), units=("Wavelength (nm)", "Intensity (counts)"))
    + "##END=\n",
    "JCAMP whole pairs on one line": jcamp(
        " ".join(f"{nm:.0f},{10 * each:.0f}" for nm, each in zip(NM, PERCENT)), more="##YFACTOR= 0.001\n##NPOINTS= 40\n"
    ),
    "JCAMP decimal commas and tabs": jcamp(pairs(NM, PERCENT).replace(", ", "\t").replace(".", ",")),
    "JCAMP exponents with no sign": jcamp("\n".join(f"{nm / 100}E2, {each}" for nm, each in zip(NM, PERCENT))),
    "JCAMP lines": jcamp(
        "\n".join(
            f"{nm:.0f}" + "".join(f"+{100 * each:.0f}" for each in own)
            for nm, own in zip(NM[::8], PERCENT.reshape(-1, 8))
        ),
        "XYDATA= (X++(Y..Y))",
        more="##FIRSTX= 400\n##LASTX= 790\n##YFACTOR= 0.0001\n##NPOINTS= 40\n",
    ),
}


@pytest.mark.parametrize("name", REFLECTANCES)
def test_each_way_of_writing_one_spectrum_gives_it(name):
    (recorded,) = parse(REFLECTANCES[name])
    assert recorded.scan.wavelengths_nm == pytest.approx(NM)
    assert recorded.scan.counts[0] == pytest.approx(PERCENT / 100, abs=1e-6)


@pytest.mark.parametrize("line", ["1 2 3 3 2 1 0 -1 -2 -3", "1BCCBA@abc", "1JJ%jjjjjj", "1JT%jX"])
def test_the_standards_example_in_each_of_jcamps_compressed_forms(line):
    is_checked = line[1] == "J"
    data = f"400 {line}\n500 {'c' if is_checked else ''}I0V\n540 H0JX"
    scales = "##FIRSTX= 400\n##LASTX= 600\n##YFACTOR= 0.01\n"
    (recorded,) = parse(jcamp(data, "XYDATA= (X++(Y..Y))", more=scales))
    assert 100 * recorded.scan.counts[0] == pytest.approx([1, 2, 3, 3, 2, 1, 0, -1, -2, -3, *[90] * 4, *range(80, 87)])
    if is_checked:
        with pytest.raises(InputError, match="check value"):
            parse(jcamp(data.replace("500 c", "500 d"), "XYDATA= (X++(Y..Y))", more=scales))


@pytest.mark.parametrize(
    ("delimiter", "pad", "encoding"), [(",", 0, "ascii"), ("\t", 16, "utf-16"), ("\t", 0, "ascii")]
)
def test_a_delta_export_may_be_padded_and_have_exposures_of_different_lengths(delimiter, pad, encoding):
    first, second = parse(delta(delimiter, pad).encode(encoding))
    assert (first.sample, first.scan.live_time_s, second.sample, second.scan.live_time_s) == ("a", 9.5, "b", 8)
    assert (first.scan.counts == COUNTS[:, 0]).all() and (second.scan.counts == COUNTS[:60, 1]).all()


@pytest.mark.parametrize("first_line", ["sep=,", "\ufeff,"])
def test_a_vanta_export_is_read_by_the_places_of_its_rows(first_line):
    first, second = parse(vanta(first_line))
    scan = first.scan
    assert (first.sample, second.sample, scan.filter, second.scan.filter) == (
        "14-03-2031-7",
        "14-03-2031-8",
        "Al 2000",
        "",
    )
    assert (scan.live_time_s, scan.real_time_s, scan.voltage_kv, scan.current_ua) == (17.5, 20, 40, 48)
    assert scan.energies_kev[10] == pytest.approx(0.19) and (second.scan.counts == COUNTS[:, 1]).all()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (vanta(counts=COUNTS[:50]), "do not add up"),
        (spectrasuite(TWO_COLUMNS[:200]), "cut short"),
        (spectrasuite(TWO_COLUMNS[:-2]), "cut short"),
        (jcamp(pairs(NM, PERCENT))[:-8], "cut short"),
        (jcamp(pairs(NM, PERCENT), more="##NPOINTS= 41\n"), "40 points, and says 41"),
        (jcamp(pairs(NM, 1000 * PERCENT), units=("NANOMETERS", "COUNTS")), "not reflectance"),
        (jcamp(pairs(NM, PERCENT), units=("PPM", "REFLECTANCE")), "not a wavelength"),
        (old_asd(kind=0), "not reflectance"),
        (delta(",", 0).replace("9.5", "n/a"), 'its livetime is "n/a"'),
    ],
)
def test_what_is_wrong_is_named(content, words):
    with pytest.raises(InputError, match=words):
        parse(content)


def test_a_table_that_starts_with_asd_is_no_asd_file():
    with pytest.raises(UnknownFormatError):
        parse("ASD file,400,410\na,0.1,0.2\n")


def test_a_readers_own_exception_is_never_given_as_the_cause(monkeypatch):
    monkeypatch.setattr(ocean, "read", lambda *_: {}["a programmer's words"])
    with pytest.raises(InputError, match=r"\(Ocean text\) is damaged") as raised:
        parse(spectrasuite(TWO_COLUMNS))
    assert "programmer" not in str(raised.value)


@given(st.sampled_from([*REFLECTANCES.values(), vanta(), delta("\t", 16)]), st.data())
def test_a_file_cut_anywhere_is_refused_or_whole(content, data):
    whole = parse(content)
    try:
        cut = parse(content[: data.draw(st.integers(1, len(content) - 1))])
    except InputError:
        return
    assert all(np.array_equal(a.scan.counts, b.scan.counts) for a, b in zip(cut, whole, strict=True))
