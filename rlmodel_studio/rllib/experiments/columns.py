"""The numbers of a log as one array for each metric, and the way in which every kind of log fills them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.rllib.experiments.metric_names import ITERATION, ranked_common_name

# A metric that was logged as NaN tells of a fault, and one that was not logged does not. Until the rows are complete,
# this number stands for the former, and NaN for the latter.
LOGGED_NAN = 1.2345678987654e308
Pause = Callable[[], object]  # Is called between the parts of a long read. It may wait, or raise to end the read.


@dataclass
class Columns:
    """Rows of a log in the order in which they were written, gathered in blocks."""

    extra: frozenset[str] | None  # The logged names to keep beside the main metrics; None for all.
    names: set[str] = field(default_factory=set)  # Of all the numbers that were seen, kept or not.
    lost: int = 0  # How many lines or records were damaged.
    _blocks: list[dict[str, Array]] = field(default_factory=list)

    def wants(self, name: str) -> bool:
        return self.extra is None or name in self.extra or ranked_common_name(name) is not None

    def add_rows(self, names: Sequence[str], rows: Sequence[Sequence[float | None]]) -> None:
        """Adds rows that have a value, or None, for each of these logged names."""
        if not rows:
            return
        if ITERATION not in names:
            self.lost += len(rows)
            return
        table = np.array(rows, float).T
        is_numbered = np.abs(table[names.index(ITERATION)]) < 2**53
        if not is_numbered.all():
            self.lost += int((~is_numbered).sum())
            table = table[:, is_numbered]
        logged = dict(zip(names, table, strict=True))
        block = {name: values for name, values in logged.items() if self.extra is None or name in self.extra}
        for common, sources in _by_common_name(tuple(names)).items():
            block[common] = logged[sources[0]]
            for source in sources[1:]:
                block[common] = np.where(np.isnan(block[common]), logged[source], block[common])
        self._blocks.append(block)

    def add_records(self, records: Sequence[Mapping[str, float]]) -> None:
        """Adds rows that each name their own values."""
        seen = set[str]().union(*records)
        self.names |= seen
        names = sorted(filter(self.wants, seen))
        self.add_rows(names, [tuple(map(record.get, names)) for record in records])

    def add_block(self, block: dict[str, Array]) -> None:
        self._blocks.append(block)

    def by_iteration(self) -> dict[str, Array]:
        """Each metric in the order of the iterations.

        A resumed trial logs some iterations twice. The later row counts, because the checkpoints belong to that try.
        """
        if not any(len(block[ITERATION]) for block in self._blocks):
            return {}
        names = dict.fromkeys(name for block in self._blocks for name in block)
        joined = {name: np.concatenate([_column(block, name) for block in self._blocks]) for name in names}
        iterations = joined[ITERATION] = np.trunc(joined[ITERATION])
        if (iterations[1:] > iterations[:-1]).all():
            return joined
        kept = len(iterations) - 1 - np.unique(iterations[::-1], return_index=True)[1]
        return {name: values[kept] for name, values in joined.items()}


def _column(block: dict[str, Array], name: str) -> Array:
    return block[name] if name in block else np.full(len(block[ITERATION]), np.nan)


@lru_cache(maxsize=256)
def _by_common_name(names: Iterable[str]) -> dict[str, list[str]]:
    """The logged names of each main metric, the one that counts first."""
    sources: dict[str, list[str]] = {}
    for (common, _), name in sorted((ranked, name) for name in names if (ranked := ranked_common_name(name))):
        sources.setdefault(common, []).append(name)
    return sources


def as_logged(value: float) -> float:
    """A number that a log holds, in the form that `Columns` takes."""
    return value if value == value else LOGGED_NAN
