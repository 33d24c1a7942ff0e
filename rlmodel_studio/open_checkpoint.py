"""The checkpoint that the library's `open` gives."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.stored import Checkpoint, StoredPolicy
from rlmodel_studio.policy.user_code import AnyPath, AutoPython, UserCode
from rlmodel_studio.spaces.from_gym import as_space
from rlmodel_studio.workflows.loading import load_model, unused_answers


class OpenCheckpoint:
    """A checkpoint or a weight file, read as data. Its members are the public ones of `saved`."""

    def __init__(self, saved: Checkpoint) -> None:
        self.saved = saved
        self.path: str = saved.path
        self.source = saved.source
        self.kind: str = saved.kind
        self.library: str = saved.library
        self.release: str | None = saved.release
        self.algorithm: str | None = saved.algorithm
        self.iteration: int | None = saved.iteration
        self.timesteps: int | None = saved.timesteps
        self.env: str | None = saved.env
        self.config: dict[str, Any] = saved.config
        self.notes: tuple[str, ...] = saved.notes
        self.policies: Mapping[str, StoredPolicy] = saved.policies

    def __repr__(self) -> str:
        origin = f"{self.algorithm}, {self.library} {self.release}"
        return f"<Checkpoint {self.path!r}: {origin}, policies {list(self.policies)}>"

    def stored(self, id: str | None = None) -> StoredPolicy:
        """One policy's data, which is there even where its network cannot be rebuilt."""
        return self.policies[self.saved.policy_id(id)]

    def policy(
        self,
        id: str | None = None,
        *,
        observation_space: object = None,
        action_space: object = None,
        assume: Mapping[str, str] | None = None,
        code: AnyPath | None = None,
        python: AnyPath | None = None,
        requirements: AnyPath | None = None,
        code_in_checkpoint: bool = False,
        normalizer: AnyPath | None = None,
    ) -> Policy:
        """The policy, ready to run or export. Spaces, for checkpoints that store none, are gym spaces or their text.

        `code` is the file that defines a custom model, and it is run. `code_in_checkpoint` runs a class that is pickled
        by value. `python` is the interpreter that has your Ray; "auto" builds one, with the file `requirements`.
        `normalizer` is the file of a Stable-Baselines3 agent's VecNormalize.
        """
        answers = given_answers(observation_space, action_space, assume).with_normalizer(normalizer)
        allowed = given_code(code, python, requirements, code_in_checkpoint)
        model = load_model(self.saved, self.saved.policy_id(id), answers, allowed)
        for text in unused_answers([model]):
            warnings.warn(text, stacklevel=2)
        return model.built()


def given_answers(
    observation_space: object, action_space: object, assume: Mapping[str, str] | None = None, env: str | None = None
) -> Answers:
    observations = None if observation_space is None else as_space(observation_space)
    actions = None if action_space is None else as_space(action_space)
    return Answers(observations, actions, assume or {}, env=env)


def given_code(
    code: AnyPath | None, python: AnyPath | None, requirements: AnyPath | None, code_in_checkpoint: bool
) -> UserCode | None:
    if code is None and python is None and requirements is None and code_in_checkpoint is not True:
        return None
    auto = AutoPython(None if requirements is None else os.fspath(requirements))
    return UserCode.of(code, python, auto, code_in_checkpoint is True)  # the text "no" is true as well
