"""The action `library prune`."""

import argparse
import math
import os
from typing import TYPE_CHECKING

from rlmodel_studio.cli import options
from rlmodel_studio.cli.printing import progress_bar, say, say_json, say_warnings
from rlmodel_studio.cli.tables import table_text

if TYPE_CHECKING:
    from rlmodel_studio.workflows.library.pruning import Plan


def add_prune_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="a trial, an experiment or ray_results")
    for name, form in (("best", "N"), ("last", "M")):
        about = f"keep the {name} {form} checkpoints of each trial"
        parser.add_argument(f"--keep-{name}", metavar=form, type=options.at_least(0), required=True, help=about)
    about = "what `best` goes by: return (the default), evaluation, or any logged [min:]METRIC"
    parser.add_argument("--metric", metavar="METRIC", default="return", help=about)
    parser.add_argument("--yes", action="store_true", help="move the others to the trash")
    parser.add_argument("--delete", action="store_true", help="with --yes: delete them for good, in place of the trash")


def run_prune(args: argparse.Namespace) -> None:
    from rlmodel_studio.workflows.library import pruning

    with progress_bar("Looking") as progress:
        plan = pruning.plan(args.folder, pruning.Rule(args.keep_best, args.keep_last, args.metric), progress)
    say_warnings(plan.warnings)
    if not args.json:
        say(f"{_table(plan)}\n")
    pruned = None
    if args.yes:
        with progress_bar("Pruning") as progress:
            pruned = pruning.carry_out(plan, args.delete, progress, is_fresh=True)
        say_warnings(f"{each.path} was kept, since it changed meanwhile." for each in pruned.spared)
    if not args.json:
        say(pruned.summary if pruned else f"{plan.summary}{' Add --yes to go ahead.' if plan.remove else ''}")
        return
    gone, kept = (pruned.removed, plan.keep + pruned.spared) if pruned else (plan.remove, plan.keep)
    lists = {"remove": [each.data() for each in gone], "keep": [each.data() for each in kept]}
    say_json({"folder": str(plan.folder), "done": args.yes, "bytes": (pruned or plan).bytes, **lists})


def _table(plan: "Plan") -> str:
    rows = [
        (
            "keep" if each.reasons else "remove",
            os.path.relpath(each.path, plan.folder),
            each.iteration,
            None if math.isnan(each.score) else each.score,
            "; ".join(each.reasons) or each.size,
        )
        for each in plan.checkpoints
    ]
    return table_text([("", "Checkpoint", "Iteration", "Score", ""), *rows])
