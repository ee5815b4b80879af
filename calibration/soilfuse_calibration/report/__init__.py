"""The calibration report: one HTML file that needs no network."""

from html import escape
from importlib.metadata import distribution
from importlib.resources import files
from string import Template

import msgspec

from soilfuse_calibration.report import charts, tables, verdicts
from soilfuse_calibration.validation.calibration import Calibration


def render_report(calibration: Calibration) -> str:
    data, model = calibration.data, calibration.model
    sections = []
    for column, attribute in enumerate(model.attributes_):
        figures = "".join(_figure(*chart) for chart in charts.for_attribute(calibration, column))
        sections.append(
            f'<section id="attribute-{column}"><h2>{escape(verdicts.title(attribute))}</h2>'
            f"{tables.attribute_details(calibration, column)}<div class=figures>{figures}</div></section>"
        )
    return Template(files(__name__).joinpath("report.html").read_text(encoding="utf-8")).substitute(
        lead=escape(verdicts.lead(calibration)),
        expectations=tables.expectations(calibration),
        summary=tables.summary(calibration),
        methods=tables.methods(calibration),
        groups=tables.groups(calibration),
        scan_time="".join(_figure(*chart) for chart in charts.scan_time(calibration)),
        attributes="".join(sections),
        outliers=tables.outliers(calibration),
        notes="".join(f"<li>{escape(note)}</li>" for note in data.notes) or "<li>None.</li>",
        plotly=_plotly_script(),
    )


def _figure(caption: str, figure: charts.Figure) -> str:
    encoded = escape(msgspec.json.encode(figure).decode())
    return f'<figure><div data-figure="{encoded}"></div><figcaption>{escape(caption)}</figcaption></figure>'


def _plotly_script() -> str:
    """From inside the plotly package, which would only cost time to import."""
    return distribution("plotly").locate_file("plotly/package_data/plotly.min.js").read_text(encoding="utf-8")
