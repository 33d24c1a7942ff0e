"""Reads the file of a VecNormalize, and decides which one belongs to an agent. A wrong one would fail in silence."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.agent_runs import PERIODIC
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.data import is_pickle, read_data, reading
from rlmodel_studio.files.records import DamagedData, Record, fields
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.filters import FilterState, RunningStats
from rlmodel_studio.policy.stored_spaces import stored_space
from rlmodel_studio.sb3.zoo import Zoo
from rlmodel_studio.spaces.model import Box, Dict, Space
from rlmodel_studio.spaces.structure import Path, leaves

_MOST_FILES = 500
_NEVER_PICKLES = (".zip", ".csv", ".npz", ".yml", ".json", ".txt", ".py", ".mp4", ".png")


class Moments(NamedTuple):
    """The statistics of one array of the observation."""

    count_seen: float
    mean: Array
    variance: Array


@dataclass(frozen=True, eq=False)
class Normalizer:
    """One file's statistics."""

    name: str  # of the file, without its folder
    moments: dict[Path, Moments]  # by leaf; empty if only rewards were normalised
    clip: float
    epsilon: float
    space: Space | None
    scales_rewards: bool
    reward_scale: float  # what it divides them by
    last_raw: dict[Path, Array]  # the observations of the step at which it was saved

    def state(self, paths: Sequence[Path]) -> FilterState:
        """The statistics of these leaves, such that their deviation is SB3's `sqrt(var + epsilon)`."""
        stats = []
        for seen, mean, variance in map(self.moments.__getitem__, paths):
            count = max(round(seen), 2)
            stats.append(RunningStats(count, mean, (variance + self.epsilon) * (count - 1)))
        return FilterState(tuple(stats), clip=self.clip if np.isfinite(self.clip) else None)

    def frames_in(self, space: Space) -> int | None:
        """How many of its observations the saved space holds side by side. None if it does not fit that space."""
        own, saved = ({path: leaf.shape for path, leaf in leaves(each)} for each in (self.space or space, space))
        own |= {path: each.mean.shape for path, each in self.moments.items()}
        if own.keys() != saved.keys():
            return None
        counts = {_frames(own[path], shape) for path, shape in saved.items()}
        return counts.pop() if len(counts) == 1 else None

    def gives(self, raw: dict[Path, Array], seen: dict[Path, Array]) -> bool:
        """Whether it turns these raw observations into those that the agent saw. That is proof of the pair."""
        for path, (_, mean, variance) in self.moments.items():
            if path not in raw or path not in seen or raw[path].shape[1:] != mean.shape:
                return False
            with np.errstate(all="ignore"):
                due = np.clip((raw[path] - mean) / np.sqrt(variance + self.epsilon), -self.clip, self.clip)
            newest = seen[path][..., -due.shape[-1] :]
            if newest.shape != due.shape or not np.allclose(newest, due, rtol=1e-6, atol=1e-6):
                return False
        return bool(self.moments)


def _frames(own: tuple[int, ...], saved: tuple[int, ...]) -> int | None:
    """Frames are stacked on the last axis. An image's channels are then moved to the front, unless they are there."""
    if own == saved:
        return 1
    pairs = [(own, saved)]
    if len(own) == len(saved) == 3:
        pairs += [(own, (*saved[1:], saved[0])), (own[::-1], saved[::-1])]
    for one, stack in pairs:
        if one and len(one) == len(stack) and one[:-1] == stack[:-1] and one[-1] and stack[-1] % one[-1] == 0:
            return stack[-1] // one[-1] or None
    return None


def is_normalizer_file(file: Source) -> bool:
    head = file.read(0, 256) if not file.name.endswith(_NEVER_PICKLES) and file.is_file() else b""
    return is_pickle(head) and b"VecNormalize" in head


