"""Reads the scalars of TensorBoard's event files. Its own readers, and tensorboardX, would load TensorFlow or torch.

A file is a series of records: a length, its checksum, an `Event` message, and that message's checksum.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rlmodel_studio.files.records import DamagedData
from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.checkpoints.tf_bundle import checksum, message_fields
from rlmodel_studio.rllib.experiments.columns import Columns, Pause, as_logged
from rlmodel_studio.rllib.experiments.metric_names import ITERATION, TIME, TIMESTAMP

_TUNE_PREFIX = "ray/tune/"
_CHUNK_BYTES = 2**18
_HEAD_BYTES, _CHECKSUM_BYTES = 12, 4
_LONGEST_SCALAR_EVENT = 2**20  # Longer ones hold pictures or graphs.
_WALL_TIME, _STEP, _SUMMARY = 1, 2, 5  # fields of Event
_TAG, _SIMPLE_VALUE, _TENSOR = 1, 2, 8  # of Summary.Value
_DTYPE, _CONTENT, _FLOATS, _DOUBLES = 1, 4, 5, 6  # of TensorProto
_FORMATS = {b"\x01": "<f", b"\x02": "<d"}  # by their number in types.proto
_STEP_COUNT, _SINCE_RESTORE, _SECONDS = "timesteps_total", "iterations_since_restore", "time_this_iter_s"
_EPISODES, _NEW_EPISODES = "episodes_total", "episodes_this_iter"
_FOR_NUMBERING = frozenset((_SINCE_RESTORE, _SECONDS, _EPISODES, _NEW_EPISODES))
_MOST_KNOWN_TAGS = 10_000


def is_event_file(name: str) -> bool:
    return name.startswith("events.out.tfevents")


@dataclass
class _Row:
    """The scalars that were written together at one step."""

    step: int
    is_tunes: bool
    numbers: dict[str, float] = field(default_factory=dict)


def read_event_files(files: Sequence[Source], columns: Columns, pause: Pause) -> bool:
    """Reads a trial's event files, oldest first. Returns whether its rows got the numbers of their true iterations."""
    rows: list[_Row] = []
    for file in files:
        found = _rows(file, columns, pause)
        if found and found[0].is_tunes and found[0].numbers.get(_SINCE_RESTORE) == 1:
            rows = [row for row in rows if row.step < found[0].step]  # It went back to a checkpoint.
        rows += found
    if not any(row.is_tunes for row in rows):
        rows = _merged_by_step(rows)
    is_by_steps = any(_STEP_COUNT in row.numbers or not row.is_tunes for row in rows)
    is_numbered = not (rows and is_by_steps) or ITERATION in rows[0].numbers or _begins_at_the_start(rows[0])
    seconds = 0.0
    for row, count in zip(rows, _counts(rows), strict=True):
        # Tune leaves out the iteration and the total time. Its step is the count of steps, if it has one.
        row.numbers.setdefault(ITERATION, count if is_by_steps else row.step)
        if is_by_steps:
            row.numbers[_STEP_COUNT] = row.step  # The scalar has only the digits of a float32.
        seconds += row.numbers.get(_SECONDS, 0)
        row.numbers.setdefault(TIME, seconds or row.numbers[TIMESTAMP] - rows[0].numbers[TIMESTAMP])
    for start in range(0, len(rows), 500):
        pause()
        columns.add_records([row.numbers for row in rows[start : start + 500]])
    return is_numbered


def _counts(rows: list[_Row]) -> Iterator[float]:
    """The number of each row. Tune's own count, which begins anew at each restore, shows where rows are lost."""
    count = before_restore = 0.0
    for row in rows:
        since_restore = row.numbers.get(_SINCE_RESTORE, 0)
        if before_restore + since_restore <= count or not since_restore < 2**24:
            count += 1
            before_restore = count - since_restore if 0 < since_restore < 2**24 else before_restore
        else:
            count = before_restore + since_restore
        yield count


def _begins_at_the_start(first: _Row) -> bool:
    numbers = first.numbers
    is_first = numbers.get(_SINCE_RESTORE, 1) == 1 and numbers.get(_EPISODES) == numbers.get(_NEW_EPISODES)
    return first.is_tunes and is_first


def _merged_by_step(rows: list[_Row]) -> list[_Row]:
    merged: dict[int, _Row] = {}
    for row in rows:
        merged.setdefault(row.step, row).numbers.update(row.numbers)
    return [merged[step] for step in sorted(merged)]


