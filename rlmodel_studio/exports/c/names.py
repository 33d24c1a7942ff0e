"""Makes C names and comments of text that may be the user's."""

import re
from collections.abc import Iterable

from rlmodel_studio.errors import StudioError
from rlmodel_studio.network.tracing import unused_name

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue contract_assert decltype default delete do double
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq
"""
# Compilers and the usual headers define these as macros.
_MACROS = "complex errno far i386 imaginary interface linux near noreturn small stderr stdin stdout unix"
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS}".split())
_LIKE_A_MACRO_OR_TYPE = re.compile(r"[A-Z][A-Z0-9_]*[A-Z0-9]|(u?int\w*|size|ptrdiff|w?char\d*)_t")
_LONGEST_PREFIX = 40


def require_prefix(prefix: str) -> None:
    """Raises StudioError unless C names can start with this."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", prefix) or len(prefix) > _LONGEST_PREFIX:
        next_step = f"Give up to {_LONGEST_PREFIX} letters, digits and single underscores, starting with a letter."
        raise StudioError(f"name {prefix!r}", "C names cannot start with it", next_step)


def field_names(names: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """Each name's field in one struct: the name itself, wherever C and C++ allow that."""
    wanted = {name: _field_name(name) for name in names}
    used = set(taken)
    fields = {}
    for name in sorted(wanted, key=lambda name: wanted[name] != name):  # a name that is fine is never displaced
        fields[name] = unused_name(wanted[name], used)
        used.add(fields[name])
    return {name: fields[name] for name in wanted}


def _field_name(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)
    if not plain[:1].isalpha():
        return f"field_{plain.lstrip('_')}"
    return f"{plain}_" if plain in _RESERVED or _LIKE_A_MACRO_OR_TYPE.fullmatch(plain) else plain


def variable_name(text: str, number: int) -> str:
    """A name that tells of the text. No keyword and none of our functions ends in an underscore and a number."""
    plain = "_".join(word[:16] for word in re.findall(r"[a-z0-9]+", text.lower())[-4:])
    return f"{plain if plain[:1].isalpha() else 'value' + plain}_{number}"


def comment(text: str) -> str:
    """A comment of one line, in ASCII, with nothing that could end it, open another, or be a trigraph."""
    plain = " ".join(text.split()).replace("×", "x")
    plain = re.sub(r"[^ -~]|\\", "_", plain)
    return "/* " + re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain) + " */"
