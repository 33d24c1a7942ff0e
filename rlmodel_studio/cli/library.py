"""Your library of policies. It indexes folders where they are, and writes nothing into them."""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from rlmodel_studio.cli import options
from rlmodel_studio.cli.printing import progress_bar, say, say_json, say_notes, say_warnings
from rlmodel_studio.cli.pruning import add_prune_arguments, run_prune
from rlmodel_studio.cli.tables import table_text
from rlmodel_studio.errors import StudioError
from rlmodel_studio.workflows.library import browsing

if TYPE_CHECKING:
    from rlmodel_studio.catalog.records import Entry
    from rlmodel_studio.workflows.library.sharing_labels import Shared

_LONGEST_CELL = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, about: str, run: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        own = actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        own.wants_json = parser.wants_json  # type: ignore[attr-defined]
        own.set_defaults(act=run)
        options.add_json(own)
        return own

    add = action("add", "index folders, archives or buckets", _add)
    add.add_argument("folders", metavar="FOLDER", nargs="+", help="a checkpoint, a trial, or anything above them")
    add.add_argument("--hash", action="store_true", help="read all the weights now, so that every model has its id")
    listing = action("list", "search the library", _list)
    about = "terms that must all hold, such as: PPO 'return>200' tag=baseline 'lr<1e-3'"
    listing.add_argument("query", metavar="QUERY", nargs="*", help=about)
    listing.add_argument("--sort", choices=browsing.SORT_KEYS, help="numbers from the highest down (default: by path)")
    listing.add_argument("--limit", metavar="N", type=options.at_least(1), help="only the first N")
    _add_label_arguments(action("label", "name, tag or promote a model, and show all that is known of it", _label))
    history = action("history", "which model each alias was on, and when", _history)
    history.add_argument("alias", metavar="ALIAS", nargs="?", help="only this one")
    add_prune_arguments(action("prune", "free disk space; only a preview without --yes", run_prune))
    forget = action("forget", "take folders out of the library; their files and labels stay", _forget)
    forget.add_argument("folders", metavar="FOLDER", nargs="*")
    forget.add_argument("--missing", action="store_true", help="all that has vanished and has no label")
    export = action("export", "write the labels to a YAML file that can be kept in git", _export)
    export.add_argument("file", metavar="FILE")
    export.add_argument("--force", action="store_true", help="replace FILE, whatever it holds")
    action("import", "take the labels from such a file", _import).add_argument("file", metavar="FILE")


def _add_label_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a checkpoint, a weight file, an export, or @ALIAS")
    about = "take an experiment's best checkpoint: return, evaluation, or [min:]METRIC"
    parser.add_argument("--best", metavar="METRIC", help=about)
    parser.add_argument("--name", metavar="NAME", help="an empty one clears it")
    parser.add_argument("--note", metavar="TEXT", help="an empty one clears it")
    parser.add_argument("--star", action=argparse.BooleanOptionalAction)
    repeated = {
        "tag": ("TAG", "add a tag"),
        "alias": ("ALIAS", "move this alias here, so that @ALIAS works as a PATH"),
        "untag": ("TAG", "take a tag off"),
        "unalias": ("ALIAS", "take an alias off"),
    }
    for name, (form, about) in repeated.items():
        parser.add_argument(f"--{name}", metavar=form, action="append", default=[], help=about)
    about = "forget the spaces, choices, code and environment that were given for it"
    parser.add_argument("--forget-answers", action="store_true", help=about)


def run(args: argparse.Namespace) -> int:
    args.act(args)
    return 0


def _add(args: argparse.Namespace) -> None:
    from rlmodel_studio.workflows.library.folders import add_folders

    with progress_bar("Indexing") as progress:
        added = add_folders(args.folders, args.hash, progress)
    say_warnings(added.warnings)
    if args.json:
        say_json({"folders": [{"path": path, "models": count} for path, count in added.counts.items()]})
        return
    for path, count in added.counts.items():
        say(f"{path}: {_models(count)}")


def _list(args: argparse.Namespace) -> None:
    with progress_bar("Indexing") as progress:
        found = browsing.listing(" ".join(args.query), progress=progress)
    say_warnings(found.warnings)
    models = (browsing.ordered(found.models, args.sort) if args.sort else found.models)[: args.limit]
    if args.json:
        folders = [{"path": folder.path, "missing": folder.is_missing} for folder in found.folders]
        # A line for each model. Indenting every value would take longer than all the rest.
        lines = ",".join(f"\n  {json.dumps(browsing.entry_data(entry))}" for entry in models)
        print(f'{{"models": [{lines}\n], "folders": {json.dumps(folders)}}}')
        return
    if models:
        heading = ("Name", "Labels", "Algorithm", "Environment", "Iteration", "Return", "Evaluation", "Path")
        say(table_text([heading, *(row for entry in models for row in _rows(entry))]) + "\n")
    if not (args.query or found.folders or models):
        say("The library is empty. Add a folder with `rlmodel-studio library add FOLDER`.")
        return
    say(f"{_models(len(found.models))}.")
    for folder in () if args.query else found.folders:
        say(f"Folder: {folder.path}{' (missing)' if folder.is_missing else ''}")


