"""One attribute over a field, or spectral zones where there are no values yet."""

from array import array
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from soilfuse_calibration.data.sampling import clusters, spectral_scores
from soilfuse_calibration.runtime.flags import Flag
from soilfuse_calibration.runtime.notes import listed
from soilfuse_calibration.uncertainty.intervals import HALF_WIDTH_DEVIATIONS
from soilfuse_daemon.fields.export import merge_units
from soilfuse_daemon.fields.grid import Grid, Polygon, make_grid
from soilfuse_daemon.fields.kriging import Points, interpolate
from soilfuse_daemon.fields.writers import Field, Layer, write_layer
from soilfuse_daemon.prediction.stored_library import library_of, stored_samples, thinned
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.scans import Array

FEWEST_POINTS = 5
ZONES_TITLE = "Spectral zones (no units)"
_MOST_SPECTRA = 4000


class NoValuesError(InputError):
    """Too few positioned results have a value. Spectral zones can still be drawn."""


@dataclass(frozen=True, eq=False)
class FieldMap:
    """`half_widths` bound a 90 % interval. A map of zones has none."""

    name: str
    unit: str
    grid: Grid
    values: Array
    half_widths: Array | None
    track: Array
    stops: Array
    caption: str

    def write(self, path: Path, job: str) -> None:
        rings = self.grid.rings()
        centres = rings[:, :4].mean(axis=1).round(8)
        if self.half_widths is None:
            fields, columns = [Field("zone", int, "no units")], [self.values]
        else:
            fields = [Field(self.name + ending, float, self.unit) for ending in ("", "_lo", "_hi")]
            lowest = 0 if self.values.min() >= 0 else -np.inf
            columns = [np.maximum(self.values + sign * self.half_widths, lowest).round(6) for sign in (0, -1, 1)]
        rows = zip(*(column.tolist() for column in (*columns, centres[:, 1], centres[:, 0])))
        write_layer(
            Layer(
                f"{job} {self.name}",
                [*fields, Field("lat", float), Field("lon", float)],
                zip(rings.tolist(), rows),
                True,
            ),
            path,
        )


def attribute_map(
    store: Store, selection: Selection, attribute: str | None, boundary: list[Polygon] | None, cell_m: float | None
) -> FieldMap:
    """With no attribute named, the first. Rejected results have no values, so they never reach it."""
    units: dict[str, str] = {}
    found, unvalued = array("d"), array("d")
    is_synthetic, degraded = False, 0
    for result in (result for page in store.results.pages(selection) for result in page):
        if result.units.items() - units.items():
            merge_units(units, result.units)
            if attribute and attribute not in units:
                attribute = next((name for name in units if name.casefold() == attribute.casefold()), attribute)
        attribute = attribute or next((name for name, value in result.values.items() if value is not None), None)
        if result.lat is None or result.lon is None:
            continue
        value, lo, hi = (group.get(attribute or "") for group in (result.values, result.lo, result.hi))
        if value is None or lo is None or hi is None:
            unvalued.extend((result.lat, result.lon))
        else:
            found.extend((result.lat, result.lon, value, max(hi - value, value - lo), result.mode == "station"))
            is_synthetic |= Flag.SYNTHETIC in result.flags
            degraded += result.quality == "degraded"
    if attribute and units and attribute not in units:
        raise InputError(f'The results have no attribute "{attribute}". They have {listed(units, 30)}.')
    lat, lon, values, halves, is_stop = np.frombuffer(found).reshape(-1, 5).T
    if attribute is None or len(values) < FEWEST_POINTS:
        raise NoValuesError(
            f"Only {len(values)} results have a position and a value{f' of {attribute}' * bool(attribute)}."
        )
    plane = LocalPlane(float(lat[0]), float(lon[0]))
    points = Points(np.column_stack(plane.metres(lat, lon)), values, halves / HALF_WIDTH_DEVIATIONS)
    grid = make_grid(plane, points.metres, boundary, cell_m)
    if unvalued:
        grid = _without_rejected_ground(
            grid, points.metres, np.column_stack(plane.metres(*np.frombuffer(unvalued).reshape(-1, 2).T))
        )
    track, stops = points[is_stop == 0], points[is_stop == 1]
    if len(track) < 3 and len(stops) < 3:
        track, stops = points, points[np.zeros(len(points), bool)]
    estimates, deviations = interpolate(track, stops, grid.centres)
    caption = (
        f"{'SYNTHETIC soil. ' * is_synthetic}{len(track)} moving results and {len(stops)} station samples; "
        f"{len(unvalued) // 2} without a value are left out. {grid.cell_m:g} m cells."
        + f" {degraded} results are degraded: see their flags."
        * bool(degraded)
    )
    estimates = np.maximum(estimates, 0 if values.min() >= 0 else -np.inf)
    return FieldMap(
        attribute,
        units[attribute],
        grid,
        estimates,
        HALF_WIDTH_DEVIATIONS * deviations,
        track.metres,
        stops.metres,
        caption,
    )


def zone_map(
    store: Store, selection: Selection, zones: int, boundary: list[Polygon] | None, cell_m: float | None
) -> FieldMap:
    """Clusters of similar spectra, numbered from the darkest. They say where soil differs, and not how."""
    placed = [sample for sample in stored_samples(store, selection) if sample.place]
    if len(placed) < FEWEST_POINTS:
        raise InputError(
            f"Only {len(placed)} samples have a position, and a map needs {FEWEST_POINTS}. See `soilfuse positions`."
        )
    by_id = {sample.id: sample for sample in thinned(placed, _MOST_SPECTRA)}
    library = library_of(store, list(by_id.values()))
    library = library.rows([sample for sample, row in zip(library.ids, library.spectra) if np.isfinite(row).all()])
    if len(library.ids) < FEWEST_POINTS:
        raise InputError(
            f"Only {len(library.ids)} positioned samples have usable scans, and a map needs {FEWEST_POINTS}."
        )
    lat, lon = np.array([by_id[sample].place for sample in library.ids]).T
    plane = LocalPlane(float(lat[0]), float(lon[0]))
    metres = np.column_stack(plane.metres(lat, lon))
    grid = make_grid(plane, metres, boundary, cell_m)
    brightness = library.spectra[:, library.layout.columns(library.layout.sensors[0])].mean(axis=1)
    distances, nearest = KDTree(metres).query(grid.centres, min(8, len(metres)))
    weights = 1 / (distances + grid.cell_m) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    labels, _ = clusters(
        np.einsum("ck,cks->cs", weights, spectral_scores(library.layout, library.spectra)[nearest]), zones
    )
    order = np.argsort(np.argsort(np.bincount(labels, np.vecdot(weights, brightness[nearest])) / np.bincount(labels)))
    caption = (
        f"{'SYNTHETIC soil. ' * library.provenance.synthetic}Soil that looks alike in {len(metres)} spectra, "
        "from the darkest (1). "
        "Zones are not values: do not spread by them."
    )
    return FieldMap("zones", "", grid, order[labels] + 1, None, metres, metres[:0], caption)


def _without_rejected_ground(grid: Grid, valued: Array, unvalued: Array) -> Grid:
    """Where the model rejected the soil, its neighbours' values must not be spread over it."""
    to_value, to_rejected = (KDTree(points).query(grid.centres)[0] for points in (valued, unvalued))
    keep = (to_value <= 2 * grid.cell_m) | (to_value <= 2 * to_rejected)
    return Grid(grid.plane, grid.cell_m, grid.centres[keep])