def read_normalizer(file: Source) -> Normalizer:
    saved = read_data(file)
    state = fields(saved)
    if not (isinstance(saved, Record) and {"norm_obs", "clip_obs", "epsilon"} <= state.keys()):
        raise StudioError(str(file), "this is not a saved VecNormalize", "Give the file that its `save` wrote.")
    if not (saved.name.startswith("stable_baselines3.") and saved.short_name == "VecNormalize"):
        cause = f"it holds a {saved.short_name} of your own, whose formula is not in the file"
        raise StudioError(str(file), cause, "Save its statistics as a plain VecNormalize, if it acts as one.")
    with reading(file):
        running = state["obs_rms"] if state["norm_obs"] else {}
        keys = state.get("norm_obs_keys")
        parts = {(): running} if isinstance(running, Record) else {(key,): running[key] for key in keys or running}
        clip, epsilon = float(state["clip_obs"]), float(state["epsilon"])
        if not (clip > 0 and epsilon >= 0):
            raise DamagedData("its clip_obs or epsilon is not a positive number")
        moments = {path: _moments(fields(each)) for path, each in parts.items()} if state["norm_obs"] else {}
        space, raw = stored_space(state.get("observation_space")), by_leaf(state.get("old_obs"))
        scales_rewards = state.get("norm_reward") is True
        scale = math.sqrt(_moments(fields(state["ret_rms"])).variance.item() + epsilon) if scales_rewards else 1.0
        return Normalizer(file.name, moments, clip, epsilon, space, scales_rewards, scale, raw)


def _moments(running: dict[str, Any]) -> Moments:
    mean, variance = (np.array(running[key], np.float64) for key in ("mean", "var"))
    if mean.shape != variance.shape or not 0 <= float(running["count"]) < 2**63 or (variance < 0).any():
        raise DamagedData("its statistics are not a count, a mean and a variance")
    return Moments(float(running["count"]), mean, variance)


def by_leaf(batch: Any) -> dict[Path, Array]:
    """The arrays in a vector environment's observations."""
    parts = {(key,): part for key, part in batch.items()} if isinstance(batch, dict) else {(): batch}
    return {path: part for path, part in parts.items() if isinstance(part, np.ndarray) and part.ndim > 1 and part.size}


@dataclass(frozen=True)
class Evidence:
    """What an agent's own data tells of a normaliser."""

    space: Space
    seen: dict[Path, Array]  # its last observations
    raw: dict[Path, Array]  # `_last_original_obs`
    lacks_raw: bool  # it has trained, and that is null
    is_off_policy: bool  # so `raw` is set in any case: to the observations before the last, if nothing normalised

    @property
    def shows_one(self) -> bool | None:
        """Whether one was used; None if that does not show."""
        if not self.is_off_policy:
            return True if self.raw else False if self.lacks_raw else None
        for path, leaf in leaves(self.space):
            seen, raw = self.seen.get(path), self.raw.get(path)
            if isinstance(leaf, Box) and seen is not None and raw is not None and seen.shape[1:] == leaf.shape:
                is_changed = seen.shape == raw.shape and _is_within(raw, leaf) and not _is_within(seen, leaf)
                if seen.dtype != raw.dtype or is_changed:
                    return True
        return None

    def proves(self, normalizer: Normalizer) -> bool:
        return normalizer.gives(normalizer.last_raw, self.seen) or normalizer.gives(self.raw, self.seen)


def _is_within(values: Array, box: Box) -> bool:
    return bool(((values >= box.low) & (values <= box.high)).all())


@dataclass(frozen=True)
class Finding:
    """The normalisers near an agent, and the one that is its own."""

    was_used: bool | None = None
    taken: Normalizer | None = None
    candidates: dict[str, Normalizer] = field(default_factory=dict)  # those that fit, by name
    remark: str = ""  # why that one was taken, or why a file was not


