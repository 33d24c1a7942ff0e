"""Looks for the usual ways in which training goes wrong, and says what it finds in plain words."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlmodel_studio.analysis.history import WeightHistory
from rlmodel_studio.analysis.statistics import Statistics
from rlmodel_studio.environments.game import LONE_AGENT, Environment
from rlmodel_studio.environments.recordings import Recording, replay
from rlmodel_studio.environments.rollout import record
from rlmodel_studio.environments.team import Team
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.model import Model, Weight
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.progress import Progress, no_progress

GROWTH_FACTOR = 3
COLLAPSED_STD = 0.01
DORMANT_SCORE = 0.025  # Sokar et al. 2023.
SATURATED_STD = 0.001  # Moalla et al. 2024.
DEAD_SHARE = 0.1  # Of a layer's units. A few dead ones are normal.
# On made-up observations, networks that had learned well had up to 20 of a layer's 32 ReLU units silent.
DRAWN_SILENT_SHARE, DRAWN_SATURATED_SHARE = 2 / 3, 0.5
TANH_END, SATURATED_STEPS = 0.99, 0.9  # Beyond it, the gradient is under a fiftieth; and on what share of the steps.
ROLLOUT_STEPS, LEAST_STEPS = 1000, 100

# These are silent when they are dead. Every other activation gets stuck at some value other than zero, which the
# dormant score takes for a very active unit.
_RECTIFIERS = frozenset(("relu", "relu6", "leaky_relu", "leakyrelu", "swish", "gelu", "mish", "hardswish", "softplus"))


@dataclass(frozen=True)
class HealthFinding:
    """One thing that is wrong with a layer."""

    kind: Literal["not-finite", "unchanged", "growing-norm", "collapsed-log-std", "dead-units"]
    layer: str
    message: str


def weight_findings(model: Model, statistics: Mapping[str, Statistics], history: WeightHistory) -> list[HealthFinding]:
    """What the weights show by themselves, and beside those of the trial's earlier checkpoints."""
    findings, history = [], history.until(model.checkpoint.logged_at)
    by_layer = defaultdict(list)
    for weight in model.weights:
        if weight.use != "constant" and (bad := statistics[weight.name].not_finite):
            message = (
                f"{weight.name} has {bad:,} of {weight.tensor.size:,} values that are NaN or infinite. "
                "Training has diverged: go back to an earlier checkpoint, and lower the learning rate."
            )
            findings.append(HealthFinding("not-finite", weight.layer.name if weight.layer else weight.name, message))
        if weight.use == "live" and weight.layer:
            by_layer[weight.layer.name].append(weight)
    if not all(state.is_finite for state in model.stored.filters.values()):
        message = (
            "The statistics of the observation filter hold NaN or infinity, and so does all that passes through it. "
            "The environment gave such an observation: go back to an earlier checkpoint."
        )
        findings.append(HealthFinding("not-finite", "filter", message))
    for layer, weights in by_layer.items():
        findings += _unchanged(layer, weights, history)
        for weight in weights:
            findings += _growing(model, layer, weight, history)
            if "log_std" in (weight.role or weight.name) and weight.tensor.ndim == 1:
                findings += _collapsed(layer, weight.tensor)
    return findings


def _unchanged(layer: str, weights: list[Weight], history: WeightHistory) -> Iterator[HealthFinding]:
    series = [history.moments.get(weight.name, []) for weight in weights]
    is_still = all(moment.since_first.largest == 0 for moments in series for moment in moments)
    if is_still and all(moments and moments[0].iteration < moments[-1].iteration for moments in series):
        first, last = series[0][0].iteration, series[0][-1].iteration
        message = (
            f"{layer} never changed from iteration {first} to {last}. "
            "Unless it is frozen on purpose, no gradient reaches it, or its policy is not being trained."
        )
        yield HealthFinding("unchanged", layer, message)


def _growing(model: Model, layer: str, weight: Weight, history: WeightHistory) -> Iterator[HealthFinding]:
    moments = history.moments.get(weight.name, [])
    if weight.tensor.ndim < 2 or len(moments) < 2:
        return
    # Output layers start near zero and are meant to grow, so growth counts from the usual length of 1 for each unit.
    units = weight.tensor.shape[0 if model.stored.framework == "torch" else -1]
    first, before, last = moments[0], moments[-2], moments[-1]
    if last.norm > before.norm and last.norm >= GROWTH_FACTOR * max(first.norm, math.sqrt(units)):
        message = (
            f"The norm of {weight.name} grew from {first.norm:.3g} at iteration {first.iteration} to {last.norm:.3g} "
            f"at {last.iteration}, and is still growing. "
            "Large weights saturate units and make a network slow to learn."
        )
        yield HealthFinding("growing-norm", layer, message)


def _collapsed(layer: str, log_std: Array) -> Iterator[HealthFinding]:
    if count := int((log_std < math.log(COLLAPSED_STD)).sum()):
        message = (
            f"The log-std has collapsed for {count} of {log_std.size} action values: the deviation is down to "
            f"{math.exp(np.nanmin(log_std)):.2g}, so the policy hardly explores. An entropy bonus keeps it open."
        )
        yield HealthFinding("collapsed-log-std", layer, message)


