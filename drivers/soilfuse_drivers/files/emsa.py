"""EMSA/MAS: `#KEY : value` lines, then counts, alone or each after its energy."""

import re

import numpy as np

from soilfuse_drivers.files.recorded import (
    FileOptions,
    FormatError,
    Recorded,
    fields,
    number,
    section,
    xrf_on_axis,
)
from soilfuse_drivers.scans import Array


def recognises(head: list[str]) -> bool:
    return head[0].upper().startswith("#FORMAT") and "EMSA" in head[0].upper()


def read(lines: list[str], ends_whole: bool, options: FileOptions) -> list[Recorded]:
    start = section(lines, "#SPECTRUM")
    # A keyword may carry its unit, as in "#LIVETIME  -s".
    keyed = fields(lines[:start], ":")
    header = {key.split()[0].split("-")[0]: value for key, value in keyed.items() if key}
    values = np.array(" ".join(lines[start + 1 : section(lines, "#ENDOFDATA")]).replace(",", " ").split(), np.float64)
    energies: Array
    if header.get("#datatype", "").upper() == "XY":
        energies, counts = values.reshape(-1, 2).T
    else:
        energies, counts = (
            (number(header, "#offset") or 0) + (number(header, "#xperchan") or 0) * np.arange(len(values)),
            values,
        )
    if len(counts) != number(header, "#npoints"):
        raise FormatError(f"has {len(counts)} values where NPOINTS says {header.get('#npoints')}. Export it again.")
    unit = header.get("#xunits", "").casefold()
    if "ev" not in unit or not np.isfinite(values).all():
        raise FormatError(f'does not hold counts on energies in eV or keV: its XUNITS is "{unit}".')
    if timed := next(
        (key for key in keyed if re.fullmatch(r"#(live|real)time\s*-\s*(?!s(ec(ond)?s?)?$).+", key)), None
    ):
        raise FormatError(f'gives its time as "{timed}", where EMSA has seconds. Export it again.')
    live = number(header, "#livetime")
    per_second = re.search(r"cps|(/|per) ?s|\bs(ec)?\^?-1", header.get("#yunits", "").casefold())
    nanoamperes = number(header, "#probecur")
    scan = xrf_on_axis(
        counts * (live or 0) if per_second else counts,
        energies / (1 if "kev" in unit else 1000),
        live,
        real_time_s=number(header, "#realtime"),
        voltage_kv=number(header, "#beamkv"),
        current_ua=nanoamperes and nanoamperes / 1000,
    )
    return [Recorded(scan)]
