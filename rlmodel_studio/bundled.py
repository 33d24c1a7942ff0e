"""Finds the files that ship with the app: icons, the sample checkpoint, per-release tables and the manual."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def resource(*parts: str) -> Path:
    """A path under `resources/`, which is inside the package when installed and beside it in a checkout."""
    installed = _PACKAGE / "resources"
    return (installed if installed.is_dir() else _PACKAGE.parent / "resources").joinpath(*parts)


def manual_folder() -> Path:
    """The pages of `docs/`, which are among the resources when installed."""
    installed = _PACKAGE / "resources" / "docs"
    return installed if installed.is_dir() else _PACKAGE.parent / "docs"
