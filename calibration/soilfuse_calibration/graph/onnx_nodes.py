"""Expressions as ONNX nodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper
from scipy import sparse

from soilfuse_calibration.graph.expression import Expr, in_order
from soilfuse_calibration.graph.folding import fold
from soilfuse_drivers.scans import Array

_DENSE_UP_TO_VALUES = 20_000


class NodeWriter:
    """Every name that it makes starts with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._prefix = prefix

    def add(self, outputs: Mapping[str, Expr], inputs: Mapping[str, str]) -> None:
        """`outputs` are by their names in the graph, and `inputs` gives each source's."""
        folded = fold(list(outputs.values()))
        names: dict[Expr, str] = {}
        for expr in in_order(folded):
            operands = [names[x] if isinstance(x, Expr) else x for x in expr.operands]
            names[expr] = inputs[expr.detail] if expr.op == "Input" else self._write(expr, operands)
        for name, expr in zip(outputs, folded):
            self.nodes.append(helper.make_node("Identity", [names[expr]], [name], f"{self._prefix}to_{name}"))

    def _write(self, expr: Expr, operands: list[Any]) -> str:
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
        name = f"{self._prefix}constant{len(self.constants)}"
        kind = TensorProto.DOUBLE if array.dtype.kind == "f" else TensorProto.INT64
        content = array.astype(f"<{array.dtype.kind}8").tobytes()
        self.constants.append(helper.make_tensor(name, kind, array.shape, content, raw=True))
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

    def _node(self, op: str, *operands: Any, **attributes: Any) -> str:
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        output = f"{self._prefix}{op.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], output, **attributes))
        return output
