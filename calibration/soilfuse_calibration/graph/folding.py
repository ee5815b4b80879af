"""Folding an expression's linear steps together, so that the exported graph does as little as it can.

Smoothing, scaling and coefficients become one matrix for each spectrum. SNV and Compton normalisation
become a division of the few results instead of the many variables.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from soilfuse_calibration.graph.expression import Expr, concat, in_order
from soilfuse_drivers.scans import Array

_Divisors = tuple[Expr, ...]
_NARROW = 64


def fold(outputs: Sequence[Expr]) -> list[Expr]:
    """Expressions with the same values, in which equal parts are one object."""
    unique: dict[bytes, Expr] = {}
    folded: dict[Expr, Expr] = {}
    for expr in in_order(outputs):
        rebuilt = _rebuilt(expr, folded)
        folded[expr] = unique.setdefault(rebuilt.key, rebuilt)
    shared = [folded[output] for output in outputs]
    kept = set(shared)
    for expr in in_order(shared):
        terms = _Sum(expr.width, kept - {expr}, folded)
        if _is_projection(expr):
            terms.add(expr, np.eye(expr.width), ())
        folded[expr] = terms.expression() if terms.terms else _joined_slices(_rebuilt(expr, folded))
    return [folded[output] for output in shared]


def _rebuilt(expr: Expr, folded: dict[Expr, Expr]) -> Expr:
    if not expr.operands:
        return expr
    return replace(expr, operands=tuple(folded[x] if isinstance(x, Expr) else x for x in expr.operands))


def _is_projection(expr: Expr) -> bool:
    """A product with a dense matrix that narrows, or a sum of such."""
    if expr.op == "Add":
        return all(_is_projection(x) for x in expr.operands if isinstance(x, Expr))
    if expr.op != "MatMul":
        return False
    operand, matrix = expr.operands
    return isinstance(matrix, np.ndarray) and (expr.width <= operand.width or expr.width <= _NARROW)


def _joined_slices(expr: Expr) -> Expr:
    """A concatenation without the slices that merely take a value apart and put it together again."""
    if expr.op != "Concat":
        return expr
    parts: list[Expr] = []
    for part in expr.operands:
        last = parts[-1] if parts else None
        if (
            last
            and last.op == part.op == "Slice"
            and last.operands == part.operands
            and last.detail + last.width == part.detail
        ):
            parts[-1] = part.operands[0][last.detail : part.detail + part.width]
        else:
            parts.append(part)
    return concat(parts)


@dataclass
class _Sum:
    """constant + Σ (source @ matrix) ÷ divisors, gathered by pushing a matrix down through linear steps."""

    width: int
    kept: set[Expr]  # values that the graph computes anyway
    folded: dict[Expr, Expr]
    constant: Array | float = 0.0
    terms: dict[_Divisors, dict[Expr, Array]] = field(default_factory=dict)

    def add(self, expr: Expr, matrix: Array, divisors: _Divisors) -> None:
        if not matrix.any():
            return
        if len(matrix) != expr.width:  # one number a row, which stood for every column
            matrix = matrix.sum(axis=0, keepdims=True)
        if expr in self.kept or not self._push_through(expr, matrix, divisors):
            sources = self.terms.setdefault(divisors, {})
            sources[expr] = sources.get(expr, 0) + matrix

    def _push_through(self, expr: Expr, matrix: Array, divisors: _Divisors) -> bool:
        match expr.op, expr.operands:
            case "MatMul", (operand, inner):
                self.add(operand, inner @ matrix, divisors)
            case "Mul", (operand, np.ndarray() as scale):
                self.add(operand, matrix * scale.reshape(-1, 1), divisors)
            case "Div", (operand, Expr(width=1) as divisor):
                self.add(operand, matrix, (*divisors, divisor))
            case "Add" | "Sub", (left, Expr() as right):
                self.add(left, matrix, divisors)
                self.add(right, matrix if expr.op == "Add" else -matrix, divisors)
            case "Add" | "Sub", (left, np.ndarray() as offset) if not divisors:
                self.add(left, matrix, divisors)
                shift = np.broadcast_to(offset, expr.width) @ matrix
                self.constant = self.constant + (shift if expr.op == "Add" else -shift)
            case "ReduceMean", (operand,):
                self.add(operand, np.tile(matrix / operand.width, (operand.width, 1)), divisors)
            case "Concat", parts if any(part.op not in ("Pool", "Slice") for part in parts):
                for part, stop in zip(parts, accumulate(part.width for part in parts)):
                    self.add(part, matrix[stop - part.width : stop], divisors)
            case "Gather" | "Slice", (operand,) if operand.op != "Input":
                columns = expr.detail if expr.op == "Gather" else expr.detail + np.arange(expr.width)
                spread = np.zeros((operand.width, self.width))
                np.add.at(spread, columns, matrix)
                self.add(operand, spread, divisors)
            case _:
                return False
        return True

    def expression(self) -> Expr:
        parts = []
        for divisors, sources in self.terms.items():
            first, *others = (self.folded[source] @ matrix for source, matrix in sources.items())
            part = sum(others, first)
            for divisor in divisors:
                part = part / self.folded[divisor]
            parts.append(part)
        total = sum(parts[1:], parts[0])
        return total + self.constant if np.any(self.constant) else total
