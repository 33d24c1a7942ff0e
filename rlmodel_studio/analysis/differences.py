"""What differs between the configs and between the tensors of two checkpoints, of any two releases."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from rlmodel_studio.analysis.statistics import Change, change
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.policy.model import Model, Progress, no_progress
from rlmodel_studio.rllib.experiments.hyperparameters import Value, comparable
from rlmodel_studio.rllib.experiments.log_files import flatten
from rlmodel_studio.rllib.releases.renames import family, model_family

Status = Literal["same", "changed", "shape differs", "only in old", "only in new"]
_MODEL_KEYS = ("model", "_model_config", "_model_config_dict")


@dataclass(frozen=True)
class SettingDifference:
    key: str  # `old_name -> new_name` where a release renamed it.
    status: Status
    old: Value
    new: Value


@dataclass(frozen=True)
class TensorDifference:
    name: str  # The role where both networks are known, and else the stored name.
    status: Status
    old_shape: tuple[int, ...] | None
    new_shape: tuple[int, ...] | None
    change: Change | None


def config_differences(old: Model, new: Model) -> list[SettingDifference]:
    """Changed settings come first. A setting that was only renamed is no difference."""
    before, after, found = _settings(old), _settings(new), []
    for key in sorted(before.keys() | after.keys()):
        (old_key, old_value), (new_key, new_value) = (side.get(key, ("", None)) for side in (before, after))
        status: Status = "only in new" if not old_key else "only in old" if not new_key else "changed"
        if status != "changed" or old_value != new_value:
            name = " -> ".join(dict.fromkeys(filter(None, (old_key, new_key))))
            found.append(SettingDifference(name, status, old_value, new_value))
    return sorted(found, key=lambda difference: difference.status)


def _settings(model: Model) -> dict[str, tuple[str, Value]]:
    """Each setting's own name and value, by the name that the newest release has for it."""
    settings = {}
    general = {key: value for key, value in model.stored.config.items() if key not in _MODEL_KEYS}
    sections: list[tuple[str, dict[str, Any], Callable[[str], tuple[str, ...]]]] = [
        ("", general, family),
        ("model/", model.stored.model_config, model_family),
    ]
    for prefix, section, names_of in sections:
        values = flatten(section)
        for key, value in values.items():
            names = [name.replace(".", "/") for name in names_of(key.replace("/", "."))] or [key]
            # A release keeps a retired name beside the new one for a while, with a placeholder as its value.
            if key == next((name for name in names if name in values), key):
                settings[prefix + names[0]] = (prefix + key, comparable(value))
    return settings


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
    """Roles and our layouts are the same in every framework. Filter statistics count, since they change the action."""
    ours = model.policy.weights if model.policy and by_role else {}
    tensors: dict[str, Array] = {}
    for weight in model.weights:
        if weight.is_own:
            tensors |= {weight.role: ours[weight.role]} if weight.role in ours else {weight.name: weight.tensor}
    for agent, state in model.stored.filters.items():
        for index, stats in enumerate(state.stats):
            name = "/".join(filter(None, ("filter", agent, str(index) * (len(state.stats) > 1))))
            tensors[f"{name}/mean"] = stats.mean
            tensors[f"{name}/variance"] = stats.squared_deviations / max(stats.count - 1, 1)
    return tensors
