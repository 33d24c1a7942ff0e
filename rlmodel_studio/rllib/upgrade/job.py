"""An upgrade in two halves: a job that gives verified bytes, wherever it runs, and the client's safe write."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.listing import hashes_by_date
from rlmodel_studio.files.output import Output, OutputKind
from rlmodel_studio.files.scratch import scratch_folder
from rlmodel_studio.jobs.child import ChildEnded, run_in_child
from rlmodel_studio.jobs.job import Job, name_of
from rlmodel_studio.rllib.upgrade.plan import Plan
from rlmodel_studio.rllib.upgrade.report import FORMAT, REPORT_DATA, Upgraded, UpgradeReport

CHILD_ENVIRONMENT = {
    "RAY_ENABLE_AUTO_CONNECT": "0",  # whatever would start Ray raises instead
    "RAY_USAGE_STATS_ENABLED": "0",
    "RLLIB_TEST_NO_TF_IMPORT": "1",
    "CUDA_VISIBLE_DEVICES": "",
}


def run_upgrade(plan: Plan, progress: Callable[[float, str], None] = lambda *_: None) -> Upgraded:
    """Builds and checks the upgrade in a new process, so that RLlib and the user's code stay out of this one."""
    progress(0.1, "Loading RLlib")
    with scratch_folder("upgrade") as scratch:
        try:
            return run_in_child(_build, (plan,), progress, CHILD_ENVIRONMENT | {"TMPDIR": str(scratch)})
        except ChildEnded as error:
            raise StudioError(plan.subject, f"RLlib's process {error}", "Nothing was written.") from None


def _build(plan: Plan, progress: Callable[[float, str], None]) -> Upgraded:
    from rlmodel_studio.rllib.upgrade.build import build  # which imports RLlib

    return build(plan, progress)


def upgrade_job(plan: Plan) -> Job:
    return Job(f"Upgrade {plan.report.title}", name_of(run_upgrade), lambda: (plan,))


def check_out(out: str | os.PathLike[str], source: str, force: bool) -> Output:
    """The folder for the upgrade of the checkpoint at `source`. Raises now, before any work, if it will not do."""
    return Output(out, UPGRADE, force, [source])


def write_upgrade(upgraded: Upgraded, out: Output | Path, force: bool = False) -> UpgradeReport:
    """Writes the files.

    Given what `check_out` returned, it also refuses a folder that another run has written since.
    """
    output = out if isinstance(out, Output) else Output(out, UPGRADE, force)
    output.write(upgraded.files)
    return upgraded.report


def _listed_by_report(folder: Path) -> dict[str, str]:
    """The files of an upgrade by release 0.1.0, with their hashes."""
    try:
        report = json.loads((folder / REPORT_DATA).read_bytes())
        names = list(report["files"]) if report["format"] == FORMAT else []
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return {}
    return hashes_by_date(folder, names, REPORT_DATA) if names else {}


UPGRADE = OutputKind("upgrade", _listed_by_report)
