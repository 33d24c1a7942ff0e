"""Carries out a pruning that the user has seen."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rlmodel_studio.catalog import database, index
from rlmodel_studio.catalog.journal import journal_file
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.sizes import size_text
from rlmodel_studio.progress import Progress, no_progress, part_of
from rlmodel_studio.remedies import Remedy
from rlmodel_studio.workflows.cataloguing.states import state_of
from rlmodel_studio.workflows.library.prune_inventory import DISCARDED, contents_of
from rlmodel_studio.workflows.library.prune_plan import Plan, Rule, Verdict, checkpoints_text, plan, read_protections

__all__ = ["DELETE", "NoTrash", "Plan", "Pruned", "Rule", "Verdict", "carry_out", "plan"]

DELETE = Remedy("delete", "delete=True", "--delete", "a tick to “Delete for good”", "Delete for good")


class NoTrash(StudioError):
    """The system has no trash for this folder."""


@dataclass
class Pruned:
    """What a pruning did."""

    for_good: bool
    removed: list[Verdict] = field(default_factory=list)
    spared: list[Verdict] = field(default_factory=list)  # They were to go, but something changed after the preview.

    @property
    def bytes(self) -> int:
        return sum(each.bytes for each in self.removed)

    @property
    def summary(self) -> str:
        if not self.removed:
            return "Nothing was removed."
        if self.for_good:
            return f"Deleted {checkpoints_text(len(self.removed))}, which freed {size_text(self.bytes)}."
        return f"Moved {checkpoints_text(len(self.removed))} to the trash. Emptying it frees {size_text(self.bytes)}."


def carry_out(shown: Plan, for_good: bool, progress: Progress = no_progress, is_fresh: bool = False) -> Pruned:
    """Moves to the trash, or deletes, what the preview showed, as far as it would still go by the same rule.

    `is_fresh` says that the plan was made this very moment.
    """
    now = shown if is_fresh else plan(shown.folder, shown.rule, part_of(progress, 0, 2))
    still = {verdict.saved for verdict in now.remove}
    pruned, journal_state = Pruned(for_good), state_of(str(journal_file()))
    protections = read_protections()
    try:
        for number, verdict in enumerate(shown.remove):
            progress((1 + number / len(shown.remove)) / 2, f"Removing {verdict.saved.paths[0].name}")
            if journal_state != (journal_state := state_of(str(journal_file()))):  # Somebody has labelled or exported.
                protections = read_protections()
            if verdict.saved in still and _is_as_planned(verdict) and not protections.reason_for(verdict):
                _remove(verdict, for_good, len(pruned.removed))
                pruned.removed.append(verdict)
            else:
                pruned.spared.append(verdict)
        for leftover in now.leftovers if for_good else ():
            shutil.rmtree(leftover, ignore_errors=True)
    finally:
        _unlist([verdict.path for verdict in pruned.removed])
    return pruned


def _is_as_planned(verdict: Verdict) -> bool:
    return os.path.realpath(verdict.path) == verdict.path and contents_of(verdict.saved.paths) == verdict.saved.contents


def _remove(verdict: Verdict, for_good: bool, done: int) -> None:
    from send2trash import send2trash  # type: ignore[import-untyped, unused-ignore]

    so_far = f"{done:,} went before it, and the others are untouched." if done else "Nothing was removed."
    for path in verdict.saved.paths:
        if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
            raise StudioError(path, "you may not remove it", so_far)
    try:
        for path in verdict.saved.paths:
            _delete(path) if for_good else send2trash(path)
    except OSError as error:
        if for_good:
            raise StudioError(verdict.path, f"it cannot be deleted ({error.strerror or error})", so_far) from error
        cause = f"there is no trash that takes it ({error.strerror or error})"
        raise NoTrash(verdict.path, cause, (f"{so_far} To delete for good, give ", DELETE, ".")) from error


def _delete(path: Path) -> None:
    if not path.is_dir():
        path.unlink()
        return
    # Renamed first, so that a kill leaves no half of a checkpoint under a checkpoint's name.
    discarded = path.with_name(f"{DISCARDED}{os.urandom(6).hex()}")
    path.rename(discarded)
    shutil.rmtree(discarded)


def _unlist(paths: list[str]) -> None:
    """Takes them out of the index. Where that fails, the next scan marks them missing."""
    if paths and database.exists():
        with suppress(StudioError):
            database.glance(lambda tables: index.remove_places(tables, paths))
