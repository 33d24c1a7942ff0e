"""The files in a folder that may hold a config."""

import os
import re
from contextlib import suppress
from pathlib import Path

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.configs.document import read_configs
from rlmodel_studio.rllib.configs.kinds import is_config_file
from rlmodel_studio.rllib.configs.source import MAX_BYTES, read_source

MOST_FILES = 5_000
_OF_A_RUN = re.compile(r"params\.json|rllib_checkpoint\.json|checkpoint[_-]\d+|experiment_state.*|\w*state\.pkl")
_NOT_THE_PROJECTS = re.compile(r"\..*|__pycache__|node_modules|site-packages|ray_results|wandb")
_SIGNS = {".py": rb"rllib|\btune\b"}
_SIGNS_OF_DATA = rb"\b(env|run|framework|\w*batch\w*|num_\w*(workers|runners)|multiagent)\b"


def is_project_folder(path: Path) -> bool:
    """Whether this is a folder of sources, rather than a checkpoint, a trial or an experiment."""
    try:
        names = os.listdir(path)
    except OSError:
        return False
    return any(name.endswith(".py") for name in names) or not any(map(_OF_A_RUN.fullmatch, names))


def config_files(folder: Path) -> list[Path]:
    """The scripts and data files below a folder, less virtual environments and the results of training."""
    found: list[Path] = []
    for parent, folders, files in os.walk(folder):
        inner = (name for name in folders if not _NOT_THE_PROJECTS.fullmatch(name))
        folders[:] = sorted(name for name in inner if _holds_sources(Path(parent, name)))
        found += filter(may_hold_a_config, (Path(parent, name) for name in sorted(files)))
        if len(found) > MOST_FILES:
            raise StudioError(folder, f"it has more than {MOST_FILES:,} files to check", "Give a folder inside it.")
    return found


def _holds_sources(folder: Path) -> bool:
    return is_project_folder(folder) and not any((folder / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))


def is_script_or_config(path: Path) -> bool:
    """False for other data, such as the notes that lie beside a checkpoint."""
    try:
        return path.suffix.lower() == ".py" or bool(read_configs(read_source(path)))
    except StudioError:
        return False


def may_hold_a_config(path: Path) -> bool:
    """A quick look, so that most of a project's files need not be parsed."""
    with suppress(OSError):
        if is_config_file(path) and path.is_file() and path.stat().st_size <= MAX_BYTES:
            text = path.read_bytes().replace(b"\0", b"")  # in UTF-16, every other byte is zero
            return bool(re.search(_SIGNS.get(path.suffix.lower(), _SIGNS_OF_DATA), text))
    return False
