"""Makes the classes whose code is in the checkpoint. The request holds them only if the user has allowed that."""

from __future__ import annotations

import importlib
import io
import pickle
import sys
from typing import Any

from ....user_code.worker.absent import Absences
from ....user_code.worker.messages import Refusal


def unpickled(pickled: dict[str, Any], names: dict[str, Any], absences: Absences) -> dict[str, Any]:
    """The classes by name. `names` are those of the user's file, which stands in for the training script."""
    own = "{}.{}".format(*sys.version_info)
    if own not in pickled["pythons"]:
        needed = " or ".join(pickled["pythons"]) or "that the studio does not know"
        cause = f"the checkpoint's code is bytecode of Python {needed}, which this Python {own} would misread"
        raise Refusal(cause, "Let the studio build the right one with ", "<auto_python>", ", or give ", "<python>", ".")

    def module(name: str) -> Any:
        try:
            return importlib.import_module(name)
        except ImportError:
            return absences.stand_in(name if name.partition(".")[0] in sys.modules else name.partition(".")[0], name)

    class Unpickler(pickle.Unpickler):
        def find_class(self, home: str, name: str) -> Any:
            if name == "subimport" and "cloudpickle" in home:
                return module
            if home == "__main__":
                return names[name] if name in names else absences.stand_in(f"{home}.{name}")
            found = module(home)
            for part in name.split("."):
                found = getattr(found, part) if hasattr(found, part) else absences.stand_in(f"{home}.{name}")
            return found

    return {name: Unpickler(io.BytesIO(data.tobytes())).load() for name, data in pickled["pickles"].items()}
