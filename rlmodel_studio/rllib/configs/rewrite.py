"""The smallest edits that rename, remove, add or move an entry, leaving comments and layout as they are.

Each method gives None where the entry is not written in a way that it can change.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

from rlmodel_studio.rllib.configs.literals import literal
from rlmodel_studio.rllib.configs.nodes import ConfigTable, ConfigValue, Entry, EntryPlace
from rlmodel_studio.rllib.configs.settings import ReleaseConfig
from rlmodel_studio.rllib.configs.source import ConfigText, Edit, Span, applied

Edits = list[Edit] | None
_LINE_END = re.compile(r"[ \t]*(,?)([ \t]*(?:#.*)?)$", re.MULTILINE)
_COMMA = re.compile(r"\s*,[ \t]*")


@dataclass(frozen=True)
class Piece:
    """A value's text on its way to another place."""

    text: str
    indent: int = 0  # of the line that it started on
    comment: str = ""  # at the end of its last line
    is_block: bool = False  # YAML on lines of its own; the text then starts right after the colon


def combined(*parts: Edits) -> Edits:
    return None if None in parts else [edit for part in parts for edit in part or ()]


class Rewriter:
    """Makes the edits of a fix, in the file's own language and layout."""

    def __init__(self, source: ConfigText | None) -> None:
        self.source = source or ConfigText("", "python")
        self.language = self.source.language

    def literal(self, value: Any) -> str:
        return literal(value, self.language)

    def new(self, value: Any) -> Piece:
        return Piece(self.literal(value))

    def rename(self, entry: Entry, name: str) -> Edits:
        return [Edit(*entry.place.key, name)] if entry.place and entry.place.key else None

    def set_value(self, entry: Entry, value: Any, node: ConfigValue | None = None) -> Edits:
        """Replaces the entry's value, or the part `node` of it."""
        if not entry.place:
            return None
        span = entry.place.value
        if node and node is not entry.node:
            if not (node.span and span.holds(node.span)):
                return None
            span = node.span
        anchor = re.match(r"&\S+\s+", self.source[span]) if self.language == "yaml" else None
        return [Edit(*span, (anchor[0] if anchor else "") + self.literal(value))]

    def prefix(self, entry: Entry, code: str) -> Edits:
        return [Edit(entry.place.value.start, entry.place.value.start, code)] if entry.place else None

    def _indent(self, offset: int) -> int:
        line = self.source[self.source.line_span(offset)]
        return len(line) - len(line.lstrip())

    def _margin(self, offset: int) -> str:
        return self.source[self.source.line_span(offset).start, offset]

    def _own_lines(self, span: Span) -> re.Match[str] | None:
        """What ends its last line, if nothing else shares its lines."""
        return None if self._margin(span.start).strip() else _LINE_END.match(self.source.text, span.end)

    def piece(self, entry: Entry, inner: Edits = None) -> Piece | None:
        """The entry's value, with those of the `inner` edits that lie in it."""
        if not (place := entry.place):
            return None
        start, end = place.value
        ending = self._own_lines(place.whole)
        is_block = place.syntax == "block" and self.source.line(start) > self.source.line(place.whole.start)
        is_block |= place.syntax == "block" and "\n" in self.source[place.value] and self.source.text[start] == "&"
        if is_block:
            start, end = self.source.text.index(":", place.key.end if place.key else start) + 1, self._end(place)
        edits = [Edit(e.start - start, e.end - start, e.text) for e in inner or () if start <= e.start <= e.end <= end]
        comment = ending[2] if ending and not is_block else ""
        return Piece(applied(self.source[start, end], edits), self._indent(place.whole.start), comment, is_block)

    def outside(self, entry: Entry, edits: Edits) -> Edits:
        """The edits that `piece` did not take along."""
        if edits is None or not entry.place:
            return edits
        end = self._end(entry.place) if entry.place.syntax == "block" else entry.place.value.end
        return [edit for edit in edits if not entry.place.whole.start <= edit.start <= edit.end <= end]

    def _end(self, place: EntryPlace) -> int:
        return self.source.line_span(place.whole.end).end

    def nested(self, pieces: dict[str, Piece], block: bool) -> Piece:
        """A new dict of the pieces."""
        if block or any(piece.is_block for piece in pieces.values()):
            lines = (f"\n  {self._entry(key, piece, 'block', 2)}{piece.comment}" for key, piece in pieces.items())
            return Piece("".join(lines), is_block=True)
        pairs = (self._entry(key, piece, "pair", 0) for key, piece in pieces.items())
        return Piece(f"{{{', '.join(pairs)}}}", comment="".join(piece.comment for piece in pieces.values()))

    def _entry(self, key: str, piece: Piece, syntax: str, indent: int) -> str:
        text = piece.text
        if not re.search("'''|\"\"\"", text):
            margin = " " * indent
            text = re.sub(rf"\n[ \t]{{0,{piece.indent}}}(?=[^\n])", lambda _: "\n" + margin, text)
        if syntax == "keyword":
            return f"{key}={text}"
        return f"{self.literal(key)}:{'' if piece.is_block else ' '}{text}" if key else text

    def remove(self, *entries: Entry) -> Edits:
        places = [entry.place for entry in entries if entry.place]
        if len(places) < len(entries):
            return None
        gone = {place.whole for place in places}
        return list(dict.fromkeys(edit for place in places for edit in self._removal(place, gone)))

    def _removal(self, place: EntryPlace, gone: set[Span]) -> list[Edit]:
        kept = [span for span in place.siblings if span not in gone]
        if place.call and not kept:
            if self._own_lines(place.call):
                return [Edit(self.source.line_span(place.call.start).start - 1, place.call.end)]
            return [Edit(self.source.text.index("(", place.call.start) + 1, place.call.end - 1)]
        if place.syntax == "block" and not kept and place.whole == place.siblings[0]:
            return [Edit(*place.whole, "{}")]
        if place.syntax == "statement" and (self._is_whole_body(place.whole) or not self._own_lines(place.whole)):
            return [Edit(*place.whole, "pass")]
        if ending := self._own_lines(place.whole):
            start = self.source.line_span(place.whole.start).start
            edits = [Edit(start - 1, ending.end()) if start else Edit(0, ending.end() + 1)]
        else:
            comma = _COMMA.match(self.source.text, place.whole.end)
            edits = [Edit(place.whole.start, comma.end() if comma else place.whole.end)]
        last = place.siblings[-1] if place.siblings else None
        if kept and last in gone and last and not _COMMA.match(self.source.text, last.end):
            comma = _COMMA.match(self.source.text, kept[-1].end)
            if comma:  # the list had no trailing comma, and JSON allows none
                edits.append(Edit(comma.start(), comma.start() + 1 if self._own_lines(kept[-1]) else comma.end()))
        return edits

    def _is_whole_body(self, span: Span) -> bool:
        before = re.sub(r"#.*", "", self.source[max(0, span.start - 2000), span.start]).rstrip()
        return before.endswith(":")

    def beside(self, anchor: Entry, pieces: dict[str, Piece]) -> Edits:
        """Adds entries after `anchor`, in its manner."""
        place = anchor.place
        if not place or (place.syntax != "block" and any(piece.is_block for piece in pieces.values())):
            return None
        margin, ending = self._margin(place.whole.start), self._own_lines(place.whole)
        indent, end = self._indent(place.whole.start), self._end(place)
        if place.syntax == "block":
            texts = [self._entry(key, piece, "block", len(margin)) + piece.comment for key, piece in pieces.items()]
            return [Edit(end, end, "".join(f"\n{' ' * len(margin)}{text}" for text in texts))]
        if place.syntax == "statement":
            if not (ending and place.owner and anchor.way == "dict"):
                return None
            owner = self.source[place.owner]
            lines = (
                f'\n{margin}{owner}["{k}"] = {self._entry("", p, "", indent)}{p.comment}' for k, p in pieces.items()
            )
            return [Edit(end, end, "".join(lines))]
        texts = [self._entry(key, piece, place.syntax, indent) for key, piece in pieces.items()]
        if not ending:
            return [Edit(place.whole.end, place.whole.end, "".join(f", {text}" for text in texts))]
        commas = [","] * (len(texts) - 1) + [ending[1]]
        lines = (f"\n{margin}{t}{c}{p.comment}" for t, c, p in zip(texts, commas, pieces.values(), strict=True))
        return [Edit(place.whole.end, place.whole.end, "" if ending[1] else ","), Edit(end, end, "".join(lines))]

    def into(self, table: ConfigValue, pieces: dict[str, Piece], avoid: tuple[Entry, ...] = ()) -> Edits:
        if not isinstance(table, ConfigTable) or any(table.find(key) for key in pieces):
            return None
        anchors = [e for e in table.entries if e.certain and e.place and e.place.key and e not in avoid]
        if anchors:
            return self.beside(anchors[-1], pieces)
        piece = self.nested(pieces, block=False)
        is_empty = table.span and re.fullmatch(r"\{\s*\}", self.source[table.span])
        return [Edit(*table.span, piece.text)] if table.span and is_empty and not piece.is_block else None

    def instead(self, entry: Entry, pieces: dict[str, Piece]) -> Edits:
        """Puts other entries in the place of one."""
        place = entry.place
        if not place or (place.syntax != "block" and any(piece.is_block for piece in pieces.values())):
            return None
        (key, first), *others = pieces.items()
        indent = self._indent(place.whole.start)
        if place.syntax == "statement":
            edits = combined(self.rename(entry, key), [Edit(*place.value, self._entry("", first, "", indent))])
        elif place.syntax == "block":
            text = self._entry(key, first, "block", indent) + first.comment
            edits = [Edit(place.whole.start, self._end(place), text)]
        else:
            edits = [Edit(*place.whole, self._entry(key, first, place.syntax, indent))]
        return combined(edits, self.beside(entry, dict(others)) if others else [])

    def put(self, settings: ReleaseConfig, pieces: dict[str, Piece], moved: tuple[Entry, ...] = ()) -> Edits:
        """Sets top-level keys that the config does not have yet, and removes the entries `moved`."""
        placed = [(entry, entry.place) for entry in settings.table.entries if entry.place and entry.certain]
        top = [entry for entry, place in placed if place.key] or [entry for entry, place in placed if place.call]
        leaving = [entry for entry in top if entry in moved]
        anchor = next(reversed(leaving or [entry for entry in top if _holds(entry, moved)] or top), None)
        if anchor is None or anchor.place is None:
            return None
        others = tuple(entry for entry in moved if entry is not anchor)
        if anchor.way == "dict":
            names = {settings.algorithm.spelling(key, "dict"): piece for key, piece in pieces.items()}
            if anchor.place.syntax == "keyword" and "lambda" in names:
                return None
            return combined((self.instead if leaving else self.beside)(anchor, names), self.remove(*others))
        calls: dict[str, dict[str, Piece]] = {}
        for key, piece in pieces.items():
            if not (setter := settings.algorithm.setter(key)):
                return None
            calls.setdefault(setter[0], {})[setter[1]] = piece
        if list(calls) == [anchor.way] and anchor.place.syntax == "keyword":
            return combined((self.instead if leaving else self.beside)(anchor, calls[anchor.way]), self.remove(*others))
        return self._chain(anchor.place, calls, moved)

    def _chain(self, place: EntryPlace, calls: dict[str, dict[str, Piece]], moved: tuple[Entry, ...]) -> Edits:
        span = place.call or place.whole
        indent = self._indent(span.start)
        texts = [
            f".{method}({', '.join(self._entry(name, piece, 'keyword', indent) for name, piece in pieces.items())})"
            for method, pieces in calls.items()
        ]
        gone = {entry.place.whole for entry in moved if entry.place}
        if place.call:
            gap = "" if self._margin(span.start).strip() else "\n" + self._margin(span.start)
            if gone.issuperset(place.siblings):
                rest = [entry for entry in moved if not (entry.place and span.holds(entry.place.whole))]
                return combined([Edit(*span, gap.join(texts))], self.remove(*rest))
            return combined([Edit(span.end, span.end, gap + gap.join(texts))], self.remove(*moved))
        if not (place.owner and self._own_lines(span)):
            return None
        statement = self.source[place.owner] + "".join(texts)
        if span in gone:
            return combined([Edit(*span, statement)], self.remove(*(e for e in moved if e.place is not place)))
        end = self._end(place)
        return combined([Edit(end, end, f"\n{self._margin(span.start)}{statement}")], self.remove(*moved))

    def move(self, settings: ReleaseConfig, paths: dict[str, Piece | None], moved: tuple[Entry, ...] = ()) -> Edits:
        """Sets keys such as `lr` or `model.use_lstm`, making the dict if need be, and removes the entries `moved`."""
        top: dict[str, Piece] = {}
        inner: dict[str, dict[str, Piece]] = {}
        for path, piece in paths.items():
            outer, _, name = path.partition(".")
            if piece is None or (not name and settings.key(outer) in settings.given):
                return None
            (inner.setdefault(settings.key(outer), {}) if name else top)[name or settings.key(outer)] = piece
        edits: Edits = []
        block = any(entry.place and entry.place.syntax == "block" for entry in settings.table.entries)
        for key, pieces in inner.items():
            if given := settings.given.get(key):
                edits = combined(edits, self.into(given.entry.node, pieces, moved))
            else:
                made = self.nested(pieces, block)
                top[key] = replace(made, comment="") if block else made
        return combined(edits, self.put(settings, top, moved) if top else self.remove(*moved))


def _holds(entry: Entry, inner: tuple[Entry, ...]) -> bool:
    return any(entry.place and one.place and entry.place.whole.holds(one.place.whole) for one in inner)
