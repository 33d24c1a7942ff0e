"""Finds classes in the user's file. A name from a checkpoint causes no import here, outside RLlib."""

from __future__ import annotations

import importlib
import re
import sys
from typing import Any

from ....user_code.worker.absent import used
from ....user_code.worker.messages import Refusal
from ....user_code.worker.user_file import UserFile
from .guards import until_training

_RLLIBS_OWN = re.compile(r"ray\.rllib\.(algorithms|core|models|examples\.(\w+\.)*(classes|models))\.[\w.]+$")
_FRAMEWORKS = ("torch.nn.", "tensorflow.python.ops.", "tensorflow.python.keras.", "keras.")


class UserModule(UserFile):
    """The user's file, as far as it runs before it would train with Ray."""

    def __init__(self, path: str | None, source: bytes, chosen: str | None = None) -> None:
        super().__init__(path, source, chosen, until_training)

    def find(self, name: str, base: type, what: str, registered: Any = None, is_one_of_many: bool = False) -> Any:
        """The class of this kind that the user chose; or that the checkpoint calls `name`; or the file's only one."""
        if self.chosen and not is_one_of_many and issubclass(self.names[self.chosen], base):
            return self.names[self.chosen]
        short = name.strip("<>'").rpartition(".")[2]
        found = self.names.get(short) if registered is None else registered
        lacking = used(found)  # as after a decorator from an absent module
        if lacking:
            raise lacking
        if registered is not None:
            return registered
        if found is None and _RLLIBS_OWN.match(name):
            try:
                found = getattr(importlib.import_module(name.rpartition(".")[0]), short, None)
            except ImportError:
                next_step = ("Build the right one with ", "<auto_python>", ", or give ", "<python>", ".")
                raise Refusal(f"this Ray has no {name}", *next_step) from None
        if isinstance(found, type) and issubclass(found, base):
            return found
        kinds = {x for x in self.names.values() if isinstance(x, type) and issubclass(x, base)}
        own = {kind for kind in kinds if not kind.__module__.startswith("ray.")}
        own -= {parent for kind in own for parent in kind.__mro__[1:]}
        # A name with a module is a class's own. Any other was registered, often under `if __name__ == "__main__"`.
        if len(own) == 1 and "." not in name:
            return own.pop()
        defined = ", ".join(sorted(kind.__name__ for kind in own)) or "none"
        if not self.names:
            raise Refusal(f"it needs the {what} {name!r}", "Give the file that defines it with ", "<code>", ".")
        advice = "Give the file that does. If the classes lie in several files, give one that imports them all."
        if own:
            example = min(kind.__name__ for kind in own)
            advice = f"If it is one of these, put its name after the file's, as in FILE:{example}."
        raise Refusal(f"the file neither defines nor registers the {what} {name!r} (it has: {defined})", advice)

    def value(self, text: str) -> Any:
        """A class or function in a config, from its dotted name."""
        home, _, short = text.rpartition(".")
        found = getattr(sys.modules.get(home), short, None) if text.startswith(_FRAMEWORKS) else self.names.get(short)
        return _Unsaved(text) if found is None else found


def allow_preprocessors() -> None:
    """Lets a file register its preprocessor under a Ray that has dropped the function for it."""

    def register(name: str, kind: type) -> None:
        from ray.tune.registry import RLLIB_PREPROCESSOR, _global_registry

        _global_registry.register(RLLIB_PREPROCESSOR, name, kind)

    catalog = getattr(sys.modules.get("ray.rllib.models"), "ModelCatalog", None)
    if catalog and not hasattr(catalog, "register_custom_preprocessor"):
        catalog.register_custom_preprocessor = register


class _Unsaved:
    """Stands for an object in a config that cannot be made from data. A model may hold it, but not use it."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "text":  # copying asks for these
            raise AttributeError(name)
        return self()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise Refusal(
            f"the model uses {self.text} from its config, which a checkpoint does not hold as data",
            "Define or import it in the file, or set it in the model's own code.",
        )

    __getitem__ = __iter__ = __float__ = __index__ = __call__
