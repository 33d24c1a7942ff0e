"""Lets the user's code import modules that are not installed, as long as the model does not use them.

An import statement of the user's that fails gives a stand-in. While their file runs, a stand-in can be called, derived
from and passed around. It never gives a value, and once the model is being built, any use of it stops the job by name.
"""

from __future__ import annotations

import ast
import builtins
import linecache
import os
import sys
import sysconfig
import types
from importlib.util import resolve_name
from typing import Any, Callable

from . import OURS

_LIBRARIES = (sysconfig.get_paths()["stdlib"] + os.sep, OURS)
_CATCHES_IMPORTS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}
_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "or", "and")
_GIVE_STAND_INS = ("call", "getitem", "setitem", "enter", "neg", *_OPERATORS, *("r" + name for name in _OPERATORS))
_GIVE_VALUES = ("bool", "int", "float", "index", "len", "iter", "contains", "array", "fspath", "lt", "le", "gt", "ge")


class AbsentUsed(BaseException):
    """The code needs something that is absent. It must pass the code's `except Exception`.

    Its arguments are the absent module or name, and what of it was used.
    """


class Absences:
    """The modules and names that the user's code imported in vain."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.is_strict = False  # whether every use of a stand-in stops the job
        self._starred: list[str] = []  # from which `*` was imported, so that any name may be lacking
        self._import = builtins.__import__

    def watch_imports(self) -> None:
        builtins.__import__ = self._imported

    def _imported(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        # C code that imports passes a list, and expects the failure of an optional module.
        if isinstance(fromlist, list) or not _is_users(globals):
            return self._import(name, globals, locals, fromlist, level)
        frame, starred_before = sys._getframe(1), len(self._starred)
        try:
            module = self._import(name, globals, locals, fromlist, level)
        except ImportError as error:
            if _has_fallback(frame) or _is_raised_by_user(error) or (level and not globals.get("__package__")):
                raise
            return self._in_place_of(_whole_name(name, globals, level), fromlist)
        except AbsentUsed as use:
            # A module of the user's cannot run without what is absent, so it is absent too.
            return self._in_place_of(_whole_name(name, globals, level), fromlist, use.args[0])
        except NameError:
            if not self._starred[starred_before:]:
                raise
            return self._in_place_of(_whole_name(name, globals, level), fromlist, self._starred[-1])
        if _is_folder_of_logs(module):
            return self._in_place_of(name, fromlist) if fromlist else self.stand_in(name)
        lacking = [each for each in fromlist or () if each != "*" and not hasattr(module, each)]
        if lacking and not _is_users(vars(module)) and not _has_fallback(frame):
            return _Extended(module, {each: self.stand_in(f"{module.__name__}.{each}") for each in lacking})
        return module

    def _in_place_of(self, name: str, fromlist: Any, cause: str | None = None) -> Any:
        """What the import statement gets: the module itself for `from`, and else its topmost package."""
        parts = name.split(".")
        paths = [".".join(parts[: count + 1]) for count in range(len(parts))]
        first = next((path for path in paths if path not in sys.modules), name)
        absent = cause or first
        chain = [self.stand_in(absent, path) if len(path) >= len(first) else sys.modules[path] for path in paths]
        if fromlist:
            self._starred += [absent] if "*" in fromlist else []
            vars(chain[-1]).update({each: self.stand_in(absent, f"{name}.{each}") for each in fromlist})
            return chain[-1]
        for package, part, module in zip(chain, parts[1:], chain[1:]):
            vars(package).setdefault(part, module)
        return chain[0]

    def stand_in(self, absent: str, path: str | None = None) -> Any:
        if absent not in self.names:
            self.names.append(absent)
        return _StandIn(self, absent, path or absent)


def used(value: Any) -> AbsentUsed | None:
    """The error for needing this value, if it is a stand-in."""
    return AbsentUsed(vars(value)["_absent"], vars(value)["_path"]) if type(value) is _StandIn else None


class _StandIn:
    """An absent module, or something that came from one."""

    def __init__(self, absences: Absences, absent: str, path: str) -> None:
        vars(self).update(_absences=absences, _absent=absent, _path=path)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return types.ModuleType  # for `inspect.getfile`

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return []
        if name.startswith("_") and name not in ("__version__", "__file__"):  # libraries probe for these
            raise AttributeError(name)
        if self._absences.is_strict:
            raise AbsentUsed(self._absent, f"{self._path}.{name}")
        if name == "__file__":  # scripts make the paths of a simulator's data from it
            return os.path.join(f"<absent {self._absent}>", "__init__.py")
        return _StandIn(self._absences, self._absent, f"{self._path}.{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        _pass_on(self)

    def __repr__(self) -> str:
        _pass_on(self)
        return f"<absent {self._path}>"

    def __eq__(self, other: Any) -> bool:
        return other is self if isinstance(other, (type, _StandIn)) or not _is_called_by_user() else _refuse(self)

    def __hash__(self) -> int:
        return id(self)

    def __exit__(self, *_: Any) -> None:
        return None

    def __instancecheck__(self, value: Any) -> bool:
        return False

    __subclasscheck__ = __instancecheck__

    def __deepcopy__(self, memo: Any) -> Any:
        return self

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (_base_class(self),)


def _refuse(stand_in: Any, *args: Any, **kwargs: Any) -> Any:
    raise AbsentUsed(stand_in._absent, stand_in._path)


def _pass_on(stand_in: Any, *args: Any, **kwargs: Any) -> Any:
    return _refuse(stand_in) if stand_in._absences.is_strict else stand_in


def _add_methods(names: tuple[str, ...], method: Callable[..., Any]) -> None:
    for name in names:
        setattr(_StandIn, f"__{name}__", method)


_add_methods(_GIVE_STAND_INS, _pass_on)
_add_methods(_GIVE_VALUES, _refuse)


def _base_class(stand_in: Any) -> type:
    """A class to derive from. An instance lacks what the real one would give it, so the model may not touch one."""

    class Base:
        def __init_subclass__(cls, **options: Any) -> None:
            pass

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            _pass_on(stand_in)

        def __getattribute__(self, name: str) -> Any:
            if not name.startswith("__"):
                _pass_on(stand_in)
            return super().__getattribute__(name)

        def __getattr__(self, name: str) -> Any:
            return getattr(stand_in, name)

    return Base


class _Extended:
    """An installed module, with stand-ins for names that this version of it lacks."""

    def __init__(self, module: types.ModuleType, more: dict[str, Any]) -> None:
        vars(self).update(more, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _whole_name(name: str, names: dict[str, Any], level: int) -> str:
    return resolve_name("." * level + name, names.get("__package__")) if level else name


def _is_users(names: Any) -> bool:
    """Whether these are the globals of the user's code. Those of a notebook have no file."""
    if not isinstance(names, dict):
        return False
    file = names.get("__file__")
    if not isinstance(file, str):
        return names.get("__name__") == "__main__"
    return not (file.startswith(_LIBRARIES) or "site-packages" in file or "dist-packages" in file)


