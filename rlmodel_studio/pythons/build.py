"""Builds the environment that a plan describes."""

import os
import re
from pathlib import Path

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.sizes import size_text
from rlmodel_studio.jobs.program import run_program
from rlmodel_studio.progress import Progress
from rlmodel_studio.pythons import store
from rlmodel_studio.pythons.order import Order
from rlmodel_studio.pythons.plan import LOCK_FILE, Plan, no_python
from rlmodel_studio.pythons.uv import OWN_PYTHON, failure, run_uv

_DOWNLOAD = re.compile(r"\s*Download(ing|ed) (\S+)")
_DOWNLOAD_SHARE = 0.9
_LINES_SHOWN = 12


def already_built(order: Order) -> Path | None:
    """The interpreter of an environment for this order. It needs no network."""
    return next(filter(None, (store.ready_interpreter(order.folder_name(python)) for python in order.pythons)), None)


def build(plan: Plan, progress: Progress) -> Path:
    """The interpreter of the plan's environment. What an interrupted build left is replaced."""
    with store.sole_use(lambda: progress(0, "Waiting for another build to end")):
        if built_meanwhile := already_built(plan.order):
            return built_meanwhile
        store.discard(plan.folder)
        try:
            _make_empty(plan, progress)
            _install(plan, progress)
            _try_imports(plan, progress)
        except BaseException:
            store.discard(plan.folder)
            raise
        store.mark_finished(plan.folder, plan.order.title)
    return store.interpreter(plan.folder)


def _make_empty(plan: Plan, progress: Progress) -> None:
    doing = "Making the environment" if plan.base else f"Downloading Python {plan.python}"
    python = plan.base or f"cpython@{plan.python}"
    finished = run_uv("venv", plan.folder, "--python", python, watch=lambda _: progress(0, doing))
    if finished.status and not plan.base:
        raise no_python(plan.order, "uv could not download it", f"\n\n{finished.errors.strip()}")
    if finished.status:
        cause = f"no virtual environment can be made from {plan.base}"
        raise failure(plan.order.title, cause, ("Repair that Python. Or ", *OWN_PYTHON), finished)


def _install(plan: Plan, progress: Progress) -> None:
    lock = plan.folder / LOCK_FILE
    lock.write_text(plan.lock, "utf-8")
    python, meter = store.interpreter(plan.folder), _Meter(plan, progress)
    finished = run_uv("pip", "install", "--python", python, "--requirements", lock, watch=meter.read)
    if finished.status:
        next_step = ("Try again: what was downloaded is kept. Or ", *OWN_PYTHON)
        raise failure(plan.order.title, "one of its packages cannot be installed", next_step, finished)


def _try_imports(plan: Plan, progress: Progress) -> None:
    """Shows that the environment works. It also leaves the bytecode, without which each import takes thrice as long."""
    statement = f"import {', '.join(plan.order.modules)}"
    command = [str(store.interpreter(plan.folder)), "-I", "-c", statement]
    finished = run_program(command, os.environ, plan.folder, lambda _: progress(_DOWNLOAD_SHARE, "Trying it"))
    if finished.status:
        next_step = ("Name other versions in ", remedies.REQUIREMENTS, ". Or ", *OWN_PYTHON)
        details = "\n".join(finished.errors.strip().splitlines()[-_LINES_SHOWN:])
        raise StudioError(plan.order.title, f"its packages fail on `{statement}`", (*next_step, f"\n\n{details}"))


class _Meter:
    """Tells progress from uv's lines, which name each large download as it begins and ends."""

    def __init__(self, plan: Plan, progress: Progress) -> None:
        self._sizes = {package.name: package.bytes or 0 for package in plan.packages}
        self._total, self._progress = plan.bytes or 1, progress
        self._running: set[str] = set()
        self._done = 0

    def read(self, line: str) -> None:
        if found := _DOWNLOAD.match(line):
            ending, name = found.groups()
            if ending == "ing":
                self._running.add(name)
            else:
                self._running.discard(name)
                self._done += self._sizes.get(name, 0)
        doing = "Installing the packages"
        if self._running:
            name = max(self._running, key=lambda each: self._sizes.get(each, 0))
            size = self._sizes.get(name)
            doing = f"Downloading {name} ({size_text(size)})" if size else f"Downloading {name}"
        self._progress(_DOWNLOAD_SHARE * min(self._done / self._total, 1), doing)
