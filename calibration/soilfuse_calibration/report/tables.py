"""The report's tables. The terminal's summary shares the first of them."""

from html import escape

import numpy as np

from soilfuse_calibration.methods.registry import METHODS
from soilfuse_calibration.report.document import number, table, title
from soilfuse_calibration.report.verdicts import NO_SKILL, is_withheld, verdict
from soilfuse_calibration.runtime.notes import listed
from soilfuse_calibration.validation.calibration import Calibration
from soilfuse_calibration.validation.method_scores import CHOSEN
from soilfuse_drivers.scans import SENSOR_NAMES

_LARGE_ERROR = 3.5  # times the RMSE


def summary_rows(calibration: Calibration) -> list[dict[str, str]]:
    """One row an attribute, by heading."""
    scores = calibration.scores
    least_squares = next((name for name in ("ls3", "ls2") if name in scores), None)
    rows, local_scores = [], calibration.local_scores
    for attribute in calibration.model.attributes_:
        row = {"Attribute": title(attribute), "Method": attribute.method}
        if own := scores[CHOSEN].get(attribute.name):
            row |= {"n": str(own.samples), "RMSE": number(own.rmse), "RMSE %": number(own.rmse_percent, ".1f")}
            if least_squares:
                row["LS RMSE"] = number(scores[least_squares][attribute.name].rmse)
            row |= {
                "Bias": number(own.bias, ".2g"),
                "R²": f"{own.r2:.2f}",
                "RPD": f"{own.rpd:.2f}",
                "RPIQ": f"{own.rpiq:.2f}",
            }
            if least_squares:
                row["Improvement %"] = number(own.relative_improvement, ".0f")
            if own.skill_beyond_group is not None:
                row["Beyond group"] = f"{own.skill_beyond_group:.2f}"
        if new := calibration.new_group_scores.get(attribute.name):
            row["New-group RMSE"] = number(new.rmse)
        if local := local_scores.get(attribute.name):
            row |= {"Local RMSE": number(local.rmse), "Local mean's": number(local.rmse_of_the_mean)}
        rows.append(row | {"Verdict": verdict(calibration, attribute)})
    headings = max(rows, key=len)
    return [{heading: row.get(heading, "") for heading in headings} for row in rows]


def expectations(calibration: Calibration) -> str:
    """Narrow enough for a phone."""
    area, head = calibration.area, calibration.model.layout.heads[0]
    rows = []
    for attribute, row in zip(calibration.model.attributes_, summary_rows(calibration)):
        elsewhere = row.get("New-group RMSE") or "unknown"
        if row["Verdict"] == NO_SKILL or (area and attribute.name not in area.elsewhere[head]):
            elsewhere = "withheld"
        own = (row["Attribute"], row["Verdict"], row.get("Local RMSE") or row.get("RMSE", ""), elsewhere)
        rows.append([(text, "warning" if text == NO_SKILL else "") for text in own])
    return table(["Attribute", "Verdict", "Error in these fields", "On a new field"], rows, "fitted")


def summary(calibration: Calibration) -> str:
    rows = summary_rows(calibration)
    headings = [heading for heading in rows[0] if heading != "Verdict"]
    return table(headings, [[(row[heading], "") for heading in headings] for row in rows])


def methods(calibration: Calibration) -> str:
    scores = calibration.scores
    least = {name: min(own[name].rmse for own in scores.values()) for name in scores[CHOSEN]}
    rows = [
        [(method, ""), *((number(s.rmse), "best" if s.rmse == least[name] else "") for name, s in own.items())]
        for method, own in scores.items()
    ]
    return table(["RMSE", *least], rows)


def groups(calibration: Calibration) -> str:
    names = list(calibration.scores[CHOSEN])
    by_row = {f"Group {group}": own for group, own in calibration.group_scores.items()}
    if calibration.new_group_scores:
        by_row["Each group left out: the error to expect on a new field"] = calibration.new_group_scores
    rows = [
        [(label, ""), *((number(own[name].rmse) if name in own else "", "") for name in names)]
        for label, own in by_row.items()
    ]
    return "<h2>By group</h2>" + table(["RMSE", *names], rows) if rows else ""


def attribute_details(calibration: Calibration, column: int) -> str:
    fit = calibration.model.regressor_.attribute_fits_[column]
    lines = [f"Method: {fit.method}. Scale: {fit.scale}."]
    for sensor, choice in fit.choices.items():
        kept = "" if choice.variables is None else f", {len(choice.variables)} of {len(choice.signal.axis)} variables"
        lines.append(f"{SENSOR_NAMES[sensor]} PLS: view {choice.name}, {choice.components} components{kept}.")
    for name, weights in fit.fusion_weights.items():
        lines.append(
            f"{name} weights: {', '.join(f'{member} {w:.2f}' for member, w in zip(METHODS[name].members, weights))}."
        )
    if fit.residual_correlation is not None:
        lines.append(f"The two sensors' residuals correlate at {fit.residual_correlation:.2f}.")
    attribute = calibration.model.attributes_[column]
    opening = f"<p>Verdict: {escape(verdict(calibration, attribute))}.</p>"
    if is_withheld(calibration, attribute):
        opening = '<p class="warning">Withheld: it showed no skill, so the model gives no value for it.</p>'
    return f"{opening}<p>{escape(' '.join(lines))}</p>"


def outliers(calibration: Calibration) -> str:
    held_out, ids = calibration.held_out, np.array(calibration.data.ids)
    errors = np.abs(held_out.predictions[CHOSEN] - held_out.targets)
    lists = {
        "Dropped from the fit by Mahalanobis distance": calibration.dropped,
        "Rejected by the domain check when held out": ids[np.unique(held_out.rows[held_out.rejected])].tolist(),
    }
    for column, name in enumerate(calibration.data.attributes):
        if own := calibration.scores[CHOSEN].get(name):
            rows = np.unique(held_out.rows[errors[:, column] > _LARGE_ERROR * own.rmse])
            lists[f"{name} off by over {_LARGE_ERROR} times the RMSE, so check the lab value"] = ids[rows].tolist()
    items = "".join(f"<li>{escape(f'{label}: {listed(own, 100)}.')}</li>" for label, own in lists.items() if own)
    return f"<ul>{items or '<li>None.</li>'}</ul>"
