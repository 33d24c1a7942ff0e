"""An upgrade in two halves: a job that gives verified bytes, wherever it runs, and the client's safe write."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files import remote
from rlmodel_studio.files.output import check_target, write_folder
from rlmodel_studio.jobs.messages import receive, send, take_pipes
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
    with tempfile.TemporaryDirectory(prefix="rlmodel-upgrade-") as scratch, tempfile.TemporaryFile() as log:
        environment = os.environ | CHILD_ENVIRONMENT | {"TMPDIR": scratch}
        # Not `-m`: each of RLlib's connectors inspects the stack, and a frame without a file costs it 0.2 s.
        command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env=environment) as child:
            assert child.stdin and child.stdout
            send(child.stdin, plan)
            for message in receive(child.stdout):
                if isinstance(message, StudioError):
                    raise message
                if isinstance(message, Upgraded):
                    return message
                progress(*message)
        log.seek(0)
        last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    cause = f"RLlib's process ended with code {child.returncode} ({last_line[:300]})"
    raise StudioError(plan.subject, cause, "Nothing was written.")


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


def _serve() -> None:
    incoming, answers = take_pipes()
    plan = next(receive(incoming))
    # The pipe closes when the parent is done with this process, is cancelled or dies.
    threading.Thread(target=lambda: (os.read(incoming.fileno(), 1), os._exit(0)), daemon=True).start()
    from rlmodel_studio.training.upgrade.build import build

    try:
        send(answers, build(plan, lambda *step: send(answers, step)))
    except StudioError as error:
        send(answers, error)


if __name__ == "__main__":
    _serve()
