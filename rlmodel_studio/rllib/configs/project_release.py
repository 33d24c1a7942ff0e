"""The Ray releases that a project can run on, by its lock file, its requirements and its imports."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rlmodel_studio.rllib.configs.project import Project
from rlmodel_studio.rllib.releases.tables import full_version, release_names, releases_with_module

_FILES = (
    *("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock", "requirements.txt", "requirements*.txt"),
    *("requirements/*.txt", "pyproject.toml", "Pipfile", "setup.py", "setup.cfg", "environment.y*ml"),
)
_LARGEST_FILE = 5_000_000
_LOCKED = re.compile(
    r'^name = "ray"\nversion = "(\d+\.\d+[\w.]*)"|"ray": \{[^{}]*?"version": "==(\d+\.\d+[\w.]*)"', re.MULTILINE
)
_BOUND = r"(?:[=~<>!]=|===|[<>=^~]) *\d+(?:\.(?:\d+|\*))*\w*"
_REQUIRED = re.compile(
    rf"""(?:^[ \t-]*|["'])ray(?:-\w+)? *(?:\[[^\]\n]*\])? *\(? *((?:{_BOUND} *,? *)+)""", re.MULTILINE | re.IGNORECASE
)
_POETRY = re.compile(r"""^"?ray"? *= *(?:\{[^}\n]*?version *= *)?["']([^"'\n]*\d[^"'\n]*)["']""", re.MULTILINE)


@dataclass(frozen=True)
class Evidence:
    """What a project says of its release."""

    exact: str | None
    allowed: list[str]  # of the releases that were asked about
    reason: str  # it follows "because"


def project_release(project: Project, installed: str) -> Evidence | None:
    """None if the project says nothing, or nothing against the installed release."""
    allowed, reasons = [installed, *reversed(release_names())], []
    for file, wanted in _requirements(project):
        if exact := re.fullmatch(r"={0,3} *(\d+\.\d+(?:\.\d+)?)(?:\.\*|[a-z.]\w*)?", wanted):
            return Evidence(exact[1], [], f"{file.name} asks for it")
        if fitting := [name for name in allowed if _satisfies(full_version(name), wanted)]:
            reasons += [f"{file.name} asks for ray {wanted}"] if installed not in fitting else []
            allowed = fitting
        break
    for module in _rllib_imports(project) if project.main.language == "python" else ():
        having = releases_with_module(module, allowed)
        if having and allowed[0] not in having:
            reasons.append(f"the script imports {module}, which Ray {allowed[0]} lacks")
        allowed = having or allowed
    return Evidence(None, allowed, " and ".join(reasons[:2])) if reasons else None


def _requirements(project: Project) -> Iterator[tuple[Path, str]]:
    """The versions of Ray that files of the project ask for: the nearest folder first, and in it a lock file."""
    for folder in project.folders:
        for pattern in _FILES:
            with suppress(OSError):
                for file in sorted(folder.glob(pattern)):
                    if file.is_file() and file.stat().st_size <= _LARGEST_FILE and (wanted := _wanted(file)):
                        yield file, wanted


def _wanted(file: Path) -> str | None:
    data = file.read_bytes()
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    text = re.sub(r"#.*", "", re.sub(r"\r\n?", "\n", text))
    if "lock" in file.name:
        locked = _LOCKED.search(text)
        return locked and (locked[1] or locked[2])
    found = _POETRY.search(text) or _REQUIRED.search(text)
    return found and found[1].strip(", ")


def _satisfies(version: tuple[int, ...], wanted: str) -> bool:
    for sign, text in re.findall(r"([=~<>!^]*) *(\d+(?:\.\d+)*)", wanted):
        bound = tuple(map(int, text.split(".")))
        padded = (*bound, 0, 0)[:3]
        shared = {"^": 1 + (bound[0] == 0), "~": 2, "~=": max(len(bound) - 1, 1)}.get(sign, len(bound))
        holds = {
            "<": version < padded,
            "<=": version[:2] <= padded[:2],
            ">": version > padded,
            ">=": version[:2] >= padded[:2],
            "!=": version[: len(bound)] != bound,
        }.get(sign, version[:2] >= padded[:2] and version[:shared] == bound[:shared])
        if not holds:
            return False
    return True


def _rllib_imports(project: Project) -> list[str]:
    """RLlib's modules that the project imports outright, and so not under a `try` or an `if`."""
    names = []
    for tree in project.trees:
        for node in tree.body:
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return list(dict.fromkeys(name for name in names if name.startswith("ray.rllib.")))
