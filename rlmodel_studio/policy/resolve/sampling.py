"""What lay between the environment and the network: preprocessors, filters, connectors and unsquashing."""

import re
from collections.abc import Sequence
from typing import Literal

from rlmodel_studio.checkpoint import connectors as known
from rlmodel_studio.checkpoint.model import Connector, FilterState
from rlmodel_studio.policy.observations import RAM_SHAPE
from rlmodel_studio.policy.refusals import BoundsNeeded, Unsupported
from rlmodel_studio.policy.resolve import values
from rlmodel_studio.policy.resolve.facts import Facts
from rlmodel_studio.policy.spec import Encode, History, Normalize, ObservationStep, StackFrames
from rlmodel_studio.spaces.model import Box, Discrete, Space, encoded_size
from rlmodel_studio.spaces.structure import leaves

Finish = tuple[Literal["clip", "unsquash"], ...]
_ATARI_SCREEN = (210, 160, 3)
_REWARD_CLIPPER = "ClipRewardAgentConnector"
_PREPROCESSOR = "ObsPreprocessorConnector"
_KNOWN = (known.FILTER, known.FLATTEN, known.FRAMES, known.HISTORY)
# What these do is set by config keys, which are read instead.
_SAMPLER_CONNECTORS = {
    *(_PREPROCESSOR, _REWARD_CLIPPER, "StateBufferConnector", "ViewRequirementAgentConnector"),
    *("MeanStdObservationFilterAgentConnector", "ConcurrentMeanStdObservationFilterAgentConnector"),
    *("ConvertToNumpyConnector", "NormalizeActionsConnector", "ClipActionsConnector", "ImmutableActionsConnector"),
}


def observation_steps(facts: Facts) -> tuple[Space, tuple[ObservationStep, ...]]:
    """The space that the policy takes, and the steps from there to the network."""
    if facts.stored.observation_connectors is None and (name := facts.stored.model_config.get("custom_preprocessor")):
        return _after_preprocessor(facts, str(name))
    if facts.stored.observation_connectors is None:
        return _unprocessed_space(facts), _sampler_steps(facts)
    return _connector_steps(facts, facts.stored.observation_connectors)


def _after_preprocessor(facts: Facts, name: str) -> tuple[Space, tuple[ObservationStep, ...]]:
    """The filter came after it. Where no space was stored, the user gives the one that comes out."""
    stored = facts.stored
    _without_code(facts, f"the custom_preprocessor {name}")
    space = stored.model_space if stored.model_space and facts.observations == stored.observation_space else None
    space = space or facts.observations
    is_filtered = stored.filter or "MeanStdFilter" in str(facts.setting("observation_filter", ""))
    steps = tuple(_normalize(facts, stored.filter) if is_filtered else ())
    return Box.unbounded(space.shape) if isinstance(space, Box) else space, steps


def _unprocessed_space(facts: Facts) -> Space:
    """For its two Atari preprocessors, Ray 1.x stored only the space that comes out."""
    space, side = facts.observations, facts.stored.model_config.get("dim", 84)
    if not (isinstance(space, Box) and space == facts.stored.model_space and _is_preprocessed(facts)):
        return space
    if space.shape in ((side, side, 1), (side, side, 3)) and (space.low == -1).all():
        facts.note(f"If the environment's images are {_ATARI_SCREEN}, this policy takes them after RLlib's resizing.")
    return Box.unbounded(RAM_SHAPE, bounds_known=False) if space.shape == RAM_SHAPE else space


def _sampler_steps(facts: Facts) -> tuple[ObservationStep, ...]:
    stored, steps = facts.stored, list[ObservationStep]()
    if custom := [name for name in stored.sampler_connectors if name not in _SAMPLER_CONNECTORS]:
        _without_code(facts, f"the connector {custom[0]}", f"do the work of {', '.join(custom)} yourself")
    multiagent = facts.config.get("multiagent")
    if facts.config.get("observation_fn") or (isinstance(multiagent, dict) and multiagent.get("observation_fn")):
        _without_code(facts, "an observation_fn")
    if _is_preprocessed(facts):
        if any(leaf.shape == _ATARI_SCREEN for _, leaf in leaves(facts.observations)):
            raise Unsupported(
                f"RLlib resizes {_ATARI_SCREEN} images with OpenCV or scikit-image, which is not implemented"
            )
        if facts.before(1, 3) and any(
            isinstance(x, Box) and x.shape == RAM_SHAPE and not x.bounds_known for _, x in leaves(facts.observations)
        ):
            facts.note(
                "128 values are taken as floats. If they are bytes, give the space as Box(0, 255, (128,), uint8)."
            )
        steps.append(
            Encode(
                sorted_keys=_writes_sorted(facts),
                multi_discrete=not facts.before(1, 2),
                from_start=not facts.before(2, 1),
                scale_ram=True,
                ram_wraps=facts.before(1, 3),
                lone_box=False,
            )
        )
    name = facts.setting("observation_filter", "NoFilter")
    if stored.filter or "MeanStdFilter" in str(name):
        steps += _normalize(facts, stored.filter)
    elif name not in ("NoFilter", None):
        _without_code(facts, f"the observation_filter {name}")
    # From Ray 1.2 to 1.6 a vision network could stack 2-D frames itself. `num_framestacks` may say "auto", or have
    # been overruled, so the first kernel tells. Frames before the start were zeros until Ray 1.4.
    kernels = [
        tensor for name, tensor in stored.tensors.items() if re.search(r"/conv1/kernel$|^_convs\.0\..*weight$", name)
    ]
    if kernels and kernels[0].ndim == 4 and isinstance(facts.observations, Box) and len(facts.observations.shape) == 2:
        count = kernels[0].shape[1 if stored.framework == "torch" else 2]
        steps.append(StackFrames(count, repeats_first=not facts.before(1, 4)))
    return tuple(steps)


