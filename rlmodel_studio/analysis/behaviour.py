"""How differently two policies act on the same observations, and the thresholds that make that a release gate."""

from dataclasses import dataclass

import numpy as np

from rlmodel_studio.analysis.play import log_probabilities
from rlmodel_studio.environments.choice import config_text
from rlmodel_studio.environments.game import LONE_AGENT, Environment
from rlmodel_studio.environments.recordings import Arrays, Recording, replayed_outputs
from rlmodel_studio.environments.rollout import record
from rlmodel_studio.environments.team import Playable, Team
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.policy.actions import is_bounded
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.provenance import UNPROVEN
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.spaces.model import Box
from rlmodel_studio.spaces.structure import named_leaves, structure

STEPS_EACH = 1000
ACTION_TOLERANCE = 0.01  # Of a continuous action's range, or of 1 where it has no bounds.


@dataclass(frozen=True)
class Behaviour:
    """How two policies differ at each step. A measure that they do not both have is None."""

    source: str  # Where the observations came from.
    agrees: Array
    kl: Array | None  # From the old distribution to the new, in nats.
    value_drift: Array | None  # The new value less the old.
    unproven: tuple[str, ...] = ()  # Which of "old" and "new" is a rebuild of a custom model without its code.
    notes: tuple[str, ...] = ()  # About the environment.

    def measures(self) -> dict[str, float | None]:
        """The means, which thresholds apply to."""
        return {
            "agreement": float(self.agrees.mean()),
            "kl": None if self.kl is None else float(self.kl.mean()),
            "value_drift": None if self.value_drift is None else float(np.abs(self.value_drift).mean()),
        }

    def __str__(self) -> str:
        lines = [f"Over {len(self.agrees):,} steps of {self.source}:", f"Action agreement: {self.agrees.mean():.2%}"]
        for name, values in (("KL from old to new", self.kl), ("Value drift", self.value_drift)):
            found = (
                "not comparable"
                if values is None
                else f"mean {abs(values).mean():.4g}, largest {abs(values).max():.4g}"
            )
            lines.append(f"{name}: {found}")
        lines += [f"The {side} policy is unproven: {UNPROVEN}." for side in self.unproven]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


@dataclass(frozen=True)
class Thresholds:
    """The limits of a release gate. Each may be left unset."""

    min_agreement: float | None = None
    max_kl: float | None = None
    max_value_drift: float | None = None

    def failures(self, behaviour: Behaviour) -> list[str]:
        """A measure that is NaN fails. A threshold on one that the policies do not have is an error."""
        found, failures = behaviour.measures(), []
        for name, value, limit, sign in (
            ("action agreement", found["agreement"], self.min_agreement, -1),
            ("mean KL", found["kl"], self.max_kl, 1),
            ("mean value drift", found["value_drift"], self.max_value_drift, 1),
        ):
            if limit is None:
                continue
            if value is None:
                raise StudioError(
                    name, "these two policies have no such measure in common", "Gate on action agreement."
                )
            if not sign * value <= sign * limit:
                failures.append(
                    f"The {name} is {value:.4g}, and must be at {'most' if sign > 0 else 'least'} {limit:g}."
                )
        return failures


def require_same_spaces(old: Playable, new: Playable) -> None:
    for kind in ("observation_space", "action_space"):
        ours, theirs = (structure(getattr(policy, kind)) for policy in (old, new))
        if ours != theirs:
            cause = f"its {kind.replace('_', ' ')} has {theirs}, but the other policy's has {ours}"
            raise StudioError(new.subject, cause, "Behaviour can be compared only on one environment.")


