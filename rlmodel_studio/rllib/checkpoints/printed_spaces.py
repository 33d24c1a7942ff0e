"""Reads the spaces that params.json and result.json print for each policy of a multi-agent config."""

import re
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.spaces.model import Space
from rlmodel_studio.spaces.text import parse_space

# gym 0.17.3 to 0.20 print a Box's lowest and highest bound, whatever the others are.
_ONE_PAIR_FOR_SEVERAL = re.compile(r"Box\([^\[\](),]+, [^\[\](),]+, \((?!1,\))([\d, ]+)\), (\w+)\)")


def printed_space(text: Any, bounds_matter: bool) -> Space | None:
    """The space that the text shows, if any. Where bounds matter, those that it may have shortened are unknown."""
    if not isinstance(text, str):
        return None
    try:
        return parse_space(_ONE_PAIR_FOR_SEVERAL.sub(r"Box([...], [...], (\1), \2)", text) if bounds_matter else text)
    except StudioError:
        return None
