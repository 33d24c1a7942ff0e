"""What the lines of source that are running say: where the user's code is, and whether it only checks a value."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import sys
import traceback
from typing import Any

from ....user_code.worker import OURS
from .callers import is_users_file


def _running() -> list[tuple[str, int]]:
    """The file and the line of each frame but the worker's, innermost first. Generated code has no source."""
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe())]
    return [(file, line) for file, line in places if not file.startswith((OURS, "<string>"))]


def here() -> str:
    """The user's line that is running, as the end of a sentence."""
    own = [f", in line {line} of {os.path.basename(file)}" for file, line in _running() if is_users_file(file)]
    return own[0] if own else ""


def is_only_checking() -> bool:
    """Whether the user's line, or a library's under it, ends the run or else does nothing, whatever it reads."""
    places = _running()
    own = [depth for depth, (file, _) in enumerate(places) if is_users_file(file)]
    checking = [depth for depth in range(own[0] + 1 if own else 0) if _is_in(_checks, *places[depth])]
    return bool(checking) and not any(_is_in(_guarded, *place) for place in places[checking[-1] : own[-1] + 1])


def _is_in(find: Any, file: str, line: int) -> bool:
    return line in _lines(find, file)


@functools.lru_cache(None)
def _lines(find: Any, file: str) -> set[int]:
    """The lines of all the code that `find` picks from the nodes of a file."""
    nodes = ast.walk(ast.parse("".join(linecache.getlines(file))))
    return {getattr(part, "lineno", 0) for node in nodes for found in find(node) for part in ast.walk(found)}


def _checks(node: ast.AST) -> list[Any]:
    """An assertion, or a condition under which an error is raised at once."""
    if isinstance(node, ast.If) and isinstance(node.body[0], ast.Raise):
        return [node.test]
    return [node] if isinstance(node, ast.Assert) else []


def _guarded(node: ast.AST) -> list[Any]:
    """The statements whose errors may be caught, so that the code takes another course."""
    if isinstance(node, ast.With) and any("suppress" in ast.dump(item) for item in node.items):
        return node.body
    return node.body if isinstance(node, ast.Try) and node.handlers else []
