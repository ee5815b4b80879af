"""One map on a pair of axes: its cells, the boundary, the bags, a scale bar and a north arrow."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline
from matplotlib.transforms import offset_copy

from soilfuse_daemon.fields.evidence import FieldEvidence
from soilfuse_daemon.fields.grid import Grid
from soilfuse_daemon.fields.model.geometry import evenly
from soilfuse_daemon.fields.pictures.classes import round_below
from soilfuse_drivers.scans import Array

_MOST_DOTS, _MOST_LABELS = 3000, 40
_HALO = [patheffects.withStroke(linewidth=2, foreground="white")]
_MARGIN = 0.07  # of the longer side


@dataclass(frozen=True)
class FieldDrawing:
    """Bags that are `set_aside` are crossed."""

    evidence: FieldEvidence
    grid: Grid
    set_aside: Collection[str] = ()

    def extent(self) -> tuple[Array, Array]:
        """The south-west and north-east corners, with room below for the scale bar."""
        grid = self.grid
        low, high = grid.centres.min(axis=0) - grid.cell_m / 2, grid.centres.max(axis=0) + grid.cell_m / 2
        if grid.boundary is not None:
            low, high = np.minimum(low, grid.boundary.bounds[:2]), np.maximum(high, grid.boundary.bounds[2:])
        side_m = (high - low).max()
        margins = np.maximum(_MARGIN * side_m, (0.45 * side_m - (high - low)) / 2)  # a strip of a field too
        return low - margins - (0, _MARGIN * side_m), high + margins

    def draw(self, axes: Axes, values: Array, **colours: Any) -> AxesImage:
        """`colours` are imshow's."""
        raster = self.grid.raster(with_strips=True)
        west, south = raster.corner_m
        east, north = raster.corner_m + raster.pixel_m * np.array(raster.cells.shape[::-1])
        image = raster.image(values.astype(float), np.nan)
        shown = axes.imshow(
            image, origin="lower", extent=(west, east, south, north), interpolation="nearest", **colours
        )
        if self.grid.boundary is not None:
            outline = PathPatch(_outline(self.grid.boundary), fill=False, edgecolor="black", linewidth=1.0)
            shown.set_clip_path(axes.add_patch(outline))
        low, high = self.extent()
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xticks=[], yticks=[], aspect="equal")
        for spine in axes.spines.values():
            spine.set_color("0.75")
        _scale_bar(axes, low, high)
        _north_arrow(axes)
        return shown

    def mark_track(self, axes: Axes) -> None:
        survey = self.evidence.survey
        dots = survey.point_metres[evenly(len(survey.points), _MOST_DOTS)]
        axes.plot(
            *dots.T, ".", color="black", markersize=1.0 if len(dots) > 300 else 3.0, alpha=0.45, label="Scan", mew=0
        )
        if len(survey.stops):
            stops = survey.metres(survey.stops.degrees)
            axes.plot(*stops.T, "^", color="white", markeredgecolor="black", markersize=5, label="Stop")

    def mark_bags(self, axes: Axes) -> None:
        bags = self.evidence.bags
        metres = self.evidence.survey.metres(np.array([bag.place for bag in bags.values()]).reshape(-1, 2))
        is_aside = np.array([sample in self.set_aside for _, sample in bags], bool)
        for marker, label, own in (("o", "Bag", metres[~is_aside]), ("X", "Bag set aside", metres[is_aside])):
            if len(own):
                axes.plot(*own.T, marker, color="white", markeredgecolor="black", markersize=6, label=label)
        for (_, sample), place, is_own_aside in zip(bags, metres, is_aside):
            if len(bags) <= _MOST_LABELS or is_own_aside:
                axes.annotate(sample, place, (4, 3), "data", "offset points", fontsize=6.5, path_effects=_HALO)


def _outline(boundary: shapely.Geometry) -> Outline:
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(boundary)))
    return Outline.make_compound_path(*(Outline(shapely.get_coordinates(ring), closed=True) for ring in rings))


def _scale_bar(axes: Axes, low: Array, high: Array) -> None:
    length_m = round_below(0.35 * (high[0] - low[0]))
    west, south = low + 0.04 * (high - low).max()
    axes.plot([west, west + length_m], [south, south], color="black", linewidth=2.5, solid_capstyle="butt")
    place = (west + length_m, south)
    axes.annotate(f"{length_m:g} m", place, xytext=(4, 0), textcoords="offset points", va="center", fontsize=7.5)


def _north_arrow(axes: Axes) -> None:
    corner = offset_copy(axes.transAxes, axes.get_figure(root=True), -9, -4, "points")
    arrow = {"arrowstyle": "-|>", "color": "black", "shrinkA": 0, "shrinkB": 0}
    axes.annotate("N", (1, 1), (0, -24), corner, "offset points", arrow, ha="center", fontsize=8, annotation_clip=False)
