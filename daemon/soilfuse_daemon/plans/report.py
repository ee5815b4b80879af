"""The report that a contractor hands to the farmer."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import shapely
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.typing import ColorType

from soilfuse_calibration.numerics.scores import is_ph
from soilfuse_daemon.fields.field_map import AttributeMap, FieldMaps
from soilfuse_daemon.fields.grid import M2_A_HECTARE, Grid
from soilfuse_daemon.fields.pictures.classes import attribute_classes, rate_classes, shades
from soilfuse_daemon.fields.pictures.field_drawing import FieldDrawing
from soilfuse_daemon.fields.pictures.lettering import lettering
from soilfuse_daemon.lab.values import LabColumn
from soilfuse_daemon.plans.pages import WIDTH_IN, Pages
from soilfuse_daemon.plans.plan import Plan, hectares_text
from soilfuse_daemon.store.jobs import JobDetails
from soilfuse_drivers.scans import Array

_TALLEST_MAP_IN, _SMALLEST_MAP_IN = 6.0, 2.5
_ROW_IN, _TEXT_BELOW_IN = 0.25, 2.0
_NO_RATE = (0.93, 0.92, 0.89, 1.0)
_NOT_MAPPED = (0.72, 0.7, 0.66, 1.0)
_LAB_COLUMNS = 5  # in one table


def write_report(maps: FieldMaps, plan: Plan | None, details: JobDetails, path: Path) -> None:
    evidence, grid = maps.evidence, maps.grid
    assert grid is not None
    with lettering(_texts(maps, plan, details)):
        pages = _pages_for(maps, details)
        _summary(pages, maps, grid, plan, details)
        for each in maps.maps:
            _map_page(pages, FieldDrawing(evidence, grid, each.verdict.doubted()), each)
        if plan:
            _plan_page(pages, plan)
        _lab_pages(pages, maps)
        pages.save(path, f"Soil report: {evidence.survey.title}")


def draw_plan(plan: Plan, details: JobDetails, path: Path) -> None:
    """The report's page of it, alone."""
    with lettering(_texts(plan.maps, plan, details)):
        pages = _pages_for(plan.maps, details)
        _plan_page(pages, plan)
        pages.save(path, f"{plan.rule.file.product}: {plan.maps.evidence.survey.title}")


def _pages_for(maps: FieldMaps, details: JobDetails) -> Pages:
    survey = maps.evidence.survey
    labels = ["SYNTHETIC soil" if survey.is_synthetic else None, survey.last_time[:10], survey.title, details.client]
    return Pages(" · ".join(filter(None, labels)))


def _texts(maps: FieldMaps, plan: Plan | None, details: JobDetails) -> list[str]:
    """All that came from the user."""
    texts = [maps.evidence.survey.title, details.client or "", details.farm or "", *maps.notes]
    texts += [sentence for each in maps.maps for sentence in (each.title, *each.verdict.sentences())]
    for column in maps.evidence.lab:
        texts += [_lab_heading(column), column.method, *(sample for _, sample in column.values)]
    return [*texts, *plan.sentences(), *_rule_sentences(plan)] if plan else texts


def _summary(pages: Pages, maps: FieldMaps, grid: Grid, plan: Plan | None, details: JobDetails) -> None:
    survey, mapped_ha = maps.evidence.survey, float(grid.hectares.sum())
    area = f"{hectares_text(mapped_ha)} mapped"
    if grid.boundary is not None:
        area = f"{hectares_text(shapely.area(grid.boundary) / M2_A_HECTARE)} within the boundary, {area}"
    facts = {
        "Client": details.client,
        "Farm": details.farm,
        "Field": survey.title,
        "Scanned": survey.last_time[:10],
        "Area": area,
        "Samples": f"{len(survey.points) + len(survey.stops):,} scans, {len(maps.evidence.bags)} bags to the lab",
    }
    pages.new_page()
    pages.heading("Soil report", 26)
    pages.table(["", ""], [(name, text) for name, text in facts.items() if text])
    pages.heading("The soil")
    rows = [_summary_row(each, grid) for each in maps.maps]
    pages.table(["Attribute", "Mean", "Lowest", "Highest", "How far to trust the map"], rows, numeric=(1, 2, 3))
    if plan:
        pages.heading("The plan")
        pages.paragraph(" ".join(plan.sentences()))
    pages.heading("How the maps were made")
    pages.paragraph(
        "A sensor scanned the soil across the field. A map joins what it saw with the lab's results for the bags, and "
        "estimates the soil in between. Ground that is far from any scan is left white."
    )
    if maps.notes:
        pages.aside(" ".join(maps.notes))
    if pages.room_in > _SMALLEST_MAP_IN:
        drawing = FieldDrawing(maps.evidence, grid)
        axes = _draw_classes(pages, drawing, np.zeros(len(grid)), np.array([_NO_RATE]), pages.room_in - 0.01)
        drawing.mark_track(axes)
        _mark_bags(drawing, axes)


