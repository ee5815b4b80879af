"""Fixes that no vehicle could have made."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soilfuse_daemon.core.events import Events
from soilfuse_daemon.instruments.track import Track
from soilfuse_drivers.emulators.clocks import SteppedClock
from soilfuse_drivers.emulators.gnss import sentences
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.gnss.receiver import NmeaDecoder

FIELD, NOON, SPEED_M_S = LocalPlane(51.0, 4.0), datetime(2027, 3, 2, 12, tzinfo=UTC), 2.8


def drive(seconds, metres_off=None, seconds_off=None, without_fix=()):
    """Northwards. Gives each position's error in metres, as seen live and between fixes, or NaN if there is none."""
    clock, decoder, live = SteppedClock(0), NmeaDecoder(), []
    track = Track(None, clock, Events())

    def error(fix, moment_s):
        return (
            np.hypot(*FIELD.metres(fix.lat_deg, fix.lon_deg) - np.array([0, SPEED_M_S * moment_s])) if fix else np.nan
        )

    for second in range(seconds):
        place = FIELD.degrees((metres_off or {}).get(second, 0.0), SPEED_M_S * second)
        when = NOON + timedelta(seconds=second + (seconds_off or {}).get(second, 0))
        for line in sentences(when, *place, SPEED_M_S, 0, second not in without_fix).splitlines():
            for fix in filter(None, decoder.feed(line)):
                track.add(fix, clock.monotonic())
        live.append(error(track.now(), second))
        clock.advance(1)
    return np.array(live), np.array([error(track.at(moment), moment) for moment in np.arange(seconds - 1) + 0.5])


def test_one_bad_fix_moves_no_position_and_loses_none():
    live, between = drive(20, {10: 400.0})
    assert live[1:].max() < SPEED_M_S + 0.01 and between.max() < 0.01


@pytest.mark.parametrize("seconds_off", [100, -7200, 86400])
def test_one_wrong_time_moves_no_position(seconds_off):
    assert drive(20, seconds_off={10: seconds_off})[1].max() < 0.01


@given(st.integers(0, 30), st.integers(1, 8), st.floats(200, 5000), st.integers(0, 5))
def test_a_short_run_of_bad_fixes_gives_no_wrong_position_even_after_a_gap(first, count, metres, gap):
    count = 1 if first - gap < 2 else count  # a track's first fixes have nothing to be compared with
    live, between = drive(60, dict.fromkeys(range(first, first + count), metres), None, range(first - gap, first))
    assert np.nanmax(live) < 2 * SPEED_M_S + 0.01 and np.nanmax(between) < 0.01
    assert np.isfinite(between[-10:]).all()


def test_a_jump_that_lasts_is_believed_and_nothing_is_drawn_across_it():
    _, between = drive(40, dict.fromkeys(range(10), 400.0))
    assert set(between[np.isfinite(between)].round()) == {400, 0} and between[-8:].max() < 0.01
