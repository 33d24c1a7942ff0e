"""Loads models with what the user has said of them before, for a front end that stays open."""

from dataclasses import replace

import numpy as np

from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.stored import Checkpoint, StoredPolicy
from rlmodel_studio.rllib.experiments.trial_folders import trial_around
from rlmodel_studio.workflows.loading import load_model
from rlmodel_studio.workflows.opening import AnyPath, open_checkpoint


class RememberingLoader:
    """The user's answers, and the policies that their code has built, which does not run again unasked.

    Any thread may load with it.
    """

    def __init__(self) -> None:
        self._answers: dict[tuple[str, str | None, str], Answers] = {}
        self._built: dict[tuple[str, str], Model] = {}  # By the checkpoint's path and the policy's id.

    def remember(self, model: Model) -> None:
        """Keeps the answers that a model was made with, for the other checkpoints of its experiment too."""
        self._answers[_scope(model.saved_checkpoint, model.stored.id)] = model.answers
        self._built.pop((model.checkpoint.path, model.stored.id), None)
        if model.policy and model.policy.reference:
            self._built[model.checkpoint.path, model.stored.id] = model

    def load(self, checkpoint: Checkpoint, policy_id: str) -> Model:
        built = self._built.get((checkpoint.path, policy_id))
        if built and _has_tensors_of(checkpoint.policies[policy_id], built.stored):
            return replace(load_model(checkpoint, policy_id, built.answers), outcome=built.outcome)
        answers = self._answers.get(_scope(checkpoint, policy_id)) if self._answers else None
        return load_model(checkpoint, policy_id, answers)

    def open(self, place: AnyPath | Source, preferred_id: str | None) -> Model:
        """The preferred policy of the checkpoint at a place, or its first if it has no such policy."""
        checkpoint = open_checkpoint(place)
        if preferred_id is None or preferred_id not in checkpoint.policies:
            preferred_id = next(iter(checkpoint.policies))
        return self.load(checkpoint, preferred_id)


def _scope(checkpoint: Checkpoint, policy_id: str) -> tuple[str, str | None, str]:
    """What an answer holds for: one policy in one environment, throughout an experiment."""
    trial = trial_around(checkpoint.source)
    place = str(trial.parent) if trial and checkpoint.env else checkpoint.path
    return place, checkpoint.env, policy_id


def _has_tensors_of(stored: StoredPolicy, other: StoredPolicy) -> bool:
    return all(np.array_equal(tensor, stored.tensors.get(name, ())) for name, tensor in other.tensors.items())
