"""Management zones: ground that is alike in its spectra, or in some attributes."""

from dataclasses import dataclass, field

import numpy as np

from soilfuse_daemon.fields.evidence import FieldEvidence
from soilfuse_daemon.fields.field_map import FieldMaps, Mapper, survey_notes
from soilfuse_daemon.fields.files.layer import Field
from soilfuse_daemon.fields.grid import Grid
from soilfuse_daemon.fields.model.spectra import COMPONENTS
from soilfuse_daemon.fields.patches import without_slivers
from soilfuse_daemon.fields.survey_spectra import FEWEST_SPECTRA
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

SPECTRAL_ZONES = "Spectral zones (no units)"
USUAL_ZONES = 4
_LEADING_COMPONENTS = 4
_CELLS_AT_ONCE = 4000
NARROWEST_CELLS = 2


@dataclass(frozen=True, eq=False)
class Zones:
    """`zones` numbers each cell's from 1. `means` has each attribute's mean in each zone."""

    title: str
    evidence: FieldEvidence
    grid: Grid
    zones: Array
    notes: list[str]
    means: dict[Field, Array] = field(default_factory=dict)


def spectral_zones(mapper: Mapper, count: int) -> Zones:
    """Numbered from the darkest. They say where soil differs, and not how."""
    ground, grid = mapper.evidence.ground_with_spectra, mapper.grid()
    if not ground.scores:
        raise InputError(f"Fewer than {FEWEST_SPECTRA} positioned samples have usable scans, and zones need that many.")
    leading = []
    for sensor, own in ground.scores.items():
        columns = np.flatnonzero(np.arange(own.rows.shape[1]) % COMPONENTS < _LEADING_COMPONENTS)
        if 2 * len(own.points) >= len(ground) or sensor == "visnir":
            kriging = ground.kriging(own.points, own.rows[:, columns])
            starts = range(0, len(grid.centres), _CELLS_AT_ONCE)
            leading.append(np.vstack([kriging.at(grid.centres[start : start + _CELLS_AT_ONCE])[0] for start in starts]))
    scores = np.hstack(leading).astype(float)
    spectra = max(len(own.points) for own in ground.scores.values())
    note = f"Soil that looks alike in {spectra} spectra, from the darkest (1)."
    note += " Zones are not values: do not spread by them."
    zones = _zones(grid, scores, -scores[:, 0], count)
    return Zones(SPECTRAL_ZONES, mapper.evidence, grid, zones, [*survey_notes(mapper.evidence.survey), note])


def attribute_zones(field_maps: FieldMaps, grid: Grid, count: int) -> Zones:
    """Numbered from the lowest in the first attribute. Each weighs by how far it varies beyond its map's error."""
    maps = field_maps.maps
    values = np.column_stack([each.estimates.values for each in maps])
    is_whole = np.isfinite(values.sum(axis=1))
    values, grid = values[is_whole], grid[is_whole]
    spreads = np.hypot(values.std(axis=0), [each.verdict.expected_error for each in maps])
    zones = _zones(grid, values / np.maximum(spreads, 1e-12), values[:, 0], count)
    means = {
        Field(each.model.name, float, each.model.unit): np.bincount(zones, column)[1:] / np.bincount(zones)[1:]
        for each, column in zip(maps, values.T)
    }
    names = ", ".join(each.model.name for each in maps)
    notes = [*field_maps.notes, f"Zones run from the lowest {maps[0].model.name} (1)."]
    if flat := [each.model.name for each in maps if each.verdict.basis == "mean"]:
        notes.append(f"The map of {' and '.join(flat)} is no better than the field's mean, so its zones may be chance.")
    return Zones(f"Zones of {names}", field_maps.evidence, grid, zones, notes, means)


def _zones(grid: Grid, scores: Array, order_by: Array, count: int) -> Array:
    from sklearn.cluster import KMeans  # which takes longer to load than most maps take to make

    count = min(count, len(np.unique(scores, axis=0)))
    labels = KMeans(count, n_init=10 if len(scores) < 5000 else 1, random_state=0).fit(scores).labels_
    labels = np.unique(
        without_slivers(grid, _ranked(labels, order_by), NARROWEST_CELLS * grid.cell_m), return_inverse=True
    )[1]
    return _ranked(labels, order_by) + 1


def _ranked(labels: Array, order_by: Array) -> Array:
    return np.asarray(np.argsort(np.argsort(np.bincount(labels, order_by) / np.bincount(labels)))[labels])
