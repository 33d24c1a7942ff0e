"""The kind and shape of a space, from its text. Unlike `spaces.text` it needs no NumPy, which keeps a check quick."""

import re
from dataclasses import dataclass

_KINDS = re.compile(r"\b(Box|Discrete|MultiDiscrete|MultiBinary|Tuple|Dict|Repeated)\(")
_SHAPE = re.compile(r"Box\((?:.*[ =]\(((?:\d+, ?)*\d+),?\)(?:, ?[\w.='\"]+)?|((?:\d+, ?)*\d+),?)\)", re.DOTALL)
_SIZE = re.compile(r"Discrete\((\d+)\)")


@dataclass(frozen=True)
class Outline:
    """What the rules need to know of a space."""

    text: str
    kind: str
    shape: tuple[int, ...] | None  # of a Box
    size: int | None  # of a Discrete
    leaves: frozenset[str]  # the kinds in it, other than Tuple and Dict

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def is_whole_numbers(self) -> bool:
        return self.kind == "Box" and bool(re.search(r"int\d*['\"]?\)$", self.text))

    def __str__(self) -> str:
        if self.shape is not None:
            return f"a Box of shape {self.shape}"
        return self.text if self.size is not None else f"a {self.kind}"


def outline(text: str | None) -> Outline | None:
    if not text or not (kind := _KINDS.match(text)):
        return None
    box, discrete = _SHAPE.fullmatch(text), _SIZE.fullmatch(text)
    shape = tuple(map(int, (box[1] or box[2]).split(","))) if box else None
    leaves = frozenset(_KINDS.findall(text)) - {"Tuple", "Dict"}
    return Outline(text, kind[1], shape, int(discrete[1]) if discrete else None, leaves)
