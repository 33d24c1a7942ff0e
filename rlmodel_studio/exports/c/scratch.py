"""Places a step's intermediate values in the scratch space, each where one that is no longer needed was."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rlmodel_studio.exports.c.program import Statement
from rlmodel_studio.exports.c.values import Buffer
from rlmodel_studio.network.graph import DType

_VECTOR = 16  # a buffer of at least this many elements starts at a multiple of it


@dataclass(frozen=True)
class ScratchPlan:
    """An array for each dtype, since C lets no memory be read as two types, and each buffer's place in its own."""

    sizes: dict[DType, int]
    offsets: dict[Buffer, int]


def plan_scratch(statements: Sequence[Statement]) -> ScratchPlan:
    last_use = {buffer: time for time, each in enumerate(statements) for buffer in (each.target, *each.sources)}
    sizes: dict[DType, int] = defaultdict(int)
    offsets: dict[Buffer, int] = {}
    live: list[Buffer] = []
    for time, statement in enumerate(statements):
        target = statement.target
        if target.kind != "scratch" or target in offsets:
            continue
        live = [buffer for buffer in live if last_use[buffer] >= time]
        neighbours = [buffer for buffer in live if buffer.dtype == target.dtype]
        ending = [buffer for buffer in statement.may_overwrite if buffer in neighbours and last_use[buffer] == time]
        if ending:
            offsets[target] = offsets[ending[0]]
        else:
            offsets[target] = _first_gap(target.size, sorted((offsets[each], each.size) for each in neighbours))
        live.append(target)
        sizes[target.dtype] = max(sizes[target.dtype], offsets[target] + target.size)
    return ScratchPlan(dict(sizes), offsets)


def _first_gap(size: int, taken: Sequence[tuple[int, int]]) -> int:
    start = 0
    for offset, length in taken:
        if start + size <= offset:
            break
        start = max(start, offset + length)
        if size >= _VECTOR:
            start += -start % _VECTOR
    return start
