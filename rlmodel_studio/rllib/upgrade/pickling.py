"""Pickles that need neither the studio nor a file on `sys.path`, and that hold no bytecode.

A class or function of the upgrade's own files is stored as that file's text and its name. The text runs when Ray
loads the pickle, under whichever Python that is.
"""

import io
import operator
import pickle
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from rlmodel_studio.rllib.upgraded.file_format import TEXT_VARIABLE

_PROTOCOL = 4


class _Call:
    """Loads as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reduced


class Embedder:
    """Pickles the classes and functions of an upgrade's files with those files' text."""

    def __init__(self, modules: Mapping[str, ModuleType], sources: Mapping[str, str]) -> None:
        self.namespaces: dict[str, _Call] = {}
        self._reductions: dict[int, Any] = {}
        for name, module in modules.items():
            namespace = {"__name__": name, TEXT_VARIABLE: sources[name]}
            run = _Call(exec, _Call(compile, sources[name], f"{name}.py", "exec"), namespace)
            self.namespaces[name] = _Call(operator.getitem, (namespace, run), 0)
            for key, value in vars(module).items():
                is_local = (
                    "<locals>" in getattr(value, "__qualname__", "") or getattr(value, "__name__", "") == "<lambda>"
                )
                if callable(value) and (is_local or getattr(value, "__module__", None) == name):
                    self._reductions[id(value)] = operator.getitem, (self.namespaces[name], key)

    def dumps(self, value: Any, kind: type, replacement: tuple[Any, ...]) -> bytes:
        """Every instance of `kind` is stored as the call that `replacement` describes."""
        reductions = self._reductions

        class Pickler(pickle.Pickler):
            def reducer_override(self, item: Any) -> Any:
                return replacement if isinstance(item, kind) else reductions.get(id(item), NotImplemented)

        file = io.BytesIO()
        Pickler(file, _PROTOCOL).dump(value)
        return file.getvalue()
