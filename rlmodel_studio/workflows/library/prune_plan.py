"""Decides which checkpoints a pruning keeps. Whatever is in doubt is kept, with the reason."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rlmodel_studio.catalog import database, index, memory
from rlmodel_studio.catalog.records import EXPORT, PastEvaluation
from rlmodel_studio.catalog.tables import Tables
from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.manifest import read_manifest
from rlmodel_studio.files.sizes import size_text
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.rllib.experiments.metric_names import DONE, RETURN
from rlmodel_studio.rllib.experiments.results import read_results, resolve_metric
from rlmodel_studio.rllib.experiments.saved import read_saved_checkpoint
from rlmodel_studio.rllib.experiments.scan import TrialScanner
from rlmodel_studio.workflows.cataloguing.aliases import resolved
from rlmodel_studio.workflows.cataloguing.best import comparable_means
from rlmodel_studio.workflows.cataloguing.identity import identify
from rlmodel_studio.workflows.cataloguing.surveys import survey
from rlmodel_studio.workflows.library.export_view import is_source
from rlmodel_studio.workflows.library.prune_inventory import Saved, is_checkpoint_folder, take_inventory
from rlmodel_studio.workflows.opening import BY_EVALUATION, AnyPath

_TUNE_SERIES = ("checkpoint_#", "checkpoint-#")
_UNREADABLE = "it cannot be read"


@dataclass(frozen=True)
class Rule:
    """How many checkpoints of each trial to keep."""

    keep_best: int
    keep_last: int
    metric: str = RETURN  # a logged one, with `min:` if less is better; or BY_EVALUATION

    def __post_init__(self) -> None:
        if not all(type(count) is int and count >= 0 for count in (self.keep_best, self.keep_last)):
            cause = f"it is to keep the best {self.keep_best!r} and the last {self.keep_last!r}"
            raise StudioError("prune", cause, "Give whole numbers of 0 or more.")


@dataclass(eq=False)
class Verdict:
    """One checkpoint, and why it stays. With no reason, it goes."""

    saved: Saved
    iteration: int | None
    score: float = math.nan
    reasons: list[str] = field(default_factory=list)

    @property
    def path(self) -> str:
        return str(self.saved.paths[0])

    @property
    def bytes(self) -> int:
        return self.saved.contents.freed

    @property
    def size(self) -> str:
        return size_text(self.bytes)

    @cached_property
    def id(self) -> str | None:
        """The hash of its weights, or None if they cannot be read."""
        with suppress(StudioError):
            return identify(LocalSource(self.path)).id
        return None

    @cached_property
    def fingerprint(self) -> str | None:
        with suppress(StudioError):
            return survey(LocalSource(self.path)).fingerprint
        return None

    def data(self) -> dict[str, Any]:
        score = None if math.isnan(self.score) else self.score
        return {
            "path": self.path,
            "iteration": self.iteration,
            "score": score,
            "bytes": self.bytes,
            "reasons": self.reasons,
        }


@dataclass(frozen=True)
class Plan:
    """What a pruning would do. Nothing has been touched."""

    folder: Path
    rule: Rule
    checkpoints: list[Verdict]
    leftovers: list[Path]
    warnings: list[str]

    @property
    def keep(self) -> list[Verdict]:
        return [each for each in self.checkpoints if each.reasons]

    @property
    def remove(self) -> list[Verdict]:
        return [each for each in self.checkpoints if not each.reasons]

    @property
    def bytes(self) -> int:
        return sum(each.bytes for each in self.remove)

    @property
    def summary(self) -> str:
        if not self.remove:
            return f"Nothing would go, of {checkpoints_text(len(self.checkpoints))}."
        count = f"{len(self.remove):,} of {checkpoints_text(len(self.checkpoints))}"
        return f"{count} would go, which frees {size_text(self.bytes)}."


def checkpoints_text(count: int) -> str:
    return "1 checkpoint" if count == 1 else f"{count:,} checkpoints"


class Protections:
    """What the library says of checkpoints at one moment. It hashes only those that may be ones it knows."""

    def __init__(self, tables: Tables, reasons: dict[str, str], known: dict[str, list[str]]) -> None:
        """`reasons` and `known` are the protections and the fingerprints that the backup has."""
        if tables.may_lack_labels:
            cause = "it was damaged, and labels that protect checkpoints may be lost"
            raise StudioError(database.catalog_file(), cause, "Look through `library list`, and then prune again.")
        self.warnings, self._reasons = tables.warnings, reasons | memory.protections(tables)
        self._evaluations = memory.evaluations(tables)
        for model_id, own in memory.fingerprints(tables).items():
            known[model_id] += own
        self._protected = {each for model_id in self._reasons for each in known[model_id]}
        self._evaluated = {each for model_id in self._evaluations for each in known[model_id]}
        self.traced_exports = {link.product.id for link in memory.lineage(tables)}
        self.exports = [Path(place.path) for place in index.places(tables, "kind = ? AND NOT is_missing", EXPORT)]
        # A labels file that was written by hand may give an id alone.
        self._must_hash_all = any(not any(known[model_id]) for model_id in self._reasons)

    def reason_for(self, verdict: Verdict) -> str | None:
        if not self._reasons:
            return None
        if verdict.fingerprint is None:
            return _UNREADABLE
        if verdict.fingerprint in self._protected or self._must_hash_all:
            return self._reasons.get(verdict.id) if verdict.id else _UNREADABLE
        return None

    def evaluations_of(self, verdict: Verdict) -> Sequence[PastEvaluation]:
        return self._evaluations.get(verdict.id or "", ()) if verdict.fingerprint in self._evaluated else ()


def read_protections() -> Protections:
    """What the catalogue or its backup protects. A byte that has changed in one of them then costs no checkpoint."""
    backup = database.from_journal(lambda tables: (memory.protections(tables), memory.fingerprints(tables)))

    def work(tables: Tables) -> Protections:
        database.require_sound(tables)
        return Protections(tables, *backup)

    return database.consult(work)


def plan(folder: AnyPath, rule: Rule, progress: Progress = no_progress) -> Plan:
    """Judges each trial below the folder by itself."""
    top = _prunable(folder)
    protections, inventory = read_protections(), take_inventory(top)
    if not inventory.series and not inventory.leftovers:
        raise StudioError(
            top, "no checkpoint was found below this folder", "Give a trial, an experiment or ray_results."
        )
    linked = {str(above) for target in inventory.link_targets for above in (Path(target), *Path(target).parents)}
    verdicts, logged = [], set[str]()
    for number, ((trial, stem), series) in enumerate(inventory.series.items()):
        progress(number / len(inventory.series), f"Looking at {trial.name}")
        own = [_first_look(saved) for saved in series]
        if rule.keep_best:
            logged |= _score(own, trial, rule.metric, protections)
        _apply_rule(own, rule, trial, is_of_tune=stem in _TUNE_SERIES)
        for verdict in own:
            if reason := protections.reason_for(verdict):
                verdict.reasons.append(reason)
            if not linked.isdisjoint(map(str, verdict.saved.paths)):
                verdict.reasons.append("a link points to it")
            verdict.reasons[:] = dict.fromkeys(filter(None, [*verdict.reasons, verdict.saved.contents.obstacle]))
        verdicts += own
    if rule.keep_best and (metric := _bare(rule.metric)) not in (RETURN, BY_EVALUATION):
        resolve_metric(metric, logged, str(top))  # Raises for one that no trial has logged.
    _keep_sources(verdicts, [*protections.exports, *inventory.exports], protections.traced_exports)
    return Plan(top, rule, verdicts, inventory.leftovers, [*protections.warnings, *inventory.warnings])


def _keep_sources(verdicts: list[Verdict], exports: list[Path], traced: set[str | None]) -> None:
    """Keeps the checkpoints of exports that the library did not see being made, such as those of an earlier release."""
    sources = []
    for folder in set(exports):
        with suppress(StudioError):
            source = read_manifest(folder).get("source")
            if isinstance(source, dict) and identify(LocalSource(folder)).id not in traced:
                sources.append(source)
    for verdict in verdicts:
        possible = [source for source in sources if source.get("iteration") in (None, verdict.iteration)]
        if not verdict.reasons and possible and is_source(verdict.path, possible):
            verdict.reasons.append("exported")


def _prunable(folder: AnyPath) -> Path:
    given = os.fspath(resolved(folder))
    if "://" in given:
        raise StudioError(given, "a bucket has no trash, and is never pruned", "Use your cloud's own lifecycle rules.")
    top = Path(os.path.realpath(os.path.expanduser(given)))
    if not given or not top.is_dir():
        cause = "only a folder can be pruned" if given and top.exists() else "there is no such folder"
        raise StudioError(given, cause, "Give a trial, an experiment or ray_results.")
    if is_checkpoint_folder(top) or any(map(is_checkpoint_folder, list(top.parents)[:1])):
        raise StudioError(top, "this is one checkpoint, or a part of one", "Give its trial or its experiment.")
    return top


def _first_look(saved: Saved) -> Verdict:
    if not saved.paths[0].is_dir():
        return Verdict(saved, saved.number[0])
    found = read_saved_checkpoint(LocalSource(saved.paths[0]), is_newest=True)
    return Verdict(saved, found.iteration, reasons=[] if found.is_complete else ["it is unfinished"])


def _bare(metric: str) -> str:
    return metric.removeprefix("min:").removeprefix("max:")


def _score(series: list[Verdict], trial: Path, metric: str, protections: Protections) -> set[str]:
    """Gives each checkpoint its score, where it has one. Returns the metrics that the trial has logged."""
    if _bare(metric) == BY_EVALUATION:
        means = comparable_means([protections.evaluations_of(verdict) for verdict in series], str(trial))
        for verdict, mean in zip(series, means, strict=True):
            verdict.score = mean
        return set()
    logged: set[str] = set()
    with suppress(StudioError):
        results = read_results(LocalSource(trial), summary_only=_bare(metric) == RETURN)
        logged = set(results.metrics())
        name = resolve_metric(_bare(metric), logged, str(trial))
        iterations = Counter(verdict.iteration for verdict in series)
        for verdict in series:
            # A trial that was resumed saves some iterations twice, and its log has the later try's numbers.
            if iterations[verdict.iteration] == 1:
                verdict.score = results.value(name, verdict.iteration)
    return logged


def _apply_rule(series: list[Verdict], rule: Rule, trial: Path, is_of_tune: bool) -> None:
    """`series` is in the order of the numbers in its names."""
    finished = [verdict for verdict in series if not verdict.reasons]
    iterations = [verdict.iteration for verdict in finished if verdict.iteration is not None]
    is_one_run = len(finished) > 1 and len(iterations) == len(finished) and iterations == sorted(set(iterations))
    if not (is_of_tune or is_one_run):  # such as `best_model`, or `seed_1` beside `seed_2`
        for verdict in finished:
            verdict.reasons.append("it is not one of a run's numbered checkpoints")
        return
    # The two orders differ where a run was started again in the same folder, and then both are honoured.
    by_iteration = sorted(finished, key=lambda verdict: verdict.iteration or 0)
    for order in (finished, by_iteration):
        _keep_first(reversed(order), rule.keep_last, "among the last")
    if not rule.keep_last and not _has_finished(trial):
        _keep_first(reversed(finished), 1, "the newest of a trial that may go on")
    if rule.keep_best:
        sign = -1 if rule.metric.startswith("min:") else 1
        scored = [verdict for verdict in by_iteration if math.isfinite(verdict.score)]
        scored.sort(key=lambda verdict: sign * verdict.score)  # Of equals, the later stays behind, and so wins.
        _keep_first(reversed(scored), rule.keep_best, "among the best")
        for verdict in finished:
            if not math.isfinite(verdict.score):
                verdict.reasons.append("it has no score, so it may be the best")


def _keep_first(order: Iterable[Verdict], count: int, reason: str) -> None:
    """Keeps the first few that can be read. A damaged one stays too, and must not take the place of a sound one."""
    for verdict in order:
        if not count:
            return
        verdict.reasons.append(reason if verdict.id else _UNREADABLE)
        count -= bool(verdict.id)


def _has_finished(folder: Path) -> bool:
    """Whether the trial is known to have ended. One that failed, or was paused, is resumed from its newest."""
    trial = next(TrialScanner(LocalSource(folder), depth=0).scan(), None)
    if trial is None:
        return False
    # A trial is "stopped" too when a scheduler has ended it, but also when its log has merely gone quiet.
    return trial.status.state == "done" or (trial.status.state == "stopped" and trial.summary.last(DONE) == 1)
