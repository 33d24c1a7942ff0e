"""A number of bytes as people read it."""

_UNITS = (("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3))


def size_text(count: int) -> str:
    """The size in its largest unit, to a tenth where it is under ten."""
    for name, unit in _UNITS:
        if count >= unit:
            return f"{round(count / unit, 1 if count < 10 * unit else 0):g} {name}"
    return f"{count} B"
