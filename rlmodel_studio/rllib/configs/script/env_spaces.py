"""Follows a config's `env` to the environment that it stands for, and to that one's spaces."""

from dataclasses import replace

from rlmodel_studio.rllib.configs.families import Texts
from rlmodel_studio.rllib.configs.nodes import (
    Alternatives,
    Code,
    Config,
    ConfigTable,
    ConfigValue,
    EnvironmentFacts,
    Scalar,
    deep_copy,
)
from rlmodel_studio.rllib.configs.script.calls import ScriptReader
from rlmodel_studio.rllib.configs.script.environments import Environment
from rlmodel_studio.rllib.configs.script.spaces import dict_parts, space_text
from rlmodel_studio.rllib.configs.script.values import Arguments, Class, Function, Instance


def environment_facts(reader: ScriptReader, config: Config) -> EnvironmentFacts:
    env = _setting(config.table, "env", "0")
    if isinstance(env, Alternatives):
        return EnvironmentFacts()
    settings = _env_config(config.table)
    name = str(env.value) if isinstance(env, Scalar) else ""
    reader.steps = 0
    maker = reader.environments.get(name, env)
    if isinstance(maker, Class | Function):
        made = reader.apply(maker, Arguments.of(settings))
    elif name in reader.gym_environments or (":" in name and reader.own_module(name.partition(":")[0])):
        made = reader.make(name, Arguments(named=settings.live(), open=settings.open))
    else:
        return EnvironmentFacts(is_registered=name in reader.environments)
    facts = EnvironmentFacts(is_registered=True, maker=reader.environments.get(name))
    if isinstance(made, Environment):
        return replace(facts, spaces=made.spaces, agents=made.agents, is_atari=made.is_atari)
    spaces, agents = _own_spaces(reader, made) if isinstance(made, Instance) else (facts.spaces, {})
    return replace(facts, spaces=spaces, agents=agents)


def _setting(table: ConfigTable, key: str, position: str) -> ConfigValue | None:
    entries = [e for e in table.entries if e.key == key or (e.way, e.key) == ("environment", position)]
    return None if not entries else entries[-1].node if entries[-1].certain else ConfigValue()


def _env_config(table: ConfigTable) -> ConfigTable:
    given = _setting(table, "env_config", "1")
    return deep_copy(given) if isinstance(given, ConfigTable) else ConfigTable(open=table.open or given is not None)


def _own_spaces(reader: ScriptReader, env: Instance) -> tuple[Texts, dict[str, Texts]]:
    """The spaces of one of the project's classes: those of all agents, or else each agent's."""
    seen, acts = (reader.attribute(env, f"{kind}_space") for kind in ("observation", "action"))
    each = [dict_parts(reader.attribute(env, f"{kind}_spaces")) for kind in ("observation", "action")]
    if any("MultiAgent" in base.name for base in env.of.ancestors() if type(base) is Code):
        if None in each and (env.attributes.get("observation_spaces") or env.of.find("get_observation_space")):
            return (None, None), {}
        if None in each and (space_text(acts) or "Dict").startswith("Dict"):  # their keys may be the agents
            each = [dict_parts(seen), dict_parts(acts)]
            seen = acts = ConfigValue()
    observations, actions = each
    if observations and actions and observations.keys() == actions.keys():
        return (None, None), {agent: (space_text(observations[agent]), space_text(actions[agent])) for agent in actions}
    return (space_text(seen), space_text(acts)), {}
