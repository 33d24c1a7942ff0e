"""A custom model: the fragment that its trace gave, fed with the observations, actions and states that it reads."""

import numpy as np

from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import window
from rlmodel_studio.network.tracing import FLOAT, Tensor, concat
from rlmodel_studio.policy.blueprint import Heads
from rlmodel_studio.policy.history import History
from rlmodel_studio.policy.observed import Observed
from rlmodel_studio.rllib.architectures.scope import Scope
from rlmodel_studio.rllib.architectures.spec import Custom, Feed
from rlmodel_studio.spaces.structure import leaves


def custom_model(scope: Scope, seen: Observed, spec: Custom) -> Heads:
    assert spec.fragment is not None
    observations = [seen.values[path].cast() for path, _ in leaves(seen.space)]
    tracer, inputs, states = observations[0].tracer, {}, []
    for number in spec.fragment.inputs:
        feed = spec.feeds[number]
        depth = -min(feed.shifts)
        if feed.source == "obs":
            past, depth = _recent(observations[feed.index], depth + 1), depth + 1
        elif feed.source == "action":
            past = scope.past.actions(History(actions=depth, one_hot=False), starts_at_zero=True)
        elif feed.source == "reward":
            past = scope.past.rewards(History(rewards=depth))
        else:
            assert feed.initial is not None
            initial = feed.initial if depth == 1 else np.stack([feed.initial] * depth)
            meaning = f"the model's state {feed.index}"
            if depth > 1:
                meaning += f" at the last {depth} steps, oldest first"
            past = tracer.state(initial.astype(FLOAT), meaning, leading=True)
            states.append((past, feed.index, depth))
        inputs[number] = _steps(past, depth, feed)
    outputs = tracer.graft(spec.fragment, inputs)
    for state, index, depth in states:
        newest = outputs[f"state_{index}"]
        if depth > 1:
            newest = concat([state.slice(1, depth, axis=1), newest.reshape(1, *state.shape[2:])], axis=1)
        tracer.remember(state, newest.reshape(*state.shape[1:]))
    chosen = tuple(x for name, x in outputs.items() if name.startswith("action_"))
    return Heads(outputs["dist_inputs"].flatten(), outputs.get("value"), chosen)


def _recent(x: Tensor, count: int) -> Tensor:
    """The last observations. RLlib's sampler repeats the first for the steps before it."""
    if count == 1:
        return x
    tracer, x = x.tracer, x.flatten()
    are_real = window(tracer.constant(np.ones(1, FLOAT)).tile(x), count, "1 for each earlier step of this episode")
    recent = window(x, count, f"the last {count - 1} observations, oldest first")
    with tracer.layer(Label("repeat_first_obs"), "Window"):
        steps = [x]
        for step in reversed(range(count - 1)):
            then = recent.slice(step * x.width, (step + 1) * x.width)
            steps.insert(0, are_real.slice(step, step + 1).apply("where", then, steps[0], shape=x.shape))
        return concat(steps)


def _steps(past: Tensor, depth: int, feed: Feed) -> Tensor:
    """The steps that the feed asks for, of the `depth` steps in `past`."""
    places = [shift - min(feed.shifts) for shift in feed.shifts]
    if places == list(range(depth)):
        return past
    past = past.flatten()
    width = past.width // depth
    return concat([past.slice(place * width, (place + 1) * width) for place in places])
