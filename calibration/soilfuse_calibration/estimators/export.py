"""model.onnx: the skl2onnx converter for SoilModel, and the metadata that goes with its graph."""

import hashlib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from onnx import ModelProto, helper

from soilfuse_calibration.estimators.soil_model import SoilModel
from soilfuse_calibration.graph.onnx_nodes import NodeWriter
from soilfuse_calibration.numerics.scores import score
from soilfuse_calibration.runtime.area import Area
from soilfuse_calibration.runtime.model import Model
from soilfuse_calibration.runtime.model_info import (
    BLANK_CHECKSUM,
    CHECKSUM_KEY,
    FORMAT_KEY,
    FORMAT_VERSION,
    INFO_KEY,
    KnownAnswer,
    ModelInfo,
    Provenance,
    Scores,
)
from soilfuse_drivers.io.output import replacing

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*enable_iterative_imputer")  # scikit-learn's advice to skl2onnx, not to users
    from skl2onnx import convert_sklearn, update_registered_converter
    from skl2onnx.common.data_types import DoubleTensorType

OPSET, IR_VERSION = 18, 9  # the onnx package's defaults are newer than onnxruntime's


def save_model(model: SoilModel, path: str | Path, provenance: Provenance | None = None) -> None:
    """Write a fitted model as model.onnx, with the scores of its own cross-validation.

    Parameters
    ----------
    model : SoilModel
    path : str or Path
        It is written whole or not at all.
    provenance : Provenance, optional
        The library's preparation and instruments, against which a station checks its own.
    """
    held_out = model.held_out_
    predicted = held_out.published(model.layout.heads)
    scores = {
        attribute.name: score(predicted[:, column], held_out.targets[:, column], held_out.rows)
        for column, attribute in enumerate(model.attributes_)
    }
    data = model_bytes(model, provenance or Provenance(), model.validation_, scores, float(held_out.rejected.mean()))
    with replacing(Path(path)) as temporary:
        temporary.write_bytes(data)


def model_bytes(
    model: SoilModel,
    provenance: Provenance,
    validation: str,
    scores: Mapping[str, Scores],
    rejected_share: float,
    area: Area | None = None,
) -> bytes:
    """The file's content."""
    seconds = model.noise_.seconds if model.noise_ else np.empty(0)
    inputs = {"spectra": model.typical_row_} | ({"live_time_s": seconds / 4} if len(seconds) else {})
    outputs = model.predict_outputs(model.typical_row_[None], seconds / 4)
    known = KnownAnswer({k: v.tolist() for k, v in inputs.items()}, {k: v[0].tolist() for k, v in outputs.items()})
    info = ModelInfo(
        model.layout,
        tuple(model.attributes_),
        tuple(model.checks_),
        tuple(seconds.tolist()),
        known,
        model.regressor_.recipe_.name,
        provenance,
        validation,
        dict(scores),
        rejected_share,
        area,
    )
    types = [(name, DoubleTensorType([None, len(row)])) for name, row in inputs.items()]
    graph = convert_sklearn(model, "soilfuse", types, target_opset=OPSET)
    graph.ir_version = IR_VERSION
    return sealed(graph, info)


def sealed(graph: ModelProto, info: ModelInfo) -> bytes:
    """The graph with its metadata and checksum. Loading it once has shown that it gives its known answer."""
    helper.set_model_props(
        graph,
        {
            FORMAT_KEY: str(FORMAT_VERSION),
            INFO_KEY: msgspec.json.encode(info).decode(),
            CHECKSUM_KEY: BLANK_CHECKSUM.decode(),
        },
    )
    blank: bytes = graph.SerializeToString()
    data = hashlib.sha256(blank).hexdigest().encode().join(blank.rsplit(BLANK_CHECKSUM, 1))
    Model(data, "The new model")
    return data


def _parse(scope: Any, model: SoilModel, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    operator = scope.declare_local_operator("SoilfuseSoilModel", model)
    operator.inputs = inputs
    for name, expr in model.outputs_.items():
        operator.outputs.append(scope.declare_local_variable(name, DoubleTensorType([None, expr.width])))
    return list(operator.outputs)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    """The first input is the spectra. The second is the live times; without it they are the library's."""
    model: SoilModel = operator.raw_operator
    writer = NodeWriter(scope.get_unique_variable_name("soil") + "_")
    given = dict(zip(("spectra", "live_time_s"), operator.input_full_names))
    if model.noise_ and len(given) == 1:
        given["live_time_s"] = writer.constant(model.noise_.seconds[None])
    writer.add(dict(zip(operator.output_full_names, model.outputs_.values())), given)
    container.initializers.extend(writer.constants)
    for node in writer.nodes:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        container.add_node(node.op_type, list(node.input), list(node.output), name=node.name, **attributes)


update_registered_converter(SoilModel, "SoilfuseSoilModel", lambda operator: None, _convert, parser=_parse)
