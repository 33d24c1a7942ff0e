"""The library of policies, as functions. Each is one of the command `library`'s actions; see docs/catalogue.md."""

from __future__ import annotations

import builtins
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.workflows.library import browsing

if TYPE_CHECKING:
    from rlmodel_studio.catalog.records import AliasMove, Entry
    from rlmodel_studio.workflows.library.pruning import Plan, Pruned

__all__ = ["add", "export_labels", "forget", "history", "import_labels", "label", "list", "prune", "report"]

AnyPath = str | os.PathLike[str]
Texts = str | Iterable[str]


def add(*folders: AnyPath, hash: bool = False, progress: Progress = no_progress) -> dict[str, int]:
    """Indexes folders, archives or buckets, and gives the number of models in each. `hash` reads all their weights."""
    from rlmodel_studio.workflows.library.folders import add_folders

    added = add_folders(folders, hash, progress)
    _warn(added.warnings)
    return added.counts


def list(query: str = "", *, sort: str | None = None, limit: int | None = None) -> builtins.list[Entry]:
    """The models that match a query such as "PPO return>200 tag=baseline"."""
    found = browsing.listing(query)
    _warn(found.warnings)
    return (browsing.ordered(found.models, sort) if sort else found.models)[:limit]


def label(
    path: AnyPath,
    *,
    name: str | None = None,
    tags: Texts = (),
    alias: Texts = (),
    note: str | None = None,
    star: bool | None = None,
    untag: Texts = (),
    unalias: Texts = (),
    forget_answers: bool = False,
    best: str | None = None,
) -> Entry:
    """Changes a model's labels, and gives all that is known of it. An empty name or note clears that."""
    from rlmodel_studio.workflows.library import labelling

    lists = ([each] if isinstance(each, str) else [*each] for each in (tags, alias, untag, unalias))
    tags, alias, untag, unalias = lists
    changes = labelling.Changes(name, note, star, tags, alias, untag, unalias, forget_answers)
    done = labelling.label(path, changes, best)
    _warn(done.warnings)
    return done.entry


def history(alias: str | None = None) -> builtins.list[AliasMove]:
    """Each move of one alias, or of all, oldest first."""
    from rlmodel_studio.workflows.library import labelling

    return labelling.history(alias)


def prune(
    folder: AnyPath,
    *,
    keep_best: int,
    keep_last: int,
    metric: str = "return",
    yes: bool = False,
    delete: bool = False,
    progress: Progress = no_progress,
) -> Plan | Pruned:
    """The preview of a pruning; or with `yes`, what it has moved to the trash, or with `delete` too, deleted."""
    from rlmodel_studio.workflows.library import pruning

    plan = pruning.plan(folder, pruning.Rule(keep_best, keep_last, metric), progress)
    _warn(plan.warnings)
    if yes is not True:  # The text "no" is true as well.
        return plan
    return pruning.carry_out(plan, delete is True, progress, is_fresh=True)


def forget(*folders: AnyPath, missing: bool = False) -> None:
    """Takes folders out of the library, and with `missing` all that has vanished. Files and labels stay."""
    from rlmodel_studio.workflows.library.folders import forget_folders

    _warn(forget_folders(folders, missing))


def export_labels(file: AnyPath, *, force: bool = False) -> int:
    """Writes the labels to a YAML file, and gives the number of models in it."""
    from rlmodel_studio.workflows.library import sharing_labels

    shared = sharing_labels.export_labels(file, force)
    _warn(shared.warnings)
    return shared.count


def import_labels(file: AnyPath) -> int:
    """Takes the labels from such a file, and gives the number of models in it."""
    from rlmodel_studio.workflows.library import sharing_labels

    shared = sharing_labels.import_labels(file)
    _warn([*shared.warnings, *shared.notes])
    return shared.count


def report(
    path: AnyPath,
    out: AnyPath,
    *,
    best: str | None = None,
    policy: str | None = None,
    env: AnyPath | None = None,
    env_config: Mapping[str, object] | None = None,
    python: AnyPath | None = None,
    episodes: int = 10,
    video: bool = True,
    force: bool = False,
    progress: Progress = no_progress,
) -> Path:
    """Writes an HTML page on a model or an experiment; or, if `out` ends in .md, a model card."""
    from rlmodel_studio.workflows.environment import EnvChoice
    from rlmodel_studio.workflows.library import reporting
    from rlmodel_studio.workflows.runners import InProcess

    choice = EnvChoice.of(env, python, env_config)
    request = reporting.Request(path, best, policy, choice, episodes, video)
    return reporting.write_report(request, out, force, InProcess(), progress).file


def _warn(texts: Iterable[str]) -> None:
    for text in texts:
        warnings.warn(text, stacklevel=3)
