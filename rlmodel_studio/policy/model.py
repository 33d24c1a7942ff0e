"""One policy of a checkpoint, as far as it can be understood: always its tensors, and its network if that is known."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import cast

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.refusals import Choice, ChoiceNeeded
from rlmodel_studio.policy.summary import layers_from_names
from rlmodel_studio.rllib.checkpoints.model import Checkpoint, StoredPolicy
from rlmodel_studio.rllib.loading.binding import Use, side_uses
from rlmodel_studio.rllib.loading.load import load_policy

Progress = Callable[[float, str], object]


def no_progress(fraction: float, message: str) -> None:
    pass


@dataclass(frozen=True, eq=False)
class Weight:
    name: str  # As stored.
    tensor: Array  # As stored.
    layer: Layer | None
    role: str | None
    use: Use

    @property
    def is_own(self) -> bool:
        """Whether it counts as a parameter, unlike a target network's copy or an optimizer's slot."""
        return self.use in ("live", "unused")

    @property
    def kind(self) -> str:
        """Such as `kernel` or `bias`."""
        return (self.role or self.name).replace(".", "/").rpartition("/")[2]


@dataclass(frozen=True, eq=False)
class Model:
    checkpoint: Checkpoint
    stored: StoredPolicy
    answers: Answers
    outcome: Policy | StudioError  # The policy, or why it cannot be rebuilt.
    as_saved: Checkpoint | None = field(default=None, kw_only=True)  # Before the answers completed it.

    @classmethod
    def of(cls, checkpoint: Checkpoint, policy_id: str, answers: Answers | None = None) -> "Model":
        answers, completed = answers or Answers(), checkpoint
        outcome: Policy | StudioError
        try:
            completed = answers.completed(checkpoint)
            spaces = answers.observation_space, answers.action_space
            outcome = load_policy(completed.policies[policy_id], checkpoint.path, *spaces, answers.assume)
        except StudioError as error:
            outcome = error
        return cls(completed, completed.policies[policy_id], answers, outcome, as_saved=checkpoint)

    @property
    def saved_checkpoint(self) -> Checkpoint:
        return self.as_saved or self.checkpoint

    @property
    def choices(self) -> tuple[Choice, ...]:
        return self.policy.spec.choices if self.policy else ()

    def answered(self, answers: Answers) -> "Model":
        """With other answers. A policy that the user's code built is kept if they only confirm how it was built."""
        policy = self.policy
        if policy and policy.reference and replace(answers, assume={}) == replace(self.answers, assume={}):
            built = {choice.key: choice.taken or next(iter(choice.options)) for choice in policy.spec.choices}
            if self.answers.assume.items() <= answers.assume.items() <= built.items():
                choices = tuple(replace(c, taken=answers.assume.get(c.key, c.taken)) for c in policy.spec.choices)
                return replace(
                    self, answers=answers, outcome=replace(policy, spec=replace(policy.spec, choices=choices))
                )
        return Model.of(self.saved_checkpoint, self.stored.id, answers)

    @property
    def policy(self) -> Policy | None:
        return self.outcome if isinstance(self.outcome, Policy) else None

    @property
    def title(self) -> str:
        """The checkpoint's folder and the one above it."""
        parts = PurePath(self.checkpoint.path).parts
        is_file_in_folder = len(parts) > 1 and parts[-2].startswith("checkpoint_")
        return "/".join(parts[-3:-1] if is_file_in_folder else parts[-2:])

    @property
    def obstacle(self) -> StudioError | None:
        """Why the policy cannot be run or exported yet, or at all."""
        if isinstance(self.outcome, StudioError):
            return self.outcome
        choices = self.outcome.spec.open_choices
        return ChoiceNeeded(self.outcome.subject, choices[0]) if choices else None

    def runnable(self) -> Policy:
        if obstacle := self.obstacle:
            raise obstacle
        return cast(Policy, self.outcome)

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        return self.policy.layers if self.policy else layers_from_names(self.stored.tensors)

    @cached_property
    def weights(self) -> list[Weight]:
        """The policy's own in the order of its layers, and then the others."""
        bindings = {binding.stored: binding for binding in self.policy.bindings} if self.policy else {}
        slots = [(key, layer) for layer in self.layers for key in layer.weights]  # Keys are roles, or else names.
        owners, places = dict(slots), {key: place for place, (key, _) in enumerate(slots)}
        not_its_own = side_uses(self.stored.tensors)
        weights = []
        for name, tensor in self.stored.tensors.items():
            role, use = (bindings[name].role, bindings[name].use) if bindings else (None, not_its_own.get(name, "live"))
            weights.append(
                Weight(name, tensor, owners.get(role or name) if use in ("live", "unused") else None, role, use)
            )
        return sorted(weights, key=lambda weight: places[weight.role or weight.name] if weight.layer else math.inf)

    def filters(self, weight: Weight) -> Array | None:
        """A convolution's kernel as [out, in, height, width]."""
        if weight.tensor.ndim != 4 or not weight.tensor.size:
            return None
        return weight.tensor if self.stored.framework == "torch" else weight.tensor.transpose(3, 2, 0, 1)
