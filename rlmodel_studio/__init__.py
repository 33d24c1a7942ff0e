"""Open, inspect and export Ray RLlib checkpoints of any release. docs/library.md describes the public names."""

import importlib
from typing import TYPE_CHECKING, Any

from rlmodel_studio.errors import StudioError, VerificationError

if TYPE_CHECKING:
    from rlmodel_studio import library
    from rlmodel_studio.api import (
        built_pythons,
        check,
        compare,
        evaluate,
        export,
        import_weights,
        open,
        rank,
        record,
        robustness,
        summary,
        upgrade,
        verify,
        warm_start,
        weights,
    )
    from rlmodel_studio.library import report

__all__ = [
    "StudioError",
    "VerificationError",
    "built_pythons",
    "check",
    "compare",
    "evaluate",
    "export",
    "import_weights",
    "library",
    "open",
    "rank",
    "record",
    "report",
    "robustness",
    "summary",
    "upgrade",
    "verify",
    "warm_start",
    "weights",
]


def __getattr__(name: str) -> Any:
    """The functions load on first use, so that a command that needs no NumPy does not wait for it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "library":
        return importlib.import_module("rlmodel_studio.library")
    return getattr(
        importlib.import_module("rlmodel_studio.library" if name == "report" else "rlmodel_studio.api"), name
    )


def __dir__() -> list[str]:
    return __all__
