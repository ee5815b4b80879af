"""The report on a finished model's scores. The terminal shares its lead and its table."""

from collections.abc import Iterator
from html import escape

import numpy as np

from soilfuse_calibration.report.document import (
    MOST_POINTS,
    Chart,
    attribute_section,
    document,
    figure,
    guide_line,
    number,
    samples_trace,
    table,
    title,
)
from soilfuse_calibration.runtime.notes import listed
from soilfuse_calibration.validation.scoring import Scoring

_FEW_SAMPLES = 20


def lead(scoring: Scoring) -> str:
    sentences = [f"Model {scoring.model.id} on {len(scoring.ids)} samples."]
    sentences.append(f"It rejected {100 * scoring.rejected_share:.0f} % of them.")
    if seen := scoring.in_library:
        sentences.append(f"It was fitted to {len(seen)} of them ({listed(seen, 3)}), so these scores flatter it.")
    if len(scoring.ids) < _FEW_SAMPLES:
        sentences.append("With so few samples, the scores are rough.")
    return " ".join(sentences)


def score_rows(scoring: Scoring) -> list[dict[str, str]]:
    """One row an attribute, by heading."""
    expected = scoring.model.info.scores
    return [
        {
            "Attribute": title(attribute),
            "n": str(own.samples),
            "Bias": number(own.bias, ".2g"),
            "RMSE": number(own.rmse),
            "Concordance": number(own.concordance, ".2f"),
            "R²": number(own.r2, ".2f"),
            "Withheld %": f"{100 * own.withheld_share:.0f}",
            "Published RMSE": number(own.published_rmse),
            "Covered %": "" if own.coverage is None else f"{100 * own.coverage:.0f}",
            "Expected RMSE": number(expected[attribute.name].rmse) if attribute.name in expected else "",
        }
        for attribute in scoring.attributes
        if (own := scoring.scores.get(attribute.name))
    ]


def render_scoring(scoring: Scoring) -> str:
    rows = score_rows(scoring)
    sections = (
        attribute_section(column, attribute, "", _charts(scoring, column))
        for column, attribute in enumerate(scoring.attributes)
        if attribute.name in scoring.scores
    )
    return document(
        "The model against the lab",
        "scoring.html",
        scoring.notes,
        lead=escape(lead(scoring)),
        scores=table(list(rows[0]), [[(text, "") for text in row.values()] for row in rows]),
        advice="".join(f'<p class="warning">{escape(line)}</p>' for line in scoring.advice),
        attributes="".join(sections),
    )


def _charts(scoring: Scoring, column: int) -> Iterator[Chart]:
    rows = np.flatnonzero(np.isfinite(scoring.measured[:, column] + scoring.estimates[:, column]))
    rows = rows[:: -(-len(rows) // MOST_POINTS)]
    measured, estimates = scoring.measured[rows, column], scoring.estimates[rows, column]
    ids, is_withheld = [scoring.ids[row] for row in rows], np.isnan(scoring.lo[rows, column])
    name, ends = escape(title(scoring.attributes[column])), np.array([measured.min(), measured.max()])
    traces = [samples_trace(measured, estimates, ids, is_withheld), guide_line(ends, ends)]
    yield "Predicted against measured. Crosses were withheld.", figure(traces, f"Measured {name}", "Predicted")
    ends = np.array([estimates.min(), estimates.max()])
    traces = [samples_trace(estimates, estimates - measured, ids, is_withheld), guide_line(ends, np.zeros(2))]
    yield "Each sample's residual.", figure(traces, f"Predicted {name}", "Predicted less measured")
