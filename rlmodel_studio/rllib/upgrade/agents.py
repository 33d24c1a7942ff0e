"""Which policy each agent uses. The old function was bytecode, so it is given again, or told from spaces and names."""

from collections.abc import Mapping
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.rllib.configs.literals import literal
from rlmodel_studio.spaces.model import Space

MAPPING_FILE = "upgraded_mapping"
_SOURCE = '''"""Which policy each agent uses. The old checkpoint held this only as bytecode."""

from fnmatch import fnmatchcase

AGENTS = {agents}  # by id, or by a pattern such as "red_*"
POLICIES = {policies}


def policy_mapping_fn(agent_id, episode=None, **kwargs):
    for pattern, policy in AGENTS.items():
        if str(agent_id) == pattern or fnmatchcase(str(agent_id), pattern):
            return policy
    alike = [policy for policy in POLICIES if policy == str(agent_id)]
    alike = alike or [policy for policy in POLICIES if policy in str(agent_id) or str(agent_id) in policy]
    if len(alike) != 1:
        raise KeyError(f"No policy is known for the agent {{agent_id!r}}: upgrade again with --agent AGENT=POLICY.")
    return alike[0]
'''


def agent_table(
    given: Mapping[str, str], agents: Mapping[Any, tuple[Space, Space]], policies: Mapping[str, Policy]
) -> dict[str, str]:
    """What the user gave, then each saved agent whose spaces fit one policy alone."""
    for agent, name in given.items():
        if name not in policies:
            raise StudioError(f"{agent}={name}", "there is no such policy", f"Choose one of: {', '.join(policies)}.")
    table = dict(given)
    for agent, spaces in agents.items():
        fitting = [name for name, p in policies.items() if (p.observation_space, p.action_space) == spaces]
        if len(fitting) == 1:
            table.setdefault(str(agent), fitting[0])
    return table or ({"*": next(iter(policies))} if len(policies) == 1 else {})


def mapping_source(table: Mapping[str, str], policies: list[str]) -> str:
    return _SOURCE.format(agents=literal(dict(table), "python"), policies=literal(policies, "python"))
