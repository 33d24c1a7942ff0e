"""From the environment's observation to the network's input: preprocessors, filters and connectors as layers."""

from dataclasses import dataclass

import numpy as np

from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import has_started, join, one_hot, window
from rlmodel_studio.network.tracing import FLOAT, ShapeError, Tensor, Tracer, concat
from rlmodel_studio.policy.history import Past
from rlmodel_studio.rllib.architectures.spec import Encode, History, Normalize, ObservationStep, StackFrames
from rlmodel_studio.rllib.checkpoints.model import RunningStats
from rlmodel_studio.spaces.model import Box, Dict, Discrete, Leaf, MultiDiscrete, Space, Tuple, encoded_size
from rlmodel_studio.spaces.structure import Path, leaves, named_leaves

RAM_SHAPE = (128,)
ORIGINAL_KEY = "_orig_obs"


@dataclass(frozen=True)
class Observed:
    """An observation part of the way through the steps."""

    space: Space
    values: dict[Path, Tensor]
    joined: tuple[tuple[Path, Leaf, int], ...] = ()  # the parts of an encoded vector, each with its width

    @classmethod
    def of(cls, x: Tensor, joined: tuple[tuple[Path, Leaf, int], ...] = ()) -> "Observed":
        return cls(Box.unbounded(x.shape[1:], x.dtype), {(): x}, joined)

    def array(self, reader: str) -> Tensor:
        if isinstance(self.space, Tuple | Dict):
            raise ShapeError(f"{reader} takes one array, but the observation is a {type(self.space).__name__}")
        return self.values[()]


def observation_inputs(tracer: Tracer, space: Space, meaning: str) -> Observed:
    values = {}
    for leaf in named_leaves("obs", space):
        where = "".join(f"[{key!r}]" for key in leaf.path)
        values[leaf.path] = tracer.input(
            leaf.name, leaf.space.shape, leaf.space.dtype, f"observation{where}, {meaning}"
        )
    return Observed(space, values)


def apply_step(seen: Observed, step: ObservationStep, past: Past) -> Observed:
    match step:
        case Encode():
            return _encode(seen, step)
        case Normalize():
            return _normalize(seen, step)
        case StackFrames():
            return Observed.of(_stacked(seen.array("frame stacking").cast(), step))
        case History():
            # RLlib's own keys, whose sorted order puts the observation first, then actions, then rewards.
            parts = {ORIGINAL_KEY: seen}
            if step.actions:
                parts["prev_n_actions"] = Observed.of(past.actions(step, starts_at_zero=False))
            if step.rewards:
                parts["prev_n_rewards"] = Observed.of(past.rewards(step))
            values = {(key, *path): x for key, part in parts.items() for path, x in part.values.items()}
            return Observed(Dict({key: part.space for key, part in parts.items()}), values)


def _stacked(frame: Tensor, step: StackFrames) -> Tensor:
    frame = frame.reshape(*frame.shape[1:], 1) if len(frame.shape) == 3 else frame
    meaning = f"the last {step.count - 1} frames, oldest first"
    if not step.repeats_first:
        return window(frame, step.count, meaning)
    tracer, started = frame.tracer, has_started(frame.tracer)
    older = tracer.state(np.zeros((*frame.shape[1:-1], step.count - 1), FLOAT), meaning)
    with tracer.layer(Label("window"), "Window"):
        whole = concat([older + frame * (1.0 - started.reshape(1, 1, 1)), frame])
    tracer.remember(older, whole.slice(1, step.count))
    return whole


