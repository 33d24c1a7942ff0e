"""Builds the whole policy from its blueprint: raw observation in, the action for `env.step` out."""

from dataclasses import replace

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network
from rlmodel_studio.network.tracing import Tensor, Tracer
from rlmodel_studio.policy.actions import adopt, choose
from rlmodel_studio.policy.blueprint import Blueprint, LayerNames, TraceOptions
from rlmodel_studio.policy.encoding import RAM_SHAPE
from rlmodel_studio.policy.filters import Normalize
from rlmodel_studio.policy.history import ORIGINAL_KEY, Past
from rlmodel_studio.policy.observed import Observed, observation_inputs
from rlmodel_studio.policy.traced_steps import Traced
from rlmodel_studio.spaces.model import Box, Space
from rlmodel_studio.spaces.structure import Path, leaves

AS_GIVEN = "as the environment gives it"
_OUTPUT_MEANINGS = {
    "distribution": "logits; or means, then log deviations",
    "greedy": "the same as q_values",
    "direct": "the actor's output, before it is unsquashed or clipped",
    "beta": "x for every alpha, then for every beta; each is 1 + softplus(x)",
    "relaxed_one_hot": "the logits of a Gumbel-softmax",
}


def build(blueprint: Blueprint, options: TraceOptions, input_meaning: str = AS_GIVEN) -> tuple[Network, LayerNames]:
    """The network, and where its framework stores each layer. `input_meaning` describes the observation."""
    tracer, names = Tracer(options.sample), LayerNames()
    if options.bare:
        prepared = prepared_observation(blueprint)
        blueprint = without_action_scaling(blueprint)
        past = blueprint.past(tracer, options.feed_prev_action)
        seen = observation_inputs(tracer, _network_space(prepared), "already preprocessed and filtered")
        seen = replace(seen, joined=prepared.joined)
    else:
        past = blueprint.past(tracer, options.feed_prev_action)
        seen = _after_steps(observation_inputs(tracer, blueprint.observation_space, input_meaning), blueprint, past)
    heads = blueprint.body(seen, past, names)
    if heads.chosen:
        own, final = adopt(heads.chosen, blueprint.action_space, blueprint.head)
    else:
        own, final = choose(heads.output, blueprint.action_space, blueprint.head, options.sample)
    past.remember(own)
    for step in blueprint.action_steps:
        final = step.apply(final)

    how = "sampled" if options.sample else "deterministic"
    use = "neither unsquashed nor clipped" if options.bare else "ready for env.step"
    outputs: dict[str, tuple[Tensor, str]] = {name: (x, f"the {how} action, {use}") for name, x in final.items()}
    meaning = _OUTPUT_MEANINGS.get(blueprint.head.box_distribution) or _OUTPUT_MEANINGS[blueprint.head.kind]
    outputs["action_dist_inputs"] = (heads.output, meaning)
    if blueprint.head.kind == "greedy":
        outputs["q_values"] = (heads.output, "the expected return of each action")
    if heads.value is not None and not options.actor_only:
        outputs["value"] = (heads.value.reshape(), "the critic's estimate of the return")
    return tracer.finish(outputs), names


def without_action_scaling(blueprint: Blueprint) -> Blueprint:
    """The blueprint of a policy that gives its action as it chose it."""
    return replace(blueprint, head=replace(blueprint.head, finish=()), action_steps=())


def input_space(blueprint: Blueprint, options: TraceOptions) -> Space:
    """The space of the `obs` inputs."""
    return _network_space(prepared_observation(blueprint)) if options.bare else blueprint.observation_space


def output_space(blueprint: Blueprint, options: TraceOptions) -> Space:
    """The space of the `action` outputs."""
    return blueprint.action_space if options.bare else blueprint.env_action_space


def prepared_observation(blueprint: Blueprint, step_count: int | None = None) -> Observed:
    """The observation after all the steps, or after the first few, traced on its own to show its space."""
    tracer, blueprint = Tracer(), replace(blueprint, steps=blueprint.steps[:step_count])
    seen = observation_inputs(tracer, blueprint.observation_space, AS_GIVEN)
    return _after_steps(seen, blueprint, blueprint.past(tracer))


def filter_ranges(blueprint: Blueprint) -> dict[Path, tuple[Array, Array]]:
    """The mean and deviation that the filter measured, for each leaf of the observation that it saw unchanged."""
    position = next((at for at, step in enumerate(blueprint.steps) if isinstance(step, Normalize)), None)
    if position is None or any(isinstance(step, Traced) for step in blueprint.steps[:position]):
        return {}
    step, seen = blueprint.steps[position], prepared_observation(blueprint, position)
    assert isinstance(step, Normalize)
    found = zip(step.leaves_of(seen.space), step.state.stats, strict=True)
    ranges = {path: (stats.mean, stats.deviation) for (path, _), stats in found}
    if step.only is not None:  # An earlier step may have made a leaf longer.
        given = dict(leaves(blueprint.observation_space))
        return {path: each for path, each in ranges.items() if each[0].shape == given[path].shape}
    if seen.joined:
        (mean, spread), start = ranges.pop(()), 0
        for path, leaf, width in seen.joined:
            if isinstance(leaf, Box) and leaf.shape != RAM_SHAPE:
                ranges[path] = (
                    mean[start : start + width].reshape(leaf.shape),
                    spread[start : start + width].reshape(leaf.shape),
                )
            start += width
    return {path[1:] if path[:1] == (ORIGINAL_KEY,) else path: each for path, each in ranges.items()}


def _network_space(prepared: Observed) -> Space:
    return Box.unbounded(prepared.space.shape) if isinstance(prepared.space, Box) else prepared.space


def _after_steps(seen: Observed, blueprint: Blueprint, past: Past) -> Observed:
    for step in blueprint.steps:
        seen = step.apply(seen, past)
    return seen
