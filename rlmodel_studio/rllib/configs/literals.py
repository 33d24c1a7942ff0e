"""Writes values as each language spells them."""

import json
import math
import re
from typing import Any

from rlmodel_studio.rllib.configs.kinds import Language


class Verbatim(str):
    """Python code to write as it is."""


def literal(value: Any, language: Language) -> str:
    """A value as one line of Python, YAML or JSON."""
    if isinstance(value, Verbatim):
        return value
    if isinstance(value, dict):
        pairs = (f"{literal(key, language)}: {literal(item, language)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(literal(item, language) for item in value)}]"
    if language == "yaml" and (plain := _plain_yaml(value)):
        return plain
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=not value.isprintable())
    if language == "python":
        return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)
    return json.dumps(value)


def _plain_yaml(value: object) -> str | None:
    """A float, or a word that needs no quotes, as YAML writes it."""
    import yaml  # here, since opening a checkpoint imports this module

    if isinstance(value, float):
        return str(yaml.safe_dump(value).split()[0])  # with the decimal point that YAML needs before an exponent
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./-]*", value) and yaml.safe_load(value) == value:
        return value
    return None
