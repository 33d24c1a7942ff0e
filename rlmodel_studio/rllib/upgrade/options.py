"""What the user decides about an upgrade."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource

USER_FILE = "user_code"
_ENV_AS_CLASS = """

# Added by the upgrade: RLlib takes a class or a name, and not a function.
if not isinstance(env, (type, str)):

    class UserEnv:
        def __new__(cls, config=None, make=env):
            return make(config)

    env = UserEnv
"""


@dataclass(frozen=True)
class UserFile:
    """The user's own file. Planning only parses it; it runs in the process that writes the checkpoint."""

    path: Path
    text: str
    names: frozenset[str]  # what it defines or imports at the top level
    registers_env: bool

    @classmethod
    def read(cls, path: Path) -> "UserFile":
        from importlib.util import decode_source

        try:
            text = decode_source(LocalSource(path).read())
            tree = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise StudioError(path, f"it is not valid Python ({error})", "Correct the file.") from error
        names: set[str] = set()
        for statement in tree.body:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                names.add(statement.name)
            elif isinstance(statement, ast.ImportFrom):
                names |= {alias.asname or alias.name for alias in statement.names}
            elif isinstance(statement, ast.Assign | ast.AnnAssign):
                targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
                names |= {target.id for target in targets if isinstance(target, ast.Name)}
        text += _ENV_AS_CLASS * ("env" in names)
        calls = (ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call))
        return cls(
            path.absolute(), text, frozenset(names), any(c.endswith(("register_env", "register")) for c in calls)
        )


@dataclass(frozen=True)
class Options:
    """What the user asks of an upgrade."""

    settings: Mapping[str, Any] = field(default_factory=dict)  # config keys to set, under any name they have had
    local: bool = False  # no GPU, and no remote EnvRunner or Learner
    agents: Mapping[str, str] = field(default_factory=dict)  # agent id or pattern -> policy id
    code: UserFile | None = None


def setting_value(text: str) -> Any:
    """A Python literal, `true`, `false` or `null`; anything else is text."""
    try:
        return ast.literal_eval({"true": "True", "false": "False", "null": "None"}.get(text, text))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return text
