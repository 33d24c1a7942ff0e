"""How long work tells its caller how far it is."""

from collections.abc import Callable

Progress = Callable[[float, str], object]  # takes the fraction that is done, and what is being done now


def no_progress(fraction: float, message: str) -> None:
    pass


def part_of(progress: Progress, index: int, count: int) -> Progress:
    """The progress of one of `count` equal parts of the work."""
    return lambda fraction, message: progress((index + fraction) / count, message)
