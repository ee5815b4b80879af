"""Maps as a picture: a row for each attribute, with its uncertainty beside it and its verdict below."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soilfuse_daemon.fields.evidence import FieldEvidence
from soilfuse_daemon.fields.field_map import AttributeMap, FieldMaps
from soilfuse_daemon.fields.grid import Grid
from soilfuse_daemon.fields.pictures.field_drawing import FieldDrawing
from soilfuse_daemon.fields.pictures.lettering import lettering, wrapped
from soilfuse_daemon.fields.zones import Zones
from soilfuse_drivers.io.output import replacing

_WIDTH_IN, _MARGIN_IN, _LINE_IN = 11.0, 0.4, 0.17
_TITLE_SIZE, _TEXT_SIZE = 13, 9
_MAP_WIDTH_IN, _TALLEST_MAP_IN = 4.1, 5.0
_BAR_IN, _HEADING_IN, _KEY_IN = 0.15, 0.45, 0.35


def draw_maps(field_maps: FieldMaps, job: str, path: Path) -> None:
    grid, evidence = field_maps.grid, field_maps.evidence
    assert grid is not None
    captions = [" ".join(each.verdict.sentences()) for each in field_maps.maps]
    titles = [each.title for each in field_maps.maps]
    with lettering([job, *titles, *captions, *field_maps.notes, *(sample for _, sample in evidence.bags)]):
        sheet = _Sheet(job, evidence, grid, field_maps.notes, captions)
        for each, row in zip(field_maps.maps, sheet.rows):
            _draw_attribute(sheet, row, each)
        sheet.save(path)


def draw_zones(zones: Zones, job: str, path: Path) -> None:
    count = int(zones.zones.max())
    caption = " ".join(_means_of(zones, zone) for zone in range(1, count + 1)) if zones.means else ""
    with lettering([job, zones.title, caption, *zones.notes, *(sample for _, sample in zones.evidence.bags)]):
        sheet = _Sheet(job, zones.evidence, zones.grid, zones.notes, [caption])
        axes, bar = sheet.panel(sheet.rows[0], 0.5, zones.title)
        drawing = FieldDrawing(zones.evidence, zones.grid)
        shown = drawing.draw(axes, zones.zones, cmap=colormaps["viridis"].resampled(count), vmin=0.5, vmax=count + 0.5)
        sheet.figure.colorbar(shown, bar, ticks=range(1, count + 1))
        drawing.mark_track(axes)
        drawing.mark_bags(axes)
        _key(axes)
        sheet.save(path)


def _means_of(zones: Zones, zone: int) -> str:
    amounts = (f"{field.name} {means[zone - 1]:.3g} {field.unit}".strip() for field, means in zones.means.items())
    return f"Zone {zone}: {', '.join(amounts)}."


class _Sheet:
    """Laid out in inches from the top, since its height follows from its texts and the field's shape."""

    def __init__(
        self, job: str, evidence: FieldEvidence, grid: Grid, notes: list[str], captions: Sequence[str]
    ) -> None:
        self.evidence, self.grid = evidence, grid
        low, high = FieldDrawing(evidence, grid).extent()
        width_m, height_m = high - low
        inches_a_metre = min(_MAP_WIDTH_IN / width_m, _TALLEST_MAP_IN / height_m)
        self._map_in = width_m * inches_a_metre, height_m * inches_a_metre
        self._texts: list[tuple[float, str, int]] = []
        self._height_in = _MARGIN_IN
        self._write(job, _TITLE_SIZE)
        self._write(
            " ".join([f"Scanned {evidence.survey.last_time[:10]}. {grid.cell_m:g} m cells.", *notes]), _TEXT_SIZE
        )
        self.rows: list[float] = []
        for caption in captions:
            self.rows.append(self._height_in + _HEADING_IN)
            self._height_in += _HEADING_IN + self._map_in[1] + _KEY_IN
            self._write(caption, _TEXT_SIZE)
        self._height_in += _MARGIN_IN
        self.figure = Figure((_WIDTH_IN, self._height_in))
        for top_in, line, size in self._texts:
            self.figure.text(_MARGIN_IN / _WIDTH_IN, 1 - top_in / self._height_in, line, fontsize=size, va="top")

    def panel(self, top_in: float, column: float, title: str) -> tuple[Axes, Axes]:
        """A map's axes, and its colour bar's."""
        width_in, height_in = self._map_in
        left_in = _MARGIN_IN + column * (_WIDTH_IN / 2 - _MARGIN_IN / 2)
        bottom, height = 1 - (top_in + height_in) / self._height_in, height_in / self._height_in
        axes = self.figure.add_axes((left_in / _WIDTH_IN, bottom, width_in / _WIDTH_IN, height))
        bar = self.figure.add_axes(((left_in + width_in + 0.1) / _WIDTH_IN, bottom, _BAR_IN / _WIDTH_IN, height))
        axes.set_title("\n".join(wrapped(title, _MAP_WIDTH_IN + 0.8, 10)), loc="left", fontsize=10)
        bar.tick_params(labelsize=8)
        return axes, bar

    def save(self, path: Path) -> None:
        with replacing(path) as temporary:
            self.figure.savefig(temporary, dpi=120)

    def _write(self, text: str, size: int) -> None:
        for line in wrapped(text, _WIDTH_IN - 2 * _MARGIN_IN, size):
            self._texts.append((self._height_in, line, size))
            self._height_in += _LINE_IN * size / _TEXT_SIZE


def _draw_attribute(sheet: _Sheet, top_in: float, each: AttributeMap) -> None:
    drawing = FieldDrawing(sheet.evidence, sheet.grid, each.verdict.doubted())
    values, halves = each.estimates.values, (each.estimates.hi - each.estimates.lo) / 2
    # Colours span at least the map's own error either way, so that differences within it do not look large.
    middle, half_span = (np.nanmin(values) + np.nanmax(values)) / 2, (np.nanmax(values) - np.nanmin(values)) / 2
    half_span = max(half_span, each.verdict.expected_error)
    axes, bar = sheet.panel(top_in, 0, each.title)
    shown = drawing.draw(axes, values, cmap="viridis", vmin=middle - half_span, vmax=middle + half_span)
    sheet.figure.colorbar(shown, bar)
    drawing.mark_bags(axes)
    axes, bar = sheet.panel(top_in, 1, f"Uncertainty: ± {each.model.unit}, 90 %".replace(" ,", ","))
    sheet.figure.colorbar(drawing.draw(axes, halves, cmap="Oranges", vmin=0, vmax=1.2 * np.nanmax(halves)), bar)
    drawing.mark_track(axes)
    drawing.mark_bags(axes)
    _key(axes)


def _key(axes: Axes) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(0, 0), ncols=4, frameon=False, fontsize=8, borderpad=0)