def _summary_row(each: AttributeMap, grid: Grid) -> list[str]:
    values = each.estimates.values
    mean = np.average(values[np.isfinite(values)], weights=grid.hectares[np.isfinite(values)])
    return [
        each.title,
        *(_figure(value, mean) for value in (mean, np.nanmin(values), np.nanmax(values))),
        each.verdict.trust()[0],
    ]


def _figure(value: float, like: float) -> str:
    """With the decimals that give `like` three digits."""
    return f"{value:,.{max(2 - int(np.floor(np.log10(abs(like) or 1))), 0)}f}"


def _map_page(pages: Pages, drawing: FieldDrawing, each: AttributeMap) -> None:
    estimates, hectares = each.estimates, drawing.grid.hectares
    classes = attribute_classes(each.model.name, estimates.values)
    shown, count = classes.of(estimates.values), len(classes.labels)
    if is_ph(each.model.name):
        colours = colormaps["RdYlBu"](np.linspace(0.02, 0.98, count))
    else:
        colours = _shades("YlOrBr", shown, count)
    pages.new_page()
    pages.heading(each.title)
    _draw(pages, drawing, shown, colours)
    areas = _totals(shown, hectares, count)
    rows = {
        number: [classes.labels[number], f"{area:.2f}", f"{area / hectares.sum():.0%}"]
        for number, area in areas.items()
    }
    pages.table(
        [each.title, "Hectares", "Share"], list(rows.values()), (1, 2), [tuple(colours[number]) for number in rows]
    )
    half = float(np.nanmedian(estimates.hi - estimates.lo)) / 2
    pages.heading("How far to trust it", 11)
    pages.paragraph(
        f"{each.verdict.trust()[1]} At a typical spot, a lab would find a value within {each.verdict.gap(half)} "
        "of the map nine times in ten."
    )
    pages.aside(" ".join(each.verdict.sentences()))


def _plan_page(pages: Pages, plan: Plan) -> None:
    rates, hectares, unit = plan.rates.values, plan.grid.hectares, plan.rule.unit
    classes = rate_classes(rates)
    shown, count = classes.of(rates), len(classes.labels)
    colours = _shades("GnBu", shown, count)
    if classes.labels[0] == "None":
        colours[0] = _NO_RATE
    labels = [*classes.labels, f"Not mapped: {plan.rate_text(plan.blank_rate)}"]
    shown, colours, count = np.where(plan.is_blank, count, shown), np.vstack([colours, _NOT_MAPPED]), count + 1
    doubted = {sample for each in plan.maps.maps for sample in each.verdict.doubted()}
    pages.new_page()
    pages.heading(f"{plan.rule.file.product} ({unit.text})")
    _draw(pages, FieldDrawing(plan.maps.evidence, plan.grid, doubted), shown, colours)
    areas, totals = (_totals(shown, each, count) for each in (hectares, rates * hectares * unit.per_hectare / 1000))
    rows = [[labels[number], f"{area:.2f}", f"{totals[number]:.2f}"] for number, area in areas.items()]
    headings = [f"Rate ({unit.text})", "Hectares", "Cubic metres" if unit.is_liquid else "Tonnes"]
    swatches: list[ColorType] = [tuple(colours[number]) for number in areas]
    pages.table(headings, [*rows, ["All", f"{plan.hectares:.2f}", f"{plan.total:.2f}"]], (1, 2), swatches)
    half = float(np.nanmedian(plan.rates.hi - plan.rates.lo)) / 2
    doubt = (
        f"At a typical spot, the rate for a bag taken there would be within {plan.rate_text(half)} nine times in ten."
    )
    pages.paragraph(" ".join([*plan.sentences(), doubt]))
    pages.aside(" ".join(_rule_sentences(plan)))


