"""The calibration report."""

from html import escape

from soilfuse_calibration.report import charts, tables, verdicts
from soilfuse_calibration.report.document import attribute_section, document, figures
from soilfuse_calibration.validation.calibration import Calibration


def render_report(calibration: Calibration) -> str:
    sections = (
        attribute_section(i, attribute, tables.attribute_details(calibration, i), charts.for_attribute(calibration, i))
        for i, attribute in enumerate(calibration.model.attributes_)
    )
    return document(
        "Calibration report",
        "calibration.html",
        calibration.data.notes,
        lead=escape(verdicts.lead(calibration)),
        expectations=tables.expectations(calibration),
        summary=tables.summary(calibration),
        methods=tables.methods(calibration),
        groups=tables.groups(calibration),
        scan_time=figures(charts.scan_time(calibration)),
        attributes="".join(sections),
        outliers=tables.outliers(calibration),
    )
