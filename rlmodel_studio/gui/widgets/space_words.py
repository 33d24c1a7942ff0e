"""A space in plain words, such as "4 numbers from -1 to 1"."""

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.widgets.wording import counted
from rlmodel_studio.spaces.model import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Repeated, Space, Tuple
from rlmodel_studio.spaces.text import parse_space

_NO_BOUND = 1e30  # gym gives the largest float32 where it means none.


def space_lines(space: Space) -> list[str]:
    """One line, or for a Tuple or Dict one for each of its leaves."""
    match space:
        case Repeated():
            return [f"up to {space.max_len:,} of {'; '.join(space_lines(space.child))}"]
        case Tuple() | Dict():
            parts = space.parts.items() if isinstance(space, Dict) else enumerate(space.parts)
            return [f"{key}: {line}" for key, part in parts for line in space_lines(part)]
        case Box():
            return [_box(space)]
        case Discrete():
            return [f"one of {counted(space.n, 'choice')}" + (f", counted from {space.start}" if space.start else "")]
        case MultiDiscrete():
            return [f"{counted(len(space.sizes), 'choice')}, among {', '.join(map(str, space.sizes))}"]
        case MultiBinary():
            return [_amount(space.shape, "bit")]
    return [str(space)]


def written_space_words(text: str | None) -> str | None:
    """The words for a space that was stored as text. One that was cut short, or cannot be read, stays as it is."""
    try:
        return text and "; ".join(space_lines(parse_space(str(text))))
    except StudioError:
        return text


def _amount(shape: tuple[int, ...], noun: str) -> str:
    return f"{'×'.join(map(str, shape))} {noun}s" if len(shape) > 1 else counted(int(np.prod(shape)), noun)


def _box(box: Box) -> str:
    amount = _amount(box.shape, "number" if box.dtype == np.float32 else f"{box.dtype} number")
    if not box.bounds_known or not box.low.size:
        return amount
    if np.all(box.low <= -_NO_BOUND) and np.all(box.high >= _NO_BOUND):
        return f"{amount}, unbounded"
    lows, highs = np.unique(box.low), np.unique(box.high)
    if len(lows) > 1 or len(highs) > 1:
        return f"{amount}, each with its own bounds"
    return f"{amount} from {_bound(lows[0])} to {_bound(highs[0])}"


def _bound(value: float) -> str:
    if abs(value) >= _NO_BOUND:
        return "∞" if value > 0 else "-∞"
    return f"{value:.4g}"
