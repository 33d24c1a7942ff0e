"""The spaces of well-known environments, retired ones included, for checkpoints and configs that only name one."""

import json
from functools import cache

from rlmodel_studio.bundled import resource
from rlmodel_studio.spaces.model import Space
from rlmodel_studio.spaces.text import parse_space


@cache
def known_environments() -> dict[str, list[str]]:
    """The text of the observation and action space, by environment id."""
    groups = json.loads(resource("environments.json").read_text(encoding="utf-8"))
    return {name: spaces for names, spaces in groups.items() for name in names.split()}


def known_spaces(env: object) -> tuple[Space, Space] | None:
    spaces = known_environments().get(env) if isinstance(env, str) else None
    return (parse_space(spaces[0]), parse_space(spaces[1])) if spaces else None
