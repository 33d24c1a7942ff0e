"""What can be found in a trial's log, and the words for it."""

from dataclasses import dataclass, field
from typing import Literal

from rlmodel_studio.rllib.experiments.metric_names import split_policy
from rlmodel_studio.rllib.experiments.saved import SavedCheckpoint

Kind = Literal[
    "failed",
    "not-finite",
    "return-collapse",
    "return-flat",
    "entropy-collapse",
    "kl-spike",
    "value-function",
    "q-values",
]
_TITLES: dict[Kind, str] = {
    "failed": "Crashed",
    "not-finite": "NaN or infinity",
    "return-collapse": "Return collapsed",
    "return-flat": "Return never rose",
    "entropy-collapse": "Entropy collapsed",
    "kl-spike": "KL spiked",
    "value-function": "Value function explains nothing",
    "q-values": "Q-values diverged",
}
_USUAL_CAUSES: dict[Kind, str] = {
    "failed": "Most errors come from the environment's code, from a lack of memory, or from NaN in the network.",
    "not-finite": "The usual causes are a NaN or infinite reward or observation, or too high a learning rate with no "
    "gradient clipping.",
    "return-collapse": "The usual causes are too large an update, from a high learning rate or many epochs, or a "
    "change in the environment or its opponents.",
    "return-flat": "The usual causes are a learning rate far too high or too low, observations or rewards that tell "
    "nothing of the task, or too little exploration. A hard task may only need more time.",
    "entropy-collapse": "The policy has stopped exploring. The usual causes are too high a learning rate, or too low "
    "an entropy_coeff.",
    "kl-spike": "One update changed the policy far too much. The usual causes are a high learning rate, many epochs "
    "over a small batch, or too wide a clip_param.",
    "value-function": "The usual causes are returns so large that vf_clip_param cuts off the critic's gradient, too "
    "low a vf_loss_coeff, or observations that tell nothing of the return.",
    "q-values": "The usual causes are a gamma of 1 or more, too high a learning rate, or a target network that is "
    "updated too often.",
}


@dataclass(frozen=True)
class Finding:
    """One thing that went wrong in a trial."""

    kind: Kind
    seen: str
    metric: str  # The curve that shows it; empty for a crash.
    iteration: int | None  # Where it began, unless it was so from the start.
    last_good: SavedCheckpoint | None

    @property
    def title(self) -> str:
        policy = split_policy(self.metric)[1]
        return f"{_TITLES[self.kind]} ({policy})" if policy else _TITLES[self.kind]

    @property
    def usual_cause(self) -> str:
        return _USUAL_CAUSES[self.kind]

    @property
    def way_back(self) -> str:
        if self.last_good is None:
            return "It has no good checkpoint to go back to."
        return f"The last good checkpoint is {self.last_good.source.name}, of iteration {self.last_good.iteration:,}."

    @property
    def message(self) -> str:
        return f"{self.seen} {self.usual_cause} {self.way_back}"


@dataclass
class Diagnosis:
    """What a trial's log shows, what it was searched for in vain, and what could not be judged."""

    findings: list[Finding] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)  # Each with its reason.
    remarks: list[str] = field(default_factory=list)  # What is odd, but does no harm that the log shows.
