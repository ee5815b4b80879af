"""Square cells over a field: their shapes, and their places in a raster.

A cell is the field's if its centre is inside the boundary. It is cut to the boundary, and takes on any strip between
itself and the boundary that is too narrow to hold a centre. So the cells' areas add up to the field's.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import shapely
from scipy.spatial import KDTree

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.scans import Array

M2_A_HECTARE = 10_000
MOST_PIXELS = 4_000_000
NO_CELL = -1
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2
_AROUND = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)])
_FINEST_M = 1e-6  # to which outlines are rounded, so that two cells' shared edge is one line


@dataclass(frozen=True, eq=False)
class Raster:
    """`cells` is an image, with rows from the south, of the cell that each pixel shows, or NO_CELL.

    The plane is linear in latitude and longitude, so this is a grid in degrees too.
    """

    plane: LocalPlane
    corner_m: Array
    pixel_m: float
    cells: Array

    def image(self, values: Array, elsewhere: float) -> Array:
        return np.asarray(np.append(values, np.array(elsewhere, values.dtype))[self.cells])

    def centres(self) -> Array:
        """(rows, columns, 2), in metres."""
        rows, columns = np.indices(self.cells.shape)
        return np.asarray(self.corner_m + (np.stack([columns, rows], axis=-1) + 0.5) * self.pixel_m)

    def corner_deg(self) -> tuple[float, float]:
        """South and west."""
        return self.plane.degrees(*self.corner_m.tolist())

    def pixel_deg(self) -> tuple[float, float]:
        """North and east."""
        east_m, north_m = self.plane.metres_a_degree
        return self.pixel_m / north_m, self.pixel_m / east_m

    def divided(self, times: int) -> Self:
        cells = self.cells.repeat(times, axis=0).repeat(times, axis=1)
        return replace(self, pixel_m=self.pixel_m / times, cells=cells)


class Edge:
    """How a boundary, in metres, cuts the squares of one size."""

    def __init__(self, outline: shapely.Geometry, cell_m: float) -> None:
        shapely.prepare(outline)
        self.outline, self._cell_m = outline, cell_m

    def holds(self, centres: Array) -> Array:
        return np.asarray(shapely.contains_xy(self.outline, centres[..., 0], centres[..., 1]))

    @cached_property
    def pieces(self) -> tuple[Array, Array, Array]:
        """Of each square along the edge: its centre, its part of the field, and the centre of that part's cell."""
        along = shapely.get_coordinates(shapely.segmentize(self.outline, self._cell_m / 2))
        squares = np.unique(np.floor(along / self._cell_m), axis=0)
        centres = (np.unique(np.vstack([squares, *(squares + step for step in _AROUND)]), axis=0) + 0.5) * self._cell_m
        parts = shapely.buffer(shapely.intersection(square_shapes(centres, self._cell_m), self.outline), 0)
        centres, parts = centres[shapely.area(parts) > 0], parts[shapely.area(parts) > 0]
        choices = centres[:, None] + self._cell_m * np.vstack([(0, 0), _AROUND])
        gaps_m = np.linalg.norm(choices - shapely.get_coordinates(shapely.centroid(parts))[:, None], axis=2)
        gaps_m = np.where(self.holds(choices), gaps_m, np.inf)
        gaps_m[:, 0] = np.where(np.isfinite(gaps_m[:, 0]), 0, np.inf)
        is_owned = np.isfinite(gaps_m.min(axis=1))
        return centres[is_owned], parts[is_owned], choices[np.arange(len(centres)), gaps_m.argmin(axis=1)][is_owned]


