"""Graph fragments: arithmetic on a batch of rows, written once and run by numpy or by onnxruntime.

Calibration evaluates an expression to get its features. Export turns the same expression into ONNX nodes.
Every value is (rows, width); an operand that is an array or a number is the same for every row.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from soilfuse_calibration.graph.picked_rows import Rows
from soilfuse_drivers.scans import Array

CHUNK_ROWS = 512  # bounds the memory that intermediate values take


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """`op` is the ONNX operator's name where there is one. `detail` holds its fixed arguments."""

    op: str
    operands: tuple[Any, ...]
    width: int
    detail: Any = None

    def __add__(self, other: Any) -> Expr:
        return elementwise("Add", self, other)

    def __sub__(self, other: Any) -> Expr:
        return elementwise("Sub", self, other)

    def __mul__(self, other: Any) -> Expr:
        return elementwise("Mul", self, other)

    def __truediv__(self, other: Any) -> Expr:
        return elementwise("Div", self, other)

    def __matmul__(self, matrix: Any) -> Expr:
        return Expr("MatMul", (self, matrix), matrix.shape[1])

    def __getitem__(self, columns: slice) -> Expr:
        start, stop, _ = columns.indices(self.width)
        if (start, stop) == (0, self.width):
            return self
        if self.op == "Slice":
            return Expr("Slice", self.operands, stop - start, self.detail + start)
        return Expr("Slice", (self,), stop - start, start)

    def at_least(self, floor: Any) -> Expr:
        return elementwise("Max", self, floor)

    def at_most(self, ceiling: Any) -> Expr:
        return elementwise("Min", self, ceiling)

    def map(self, function: str) -> Expr:
        """Log, Exp, Sqrt or Reciprocal of each value."""
        return Expr(function, (self,), self.width)

    def reduce(self, how: str) -> Expr:
        """One number a row: its Sum, Mean, Min, Max or SumSquare."""
        return Expr(f"Reduce{how}", (self,), 1)

    def take(self, columns: Array) -> Expr:
        return Expr("Gather", (self,), len(columns), np.asarray(columns, np.int64))

    def pool(self, size: int) -> Expr:
        """Sums of `size` neighbours. Columns left over at the end are dropped."""
        bins = self.width // size
        return self if size == 1 else Expr("Pool", (self[: bins * size],), bins, size)

    @cached_property
    def key(self) -> bytes:
        """Equal for expressions that are built alike."""
        digest = hashlib.blake2b(f"{self.op} {self.width}".encode())
        for item in (*self.operands, self.detail):
            if isinstance(item, Expr):
                digest.update(item.key)
            elif sparse.issparse(item):
                for array in (item.data, item.indices, item.indptr):
                    digest.update(array.tobytes())
            else:
                digest.update(item.tobytes() if isinstance(item, np.ndarray) else repr(item).encode())
        return digest.digest()


def source(name: str, width: int) -> Expr:
    return Expr("Input", (), width, name)


def elementwise(op: str, left: Expr, right: Any) -> Expr:
    if not isinstance(right, Expr):
        right = np.asarray(right, np.float64)
    return Expr(op, (left, right), max(left.width, right.width if isinstance(right, Expr) else right.size))


def concat(parts: Sequence[Expr]) -> Expr:
    return parts[0] if len(parts) == 1 else Expr("Concat", tuple(parts), sum(part.width for part in parts))


def in_order(outputs: Iterable[Expr], known: Collection[Expr] = ()) -> list[Expr]:
    """Every expression that the outputs need beyond the known ones, each after its operands."""
    ordered = dict.fromkeys(known)
    stack = [output for output in outputs if output not in ordered]
    while stack:
        waiting = [item for item in stack[-1].operands if isinstance(item, Expr) and item not in ordered]
        if waiting:
            stack.extend(waiting)
        else:
            ordered[stack.pop()] = None
    return list(ordered)[len(known) :]


def evaluate(outputs: Sequence[Expr], inputs: Mapping[Expr, Rows]) -> list[Array]:
    """The outputs' values, given the rows of each source and of any expression already known."""
    rows = len(next(iter(inputs.values())))
    results = [np.empty((rows, output.width)) for output in outputs]
    steps = in_order(outputs, inputs)
    last_user = {item: expr for expr in steps for item in expr.operands if isinstance(item, Expr)}
    used = inputs.keys() & {*outputs, *last_user}
    done_with: dict[Expr, list[Expr]] = {}
    for item in last_user.keys() - set(outputs):
        done_with.setdefault(last_user[item], []).append(item)
    for start in range(0, rows, CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        values = {expr: inputs[expr][chunk] for expr in used}
        for expr in steps:
            operands = [values[item] if isinstance(item, Expr) else item for item in expr.operands]
            values[expr] = _NUMPY[expr.op](expr, *operands)
            for item in done_with.get(expr, ()):
                del values[item]
        for result, output in zip(results, outputs):
            result[chunk] = values[output]
    return results


_NUMPY: dict[str, Callable[..., Array]] = {
    "Add": lambda _, a, b: a + b,
    "Sub": lambda _, a, b: a - b,
    "Mul": lambda _, a, b: a * b,
    "Div": lambda _, a, b: a / b,
    "Max": lambda _, a, b: np.maximum(a, b),
    "Min": lambda _, a, b: np.minimum(a, b),
    "MatMul": lambda _, a, b: a @ b,
    "Log": lambda _, a: np.log(a),
    "Exp": lambda _, a: np.exp(a),
    "Sqrt": lambda _, a: np.sqrt(a),
    "Reciprocal": lambda _, a: 1 / a,
    "ReduceSum": lambda _, a: a.sum(axis=1, keepdims=True),
    "ReduceMean": lambda _, a: a.mean(axis=1, keepdims=True),
    "ReduceMin": lambda _, a: a.min(axis=1, keepdims=True),
    "ReduceMax": lambda _, a: a.max(axis=1, keepdims=True),
    "ReduceSumSquare": lambda _, a: np.einsum("ij,ij->i", a, a)[:, None],
    "Slice": lambda expr, a: a[:, expr.detail : expr.detail + expr.width],
    "Gather": lambda expr, a: a[:, expr.detail],
    "Concat": lambda _, *parts: np.hstack(parts),
    "Pool": lambda expr, a: reduce(np.add, (a[:, offset :: expr.detail] for offset in range(expr.detail))),
}
