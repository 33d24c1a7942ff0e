"""Builds the whole policy from its spec: raw observation in, the action for `env.step` out."""

from dataclasses import replace

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network
from rlmodel_studio.network.tracing import Tensor, Tracer
from rlmodel_studio.policy.actions import adopt, choose, distribution_width
from rlmodel_studio.policy.history import Past
from rlmodel_studio.policy.observations import ORIGINAL_KEY, RAM_SHAPE, Observed, apply_step, observation_inputs
from rlmodel_studio.rllib.architectures.catalog import catalog_network
from rlmodel_studio.rllib.architectures.custom import custom_model
from rlmodel_studio.rllib.architectures.modules import default_module
from rlmodel_studio.rllib.architectures.off_policy import dense_actor_critic, soft_actor_critic
from rlmodel_studio.rllib.architectures.q_network import q_network
from rlmodel_studio.rllib.architectures.scope import Heads, Names, Scope
from rlmodel_studio.rllib.architectures.spec import (
    ActorCritic,
    Custom,
    DenseActorCritic,
    ModelSpec,
    Module,
    Normalize,
    QNetwork,
    SoftActorCritic,
    TraceOptions,
)
from rlmodel_studio.spaces.model import Box, Space
from rlmodel_studio.spaces.structure import Path, leaves

_OUTPUT_MEANINGS = {
    "distribution": "logits; or means, then log deviations",
    "greedy": "the same as q_values",
    "direct": "the actor's output, before it is unsquashed or clipped",
}


def build(spec: ModelSpec, options: TraceOptions) -> tuple[Network, Names]:
    tracer = Tracer()
    actions = replace(spec.actions, finish=()) if options.bare else spec.actions
    past = Past(tracer, replace(spec, actions=actions), options.feed_prev_action)
    if options.bare:
        prepared = prepare_observation(Tracer(), spec)
        seen = observation_inputs(tracer, _network_space(prepared), "already preprocessed and filtered")
        seen = replace(seen, joined=prepared.joined)
    else:
        seen = prepare_observation(tracer, spec, past)
    scope = Scope(spec.framework == "torch", past)
    heads = build_architecture(scope, seen, spec)
    if heads.chosen:
        own, final = adopt(heads.chosen, spec.action_space, actions)
    else:
        own, final = choose(heads.output, spec.action_space, actions, options.sample)
    past.remember(own)

    how = "sampled" if options.sample else "deterministic"
    use = "neither unsquashed nor clipped" if options.bare else "ready for env.step"
    outputs: dict[str, tuple[Tensor, str]] = {name: (x, f"the {how} action, {use}") for name, x in final.items()}
    outputs["action_dist_inputs"] = (heads.output, _OUTPUT_MEANINGS[actions.kind])
    if actions.kind == "greedy":
        outputs["q_values"] = (heads.output, "the expected return of each action")
    if heads.value is not None and not options.actor_only:
        outputs["value"] = (heads.value.reshape(), "the critic's estimate of the return")
    return tracer.finish(outputs), scope.names


def input_space(spec: ModelSpec, options: TraceOptions) -> Space:
    """The space of the `obs` inputs."""
    return _network_space(prepare_observation(Tracer(), spec)) if options.bare else spec.observation_space


def filter_ranges(spec: ModelSpec) -> dict[Path, tuple[Array, Array]]:
    """The mean and deviation that the filter measured, for each leaf of the observation that it saw unchanged."""
    position = next((at for at, step in enumerate(spec.steps) if isinstance(step, Normalize)), None)
    if position is None:
        return {}
    step, seen = spec.steps[position], prepare_observation(Tracer(), replace(spec, steps=spec.steps[:position]))
    assert isinstance(step, Normalize)
    ranges = {path: (s.mean, s.deviation) for (path, _), s in zip(leaves(seen.space), step.state.stats, strict=True)}
    if seen.joined:
        (mean, spread), start = ranges.pop(()), 0
        for path, leaf, width in seen.joined:
            if isinstance(leaf, Box) and leaf.shape != RAM_SHAPE:
                ranges[path] = (
                    mean[start : start + width].reshape(leaf.shape),
                    spread[start : start + width].reshape(leaf.shape),
                )
            start += width
    return {path[1:] if path[:1] == (ORIGINAL_KEY,) else path: found for path, found in ranges.items()}


def _network_space(prepared: Observed) -> Space:
    return Box.unbounded(prepared.space.shape) if isinstance(prepared.space, Box) else prepared.space


def prepare_observation(tracer: Tracer, spec: ModelSpec, past: Past | None = None) -> Observed:
    meaning = "as the manifest's caller_must_compute says" if spec.left_to_caller else "as the environment gives it"
    seen = observation_inputs(tracer, spec.observation_space, meaning)
    for step in spec.steps:
        seen = apply_step(seen, step, past or Past(tracer, spec, fed=False))
    return seen


def build_architecture(scope: Scope, seen: Observed, spec: ModelSpec) -> Heads:
    actions = spec.action_space
    match spec.architecture:
        case ActorCritic(model, has_value):
            heads = catalog_network(scope, seen, model, distribution_width(actions))
            return heads if has_value else Heads(heads.output)
        case QNetwork() as architecture:
            return q_network(scope, seen, architecture, distribution_width(actions))
        case SoftActorCritic() as architecture:
            return soft_actor_critic(scope, seen, architecture, actions)
        case DenseActorCritic() as architecture:
            return dense_actor_critic(scope, seen, architecture, actions)
        case Module() as architecture:
            return default_module(scope, seen, architecture, actions)
        case Custom() as architecture:
            return custom_model(scope, seen, architecture)