def rollout_findings(
    team: Team, experience: Environment | Recording, progress: Progress = no_progress
) -> list[HealthFinding]:
    """What shows only when the policy runs. In an environment it samples its actions, as it did in training."""
    if isinstance(experience, dict):
        return _activity_findings(team, [(LONE_AGENT, experience)], progress)
    with experience.open() as game:
        return _activity_findings(team, record(team, game, ROLLOUT_STEPS, team.lead_policy.can_sample), progress)


def drawn_findings(policy: Policy, drawn: Recording, description: str, progress: Progress) -> list[HealthFinding]:
    """The dead units on made-up observations. The log-std is not judged, since it may be anything on those."""
    activity, _ = _watch(policy, [(policy, drawn)], progress)
    return _dead_layers(policy, activity, f"on {description}", is_drawn=True)


class _Activity:
    """Sums over time, and over places for a convolution, for each unit of a layer."""

    def __init__(self) -> None:
        self.count, self.sums = 0, np.zeros((4, 1))

    def add(self, values: Array) -> None:
        rows = values.reshape(-1, values.shape[-1]).astype(np.float64)
        self.count += len(rows)
        sizes = np.abs(rows)
        self.sums = self.sums + np.stack([rows.sum(0), sizes.sum(0), np.square(rows).sum(0), (sizes > TANH_END).sum(0)])

    @property
    def mean(self) -> Array:
        return np.asarray(self.sums[0] / self.count)

    def dormant(self) -> Array:
        return np.asarray(self.sums[1] <= DORMANT_SCORE * self.sums[1].mean())

    def saturated(self) -> Array:
        return np.asarray(self.sums[3] >= SATURATED_STEPS * self.count)

    def stuck(self) -> Array:
        return np.asarray(self.sums[2] / self.count - self.mean**2 < SATURATED_STD**2)


def _watch(
    policy: Policy, recordings: Iterable[tuple[Policy, Recording]], progress: Progress
) -> tuple[dict[str, _Activity], _Activity]:
    """The activity of each layer that has an activation, and of the output. Each recording comes with who plays it."""
    watched = [
        layer for layer in policy.layers if (layer.activation or layer.type == "LSTM") and layer.node is not None
    ]
    # Most classes of a softmax are rightly never likely.
    activity = {layer.name: _Activity() for layer in watched if layer.activation != "softmax"}
    output = _Activity()
    for player, recording in recordings:
        for outputs, layers in replay(player, recording):
            output.add(outputs["action_dist_inputs"])
            for name, sums in activity.items():
                sums.add(layers[name])
            progress(min(output.count / ROLLOUT_STEPS, 1), "Watching the units")
    if output.count < LEAST_STEPS:
        cause = f"{output.count} steps are too few to tell a dead unit from a quiet one"
        raise StudioError(policy.subject, cause, f"Record at least {LEAST_STEPS}.")
    return activity, output


def _activity_findings(
    team: Team, recordings: Iterable[tuple[str, Recording]], progress: Progress
) -> list[HealthFinding]:
    policy = team.lead_policy
    activity, output = _watch(policy, ((team.lead_as(agent), each) for agent, each in recordings), progress)
    findings = _dead_layers(policy, activity, f"over {output.count:,} steps", is_drawn=False)
    # A free log-std is a weight, and `weight_findings` has looked at it.
    has_log_std = policy.can_sample and policy.head.box_distribution == "gaussian"
    if has_log_std and not any("log_std" in role for role in policy.weights):
        parts = [part for part in policy.distribution_parts if not part.categories]
        log_std = np.concatenate([[], *(output.mean[(part.start + part.stop) // 2 : part.stop] for part in parts)])
        findings += _collapsed(policy.network.nodes[policy.network.outputs["action_dist_inputs"].node].layer, log_std)
    return findings


def _dead_layers(policy: Policy, activity: dict[str, _Activity], when: str, is_drawn: bool) -> list[HealthFinding]:
    layers = [layer for layer in policy.layers if layer.name in activity]
    return [finding for layer in layers for finding in _dead(layer, activity[layer.name], when, is_drawn)]


def _dead(layer: Layer, activity: _Activity, when: str, is_drawn: bool) -> Iterator[HealthFinding]:
    share, effect = DEAD_SHARE, "pass nothing on, and get little or no gradient"
    if layer.activation in _RECTIFIERS:
        dead, how = activity.dormant(), "stayed at or near zero"
        share = DRAWN_SILENT_SHARE if is_drawn else share
    elif is_drawn and layer.activation == "tanh" and activity.saturated().mean() >= DRAWN_SATURATED_SHARE:
        # Drawn observations lie far apart, so a unit that play leaves stuck at one end jumps between both.
        dead, how = activity.saturated(), f"were saturated (beyond ±{TANH_END}) nearly always"
        effect = "pass on little more than a sign, and get little or no gradient"
    else:
        dead, how = activity.stuck(), f"were stuck at one value (deviation under {SATURATED_STD})"
    if dead.mean() >= share:
        message = (
            f"{dead.sum()} of the {dead.size} {layer.activation or layer.type} units of {layer.name} {how} "
            f"{when}. They {effect}."
        )
        yield HealthFinding("dead-units", layer.name, message)
