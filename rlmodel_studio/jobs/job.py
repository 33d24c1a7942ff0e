"""A piece of heavy work, described so that any runner can do it."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ActorPool:
    """A set of long-lived Ray actors that no other kind of job shares."""

    name: str
    warm_up: str | None = None  # "module:function", run once in each new actor.


@dataclass(frozen=True)
class Job:
    """A call of `function(*arguments(), progress=...)` in a Ray worker.

    The function takes and returns data, never this machine's paths. Reading belongs in `arguments` and writing in
    `finish`: both run in the client, on the thread that iterates `Runner.events`. The function may call
    `progress(fraction, message)`, with a third argument for data to show at once.
    """

    title: str
    function: str  # "module:function"
    arguments: Callable[[], tuple[Any, ...]]
    finish: Callable[[Any], Any] = lambda result: result
    pool: ActorPool | None = None  # Without a pool, the job is a plain Ray task.
    id: int = field(default_factory=itertools.count(1).__next__, init=False)


def name_of(function: Callable[..., Any]) -> str:
    """The name by which a worker finds a module's function."""
    return f"{function.__module__}:{function.__name__}"
