"""A policy: spaces, steps, a network, an action head, weights and provenance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Layer, Network
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.policy.actions import ActionHead, Part, distribution_parts
from rlmodel_studio.policy.agent import Agent
from rlmodel_studio.policy.bindings import Binding
from rlmodel_studio.policy.blueprint import ActionStep, Blueprint, ObservationStep, TraceOptions
from rlmodel_studio.policy.build import build
from rlmodel_studio.policy.filters import Normalize
from rlmodel_studio.policy.provenance import Provenance, subject
from rlmodel_studio.policy.refusals import ChoiceNeeded
from rlmodel_studio.policy.summary import summary_text
from rlmodel_studio.policy.traced_steps import Traced, TracedAction
from rlmodel_studio.spaces.model import Space


@dataclass(frozen=True)
class Reference:
    """An episode with the outputs that the user's own model or framework gave, laid out as in an export."""

    source: str  # whose outputs they are, for the verification report
    episode: dict[str, Array]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Policy:
    """A policy that can be shown, run and exported, whichever framework and release wrote it."""

    id: str
    blueprint: Blueprint
    network: Network  # deterministic, with every output
    weights: Mapping[str, Array]  # by role
    bindings: tuple[Binding, ...]
    provenance: Provenance
    idle_layers: tuple[Layer, ...] = ()  # known only by their tensors, as a critic that the network leaves out is
    reference: Reference | None = None

    def __repr__(self) -> str:
        return f"<Policy {self.id!r}: {self.provenance.algorithm}, {self.parameters:,} parameters>"

    @property
    def source(self) -> str:
        return self.provenance.source

    @property
    def release(self) -> str | None:
        return self.provenance.release

    @property
    def algorithm(self) -> str | None:
        return self.provenance.algorithm

    @property
    def subject(self) -> str:
        return subject(self.provenance.source, self.id)

    @property
    def observation_space(self) -> Space:
        return self.blueprint.observation_space

    @property
    def action_space(self) -> Space:
        return self.blueprint.env_action_space

    @property
    def head(self) -> ActionHead:
        return self.blueprint.head

    @property
    def can_sample(self) -> bool:
        return self.head.kind == "distribution" and not self.head.no_sampling_reason

    @property
    def distribution_parts(self) -> list[Part]:
        """Each action leaf's slice of the output `action_dist_inputs`."""
        return distribution_parts(self.blueprint.action_space, self.head)

    @property
    def assumptions(self) -> tuple[str, ...]:
        return self.provenance.assumptions

    @property
    def unproven(self) -> bool:
        """Whether it is a rebuild of a custom model without its code."""
        return self.provenance.unproven

    @property
    def is_from_code(self) -> bool:
        """Whether the user's code had to run to make it."""
        steps = (*self.blueprint.steps, *self.blueprint.action_steps)
        is_traced = self.reference is not None or self.provenance.ran_code
        return is_traced or any(isinstance(step, Traced | TracedAction) for step in steps)

    @property
    def layers(self) -> tuple[Layer, ...]:
        return (*self.network.layers, *self.idle_layers)

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    def summary(self) -> str:
        return summary_text(f"Policy: {self.id}", self.layers, self.provenance.choices)

    def agent(self, *, sample: bool = False, seed: int | None = None) -> Agent:
        """An agent that acts deterministically, unless told to `sample` from the policy's distribution."""
        return Agent(self.run(sample, seed), self.observation_space, self.action_space)

    def run(self, sample: bool, seed: int | None) -> NumpyRun:
        return NumpyRun(self.trace(TraceOptions(sample=sample)), self.weights, seed)

    def trace(self, options: TraceOptions) -> Network:
        """The network to run or export. It is refused while something that changes the action is unknown."""
        if open_choices := self.provenance.open_choices:
            raise ChoiceNeeded(self.subject, open_choices[0])
        if options.sample and not self.can_sample:
            cause = self.head.no_sampling_reason or (
                f"{self.provenance.algorithm} has no action distribution to sample from; it explores by adding noise"
            )
            raise StudioError(self.subject, cause, "Leave sampling off.")
        if options == TraceOptions():
            return self.network
        network, _ = build(self.blueprint, options, self.provenance.input_meaning)
        is_fed = any(name.startswith("prev_action") for name in network.inputs)
        if is_fed and self.blueprint.action_steps and not options.bare:
            cause = "it reads its previous action as it was before later steps changed it, and they cannot be undone"
            raise StudioError(self.subject, cause, "Let the policy remember its own action.")
        return network

    def with_step_before(self, step: ObservationStep, observation_space: Space) -> "Policy":
        """This policy behind a step that takes observations of `observation_space`, and gives those that it took."""
        steps = (step, *self.blueprint.steps)
        return self._rebuilt(replace(self.blueprint, observation_space=observation_space, steps=steps))

    def with_step_after(self, step: ActionStep) -> "Policy":
        """This policy with a step that changes its action last."""
        return self._rebuilt(replace(self.blueprint, action_steps=(*self.blueprint.action_steps, step)))

    def with_provenance(self, **changes: Any) -> "Policy":
        return replace(self, provenance=replace(self.provenance, **changes))

    def _rebuilt(self, blueprint: Blueprint) -> "Policy":
        network, _ = build(blueprint, TraceOptions(), self.provenance.input_meaning)
        # The reference episode is that of the policy as it was.
        return replace(self, blueprint=blueprint, network=network, reference=None)

    def require_finite(self, network: Network) -> None:
        """Raises StudioError if this network of the policy's reads a weight or a statistic that is NaN or infinite."""
        for role in (node.settings["role"] for node in network.nodes if node.op == "weight"):
            if not np.isfinite(self.weights[role]).all():
                stored = (binding.stored for binding in self.bindings if (binding.role, binding.use) == (role, "live"))
                cause = f"tensor {next(stored, role)} holds NaN or infinity, so training had diverged"
                raise StudioError(self.subject, cause, "Export an earlier checkpoint.")
        has_filter = any(layer.type == "MeanStdFilter" for layer in network.layers)
        if has_filter and not all(step.state.is_finite for step in self.blueprint.steps if isinstance(step, Normalize)):
            cause = "the statistics of its observation filter hold NaN or infinity, so the environment had given those"
            raise StudioError(self.subject, cause, "Export an earlier checkpoint.")
