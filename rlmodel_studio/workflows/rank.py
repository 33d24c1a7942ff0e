"""Finds the best of an experiment's checkpoints, and spends the episodes on the contenders."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rlmodel_studio.analysis import halving
from rlmodel_studio.analysis.evaluation import Evaluation, joined
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.model import Model
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.workflows.evaluate import Episodes, evaluate_each
from rlmodel_studio.workflows.runners import AllCancelled, JobRunner

Ended = Callable[[int, Evaluation | StudioError], object]


@dataclass(frozen=True)
class Ranked:
    """A checkpoint with all its episodes in the rounds, or with the reason why it has none."""

    path: str
    rounds: Evaluation | None  # Its luck decided its place, so the mean of a high one is too high.
    error: StudioError | None = None


@dataclass(frozen=True)
class Ranking:
    """Checkpoints from the best down, and what the best one scores."""

    checkpoints: list[Ranked]
    evaluation: Evaluation  # of the first, on seeds that had no part in choosing it
    episodes: int  # that were played in all
    notes: list[str]

    @property
    def best(self) -> str:
        return self.checkpoints[0].path

    @property
    def summary(self) -> str:
        in_full = len(self.checkpoints) * len(self.evaluation.returns)
        return (
            f"The ranking took {self.episodes:,} episodes of {self.evaluation.env}, in place of {in_full:,}. "
            "Luck helps to win the rounds, so the best one was scored anew, on other seeds."
        )


def rank(
    sources: Sequence[Source],
    read: Callable[[Source], Model],
    episodes: Episodes,
    runner: JobRunner,
    progress: Progress = no_progress,
    ended: Ended | None = None,
) -> Ranking:
    """The checkpoints in order. The best one then plays `episodes`, and the rounds have the seeds after those.

    Whenever a checkpoint ends a round, `ended` gets its index, and its episodes so far or its error.
    """
    rounds = _Rounds(sources, read, episodes, runner, progress, ended)
    order = halving.best_first(len(sources), episodes.count, rounds.play)
    for best in order:
        if evaluation := rounds.evaluate([best], episodes, "The best one, on new seeds").get(best):
            break
    else:
        raise rounds.errors[min(rounds.errors)]
    order = [index for index in order if index not in rounds.errors] + sorted(rounds.errors)
    ranked = [Ranked(str(sources[index]), rounds.so_far.get(index), rounds.errors.get(index)) for index in order]
    return Ranking(ranked, evaluation, rounds.played, _notes([each.rounds for each in ranked if each.rounds]))


def _notes(rounds: list[Evaluation]) -> list[str]:
    """What limits the ranking, from the episodes of the checkpoints in their order."""
    notes = []
    if len({(each.env, repr(sorted(each.env_config.items()))) for each in rounds}) > 1:
        notes.append("The checkpoints played in different environments or configs, whose returns may not compare.")
    if tied := sum(each.returns == rounds[0].returns[: len(each.returns)] for each in rounds[1:]):
        others = "Another checkpoint" if tied == 1 else f"{tied} other checkpoints"
        notes.append(f"{others} tied with the best in every episode that both played. Of equals, the last one wins.")
    if any(len(each.policy_returns) > 1 for each in rounds):
        notes.append("They are ranked by the sum over all agents, which says little of policies that compete.")
    if any(each.unproven for each in rounds):
        notes.append("Some checkpoints played as unproven rebuilds of a custom model.")
    return notes


class _Rounds:
    """Plays the rounds of one ranking, and keeps what they gave."""

    def __init__(
        self,
        sources: Sequence[Source],
        read: Callable[[Source], Model],
        episodes: Episodes,
        runner: JobRunner,
        progress: Progress,
        ended: Ended | None,
    ) -> None:
        self._sources, self._read, self._episodes = sources, read, episodes
        self._runner, self._progress, self._ended = runner, progress, ended
        self._planned = halving.budget(len(sources), episodes.count) + episodes.count
        self._begun = self._round = self.played = 0
        self.so_far: dict[int, Evaluation] = {}
        self.errors: dict[int, StudioError] = {}

    def play(self, indices: Sequence[int], first: int, count: int) -> dict[int, list[float]]:
        self._round += 1
        seed = self._episodes.seed + self._episodes.count + first
        episodes = replace(self._episodes, seed=seed, count=count, min_return=None)
        found = self.evaluate(indices, episodes, f"Round {self._round}: {len(indices)} checkpoints", self._note)
        return {index: each.returns for index, each in found.items()}

    def evaluate(
        self, indices: Sequence[int], episodes: Episodes, stage: str, note: Ended | None = None
    ) -> dict[int, Evaluation]:
        """The evaluation of each of these that has one."""
        found: dict[int, Evaluation] = {}
        before, share = self._begun, len(indices) * episodes.count
        self._begun += share

        def report(fraction: float, message: str) -> None:
            self._progress(min((before + fraction * share) / self._planned, 1), stage)

        def keep(place: int, outcome: Evaluation | StudioError) -> None:
            if isinstance(outcome, AllCancelled):
                raise outcome
            if isinstance(outcome, StudioError):
                self.errors[indices[place]] = outcome
            else:
                found[indices[place]] = outcome
                self.played += episodes.count
            if note:
                note(indices[place], outcome)

        try:
            sources = [self._sources[index] for index in indices]
            # The rounds are not remembered, since their luck is what decides them.
            evaluate_each(sources, self._read, episodes, self._runner, report, keep, remember=note is None)
        except StudioError as error:
            if error not in self.errors.values():  # Where all of a round fail, those that it left behind remain.
                raise
        return found

    def _note(self, index: int, outcome: Evaluation | StudioError) -> None:
        if isinstance(outcome, Evaluation):
            outcome = self.so_far[index] = joined([self.so_far[index], outcome]) if index in self.so_far else outcome
        if self._ended:
            self._ended(index, outcome)