def _rule_sentences(plan: Plan) -> list[str]:
    rule, file = plan.rule, plan.rule.file
    limits = {name: value for name in ("least", "most", "step") if (value := getattr(file, name)) is not None}
    settings = ", ".join(f"{name} {value:g}" for name, value in (rule.settings | rule.constants | limits).items())
    formula = file.rate if isinstance(file.rate, str) else "from a table"
    return [
        f"The rate is {formula}{f', with {settings}' if settings else ''}.",
        *([f"Source: {file.source}."] if file.source else []),
        f"It was made for {file.region}." if file.region else "Rules are local.",
        "Whether it suits this field and crop is the agronomist's choice.",
    ]


def _lab_pages(pages: Pages, maps: FieldMaps) -> None:
    columns = maps.evidence.lab
    if not columns:
        return
    doubted = {each.model.name: each.verdict.doubted() for each in maps.maps}
    keys = sorted({key for column in columns for key in column.values}, key=lambda key: (len(key[1]), key))
    pages.new_page()
    pages.heading("The lab's results")
    for start in range(0, len(columns), _LAB_COLUMNS):
        some = columns[start : start + _LAB_COLUMNS]
        rows = [[key[1], *(_lab_cell(column, key, doubted.get(column.name, ())) for column in some)] for key in keys]
        pages.table(["Bag", *map(_lab_heading, some)], rows, range(1, len(some) + 1))
    notes = [
        f"{column.name}: {', '.join(stated)}."
        for column in columns
        if (stated := [*filter(None, (column.method, column.depth))])
    ]
    if any(doubted.values()):
        notes.append("* It disagrees with all else, and the map sets it aside.")
    notes.append("Where the lab said “less than”, half of its limit stands here. A gap means that it gave no number.")
    pages.aside(" ".join(notes))


def _lab_heading(column: LabColumn) -> str:
    return f"{column.name} ({column.unit})" if column.unit else column.name


def _lab_cell(column: LabColumn, key: tuple[str, str], doubted: Collection[str]) -> str:
    if key not in column.values:
        return ""
    return f"{'* ' if key[1] in doubted else ''}{column.values[key]:.6g}"


def _draw(pages: Pages, drawing: FieldDrawing, classes: Array, colours: Array) -> None:
    """It leaves room for the table of its classes, and some text."""
    room_in = pages.room_in - _TEXT_BELOW_IN - _ROW_IN * len(np.unique(classes))
    _mark_bags(drawing, _draw_classes(pages, drawing, classes, colours, room_in))


def _draw_classes(pages: Pages, drawing: FieldDrawing, classes: Array, colours: Array, room_in: float) -> Axes:
    low, high = drawing.extent()
    size_in = (high - low) * min(np.divide((WIDTH_IN, min(room_in, _TALLEST_MAP_IN)), high - low))
    axes = pages.axes(*size_in.tolist())
    drawing.draw(axes, classes, cmap=ListedColormap(colours), vmin=-0.5, vmax=len(colours) - 0.5)
    return axes


def _mark_bags(drawing: FieldDrawing, axes: Axes) -> None:
    drawing.mark_bags(axes)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower right", ncols=2, frameon=False, fontsize=7.5, handletextpad=0.1, borderpad=0)


def _shades(name: str, shown: Array, count: int) -> Array:
    return np.asarray(colormaps[name](shades(shown, count)))


def _totals(shown: Array, amounts: Array, count: int) -> dict[int, float]:
    """By class, of those that the map has."""
    return {number: float(amounts[shown == number].sum()) for number in range(count) if (shown == number).any()}