@dataclass(frozen=True, eq=False)
class Grid:
    """Its cells' sides lie at whole multiples of `cell_m`."""

    plane: LocalPlane
    cell_m: float
    centres: Array  # (cells, 2), in metres
    edge: Edge | None = None

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, cells: Array) -> Self:
        return replace(self, centres=self.centres[cells])

    @property
    def boundary(self) -> shapely.Geometry | None:
        """In metres."""
        return self.edge.outline if self.edge else None

    def find(self, centres: Array) -> Array:
        """The cell that has each of these centres, or NO_CELL."""
        gaps_m, cells = KDTree(self.centres).query(centres, distance_upper_bound=self.cell_m / 4)
        return np.asarray(np.where(np.isfinite(gaps_m), cells, NO_CELL))

    def degrees(self) -> Array:
        """(cells, 2): each centre's latitude and longitude."""
        return np.column_stack(self.plane.degrees(*self.centres.T))

    def shapes(self) -> Array:
        """In metres."""
        shapes = square_shapes(self.centres, self.cell_m)
        _, parts, cells = self._pieces()
        for own in (
            np.split(order := np.argsort(cells), np.flatnonzero(np.diff(cells[order])) + 1) if len(cells) else ()
        ):
            cell = cells[own[0]]
            is_cut = shapely.intersects_xy(parts[own], *self.centres[cell]).any()
            shapes[cell] = united(parts[own] if is_cut else [shapes[cell], *parts[own]])
        return shapes

    @cached_property
    def hectares(self) -> Array:
        centres, parts, cells = self._pieces()
        areas = np.full(len(self), self.cell_m**2)
        areas[cells[(centres == self.centres[cells]).all(axis=1)]] = 0
        return np.asarray((areas + np.bincount(cells, shapely.area(parts), len(self))) / M2_A_HECTARE)

    def raster(self, with_strips: bool = False) -> Raster:
        """One pixel for each cell, and on request for each strip along the boundary that a cell has taken on."""
        centres, cells = self.centres, np.arange(len(self))
        if with_strips:
            strips, _, owners = self._pieces()
            centres, cells = np.vstack([strips, centres]), np.append(owners, cells)
        corner_m = centres.min(axis=0) - self.cell_m / 2
        columns, rows = ((centres - corner_m) // self.cell_m).astype(int).T
        shape = rows.max() + 1, columns.max() + 1
        if shape[0] * shape[1] > MOST_PIXELS:
            raise InputError(
                f"The job's fields span {self.cell_m * max(shape):,.0f} m, too far for one picture or grid. "
                "Give one's boundary (`--boundary`)."
            )
        image = np.full(shape, NO_CELL)
        image[rows, columns] = cells
        return Raster(self.plane, corner_m, self.cell_m, image)

    def in_degrees(self, shapes: Array) -> Array:
        """Longitude first. A shape that lies west of the 180th meridian and touches it stays west."""
        shapes = np.array(shapes, object)
        metres, shape = shapely.get_coordinates(shapes, return_index=True)
        lat, lon = self.plane.degrees(*metres.T)
        middle = self.plane.degrees(np.bincount(shape, metres[:, 0]) / np.bincount(shape).clip(1), lat[:1])[1][shape]
        lon = middle + (lon - middle + 180) % 360 - 180
        shapes = shapely.set_coordinates(shapes, np.column_stack([lon, lat]).round(8))
        is_pinched = ~shapely.is_valid(shapes)  # by the rounding
        shapes[is_pinched] = shapely.make_valid(shapes[is_pinched], method="structure", keep_collapsed=False)
        return np.asarray(shapes)

    def _pieces(self) -> tuple[Array, Array, Array]:
        """Those of the edge's that are these cells', with the number of each one's cell."""
        if self.edge is None or not len(self):
            return np.empty((0, 2)), np.empty(0, object), np.empty(0, int)
        centres, parts, owners = self.edge.pieces
        cells = self.find(owners)
        return centres[cells != NO_CELL], parts[cells != NO_CELL], cells[cells != NO_CELL]


def square_shapes(centres: Array, side_m: float) -> Array:
    return np.asarray(shapely.polygons(centres[:, None] + side_m * _CORNERS))


def united(shapes: object) -> shapely.Geometry:
    """With no point left in the middle of a straight side."""
    area = shapely.buffer(shapely.union_all(shapes, grid_size=_FINEST_M), 0)
    return shapely.set_precision(shapely.simplify(area, 0), 0)