def _rows(file: Source, columns: Columns, pause: Pause) -> list[_Row]:
    rows: list[_Row] = []
    tags_of_row: set[str] = set()
    names: dict[str, str | None] = {}  # By tag; None for those that are not kept.
    reader = _ScalarReader()
    for event in _events(file, columns, pause):
        try:
            wall_time, step, scalars = reader.read(event)
        except (DamagedData, IndexError, KeyError, struct.error):
            columns.lost += 1
            continue
        for tag, value in scalars:
            if tag not in names:
                columns.names.add(name := tag.removeprefix(_TUNE_PREFIX))
                names[tag] = name if columns.wants(name) or name in _FOR_NUMBERING else None
            if not rows or rows[-1].step != step or tag in tags_of_row:
                rows.append(_Row(step, tag.startswith(_TUNE_PREFIX), {TIMESTAMP: wall_time}))
                tags_of_row.clear()
            tags_of_row.add(tag)
            if kept := names[tag]:
                rows[-1].numbers[kept] = as_logged(value)
    return rows


def _events(file: Source, columns: Columns, pause: Pause) -> Iterator[bytes]:
    """Each sound message. One that is still being written is left out, and a damaged one is counted."""
    size, position = file.size(), 0
    chunk, chunk_start = b"", 0
    sound_heads: set[bytes] = set()
    while position + _HEAD_BYTES <= size:
        if position + _HEAD_BYTES > chunk_start + len(chunk):
            pause()
            chunk, chunk_start = file.read(position, min(_CHUNK_BYTES, size - position)), position
        head = chunk[position - chunk_start : position - chunk_start + _HEAD_BYTES]
        if head not in sound_heads:
            if checksum(head[:8]) != head[8:]:  # Nothing tells where the next record begins.
                columns.lost += 1
                return
            sound_heads.add(head)
        start, length = position + _HEAD_BYTES, int.from_bytes(head[:8], "little")
        position = start + length + _CHECKSUM_BYTES
        if position > size or length > _LONGEST_SCALAR_EVENT:
            continue
        if position > chunk_start + len(chunk):
            pause()
            chunk, chunk_start = file.read(start, min(length + _CHUNK_BYTES, size - start)), start
        end = start - chunk_start + length
        if checksum(event := chunk[end - length : end]) == chunk[end : end + _CHECKSUM_BYTES]:
            yield event
        else:
            columns.lost += 1


class _ScalarReader:
    """Parses events. Those of one row begin alike and those of one tag end alike, so most need no parsing."""

    def __init__(self) -> None:
        self._step_bytes, self._step = b"\xff", 0
        self._tags: dict[bytes, str] = {}  # By what lies between the step and the value.

    def read(self, event: bytes) -> tuple[float, int, list[tuple[str, float]]]:
        """An event's time, its step, and its scalars with their tags."""
        is_same_step = event.startswith(self._step_bytes, 9)
        if is_same_step and (tag := self._tags.get(event[9 + len(self._step_bytes) : -4])):
            return struct.unpack_from("<d", event, 1)[0], self._step, [(tag, struct.unpack("<f", event[-4:])[0])]
        fields = dict(message_fields(event, slice(0, len(event))))
        if _SUMMARY not in fields:
            return 0, 0, []
        wall_time = struct.unpack("<d", event[fields[_WALL_TIME]])[0] if _WALL_TIME in fields else 0.0
        step_bytes = event[fields[_STEP]] if _STEP in fields else b""
        step = sum((byte & 127) << 7 * place for place, byte in enumerate(step_bytes))
        values = [dict(message_fields(event, place)) for _, place in message_fields(event, fields[_SUMMARY])]
        scalars = [scalar for value in values if (scalar := _scalar(event, value))]
        if list(fields) == [_WALL_TIME, _STEP, _SUMMARY] and len(values) == len(scalars) == 1:
            self._step_bytes, self._step = event[9 : fields[_STEP].stop], step
            if values[0].get(_SIMPLE_VALUE) == slice(len(event) - 4, len(event)) and len(self._tags) < _MOST_KNOWN_TAGS:
                self._tags[event[fields[_STEP].stop : -4]] = scalars[0][0]
        return wall_time, step, scalars


def _scalar(event: bytes, value: dict[int, slice]) -> tuple[str, float] | None:
    """A summary's tag and number, if it is one number. TensorFlow 2 writes it as a tensor."""
    tag = event[value[_TAG]].decode(errors="replace") if _TAG in value else ""
    if tag and _SIMPLE_VALUE in value:
        return tag, struct.unpack("<f", event[value[_SIMPLE_VALUE]])[0]
    if tag and _TENSOR in value:
        tensor = {number: event[place] for number, place in message_fields(event, value[_TENSOR])}
        layout = _FORMATS.get(tensor.get(_DTYPE, b""))
        content = tensor.get(_CONTENT) or tensor.get(_FLOATS) or tensor.get(_DOUBLES) or b""
        if layout and len(content) == struct.calcsize(layout):
            return tag, struct.unpack(layout, content)[0]
    return None
