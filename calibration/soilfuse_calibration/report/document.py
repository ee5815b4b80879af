"""What the reports share: one HTML file that needs no network, with tables and plotly.js figures.

plotly.js reads a few HTML tags in its texts, so users' names are escaped for it too.
"""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import msgspec
import numpy as np

from soilfuse_calibration.runtime.model_info import Attribute
from soilfuse_drivers.scans import Array

Figure = dict[str, Any]
Chart = tuple[str, Figure]  # with its caption

MOST_POINTS = 2000
COLOURS = [
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#555555",
    "#882255",
    "#999933",
    "#332288",
]


def document(heading: str, template: str, notes: Sequence[str], **parts: str) -> str:
    """`parts` are the template's, as HTML."""
    return _template("report.html").substitute(
        title=heading,
        body=_template(template).substitute(parts),
        notes="".join(f"<li>{escape(note)}</li>" for note in notes) or "<li>None.</li>",
        plotly=_plotly_script(),
    )


def title(attribute: Attribute) -> str:
    return f"{attribute.name} ({attribute.unit})" if attribute.unit else attribute.name


def attribute_section(column: int, attribute: Attribute, details: str, charts: Iterable[Chart]) -> str:
    return (
        f'<section id="attribute-{column}"><h2>{escape(title(attribute))}</h2>'
        f"{details}<div class=figures>{figures(charts)}</div></section>"
    )


def figures(charts: Iterable[Chart]) -> str:
    return "".join(
        f'<figure><div data-figure="{escape(msgspec.json.encode(own).decode())}"></div>'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
        for caption, own in charts
    )


def samples_trace(x: Array, y: Array, ids: Iterable[str], is_crossed: Array, group: str = "") -> dict[str, Any]:
    marker = {"symbol": np.where(is_crossed, "x", "circle").tolist(), "opacity": 0.75}
    names = [*map(escape, ids)]
    return trace(x, y, name=escape(group), showlegend=bool(group), mode="markers", text=names, marker=marker)


def guide_line(x: Array, y: Array) -> dict[str, Any]:
    return trace(x, y, mode="lines", line={"color": "#999", "width": 1}, showlegend=False, hoverinfo="skip")


def trace(x: Array, y: Array, **style: Any) -> dict[str, Any]:
    return {"x": [float(f"{v:.5g}") for v in x], "y": [float(f"{v:.5g}") for v in y], **style}


def figure(traces: list[dict[str, Any]], x_title: str, y_title: str) -> Figure:
    layout = {
        "xaxis": {"title": {"text": x_title}},
        "yaxis": {"title": {"text": y_title}},
        "margin": {"l": 55, "r": 10, "t": 25, "b": 45},
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        "colorway": COLOURS,
    }
    return {"data": traces, "layout": layout}


def number(value: float | None, form: str = ".3g") -> str:
    return "" if value is None else format(value, ".0f" if abs(value) >= 100 else form)


def table(headings: Sequence[str], rows: Iterable[Sequence[tuple[str, str]]], layout: str = "scroll") -> str:
    """Each cell is its text and its CSS class."""
    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    body = "".join(
        "<tr>" + "".join(f'<td class="{kind}">{escape(text)}</td>' for text, kind in row) + "</tr>" for row in rows
    )
    return f"<div class={layout}><table><tr>{head}</tr>{body}</table></div>"


def _template(name: str) -> Template:
    return Template(files("soilfuse_calibration.report").joinpath(name).read_text(encoding="utf-8"))


def _plotly_script() -> str:
    """From inside the plotly package, which would only cost time to import."""
    script = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    return Path(str(script)).read_text(encoding="utf-8")
