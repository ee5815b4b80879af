"""A field's boundary, out of a file that may hold a whole farm's."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.fields.files.readers import read_features
from soilfuse_daemon.fields.model.geometry import evenly
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

log = logging.getLogger(__name__)

_CRUMB = 1e-3  # of a mended outline's area
_SCANS_TRIED = 5000
_LEAST_SHARE = 0.25  # of the best parcel's scans, or of their density: fewer are turns on the neighbour's headland
_NEARLY_ALL = 0.8
_NEAREST_PART_DEG = 0.001  # about 100 m
_NAME_WORDS = ("name", "field", "schlag", "parcel", "talh", "nom", "bez", "label", "id")


@dataclass(frozen=True)
class Parcel:
    """`labels` are all that its file says of it, the likeliest name first."""

    labels: tuple[str, ...]
    outline: shapely.Geometry


class BoundaryFile:
    """With a `name`, only the field of that name counts."""

    def __init__(self, path: Path, name: str | None = None) -> None:
        self._path, self._name = path, name
        self._parcels = _read_parcels(path) if name is None else _named(_read_parcels(path), name, path)

    def choose(self, scans: Array) -> shapely.Geometry:
        """The field that was surveyed. `scans` are (scans, 2) latitudes and longitudes, of which there may be none."""
        parcels, name = self._parcels, self._name
        outlines = np.array([parcel.outline for parcel in parcels], object)
        if not len(scans):
            if name is None and len(parcels) > 1:
                raise InputError(
                    f"{self._path} has {len(parcels)} fields: {_names(parcels)}. "
                    "Name this job's (`--field`), or give the boundary after the survey."
                )
            return shapely.union_all(outlines)
        points = shapely.points(scans[evenly(len(scans), _SCANS_TRIED), ::-1])
        counts = np.bincount(shapely.STRtree(outlines).query(points, "intersects")[1], minlength=len(outlines))
        if not counts.any():
            raise InputError(
                f"No scan lies within the boundary{f' named {name}' if name else ''} in {self._path}. "
                "Check that it is this job's field, and that a shapefile has its own .prj."
            )
        taken = np.arange(len(parcels)) if name else np.flatnonzero(counts)
        if not name:
            taken = taken[_is_surveyed(outlines[taken], counts[taken])]
            if len(taken) > 1:
                log.warning(
                    "The survey covers %d parcels of %s, which are taken as one field: %s. Or name one (`--field`).",
                    *(len(taken), self._path.name, _names([parcels[each] for each in taken])),
                )
        parts = shapely.get_parts(shapely.union_all(outlines[taken]))
        scanned = shapely.multipolygons(parts[np.unique(shapely.STRtree(parts).query(points, "intersects")[1])])
        # One name, or one feature, may cover fields all over the farm.
        is_near = shapely.dwithin(parts, scanned, _NEAREST_PART_DEG)
        if not is_near.all():
            log.warning(
                "%.0f %% of the field's area in %s lies far from any scan, in parts of its own, and is left out.",
                *(100 * shapely.area(parts[~is_near]).sum() / shapely.area(parts).sum(), self._path.name),
            )
        return shapely.union_all(parts[is_near])


def _read_parcels(path: Path) -> list[Parcel]:
    parcels = []
    for layer in read_features(path):
        headings = sorted(layer.columns, key=_name_rank)
        for row, shape in enumerate(layer.shapes):
            if not (outline := _area_of(shape)).is_empty:
                parcels.append(Parcel(tuple(text for name in headings if (text := layer.columns[name][row])), outline))
    if not parcels:
        raise InputError(f"{path} holds no polygon. Give the field's outline as one.")
    return parcels


def _is_surveyed(outlines: Array, counts: Array) -> Array:
    areas = shapely.area(outlines)
    # A file may have the farm's or the block's outline around its fields.
    outer, inner = shapely.STRtree(shapely.point_on_surface(outlines)).query(outlines, "contains")
    is_smaller = (areas[inner] < _NEARLY_ALL * areas[outer]) & (counts[inner] >= _NEARLY_ALL * counts[outer])
    counts = np.where(np.isin(np.arange(len(counts)), outer[is_smaller]), 0, counts)
    best = counts.argmax()
    is_as_dense = counts / areas >= 2 * _LEAST_SHARE * counts[best] / areas[best]
    return np.asarray((counts >= _LEAST_SHARE * counts[best]) | is_as_dense)


def _named(parcels: list[Parcel], name: str, source: Path) -> list[Parcel]:
    """By the likeliest column first, so that field 12 is not also the one of 12 ha."""
    wanted = " ".join(name.split()).casefold()
    ranks = [next((i for i, text in enumerate(each.labels) if text.casefold() == wanted), None) for each in parcels]
    best = min((rank for rank in ranks if rank is not None), default=None)
    if best is None:
        raise InputError(f'{source} has no field "{name}". Its fields are {_names(parcels)}.')
    return [parcel for parcel, rank in zip(parcels, ranks) if rank == best]


def _names(parcels: list[Parcel]) -> str:
    return listed(dict.fromkeys(parcel.labels[0] for parcel in parcels if parcel.labels), 20) or "unnamed"


def _name_rank(heading: str) -> tuple[bool, int]:
    words = heading.casefold()
    is_of_the_owner = any(word in words for word in ("farm", "client", "grower", "owner"))
    return is_of_the_owner, next((rank for rank, word in enumerate(_NAME_WORDS) if word in words), len(_NAME_WORDS))


def _area_of(shape: shapely.Geometry | None) -> shapely.Geometry:
    """A boundary that was driven or drawn may cross itself, or be saved as a closed line."""
    if shape is None:
        return shapely.Polygon()
    if shape.geom_type in ("Polygon", "MultiPolygon"):
        return shape if shape.is_valid else _mended(shape)
    if shape.geom_type in ("LineString", "LinearRing"):
        return _area_of(shapely.Polygon(shape) if shape.is_closed and len(shape.coords) > 3 else None)
    return shapely.union_all([_area_of(part) for part in getattr(shape, "geoms", ())])


def _mended(shape: shapely.Geometry) -> shapely.Geometry:
    """Without the crumbs that a receiver's jitter leaves along a driven edge."""
    parts = shapely.get_parts(shapely.make_valid(shape, method="structure", keep_collapsed=False))
    return shapely.multipolygons(parts[shapely.area(parts) > _CRUMB * shapely.area(parts).sum()])
