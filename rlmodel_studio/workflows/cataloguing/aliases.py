"""Turns `@production` into a path. Every command loads this module, so the catalogue is imported only for an alias."""

import os
import re
from typing import TypeVar

Given = TypeVar("Given", bound=str | os.PathLike[str])
NAME = re.compile(r"\w[\w.+-]{0,99}")
_ALIAS = re.compile(rf"@({NAME.pattern})(?:[/{re.escape(os.sep)}].*)?", re.DOTALL)


def is_alias(path: str | os.PathLike[str]) -> bool:
    """Whether a path starts with an alias. A file or folder that really has such a name comes first."""
    found = _ALIAS.fullmatch(os.fspath(path))
    return found is not None and not os.path.lexists(f"@{found[1]}")


def resolved(path: Given) -> Given | str:
    """The address of an alias's model, with the rest of the path after it. Any other path is given back."""
    return _address(path) if is_alias(path) else path


def _address(path: str | os.PathLike[str]) -> str:
    from rlmodel_studio.workflows.cataloguing.locating import address_of_alias

    alias, _, inner = os.fspath(path)[1:].replace(os.sep, "/").partition("/")
    address = address_of_alias(alias)
    if not inner:
        return address
    place, mark, options = address.partition("?") if "://" in address else (address, "", "")
    return f"{place}/{inner}{mark}{options}"
