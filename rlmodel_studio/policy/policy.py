"""A network with its weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Layer, Network
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.policy.agent import Agent
from rlmodel_studio.policy.build import build
from rlmodel_studio.policy.refusals import ChoiceNeeded
from rlmodel_studio.policy.summary import summary_text
from rlmodel_studio.rllib.architectures.spec import Custom, ModelSpec, Normalize, TraceOptions
from rlmodel_studio.rllib.loading.binding import Binding
from rlmodel_studio.spaces.model import Space


@dataclass(frozen=True)
class Reference:
    """An episode with the outputs that the user's own model or RLlib gave, laid out as in an export."""

    source: str  # whose outputs they are, for the verification report
    episode: dict[str, Array]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Policy:
    id: str
    source: str  # the checkpoint's path, for messages; it never goes into an export
    release: str | None
    algorithm: str | None
    spec: ModelSpec
    network: Network  # deterministic, with every output
    layers: tuple[Layer, ...]  # the network's, then any critic that is known only by its tensors
    weights: dict[str, Array]  # by role
    bindings: tuple[Binding, ...]
    reference: Reference | None = None

    def __repr__(self) -> str:
        return f"<Policy {self.id!r}: {self.algorithm}, {self.parameters:,} parameters>"

    @property
    def observation_space(self) -> Space:
        return self.spec.observation_space

    @property
    def action_space(self) -> Space:
        return self.spec.action_space

    @property
    def assumptions(self) -> tuple[str, ...]:
        return self.spec.assumptions

    @property
    def choice_keys(self) -> set[str]:
        """The keys of the choices that this policy depends on."""
        return {choice.key for choice in self.spec.choices}

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    def summary(self) -> str:
        return summary_text(f"Policy: {self.id}", self.layers, self.spec.choices)

    def agent(self, *, sample: bool = False, seed: int | None = None) -> Agent:
        """Acts deterministically, unless told to `sample` from the policy's distribution."""
        run = NumpyRun(self.trace(TraceOptions(sample=sample)), self.weights, seed)
        return Agent(run, self.observation_space, self.action_space)

    def trace(self, options: TraceOptions) -> Network:
        """The network to run or export. It is refused while something that changes the action is unknown."""
        if self.spec.open_choices:
            raise ChoiceNeeded(self.subject, self.spec.open_choices[0])
        if options.sample and self.spec.actions.kind != "distribution":
            cause = f"{self.algorithm} has no action distribution to sample from; it explores by adding noise"
            if isinstance(self.spec.architecture, Custom) and self.spec.architecture.family == "actor_critic":
                cause = "the model chooses its action in its own way, and only the deterministic action is traced"
            raise StudioError(self.subject, cause, "Leave sampling off.")
        return self.network if options == TraceOptions() else build(self.spec, options)[0]

    def require_finite(self, network: Network) -> None:
        """Raises StudioError if this network of the policy's reads a weight or a statistic that is NaN or infinite."""
        for role in (node.settings["role"] for node in network.nodes if node.op == "weight"):
            if not np.isfinite(self.weights[role]).all():
                stored = (binding.stored for binding in self.bindings if (binding.role, binding.use) == (role, "live"))
                cause = f"tensor {next(stored, role)} holds NaN or infinity, so training had diverged"
                raise StudioError(self.subject, cause, "Export an earlier checkpoint.")
        has_filter = any(layer.type == "MeanStdFilter" for layer in network.layers)
        if has_filter and not all(step.state.is_finite for step in self.spec.steps if isinstance(step, Normalize)):
            cause = "the statistics of its observation filter hold NaN or infinity, so the environment had given those"
            raise StudioError(self.subject, cause, "Export an earlier checkpoint.")

    @property
    def subject(self) -> str:
        return subject(self.source, self.id)


def unused_assumptions(assume: Mapping[str, str], policies: Sequence[Policy]) -> list[str]:
    """A warning for each answer that none of these policies asked for."""
    used = {key for policy in policies for key in policy.choice_keys}
    return [
        f"{key}={value} was assumed for nothing: the files settle that, or it does not apply here."
        for key, value in assume.items()
        if policies and key not in used
    ]


def subject(source: str, policy_id: str) -> str:
    return source if policy_id == "default_policy" else f"{source} (policy {policy_id})"
