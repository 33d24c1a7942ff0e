"""Compares pieces of Python's syntax tree with patterns. Nothing here runs the text that it is given."""

import ast
import math
from functools import cache
from typing import Any

Parts = dict[str, ast.expr]
_PLACEHOLDER = "ANY_"


class NotOurs(Exception):
    """The text is not as an upgrade writes it. The message completes "its file ..."."""


def unexpected(node: ast.stmt | ast.expr) -> NotOurs:
    return NotOurs(f"has code at line {node.lineno} that an upgrade does not write")


def match(pattern: str, node: ast.stmt | ast.expr) -> Parts | None:
    """The parts of `node` by placeholder, if it has the pattern's form. `ANY_x` stands for any expression, as `x`."""
    parts: Parts = {}
    statement = _parsed(pattern)
    is_expression = isinstance(node, ast.expr) and isinstance(statement, ast.Expr)
    expected = statement.value if is_expression and isinstance(statement, ast.Expr) else statement
    return parts if _matches(expected, node, parts) else None


def require(pattern: str, node: ast.stmt | ast.expr) -> Parts:
    parts = match(pattern, node)
    if parts is None:
        raise unexpected(node)
    return parts


@cache
def _parsed(pattern: str) -> ast.stmt:
    return ast.parse(pattern).body[0]


def _matches(pattern: Any, node: Any, parts: Parts) -> bool:
    if isinstance(pattern, ast.Name) and pattern.id.startswith(_PLACEHOLDER):
        parts[pattern.id.removeprefix(_PLACEHOLDER)] = node
        return isinstance(node, ast.expr)
    if type(pattern) is not type(node):
        return False
    if isinstance(pattern, ast.AST):
        return all(_matches(value, getattr(node, name), parts) for name, value in ast.iter_fields(pattern))
    if isinstance(pattern, list):
        return len(pattern) == len(node) and all(_matches(a, b, parts) for a, b in zip(pattern, node, strict=True))
    return bool(pattern == node)


def canonical(node: Any) -> Any:
    """A value that is equal for two pieces of code that differ only in docstrings, or in the order of a dict's keys."""
    if isinstance(node, ast.Dict):
        return sorted(repr(canonical([key, value])) for key, value in zip(node.keys, node.values, strict=True))
    if isinstance(node, ast.AST):
        return type(node).__name__, [canonical(value) for _, value in ast.iter_fields(node)]
    if isinstance(node, list):
        return [canonical(item) for item in node if not is_docstring(item)]
    return repr(node)


def is_written_as(definition: ast.stmt, text: str) -> bool:
    return bool(canonical(definition) == canonical(ast.parse(text).body[0]))


def is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def statements(node: ast.Module | ast.ClassDef | ast.FunctionDef) -> list[ast.stmt]:
    return [statement for statement in node.body if not is_docstring(statement)]


def own_attribute(node: ast.expr) -> str | None:
    """The name in `self.name`."""
    if isinstance(node, ast.Attribute) and match("self", node.value) is not None:
        return node.attr
    return None


def literal_value(node: ast.expr) -> Any:
    """A number, a text, or a list or tuple of them."""
    if isinstance(node, ast.List):
        return [literal_value(item) for item in node.elts]
    if isinstance(node, ast.Tuple):
        return tuple(literal_value(item) for item in node.elts)
    if isinstance(node, ast.Constant) and type(node.value) in (int, float, str):
        return node.value
    if parts := match("-ANY_x", node):
        return -number(parts["x"])
    for text in ("inf", "-inf"):
        if match(f'float("{text}")', node) is not None:
            return float(text)
    raise unexpected(node)


def number(node: ast.expr) -> int | float:
    value = literal_value(node)
    if not isinstance(value, int | float) or (isinstance(value, int) and abs(value) >= 2**63) or math.isnan(value):
        raise unexpected(node)
    return value


def integer(node: ast.expr, least: int = 1) -> int:
    value = number(node)
    if not isinstance(value, int) or value < least:
        raise unexpected(node)
    return value


def integers(node: ast.expr, least: int = 1, count: int | None = None) -> tuple[int, ...]:
    if not isinstance(node, ast.Tuple) or count not in (None, len(node.elts)):
        raise unexpected(node)
    return tuple(integer(item, least) for item in node.elts)
