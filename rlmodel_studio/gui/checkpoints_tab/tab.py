"""The Checkpoints tab."""

import math
import re
from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from rlmodel_studio.files.source import Source, is_within
from rlmodel_studio.gui.checkpoints_tab.curves import MOST_CURVES, LearningCurves, TrialCurve
from rlmodel_studio.gui.checkpoints_tab.overview import Overview
from rlmodel_studio.gui.checkpoints_tab.tree import ExperimentTree, TreeEntry
from rlmodel_studio.gui.layers_tab.cards import graph_cards
from rlmodel_studio.gui.layers_tab.graph import GraphView
from rlmodel_studio.gui.session import Session, Tab
from rlmodel_studio.gui.widgets.basics import button, column, menu_button, panel, row, search_box, splitter
from rlmodel_studio.gui.widgets.rows import text_of
from rlmodel_studio.rllib.experiments.best import BestCheckpoint, best_checkpoint
from rlmodel_studio.rllib.experiments.results import RETURN
from rlmodel_studio.rllib.experiments.scan import TrialScanner
from rlmodel_studio.rllib.experiments.trials import Trial


class CheckpointsTab(Tab):
    evaluation_wanted = Signal()
    comparison_wanted = Signal()
    layers_wanted = Signal()

    def __init__(self, session: Session, welcome: QWidget) -> None:
        super().__init__(session)
        self._is_browsing = False
        self.tree, self.curves = ExperimentTree(session.background), LearningCurves(session.background)
        self.overview, self.graph = Overview(), GraphView()
        self.filter = search_box("Filter trials", "Filter: any text, or return>200 lr<0.001", lambda _: self._filter())
        by_metric = {
            "Highest in the plotted metric": self.open_best,
            "Lowest in the plotted metric": lambda: self.open_best("min:"),
        }
        self.best = menu_button("Best", "best", by_metric)
        self.evaluate = button("Evaluate…", self.evaluation_wanted.emit)
        self.compare = button("Compare two", self._compare)
        self.compare.setToolTip("Select two trials or checkpoints")
        listing = panel(row(self.filter, self.best, self.evaluate, self.compare), self.tree)
        self._experiment = splitter("trials", (listing, 1), (self.curves, 1), vertical=True)
        self._details = splitter("", (self.overview, 1), (self.graph, 1), vertical=True)
        self._pages = QStackedWidget()
        self._pages.addWidget(welcome)
        self._pages.addWidget(splitter("checkpoints", (self._experiment, 7), (self._details, 3)))
        column(self._pages, on=self, margin=8)
        session.browsing.connect(self._browse)
        self.tree.updated.connect(self._catch_up)
        self.tree.scanned.connect(self._finish_first_scan)
        self.tree.chosen.connect(self._open_selected)
        self.curves.checkpoint_clicked.connect(self._open)
        self.graph.clicked.connect(session.select_layer)
        self.graph.clicked.connect(self.layers_wanted)

    def selected_checkpoints(self) -> list[Source]:
        found = {
            str(saved.source): saved.source for entry in self.tree.selected_entries() if (saved := entry.checkpoint)
        }
        return list(found.values())

    def open_best(self, prefix: str = "") -> None:
        trials, metric = self.tree.shown_trials(), prefix + self.curves.chosen_metric
        self.session.background.run(
            "best",
            "Looking for the best checkpoint",
            lambda task: best_checkpoint(trials, metric, "The list", task.progress),
            self._open_best,
        )

    def refresh(self) -> None:
        model = self.session.model
        self._pages.setCurrentIndex(1 if model or self._is_browsing else 0)
        self.overview.show_model(model)
        self.graph.show_cards(graph_cards(model) if model else [])
        self._arrange()
        self._select_open()
        self.curves.mark_open(model.checkpoint.path if model else "")

    def _browse(self, scanners: Sequence[TrialScanner]) -> None:
        self._is_browsing = bool(scanners)
        self.session.background.cancel("best")
        self.filter.clear()
        self.tree.follow(scanners)
        self._show_curves()

    def _arrange(self) -> None:
        """A checkpoint on its own has the whole tab."""
        self._experiment.setVisible(self._is_browsing)
        orientation = Qt.Orientation.Vertical if self._is_browsing else Qt.Orientation.Horizontal
        if orientation != self._details.orientation():
            self._details.setOrientation(orientation)
            self._details.setSizes([1000, 1000])

    def _finish_first_scan(self) -> None:
        trials = self.tree.shown_trials()
        self._is_browsing = bool(self.tree.trial_rows) or not self.session.model
        self._arrange()
        if not self.session.model and "open" not in self.session.background.tasks:
            self.session.background.run(
                "best",
                "Looking for the best checkpoint",
                lambda task: best_checkpoint(trials, RETURN, "", task.progress),
                lambda best: None if self.session.model or self.tree.selected_rows() else self._open_best(best),
                failed=lambda _: None,  # Nobody asked: with no return logged, the user picks one.
            )

    def _catch_up(self) -> None:
        if not self.tree.selected_rows():
            self._select_open()
        self._show_curves()

    def _select_open(self) -> None:
        holder = self.tree.row_holding(self.session.model.checkpoint.path) if self.session.model else None
        selected_entries = self.tree.selected_entries()
        if (
            holder
            and len(selected_entries) < 2
            and not any(entry.checkpoint is holder.value.saved for entry in selected_entries)
        ):
            self.tree.select(holder)
        self._update_buttons()

    def _filter(self) -> None:
        self.tree.filter(self.filter.text())
        self._show_curves()

    def _open_selected(self) -> None:
        """The open checkpoint is always one of the selection, because that is what commands are taken to mean."""
        sources, model = self.selected_checkpoints(), self.session.model
        is_among_them = model and any(is_within(model.checkpoint.path, str(source)) for source in sources)
        if len(sources) == 1 or (sources and not is_among_them):
            self.session.open_checkpoint(*sources)
        elif not sources and self.tree.selected_entries():
            self.session.close_checkpoint()
        self._show_curves()

    def _open_best(self, best: BestCheckpoint) -> None:
        self._open(TreeEntry(best.trial, best.checkpoint))

    def _open(self, entry: TreeEntry) -> None:
        if entry.checkpoint:
            self.tree.select(self.tree.row_holding(str(entry.checkpoint.source)))
            self._open_selected()

    def _compare(self) -> None:
        selected_entries = sorted(
            self.tree.selected_entries(), key=lambda entry: entry.trial.stats_at(entry.checkpoint).iteration
        )
        old, new = (saved.source for entry in selected_entries if (saved := entry.checkpoint))
        self.session.open_baseline(old)
        self.session.open_checkpoint(new)
        self.comparison_wanted.emit()

    def _update_buttons(self) -> None:
        count = sum(entry.checkpoint is not None for entry in self.tree.selected_entries())
        self.evaluate.setEnabled(count > 0)
        self.compare.setEnabled(count == 2)

    def _show_curves(self) -> None:
        """Several selected trials are shown alone. A single one is shown among the others."""
        selected = list(dict.fromkeys(entry.trial for entry in self.tree.selected_entries()))
        trials = selected if len(selected) > 1 else self.tree.shown_trials()
        total = len(trials)
        if total > MOST_CURVES:
            first = selected if len(selected) == 1 else []
            trials = list(dict.fromkeys([*first, *sorted(trials, key=_final_return, reverse=True)]))[:MOST_CURVES]
        rows = [self.tree.trial_rows[str(trial.source)] for trial in trials]
        self.curves.show_trials(
            [TrialCurve(each.value.trial, self._name(each.value.trial), each.color or "") for each in rows], total
        )
        self._update_buttons()

    def _name(self, trial: Trial) -> str:
        """The trial's id and what sets it apart, without the algorithm and date that Tune puts in every name."""
        number = re.search(r"_([0-9a-f]{5}_\d{5}|[0-9a-f]{8})_", trial.source.name)
        settings = [
            f"{key.rpartition('/')[2]}={text_of(trial.hyperparameters.get(key))[:16]}"
            for key in self.tree.differing_keys(trial)[:2]
        ]
        return "  ".join([number[1] if number else trial.source.name[:32], *settings])


def _final_return(trial: Trial) -> float:
    value = trial.summary.value(RETURN, next(reversed(trial.summary.rows), None))
    return -math.inf if math.isnan(value) else value
