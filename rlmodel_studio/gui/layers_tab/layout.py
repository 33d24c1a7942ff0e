"""Places a directed graph in rows, from its inputs down to its outputs (Sugiyama's method)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

_GAP = 28.0
_SWEEPS = 6


@dataclass(eq=False)
class _Slot:
    """A node, or a bend that keeps room for an edge on its way through a row."""

    row: int
    width: float = 0
    x: float = 0
    above: list["_Slot"] = field(default_factory=list)
    below: list["_Slot"] = field(default_factory=list)


@dataclass(frozen=True)
class GraphLayout:
    """Where each node and edge goes.

    A place is (x of the centre, row). A route has the places of its two ends, and of the bends between.
    """

    places: dict[str, tuple[float, int]]
    routes: dict[tuple[str, str], list[tuple[float, int]]]


def lay_out(inputs: Mapping[str, Sequence[str]], widths: Mapping[str, float]) -> GraphLayout:
    """Lays out a graph. `inputs` gives each node's inputs, and lists every node after them."""
    slots = {name: _Slot(row, widths[name]) for name, row in _rows(inputs).items()}
    rows: dict[int, list[_Slot]] = defaultdict(list)
    routes = {}
    for name, sources in inputs.items():
        rows[slots[name].row].append(slots[name])
        for source in dict.fromkeys(sources):
            bends = [_Slot(row) for row in range(slots[source].row + 1, slots[name].row)]
            routes[source, name] = [slots[source], *bends, slots[name]]
            for bend in bends:
                rows[bend.row].append(bend)
            for upper, lower in pairwise(routes[source, name]):
                upper.below.append(lower)
                lower.above.append(upper)
    ordered = [rows[row] for row in sorted(rows)]
    for row_slots in ordered:
        _spread(row_slots, [0.0] * len(row_slots))
    for sweep in range(2 * _SWEEPS + 1):
        is_downward = sweep % 2 == 0
        for row_slots in ordered if is_downward else reversed(ordered):
            wanted = {
                slot: fmean(other.x for other in (slot.above if is_downward else slot.below) or [slot])
                for slot in row_slots
            }
            row_slots.sort(key=wanted.__getitem__)
            _spread(row_slots, [wanted[slot] for slot in row_slots])
    return GraphLayout(
        {name: (slot.x, slot.row) for name, slot in slots.items()},
        {edge: [(slot.x, slot.row) for slot in route] for edge, route in routes.items()},
    )


def _rows(inputs: Mapping[str, Sequence[str]]) -> dict[str, int]:
    rows: dict[str, int] = {}
    readers = defaultdict(list)
    for name, sources in inputs.items():
        rows[name] = 1 + max((rows[source] for source in sources), default=-1)
        for source in sources:
            readers[source].append(name)
    # What is read only far down, such as an LSTM's state, moves down to its reader and needs no long edge.
    for name in reversed(list(inputs)):
        if readers[name] and len(inputs[name]) <= 1 and not any(inputs[source] for source in inputs[name]):
            rows[name] = min(rows[reader] for reader in readers[name]) - 1
    # Layers whose wiring is not known read better as a list than side by side.
    loose = [name for name in inputs if not (inputs[name] or readers[name])]
    return rows | {name: row for row, name in enumerate(loose)}


def _spread(slots: list[_Slot], wanted: list[float]) -> None:
    """Puts slots as near to where they want to be as their order and widths allow, by pooling those that collide."""
    offsets = [0.0]
    for left, right in pairwise(slots):
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + _GAP)
    pools: list[list[float]] = []
    for x, offset in zip(wanted, offsets, strict=True):
        pools.append([x - offset])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            last = pools.pop()
            pools[-1] += last
    shifts: list[float] = []
    for pool in pools:
        shifts += [fmean(pool)] * len(pool)
    for slot, shift, offset in zip(slots, shifts, offsets, strict=True):
        slot.x = shift + offset
