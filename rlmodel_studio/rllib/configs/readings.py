"""The ways in which a script can be read, where arguments and conditions leave its config open."""

from collections.abc import Iterator
from dataclasses import dataclass

from rlmodel_studio.rllib.configs.document import read_contents
from rlmodel_studio.rllib.configs.nodes import Config, ConfigTable, plain, walk
from rlmodel_studio.rllib.configs.project import Project
from rlmodel_studio.rllib.configs.script.read import Contents
from rlmodel_studio.rllib.configs.script.values import Reading

MOST_CONDITIONS = 4  # whose arms are each read by themselves
_LONGEST_CONDITION = 50


@dataclass(frozen=True)
class Readings:
    """A file's configs, in each way that is checked."""

    usual: Contents  # as the script is run with no arguments
    certain: list[Config]  # what holds however it is run
    cases: list[tuple[str, list[Config]]]  # each with a clause that says when it applies


def read_all(project: Project) -> Readings:
    usual = read_contents(project, Reading(takes_defaults=True))
    certain = read_contents(project, Reading()) if usual.defaults else usual
    cases = [(f"with {defaults_text(usual)}", usual.configs)] if usual.defaults else []
    seen = {_signature(certain.configs), _signature(usual.configs)}
    for condition in list(certain.conditions)[:MOST_CONDITIONS] if certain.configs else ():
        for arm in (True, False):
            configs = read_contents(project, Reading(arms={condition: arm})).configs
            if (signature := _signature(configs)) not in seen:
                seen.add(signature)
                cases.append((f"when {_clause(project, certain, condition, arm)}", configs))
    return Readings(usual, certain.configs, cases)


def decided(project: Project) -> Iterator[tuple[list[Config], str]]:
    """The configs with every open condition taken as false, and then as true. Each comes with a note that says so."""
    for arm in (False, True):
        found = read_contents(project, Reading(takes_defaults=True, other_arms=arm))
        if clauses := [_clause(project, found, condition, arm) for condition in found.conditions]:
            more = f", and so are {len(clauses) - 2} more conditions" if len(clauses) > 2 else ""
            yield found.configs, f"It is assumed that {' and that '.join(clauses[:2])}{more}."


def defaults_text(contents: Contents) -> str:
    return f"the defaults of {' and '.join(sorted(contents.defaults, reverse=True))}"


def _clause(project: Project, contents: Contents, condition: str, arm: bool) -> str:
    file, line = project.text.place(contents.conditions[condition])
    where = f"line {line}" if file is project.text or not file.path else f"line {line} of {file.path.name}"
    short = condition if len(condition) <= _LONGEST_CONDITION else f"{condition[: _LONGEST_CONDITION - 3]}..."
    return f"`{short}` ({where}) is {str(arm).lower()}"


def _signature(configs: list[Config]) -> str:
    """The same for two readings that give the same configs."""
    tables = (node for config in configs for node in walk(config.table) if isinstance(node, ConfigTable))
    entries = [(e.key, e.certain, isinstance(e.node, ConfigTable) or plain(e.node)) for t in tables for e in t.entries]
    return repr((entries, [(config.algorithm, config.environment) for config in configs]))
