"""One policy of a checkpoint, as far as it can be understood: always its tensors, and its network if that is known."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.bindings import OWN_USES, Use
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.provenance import Choice
from rlmodel_studio.policy.refusals import ChoiceNeeded
from rlmodel_studio.policy.stored import Checkpoint, StoredPolicy
from rlmodel_studio.policy.tensor_names import side_uses


@dataclass(frozen=True, eq=False)
class Weight:
    """One stored tensor, with its place in the network where that is known."""

    name: str  # As stored.
    tensor: Array  # As stored.
    layer: Layer | None
    role: str | None
    use: Use

    @property
    def is_own(self) -> bool:
        """Whether it counts as a parameter, unlike a target network's copy or an optimizer's slot."""
        return self.use in OWN_USES

    @property
    def kind(self) -> str:
        """What the tensor is in its layer, such as `kernel` or `bias`."""
        return (self.role or self.name).replace(".", "/").rpartition("/")[2]


@dataclass(frozen=True, eq=False)
class Model:
    """A stored policy with the user's answers, and the policy that they give or the reason why they give none."""

    checkpoint: Checkpoint
    stored: StoredPolicy
    answers: Answers
    outcome: Policy | StudioError  # The policy, or why it cannot be rebuilt.
    as_saved: Checkpoint | None = field(default=None, kw_only=True)  # Before the answers completed it.
    given_title: str = field(default="", kw_only=True)

    @property
    def saved_checkpoint(self) -> Checkpoint:
        return self.as_saved or self.checkpoint

    @property
    def choices(self) -> tuple[Choice, ...]:
        return self.policy.provenance.choices if self.policy else ()

    @property
    def policy(self) -> Policy | None:
        return self.outcome if isinstance(self.outcome, Policy) else None

    @property
    def title(self) -> str:
        return self.given_title or self.checkpoint.source.name

    @property
    def obstacle(self) -> StudioError | None:
        """Why the policy cannot be run or exported yet, or at all."""
        if isinstance(self.outcome, StudioError):
            return self.outcome
        choices = self.outcome.provenance.open_choices
        return ChoiceNeeded(self.outcome.subject, choices[0]) if choices else None

    def built(self) -> Policy:
        """The policy, which may still have open choices. Raises the reason if there is none."""
        if isinstance(self.outcome, StudioError):
            raise self.outcome
        return self.outcome

    def runnable(self) -> Policy:
        """The policy. Raises its obstacle if it has one."""
        if obstacle := self.obstacle:
            raise obstacle
        return self.built()

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        return self.policy.layers if self.policy else self.stored.layers()

    @cached_property
    def weights(self) -> list[Weight]:
        """All stored tensors: the policy's own in the order of its layers, and then the others."""
        bindings = {binding.stored: binding for binding in self.policy.bindings} if self.policy else {}
        slots = [(key, layer) for layer in self.layers for key in layer.weights]  # Keys are roles, or else names.
        owners, places = dict(slots), {key: place for place, (key, _) in enumerate(slots)}
        not_its_own = side_uses(self.stored.tensors)
        weights = []
        for name, tensor in self.stored.tensors.items():
            role, use = (bindings[name].role, bindings[name].use) if bindings else (None, not_its_own.get(name, "live"))
            weights.append(Weight(name, tensor, owners.get(role or name) if use in OWN_USES else None, role, use))
        return sorted(weights, key=lambda weight: places[weight.role or weight.name] if weight.layer else math.inf)

    def filters(self, weight: Weight) -> Array | None:
        """A convolution's kernel as [out, in, height, width]."""
        if weight.tensor.ndim != 4 or not weight.tensor.size:
            return None
        return weight.tensor if self.stored.framework == "torch" else weight.tensor.transpose(3, 2, 0, 1)
