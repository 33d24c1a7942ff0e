"""Tells a checkpoint's own folder and an export's from other folders."""

import json
import re
from collections.abc import Collection
from contextlib import suppress

from rlmodel_studio.catalog.records import Facts
from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.manifest import MANIFEST, written_by
from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.checkpoints.own_files import foreign_files, single_files
from rlmodel_studio.rllib.experiments.saved import TUNE_NAME

_LARGEST_MANIFEST = 2**24
_STATE_FILE = re.compile(r"(algorithm|policy|module)_state\.\w+|rl_module_metadata\.json")


def is_one_checkpoint(name: str, names: Collection[str]) -> bool:
    """Whether a folder with these entries is a checkpoint. A one-file checkpoint may lie among other things."""
    if TUNE_NAME.fullmatch(name) or any(map(_STATE_FILE.fullmatch, names)):
        return True
    return len(single_files(names)) == 1 and not foreign_files([each for each in names if not each.startswith(".")])


def is_export_folder(folder: Source) -> bool:
    return export_facts(folder) is not None


def export_facts(folder: Source) -> Facts | None:
    file = folder / MANIFEST
    with suppress(StudioError, OSError, ValueError, LookupError, TypeError, RecursionError):
        manifest = json.loads(file.read()) if file.is_file() and file.size() < _LARGEST_MANIFEST else {}
        if manifest["writer"] == "rlmodel-studio":
            source = manifest["source"]
            release = Facts.release_text(*written_by(source))
            known = source["algorithm"], None, release, manifest["observation_space"], manifest["action_space"]
            return Facts(*(each if isinstance(each, str) else None for each in known))
    return None