def _rows(entry: Entry) -> list[tuple[object, ...]]:
    """A model's row, and below it one for each thing that was made from it."""
    marks = [*("*" if entry.star else ""), *(f"@{alias}" for alias in entry.aliases), *entry.tags]
    texts = entry.name, " ".join(marks), entry.facts.algorithm, entry.facts.env
    cells = [text if len(text or "") <= _LONGEST_CELL else f"{(text or '')[:_LONGEST_CELL]}..." for text in texts]
    state = " (missing)" if entry.missing else " (duplicate)" if entry.duplicates else ""
    own = *cells, entry.iteration, entry.score, entry.evaluation and entry.evaluation.mean, entry.path + state
    made = [f"  {each.relation}: {each.path}{' (missing)' if each.missing else ''}" for each in entry.derived]
    return [own, *((*[None] * (len(own) - 1), text) for text in made)]


def _label(args: argparse.Namespace) -> None:
    from rlmodel_studio.workflows.library import labelling

    changes = labelling.Changes(
        args.name, args.note, args.star, args.tag, args.alias, args.untag, args.unalias, args.forget_answers
    )
    done = labelling.label(args.path, changes, args.best)
    say_warnings(done.warnings)
    say_notes(done.notes)
    if args.json:
        say_json(browsing.entry_data(done.entry))
    else:
        say(table_text([(f"{title}:", text) for title, text in _details(done.entry) if text]))


def _details(entry: Entry) -> list[tuple[str, str | None]]:
    return [
        ("Path", entry.path),
        ("Id", entry.id),
        ("Name", entry.name),
        ("Star", "yes" if entry.star else None),
        ("Aliases", " ".join(f"@{alias}" for alias in entry.aliases)),
        ("Tags", ", ".join(entry.tags)),
        *(("Note", line) for line in entry.labels.note.splitlines()),
        *(
            ("Evaluation", f"{each.mean:.5g} over {each.episodes} episodes of {each.setting}")
            for each in entry.evaluations
        ),
        *(("Duplicate", path) for path in entry.duplicates),
        *((f"From ({each.relation})", each.path) for each in entry.sources),
        *((each.relation.capitalize(), each.path) for each in entry.derived),
    ]


def _history(args: argparse.Namespace) -> None:
    from rlmodel_studio.workflows.library import labelling

    moves = labelling.history(args.alias)
    if args.json:
        say_json({"history": [move._asdict() for move in moves]})
        return
    rows = [
        (time.strftime("%Y-%m-%d %H:%M", time.localtime(at)), f"@{alias}", (model_id or "taken off")[:12], path)
        for alias, model_id, path, at in moves
    ]
    say(table_text([("Since", "Alias", "Id", "Path"), *rows]) if rows else "No model has had an alias.")


def _forget(args: argparse.Namespace) -> None:
    from rlmodel_studio.workflows.library.folders import forget_folders

    if not (args.folders or args.missing):
        raise StudioError("library forget", "it has been told nothing to forget", "Give a FOLDER, or --missing.")
    say_warnings(forget_folders(args.folders, args.missing))
    if args.json:
        say_json({"folders": [folder.path for folder in browsing.listing().folders]})
    else:
        say("Forgotten. No file was touched, and every label stays.")


def _export(args: argparse.Namespace) -> None:
    from rlmodel_studio.workflows.library.sharing_labels import export_labels

    _say_shared(args, export_labels(args.file, args.force), "Wrote the labels of {models} to {file}")


def _import(args: argparse.Namespace) -> None:
    from rlmodel_studio.workflows.library.sharing_labels import import_labels

    _say_shared(args, import_labels(args.file), "Took the labels of {models} from {file}")


def _say_shared(args: argparse.Namespace, shared: Shared, sentence: str) -> None:
    say_warnings(shared.warnings)
    say_notes(shared.notes)
    if args.json:
        say_json({"file": str(shared.file), "models": shared.count, "notes": shared.notes})
    else:
        say(sentence.format(models=_models(shared.count), file=shared.file))


def _models(count: int) -> str:
    return "1 model" if count == 1 else f"{count:,} models"