def _is_preprocessed(facts: Facts) -> bool:
    stored = facts.stored
    if stored.sampler_connectors:
        return _PREPROCESSOR in stored.sampler_connectors
    if stored.model_space is not None:  # whatever a preprocessor changes, it describes as a Box from -1 to 1
        is_described = isinstance(stored.model_space, Box) and bool((stored.model_space.low == -1).all())
        return is_described and not facts.setting("_disable_preprocessor_api", False)
    return not facts.setting("_disable_preprocessor_api", False) and stored.stack == "old"


def _writes_sorted(facts: Facts) -> bool:
    """RLlib writes a plain dict's values in sorted order and an OrderedDict's in its own, into the space's slots."""
    own, by_key = leaves(facts.observations, sort=False), leaves(facts.observations)
    if [path for path, _ in own] == [path for path, _ in by_key]:
        return True
    if [(type(leaf), encoded_size(leaf)) for _, leaf in own] != [
        (type(leaf), encoded_size(leaf)) for _, leaf in by_key
    ]:
        return False  # sorted values would not have fitted the slots
    cause = "the Dict space's keys are not sorted, so the order of the network's input depends on the environment"
    options = {"sorted": "it returned a plain dict", "space": "it returned an OrderedDict in the space's order"}
    return facts.choose("dict-order", cause, options, required=False) == "sorted"


def _without_code(facts: Facts, what: str, work: str = "") -> None:
    work = work or f"apply {what} yourself, before giving the observation"
    cause = f"it ran behind {what}, which is not known and whose code is not run"
    facts.choose("connectors", cause, {"skip": f"export the rest, and {work}"})
    facts.left_to_caller.append(f"{work[0].upper()}{work[1:]}.")


def _normalize(facts: Facts, state: FilterState | None) -> list[ObservationStep]:
    if not facts.stored.tensors:
        return []
    if state is None or not any(stats.count for stats in state.stats):
        cause = "it was trained behind a MeanStdFilter whose statistics are not in the checkpoint"
        facts.choose(
            "filter", cause, {"none": "leave the filter out, and give observations that are already normalised"}
        )
        return []
    return [Normalize(state, 1e-8 if facts.before(1, 10) else 1e-6, keeps_dtype=not facts.before(1, 10))]


def _connector_steps(facts: Facts, pipeline: Sequence[Connector]) -> tuple[Space, tuple[ObservationStep, ...]]:
    stored, steps = facts.stored, list[ObservationStep]()
    if not facts.config:
        facts.note("A module saved on its own has no connectors: it takes observations as its EnvRunner prepared them.")
    if any(connector.name not in _KNOWN for connector in pipeline):
        space, pipeline = _after_unknown(facts, pipeline)
        agent = _agent(facts) if pipeline else None
    else:
        agent = _agent(facts)
        is_stored = agent is not None and facts.observations == stored.observation_space
        space = stored.agents[agent] if agent is not None and is_stored else facts.observations
    for position, connector in enumerate(pipeline):
        options = connector.options
        if connector.name == known.FILTER:
            steps += _normalize(facts, connector.filters.get(agent) or connector.filters.get(None))
        elif connector.name == known.FLATTEN:
            if not options.get("agent_ids") or agent is None or agent in map(str, options["agent_ids"]):
                steps.append(Encode(without=tuple(options.get("keys_to_remove") or ())))
        elif connector.name == known.FRAMES:
            if position < len(pipeline) - 1:
                raise Unsupported(
                    "a connector after FrameStacking is not implemented: it does not see the stacked frames"
                )
            steps.append(StackFrames(values.size(options.get("num_frames") or _frames(facts, space), "num_frames")))
        else:
            steps.append(_history(facts, connector, space))
    return space, tuple(steps)