def find_normalizer(agent: Source, zoo: Zoo, evidence: Evidence, is_alone: bool) -> Finding:
    """`is_alone` says that the agent's folder holds no agent of another run."""
    was_used = evidence.shows_one if zoo.normalizes is None else zoo.normalizes
    if named := _named_file(agent, zoo):
        try:
            normalizer = read_normalizer(named)
        except StudioError as error:
            return Finding(was_used is not False, remark=f"{named.name} cannot be used: {error.cause}")
        if normalizer.frames_in(evidence.space) is None:
            return Finding(was_used is not False, remark=f"{named.name} is for other observations")
        is_later = zoo.folder and named.parent is not agent.parent and agent.name != f"{zoo.folder.name}.zip"
        remark = "the Zoo keeps only those of the run's end" if is_later and zoo.folder is not agent.parent else ""
        return Finding(True, normalizer, {named.name: normalizer}, remark)
    fitting, faults = _loose_files(agent, evidence.space)
    proven = [each for each in fitting.values() if evidence.proves(each)]
    if proven and all(_are_alike(each, proven[0]) for each in proven):
        return Finding(True, proven[0], fitting)
    if was_used is False:
        remark = f"{next(iter(fitting))} lies beside it, but the agent trained without" if fitting else ""
        return Finding(False, None, fitting, remark)
    stem = agent.name.removesuffix(".zip")
    namesakes = [each for name, each in fitting.items() if _is_named_after(name, stem)]
    likely = namesakes or (list(fitting.values()) if is_alone else [])
    if len(likely) == 1 and (namesakes or not PERIODIC.fullmatch(likely[0].name.removesuffix(".pkl"))):
        return Finding(True, likely[0], fitting, "it lies beside the agent and fits, but nothing proves the pair")
    return Finding(True if faults and was_used is None else was_used, None, fitting, "; ".join(faults[:3]))


def _named_file(agent: Source, zoo: Zoo) -> Source | None:
    """The file that CheckpointCallback or the Zoo wrote for this agent."""
    files = []
    if agent.parent and (periodic := PERIODIC.fullmatch(agent.name)):
        files.append(agent.parent / f"{periodic[1]}_vecnormalize_{periodic[2]}_steps.pkl")
    if zoo.folder and zoo.normalizes is not False:
        files += [zoo.folder / "vecnormalize.pkl", zoo.folder / "vec_normalize.pkl"]
    return next((file for file in files if file.is_file()), None)


def _loose_files(agent: Source, space: Space) -> tuple[dict[str, Normalizer], list[str]]:
    """The files beside the agent that fit it, and what is wrong with those that cannot be read."""
    fitting, faults = {}, []
    with suppress(StudioError):
        beside = agent.parent.children() if agent.parent else []
        files = [file for file in [*beside, *agent.children()] if not file.name.endswith(_NEVER_PICKLES)]
        # The callback's files belong to its own agents, and a long run leaves thousands.
        files.sort(key=lambda file: "_vecnormalize_" in file.name)
        for file in filter(is_normalizer_file, files[:_MOST_FILES]):
            try:
                if (normalizer := read_normalizer(file)).frames_in(space):
                    fitting[file.name] = normalizer
            except StudioError as error:
                faults.append(f"{file.name} cannot be used: {error.cause}")
    return fitting, faults


def _is_named_after(file_name: str, stem: str) -> bool:
    """Whether the name is the agent's, with nothing but a word for a normaliser around it."""
    rest = "".join(filter(str.isalnum, file_name.rpartition(".")[0].replace(stem, "", 1).lower()))
    words = ("", "env", "stats", "norm", "normalize", "normalizer", "vecnorm", "vecnormalize", "vecnormalizestats")
    return stem in file_name and rest in words


def _are_alike(first: Normalizer, second: Normalizer) -> bool:
    if (first.moments.keys(), first.clip, first.epsilon) != (second.moments.keys(), second.clip, second.epsilon):
        return False
    return all(np.array_equal(each[1:], second.moments[path][1:]) for path, each in first.moments.items())


def goal_space(seen: dict[Path, Array]) -> Space | None:
    """The Dict of a goal environment, from its observations."""
    if not {("observation",), ("desired_goal",)} <= seen.keys():
        return None
    return Dict({path[0]: Box.unbounded(part.shape[1:]) for path, part in seen.items()})
