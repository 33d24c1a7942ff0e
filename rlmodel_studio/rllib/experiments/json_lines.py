"""Picks numbers from the lines of a result.json, without building the rest of each line.

Most of a line is the config and lists of episodes. The first line is parsed whole, which shows its layout. A decoder
made for that layout reads the next lines several times as fast, and refuses any with a key that it does not know.
"""

import json
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from rlmodel_studio.rllib.experiments.columns import LOGGED_NAN, Columns, as_logged

MAX_DEPTH = 16
_NOT_METRICS = ("config", "hist_stats", "trial_id")
_CONFIG_KEY = b'"config": '
_IN_A_LIST = "alpha_value"  # The old API stack logs it as a list of one number.
_LARGEST_INTEGER = 2**1000  # that float() takes, with room to spare
_MOST_NEW_DECODERS = 4  # For one batch of lines. A league may have a new policy in each.
_INFINITY = 1.2345678987655e308
# Python writes two words that are not JSON, and Tune writes a NaN of NumPy's float32 as the text "null".
_NUMPY_NAN = "null"
_STAND_INS = [
    (word.encode(), repr(number).encode())
    for word, number in (("NaN", LOGGED_NAN), ("Infinity", _INFINITY), (f'"{_NUMPY_NAN}"', LOGGED_NAN))
]


class _OneNumber(msgspec.Struct, array_like=True, forbid_unknown_fields=True, frozen=True):
    value: float | None = None


# The type of each kind of value. Where a key has held several kinds, the last of these counts.
_TYPES: dict[str, Any] = {
    "nothing": None,
    "text": str | None,
    "list": list[msgspec.Raw] | None,
    "skipped": msgspec.Raw,
    "truth": bool | None,
    "in a list": _OneNumber,
    "number": float | None,
    "object": None,
}
_RANKS = {kind: rank for rank, kind in enumerate(_TYPES)}
_NUMERIC = ("truth", "in a list", "number")
_KINDS = {type(None): "nothing", str: "text", list: "list", bool: "truth", int: "number", float: "number"}

Place = tuple[str, ...]  # The keys that lead to a value.
Row = tuple[float | None, ...]


