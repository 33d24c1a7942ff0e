"""Turns the positions in a syntax tree into places in the text."""

import ast
import re

from rlmodel_studio.rllib.configs.nodes import EntryPlace
from rlmodel_studio.rllib.configs.source import ConfigText, Span

_COMMENT = re.compile(r"#.*")
_CLOSING = re.compile(r"(?:\s|#.*)*\)")


class Places:
    """Finds where the nodes of a syntax tree stand in the text."""

    def __init__(self, source: ConfigText) -> None:
        self.source = source
        self._ascii = source.text.isascii()

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> Span:
        end = self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return Span(self._offset(node.lineno, node.col_offset), end)

    def _offset(self, line: int, column: int) -> int:
        start = self.source.line_starts[line - 1]
        if self._ascii:
            return start + column
        return start + len(self.source[start, start + column].encode()[:column].decode(errors="ignore"))  # from bytes

    def _value(self, node: ast.expr, after: int) -> Span:
        """Where a value stands, with the brackets around it, which the tree leaves out."""
        start, end = self.span(node)
        before = _COMMENT.sub(lambda comment: " " * len(comment[0]), self.source[after, start])
        for _ in range(before.count("(")):
            closing = _CLOSING.match(self.source.text, end)
            end = closing.end() if closing else end
        return Span(after + before.index("(") if "(" in before else start, end)

    def _quoted(self, key: ast.expr) -> Span | None:
        start, end = self.span(key)
        is_literal = isinstance(key, ast.Constant) and self.source[start + 1, end - 1] == key.value
        return Span(start + 1, end - 1) if is_literal else None

    def pairs(self, node: ast.Dict) -> list[EntryPlace]:
        places: list[EntryPlace] = []
        siblings: list[Span] = []
        for key, value in zip(node.keys, node.values, strict=True):
            value_span = self._value(value, self.span(key).end) if key else self.span(value)
            siblings.append(Span(self.span(key or value).start, value_span.end))
            places.append(EntryPlace("pair", siblings[-1], self._quoted(key) if key else None, value_span, siblings))
        return places

    def arguments(self, node: ast.Call) -> list[EntryPlace]:
        """The positional arguments, then the keywords."""
        call = None
        if isinstance(node.func, ast.Attribute):
            dot = self.source.text.rfind(".", 0, self.span(node.func).end)
            call = Span(dot, self.span(node).end)
        siblings = [*map(self.span, node.args), *map(self.span, node.keywords)]
        places = [EntryPlace("keyword", span, None, span, siblings, call) for span in siblings[: len(node.args)]]
        for keyword, whole in zip(node.keywords, siblings[len(node.args) :], strict=True):
            key = Span(whole.start, whole.start + len(keyword.arg or ""))
            places.append(EntryPlace("keyword", whole, key, self._value(keyword.value, key.end), siblings, call))
        return places

    def assignment(self, statement: ast.stmt, target: ast.Attribute | ast.Subscript, value: ast.expr) -> EntryPlace:
        end = self.span(target).end
        key = Span(end - len(target.attr), end) if isinstance(target, ast.Attribute) else self._quoted(target.slice)
        value_span = self._value(value, end) if self.span(value).start >= end else self.span(value)
        return EntryPlace("statement", self.span(statement), key, value_span, owner=self.span(target.value))
