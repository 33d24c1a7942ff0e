"""What lies in a folder that is to be pruned. It is taken from the disk, never from the index, and through no link."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.manifest import MANIFEST
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.rllib.checkpoints.locate import MAX_DEPTH, NEVER_TRIALS
from rlmodel_studio.rllib.checkpoints.own_files import foreign_files, single_files
from rlmodel_studio.rllib.experiments.saved import TUNE_NAME, holds_checkpoint
from rlmodel_studio.workflows.cataloguing.kinds import is_one_checkpoint

DISCARDED = ".rlmodel-studio-pruned-"  # how the name of a checkpoint starts while it is being deleted
_LITTER = (".DS_Store", "Thumbs.db")  # what a file manager leaves in any folder that it shows


@dataclass(frozen=True)
class Contents:
    """The files of one checkpoint at one moment."""

    files: tuple[tuple[str, int, int, int], ...]  # each one's relative path, size, date and inode
    freed: int  # the bytes of those that have no other hard link
    obstacle: str  # why it must not be removed, if its files say so
    link_targets: tuple[str, ...]


@dataclass(frozen=True)
class Saved:
    """One checkpoint: a folder, or the loose files of Ray 0.5, of which the first has the weights."""

    paths: tuple[Path, ...]
    number: tuple[int, ...]  # the numbers in its name
    contents: Contents


@dataclass
class Inventory:
    """The checkpoints below a folder, in series of which each is pruned by itself."""

    # By their folder and their name without its numbers.
    series: dict[tuple[Path, str], list[Saved]] = field(default_factory=lambda: defaultdict(list))
    link_targets: set[str] = field(default_factory=set)
    exports: list[Path] = field(default_factory=list)
    leftovers: list[Path] = field(default_factory=list)  # of a deletion that was cut short
    warnings: list[str] = field(default_factory=list)


def take_inventory(top: Path) -> Inventory:
    """`top` is a path without links."""
    inventory = Inventory()
    _look_in(top, MAX_DEPTH + 1, inventory)
    for series in inventory.series.values():
        series.sort(key=lambda saved: saved.number)
    return inventory


def _look_in(folder: Path, depth: int, inventory: Inventory) -> None:
    def add(stem: str, *paths: Path) -> None:
        number = tuple(int(digits) for digits in re.findall(r"[0-9]{1,18}", paths[0].name))
        saved = Saved(paths, number, contents_of(paths))
        inventory.series[folder, stem].append(saved)
        inventory.link_targets.update(saved.contents.link_targets)

    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        inventory.warnings.append(f"{folder} is left out: it cannot be read ({error.strerror}).")
        return
    if folder / MANIFEST in entries:
        inventory.exports.append(folder)
    for names in single_files(entry.name for entry in entries).values():
        add("checkpoint-#", *(folder / name for name in names))
    for entry in entries:
        if _is_link(entry):
            inventory.link_targets.add(os.path.realpath(entry))
        elif entry.name.startswith(DISCARDED):
            inventory.leftovers.append(entry)
        elif entry.is_dir() and not entry.name.startswith(NEVER_TRIALS):
            if is_checkpoint_folder(entry):
                add(re.sub("[0-9]+", "#", entry.name), entry)
            elif depth:
                _look_in(entry, depth - 1, inventory)


def is_checkpoint_folder(folder: Path) -> bool:
    try:
        entries = LocalSource(folder).children()
    except StudioError:
        return False
    names = [entry.name for entry in entries]
    is_marked = bool(TUNE_NAME.fullmatch(folder.name)) or holds_checkpoint(entries)
    return is_marked and is_one_checkpoint(folder.name, names) and not any(map(TUNE_NAME.fullmatch, names))


def contents_of(paths: tuple[Path, ...]) -> Contents:
    base = paths[0] if paths[0].is_dir() else paths[0].parent
    files, freed, targets, empty_folders = [], 0, [], []
    try:
        for path in (each for top in paths for each in _leaves(top)):
            status, name = path.lstat(), path.relative_to(base).as_posix()
            if _is_link(path):
                targets.append(os.path.realpath(path))
            elif path.is_dir():
                empty_folders.append(name)
            elif path.name not in _LITTER:
                files.append((name, status.st_size, status.st_mtime_ns, status.st_ino))
                freed += status.st_size if status.st_nlink == 1 else 0
    except (OSError, RecursionError):
        return Contents((), 0, "it cannot be read", ())
    names = [file[0] for file in files]
    # Ray leaves a folder of its own empty at times. Any other is the user's.
    foreign = foreign_files(names) + [name for name in empty_folders if not _is_ray_folder(name)]
    obstacle = ""
    if targets:
        obstacle = "it is a link, or holds one"
    elif foreign:
        obstacle = f"it holds {foreign[0]}, which is not part of a checkpoint"
    elif len(single_files(names)) > 1:
        obstacle = "it holds several checkpoints"
    return Contents(tuple(sorted(files)), freed, obstacle, tuple(targets))


def _leaves(path: Path) -> Iterator[Path]:
    """The files, links and empty folders at or below a path."""
    entries = list(path.iterdir()) if path.is_dir() and not _is_link(path) else []
    if not entries:
        yield path
    for entry in entries:
        yield from _leaves(entry)


def _is_ray_folder(name: str) -> bool:
    usual = ("state.pkl", "default_policy/policy_state.pkl", "default_optimizer.pt", "default_policy_optimizer.pt")
    return name == "." or len(foreign_files([f"{name}/{file}" for file in usual])) < len(usual)


def _is_link(path: Path) -> bool:
    """Whether it is a symbolic link, or a junction of Windows."""
    try:
        os.readlink(path)
    except OSError:
        return False
    return True
