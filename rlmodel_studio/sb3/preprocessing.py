"""Works back from the saved space to the environment's own, and lists the steps between the two."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import open_file
from rlmodel_studio.policy.answers import NORMALIZER
from rlmodel_studio.policy.blueprint import ObservationStep
from rlmodel_studio.policy.filters import Normalize
from rlmodel_studio.policy.provenance import Choice
from rlmodel_studio.policy.refusals import Unsupported, WrongAnswer
from rlmodel_studio.policy.wrapping import Wrapper, Wrapping
from rlmodel_studio.sb3.model import Sb3Policy
from rlmodel_studio.sb3.normalizer import Normalizer, read_normalizer
from rlmodel_studio.sb3.steps import AsFloats, FrameStack, JoinGoal, TimeFeature
from rlmodel_studio.sb3.zoo import TIME_FEATURE
from rlmodel_studio.spaces.model import Box, Dict, Leaf, Space
from rlmodel_studio.spaces.structure import Path, leaves, with_leaves

CHANNELS, FRAME_STACK, TIME_LIMIT = "channels", "frame_stack", "time_limit"
NONE = "none"
FRAME_STACK_WRAPPER = "VecFrameStack"
_ORDERS = {"last": "images are [height, width, channels]", "first": "images are [channels, height, width]"}


def is_image(leaf: Leaf) -> bool:
    """Whether Stable-Baselines3 takes it for an image."""
    is_bytes = isinstance(leaf, Box) and len(leaf.shape) == 3 and leaf.dtype == np.uint8
    return is_bytes and isinstance(leaf, Box) and not leaf.low.any() and bool((leaf.high == 255).all())


@dataclass
class Preprocessing:
    """The way from the environment to the policy. Each method undoes one stage, from the policy outwards."""

    stored: Sb3Policy
    subject: str
    assume: Mapping[str, str]
    space: Space  # in the end, the environment's
    root: Path = ()  # where the observation lies among the inputs
    steps: list[ObservationStep] = field(default_factory=list)
    channels_last: set[Path] = field(default_factory=set)  # the images that are not as the saved space has them
    normalizer: Normalizer | None = None
    assumptions: list[str] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    held: list[Wrapper] = field(default_factory=list)
    left: list[Wrapper] = field(default_factory=list)

    def work_back(self) -> None:
        if self.stored.goal_space:
            self.space = self.stored.goal_space
            self.steps.append(JoinGoal())
        self.normalizer = self._chosen_normalizer()
        frames = self._frame_count()
        self._undo_transposition()
        self._undo_stack(frames)
        self._undo_normalizer(frames)
        self._undo_wrappers()

    @property
    def wrapping(self) -> Wrapping:
        zoo = self.stored.zoo
        is_known = zoo.folder is not None or bool(self.held)
        return Wrapping(is_known, tuple(self.held), tuple(self.left), tuple(zoo.harmless_wrappers))

    def _chosen_normalizer(self) -> Normalizer | None:
        finding, answer = self.stored.normalizers, self.assume.get(NORMALIZER)
        options = {name: f"use the statistics in {name}" for name in list(finding.candidates)[:8]}
        options[NONE] = "give the policy its observations as they are"
        cause = "it trained behind a VecNormalize" if finding.was_used else "it may have trained behind a VecNormalize"
        cause += (
            ", and nothing shows which file has its statistics" if finding.candidates else ", whose file is missing"
        )
        cause += f" ({finding.remark})" if finding.remark and not finding.taken else ""
        way_on = ("Or give the file with ", remedies.NORMALIZER, ".")
        choice = Choice(NORMALIZER, cause, options, free_form="FILE", way_on=way_on)
        if answer is not None:
            return self._answered_normalizer(choice, answer)
        if finding.taken:
            why = f": {finding.remark}" if finding.remark else ""
            if finding.taken.moments:
                self.assumptions.append(
                    f"Observations are normalised with the statistics in {finding.taken.name}{why}."
                )
            return finding.taken
        if finding.was_used or (finding.was_used is None and finding.candidates):
            self.choices.append(choice)
            return finding.candidates.get(choice.in_use)
        if finding.remark:
            self.assumptions.append(f"Observations are not normalised: {finding.remark}.")
        elif finding.was_used is None and self.stored.zoo.folder is None:
            self.assumptions.append(
                "No VecNormalize file lies beside the agent, which does not show whether it trained behind one. "
                "If it did, give the file as the normalizer."
            )
        return None

    def _answered_normalizer(self, choice: Choice, answer: str) -> Normalizer | None:
        finding = self.stored.normalizers
        if answer == NONE:
            self.choices.append(Choice(NORMALIZER, "you chose no normaliser", choice.options, NONE, "FILE"))
            but = ", though the agent trained behind a VecNormalize" if finding.was_used else ""
            self.assumptions.append(f"Observations are not normalised, as you chose{but}.")
            return None
        try:
            normalizer = finding.candidates.get(answer) or read_normalizer(open_file(answer))
        except StudioError as error:
            raise WrongAnswer(error.subject, error.cause, "Give the file that VecNormalize's `save` wrote.") from error
        if normalizer.frames_in(self.space) is None:
            cause = f"its statistics are for {normalizer.space}, and the agent reads {self.space}"
            raise WrongAnswer(answer, cause, "Give the VecNormalize file of this agent's own run.")
        options = choice.options | {answer: f"use the statistics in {normalizer.name}"}
        self.choices.append(Choice(NORMALIZER, "you gave the normaliser", options, answer, "FILE"))
        but = ", though the agent shows that it trained without" if finding.was_used is False else ""
        self.assumptions.append(
            f"Observations are normalised with the statistics in {normalizer.name}, as you chose{but}."
        )
        return normalizer

    def _number(self, key: str, cause: str, meaning: str) -> int | None:
        """The user's answer, if they gave one. "none" is 0."""
        if (answer := self.assume.get(key)) is None:
            return None
        if answer != NONE and not re.fullmatch(r"[1-9][0-9]{0,6}", answer):
            raise WrongAnswer(self.subject, f"{key}={answer} is not a count", f"Give a whole number, or {NONE}.")
        options = {NONE: "it is left to the caller"} | ({} if answer == NONE else {answer: meaning})
        self.choices.append(Choice(key, cause, options, answer, "N"))
        return 0 if answer == NONE else int(answer)

    def _frame_count(self) -> int:
        answer = self._number(FRAME_STACK, "you gave the frame stack", "the policy stacks this many frames itself")
        count: int = self.stored.zoo.frame_stack if answer is None else max(answer, 1)
        shown = self.normalizer.frames_in(self.space) if self.normalizer else None
        if shown and shown > 1 and count == 1 and answer is None:
            self.assumptions.append(
                f"The agent reads {shown} times what its normaliser gives: a frame stack is assumed."
            )
            return shown
        if shown and shown not in (1, count) and self.normalizer and self.normalizer.moments:
            raise Unsupported(f"it reads {shown} times what its normaliser gives, but stacks {count} frames")
        return count

    def _undo_transposition(self) -> None:
        """Training moved an image's channels to the front, unless its first axis was the shortest already."""
        images = {path: leaf for path, leaf in leaves(self.space) if is_image(leaf)}
        movable = {path: leaf.shape for path, leaf in images.items() if leaf.shape[1] > min(leaf.shape[::2])}
        if not movable:
            return
        known = dict(leaves(self.normalizer.space)) if self.normalizer and self.normalizer.space else {}
        is_first = any(path in known and known[path].shape[1:] == shape[1:] for path, shape in movable.items())
        order = self.assume.get(CHANNELS, "first" if is_first else "last")
        if order not in _ORDERS:
            raise WrongAnswer(self.subject, f"{CHANNELS}={order} is no order of axes", "Give last or first.")
        choice = Choice(CHANNELS, "the order of an image's axes in the environment is not saved", _ORDERS, order)
        self.choices.append(choice)
        self.assumptions.append(choice.note)
        if order == "last":
            self.channels_last = set(movable)
            moved = {path: Box.between(0, 255, (*shape[1:], shape[0]), np.uint8) for path, shape in movable.items()}
            self.space = with_leaves(self.space, moved)

    def _undo_stack(self, count: int) -> None:
        if count == 1:
            if self.stored.zoo.frame_stack > 1:
                self.left.append(Wrapper(FRAME_STACK_WRAPPER, f"stacks {self.stored.zoo.frame_stack} frames"))
            return
        frames, axes = {}, []
        for path, leaf in leaves(self.space):
            axis = 0 if is_image(leaf) and path not in self.channels_last else len(leaf.shape) - 1
            if not (isinstance(leaf, Box) and leaf.shape and leaf.shape[axis] % count == 0):
                raise Unsupported(f"its observations, {leaf}, are not a stack of {count} frames")
            # A stack's bounds are made by repeating each bound in place.
            low, high = (np.take(x, range(0, leaf.shape[axis], count), axis) for x in (leaf.low, leaf.high))
            frames[path] = Box(low, high)
            axes.append(((*self.root, *path), axis + 1))
        self.space = with_leaves(self.space, frames)
        self.steps.insert(0, FrameStack(count, tuple(axes)))
        self.held.append(Wrapper(FRAME_STACK_WRAPPER, f"stacks {count} frames"))

    def _undo_normalizer(self, frames: int) -> None:
        normalizer = self.normalizer
        if not (normalizer and normalizer.moments):
            return
        found = {path: leaf for path, leaf in leaves(self.space) if path in normalizer.moments}
        paths = tuple((*self.root, *path) for path in found)
        state = normalizer.state(list(found))
        # A stack keeps its frames in the space's dtype.
        step = Normalize(state, 0.0, keeps_dtype=frames > 1, only=paths, name="VecNormalize")
        is_around_stack = any(leaf.shape != normalizer.moments[path].mean.shape for path, leaf in found.items())
        at = int(frames > 1 and is_around_stack)
        self.steps[at:at] = [step, AsFloats(paths)]
        # In place of an image's bounds, a VecNormalize puts those of what it gives.
        clipped = [path for path, leaf in found.items() if len(leaf.shape) == 3 and _is_cube(leaf, normalizer.clip)]
        self.space = with_leaves(self.space, {path: Box.unbounded(found[path].shape) for path in clipped})

    def _undo_wrappers(self) -> None:
        wrappers = self.stored.zoo.wrappers
        is_outermost = bool(wrappers) and wrappers[-1].name == TIME_FEATURE
        limit = self._number(TIME_LIMIT, "you gave the time limit", "the policy appends 1 - step / limit itself")
        limit = self.stored.zoo.time_limit if limit is None and is_outermost else limit
        if limit and (is_outermost or not wrappers):
            path: Path = ("observation",) if isinstance(self.space, Dict) else ()
            leaf = dict(leaves(self.space)).get(path)
            if not (isinstance(leaf, Box) and len(leaf.shape) == 1 < leaf.shape[0]):
                raise Unsupported(f"its observations, {self.space}, do not end in a time feature")
            self.space = with_leaves(self.space, {path: Box(leaf.low[:-1], leaf.high[:-1])})
            self.steps.insert(0, TimeFeature((*self.root, *path), limit))
            self.held.insert(0, Wrapper(TIME_FEATURE, f"appends 1 - step / {limit} to the observation"))
            wrappers = wrappers[:-1]
        elif limit:
            raise Unsupported(f"a time feature cannot be folded in, since {wrappers[-1].name} comes after it")
        self.left[:0] = wrappers


def _is_cube(leaf: Leaf, half_side: float) -> bool:
    return isinstance(leaf, Box) and bool((leaf.low == -half_side).all() and (leaf.high == half_side).all())
