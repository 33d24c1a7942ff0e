"""The files of an export that run code as they load, and which of them this user's studio wrote."""

import contextlib
import hashlib
from pathlib import Path, PurePosixPath
from typing import Any

from rlmodel_studio.exports.manifest import target_name
from rlmodel_studio.exports.targets.table import target_named
from rlmodel_studio.user_folders import cache_folder

# Loading one of these can do anything that a program can. ONNX and LiteRT files only compute.
PROGRAMS = {
    "numpy": ("policy.py",),
    "torch": ("model.pt2",),
    "savedmodel": ("saved_model.pb",),
    "keras": ("model.keras",),
    "torch-module": ("model.py",),
    "c": ("policy.c", "policy.h"),
}


def programs_of(manifest: dict[str, Any]) -> list[str]:
    """The relative paths of an export's programs."""
    folder = PurePosixPath(target_named(target_name(manifest)).model_folder)
    return [str(folder / name) for name in PROGRAMS.get(manifest["format"], ())]


def note_as_written_here(manifest: dict[str, Any]) -> None:
    """Leaves a mark in the user's cache, where no download can bring one."""
    for name in programs_of(manifest):
        mark = _mark(manifest["sha256"][name])
        with contextlib.suppress(OSError):  # without it, the user is asked for consent
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def is_written_here(program: Path) -> bool:
    with contextlib.suppress(OSError), program.open("rb") as file:
        return _mark(hashlib.file_digest(file, "sha256").hexdigest()).exists()
    return False


def _mark(digest: str) -> Path:
    return cache_folder() / "exported" / digest
