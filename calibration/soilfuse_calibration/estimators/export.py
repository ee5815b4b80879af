"""model.onnx: the skl2onnx converter for SoilModel, and the metadata that goes with its graph."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from onnx import TensorProto, helper
from scipy import sparse
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx.common.data_types import DoubleTensorType

from soilfuse_calibration.estimators.soil_model import SoilModel
from soilfuse_calibration.graph.expression import Expr, in_order
from soilfuse_calibration.graph.folding import fold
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
from soilfuse_drivers.scans import Array

OPSET, IR_VERSION = 18, 9  # the onnx package's defaults are newer than onnxruntime's
_DENSE_UP_TO_VALUES = 20_000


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
    """The file's content. It has been loaded once, so its graph is known to agree with the estimator."""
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
    writer = _Writer(scope, container)
    given = dict(zip(("spectra", "live_time_s"), operator.input_full_names))
    if model.noise_ and len(given) == 1:
        given["live_time_s"] = writer.constant(model.noise_.seconds[None])
    outputs = fold(list(model.outputs_.values()))
    names: dict[Expr, str] = {}
    for expr in in_order(outputs):
        operands = [names[x] if isinstance(x, Expr) else x for x in expr.operands]
        names[expr] = given[expr.detail] if expr.op == "Input" else writer.write(expr, operands)
    for expr, name in zip(outputs, operator.output_full_names):
        container.add_node("Identity", names[expr], name, name=scope.get_unique_operator_name("Identity"))


class _Writer:
    def __init__(self, scope: Any, container: Any) -> None:
        self._scope, self._container = scope, container

    def write(self, expr: Expr, operands: list[Any]) -> str:
        first = operands[0]
        match expr.op:
            case "Slice":
                return self._node("Slice", first, [expr.detail], [expr.detail + expr.width], [1])
            case "Gather":
                return self._node("Gather", first, expr.detail, axis=1)
            case "Concat":
                return self._node("Concat", *operands, axis=1)
            case "Pool":
                return self._node(
                    "ReduceSum", self._node("Reshape", first, [-1, expr.width, expr.detail]), [2], keepdims=0
                )
            case "MatMul" if sparse.issparse(operands[1]):
                return self._sparse_product(first, sparse.csc_array(operands[1]))
            case "MatMul" if (used := operands[1].any(axis=1)).mean() < 0.5 and operands[1].size > _DENSE_UP_TO_VALUES:
                # Line areas draw on few of a spectrum's channels.
                return self._node(
                    "MatMul", self._node("Gather", first, np.flatnonzero(used), axis=1), operands[1][used]
                )
        return self._node(expr.op, *operands, *([[1]] if expr.op.startswith("Reduce") else []))

    def constant(self, values: Any) -> str:
        array = np.asarray(values)
        name: str = self._scope.get_unique_variable_name("constant")
        kind = TensorProto.DOUBLE if array.dtype.kind == "f" else TensorProto.INT64
        tensor = helper.make_tensor(name, kind, array.shape, array.astype(f"<{array.dtype.kind}8").tobytes(), raw=True)
        self._container.initializers.append(tensor)
        return name

    def _sparse_product(self, rows: str, matrix: sparse.csc_array) -> str:
        """Gathers each output's few inputs, since there is no float64 convolution."""
        if np.prod(matrix.shape) <= _DENSE_UP_TO_VALUES:
            return self._node("MatMul", rows, matrix.toarray())
        lengths = np.diff(matrix.indptr)
        used: Array = np.arange(lengths.max()) < lengths[:, None]
        indices, taps = np.zeros(used.shape, np.int64), np.zeros(used.shape)
        indices[used], taps[used] = matrix.indices, matrix.data
        return self._node(
            "ReduceSum", self._node("Mul", self._node("Gather", rows, indices, axis=1), taps), [2], keepdims=0
        )

    def _node(self, op: str, *operands: Any, **attributes: int) -> str:
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        output: str = self._scope.get_unique_variable_name(op.lower())
        self._container.add_node(op, inputs, output, name=self._scope.get_unique_operator_name(op), **attributes)
        return output


update_registered_converter(SoilModel, "SoilfuseSoilModel", lambda operator: None, _convert, parser=_parse)
