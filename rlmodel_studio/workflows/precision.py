"""Rounds the kernels of the policies to be exported, and proves on episodes that they still act as they did."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.analysis import evaluation as scoring
from rlmodel_studio.analysis.behaviour import STEPS_EACH, compare_behaviour
from rlmodel_studio.analysis.evaluation import Evaluation
from rlmodel_studio.analysis.intervals import difference_interval
from rlmodel_studio.environments.choice import EnvChoice
from rlmodel_studio.environments.game import Environment, Game
from rlmodel_studio.environments.recordings import Arrays, Recording, read_recording, replay
from rlmodel_studio.environments.rollout import PlaysNobody, plays_nobody, run_episode
from rlmodel_studio.environments.team import Team
from rlmodel_studio.errors import StudioError, VerificationError
from rlmodel_studio.exports.precision.calibration import Rounding, calibrate, drawn_recording, steps_to_calibrate
from rlmodel_studio.exports.precision.proof import DEFAULT_GATE as DEFAULT_GATE
from rlmodel_studio.exports.precision.proof import Agreement, PairedReturns, Proof, return_scale
from rlmodel_studio.exports.precision.proof import Gate as Gate
from rlmodel_studio.exports.precision.writing import Smaller
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.jobs.job import Job, name_of
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.progress import Progress, no_progress, part_of
from rlmodel_studio.workflows.environment import environment_for, team_for
from rlmodel_studio.workflows.export import ExportOptions, Selection, preview
from rlmodel_studio.workflows.loading import LoadModel
from rlmodel_studio.workflows.opening import AnyPath, open_checkpoint
from rlmodel_studio.workflows.runners import JobRunner, results
from rlmodel_studio.workflows.wrappers import less_held

_EPISODES = (25, 50, 100, 200, 400)  # the next count is played only while a loss over the limit may be chance
_CALIBRATION_SEED = 1_000_000  # far from those that the gate plays
_MOST_EPISODES_WITHOUT = 20


@dataclass(frozen=True)
class Proving:
    """What the user asks of the proof: its limits, where its observations come from, and how many episodes."""

    gate: Gate = field(default_factory=Gate)
    env: EnvChoice = field(default_factory=EnvChoice)
    recording: AnyPath | None = None  # of observations, in place of an environment
    episodes: int | None = None
    load: LoadModel | None = None  # gives the policies of the other agents

    def __post_init__(self) -> None:
        if self.episodes is not None and self.episodes < 1:
            raise StudioError("episodes", f"it is {self.episodes}", "Give at least 1.")

    @property
    def needs_returns(self) -> bool:
        return self.gate.max_return_loss is not None or self.episodes is not None


@dataclass(frozen=True)
class Playground:
    """Who plays, and where."""

    team: Team
    environment: Environment
    is_required: bool  # the user asked for it, so it is an error if it does not run


def with_precision(
    selection: Selection,
    checkpoint: Checkpoint | None,
    options: ExportOptions,
    proving: Proving,
    runner: JobRunner,
    progress: Progress = no_progress,
) -> Selection:
    """The selection with each policy's small kernels. Raises VerificationError if one of them fails the gate."""
    if options.precision == "float32":
        if proving.gate != Gate() or proving.episodes or proving.recording or proving.env.agents:
            cause = "a gate, its episodes and its agents are for a smaller precision, and this export is in float32"
            raise StudioError("export", cause, "Ask for the precision float16 or int8, or leave them out.")
        return selection
    jobs = []
    for policy in selection.policies:
        policy.require_finite(preview(policy, options).network)  # every refusal comes before any slow work
        arguments = policy, options.precision, proving.gate, proving.episodes, _experience(policy, checkpoint, proving)
        jobs.append(Job(f"Round {policy.id} to {options.precision}", name_of(shrink), partial(tuple, arguments)))
    ids = [policy.id for policy in selection.policies]
    return replace(selection, smaller=dict(zip(ids, results(runner, jobs, progress), strict=True)))


def _experience(policy: Policy, checkpoint: Checkpoint | None, proving: Proving) -> Playground | Recording | str:
    """Where the observations come from, or else why no environment runs."""
    if proving.recording:
        if proving.needs_returns:
            next_step = ("Give the environment with ", remedies.ENV, " in its place, or gate on agreement alone.")
            raise StudioError(proving.recording, "a return cannot be measured on a recorded episode", next_step)
        return read_recording(LocalSource(proving.recording))
    is_required = proving.env.is_chosen or proving.needs_returns
    try:
        checkpoint = checkpoint or open_checkpoint(policy.source)
        model = Model(checkpoint, checkpoint.policies[checkpoint.policy_id(policy.id)], Answers(), policy)
        environment = less_held(environment_for(model, proving.env), policy.provenance.wrappers)
        return Playground(team_for(model, proving.env, environment, proving.load), environment, is_required)
    except StudioError as error:
        if is_required:
            raise
        return error.cause


