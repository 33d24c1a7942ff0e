"""An upgrade in two halves: a job that gives verified bytes, wherever it runs, and the client's safe write."""

import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files import remote
from rlmodel_studio.files.output import check_target, write_folder
from rlmodel_studio.jobs.child import ChildEnded, run_in_child
from rlmodel_studio.jobs.runner import Job, name_of
from rlmodel_studio.training.upgrade.plan import Plan
from rlmodel_studio.training.upgrade.report import FORMAT, FORMAT_VERSION, UpgradeReport

REPORT_DATA, REPORT_TEXT = "upgrade_report.json", "upgrade_report.txt"
CHILD_ENVIRONMENT = {
    "RAY_ENABLE_AUTO_CONNECT": "0",  # whatever would start Ray raises instead
    "RAY_USAGE_STATS_ENABLED": "0",
    "RLLIB_TEST_NO_TF_IMPORT": "1",
    "CUDA_VISIBLE_DEVICES": "",
}


@dataclass(frozen=True)
class Upgraded:
    """A verified checkpoint that has not been written yet."""

    files: dict[str, bytes]  # by relative path
    report: UpgradeReport


def run_upgrade(plan: Plan, progress: Callable[[float, str], None] = lambda *_: None) -> Upgraded:
    """In a new process, so that RLlib and the user's code stay out of the caller's."""
    progress(0.1, "Loading RLlib")
    with tempfile.TemporaryDirectory(prefix="rlmodel-upgrade-") as scratch:
        try:
            return run_in_child(_build, (plan,), progress, CHILD_ENVIRONMENT | {"TMPDIR": scratch})
        except ChildEnded as error:
            raise StudioError(plan.subject, f"RLlib's process {error}", "Nothing was written.") from None


def _build(plan: Plan, progress: Callable[[float, str], None]) -> Upgraded:
    from rlmodel_studio.training.upgrade.build import build  # which imports RLlib

    return build(plan, progress)


def upgrade_job(plan: Plan, finish: Callable[[Upgraded], Any]) -> Job:
    return Job(f"Upgrade {plan.report.title}", name_of(run_upgrade), lambda: (plan,), finish)


def check_out(out: Path, source: str, force: bool) -> None:
    """Raises now, before any work, what `write_upgrade` would raise about the folder."""
    if not remote.is_remote(source):
        target, origin = Path(os.path.realpath(out)), Path(os.path.realpath(source))
        if target.is_relative_to(origin) or origin.is_relative_to(target):
            raise StudioError(out, "it overlaps the source, which is never changed", "Choose a folder beside it.")
    check_target(out, force, _is_only_an_upgrade)


def write_upgrade(upgraded: Upgraded, out: Path, force: bool) -> UpgradeReport:
    write_folder(out, upgraded.files, force, _is_only_an_upgrade)
    return upgraded.report


def _is_only_an_upgrade(folder: Path) -> bool:
    try:
        report = json.loads((folder / REPORT_DATA).read_bytes())
        listed = (
            set(report["files"]) if (report["format"], report["format_version"]) == (FORMAT, FORMAT_VERSION) else ()
        )
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False
    files = (path for path in folder.rglob("*") if not path.is_dir() and path.parent.name != "__pycache__")
    return all(path.relative_to(folder).as_posix() in listed for path in files)
