"""The keys that fit where the cursor is. Half-typed text does not parse, so this goes by brackets and indents."""

import re
from typing import Any, NamedTuple

from rlmodel_studio.rllib.configs.effective import section_defaults
from rlmodel_studio.rllib.configs.kinds import Language
from rlmodel_studio.rllib.configs.literals import literal
from rlmodel_studio.rllib.configs.settings import MULTI_AGENT_KEYS, ReleaseConfig

_BRACKET = re.compile(r"""#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[][(){}]""")
_OWNER = re.compile(r"""(\w+)["']?\]?\s*[:=]?\s*(?:dict)?$""")
_TYPED = re.compile(r"""["']?\w*$""")
_OWN_KEYS = re.compile(r"env_config|custom_model_config|policies|stop")


class Completion(NamedTuple):
    """One key that the editor offers."""

    name: str
    default: str
    text: str  # replaces what `typed` found


def typed(before: str) -> str:
    found = _TYPED.search(before[-100:])
    return found[0] if found else ""


def completions(before: str, language: Language, settings: ReleaseConfig) -> list[Completion]:
    """The keys that may come next. `before` is the text up to the cursor."""
    word = typed(before)
    before = before[: len(before) - len(word)]
    line = before.rpartition("\n")[2]
    opened: list[int] = []
    for found in _BRACKET.finditer(before):
        if found[0] in "([{":
            opened.append(found.start())
        elif found[0] in ")]}":
            del opened[-1:]
    code = re.sub(r"#.*", "", before[-500:]).rstrip()
    if "#" in line:
        return []
    if opened and before[opened[-1]] != "[" and code.endswith((",", "{", "(")):
        owner = _OWNER.search(before[max(0, opened[-1] - 80) : opened[-1]])
        is_call = before[opened[-1]] == "("
        keys = (
            _arguments(settings, owner[1] if owner else "") if is_call else _keys(settings, owner[1] if owner else "")
        )
        pattern = "{}=" if is_call else "{}: " if language == "yaml" else '"{}": '
    elif language == "yaml" and not opened and not line.strip():
        outer = re.findall(rf"^ {{0,{max(len(line) - 1, 0)}}}([\w-]+):", before, re.MULTILINE) if line else []
        keys, pattern = _keys(settings, outer[-1] if outer else ""), "{}: "
    else:
        return []
    wanted = word.strip("\"'").casefold()
    names = sorted(
        (n for n in keys if wanted in n.casefold()), key=lambda n: (not n.startswith(wanted), n[0] == "_", n)
    )
    shown = {name: literal(keys[name], language) for name in names}
    return [
        Completion(name, text, pattern.format(name) + ("" if "<" in text else text)) for name, text in shown.items()
    ]


def _arguments(settings: ReleaseConfig, function: str) -> dict[str, Any]:
    if function == "DefaultModelConfig":
        return settings.release.module or {}
    algorithm = settings.algorithm
    arguments = (algorithm.setters.get(function) or {}).items()
    current = {name: key for name, key in arguments if algorithm.setter(key) == (function, name)}
    return {name: settings.defaults[key] for name, key in current.items() if algorithm.key(key) == key}


def _keys(settings: ReleaseConfig, owner: str) -> dict[str, Any]:
    if _OWN_KEYS.fullmatch(owner):
        return {}
    if owner == "multiagent":
        return {key: settings.defaults[key] for key in MULTI_AGENT_KEYS if key in settings.defaults}
    if inner := section_defaults(settings, settings.key(owner)):
        return {key: default for key, default in inner.items() if default != -1}
    algorithm = settings.algorithm
    return {algorithm.spelling(k, "dict"): v for k, v in algorithm.defaults.items() if k not in algorithm.retired}
