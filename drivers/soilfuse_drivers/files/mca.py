"""Amptek MCA: `KEY - value` lines, channel and energy pairs, then one count a line. It records no beam."""

from itertools import takewhile
from math import isclose

from soilfuse_drivers.files.recorded import (
    FileOptions,
    FormatError,
    Recorded,
    fields,
    number,
    section,
    table,
    xrf_scan,
)
from soilfuse_drivers.xray_lines import energy_scale

_HIGHEST_KEV = 200


def recognises(head: list[str]) -> bool:
    return head[0] == "<<PMCA SPECTRUM>>"


def read(lines: list[str], ends_whole: bool, options: FileOptions) -> list[Recorded]:
    start = section(lines, "<<DATA>>")
    counts = table(lines[start + 1 : section(lines, "<<END>>")], 1, None)[:, 0]
    header, status = fields(lines[:start], " - "), fields(lines[start + len(counts) :], ":")
    if "<<CALIBRATION>>" not in lines[:start]:
        raise FormatError("has no energy calibration. Calibrate it in DppMCA, and save it again.")
    block = takewhile(lambda line: not line.startswith("<<"), lines[lines.index("<<CALIBRATION>>") + 1 :])
    points = table([line for line in block if not line.startswith("LABEL")], 2, 2)
    # The label is free text, and often wrong.
    points[:, 1] /= 1000 if points[:, 1].max() > _HIGHEST_KEV else 1
    live, real, note = number(header, "live_time"), number(header, "real_time"), ""
    fast, slow = number(status, "fast count"), number(status, "slow count")
    # Some programs write the time that the detector counted for, which takes no account of dead time.
    uncorrected = live and any(
        isclose(live, each or 0, abs_tol=0.002) for each in (real, number(status, "accumulation time"))
    )
    if live and uncorrected and fast and slow and slow < fast:
        live, note = live * slow / fast, "Its live time allows for no dead time, so the fast and slow counts give that."
    elif uncorrected and not fast:
        note = "Its live time equals its real time, and it has no fast count to show the dead time."
    return [Recorded(xrf_scan(counts, *energy_scale(points.tolist()), live, real_time_s=real), note=note)]
