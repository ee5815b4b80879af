"""The old model's graph, with a correction before it, and wider intervals and limits after it."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import compose
from scipy import sparse

from soilfuse_calibration.graph.expression import Expr, concat, source
from soilfuse_calibration.graph.onnx_nodes import NodeWriter
from soilfuse_calibration.instrument_transfer.remainder import Remainder
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.model_info import Attribute
from soilfuse_drivers.scans import Array, Sensor


def corrected_inputs(layout: Layout, matrices: Mapping[Sensor, sparse.csc_array], brightness: Array) -> dict[str, Expr]:
    """`brightness` is each beam's count rate over the old one's. A dimmer beam's seconds hold fewer counts."""
    spectra, parts = source("spectra", layout.width), []
    for sensor in layout.sensors:
        own = spectra[layout.columns(sensor)]
        parts.append((own @ matrices[sensor]).at_least(0) if sensor in matrices else own)
    inputs = {"spectra": concat(parts)}
    if layout.beams:
        inputs["live_time_s"] = source("live_time_s", len(layout.beams)) * brightness
    return inputs


def widened_outputs(
    widths: Mapping[str, int], attributes: Sequence[Attribute], remainder: Remainder
) -> dict[str, Expr]:
    """From sources that are named as the old graph's outputs, and have these widths."""
    old = {name: source(name, width) for name, width in widths.items()}
    heads = widths["estimate"] // len(attributes)
    lowest = np.tile([-np.inf if each.lowest is None else each.lowest for each in attributes], heads)
    highest = np.tile([np.inf if each.highest is None else each.highest for each in attributes], heads)
    half = (old["hi"] - old["estimate"]).at_least(old["estimate"] - old["lo"])
    more = (half * half + remainder.added_half_widths**2).map("Sqrt") - half
    more = more.at_most((old["hi"] - old["lo"]) * 1e9)  # an empty interval marks an impossible value, and stays empty
    return old | {
        "lo": (old["lo"] - more).at_least(lowest),
        "hi": (old["hi"] + more).at_most(highest),
        "distance": old["distance"] * (1 / (1 + remainder.allowances)),
    }


def wrapped(old_model: bytes, inputs: Mapping[str, Expr], outputs: Mapping[str, Expr]) -> onnx.ModelProto:
    model = onnx.load_model_from_string(old_model)
    inner = compose.add_prefix_graph(model.graph, "old_")
    before, after = NodeWriter("before_"), NodeWriter("after_")
    before.add({f"old_{name}": expr for name, expr in inputs.items()}, {name: name for name in inputs})
    after.add(outputs, {name: f"old_{name}" for name in outputs})
    nodes = [*before.nodes, *inner.node, *after.nodes]
    constants = [*before.constants, *inner.initializer, *after.constants]
    model.graph.CopyFrom(onnx.helper.make_graph(nodes, "soilfuse", model.graph.input, model.graph.output, constants))
    return model
