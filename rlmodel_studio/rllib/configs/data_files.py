"""Reads YAML and JSON into nodes that keep their places."""

import json
import re
from typing import Any

import yaml

from rlmodel_studio.rllib.configs.nodes import (
    Code,
    ConfigTable,
    ConfigValue,
    Entry,
    EntryPlace,
    Items,
    Scalar,
    as_search,
)
from rlmodel_studio.rllib.configs.source import ConfigText, Span

_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float", "str")}
_ALIAS = re.compile(r"\*[\w-]+")
_DEEPEST_PARSED = 50
_JSON_GAP = re.compile(r"[\s,:]*")
# Tune writes whatever is not JSON as its repr.
REPR = re.compile(r"<.*>|[\w.]+\(.*\)|\{'.*\}|__not_serializable__", re.DOTALL)


class _Loader(yaml.SafeLoader):
    """A YAML loader with a limit on depth.

    Raises RecursionError on deep nesting, where the C loader overflows the stack and Python's takes seconds.
    """

    def compose_node(self, parent: Any, index: Any) -> Any:
        if len(self.states) > _DEEPEST_PARSED:
            raise RecursionError
        return super().compose_node(parent, index)


def read_yaml(source: ConfigText) -> list[ConfigValue]:
    try:
        documents = list(yaml.compose_all(source.text, _Loader))
    except yaml.MarkedYAMLError as error:
        unclosed = error.context_mark and re.search("flow|quoted|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise source.syntax_error(mark.line + 1 if mark else 1, problem) from error
    except yaml.reader.ReaderError as error:
        raise source.syntax_error(source.line(error.position), error.reason) from error
    return [_Yaml(source).node(document) for document in documents]


class _Yaml:
    """Turns the nodes of a YAML document into ours."""

    def __init__(self, source: ConfigText) -> None:
        self.source = source
        self.done: dict[yaml.Node, ConfigValue] = {}
        self.constructor = yaml.constructor.SafeConstructor()

    def node(self, given: yaml.Node) -> ConfigValue:
        if given not in self.done:
            self.done[given] = ConfigValue()  # stands in while an alias refers to what contains it
            self.done[given] = self._convert(given)
        return self.done[given]

    def _convert(self, given: yaml.Node) -> ConfigValue:
        start, end = given.start_mark.index, given.end_mark.index
        if isinstance(given, yaml.MappingNode):
            return self._mapping(given)
        if isinstance(given, yaml.SequenceNode):
            items = [self.node(item) for item in given.value]
            if not given.flow_style:
                end = start
                for item in given.value:
                    end = self._span(item, end).end
            return Items(items, span=Span(start, end))
        span = Span(start, start + len(self.source[start, end].rstrip()))
        if given.tag not in _PLAIN_TAGS:
            return ConfigValue(span=span)
        try:
            return Scalar(self.constructor.construct_object(given), span=span)
        except (ValueError, KeyError, IndexError) as error:
            raise self.source.syntax_error(given.start_mark.line + 1, "the value does not fit its type") from error

    def _span(self, given: yaml.Node, after: int) -> Span:
        """Where a value is written. An alias has the marks of its anchor, so it is looked for in the text."""
        span = self.node(given).span
        if given.start_mark.index < after and (alias := _ALIAS.search(self.source.text, after)):
            return Span(*alias.span())
        return span or Span(given.start_mark.index, given.end_mark.index)

    def _mapping(self, given: yaml.MappingNode) -> ConfigValue:
        table, merged = ConfigTable(), list[Entry]()
        siblings: list[Span] = []
        for key, value in given.value:
            node, value_span = self.node(value), self._span(value, key.end_mark.index)
            siblings.append(Span(key.start_mark.index, value_span.end))
            if key.tag == "tag:yaml.org,2002:merge":
                for base in reversed(node.items) if isinstance(node, Items) else [node]:
                    merged = list(
                        {e.key: e for e in merged + (base.entries if isinstance(base, ConfigTable) else [])}.values()
                    )
            elif isinstance(key, yaml.ScalarNode):
                quotes = 1 if key.style else 0
                key_span = Span(key.start_mark.index + quotes, key.end_mark.index - quotes)
                place = EntryPlace(
                    "pair" if given.flow_style else "block", siblings[-1], key_span, value_span, siblings
                )
                table.entries.append(Entry(key.value, node, place))
        table.entries[:0] = merged
        end = given.end_mark.index if given.flow_style or not siblings else siblings[-1].end
        table.span = Span(given.start_mark.index, end)
        return as_search(table)


def read_json(source: ConfigText) -> list[ConfigValue]:
    try:
        json.loads(source.text)
    except ValueError as error:
        raise source.syntax_error(getattr(error, "lineno", 1), getattr(error, "msg", str(error))) from error
    return [_json_node(source.text, _skip(source.text, 0))[0]]


def _skip(text: str, position: int) -> int:
    gap = _JSON_GAP.match(text, position)
    return gap.end() if gap else position


def _json_node(text: str, start: int) -> tuple[ConfigValue, int]:
    """The value at `start` of text that is known to be valid, and its end."""
    if text[start] not in "[{":
        value, end = json.JSONDecoder().raw_decode(text, start)
        is_repr = isinstance(value, str) and REPR.fullmatch(value)
        return Code(value, span=Span(start, end)) if is_repr else Scalar(value, span=Span(start, end)), end
    items, table, position = [], ConfigTable(), _skip(text, start + 1)
    siblings: list[Span] = []
    while text[position] not in "]}":
        if text[start] == "[":
            item, end = _json_node(text, position)
            items.append(item)
        else:
            key, key_end = json.JSONDecoder().raw_decode(text, position)
            value_start = _skip(text, key_end)
            node, end = _json_node(text, value_start)
            siblings.append(Span(position, end))
            place = EntryPlace("pair", siblings[-1], Span(position + 1, key_end - 1), Span(value_start, end), siblings)
            table.entries.append(Entry(key, node, place))
        position = _skip(text, end)
    table.span = Span(start, position + 1)
    return Items(items, span=table.span) if text[start] == "[" else as_search(table), position + 1
