"""A table of spectra as a library: its unit settled and its replicates pooled."""

from collections.abc import Callable

import numpy as np

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.data.streamed_library import StreamedLibrary
from soilfuse_calibration.data.tables.lab_headings import LIVE_TIME_COLUMN
from soilfuse_calibration.data.tables.spectra import SpectraTable
from soilfuse_calibration.data.tables.spooled_rows import Spool, in_blocks
from soilfuse_calibration.runtime.flags import Flag
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.notes import listed
from soilfuse_calibration.runtime.prepare import Preparer, ReducedScan
from soilfuse_calibration.runtime.reflectance import outlying
from soilfuse_calibration.runtime.xrf_checks import energy_gain
from soilfuse_drivers.axes import rebin
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files.recorded import VisNirUnit, as_reflectance
from soilfuse_drivers.scans import Array, Beam

_USUAL_SCAN_S = 60.0  # only to judge whether a line is strong enough to show drift
_BRIGHTEST_FRACTION = 1.5
# How far replicates may spread, as a share of their level: at most, and where many rows or other soils cast doubt.
_WIDEST_SPREAD, _SPREAD_ABOVE_DOUBT = 0.10, 0.03
_MANY_ROWS = 12
_SHARE_OF_THE_TABLES_SPREAD = 0.7
_WIDEST_REPACKING, _SHARE_OF_THE_TABLES_SHAPES = 0.15, 0.2
_COARSE_BANDS = 64
# Soil is darker at the first wavelength than at the others: blue, then the bands of water and hydroxyl.
_DARK_BANDS_NM = ((480, (750,)), (1920, (1830, 2100)), (1420, (1330, 1600)), (2205, (2140, 2260)))

_Reader = Callable[[Array], Array]  # from a table's row numbers to their spectra


def visnir_library(table: SpectraTable, unit: VisNirUnit | None) -> StreamedLibrary:
    stride = max(len(table.axis) // _COARSE_BANDS, 1)
    levels = np.concatenate([np.median(block[:, ::stride], axis=1) for block in table.values.blocks()])
    unit = unit or _visnir_unit(table, levels)
    lowest, highest = {"reflectance": (0, _BRIGHTEST_FRACTION), "percent": (0.15, 150), "absorbance": (-0.2, 4)}[unit]
    wrong = (levels <= lowest) | (levels > highest)
    if unit == "percent":
        wrong |= levels < min(1, np.median(levels) / 25)
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"{table.name}, row {table.rows[row]}: the values are around {levels[row]:.3g}, which cannot be soil's "
            f"{'reflectance in percent' if unit == 'percent' else unit}. Give every row in one unit, without "
            "preprocessing, and state it with --visnir-unit."
        )
    layout = Layout.of(table.axis)
    return _pooled(table, layout, lambda rows: as_reflectance(table.values[rows], unit), table.live_time_s, [])


def xrf_library(table: SpectraTable, beam: Beam | None, aligned: bool = True) -> StreamedLibrary:
    """Values are counts a second. A table of whole numbers holds counts, and is divided by its live time."""
    seconds, divisors, notes = table.live_time_s, np.ones(len(table.ids)), []
    if (wrong := np.concatenate([block.sum(axis=1) <= 0 for block in table.values.blocks()])).any():
        raise InputError(f"{table.name}, row {table.rows[int(wrong.argmax())]} holds no counts. Delete the row.")
    if not (next(table.values.blocks()) % 1).any():
        divisor = f"its {LIVE_TIME_COLUMN} column"
        if np.isnan(seconds).any() and beam:
            divisor = f"the beam's {beam.duration_s:g} s a sample. For any other time, add a {LIVE_TIME_COLUMN} column"
            replicates = np.unique(table.ids, return_inverse=True, return_counts=True)
            seconds = beam.duration_s / replicates[2][replicates[1]]
        if np.isnan(seconds).any():
            notes.append(
                f"{table.name} holds whole numbers, so probably counts, and no live time. They are used as they are. "
                f"A station measures counts a second: for one, add a {LIVE_TIME_COLUMN} column or give --beam."
            )
        else:
            divisors = seconds
            notes.append(f"{table.name} holds whole numbers. They are taken as counts, and divided by {divisor}.")
    times_s = np.nan_to_num(seconds, nan=beam.duration_s if beam else _USUAL_SCAN_S)

    def read(rows: Array) -> Array:
        values: Array = table.values[rows] / divisors[rows, None]
        if aligned:
            for rates, time_s in zip(values, times_s[rows]):
                rates[:] = rebin(rates, table.axis, table.axis, energy_gain(rates * time_s, table.axis))
        return values

    return _pooled(table, Layout.of(None, [table.axis], [beam]), read, seconds, notes)


