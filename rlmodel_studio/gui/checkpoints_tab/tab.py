"""The Checkpoints tab."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QStackedWidget

from rlmodel_studio.files.source import Source, is_within
from rlmodel_studio.gui.checkpoints_tab.charts.drawing import Series
from rlmodel_studio.gui.checkpoints_tab.columns import ColumnChoices, ColumnsDialog
from rlmodel_studio.gui.checkpoints_tab.diagnosis import DiagnosisPane
from rlmodel_studio.gui.checkpoints_tab.overview import Overview
from rlmodel_studio.gui.checkpoints_tab.shown import Shown
from rlmodel_studio.gui.checkpoints_tab.tree import ExperimentTree
from rlmodel_studio.gui.checkpoints_tab.trial_rows import TreeEntry, TrialRow
from rlmodel_studio.gui.checkpoints_tab.views import TrialViews
from rlmodel_studio.gui.checkpoints_tab.welcome import Welcome
from rlmodel_studio.gui.layers_tab.cards import graph_cards
from rlmodel_studio.gui.layers_tab.graph import GraphView
from rlmodel_studio.gui.pacing.background import Failure
from rlmodel_studio.gui.play_tab.evaluate_dialog import EvaluateDialog
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.tab import Tab, register
from rlmodel_studio.gui.widgets.basics import button, column, label, menu_button, panel, row, search_box, splitter
from rlmodel_studio.workflows.curves import metric_title
from rlmodel_studio.workflows.experiments import DEFAULT_METRIC, TrialWatcher, best_of

if TYPE_CHECKING:
    from rlmodel_studio.rllib.experiments.best import BestCheckpoint
    from rlmodel_studio.rllib.experiments.trials import Trial

_FEW_TRIALS = 4
_LEAST_HEIGHT_FOR_GRAPH = 800  # Below a diagnosis and an overview.


@register("Checkpoints", position=10)
class CheckpointsTab(Tab):
    """The trials and their curves beside the open checkpoint's overview; or the welcome, while nothing is open."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._is_browsing = False
        self.tree, self.views = ExperimentTree(session.background), TrialViews(session.background, session.settings)
        self.curves, self.columns = self.views.curves, ColumnChoices(self.tree, session.settings)
        self.diagnosis, self.overview, self.graph = DiagnosisPane(), Overview(session), GraphView()
        self.welcome = Welcome()
        self.filter = search_box("Filter trials", "Filter: any text, or return>200 lr<0.001", lambda _: self._filter())
        self.filter_note = label(tone="warning", wrap=True)
        self.filter_note.hide()
        by_metric = {
            "Highest": lambda: self._open_best_plotted(is_lowest_best=False),
            "Lowest": lambda: self._open_best_plotted(is_lowest_best=True),
        }
        self.best = menu_button("Best", "best", by_metric)
        self.best.menu().aboutToShow.connect(self._name_best_metric)
        self.choose_columns = button("Columns…", lambda: ColumnsDialog(self.window(), self.columns).show())
        self.evaluate = button("Evaluate…", self._evaluate)
        self.compare = button("Compare two", self._compare)
        self.compare.setToolTip("Select two trials or checkpoints")
        commands = row(self.filter, self.choose_columns, self.best, self.evaluate, self.compare)
        self._listing = panel(commands, self.filter_note, self.tree)
        self._experiment = splitter("trials and views", (self._listing, 1), (self.views, 2), vertical=True)
        self._details = splitter("", (self.diagnosis, 1), (self.overview, 1), (self.graph, 1), vertical=True)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(splitter("experiment", (self._experiment, 23), (self._details, 7)))
        column(self._pages, on=self, margin=8)
        session.browsing.connect(self._browse)
        self.tree.updated.connect(self._catch_up)
        self.tree.scanned.connect(self._finish_first_scan)
        self.tree.chosen.connect(self._open_selected)
        self.tree.chosen.connect(self.selection_changed)
        self.tree.ticked.connect(self.diagnosis.refresh)
        for view in self.views.by_title.values():
            view.trial_chosen.connect(lambda address: self._open(self.tree.trial_rows[address].value))
        self.views.enlarge.toggled.connect(self._arrange)
        self.curves.checkpoint_wanted.connect(self._open)
        self.curves.comparison_wanted.connect(self._compare_entries)
        self.curves.metrics_wanted.connect(self.tree.want)
        self.diagnosis.checkpoint_wanted.connect(self._open)
        self.diagnosis.metric_wanted.connect(self._chart)
        self.graph.clicked.connect(session.select_layer)
        self.graph.clicked.connect(lambda: self.tab_wanted.emit("Layers"))

    def selected_checkpoints(self) -> list[Source]:
        checkpoints = (entry.checkpoint for entry in self.tree.selected_entries())
        by_address = {str(saved.source): saved.source for saved in checkpoints if saved}
        return list(by_address.values())

    def refresh(self) -> None:
        model = self.session.model
        self._pages.setCurrentIndex(1 if model or self._is_browsing else 0)
        self.overview.show_model(model)
        self.graph.show_cards(graph_cards(model) if model else [])
        self._arrange()
        self._select_open()
        self._show_trials()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _browse(self, watcher: TrialWatcher) -> None:
        self._is_browsing = bool(watcher.roots)
        self.session.background.cancel("best")
        self.filter.clear()
        self.views.start_afresh()
        self.tree.follow(watcher)
        self.columns.apply_all()
        self._show_trials()

    def _arrange(self) -> None:
        """Lays the tab out. A checkpoint on its own has all of it."""
        is_enlarged = self._is_browsing and self.views.enlarge.isChecked()
        self._experiment.setVisible(self._is_browsing)
        self._listing.setVisible(not is_enlarged)
        self._details.setVisible(not is_enlarged)
        self.diagnosis.setVisible(self._is_browsing)
        self.graph.setVisible(not self._is_browsing or self.height() >= _LEAST_HEIGHT_FOR_GRAPH)
        orientation = Qt.Orientation.Vertical if self._is_browsing else Qt.Orientation.Horizontal
        if orientation != self._details.orientation():
            self._details.setOrientation(orientation)
            self._details.setSizes([1000, 1000, 1000])

    def _finish_first_scan(self) -> None:
        def open_unless_chosen(best: BestCheckpoint) -> None:
            if not (self.session.model or self.tree.selected_rows()):
                self._open_best(best)
                if len(self.tree.trial_rows) > _FEW_TRIALS:  # or its checkpoints would be all that is in view
                    self.tree.scrollToTop()

        self._is_browsing = bool(self.tree.trial_rows) or not self.session.model
        self._arrange()
        if not (self.session.model or self.session.is_opening):
            # Nobody asked, so a failure is not shown: with no return logged, the user picks one.
            newest = [each for each in self.tree.trials() if is_within(str(each.source), self.tree.watcher.roots[-1])]
            self._find_best(newest, DEFAULT_METRIC, False, open_unless_chosen, lambda _: None)

    def _name_best_metric(self) -> None:
        title = metric_title(self.curves.chosen_metric).replace("&", "&&")
        for action, which in zip(self.best.menu().actions(), ("highest", "lowest"), strict=True):
            action.setText(f"{title}: open the checkpoint with the {which}")

    def _open_best_plotted(self, is_lowest_best: bool) -> None:
        self._find_best(self.tree.shown_trials(), self.curves.chosen_metric, is_lowest_best, self._open_best, None)

    def _find_best(
        self,
        trials: list[Trial],
        metric: str,
        is_lowest_best: bool,
        done: Callable[[BestCheckpoint], object],
        failed: Failure | None,
    ) -> None:
        message = "Looking for the best checkpoint"
        self.session.background.run(
            "best", message, lambda task: best_of(trials, metric, is_lowest_best, task.progress), done, failed
        )

    def _catch_up(self) -> None:
        self.columns.apply_all()
        if self.filter_note.isVisible():  # What the filter names may have come since.
            self._apply_filter()
        if not self.tree.selected_rows():
            self._select_open()
        self._show_trials()

    def _select_open(self) -> None:
        holder = self.tree.row_holding(self.session.model.checkpoint.path) if self.session.model else None
        selected = [entry.checkpoint for entry in self.tree.selected_entries()]
        if holder and len(selected) < 2 and holder.value.saved not in selected:
            self.tree.select(holder)
        self._update_buttons()

    def _filter(self) -> None:
        self._apply_filter()
        self._show_trials()

    def _apply_filter(self) -> None:
        self.filter_note.hide()
        query, note = self.columns.prepare_filter(self.filter.text())
        self.tree.filter(query)
        if query.strip() and self.tree.trial_rows and not self.tree.shown_trials():
            note = note or "No trial matches the filter."
        self.filter_note.setText(note)
        self.filter_note.setVisible(bool(note))

    def _chart(self, metric: str) -> None:
        self.views.turn_to("Curves")
        self.curves.pin(metric)

    def _open_selected(self) -> None:
        """Opens one of the selected checkpoints, because commands are taken to mean the selection."""
        sources, model = self.selected_checkpoints(), self.session.model
        is_among_them = model and any(is_within(model.checkpoint.path, str(source)) for source in sources)
        if len(sources) == 1 or (sources and not is_among_them):
            self.session.open_checkpoint(*sources)
        elif not sources and self.tree.selected_entries():
            self.session.close_checkpoint()
        self._show_trials()

    def _open_best(self, best: BestCheckpoint) -> None:
        self._open(TreeEntry(best.trial, best.checkpoint))

    def _open(self, entry: TreeEntry, tab_title: str = "") -> None:
        """Selects a checkpoint or a trial, and opens it. With a title, it then turns to that tab."""
        of_checkpoint = self.tree.row_holding(str(entry.saved.source)) if entry.saved else None
        if of_checkpoint and not self.tree.is_shown(of_checkpoint):
            self.filter.clear()
        self.tree.select(of_checkpoint or self.tree.trial_rows.get(str(entry.trial.source)))
        self._open_selected()
        if tab_title:
            self.session.when_opened(lambda: self.tab_wanted.emit(tab_title))

    def _evaluate(self) -> None:
        below = {
            str(saved.source): saved.source
            for entry in self.tree.selected_entries()
            for saved in ([entry.saved] if entry.saved else entry.trial.complete_checkpoints)
        }
        EvaluateDialog(self.window(), self.session, self.selected_checkpoints(), list(below.values())).show()

    def _compare(self) -> None:
        entries = sorted(self.tree.selected_entries(), key=lambda each: each.trial.stats_at(each.checkpoint).iteration)
        self._compare_entries(*entries)

    def _compare_entries(self, *entries: TreeEntry) -> None:
        old, new = (entry.checkpoint.source for entry in entries if entry.checkpoint)
        self.session.open_baseline(old)
        self.session.open_checkpoint(new)
        self.tab_wanted.emit("Compare")

    def _update_buttons(self) -> None:
        count = len([entry for entry in self.tree.selected_entries() if entry.checkpoint])
        self.evaluate.setEnabled(count > 0)
        self.compare.setEnabled(count == 2)

    def _show_trials(self) -> None:
        """Gives the views their trials. Several selected ones are shown alone, and a single one among the others."""
        tree, model = self.tree, self.session.model
        addresses = dict.fromkeys(str(entry.trial.source) for entry in tree.selected_entries())
        selected = [tree.trial_rows[address] for address in addresses]
        rows = selected if len(selected) > 1 else [each for each in tree.trial_rows.values() if tree.is_shown(each)]
        only = selected[0] if len(selected) == 1 else rows[0] if len(rows) == 1 else None
        shown = Shown(
            tuple(map(self._series_of, rows)),
            tuple(tree.varied),
            selected=self._series_of(only) if only else None,
            findings=tuple(only.diagnosis.findings) if only and only.diagnosis else (),
            open_path=model.checkpoint.path if model else "",
        )
        self.views.show_trials(shown)
        self.diagnosis.show_rows([only] if only else rows)
        self._update_buttons()

    def _series_of(self, of_trial: TrialRow) -> Series:
        trial = of_trial.value.trial
        return Series(str(trial.source), self.tree.full_name(of_trial), of_trial.color or "", (trial,))
