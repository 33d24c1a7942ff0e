"""The files of a Stable-Baselines3 run, as far as a list of trials needs them: which are agents, and their settings."""

import json
import re
import zipfile
from contextlib import suppress
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import unpacked
from rlmodel_studio.files.records import Record
from rlmodel_studio.files.source import Source

DATA, WEIGHTS = "data", "policy.pth"
PERIODIC = re.compile(r"(.*)_(\d{1,15})_steps(?:\.zip)?")  # as CheckpointCallback names an agent
BEST = "best_model.zip"
LARGEST_DATA = 2**28
_LARGEST_YAML = 2**18
_MOST_ITEMS, _DEEPEST = 32, 4


def is_agent(folder: Source) -> bool:
    """Whether this folder, or the inside of an archive, is one saved agent."""
    return (folder / DATA).is_file() and (folder / WEIGHTS).is_file()


def is_agent_zip(file: Source) -> bool:
    """Whether a file begins as `save` writes an agent. A zip that was packed again is known by its index."""
    with suppress(StudioError, zipfile.BadZipFile):
        head = file.read(0, 34) if file.name.endswith(".zip") and file.is_file() else b""
        if head.startswith(b"PK\x03\x04"):
            return (head[26:28], head[30:]) == (b"\x04\x00", DATA.encode()) or is_agent(unpacked(file))
    return False


def agent_data(agent: Source) -> dict[str, Any]:
    """The agent's `data`, with its pickles still encoded."""
    file = unpacked(agent) / DATA
    try:
        data = json.loads(file.read()) if file.size() <= LARGEST_DATA else None
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        cause = f"it is not the JSON, of at most {LARGEST_DATA >> 20} MiB, that Stable-Baselines3 writes"
        raise StudioError(str(file), cause, "Copy the agent again from where it was saved.")
    return data


def timesteps_of(data: dict[str, Any]) -> int | None:
    steps = data.get("num_timesteps")
    return steps if type(steps) is int and 0 <= steps < 2**53 else None


def agents_in(folder: Source) -> list[Source]:
    return [file for file in folder.children() if is_agent_zip(file)]


def steps_of(agent: Source) -> int:
    """The steps that it had trained for; -1 if they cannot be read."""
    if named := PERIODIC.fullmatch(agent.name):
        return int(named[2])
    with suppress(StudioError):
        return timesteps_of(agent_data(agent)) or 0
    return -1


def are_one_run(agents: list[Source]) -> bool:
    """Whether these are a run's last agent, its best and its periodic ones, as far as their names tell."""
    prefixes = {named[1] for agent in agents if (named := PERIODIC.fullmatch(agent.name))}
    others = [agent for agent in agents if agent.name != BEST and not PERIODIC.fullmatch(agent.name)]
    return len(prefixes) <= 1 and len(others) <= 1


def has_finished(agent: Source) -> bool:
    """Whether it was saved after all the steps that its training was asked for."""
    with suppress(StudioError):
        data = {} if PERIODIC.fullmatch(agent.name) else agent_data(agent)
        due = data.get("_total_timesteps")
        return isinstance(due, int | float) and 0 < due <= (timesteps_of(data) or 0)
    return False


def run_settings(run: Source) -> dict[str, Any]:
    """The settings of the one run in a folder: those of an agent of it, and the Zoo's, which have its schedules."""
    settings: dict[str, Any] = {}
    with suppress(StudioError):
        agents = agents_in(run)
        settings |= plain_settings(agent_data(agents[0])) if agents and are_one_run(agents) else {}
        if zoo := zoo_folder(run):
            settings |= read_zoo_file(zoo / "config.yml") | {"env": read_zoo_file(zoo / "args.yml").get("env")}
    return settings


def zoo_folder(run: Source, agent_name: str = "") -> Source | None:
    """The folder with RL Zoo's args.yml and config.yml: one inside the run's, or that itself, as on the Hub."""

    def is_zoos(folder: Source) -> bool:
        return (folder / "config.yml").is_file() and (folder / "args.yml").is_file()

    own = run / agent_name.removesuffix(".zip")
    if agent_name and (own / "config.yml").is_file():
        return own
    # The Zoo names it after the environment. A folder with agents of its own is another run.
    inner = [each for each in run.children() if is_zoos(each) and not any(map(is_agent_zip, each.children()))]
    return run if is_zoos(run) else inner[0] if len(inner) == 1 else None


def read_zoo_file(file: Source) -> dict[str, Any]:
    """The settings in one of the Zoo's YAML files. Python's tags build nothing, and source text stays text."""
    import yaml

    class Loader(yaml.SafeLoader):
        pass

    def inert(loader: Any, tag: str, node: Any) -> Any:
        if isinstance(node, yaml.SequenceNode) and tag.endswith("collections.OrderedDict"):
            return {key: value for pairs in loader.construct_sequence(node, True) for key, value in pairs}
        return loader.construct_sequence(node, True) if tag == "tuple" else tag.rpartition(":")[2]

    Loader.add_multi_constructor("tag:yaml.org,2002:python/", inert)
    settings = None
    with suppress(yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        settings = yaml.load(file.read(), Loader) if file.size() <= _LARGEST_YAML else None
    if not isinstance(settings, dict):
        next_step = "Copy it again from the run. Without it, the run's wrappers are not known."
        raise StudioError(str(file), "it is not a file of settings as RL Zoo writes one", next_step)
    return {str(key): as_setting(value) for key, value in settings.items()}


def as_setting(value: Any, depth: int = 0) -> Any:
    """A stored value as plain data, cut to a size that can be shown. A class becomes its name."""
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, dict) and depth < _DEEPEST:
        items = list(value.items())[:_MOST_ITEMS]
        return {str(key): as_setting(item, depth + 1) for key, item in items}
    if isinstance(value, list | tuple) and depth < _DEEPEST:
        return [as_setting(item, depth + 1) for item in value[:_MOST_ITEMS]]
    if getattr(value, "shape", None) == ():
        return value.item()
    return value.name if isinstance(value, Record) else f"<{type(value).__name__}>"


def plain_settings(data: dict[str, Any]) -> dict[str, Any]:
    """The settings in an agent's `data` that need no unpickling, without the state of its training."""
    state = ("num_timesteps", "start_time", "verbose", "tensorboard_log", "exploration_rate", "old_count")
    return {
        key: as_setting(value)
        for key, value in data.items()
        if not (key.startswith("_") or key in state or (isinstance(value, dict) and ":serialized:" in value))
    }
