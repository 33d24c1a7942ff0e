"""The terms of a query, in the language of the window's filters: `PPO return>200 lr<=1e-3`."""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

_SIGNS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_TERM = re.compile(r'(?:([^\s<>=!"]+)\s*(>=|<=|!=|>|<|=)\s*)?(?:"([^"]*)"|([^\s<>=!]+))')


class Term(NamedTuple):
    """Text to find, or with a `name` the test of one column. All of it is in lower case."""

    name: str | None
    sign: str
    wanted: str

    @property
    def text(self) -> str:
        """The term as plain text, which is what it counts as where no column has its name."""
        return f"{self.name}{self.sign}{self.wanted}" if self.name else self.wanted

    @property
    def number(self) -> float | None:
        try:
            return float(self.wanted)
        except ValueError:
            return None

    def holds_for(self, value: object) -> bool:
        """Compares a number as a number, and all else as text. What is not known passes no test."""
        if isinstance(value, int | float) and not isinstance(value, bool):
            return self.number is not None and self.compares(value, self.number)
        return value is not None and self.compares(str(value).casefold(), self.wanted)

    def compares(self, value: Any, limit: Any) -> bool:
        return _SIGNS[self.sign](value, limit)


def terms_of(query: str) -> list[Term]:
    """The terms, all of which must hold. A value with spaces or signs in it goes in double quotes."""
    found = _TERM.findall(query.casefold())
    return [Term(name or None, sign, quoted or bare) for name, sign, quoted, bare in found]
