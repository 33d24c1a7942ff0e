"""Reads the lines of result.json and progress.csv."""

import codecs
import csv
import io
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.experiments.columns import Columns, Pause, as_logged
from rlmodel_studio.rllib.experiments.json_lines import MAX_DEPTH, JsonLines

CHUNK_BYTES = 2**21  # Small enough that no step holds the interpreter for more than some milliseconds.
_SAMPLES = 24
_SAMPLE_BYTES = 2**15
_ROWS_A_BLOCK = 500


def read_json_log(file: Source, columns: Columns, pause: Pause, start: int = 0) -> int:
    """Reads a result.json from the line at `start`, and returns where its last finished line ends."""
    reader, end = JsonLines(columns), start
    for chunk in _chunks(file, start):
        pause()
        is_finished = chunk.endswith((b"\n", b"\r"))
        reader.read(_lines(chunk), may_be_cut=not is_finished)
        end += len(chunk) if is_finished else 0
    return end


def read_csv_log(file: Source, columns: Columns, pause: Pause) -> None:
    """Reads a progress.csv as Tune writes it: with commas between cells, and decimal points."""
    _read_csv(_chunks(file, 0), columns, pause)


def skim_log(file: Source, columns: Columns) -> None:
    """Reads the first and the last row of a large log, and some that are evenly spread between them."""
    size = file.size()
    lines = file.read(0, 2 * _SAMPLE_BYTES).split(b"\n")[:-1][:2]
    length = max(_SAMPLE_BYTES, 3 * max(map(len, lines), default=0))
    for index in range(1, _SAMPLES + 1):
        sample = file.read(max(size - length, 0) * index // _SAMPLES, length)
        end = sample.rfind(b"\n")
        if (before := sample.rfind(b"\n", 0, max(end, 0))) >= 0:
            lines.append(sample[before + 1 : end])
    if file.name.endswith(".json"):
        JsonLines(columns).read(lines, may_be_cut=False)
    else:
        _read_csv([b"\n".join([*lines, b""])], columns, lambda: None)


def is_plain_utf8(file: Source) -> bool:
    return json.detect_encoding(file.read(0, 4)) == "utf-8"


def _lines(chunk: bytes) -> list[bytes]:
    return (chunk.replace(b"\r", b"\n") if b"\r" in chunk else chunk).split(b"\n")


def _chunks(file: Source, start: int) -> Iterator[bytes]:
    """The file in UTF-8, in parts that end with a line. What follows the last line's end is a part of its own."""
    size, decoder, unfinished = file.size(), None, list[bytes]()
    for position in range(start, size, CHUNK_BYTES):
        data = file.read(position, min(CHUNK_BYTES, size - position))
        if position == 0 and (encoding := json.detect_encoding(data)) != "utf-8":
            decoder = codecs.getincrementaldecoder(encoding)("replace")
        if decoder:
            data = decoder.decode(data).encode()
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
        if end:
            yield b"".join([*unfinished, memoryview(data)[:end]])
            unfinished.clear()
        unfinished.append(data[end:])
    if any(unfinished):
        yield b"".join(unfinished)


def _read_csv(chunks: Iterable[bytes], columns: Columns, pause: Pause) -> None:
    last_line = ""

    def lines() -> Iterator[str]:
        nonlocal last_line
        for chunk in chunks:
            for last_line in io.StringIO(chunk.decode(errors="replace"), newline=""):  # noqa: UP028 - it is read below
                yield last_line

    csv.field_size_limit(2**31 - 1)  # hist_stats columns list every episode.
    filled = (cells for cells in csv.reader(lines(), skipinitialspace=True) if any(map(str.strip, cells)))
    heading = next(filled, [])
    names = [name.strip() for name in heading]
    places = [place for place, name in enumerate(names) if columns.wants(name)]
    wanted, rows = [names[place] for place in places], list[list[float | None]]()
    for cells in filled:
        if cells == heading:  # A resumed trial may write the names again.
            continue
        is_cut = not last_line.endswith(("\n", "\r"))  # Tune ends every line, so this one is being written.
        if len(cells) != len(names):
            columns.lost += not is_cut
            continue
        if is_cut:
            cells[-1] = ""  # It may lack digits.
        if not rows:
            columns.names.update(name for name, cell in zip(names, cells, strict=True) if _number(cell) is not None)
        rows.append([_number(cells[place]) for place in places])
        if len(rows) == _ROWS_A_BLOCK:
            columns.add_rows(wanted, rows)
            rows = []
            pause()
    columns.add_rows(wanted, rows)


def _number(cell: str) -> float | None:
    if cell:
        with suppress(ValueError):
            return as_logged(float(cell))
    return {"true": 1.0, "false": 0.0}.get(cell[:8].strip().lower())


def flatten(tree: dict[str, Any], prefix: str = "", skip: tuple[str, ...] = ()) -> dict[str, Any]:
    """The tree as one flat dict, with nested keys joined by `/`."""
    flat = {}
    for key, value in tree.items():
        if skip and key.partition("/")[0] in skip:
            continue
        if isinstance(value, dict) and value and prefix.count("/") < MAX_DEPTH:
            flat.update(flatten(value, f"{prefix}{key}/", skip))
        else:
            flat[prefix + key] = value
    return flat
