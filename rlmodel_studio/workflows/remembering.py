"""Loads models with what the user has said of them before, for a front end that stays open."""

from dataclasses import replace
from typing import Any

import numpy as np

from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.refusals import WrongAnswer
from rlmodel_studio.policy.stored import Checkpoint, StoredPolicy
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.rllib.experiments.trial_folders import trial_around
from rlmodel_studio.workflows.cataloguing import answers as memory
from rlmodel_studio.workflows.cataloguing.answers import CodeFile, Recalled
from rlmodel_studio.workflows.cataloguing.recording import noting
from rlmodel_studio.workflows.loading import model_as_answered, model_as_recalled
from rlmodel_studio.workflows.opening import AnyPath, open_checkpoint


class RememberingLoader:
    """The user's answers, and the policies that their code has built, which does not run again unasked.

    Any thread may load with it. What it has not been told itself, it asks of the library.
    """

    def __init__(self) -> None:
        self._answers: dict[tuple[str, str | None, str], Answers] = {}
        self._built: dict[tuple[str, str], Model] = {}  # By the checkpoint's path and the policy's id.
        self._recalled: dict[tuple[str, str], Recalled] = {}  # Likewise.

    def remember(self, model: Model) -> None:
        """Keeps the answers that a model was made with, for the other checkpoints of its experiment too."""
        self._answers[_scope(model.saved_checkpoint, model.stored.id)] = model.answers
        self._built.pop((model.checkpoint.path, model.stored.id), None)
        if model.policy and model.policy.reference:
            self._built[model.checkpoint.path, model.stored.id] = model

    def forget(self) -> None:
        """Drops the answers that it holds, so that the library is asked again."""
        self._answers.clear()

    def load(self, checkpoint: Checkpoint, policy_id: str) -> Model:
        built = self._built.get((checkpoint.path, policy_id))
        if built and _has_tensors_of(checkpoint.policies[policy_id], built.stored):
            return replace(model_as_answered(checkpoint, policy_id, built.answers), outcome=built.outcome)
        recalled = self._recalled[checkpoint.path, policy_id] = memory.recall(checkpoint, policy_id)
        answers = self._answers.get(_scope(checkpoint, policy_id)) if self._answers else None
        if answers is None and recalled.answers != Answers():
            return model_as_recalled(checkpoint, policy_id, recalled.answers)
        return model_as_answered(checkpoint, policy_id, answers or Answers())

    def last_code_file(self, model: Model) -> CodeFile | None:
        """The file that built this model before, as it was when the model was loaded."""
        recalled = self._recalled.get((model.checkpoint.path, model.stored.id))
        return recalled.code if recalled else None

    def last_environment(self, checkpoint: Checkpoint) -> dict[str, Any] | None:
        """The environment that was chosen for a checkpoint that has been loaded, wherever it lay then."""
        recalled = (self._recalled.get((checkpoint.path, policy_id)) for policy_id in checkpoint.policies)
        return next((each.environment for each in recalled if each and each.environment), None)

    def open(self, place: AnyPath | Source, preferred_id: str | None) -> Model:
        """The preferred policy of the checkpoint at a place, or its first if it has no such policy."""
        checkpoint = open_checkpoint(place)
        if preferred_id is None or preferred_id not in checkpoint.policies:
            preferred_id = next(iter(checkpoint.policies))
        return self.load(checkpoint, preferred_id)


def store_answers(model: Model) -> None:
    """Has the library remember a model's answers, unless they were refused."""
    if not isinstance(model.obstacle, WrongAnswer):
        memory.keep_answers(model)


def store_code_file(model: Model, file: str) -> None:
    with noting():
        memory.keep_code(model.saved_checkpoint, model.stored.id, UserCode.of(file, None))


def store_environment(checkpoint: Checkpoint, form: dict[str, Any]) -> None:
    for policy_id in checkpoint.policies:
        memory.keep(checkpoint, policy_id, "environment", form)


def _scope(checkpoint: Checkpoint, policy_id: str) -> tuple[str, str | None, str]:
    """What an answer holds for: one policy in one environment, throughout an experiment."""
    trial = trial_around(checkpoint.source)
    place = str(trial.parent) if trial and checkpoint.env else checkpoint.path
    return place, checkpoint.env, policy_id


def _has_tensors_of(stored: StoredPolicy, other: StoredPolicy) -> bool:
    return all(np.array_equal(tensor, stored.tensors.get(name, ())) for name, tensor in other.tensors.items())
