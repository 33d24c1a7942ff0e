"""The best model by the evaluations that the library remembers. Only returns of the same setting are compared."""

import math
from collections.abc import Sequence

from rlmodel_studio.catalog import database
from rlmodel_studio.catalog.records import EXPORT, Entry, PastEvaluation
from rlmodel_studio.catalog.search import search
from rlmodel_studio.catalog.tables import Tables
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source, descend
from rlmodel_studio.workflows.cataloguing.refreshing import refresh


def comparable_means(evaluations: Sequence[Sequence[PastEvaluation]], subject: str) -> list[float]:
    """Each model's mean return in the latest setting that all evaluated ones share; NaN for one with no evaluation."""
    evaluated = [own for own in evaluations if own]
    if not evaluated:
        return [math.nan] * len(evaluations)
    shared = set.intersection(*({each.setting for each in own} for own in evaluated))
    if not shared:
        settings = list(dict.fromkeys(own[0].setting for own in evaluated))
        cause = f"its models were evaluated in settings whose returns do not compare: {'; '.join(settings[:4])}"
        raise StudioError(subject, cause, "Evaluate them all in the same way, or choose among fewer.")
    setting = max(
        (each for own in evaluated for each in own if each.setting in shared), key=lambda each: each.at
    ).setting
    return [next((each.mean for each in own if each.setting == setting), math.nan) for own in evaluations]


def best_evaluated(entries: Sequence[Entry], subject: str) -> Entry:
    """The checkpoint with the highest mean. Of equal ones, the later iteration wins."""
    present = [entry for entry in entries if not entry.missing and entry.kind != EXPORT]
    means = comparable_means([entry.evaluations for entry in present], subject)
    scored = [(mean, entry) for mean, entry in zip(means, present, strict=True) if not math.isnan(mean)]
    if not scored:
        raise StudioError(subject, "none of its checkpoints has been evaluated", "Evaluate some of them first.")
    return max(scored, key=lambda pair: (pair[0], pair[1].iteration or 0))[1]


def best_below(folder: Source) -> Source:
    def find(tables: Tables) -> list[Entry]:
        refresh(tables)
        return search(tables, folder=str(folder))

    entries = database.glance(find) if database.exists() else []
    return descend(folder, best_evaluated(entries, str(folder)).path)
