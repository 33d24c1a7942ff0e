"""Evaluates many checkpoints side by side, or finds the best of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QCheckBox, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.play_tab.controls import EpisodeControls
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import button, column, label, row
from rlmodel_studio.gui.widgets.notices import Question, RemedyActions, explanation
from rlmodel_studio.gui.widgets.rows import Cell, FormattedNumber, Row, text_of
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.gui.widgets.wording import counted
from rlmodel_studio.policy.model import Model
from rlmodel_studio.progress import Progress
from rlmodel_studio.workflows.evaluate import Episodes, evaluate_each
from rlmodel_studio.workflows.opening import titles_of
from rlmodel_studio.workflows.rank import Ranking, rank
from rlmodel_studio.workflows.runners import JobCancelled, JobRunner

if TYPE_CHECKING:
    from rlmodel_studio.analysis.evaluation import Evaluation

_HEADERS = ("Checkpoint", "Mean return", "95% interval", "Std", "Min", "Max", "State")
_NO_NUMBERS = (None, None, None, None, None)
_FEWEST_TO_RANK = 6  # With fewer, ranking saves little.
_HINT = "Double-click a row to open it."


class EvaluateDialog(JobDialog):
    """A row for each checkpoint, filled in as its evaluation ends."""

    stops_when_closed = True
    starts_on_enter = True
    close_text = "Close"
    cancelled_text = "Cancelled."

    def __init__(self, parent: QWidget, session: Session, selected: Sequence[Source], below: Sequence[Source]) -> None:
        """A trial is its latest checkpoint among the `selected`, and all its checkpoints among those `below`."""
        super().__init__(parent, session, "", "Evaluate")
        self._selected, self._below = selected, below
        self._first: Model | None = None
        self._titles: dict[str, str] = {}  # By address, once they are read.
        self.resize(1060, 520)
        self.controls, fields = EpisodeControls(self, session), QWidget()
        self.ranks = QCheckBox(f"Find the best of all {len(below)} checkpoints, with most episodes for the contenders")
        self.ranks.setToolTip("In each round, the better half goes on. The best one then plays all the episodes anew.")
        self.ranks.setChecked(len(below) >= _FEWEST_TO_RANK)
        self.ranks.toggled.connect(lambda: self._list_sources())
        line = row(self.controls.layout, label("Episodes"), self.controls.episodes)
        column(line, self.controls.summary, self.ranks, on=fields)
        self.ranks.setVisible(len(below) > 1)
        self.table = RowTable("Evaluation", _HEADERS)
        self.table.activated.connect(self._open)
        saving = button("Save as CSV…", self.table.save_csv)
        self.lay_out(fields, self.table, grow=self.table, inputs=[fields], more_buttons=[saving])
        self._list_sources()
        session.environments.changed.connect(self._follow_environment)
        self.preview("Opening", self._read_form, self._show_form)

    @property
    def _sources(self) -> Sequence[Source]:
        return self._below if self.ranks.isChecked() else self._selected

    def remedy_actions(self) -> RemedyActions:
        return self.controls.remedy_actions

    def show_error(self, error: StudioError) -> None:
        model = self.session.model
        if model and model.obstacle and isinstance(error, Question):  # Answers hold for the whole experiment.
            self.status.show_text(explanation(error), "bad", error, self.session.remedy_actions(model))
        else:
            super().show_error(error)

    def start(self) -> None:
        self.controls.with_episodes(self._evaluate)

    def _list_sources(self, state: str = "") -> None:
        self.setWindowTitle(f"Evaluate {counted(len(self._sources), 'checkpoint')}")
        self.table.set_rows(self._row(each, [*_NO_NUMBERS, state]) for each in self._sources)
        self.status.show_text(_HINT)

    def _row(self, source: Source, cells: Sequence[Cell]) -> Row:
        return Row([self._titles.get(str(source), source.name), *cells], source, tip=str(source))

    def _read_form(self) -> tuple[dict[str, str], Model]:
        sources = [*self._selected, *self._below]
        return dict(zip(map(str, sources), titles_of(sources), strict=True)), self._read_any()

    def _read_any(self) -> Model:
        """The first of the checkpoints that can be read. Their environment is that of its experiment."""
        errors = []
        for source in self._sources:
            try:
                return self.session.loader.open(source, None)
            except StudioError as error:
                errors.append(error)
        raise errors[0]

    def _show_form(self, read: tuple[dict[str, str], Model]) -> None:
        self._titles, self._first = read
        self._list_sources()
        self.controls.show_model(self._first)
        self.set_ready(True)

    def _follow_environment(self) -> None:
        self.controls.show_model(self._first)

    def _evaluate(self, episodes: Episodes) -> None:
        sources, read = self._sources, partial(self._read, self.session.model)
        show = partial(self.send, self._show_outcome)
        self._list_sources("Waiting")

        def evaluate(runner: JobRunner, progress: Progress) -> None:
            evaluate_each(sources, read, episodes, runner, progress, show)

        def find_best(runner: JobRunner, progress: Progress) -> Ranking:
            return rank(sources, read, episodes, runner, progress, show)

        if self.ranks.isChecked():
            self.run_jobs(find_best, self._show_ranking)
        else:
            self.run_jobs(evaluate, lambda _: self.status.show_text(_HINT))

    def _show_ranking(self, ranking: Ranking) -> None:
        sources, rows = {str(source): source for source in self._below}, list[Row]()
        for ranked in ranking.checkpoints:
            outcome = (ranked.error or ranked.rounds) if rows else ranking.evaluation
            assert outcome is not None
            cells = _cells(outcome, is_in_rounds=bool(rows))
            if not rows:
                cells[-1] = f"Best: {counted(len(ranking.evaluation.returns), 'new episode')}"
            rows.append(self._row(sources[ranked.path], cells))
        self.table.set_rows(rows)
        self.table.select(rows[0])
        notes = [f"Note: {note}" for note in (*ranking.notes, *ranking.evaluation.notes)]
        self.status.show_text("\n".join([ranking.summary, *notes, _HINT]))

    def _open(self) -> None:
        for selected in self.table.selected_rows():
            self.session.open_checkpoint(selected.value)

    def _read(self, shown: Model | None, source: Source) -> Model:
        """The policy of a checkpoint that has the id of the shown one. It runs on the worker thread."""
        policy_id = shown.stored.id if shown else None
        model = self.session.loader.open(source, policy_id)
        if model.stored.id != policy_id and len(model.checkpoint.policies) > 1:
            raise StudioError(source.name, "it holds several policies", "Open it, choose one, and evaluate again.")
        return model

    def _show_outcome(self, index: int, outcome: Evaluation | StudioError) -> None:
        shown = self.table.rows[index]
        self.table.rewrite(shown, [shown.cells[0], *_cells(outcome, self.ranks.isChecked())])
        self.table.tidy()


def _cells(outcome: Evaluation | StudioError, is_in_rounds: bool) -> list[Cell]:
    """The rounds of a ranking get no interval, which would ignore that their returns decided who played on."""
    if isinstance(outcome, JobCancelled):
        return [*_NO_NUMBERS, "Cancelled"]
    if isinstance(outcome, StudioError):
        return [*_NO_NUMBERS, explanation(outcome).partition("\n\n")[0]]
    state = counted(len(outcome.returns), "episode") + (" in the rounds" if is_in_rounds else f" of {outcome.env}")
    if outcome.cut_short:
        state += f", {outcome.cut_short} cut short"
    shown: Cell = None
    if not is_in_rounds and (interval := outcome.interval):
        shown = FormattedNumber(" to ".join(map(text_of, interval)), interval[0], saves_number=False)
    return [outcome.mean, shown, outcome.std, min(outcome.returns), max(outcome.returns), state]
