"""Plays episodes: each agent of an environment with its policy, and with a memory of its own."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.environments.game import LONE_AGENT, Game
from rlmodel_studio.environments.recordings import Arrays, Recording
from rlmodel_studio.environments.team import Playable, Seat, Team
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.policy.agent import Agent, Run
from rlmodel_studio.spaces.model import ACTION_MASK, OBSERVATION, Masked

MAX_EPISODE_STEPS = 30_000  # Some environments never end an episode.
SAMPLING_SEEDS = 2**32  # With the environment's own seed, both would draw the same numbers.
_MOST_EPISODES_WITHOUT = 20  # A mapping may leave a policy out of some episodes.


class PlaysNobody(StudioError):
    """The policy that is looked at is given no agent, as an old opponent in a league may be."""


class Move(NamedTuple):
    """One agent's action, with its policy's inputs and outputs, each for a batch of one."""

    action: Any
    inputs: Arrays
    outputs: Arrays


@dataclass(frozen=True)
class Step:
    """The moves of the agents whose turn it was, and what the environment made of them."""

    moves: dict[str, Move]
    rewards: dict[str, float]  # by agent; one may be rewarded out of turn
    seats: Mapping[str, Seat]  # of every agent so far
    left: list[str]
    frame: Array | None  # What the environment looked like when the agents chose.
    is_last: bool  # The environment ended the episode.

    @property
    def reward(self) -> float:
        return sum(self.rewards.values(), 0.0)


class _RememberingRun:
    """A run that keeps its last inputs and outputs."""

    def __init__(self, run: Run) -> None:
        self._run, self.network = run, run.network

    def __call__(self, inputs: Mapping[str, Array]) -> Arrays:
        self.inputs, self.outputs = dict(inputs), self._run(inputs)
        return self.outputs


class _Player:
    """One agent in one episode."""

    def __init__(self, agent: str, seat: Seat, sample: bool, seed: int) -> None:
        self._id, self._seat, policy = agent, seat, seat.policy
        self._run = _RememberingRun(policy.run(sample, seed))
        self._agent = Agent(self._run, policy.observation_space, policy.action_space)
        self.earned = 0.0  # since its last move

    def forget(self) -> None:
        self._agent.reset()

    def move(self, observation: Any, game: Game) -> Move:
        if isinstance(self._seat.policy.observation_space, Masked):
            observation = {OBSERVATION: observation, ACTION_MASK: _mask_of(game)}
        try:
            action = self._agent.act(observation, self.earned)
        except StudioError as error:
            if self._id == LONE_AGENT:
                raise
            subject = f"{error.subject} of the agent {self._id}, played by {self._seat.name}"
            raise StudioError(subject, error.cause, error.advice) from error
        self.earned = 0.0
        require_finite(self._run.outputs, self._seat.policy)
        # Copied, because an environment may write its next observation into the same array.
        inputs = {name: value.copy() for name, value in self._run.inputs.items() if not name.startswith("state_in_")}
        return Move(action, inputs, self._run.outputs)


def _mask_of(game: Game) -> Array:
    mask = None if game.about.has_agents else game.action_mask()
    if mask is None:
        next_step = ("Give the file that makes it as in training, with ", remedies.ENV, ".")
        raise StudioError(game.about.name, "the policy takes a mask, and it has no method action_masks()", next_step)
    return mask.ravel()


def require_finite(outputs: Arrays, policy: Playable) -> None:
    """The argmax of NaN is a valid action, and must not be played."""
    if not np.isfinite(outputs.get("action_dist_inputs", 0)).all():
        raise StudioError(policy.subject, "the policy's output is NaN or infinite", "Look at its weights' health.")


def run_episode(team: Team, game: Game, seed: int, sampling: Collection[str] | bool = False) -> Iterator[Step]:
    """The steps of one episode, in which all policies sample, or none, or those with these names.

    The seed fixes the environment and the sampling. The episode is cut at MAX_EPISODE_STEPS.
    """
    seats: dict[str, Seat] = {}
    players: dict[str, _Player] = {}

    def player(agent: str) -> _Player:
        if agent not in players:
            seat = seats[agent] = team.seat(agent, game)
            sample = sampling if isinstance(sampling, bool) else seat.name in sampling
            players[agent] = _Player(agent, seat, sample, seed + SAMPLING_SEEDS * len(seats))
        return players[agent]

    if not game.about.has_agents:
        player(LONE_AGENT)  # Spaces that do not fit are the clearer error.
    turn = game.reset(seed)
    for _ in range(MAX_EPISODE_STEPS):
        frame = game.frame()
        # Sorted, because an environment may list its agents in the order of a set.
        moves = {agent: player(agent).move(turn.observations[agent], game) for agent in sorted(turn.observations)}
        turn = game.step({agent: moves[agent].action for agent in turn.observations})
        for agent in sorted(turn.rewards):
            player(agent).earned += turn.rewards[agent]
        for agent in players.keys() & turn.left:
            players[agent].forget()
        yield Step(moves, turn.rewards, seats, turn.left, frame, turn.is_last)
        if turn.is_last:
            return


def record(team: Team, game: Game, steps: int, sample: bool = False) -> Iterator[tuple[str, Recording]]:
    """What each agent of the lead policy saw, in episodes with the seeds 0, 1, 2 and so on, for this many moves."""
    lead, wanted = team.lead_name, steps
    for seed in range(wanted * _MOST_EPISODES_WITHOUT):
        lives: dict[str, list[Arrays]] = {}
        for step in run_episode(team, game, seed, [lead] if sample else []):
            for agent, move in step.moves.items():
                if step.seats[agent].name == lead and steps > 0:
                    lives.setdefault(agent, []).append(move.inputs)
                    steps -= 1
            yield from ((agent, _joined(lives.pop(agent))) for agent in step.left if agent in lives)
            if steps == 0:
                break
        yield from ((agent, _joined(inputs)) for agent, inputs in lives.items())
        if steps == 0:
            return
        if steps == wanted and seed + 1 == _MOST_EPISODES_WITHOUT:
            break
    if steps == wanted:
        raise plays_nobody(lead, game)


def plays_nobody(name: str, game: Game) -> PlaysNobody:
    return PlaysNobody(game.about.name, f"no agent is played by {name}", ("Give it one with ", remedies.AGENT, "."))


def _joined(inputs: list[Arrays]) -> Recording:
    return {name: np.concatenate([each[name] for each in inputs]) for name in inputs[0]}
