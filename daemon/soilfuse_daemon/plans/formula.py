"""A rule's formula: arithmetic on named columns. It has no loop, no attribute and no whole numbers that can grow."""

import ast
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from simpleeval import InvalidExpression, SimpleEval

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

LONGEST = 1000
_DEEPEST = 100
_OPERATORS = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": lambda first, *others: reduce(np.minimum, others, first),
    "max": lambda first, *others: reduce(np.maximum, others, first),
    "abs": lambda value: np.abs(value),  # with one argument only, since numpy would write into a second
    "sqrt": lambda value: np.sqrt(value),
    "exp": lambda value: np.exp(value),
    "log": lambda value: np.log(value),
    "log10": lambda value: np.log10(value),
}
_STRUCTURE = (ast.Name, ast.Load, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.BoolOp, ast.And, ast.Or)


class Formula:
    """`where` names it in errors. `names` are those that it uses, apart from functions."""

    def __init__(self, text: str, where: str) -> None:
        self.text, self._where = text, where
        if len(text) > LONGEST:
            raise InputError(f"{where} is over the limit of {LONGEST} characters. Shorten it, or use a table.")
        try:
            self._tree = ast.parse(" ".join(text.split()), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise InputError(f'{where} is "{text}", which is no formula. Write arithmetic, with * and /.') from error
        self.names: list[str] = []
        self._check(self._tree, 0)

    def __call__(self, values: Mapping[str, Array | float]) -> Array:
        """NaN or infinite where it has no value."""
        try:
            with np.errstate(all="ignore"):
                return np.asarray(_ColumnEvaluator(values).eval(self.text, self._tree), float)
        except (InvalidExpression, TypeError, OverflowError) as error:
            raise InputError(f'{self._where}, "{self.text}", cannot be worked out: {error}.') from error

    def _check(self, node: ast.AST, depth: int) -> None:
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in FUNCTIONS:
            children.remove(node.func)
        elif isinstance(node, ast.Name) and node.id not in self.names:
            self.names.append(node.id)
        elif not (isinstance(node, (*_STRUCTURE, *_OPERATORS)) or _is_number(node)):
            raise InputError(
                f'{self._where}, "{self.text}", may have only numbers, names, + - * / **, comparisons, '
                f'"A if TEST else B" and {", ".join(FUNCTIONS)}.'
            )
        if depth > _DEEPEST:
            raise InputError(f"{self._where} is nested over the limit of {_DEEPEST} levels.")
        for child in children:
            self._check(child, depth + 1)


def _is_number(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


class _ColumnEvaluator(SimpleEval):  # type: ignore[misc]
    """A test is 1 or 0 for each cell, or NaN if it rests on a NaN. Both branches of a choice are worked out."""

    def __init__(self, values: Mapping[str, Array | float]) -> None:
        super().__init__(_OPERATORS, FUNCTIONS, dict(values))
        self.nodes[ast.Constant] = lambda node: np.float64(node.value)
        self.nodes[ast.IfExp] = lambda node: _choice(*map(self._eval, (node.test, node.body, node.orelse)))
        self.nodes[ast.Compare], self.nodes[ast.BoolOp] = self._compare, self._combine

    def _compare(self, node: ast.Compare) -> Array:
        sides = pairwise(map(self._eval, (node.left, *node.comparators)))
        tests = (
            np.where(np.isnan(left) | np.isnan(right), np.nan, _OPERATORS[type(op)](left, right))
            for op, (left, right) in zip(node.ops, sides)
        )
        return reduce(_both, tests)

    def _combine(self, node: ast.BoolOp) -> Array:
        return reduce(_both if isinstance(node.op, ast.And) else _either, map(self._eval, node.values))


def _choice(test: Array, if_true: Array | float, if_false: Array | float) -> Array:
    return np.where(np.isnan(test), np.nan, np.where(test, if_true, if_false))


def _both(first: Array, second: Array) -> Array:
    return _choice(first, _choice(second, 1.0, 0.0), 0.0)


def _either(first: Array, second: Array) -> Array:
    return _choice(first, 1.0, _choice(second, 1.0, 0.0))
