"""The calibration report's charts."""

from collections.abc import Iterator
from html import escape

import numpy as np

from soilfuse_calibration.estimators.cross_validation import HeldOut
from soilfuse_calibration.report.document import (
    COLOURS,
    MOST_POINTS,
    Chart,
    Figure,
    figure,
    guide_line,
    samples_trace,
    title,
    trace,
)
from soilfuse_calibration.validation.calibration import Calibration
from soilfuse_calibration.validation.method_scores import CHOSEN
from soilfuse_drivers.scans import SENSOR_NAMES, Array, Sensor

_MOST_GROUPS = 10


def for_attribute(calibration: Calibration, column: int) -> Iterator[Chart]:
    if np.isfinite(calibration.held_out.targets[:, column]).any():
        yield (
            "Predicted against measured, held out. Crosses were rejected, in at least one repeat.",
            _predicted(calibration, column),
        )
    choices = calibration.model.regressor_.attribute_fits_[column].choices
    curves = [
        trace(
            np.arange(1, len(choice.errors) + 1),
            choice.errors,
            name=SENSOR_NAMES[sensor],
            mode="lines+markers",
            marker={"size": [11 if k + 1 == choice.components else 3 for k in range(len(choice.errors))]},
        )
        for sensor, choice in choices.items()
    ]
    yield (
        "Error against PLS components, on the inner folds that chose them.",
        figure(curves, "Components", "RMSE on the fitted scale"),
    )
    for sensor, choice in choices.items():
        if choice.variables is not None:
            selected = _selected(calibration, sensor, choice.signal.axis[choice.variables])
            yield f"Selected {SENSOR_NAMES[sensor]} ranges, over the mean spectrum.", selected
        else:
            yield _influence(calibration, sensor, column)


def scan_time(calibration: Calibration) -> Iterator[Chart]:
    model = calibration.model
    if model.noise_ is None:
        return
    shares = np.geomspace(1 / 50, 1, 25)
    rows = np.tile(model.typical_row_, (len(shares), 1))
    widening = model.predict_outputs(rows, shares[:, None] * model.noise_.seconds)["widening"]
    curves = [
        trace(shares * model.noise_.seconds.sum(), widening[:, column], name=escape(attribute.name), mode="lines")
        for column, attribute in enumerate(model.attributes_)
    ]
    chart = figure(curves, "XRF live time for a sample (s)", "Error ÷ error at full time")
    chart["layout"]["xaxis"] |= {"type": "log", "tickvals": [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]}
    yield "Error against scan time. The short scans' counting noise is simulated.", chart


def _predicted(calibration: Calibration, column: int) -> Figure:
    held_out, data = calibration.held_out, calibration.data
    measured, predicted = held_out.targets[:, column], held_out.predictions[CHOSEN][:, column]
    shown = _one_prediction_each(held_out, np.isfinite(measured))
    few_groups = data.groups is not None and len(set(data.groups)) <= _MOST_GROUPS
    groups = data.groups[held_out.rows[shown]] if few_groups and data.groups is not None else np.full(len(shown), "")
    ends = np.array([measured[shown].min(), measured[shown].max()])
    traces = []
    for group in np.unique(groups):
        own = shown[groups == group]
        ids = [data.ids[row] for row in held_out.rows[own]]
        traces.append(samples_trace(measured[own], predicted[own], ids, held_out.rejected[own], group))
    traces.append(guide_line(ends, ends))
    return figure(traces, f"Measured {escape(title(calibration.model.attributes_[column]))}", "Predicted")


def _one_prediction_each(held_out: HeldOut, is_measured: Array) -> Array:
    """Of a sample's repeats, one that was rejected if any was, as in the list of outliers. Thinning spares those."""
    rejected_first = np.flatnonzero(is_measured)[np.argsort(~held_out.rejected[is_measured], kind="stable")]
    each = rejected_first[np.unique(held_out.rows[rejected_first], return_index=True)[1]]
    is_kept = np.arange(len(each)) % -(-len(each) // MOST_POINTS) == 0
    return np.asarray(each[is_kept | held_out.rejected[each]])


def _selected(calibration: Calibration, sensor: Sensor, positions: Array) -> Figure:
    traces = []
    for columns, axis in calibration.model.layout.parts(sensor):
        mean = calibration.model.typical_row_[columns]
        traces.append(trace(axis, mean, mode="lines", line={"color": "#999", "width": 1}, showlegend=False))
        traces.append(
            trace(
                positions,
                np.interp(positions, axis, mean),
                mode="markers",
                marker={"size": 5, "color": COLOURS[1]},
                showlegend=False,
            )
        )
    if sensor == "visnir":
        return figure(traces, "Wavelength (nm)", "Reflectance")
    chart = figure(traces, "Energy (keV)", "Counts a second")
    chart["layout"]["yaxis"]["type"] = "log"
    return chart


def _influence(calibration: Calibration, sensor: Sensor, column: int) -> Chart:
    """With no selection, the ranges that the chosen views weigh most stand in for it."""
    regressor = calibration.model.regressor_
    choice = regressor.attribute_fits_[column].choices[sensor]
    spectra = calibration.data.samples.spectra[:MOST_POINTS]
    coefficients = regressor.estimates_[sensor].formula.terms.get(choice.signal.expr, np.zeros((1, column + 1)))[
        :, column
    ]
    weight = np.abs(coefficients) * regressor.run([choice.signal.expr], spectra)[0].std(axis=0)
    strongest = choice.signal.axis[weight >= np.quantile(weight, 0.85)]
    return (
        f"The ranges that the {SENSOR_NAMES[sensor]} PLS weighs most, over the mean spectrum.",
        _selected(calibration, sensor, strongest),
    )
