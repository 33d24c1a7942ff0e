"""Lists the environments that --python auto has built. It also builds one ahead of its use, and removes them."""

import argparse
from pathlib import Path

from rlmodel_studio.cli import options
from rlmodel_studio.cli.printing import say, say_json, say_notes, stage_printer
from rlmodel_studio.cli.tables import table_text
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.sizes import size_text
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.workflows import pythons
from rlmodel_studio.workflows.checkpoint_code import pickled_code
from rlmodel_studio.workflows.opening import open_checkpoint


def add_arguments(parser: argparse.ArgumentParser) -> None:
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--plan", metavar="PATH", help="say what this checkpoint's environment would download")
    action.add_argument("--build", metavar="PATH", help="build this checkpoint's environment; print its interpreter")
    action.add_argument("--remove", metavar="NAME", nargs="+", help="delete these environments, or `all`")
    parser.add_argument("--policy", metavar="ID", help="the policy to plan or build for (default: the first)")
    options.add_requirements(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.plan or args.build:
        _plan_or_build(args)
        return 0
    if args.requirements or args.policy:
        raise StudioError("pythons", "--requirements and --policy need a checkpoint", "Add --plan or --build.")
    if args.remove:
        pythons.remove([each.name for each in pythons.built_pythons()] if args.remove == ["all"] else args.remove)
    _list(args.json)
    return 0


def _plan_or_build(args: argparse.Namespace) -> None:
    checkpoint, progress = open_checkpoint(args.plan or args.build), stage_printer()
    stored = checkpoint.policies[checkpoint.policy_id(args.policy or next(iter(checkpoint.policies)))]
    pickled = pickled_code(stored, checkpoint.path)
    found = pythons.python_or_plan(stored, Answers(), args.requirements, pickled, progress)
    if args.build and not isinstance(found, Path):
        say_notes([str(found)])
        found = pythons.build(found, progress)
    if args.json:
        downloads = [] if isinstance(found, Path) else [vars(package) for package in found.packages]
        say_json({"python": str(found) if isinstance(found, Path) else None, "downloads": downloads})
    else:
        say(f"Nothing to download: {found} is ready." if args.plan and isinstance(found, Path) else str(found))


def _list(as_json: bool) -> None:
    built, total = pythons.built_pythons(), pythons.bytes_on_disk()
    if as_json:
        rows = [vars(each) | {"python": str(each.python), "last_used": each.last_used.isoformat()} for each in built]
        say_json({"pythons": rows, "bytes": total})
        return
    lines = [(each.name, each.state, size_text(each.bytes), each.last_used.date()) for each in built]
    say(table_text([("Name", "State", "Size", "Last used"), *lines]) if built else "No Python has been built.")
    if total:
        say(f"\n{size_text(total)} on disk with the downloads, in {pythons.cache_folder()}")