def _is_called_by_user() -> bool:
    return _is_users(sys._getframe(2).f_globals)


def _is_raised_by_user(error: ImportError) -> bool:
    """Whether a module of the user's own was found, and failed. That is a fault in it, such as an import circle."""
    entry = error.__traceback__
    while entry and not _is_users(entry.tb_frame.f_globals):
        entry = entry.tb_next
    return entry is not None


def _is_folder_of_logs(module: Any) -> bool:
    """Whether it is the folder that `wandb` leaves beside a script. Python takes that for a package with no code."""
    return getattr(module, "__name__", None) == "wandb" and not getattr(module, "__file__", None)


def _has_fallback(frame: types.FrameType) -> bool:
    """Whether the import stands in a `try` that goes on without the module. Such code is left to take that course."""
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except SyntaxError:
        return False
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and any(map(_goes_on, node.handlers)):
            guarded = [part for line in node.body for part in ast.walk(line)]
            if any(getattr(part, "lineno", None) == frame.f_lineno for part in guarded):
                return True
    return False


def _goes_on(handler: ast.ExceptHandler) -> bool:
    caught = {part.id for part in ast.walk(handler.type) if isinstance(part, ast.Name)} if handler.type else None
    if caught is not None and not caught & _CATCHES_IMPORTS:
        return False
    parts = [part for line in handler.body for part in ast.walk(line)]
    called = {getattr(part.func, "id", getattr(part.func, "attr", "")) for part in parts if isinstance(part, ast.Call)}
    return not (any(isinstance(part, ast.Raise) for part in parts) or called & {"exit", "quit", "_exit"})
