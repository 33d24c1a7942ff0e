"""What a path holds, as plain data: its trials, its checkpoint, or both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.remedies import FrontEnd
from rlmodel_studio.workflows.loading import LoadModel, chosen_ids
from rlmodel_studio.workflows.opening import AnyPath, Found, completed, find, open_checkpoint, read_config

_CHECKPOINT_KEYS = ("path", "kind", "library", "release", "algorithm", "iteration", "timesteps", "env", "notes")
_TIME_UNITS = ((365 * 86400, "y"), (86400, "d"), (3600, "h"), (60, "min"))


@dataclass(frozen=True)
class Inspection:
    """An experiment of one trial has both parts: its table, and its latest checkpoint."""

    trials: dict[str, Any]  # empty where there are none
    checkpoint: Checkpoint | None
    models: list[Model]

    def data(self, front_end: FrontEnd) -> dict[str, Any]:
        if self.checkpoint is None:
            return self.trials
        facts = {key: getattr(self.checkpoint, key) for key in _CHECKPOINT_KEYS}
        policies = {model.stored.id: _policy_data(model, front_end) for model in self.models}
        return {**self.trials, **facts, "policies": policies, "config": self.checkpoint.config}


def inspect(
    path: AnyPath,
    best: str | None,
    config: AnyPath | None,
    env: str | None,
    policy_id: str | None,
    load: LoadModel,
    group_by: Sequence[str] | None = None,
) -> Inspection:
    found = Found(open_checkpoint(path, best)) if best else find(path)
    if found.error:
        raise found.error
    trials = _trials_data(found.trials_below, found.checkpoint, group_by) if found.trials_below else {}
    if found.checkpoint is None:
        return Inspection(trials, None, [])
    checkpoint = completed(found.checkpoint, None if config is None else read_config(config), env)
    return Inspection(trials, checkpoint, [load(checkpoint, name) for name in chosen_ids(checkpoint, policy_id)])


def time_ago(seconds: float | None) -> str:
    """How long ago something was, roughly, as in "5 min ago". Empty if that is not known."""
    if seconds is None or not math.isfinite(seconds):
        return ""
    length, unit = next((each for each in _TIME_UNITS if seconds >= 2 * each[0]), (1, "s"))
    return f"{max(seconds, 0) // length:,.0f} {unit} ago"


def _trials_data(folder: Source, opened: Checkpoint | None, group_by: Sequence[str] | None) -> dict[str, Any]:
    """The table of the trials below a folder. Beside a checkpoint, a folder of checkpoints alone adds nothing."""
    from rlmodel_studio.rllib.experiments.report import trials_report
    from rlmodel_studio.rllib.experiments.scan import find_trials

    trials = find_trials(folder)
    if opened:
        trials = [trial for trial in trials if len(trial.summary) or trial.signs.error or not trial.checkpoints]
    return trials_report(trials, group_by) if trials else {}


def _refusal(model: Model) -> StudioError | None:
    """Why an export of this model would be refused."""
    try:
        policy = model.runnable()
        policy.require_finite(policy.trace(TraceOptions()))
    except StudioError as error:
        return error
    return None


def _policy_data(model: Model, front_end: FrontEnd) -> dict[str, Any]:
    stored, policy, refusal = model.stored, model.policy, _refusal(model)
    observations, actions = (policy or stored).observation_space, (policy or stored).action_space
    return {
        "stack": stored.api_stack,
        "framework": stored.framework,
        "observation_space": str(observations) if observations else None,
        "action_space": str(actions) if actions else None,
        "parameters": sum(layer.parameters for layer in model.layers),
        "refusal": f"{refusal.cause}. {refusal.next_step_in(front_end)}" if refusal else None,
        "unproven": bool(policy and policy.unproven),
        "assumptions": list(policy.assumptions) if policy else [],
        "filter_name": stored.filter_name,
        "filters": [
            {"agent": agent, "count": stats.count, "mean": stats.mean.tolist(), "std": stats.deviation.tolist()}
            for agent, state in stored.filters.items()
            for stats in state.stats
        ],
        "tensors": {key: list(tensor.shape) for key, tensor in stored.tensors.items()},
        "model_config": stored.model_config,
    }
