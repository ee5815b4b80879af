import json
import os
import shutil
from contextlib import closing
from datetime import UTC, date, datetime
from functools import reduce
from itertools import permutations
from operator import xor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soilfuse_drivers.emulators.gnss import sentences
from soilfuse_drivers.errors import InstrumentError
from soilfuse_drivers.gnss.receiver import GnssReceiver, GnssSettings, NmeaDecoder
from support.processes import background, free_port, is_listening, wait_for

NOON = datetime(2027, 3, 2, 12, tzinfo=UTC)


def decode(data, **options):
    decoder = NmeaDecoder(**options)
    return [fix for line in data.splitlines() for fix in decoder.feed(line)]


@pytest.mark.parametrize("name", ["bt451", "haicom-305N", "nmea-rtk"])
def test_fixes_match_gpsds_own_decodes(data, name):
    fixes = {
        fix.time: fix for fix in decode((data / f"nmea/{name}.log").read_bytes(), not_before=date(2000, 1, 1)) if fix
    }
    lines = (data / f"nmea/{name}.log.chk").read_text(errors="replace").splitlines()
    reports = [report for line in lines if '"TPV"' in line and "time" in (report := json.loads(line))]
    positioned = {
        datetime.fromisoformat(report["time"]): report for report in reports if "lat" in report and report["mode"] > 1
    }
    assert len(positioned) > 10
    # gpsd reports at the end of a receiver's cycle, so it has nothing for two cycles that bt451 cuts short.
    assert len(fixes.keys() - {None} - positioned.keys()) == (2 if name == "bt451" else 0)
    for when, report in positioned.items():
        assert (fixes[when].lat_deg, fixes[when].lon_deg) == pytest.approx((report["lat"], report["lon"]), abs=2e-8)
        assert fixes[when].speed_m_s is None or fixes[when].speed_m_s == pytest.approx(report["speed"], abs=2e-3)
    assert (4 in {fix.quality for fix in fixes.values()}) == any(report.get("status") == 3 for report in reports)


def test_no_fix_is_no_position_even_with_coordinates():
    assert decode(sentences(NOON, 51, 4, 0, 0, has_fix=False)) == [None, None]


def nmea(*bodies):
    return "".join(f"${body}*{reduce(xor, body.encode()):02X}\r\n" for body in bodies).encode()


def gga(talker, quality, satellites):
    return f"{talker}GGA,120000.00,5100.0000,N,00400.0000,E,{quality},{satellites:02},0.9,21.0,M,47.0,M,,"


RMC = "GPRMC,120000.00,A,5100.0000,N,00400.0000,E,5.0,45.0,020327,,,A"


def test_novatels_sbas_is_a_differential_fix():
    assert [fix.quality for fix in decode(nmea(gga("GP", 9, 10), RMC))] == [2, 2]


@pytest.mark.parametrize("bodies", list(permutations([gga("GP", 1, 8), gga("GL", 0, 2), RMC])))
def test_another_constellation_without_a_fix_cancels_nothing(bodies):
    fix = decode(nmea(*bodies))[-1]
    assert (fix.time, fix.speed_m_s, fix.course_deg) == (NOON, pytest.approx(2.572, abs=1e-3), 45)


def test_the_receivers_own_gga_overrules_its_rmc():
    assert decode(nmea(gga("GP", 1, 2), RMC)) == [None, None]


def test_a_week_rollover_is_undone():
    assert decode(sentences(datetime(2007, 7, 17, 12, tzinfo=UTC), 51, 4, 0, 0))[-1].time == NOON


def test_a_gga_after_midnight_takes_the_next_day():
    after = sentences(datetime(2027, 3, 3, tzinfo=UTC), 51, 4, 0, 0).splitlines()[0]
    assert decode(sentences(NOON.replace(hour=23, minute=59, second=59), 51, 4, 0, 0) + after)[-1].time.day == 3


@given(st.integers(0, 160), st.binary(max_size=3), st.integers(0, 3))
def test_an_altered_sentence_never_moves_the_position(at, inserted, removed):
    data = sentences(NOON, -14.10263, -57.76815, 2, 90)
    for fix in filter(None, decode(data[:at] + inserted + data[at + removed :])):
        assert (fix.lat_deg, fix.lon_deg) == pytest.approx((-14.10263, -57.76815))


def test_a_serial_receiver_joins_split_lines_and_reports_an_unplug():
    tty = pytest.importorskip("tty")
    near, far = os.openpty()
    tty.setraw(far)
    with closing(GnssReceiver(GnssSettings(serial_port=os.ttyname(far), baud=4800))) as receiver:
        data = sentences(NOON, 51, 4, 2, 90)
        os.write(near, b"\xb5b\x01" + data[:30])
        assert receiver.read(0.2) == []
        os.write(near, data[30:])
        fix, age_s = wait_for(lambda: receiver.read(0.2))[0]
        assert (fix.lat_deg, fix.quality, age_s) == (51, 4, pytest.approx(0.18, abs=0.02))
        os.close(near)
        os.close(far)
        with pytest.raises(InstrumentError):
            wait_for(lambda: receiver.read(0.2) and False, 5)


def test_fixes_come_from_a_real_gpsd(data, tmp_path):
    program = shutil.which("gpsfake") or pytest.skip("needs gpsfake")
    port = free_port()
    command = [program, "-q", "-n", "-c", "0.02", "-P", port, data / "nmea/nmea-rtk.log"]
    with background(
        command, tmp_path / "log", env=os.environ | {"PATH": "/usr/bin:/usr/sbin", "TMPDIR": str(tmp_path)}
    ):
        wait_for(lambda: is_listening(port))
        with closing(GnssReceiver(GnssSettings(gpsd_host="127.0.0.1", gpsd_port=port))) as receiver:
            fix = wait_for(lambda: [fix for fix, _ in receiver.read(0.5) if fix])[0]
    assert (fix.lat_deg, fix.lon_deg) == pytest.approx((41.57497, -93.75057), abs=1e-4)