def compare_behaviour(
    old_team: Team, new_team: Team, experience: Environment | Recording, progress: Progress = no_progress
) -> Behaviour:
    """How differently two policies act on the same observations.

    In an environment each policy drives half of the steps, so that the states that only one reaches count too.
    """
    old, new = old_team.lead_playable(), new_team.lead_playable()
    require_same_spaces(old, new)
    notes: tuple[str, ...] = ()
    if isinstance(experience, dict):
        recordings, source = [(LONE_AGENT, experience)], "the recorded episode"
    else:
        recordings = []
        for index, team in enumerate((old_team, new_team)):
            progress(index / 4, f"Running the {('old', 'new')[index]} policy")
            with experience.open() as game:
                recordings += record(team, game, STEPS_EACH)
        config = f" ({config_text(game.about.config)})" if game.about.config else ""
        source, notes = f"rollouts of both in {game.about.name}{config}", game.about.notes
    progress(0.5, "Comparing their answers")
    before, after = _answers(old_team, recordings), _answers(new_team, recordings)
    drift = None
    if "value" in before and "value" in after:
        drift = after["value"] - before["value"]
    elif "q_values" in before and "q_values" in after:
        drift = after["q_values"].max(-1) - before["q_values"].max(-1)
    unproven = tuple(side for side, policy in (("old", old), ("new", new)) if policy.unproven)
    # An export does not say which distribution its outputs stand for.
    kl = _kl(old, new, before, after) if isinstance(old, Policy) and isinstance(new, Policy) else None
    return Behaviour(source, agreement_by_step(old, before, after), kl, drift, unproven, notes)


def _answers(team: Team, recordings: list[tuple[str, Recording]]) -> Arrays:
    replays = (replayed_outputs(team.lead_playable(agent), recording) for agent, recording in recordings)
    stretches = [
        {name: rows for name, rows in outputs.items() if not name.startswith("state_out_")}
        for each in replays
        for outputs in each
    ]
    return {name: np.concatenate([outputs[name] for outputs in stretches]) for name in stretches[0]}


def agreement_by_step(old: Playable, before: Arrays, after: Arrays) -> Array:
    """Whether both sets of outputs have the same action, for each step."""
    # The argmax of NaN is a valid action, and must not pass for agreement.
    agrees = np.ones(len(next(iter(before.values()))), bool)
    for outputs in (before, after):
        agrees &= np.isfinite(outputs.get("action_dist_inputs", [0])).all(-1)
    for leaf in named_leaves("action", old.action_space):
        tolerance: float | Array = 0.0
        if isinstance(space := leaf.space, Box) and space.dtype.kind == "f":
            tolerance = ACTION_TOLERANCE * (space.high.astype(np.float64) - space.low if is_bounded(space) else 1)
        agrees &= (np.abs(after[leaf.name] - before[leaf.name]) <= tolerance).reshape(len(agrees), -1).all(-1)
    return np.asarray(agrees)


def _kl(old: Policy, new: Policy, before: Arrays, after: Arrays) -> Array | None:
    first, second = old.head, new.head
    parts = old.distribution_parts
    # Gaussians that are squashed or scaled differently do not measure the same thing.
    is_scaled_alike = old.action_space == new.action_space and (first.squash_sample, "unsquash" in first.finish) == (
        second.squash_sample,
        "unsquash" in second.finish,
    )
    if {first.kind, second.kind} != {"distribution"} or not (is_scaled_alike or all(part.categories for part in parts)):
        return None
    if {first.box_distribution, second.box_distribution} != {"gaussian"}:
        return None
    total = np.zeros(len(before["action_dist_inputs"]))
    for part in parts:
        p, q = (each["action_dist_inputs"][:, part.start : part.stop].astype(np.float64) for each in (before, after))
        if part.categories:
            ends = np.cumsum(part.categories)[:-1]
            for log_p, log_q in zip(*(map(log_probabilities, np.split(x, ends, -1)) for x in (p, q)), strict=True):
                total += (np.exp(log_p) * (log_p - log_q)).sum(-1)
        else:
            (mean_p, log_p), (mean_q, log_q) = np.split(p, 2, -1), np.split(q, 2, -1)
            log_p = log_p.clip(*first.log_std_range or (-np.inf, np.inf))
            log_q = log_q.clip(*second.log_std_range or (-np.inf, np.inf))
            total += (log_q - log_p + (np.exp(2 * log_p) + (mean_p - mean_q) ** 2) / (2 * np.exp(2 * log_q)) - 0.5).sum(
                -1
            )
    return total
