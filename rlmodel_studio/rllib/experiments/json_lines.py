"""Picks numbers from the lines of a result.json, without building the rest of each line.

Most of a line is the config and lists of episodes. Some lines are parsed whole, which shows where the numbers lie.
A decoder made for just those places then reads all the lines, about ten times as fast.
"""

import json
import math
import operator
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from rlmodel_studio.rllib.experiments.columns import LOGGED_NAN, Columns, as_logged

MAX_DEPTH = 16
_NOT_METRICS = ("config", "hist_stats", "trial_id")
_LARGEST_INTEGER = 2**1000  # that float() takes, with room to spare
_INFINITY = 1.2345678987655e308
# Python writes two words that are not JSON, and Tune writes a NaN of NumPy's float32 as the text "null".
_STAND_INS = {word: repr(number).encode() for word, number in ((b"NaN", LOGGED_NAN), (b"Infinity", _INFINITY))}
_NUMPY_NAN = "null"

Place = tuple[str, ...]  # The keys that lead to a number.
Row = tuple[float | None, ...]


class JsonLines:
    """Reads lines into columns. It learns of new metrics as it goes."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._places: dict[Place, bool] = {}  # Of the wanted numbers, each with whether it is a truth value.
        self._shapes: set[int] = set()

    def read(self, lines: list[bytes], may_be_cut: bool) -> None:
        """Adds the rows. With `may_be_cut`, they are still being written, and one that is no JSON is not damage."""
        lines = [line for line in lines if line and not line.isspace()]
        for line in lines:
            # A line with other keys than those before nearly always has another number of them.
            if (shape := line.count(b":")) not in self._shapes and self._parse(line) is not None:
                self._shapes.add(shape)
        if lines:
            self._parse(lines[-1])
        places = dict(self._places)
        names, pick = ["/".join(place) for place in places], _picker(tuple(places.items()))
        rows = []
        for line in lines:
            if (row := pick(line)) is None and (numbers := self._parse(line)) is not None:
                row = tuple(map(numbers.get, places))
            if row is not None:
                rows.append(row)
            elif not may_be_cut:
                self._columns.lost += 1
        self._columns.add_rows(names, rows)

    def _parse(self, line: bytes) -> dict[Place, float] | None:
        """Every number of a line, or None if it is damaged. Their places are noted."""
        try:
            tree = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            return None
        if not isinstance(tree, dict):
            return None
        numbers = dict(_numbers(tree, ()))
        for place, value in numbers.items():
            self._columns.names.add(name := "/".join(place))
            if place not in self._places and self._columns.wants(name):
                self._places[place] = isinstance(value, bool)
        return numbers


def _numbers(tree: dict[str, Any], above: Place) -> Iterator[tuple[Place, float]]:
    for key, value in tree.items():
        kind = type(value)
        if kind is float:
            yield (*above, key), as_logged(value)
        elif kind is bool or (kind is int and abs(value) < _LARGEST_INTEGER):
            yield (*above, key), value
        elif kind is dict and len(above) < MAX_DEPTH and key not in _NOT_METRICS:
            yield from _numbers(value, (*above, key))
        elif value == _NUMPY_NAN:
            yield (*above, key), LOGGED_NAN


@lru_cache(maxsize=64)
def _picker(places: tuple[tuple[Place, bool], ...]) -> Callable[[bytes], Row | None]:
    """A function that gives a line's numbers at these places; or None, for a line that must be parsed whole."""
    keys = "".join(key for place, _ in places for key in place)
    is_plain = keys.isprintable() and not any(word in keys for word in ("NaN", "Infinity", '"', "\\"))
    parents = {place[:depth] for place, _ in places for depth in range(len(place))}
    if len(places) < 2 or not is_plain or any(place in parents for place, _ in places):
        return lambda _: None
    attributes: dict[Place, str] = {}
    decode = msgspec.json.Decoder(_struct(dict(places), (), "", attributes)).decode
    values_of = operator.attrgetter(*(attributes[place] for place, _ in places))

    def pick(line: bytes) -> Row | None:
        try:
            row: Row = values_of(decode(line))
            return row
        except (ValueError, RecursionError):
            pass
        for word, stand_in in _STAND_INS.items():
            line = line.replace(word, stand_in)
        try:
            row = values_of(decode(line.replace(b'"null"', _STAND_INS[b"NaN"])))
        except (ValueError, RecursionError):
            return None
        return tuple([value * math.inf if value and abs(value) == _INFINITY else value for value in row])

    return pick


def _struct(places: dict[Place, bool], above: Place, prefix: str, attributes: dict[Place, str]) -> Any:
    """The type that holds the places below a key. `attributes` gets the dotted name of each place in it."""
    below = {place: is_truth for place, is_truth in places.items() if place[: len(above)] == above}
    keys = {f"field{index}": key for index, key in enumerate(dict.fromkeys(place[len(above)] for place in below))}
    fields: list[tuple[str, Any, Any]] = []
    for name, key in keys.items():
        if (place := (*above, key)) in below:
            attributes[place] = prefix + name
            fields.append((name, (bool if below[place] else float) | None, None))
        else:
            inner = _struct(below, place, f"{prefix}{name}.", attributes)
            fields.append((name, inner, inner()))
    return msgspec.defstruct("Line", fields, rename=keys, frozen=True, gc=False)
