"""Finds the agent that a path means."""

from collections import deque

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import unpacked
from rlmodel_studio.files.agent_runs import (
    DATA,
    PERIODIC,
    WEIGHTS,
    agents_in,
    are_one_run,
    is_agent,
    is_agent_zip,
    steps_of,
    zoo_folder,
)
from rlmodel_studio.files.data import is_pickle
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.reader import Place, SeveralCheckpoints
from rlmodel_studio.sb3.normalizer import is_normalizer_file

_DEEPEST, _MOST_FOLDERS = 6, 2000
_NEVER_RUNS = (".", "__pycache__", "node_modules", "site-packages")
_OF_A_RUN = ("monitor.csv", "evaluations.npz", "args.yml", "config.yml")
_OF_AN_AGENT = (DATA, ".pth", "_stable_baselines3_version", "system_info.txt")


def locate(place: Place) -> Source | None:
    """The agent's zip or unzipped folder. None if the place has nothing of Stable-Baselines3."""
    file = place.file
    if not (file.is_file() or file.is_dir()) and file.parent and (file.parent / f"{file.name}.zip").is_file():
        return locate(Place(file.parent / f"{file.name}.zip"))  # as `load` takes it
    contents = place.contents
    if contents.is_file():
        inside = unpacked(contents)
        return _from_file(contents) if inside is contents else _if_agent(contents, inside)
    if not contents.is_dir():
        return None
    if contents.parent is None and not file.is_file():
        return _below(contents)
    if found := _if_agent(file if contents.parent is None else contents, contents):
        return found
    if contents.parent and (contents / "config.yml").is_file() and not agents_in(contents):
        run = contents.parent  # The path without ".zip" is the folder of the Zoo's settings.
        if is_agent_zip(twin := run / f"{contents.name}.zip"):
            return twin
    return _below(contents)


def _if_agent(agent: Source, inside: Source) -> Source | None:
    if not (inside / DATA).is_file():
        return None
    if (inside / "parameter_list").is_file():
        raise _first_stable_baselines(agent)
    if (inside / "_stable_baselines3_version").is_file() and not is_agent(inside):
        raise StudioError(str(agent), f"this agent has no {WEIGHTS}", "Copy it again from where it was saved.")
    return agent if is_agent(inside) else None


def _from_file(file: Source) -> Source | None:
    folder = file.parent or file
    if is_agent(folder) and file.name.endswith(_OF_AN_AGENT):
        return folder
    if is_pickle(file.read(0, 2)) and b"stable_baselines." in file.read(0, 2**16):
        raise _first_stable_baselines(file)
    if is_normalizer_file(file):
        cause = "these are the statistics of a VecNormalize, and not an agent"
        raise StudioError(
            str(file), cause, ("Open the agent's zip, and give this file with ", remedies.NORMALIZER, ".")
        )
    if file.name.endswith(_OF_A_RUN):
        is_in_settings = file.name.endswith(".yml") and not agents_in(folder)
        return _of_run(folder.parent or folder if is_in_settings else folder)
    return None


def _first_stable_baselines(agent: Source) -> StudioError:
    cause = "this is an agent of Stable Baselines 2, in TensorFlow 1, and only Stable-Baselines3 is read"
    return StudioError(str(agent), cause, "Export it with Stable Baselines 2 itself, or train it again.")


def _of_run(folder: Source) -> Source | None:
    """The last agent of the run whose folder this is."""
    agents = agents_in(folder)
    zoo = zoo_folder(folder) if len(agents) > 1 else None
    if final := next((agent for agent in agents if zoo and agent.name == f"{zoo.name}.zip"), None):
        return final
    if not are_one_run(agents):
        names = ", ".join(agent.name for agent in agents[:8])
        raise SeveralCheckpoints(str(folder), "this folder holds several agents", f"Give one of them: {names}.")
    return max(agents, key=lambda agent: (steps_of(agent), not PERIODIC.fullmatch(agent.name)), default=None)


def _below(top: Source) -> Source | None:
    """The agent of the one run in or below a folder."""
    found: list[Source] = []
    pending, visited = deque([(top, 0)]), set[str]()
    while pending and len(visited) < _MOST_FOLDERS:
        folder, depth = pending.popleft()
        if folder.identity in visited:  # Links may form a loop.
            continue
        visited.add(folder.identity)
        try:
            agent = folder if is_agent(folder) else _of_run(folder)
            inner = [each for each in folder.children() if each.is_dir() and not each.name.startswith(_NEVER_RUNS)]
        except SeveralCheckpoints:
            raise
        except StudioError:  # a folder that may not be listed
            continue
        if agent:
            found.append(agent)
        elif depth < _DEEPEST:
            pending += [(each, depth + 1) for each in inner]
        if len(found) > 1:
            next_step = ("Give one run's folder or one zip, or pick the best one with ", remedies.BEST, ".")
            raise SeveralCheckpoints(str(top), "this folder holds several runs", next_step)
    return found[0] if found else None
