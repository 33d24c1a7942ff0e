"""What differs between the configs and between the tensors of two checkpoints, of any two releases."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rlmodel_studio.analysis.statistics import Change, change
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.reader import Setting, SettingValue
from rlmodel_studio.progress import Progress, no_progress

Status = Literal["same", "changed", "shape differs", "only in old", "only in new"]


@dataclass(frozen=True)
class SettingDifference:
    """One setting that two configs do not share."""

    key: str  # `old_name -> new_name` where a release renamed it.
    status: Status
    old: SettingValue
    new: SettingValue


@dataclass(frozen=True)
class TensorDifference:
    """One tensor as two checkpoints have it."""

    name: str  # The role where both networks are known, and else the stored name.
    status: Status
    old_shape: tuple[int, ...] | None
    new_shape: tuple[int, ...] | None
    change: Change | None


def config_differences(before: Mapping[str, Setting], after: Mapping[str, Setting]) -> list[SettingDifference]:
    """The settings that differ, changed ones first. A setting that was only renamed is no difference."""
    found = []
    for key in sorted(before.keys() | after.keys()):
        (old_key, old_value), (new_key, new_value) = (side.get(key, ("", None)) for side in (before, after))
        status: Status = "only in new" if not old_key else "only in old" if not new_key else "changed"
        if status != "changed" or old_value != new_value:
            name = " -> ".join(dict.fromkeys(filter(None, (old_key, new_key))))
            found.append(SettingDifference(name, status, old_value, new_value))
    return sorted(found, key=lambda difference: difference.status)


def tensor_differences(old: Model, new: Model, progress: Progress = no_progress) -> list[TensorDifference]:
    by_role = bool(old.policy and new.policy)
    before, after = _tensors(old, by_role), _tensors(new, by_role)
    names, found = list(before | after), []
    for index, name in enumerate(names):
        progress(index / len(names), name)
        first, second, moved = before.get(name), after.get(name), None
        if first is None or second is None:
            status: Status = "only in new" if first is None else "only in old"
        elif first.shape != second.shape:
            status = "shape differs"
        else:
            moved = change(first, second)
            status = "same" if moved.largest == 0 else "changed"
        old_shape, new_shape = (None if tensor is None else tensor.shape for tensor in (first, second))
        found.append(TensorDifference(name, status, old_shape, new_shape, moved))
    return found


def _tensors(model: Model, by_role: bool) -> dict[str, Array]:
    """The tensors to compare: by role, in our layout, or else as stored. Filter statistics count too."""
    ours = dict(model.policy.weights) if model.policy and by_role else {}
    tensors: dict[str, Array] = {}
    for weight in model.weights:
        if weight.is_own:
            tensors |= {weight.role: ours[weight.role]} if weight.role in ours else {weight.name: weight.tensor}
    for agent, state in model.stored.filters.items():
        for index, stats in enumerate(state.stats):
            name = "/".join(filter(None, ("filter", agent, str(index) if len(state.stats) > 1 else None)))
            tensors[f"{name}/mean"] = stats.mean
            tensors[f"{name}/variance"] = stats.squared_deviations / max(stats.count - 1, 1)
    return tensors
