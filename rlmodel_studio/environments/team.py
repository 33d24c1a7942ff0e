"""The policies that play in an environment, and which agent each of them plays."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple, Protocol

from rlmodel_studio import remedies
from rlmodel_studio.environments.game import LONE_AGENT, Game
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.agent import Run
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.spaces.model import Space, unmasked
from rlmodel_studio.spaces.structure import structure


class Playable(Protocol):
    """A policy, or an export of one."""

    @property
    def subject(self) -> str: ...

    @property
    def observation_space(self) -> Space: ...

    @property
    def action_space(self) -> Space: ...

    @property
    def unproven(self) -> bool: ...

    def run(self, sample: bool, seed: int | None) -> Run: ...


Entry = Playable | StudioError  # A policy that cannot run is an error only once an agent needs it.


class Seat(NamedTuple):
    """The policy that plays one agent."""

    name: str
    policy: Playable
    is_guess: bool = False  # only their names say that they belong together


@dataclass(frozen=True)
class Team:
    """A checkpoint's policies, and any guests from other checkpoints."""

    policies: dict[str, Entry]  # by id
    lead: str | StudioError  # the one that is looked at and that plays a lone agent; or why there is none
    agents: dict[str, str] = field(default_factory=dict)  # the name of a policy or a guest, by agent or pattern
    guests: dict[str, Entry] = field(default_factory=dict)
    # By name and agent, where each agent of a policy has a filter or bounds of its own.
    variants: dict[tuple[str, str], Entry] = field(default_factory=dict)

    @classmethod
    def of(cls, policy: Policy) -> "Team":
        return cls({policy.id: policy}, policy.id)

    @property
    def lead_name(self) -> str:
        if isinstance(self.lead, StudioError):
            raise self.lead
        return self.lead

    @property
    def lead_policy(self) -> Policy:
        """The lead, or one of its variants, which have the same layers."""
        return self.lead_as(None)

    def lead_as(self, agent: str | None) -> Policy:
        """The lead as it plays this agent. Only a checkpoint's policy can be looked into."""
        policy = self.lead_playable(agent)
        assert isinstance(policy, Policy)
        return policy

    def lead_playable(self, agent: str | None = None) -> Playable:
        """The lead as it plays this agent, or any. It may be an export."""
        if agent is None:
            agent = next((each for name, each in self.variants if name == self.lead_name), LONE_AGENT)
        return self._playing(self.lead_name, agent)

    def seat(self, agent: str, game: Game) -> Seat:
        """An agent's policy, if its spaces fit the agent's."""
        if not game.about.has_agents:
            seat = self._lone_seat(game)
        else:
            name, is_guess = self._name_for(agent, game)
            seat = Seat(name, self._playing(name, agent), is_guess)
        _check_fit(game, agent, seat)
        return seat

    def require_patterns_used(self, agents: list[str], game: Game) -> None:
        """Refuses a result in which a policy that the user asked for never played, as after a typing error."""
        for pattern in self.agents:
            if not any(_matches(agent, pattern) for agent in agents):
                next_step = ("Correct it in ", remedies.AGENT, f". The agents were: {', '.join(agents)[:500]}.")
                raise StudioError(game.about.name, f"no agent of these episodes matches {pattern}", next_step)

    def _playing(self, name: str, agent: str) -> Playable:
        entry = self.variants.get((name, agent)) or (self.policies | self.guests)[name]
        if isinstance(entry, StudioError):
            raise entry
        return entry

    def _lone_seat(self, game: Game) -> Seat:
        if self.agents:
            cause = "it has one agent, so there are none to give policies to"
            raise StudioError(game.about.name, cause, ("Leave out ", remedies.AGENT, "."))
        return Seat(self.lead_name, self._playing(self.lead_name, LONE_AGENT))

    def _name_for(self, agent: str, game: Game) -> tuple[str, bool]:
        patterns = sorted(self.agents, key=lambda pattern: pattern != agent)  # an agent's own id goes first
        if chosen := next((self.agents[pattern] for pattern in patterns if _matches(agent, pattern)), None):
            return chosen, False
        mapped = game.policy_of(agent)
        if mapped in self.policies:
            return str(mapped), False
        if mapped is None and len(self.policies) == 1:
            return next(iter(self.policies)), False
        if mapped is None and agent in self.policies:
            return agent, True
        next_step = ("Say it with ", remedies.AGENT, f". The policies are: {', '.join(self.policies)}.")
        if mapped is None:
            cause = f"nothing says which policy plays the agent {agent}, and no policy_mapping_fn was found"
        else:
            cause = f"its mapping gives the agent {agent} the policy {mapped!r}, which the checkpoint lacks"
        raise StudioError(game.about.name, cause, next_step)


def _matches(agent: str, pattern: str) -> bool:
    return agent == pattern or fnmatchcase(agent, pattern)


def _check_fit(game: Game, agent: str, seat: Seat) -> None:
    taken = unmasked(seat.policy.observation_space), seat.policy.action_space
    for kind, given, wanted in zip(("observations", "actions"), game.spaces(agent), taken, strict=True):
        if given is None or structure(given) == structure(wanted):
            continue
        if agent == LONE_AGENT:
            cause = f"its {kind} have {structure(given)}, but the policy's have {structure(wanted)}"
            next_step = "Choose the environment that the policy trained on, with the same wrappers."
            raise StudioError(game.about.name, cause, next_step)
        cause = f"the {kind} of {agent} have {structure(given)}, but those of {seat.name} have {structure(wanted)}"
        raise StudioError(game.about.name, cause, ("Give this agent another policy with ", remedies.AGENT, "."))