def encode_leaf(x: Tensor, leaf: Leaf, step: Encode) -> Tensor:
    """A float vector."""
    if isinstance(leaf, Discrete) or (isinstance(leaf, MultiDiscrete) and step.multi_discrete):
        groups = [(leaf.start, leaf.n)] if isinstance(leaf, Discrete) else zip(leaf.starts, leaf.sizes, strict=True)
        with x.tracer.layer(Label("one_hot"), "OneHot"):
            return one_hot(x, [_hot_values(start, size, step.from_start) for start, size in groups])
    if step.scale_ram and leaf.shape == RAM_SHAPE:
        with x.tracer.layer(Label("scale_ram"), "Scale"):
            centred = x.cast() - 128.0
            return (_wrapped(centred, x.dtype) if step.ram_wraps else centred) / 128.0
    return x.flatten().cast()


def _hot_values(start: int, size: int, from_start: bool) -> list[int]:
    """The value that lights each position. Used as a plain index, a negative value counts from the end."""
    if from_start:
        return list(range(start, start + size))
    return [index - size if index >= size + start else index for index in range(size)]


def _encode(seen: Observed, step: Encode) -> Observed:
    space = seen.space
    is_array = not isinstance(space, Tuple | Dict | Discrete) and not (
        isinstance(space, MultiDiscrete) and step.multi_discrete
    )
    if is_array and not step.lone_box and not (step.scale_ram and seen.values[()].shape[1:] == RAM_SHAPE):
        return seen
    by_path = dict(leaves(space))
    kept = [(path, by_path[path]) for path in step.order or by_path if not (path and path[0] in step.without)]
    kept = [(path, leaf) for path, leaf in kept if encoded_size(leaf)]
    if not kept:
        raise ShapeError("the observation holds no values")
    parts = [encode_leaf(seen.values[path], leaf, step) for path, leaf in kept]
    # A preprocessor's vector is cut up again by the space's own order, whatever order it was written in.
    slots = kept if step.lone_box else [slot for slot in leaves(space, sort=False) if encoded_size(slot[1])]
    joined = tuple((path, leaf, part.width) for (path, leaf), part in zip(slots, parts, strict=True))
    return Observed.of(join(parts, "flatten_obs"), joined)


def _normalize(seen: Observed, step: Normalize) -> Observed:
    found = leaves(seen.space)
    if len(found) != len(step.state.stats):
        raise ShapeError(f"its filter has statistics for {len(step.state.stats)} arrays, but gets {len(found)}")
    values = dict(seen.values)
    for (path, leaf), stats in zip(found, step.state.stats, strict=True):
        if isinstance(leaf, Discrete | MultiDiscrete) and not stats.count:
            continue
        with values[path].tracer.layer(Label("filter", config_key="observation_filter"), "MeanStdFilter"):
            values[path] = _standardised(values[path], stats, step)
    return Observed(seen.space, values, seen.joined)


def _standardised(x: Tensor, stats: RunningStats, step: Normalize) -> Tensor:
    if stats.mean.shape != x.shape[1:]:
        raise ShapeError(f"the statistics have shape {stats.mean.shape}, but the observation has {x.shape[1:]}")
    state, dtype = step.state, x.dtype
    if state.subtract_mean and dtype == np.float64:
        x = x - stats.mean
    elif state.subtract_mean:
        # RLlib subtracts in float64. Two float32 parts keep those digits, which a tiny deviation magnifies.
        coarse = stats.mean.astype(FLOAT)
        x = x.cast() - coarse - (stats.mean - coarse)
    x = x.cast() / (stats.deviation + step.epsilon) if state.divide_by_std else x.cast()
    x = x.clip(-state.clip, state.clip) if state.clip else x
    if not step.keeps_dtype or dtype.kind == "f":
        return x
    x = x.apply("relu").apply("floor") - (x * -1.0).apply("relu").apply("floor")
    return _wrapped(x, dtype)


def _wrapped(x: Tensor, dtype: np.dtype[np.generic]) -> Tensor:
    """Whole numbers as a narrow integer type holds them."""
    if dtype.kind == "f" or dtype.itemsize > 2:
        return x
    lowest, span = (0, 2.0) if dtype.kind == "b" else (np.iinfo(dtype.name).min, 256.0**dtype.itemsize)
    return x - ((x - lowest) / span).apply("floor") * span