class JsonLines:
    """Reads lines into columns. It learns of new metrics as it goes."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._layout: dict[Place, str] = {}  # The kind of value at each place.
        self._has_learned = False  # Since the decoder was made.
        self._decoder: _Decoder | None = None
        self._config = b""

    def read(self, lines: list[bytes], may_be_cut: bool) -> None:
        """Adds the rows. With `may_be_cut`, they are still being written, and one that is no JSON is not damage."""
        rows: list[Row] = []
        records: list[dict[str, float]] = []  # Of those that were parsed whole. Only one of the two lists has entries.
        new_decoders = 0
        for line in lines:
            if not line or line.isspace():
                continue
            line = self._without_config(line)
            if self._has_learned and new_decoders < _MOST_NEW_DECODERS:
                self._add_rows(rows)
                self._decoder, self._has_learned, new_decoders = self._new_decoder(), False, new_decoders + 1
            if self._decoder and (row := self._decoder.pick(line)) is not None:
                if records:
                    self._add_records(records)
                rows.append(row)
            elif (record := self._parse(line)) is not None:
                self._add_rows(rows)
                records.append(record)
            elif not may_be_cut:
                self._columns.lost += 1
        self._add_rows(rows)
        self._add_records(records)

    def _without_config(self, line: bytes) -> bytes:
        """The line without its config, which is most of it, and nearly always the same as in the line before."""
        start = line.find(_CONFIG_KEY + b"{") + len(_CONFIG_KEY)
        if start < len(_CONFIG_KEY):
            return line
        if not (self._config and line.startswith(self._config, start)):
            try:
                length = json.JSONDecoder().raw_decode(line[start:].decode("latin-1"))[1]
            except (ValueError, RecursionError):
                return line
            self._config = line[start : start + length]
        return b"".join((line[:start], b"0", line[start + len(self._config) :]))

    def _add_rows(self, rows: list[Row]) -> None:
        if self._decoder and rows:
            self._columns.add_rows(self._decoder.names, rows)
            rows.clear()

    def _add_records(self, records: list[dict[str, float]]) -> None:
        self._columns.add_records(records)
        records.clear()

    def _new_decoder(self) -> "_Decoder | None":
        numeric = [place for place, kind in self._layout.items() if kind in _NUMERIC]
        wanted = frozenset(place for place in numeric if self._columns.wants("/".join(place)))
        return _decoder_for(frozenset(self._layout.items()), wanted)

    def _parse(self, line: bytes) -> dict[str, float] | None:
        """Every number of a line, or None if it is damaged. Its layout is noted."""
        try:
            tree = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            return None
        if not isinstance(tree, dict):
            return None
        numbers, layout = {}, self._layout
        for place, kind, value in _values(tree, ()):
            if place not in layout or _RANKS[kind] > _RANKS[layout[place]]:
                layout[place], self._has_learned = kind, True
            if kind in _NUMERIC and (type(value) is not int or abs(value) < _LARGEST_INTEGER):
                numbers["/".join(place)] = as_logged(value)
        return numbers


def _values(tree: dict[str, Any], above: Place) -> Iterator[tuple[Place, str, Any]]:
    """The place and the kind of everything in a line."""
    for key, value in tree.items():
        place = (*above, key)
        if key in _NOT_METRICS or len(above) == MAX_DEPTH:
            yield place, "skipped", None
        elif type(value) is dict:
            yield place, "object", None
            yield from _values(value, place)
        elif value == _NUMPY_NAN:
            yield place, "number", math.nan
        elif key == _IN_A_LIST and type(value) is list and [type(each) for each in value] == [float]:
            yield place, "in a list", value[0]
        else:
            yield place, _KINDS[type(value)], value


class _Decoder:
    """Gives the wanted numbers of the lines that have one layout."""

    def __init__(self, layout: dict[Place, str], wanted: list[Place]) -> None:
        self.names = ["/".join(place) for place in wanted]
        self._inside: dict[Place, dict[str, str]] = {}  # The keys of each object, with their kinds.
        for place, kind in layout.items():
            self._inside.setdefault(place[:-1], {})[place[-1]] = kind
        self._attributes: dict[Place, str] = {}
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(self._struct((), "")).decode
        self._values_of = operator.attrgetter(*(self._attributes[place] for place in wanted))

    def pick(self, line: bytes) -> Row | None:
        """A line's numbers; or None, if it must be parsed whole."""
        for word, stand_in in _STAND_INS:
            line = line.replace(word, stand_in)
        try:
            row: Row = self._values_of(self._decode(line))
        except (ValueError, RecursionError):
            return None
        if _INFINITY in row or -_INFINITY in row:
            return tuple(value * math.inf if value and abs(value) == _INFINITY else value for value in row)
        return row

    def _struct(self, above: Place, prefix: str) -> Any:
        """The type of the object at a place. The dotted name of each value in it is noted."""
        fields, keys = list[tuple[str, Any, Any]](), {}
        for index, (key, kind) in enumerate(self._inside.get(above, {}).items()):
            name, place = f"field{index}", (*above, key)
            keys[name] = key
            self._attributes[place] = f"{prefix}{name}.value" if kind == "in a list" else prefix + name
            inner = self._struct(place, f"{prefix}{name}.") if kind == "object" else _TYPES[kind]
            fields.append((name, inner, inner() if kind in ("object", "in a list") else None))
        return msgspec.defstruct("Line", fields, rename=keys, frozen=True, gc=False, forbid_unknown_fields=True)


@lru_cache(maxsize=32)
def _decoder_for(layout: frozenset[tuple[Place, str]], wanted: frozenset[Place]) -> _Decoder | None:
    """One decoder for all the trials with a layout; or None, for a layout that is too odd to have one."""
    if len(wanted) < 2 or len({"/".join(place) for place in wanted}) < len(wanted):
        return None
    with suppress(ValueError):  # msgspec takes no key with a quote or a control character.
        return _Decoder(dict(layout), sorted(wanted))
    return None