def _after_unknown(facts: Facts, pipeline: Sequence[Connector]) -> tuple[Space, Sequence[Connector]]:
    """The pipeline's end, as far back as the space that goes in follows from the module's own; and that space."""
    space, start = facts.stored.model_space or facts.observations, len(pipeline)
    while pipeline[start - 1].name in (known.FILTER, known.FRAMES) and isinstance(space, Box):
        count = pipeline[start - 1].options.get("num_frames") if pipeline[start - 1].name == known.FRAMES else 1
        if not count:
            break
        shape = (*space.shape[:-1], space.shape[-1] // values.size(count, "num_frames")) if space.shape else ()
        space, start = Box.unbounded(shape, space.dtype), start - 1
    first = next(connector.name for connector in pipeline if connector.name not in _KNOWN)
    names = ", then ".join(connector.name for connector in pipeline[:start])
    _without_code(facts, f"the connector {first}", f"apply {names} to each observation yourself, which gives {space}")
    return space, pipeline[start:]


def _agent(facts: Facts) -> str | None:
    """Whose space and filter to use. The mapping from agents to modules is code, and is not run."""
    stored = facts.stored
    agents = list(stored.agents)
    if len(agents) <= 1 or not (
        stored.filters or any(space != stored.agents[agents[0]] for space in stored.agents.values())
    ):
        return agents[0] if agents else None
    agents.sort(key=lambda agent: agent != stored.id)
    cause = "each agent has its own filter or observation space, and the files do not say whom this module served"
    return facts.choose(
        "agent", cause, {agent: f"use those of {agent}" for agent in agents}, required=agents[0] != stored.id
    )


def _frames(facts: Facts, space: Space) -> int:
    stacked = facts.stored.model_space
    return (
        stacked.shape[-1] // space.shape[-1]
        if isinstance(stacked, Box) and isinstance(space, Box) and space.shape
        else 1
    )


def _history(facts: Facts, connector: Connector, space: Space) -> History:
    if not isinstance(facts.actions, Discrete):
        raise Unsupported(f"{known.HISTORY} is implemented for Discrete actions only, as in RLlib")
    keys = ("n_prev_actions", "n_prev_rewards")
    if any(key in connector.options for key in keys):
        counts = [values.size(connector.options.get(key, 1), key, 0) for key in keys]
        return History(counts[0], counts[1])
    # These releases did not save the two counts, but they must add up to the width that the module takes.
    extra = known.width_after((), facts.stored.model_space, None) - known.width_after((), space, None)
    pairs = [(count, extra - count * facts.actions.n) for count in range(min(extra // facts.actions.n, 100), -1, -1)]
    numbers = {0, *connector.options.get("candidates", ())}
    pairs = [pair for pair in pairs if set(pair) <= numbers] or pairs
    if not pairs:
        raise Unsupported(f"the module takes fewer values than the observation {space} has")
    options = {f"{actions},{rewards}": f"{actions} actions and {rewards} rewards" for actions, rewards in pairs}
    cause = "this release does not save how many past actions and rewards the module reads"
    actions, rewards = facts.choose("history", cause, options, required=len(pairs) > 1).split(",")
    return History(int(actions), int(rewards))


def reward_limit(facts: Facts) -> float | Literal["sign"] | None:
    """Only a sampler with connectors clips a reward before the model reads it."""
    if _REWARD_CLIPPER not in facts.stored.sampler_connectors:
        return None
    limit = facts.setting("clip_rewards", True)
    return abs(limit) if isinstance(limit, float) else "sign"


def finishing(facts: Facts, normalizes_by_default: bool) -> Finish:
    """What is done to a Box action on its way to the environment."""
    stored = facts.stored
    if unknown := [connector.name for connector in stored.action_connectors if connector.name != known.UNSQUASH]:
        _without_code(facts, f"the connector {unknown[0]}", f"apply {', '.join(unknown)} to the action yourself")
    boxes = [leaf for _, leaf in leaves(facts.actions) if isinstance(leaf, Box)]
    if not boxes:
        return ()
    is_early = facts.before(1, 5)
    if facts.is_flat and "clip_actions" not in facts.config:  # Ray 0.5 has no such key, and does not clip
        options = {"clip": "Ray 0.6 or later, which clips", "raw": "Ray 0.5, which does not"}
        is_merged = {"sample_async", "compress_observations"} <= facts.config.keys()
        cause = "neither the release nor its whole config was saved, so it is not known whether actions were clipped"
        normalize, clip = False, not is_merged and facts.choose("actions", cause, options) == "clip"
    elif not facts.config and stored.tensors and (stored.stack == "new" or not facts.release_known):
        options = {"unsquash": "normalize_actions, the default since Ray 1.5", "clip": "clip_actions", "raw": "neither"}
        choice = facts.choose("actions", "no config was saved, so it is not known how Box actions were scaled", options)
        normalize, clip = choice == "unsquash", choice == "clip"
    else:
        saved = next((c.options for c in stored.action_connectors if "normalize_actions" in c.options), facts.config)
        normalize = bool(saved.get("normalize_actions", normalizes_by_default or not is_early))
        clip = bool(saved.get("clip_actions", is_early))
        if (
            facts.setting("add_default_connectors_to_module_to_env_pipeline", True) is False
            and not stored.action_connectors
        ):
            return ()
    if (normalize or clip) and not all(box.bounds_known for box in boxes):
        raise BoundsNeeded
    clipping: Finish = ("clip",) if clip else ()
    if is_early:  # a wrapper around the environment unsquashed, after the sampler had clipped
        return (*clipping, "unsquash") if normalize and isinstance(facts.actions, Box) else clipping
    if not normalize:
        return clipping
    return ("unsquash", *clipping) if stored.sampler_connectors else ("unsquash",)
