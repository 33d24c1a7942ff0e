"""Tells the files of an import that release 0.1.0 wrote. It kept no list of them, so they go by Ray's own names."""

import re
from pathlib import Path

from rlmodel_studio.files.listing import hashes_by_date, is_plain_file
from rlmodel_studio.files.output import OutputKind
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.rllib.checkpoints.locate import layout_of, module_folders
from rlmodel_studio.transfer.mapping import FILE_NAME, is_mapping_file

LINE_FILE = "line.txt"
_RAY_FILE = re.compile(
    r"(algorithm_|policy_|module_|learner_)?state\.(pkl|pt|msgpa?ck|json|index|data-\d+-of-\d+)"
    r"|class_and_ctor_args\.pkl|(rllib_checkpoint|rl_module_metadata|metadata)\.json"
    r"|\.is_checkpoint|\.tune_metadata|\.metadata\.(pkl|json)|checkpoint(-\d+(\.\w+)?)?"
    r"|.+_optimizer(\.pt|_hparams\.json|_state\.txt)"
)
_RAY_FOLDERS = (
    *("policies", "learner", "learner_group", "env_runner", "eval_env_runner", "module_state_dir"),
    *("env_to_module_connector", "module_to_env_connector"),
)
_TRIAL_FILES = ("params.json", "params.pkl", "result.json")


def _unlisted_import(folder: Path) -> dict[str, str]:
    """The files of an import that has no list of them.

    A mapping file alone is no import: the window saves one wherever the user likes.
    """
    if not is_mapping_file(folder / FILE_NAME):
        return {}
    names = [LINE_FILE] if _has_our_line(folder) else _checkpoint_files(folder)
    return hashes_by_date(folder, names, FILE_NAME) if names else {}


def _has_our_line(folder: Path) -> bool:
    return is_plain_file(folder, LINE_FILE) and b"\nrlmodel_studio.warm_start(" in (folder / LINE_FILE).read_bytes()


def _checkpoint_files(folder: Path) -> list[str]:
    source = LocalSource(folder)
    if location := layout_of(source):
        is_modules = location.layout == "module"
        subfolders = [*_RAY_FOLDERS, *(part.name for part in module_folders(source) if is_modules)]
        paths = [*folder.iterdir(), *(path for name in subfolders for path in (folder / name).rglob("*"))]
        return _ray_files(folder, paths)
    # A single file was laid out as a trial with one checkpoint.
    checkpoints = {path.parent for path in folder.glob("checkpoint_*/checkpoint-*")}
    if len(checkpoints) != 1:
        return []
    trial_files = [name for name in _TRIAL_FILES if (folder / name).exists()]
    return [*_ray_files(folder, list(checkpoints.pop().iterdir())), *trial_files]


def _ray_files(folder: Path, paths: list[Path]) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file() and _RAY_FILE.fullmatch(path.name)]


IMPORT = OutputKind("import", _unlisted_import)
