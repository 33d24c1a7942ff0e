"""What was measured of a smaller export, and the gate that it must pass."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError


@dataclass(frozen=True)
class Gate:
    """The limits that a smaller export must keep to. One that is None is not asked for."""

    min_agreement: float | None = None  # the share of steps with float32's action
    max_return_loss: float | None = None  # as a share of float32's return

    def __post_init__(self) -> None:
        for name, share in asdict(self).items():
            if share is not None and not (isinstance(share, int | float) and 0 <= share <= 1):
                raise StudioError(name, f"it is {share!r}", "Give a share from 0 to 1, such as 0.01 for 1%.")

    def or_else(self, other: "Gate") -> "Gate":
        """These limits, and the other's where one is not asked for."""
        return Gate(
            other.min_agreement if self.min_agreement is None else self.min_agreement,
            other.max_return_loss if self.max_return_loss is None else self.max_return_loss,
        )


DEFAULT_GATE = Gate(min_agreement=0.95, max_return_loss=0.01)


@dataclass(frozen=True)
class Agreement:
    """How often an export takes the action that it should."""

    share: float
    steps: int
    source: str  # of the observations

    def __str__(self) -> str:
        return f"Action agreement: {self.share:.2%}, over {self.steps:,} steps of {self.source}."


@dataclass(frozen=True)
class PairedReturns:
    """The returns of the policy and of the smaller one, in episodes with the same seeds and deterministic actions."""

    env: str
    env_config: dict[str, Any]
    seed: int  # of the first episode
    float32: list[float]
    smaller: list[float]
    loss: float  # as a share of float32's return; a gain is negative
    interval: tuple[float, float] | None  # the 95% interval of that

    @property
    def is_clearly_worse(self) -> bool:
        return self.interval is not None and self.interval[0] > 0

    def __str__(self) -> str:
        change = f"a {'loss' if self.loss > 0 else 'gain'} of {abs(self.loss):.2%}" if self.loss else "no loss"
        interval = " (95% interval of the loss: {:.2%} to {:.2%})".format(*self.interval) if self.interval else ""
        return (
            f"Mean return: {np.mean(self.smaller):.5g} against float32's {np.mean(self.float32):.5g}, {change}"
            f"{interval}, over {len(self.float32)} paired episodes of {self.env}."
        )


def return_scale(float32: Sequence[float], smaller: Sequence[float]) -> float:
    """What a loss is a share of: the mean size of the returns, since their mean may be near 0."""
    return float(np.abs(float32).mean() or np.abs(smaller).mean() or 1)


@dataclass(frozen=True)
class Proof:
    """How a smaller export compares with the policy in float32."""

    precision: str
    gate: Gate
    agreement: Agreement
    returns: PairedReturns | None
    notes: tuple[str, ...] = ()
    size: int = 0  # bytes of the model's file, or of flash for C
    float32_size: int = 0

    @property
    def failures(self) -> list[str]:
        """The limits that are not met. A figure that is NaN meets none."""
        failures, least, most = [], self.gate.min_agreement, self.gate.max_return_loss
        if least is not None and not self.agreement.share >= least:
            over = f"over {self.agreement.steps:,} steps of {self.agreement.source}"
            failures.append(
                f"the action agreement is {self.agreement.share:.2%} {over}, and must be at least {least:.2%}"
            )
        if most is not None and (returns := self.returns) and not returns.loss <= most:
            doubt = "" if returns.is_clearly_worse or math.isnan(returns.loss) else ", though chance could explain that"
            lost = f"{returns.loss:.2%} of the return is lost over {len(returns.float32)} episodes{doubt}"
            failures.append(f"{lost}, and the limit is {most:.2%}")
        return failures

    def __str__(self) -> str:
        lines = []
        if self.size:
            sizes = f"{self.size / 1024:,.1f} KiB against float32's {self.float32_size / 1024:,.1f} KiB"
            lines.append(f"In {self.precision}: {sizes}, {self.float32_size / self.size:.2f} times smaller.")
        lines += [str(self.agreement), *([str(self.returns)] if self.returns else [])]
        limits = [] if self.gate.min_agreement is None else [f"agreement of at least {self.gate.min_agreement:.2%}"]
        if self.returns and self.gate.max_return_loss is not None:
            limits.append(f"at most {self.gate.max_return_loss:.2%} of return lost")
        return "\n".join([*lines, f"Passes the gate: {' and '.join(limits)}.", *self.notes])

    @classmethod
    def from_data(cls, data: Any) -> "Proof":
        """The proof that a manifest holds, as `asdict` gave it."""
        try:
            agreed, played, returns = data["agreement"], data["returns"], None
            if played:
                float32, smaller = ([float(each) for each in played[side]] for side in ("float32", "smaller"))
                interval = played["interval"] and (float(played["interval"][0]), float(played["interval"][1]))
                where = str(played["env"]), dict(played["env_config"]), int(played["seed"])
                returns = PairedReturns(*where, float32, smaller, float(played["loss"]), interval)
            agreement = Agreement(float(agreed["share"]), int(agreed["steps"]), str(agreed["source"]))
            notes, sizes = tuple(map(str, data["notes"])), (int(data["size"]), int(data["float32_size"]))
            gate = Gate(data["gate"]["min_agreement"], data["gate"]["max_return_loss"])
            return cls(str(data["precision"]), gate, agreement, returns, notes, *sizes)
        except (LookupError, TypeError, ValueError, OverflowError, StudioError) as error:
            raise StudioError(
                "manifest.json", "its entry `precision` is damaged", "Export the policy again."
            ) from error