def _visnir_unit(table: SpectraTable, levels: Array) -> VisNirUnit:
    axis, mean = table.axis, sum(block.sum(axis=0) for block in table.values.blocks()) / len(levels)
    for dark, others in _DARK_BANDS_NM:
        if axis[0] <= min(dark, *others) and max(dark, *others) <= axis[-1]:
            level, *around = (np.interp(np.arange(nm - 10, nm + 11), axis, mean).mean() for nm in (dark, *others))
            if level > np.mean(around) and np.median(levels) < 3:
                raise InputError(
                    f"{table.name} looks like absorbance: it is high at {dark} nm, where soil reflects little. "
                    "State what it holds with --visnir-unit absorbance, reflectance or percent."
                )
            break
    return "percent" if np.median(levels) > _BRIGHTEST_FRACTION else "reflectance"


def _pooled(table: SpectraTable, layout: Layout, read: _Reader, seconds: Array, notes: list[str]) -> StreamedLibrary:
    rows: dict[str, list[int]] = {}
    for row, sample in enumerate(table.ids):
        rows.setdefault(sample, []).append(row)
    live_time_s = seconds[[own[0] for own in rows.values()], None][:, : len(layout.beams)]
    flags: dict[str, list[str]] = {}
    if len(rows) < len(table.ids):
        unlike, copies = _unlike_replicates(table, layout, read, rows), []
        preparer, spool = Preparer(layout), Spool(layout.width)
        for number, (sample, own) in enumerate(rows.items()):
            values = read(np.array(own))
            if sample in unlike:
                spool.append(np.full(layout.width, np.nan))
                flags[sample] = [Flag.UNLIKE_REPLICATES]
                continue
            distinct = list({row.tobytes(): i for i, row in enumerate(values)}.values())
            if len(distinct) < len(own):
                copies.append(sample)
            times_s = seconds[own][distinct]
            weights = times_s if layout.beams and np.isfinite(times_s).all() else np.ones(len(distinct))
            pooled = preparer.pool([ReducedScan(layout.sensors[0], *each) for each in zip(values[distinct], weights)])
            spool.append(pooled.row)
            live_time_s[number] = times_s.sum()
            if pooled.flags:
                flags[sample] = pooled.flags
        read, notes = spool.read, notes + _replicate_notes(table, list(unlike), copies, flags)
    no_values = np.empty((len(rows), 0))
    labels = Library(
        table.name,
        list(rows),
        layout,
        no_values,
        live_time_s,
        notes=table.notes + notes,
        flags=flags,
        places=table.places,
    )
    return StreamedLibrary(labels, read)


def _replicate_notes(
    table: SpectraTable, unlike: list[str], copies: list[str], flags: dict[str, list[str]]
) -> list[str]:
    notes = []
    if unlike:
        notes.append(f"{table.name}: the rows of {listed(unlike)} are not alike, and are not used. Check their ids.")
    if copies:
        notes.append(f"{table.name}: duplicate rows count once: {listed(copies)}.")
    if dropped := [sample for sample, own in flags.items() if Flag.REPLICATE_DROPPED.about("visnir") in own]:
        notes.append(f"{table.name}: an outlying replicate is left out of {listed(dropped)}.")
    return notes


def _unlike_replicates(
    table: SpectraTable, layout: Layout, read: _Reader, rows: dict[str, list[int]]
) -> dict[str, list[int]]:
    """The ids whose rows cannot be one soil. If they are most of the table, the column is not the id."""
    starts = np.arange(0, layout.width, -(-layout.width // _COARSE_BANDS))
    coarse = np.vstack([np.add.reduceat(read(block), starts, axis=1) for block in in_blocks(len(table.ids))])
    limit = _WIDEST_SPREAD
    if len(coarse) > _MANY_ROWS:
        limit = float(np.clip(_SHARE_OF_THE_TABLES_SPREAD * _spread(coarse), _SPREAD_ABOVE_DOUBT, _WIDEST_SPREAD))
    unlike, repacked_shape_limit = {}, _SHARE_OF_THE_TABLES_SHAPES * _spread(_shapes(coarse))
    for sample, own in rows.items():
        # Pooling leaves out one dish that is far from the others, and keeps every XRF scan.
        pooled = coarse[own][~outlying(coarse[own], _WIDEST_SPREAD)] if layout.wavelengths_nm else coarse[own]
        if len(own) == 1 or _spread(pooled) <= (_SPREAD_ABOVE_DOUBT if len(own) > _MANY_ROWS else limit):
            continue
        # Repacking a dish changes its brightness much, and its shape far less than another soil does.
        is_repacked = _spread(pooled) <= _WIDEST_REPACKING and _spread(_shapes(pooled)) < repacked_shape_limit
        if not (table.is_id_stated and is_repacked):
            unlike[sample] = own
    if 2 * sum(map(len, unlike.values())) > len(coarse):
        sample, own = next(iter(unlike.items()))
        raise InputError(
            f'{table.name}: the {len(own)} rows whose "{table.id_heading}" is {sample} are too unlike to be one soil. '
            "Name the column of sample ids with --id, or give each soil an id of its own."
        )
    return unlike


def _shapes(rows: Array) -> Array:
    return np.asarray(rows / rows.mean(axis=1, keepdims=True))


def _spread(rows: Array) -> float:
    return float(rows.std(axis=0).mean() / rows.mean())
