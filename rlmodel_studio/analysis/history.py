"""How each tensor moved across the checkpoints of a trial."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from rlmodel_studio.analysis.statistics import Change, Histogram, change, histogram, statistics
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.source import Source, is_within
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.progress import Progress

MOST_CHECKPOINTS = 30  # A longer trial is sampled evenly.


@dataclass(frozen=True)
class Moment:
    """A tensor in one checkpoint. In the first, both changes are zero."""

    iteration: int
    norm: float
    since_previous: Change
    since_first: Change
    histogram: Histogram


@dataclass(frozen=True)
class WeightHistory:
    """Each tensor at each checkpoint of a trial."""

    moments: dict[str, list[Moment]] = field(default_factory=dict)  # By stored name, oldest first.

    @property
    def has_change(self) -> bool:
        """Whether it spans two checkpoints, so that a change could show."""
        return any(len(moments) > 1 for moments in self.moments.values())

    def until(self, iteration: int | None) -> "WeightHistory":
        kept = {name: [m for m in moments if m.iteration <= (iteration or 0)] for name, moments in self.moments.items()}
        return WeightHistory(kept)


def _bins(tensor: Array) -> int:
    return int(np.clip(1.5 * np.sqrt(tensor.size), 6, 40))


def spread_evenly(saved: list[tuple[int, Source]], path: str) -> list[tuple[int, Source]]:
    """An even sample of a trial's checkpoints. The one at `path` is among them."""
    places = set(np.linspace(0, len(saved) - 1, min(len(saved), MOST_CHECKPOINTS)).round().astype(int).tolist())
    return [entry for place, entry in enumerate(saved) if place in places or is_within(path, str(entry[1]))]


def read_history(
    checkpoints: list[tuple[int, Source]], policy_id: str, read: Callable[[Source], Checkpoint], progress: Progress
) -> WeightHistory:
    """The history of one policy. A checkpoint that cannot be read, or lacks the policy, is left out."""
    history = WeightHistory()
    first: dict[str, Array] = {}
    previous: dict[str, Array] = {}
    for index, (iteration, source) in enumerate(checkpoints if len(checkpoints) > 1 else ()):
        progress(index / len(checkpoints), f"Reading {source.name}")
        with suppress(StudioError):
            stored = read(source).policies.get(policy_id)
            for name, tensor in stored.tensors.items() if stored else ():
                if first.setdefault(name, tensor).shape == tensor.shape:
                    changes = change(previous.get(name, tensor), tensor), change(first[name], tensor)
                    moment = Moment(iteration, statistics(tensor).norm, *changes, histogram(tensor, _bins(tensor)))
                    history.moments.setdefault(name, []).append(moment)
                    previous[name] = tensor
    return history
