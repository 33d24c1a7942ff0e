"""Runs the user's file, with its project's folders on the path."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import sys
import tempfile
import types
from importlib.util import decode_source
from typing import Any, Callable, ContextManager

from .absent import used
from .messages import Refusal

_RELATIVE_IMPORT = re.compile(rb"^\s*from\s+(\.+)", re.MULTILINE)
_PROJECT_MARKS = (".git", "pyproject.toml", "setup.py", "requirements.txt", "README.md")


class UserFile:
    """The user's file as an imported module."""

    def __init__(
        self, path: str | None, source: bytes, chosen: str | None, guard: Callable[[], ContextManager[None]]
    ) -> None:
        """Runs `source`, which the user agreed to, whatever the file holds by now. `chosen` names a class in it.

        The file runs inside `guard`, which ends it where it would train.
        """
        self.chosen = chosen
        self.names: dict[str, Any] = {}
        self.own_names: dict[str, Any] = {}  # the file's globals, without those of the modules that it imports
        if path is None:
            return
        folder, name = os.path.dirname(path), os.path.splitext(os.path.basename(path))[0]
        with contextlib.suppress(FileNotFoundError):  # on a cluster's node
            os.chdir(folder)
        package, root = _package_of(folder, source)
        sys.path[:0], sys.argv[:] = [folder, root], [path]
        # The training script may have lain higher up, and its imports start there. Installed packages go first.
        higher = _up_to_the_project(folder)
        sys.path += higher
        root = min([root, *higher], key=len)
        # A package that imports this file must not find it half run, so it gets a copy of its own.
        is_taken = name == "__main__" or _is_in_init(folder, name)
        name = package + "." + name if package else name
        module = types.ModuleType("_user_" + name if is_taken or name in sys.modules else name)
        module.__file__, module.__package__ = path, package
        sys.modules[module.__name__] = module
        code = compile(source, path, "exec", dont_inherit=True)
        linecache.cache[path] = (len(source), None, decode_source(source).splitlines(True), path)
        known = set(sys.modules)
        with guard():
            exec(code, vars(module))
        # A class may come from a module that the file imports, and the file's own names win.
        for imported in (sys.modules[key] for key in sorted(set(sys.modules) - known)):
            if str(getattr(imported, "__dict__", {}).get("__file__")).startswith(root + os.sep):
                self.names.update(vars(imported))
        self.own_names = vars(module)
        self.names.update(self.own_names)
        if chosen and not isinstance(self.names.get(chosen), type):
            raise used(self.names.get(chosen)) or Refusal(f"it has no class {chosen}", "Correct the name.")


def _package_of(folder: str, source: bytes) -> tuple[str, str]:
    """The dotted name of the package that a folder is, if any, and the folder from which that is imported."""
    parts: list[str] = []
    depth = max(map(len, _RELATIVE_IMPORT.findall(source)), default=0)  # a package needs no __init__.py
    while os.path.dirname(folder) != folder:
        if len(parts) >= depth and not os.path.isfile(os.path.join(folder, "__init__.py")):
            break
        folder, part = os.path.split(folder)
        parts.insert(0, part)
    return ".".join(parts), folder


def _is_in_init(folder: str, name: str) -> bool:
    with contextlib.suppress(OSError), open(os.path.join(folder, "__init__.py"), "rb") as file:
        return os.fsencode(name) in file.read()
    return False


def _up_to_the_project(folder: str) -> list[str]:
    """The folders above this one, as far as the root of its project: a repository, or the outermost with a mark."""
    above: list[str] = []
    inside = 0  # how many of them lie in the project
    while not os.path.exists(os.path.join(folder, ".git")):
        folder = os.path.dirname(folder)
        if folder in (os.path.dirname(folder), os.path.expanduser("~"), tempfile.gettempdir()):
            break
        above.append(folder)
        if any(os.path.exists(os.path.join(folder, mark)) for mark in _PROJECT_MARKS):
            inside = len(above)
    return above[:inside]
