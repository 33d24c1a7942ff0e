"""Picks from functions.c the functions that a piece of C calls, since it may use no library."""

import re
from functools import cache
from importlib.resources import files

# A function with one of these words stands for one function for each of the types.
_TYPES = {
    "REAL": ("float", "double"),
    "WHOLE": tuple(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


def functions_for(code: str) -> list[str]:
    """The definitions that the code needs, each after those that it needs itself."""
    called, needed = _calls(code), []
    for name, definition in reversed(_definitions().items()):
        if name in called:
            needed.append(definition)
            called |= _calls(definition)
    return needed[::-1]


def _calls(code: str) -> set[str]:
    return set(re.findall(r"(\w+)\(", re.sub(r"/\*.*?\*/", "", code, flags=re.DOTALL)))


@cache
def _definitions() -> dict[str, str]:
    _, *paragraphs = files(__package__).joinpath("functions.c").read_text(encoding="utf-8").strip().split("\n\n")
    definitions = {}
    for paragraph in paragraphs:
        variants = [paragraph.replace(word, name) for word in _TYPES if word in paragraph for name in _TYPES[word]]
        for definition in variants or [paragraph]:
            [name] = re.findall(r"^static inline \w+ (\w+)\(", definition, re.MULTILINE)
            definitions[name] = definition
    return definitions