def shrink(
    policy: Policy,
    precision: str,
    gate: Gate,
    episodes: int | None,
    experience: Playground | Recording | str,
    progress: Progress = no_progress,
) -> Smaller:
    """The job: it calibrates on some observations, and measures on others."""
    gate = gate.or_else(DEFAULT_GATE)
    progress(0, "Gathering observations")
    played: list[Recording] = []
    if isinstance(experience, Playground):
        try:
            with experience.environment.open() as game:
                played = _own_episodes(experience.team, game, steps_to_calibrate(policy))
        except StudioError as error:
            if experience.is_required and not (isinstance(error, PlaysNobody) and len(experience.team.policies) > 1):
                raise
            experience = error.cause

    if isinstance(experience, Playground):
        rounding = calibrate(experience.team.lead_policy, precision, played, part_of(progress, 0, 3))
        proof = _prove_by_playing(experience, rounding, precision, gate, episodes, progress)
    else:
        rounding, proof = _prove_on_recording(policy, experience, precision, gate, progress)
    if rounding.kept_layers:
        kept = f"Left in float32, since rounding would change them too much: {', '.join(rounding.kept_layers)}."
        proof = replace(proof, notes=(*proof.notes, kept))
    if proof.failures:
        wider = "float16" if precision == "int8" else "float32"
        ways = f"Use {wider}, or set another limit as docs/precision.md shows. Nothing was written."
        raise VerificationError(policy.subject, f"{precision} fails the gate: {'; '.join(proof.failures)}", ways)
    return Smaller(rounding, proof)


def _own_episodes(team: Team, game: Game, steps: int) -> list[Recording]:
    """What the lead's agents see in so many moves."""
    lives: dict[tuple[int, str], list[Arrays]] = {}

    def moves() -> Iterator[tuple[int, str, Arrays]]:
        for episode in range(steps * _MOST_EPISODES_WITHOUT):
            if episode == _MOST_EPISODES_WITHOUT and not lives:
                raise plays_nobody(team.lead_name, game)
            for step in run_episode(team, game, _CALIBRATION_SEED + episode):
                own = [agent for agent in step.moves if step.seats[agent].name == team.lead_name]
                yield from ((episode, agent, step.moves[agent].inputs) for agent in own)

    for episode, agent, inputs in islice(moves(), steps):
        lives.setdefault((episode, agent), []).append(inputs)
    return [{name: np.concatenate([each[name] for each in life]) for name in life[0]} for life in lives.values()]


def _prove_by_playing(
    playground: Playground, rounding: Rounding, precision: str, gate: Gate, episodes: int | None, progress: Progress
) -> Proof:
    team, environment, lead = playground.team, playground.environment, playground.team.lead_name

    def rounded(name: str, entry: object) -> Policy | None:
        return rounding.applied_to(entry) if name == lead and isinstance(entry, Policy) else None

    policies = {name: rounded(name, entry) or entry for name, entry in team.policies.items()}
    variants = {key: rounded(key[0], entry) or entry for key, entry in team.variants.items()}
    teams = team, replace(team, policies=policies, variants=variants)
    behaviour = compare_behaviour(*teams, environment, part_of(progress, 1, 3))
    agreement = Agreement(float(behaviour.agrees.mean()), len(behaviour.agrees), behaviour.source)

    parts: list[list[Evaluation]] = [[], []]
    done = 0
    for count in (episodes,) if episodes else _EPISODES:
        for side, each in enumerate(teams):
            report = part_of(progress, 4 + side, 6)
            parts[side].append(scoring.evaluate(each, environment, count - done, done, False, report))
        before, after = map(scoring.joined, parts)
        returns, done = paired_returns(returns_of(before, lead), after, lead), count
        if not returns.loss > (gate.max_return_loss or 0) or returns.is_clearly_worse:
            break
    return Proof(precision, gate, agreement, returns)


def _prove_on_recording(
    policy: Policy, experience: Recording | str, precision: str, gate: Gate, progress: Progress
) -> tuple[Rounding, Proof]:
    """The first part of the recording calibrates, and the rest is measured."""
    if isinstance(experience, str):
        first_part = steps_to_calibrate(policy)
        recording, source = drawn_recording(policy, first_part + STEPS_EACH, seed=0), "observations drawn at random"
        note = f"No environment ran ({experience}), so the return was not measured, nor any state that it visits."
    else:
        next(replay(policy, experience))  # it refuses a recording that does not fit
        recording = {
            name: experience[name] for name in experience if name.startswith("obs") or name in policy.network.inputs
        }
        first_part, source = len(next(iter(recording.values()))) // 2, "the second half of the recorded episode"
        note = "No environment ran, so the return was not measured."
        if not first_part:
            raise StudioError(policy.subject, "the recorded episode has only one step", "Record some hundreds.")
    start = {name: rows[:first_part] for name, rows in recording.items()}
    rounding = calibrate(policy, precision, [start], part_of(progress, 0, 2))
    teams = Team.of(policy), Team.of(rounding.applied_to(policy))
    agrees = compare_behaviour(*teams, recording, part_of(progress, 1, 2)).agrees[first_part:]
    return rounding, Proof(precision, gate, Agreement(float(agrees.mean()), len(agrees), source), None, (note,))


def returns_of(evaluation: Evaluation, policy_id: str) -> list[float]:
    """The returns of the policy's own agents. In the sum over all, a rival's gain would hide its loss."""
    return evaluation.policy_returns.get(policy_id, evaluation.returns)


def paired_returns(float32: list[float], evaluation: Evaluation, policy_id: str) -> PairedReturns:
    """The smaller policy's evaluation beside what float32 earned with the same seeds."""
    smaller = returns_of(evaluation, policy_id)
    scale, gain = return_scale(float32, smaller), difference_interval(float32, smaller)
    loss = float(np.mean(float32) - np.mean(smaller)) / scale
    interval = gain and (-gain[1] / scale, -gain[0] / scale)
    return PairedReturns(evaluation.env, evaluation.env_config, evaluation.seed, float32, smaller, loss, interval)
