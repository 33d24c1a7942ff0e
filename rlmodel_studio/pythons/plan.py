"""Works out what building an environment will download, without downloading it."""

import json
import re
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.sizes import size_text
from rlmodel_studio.progress import Progress
from rlmodel_studio.pythons.order import Order
from rlmodel_studio.pythons.store import reporting_unwritable, store_folder
from rlmodel_studio.pythons.uv import OWN_PYTHON, Watch, failure, run_uv

LOCK_FILE = "pylock.toml"
_MOST_NAMED = 3
_WHEELS_FROM_PYPI = re.compile(r'^(?=wheels = \[\s*\{ url = "https://files\.pythonhosted\.org/)', re.MULTILINE)


@dataclass(frozen=True)
class Package:
    """One package of a plan."""

    name: str
    version: str
    bytes: int | None  # to download: 0 for a file on this machine, and None if its index does not say


@dataclass(frozen=True)
class Plan:
    """Exactly what an environment will be made of."""

    order: Order
    python: str  # such as "3.8"
    base: str | None  # the installed Python that it is made from; None if uv has to download one
    packages: tuple[Package, ...]
    lock: str  # the text of a pylock.toml

    @property
    def folder(self) -> Path:
        return store_folder() / self.order.folder_name(self.python)

    @property
    def bytes(self) -> int:
        return sum(package.bytes or 0 for package in self.packages)

    def __str__(self) -> str:
        """What will be downloaded, how large it is, and where it goes."""
        count, python = len(self.packages), f"Python {self.python}"
        sentences = [f"{self.order.title}, on {python}, needs {count} packages: {size_text(self.bytes)} to download."]
        largest = sorted((each for each in self.packages if each.bytes), key=lambda each: -(each.bytes or 0))
        if named := [f"{each.name} {each.version} ({size_text(each.bytes or 0)})" for each in largest[:_MOST_NAMED]]:
            sentences.append(f"The largest are {', '.join(named)}.")
        if unknown := [f"{each.name} {each.version}" for each in self.packages if each.bytes is None]:
            more = f" and {len(unknown) - _MOST_NAMED} more" if unknown[_MOST_NAMED:] else ""
            sentences.append(f"That leaves out {', '.join(unknown[:_MOST_NAMED])}{more}, of which no size is given.")
        if self.base is None:
            sentences.append(f"{python} is not installed, so uv downloads that too.")
        return " ".join([*sentences, f"What an earlier build fetched is used again. It goes to {self.folder}."])


def make_plan(order: Order, progress: Progress) -> Plan:
    """Chooses a Python, and asks the package index for the versions and sizes."""

    def watch(line: str) -> None:
        progress(0, f"Asking the package index about {order.title}")

    with reporting_unwritable():
        python, base = _chosen_python(order, watch)
        lock = _resolved(order, python, base, watch)
    return Plan(order, python, base, _packages(lock), with_index_named(lock))


def with_index_named(lock: str) -> str:
    """The lock, with PyPI named as the index of its wheels. Behind a proxy, uv would download them again otherwise."""
    return lock if "\nindex = " in lock else _WHEELS_FROM_PYPI.sub('index = "https://pypi.org/simple"\n', lock)


def _chosen_python(order: Order, watch: Watch) -> tuple[str, str | None]:
    """The best of the order's Pythons that is installed, with its path; or else the best that uv can download."""
    for python in order.pythons:
        found = run_uv("python", "find", f"cpython@{python}", "--system", watch=watch)
        if found.status == 0:
            return python, found.output.strip()
    for python in order.pythons:
        listed = run_uv("python", "list", f"cpython@{python}", "--output-format", "json", watch=watch)
        if listed.status == 0 and json.loads(listed.output):
            return python, None
    raise no_python(order, "uv has none to download")


def no_python(order: Order, why: str, details: str = "") -> StudioError:
    versions = " or ".join(order.pythons)
    next_step = (f"Install Python {versions}, as with pyenv or conda, and try again. Or ", *OWN_PYTHON, details)
    return StudioError(order.title, f"it needs Python {versions}, but none is installed, and {why}", next_step)


def _resolved(order: Order, python: str, base: str | None, watch: Watch) -> str:
    with tempfile.TemporaryDirectory(prefix="rlmodel-plan-") as scratch:
        wanted, overrides, lock = (Path(scratch, name) for name in ("wanted.txt", "overrides.txt", LOCK_FILE))
        wanted.write_text("\n".join(order.requirements), "utf-8")
        overrides.write_text("\n".join(order.overrides), "utf-8")
        files = [wanted, order.own.path] if order.own else [wanted]
        arguments: list[str | Path] = ["pip", "compile", *files, "--overrides", overrides]
        arguments += ["--output-file", lock, "--no-header"]
        arguments += ["--python", base or sys.executable, "--python-version", python]
        folder = order.own.path.parent if order.own else None  # where the file's relative paths start
        finished = run_uv(*arguments, watch=watch, folder=folder)
        if finished.status == 0 and not _has_cuda_torch(finished.output):
            return finished.output
        lock.unlink(missing_ok=True)
        # PyPI's torch for Linux is mostly CUDA, which a trace never uses. Only torch's own index has the CPU build.
        smaller = run_uv(*arguments, "--torch-backend", "cpu", watch=watch, folder=folder)
    if smaller.status == 0 or finished.status == 0:
        return smaller.output if smaller.status == 0 else finished.output
    cause = f"no set of packages fits it on Python {python} and this system"
    if order.own:
        next_step = (f"Keep in {order.own.path.name} only what the model uses. Or ", *OWN_PYTHON)
    else:
        next_step = ("Name other versions, such as ray==X.Y.Z, in ", remedies.REQUIREMENTS, ". Or ", *OWN_PYTHON)
    raise failure(order.title, cause, next_step, finished)


def _has_cuda_torch(lock: str) -> bool:
    packages = _packages(lock) if sys.platform == "linux" else ()
    return any(package.name == "torch" and "+" not in package.version for package in packages)


def _packages(lock: str) -> tuple[Package, ...]:
    return tuple(map(_package, tomllib.loads(lock).get("packages", ())))


def _package(entry: dict[str, Any]) -> Package:
    # Where several wheels fit this system, they differ little.
    file = next(iter(entry.get("wheels", ())), None) or entry.get("sdist") or entry.get("archive") or entry.get("vcs")
    is_remote = file and not str(file.get("url", "file:")).startswith("file:")
    return Package(entry["name"], entry.get("version", ""), file.get("size") if file and is_remote else 0)
