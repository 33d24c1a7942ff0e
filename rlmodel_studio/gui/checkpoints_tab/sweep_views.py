"""The views that compare a sweep's trials by their settings: groups, a scatter plot and parallel coordinates."""

from collections.abc import Sequence

from PySide6.QtWidgets import QComboBox

from rlmodel_studio.gui.checkpoints_tab.charts.sweep_plots import ParallelPlot, ScatterPlot
from rlmodel_studio.gui.checkpoints_tab.shown import Shown, TrialsView
from rlmodel_studio.gui.widgets.basics import column, label, row, tool_button
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.workflows.dimensions import Quantity, dimension_of, outcomes_of
from rlmodel_studio.workflows.experiments import by_final_return, group_trials, is_seed

_MOST_AXES, _MOST_GROUPS = 10, 300


class QuantityBox(QComboBox):
    """A list of quantities that keeps the user's choice while the list changes."""

    def __init__(self, name: str, view: TrialsView) -> None:
        super().__init__()
        self.setToolTip(name)
        self._quantities: list[Quantity] = []
        self._chosen: Quantity | None = None
        self.setAccessibleName(name)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(14)
        self.setMaxVisibleItems(20)
        self.activated.connect(self._choose)
        self.activated.connect(lambda: view.refresh())

    def offer(self, quantities: Sequence[Quantity]) -> Quantity:
        """Lists these, and returns the chosen one, or else the first."""
        if quantities != self._quantities:
            self._quantities = list(quantities)
            self.clear()
            self.addItems([each.title for each in quantities])
        self.setCurrentIndex(quantities.index(self._chosen) if self._chosen in quantities else 0)
        return quantities[self.currentIndex()]

    def _choose(self, index: int) -> None:
        self._chosen = self._quantities[index]


def _settings(shown: Shown) -> list[Quantity]:
    return [Quantity("setting", key) for key in sorted(shown.varied, key=is_seed)]


class GroupsView(TrialsView):
    """A row for each group, with the mean and the spread of a metric over its trials."""

    def __init__(self) -> None:
        super().__init__()
        self.outcome = QuantityBox("Metric to compare", self)
        self.table = RowTable("Groups", ("Group", "Trials", "Mean", "Std", "Lowest", "Highest", "Not done", "Failed"))
        self._cells: list[object] = []
        self.note = label(tone="muted")
        saving = tool_button("Save as CSV…", "save", self.table.save_csv)
        row(label("Compare", "muted"), self.outcome, None, saving, on=self.controls).setSpacing(6)
        column(self.table, self.note, on=self).setSpacing(3)
        self.table.activated.connect(self._choose_best_of_group)

    def refresh(self) -> None:
        shown = self.shown
        kind, metric = self.outcome.offer(outcomes_of(shown.trials))
        groups = shown.groups or group_trials(shown.trials, [key for key in shown.varied if not is_seed(key)])
        rows = []
        for group in groups[:_MOST_GROUPS]:
            states = [trial.status.state for trial in group.trials]
            counts = len(states) - states.count("done") - states.count("failed"), states.count("failed")
            rows.append(Row([group.name, len(states), *group.spread(metric, kind == "highest"), *counts], group))
        if (cells := [repr(each.cells) for each in rows]) != self._cells:
            self._cells = list(cells)
            self.table.set_rows(rows)
        more = f" These are the best {_MOST_GROUPS} of {len(groups):,}." if len(groups) > _MOST_GROUPS else ""
        self.note.setText(f"The best mean return comes first. Double-click a group to open its best trial.{more}")

    def _choose_best_of_group(self) -> None:
        for selected in self.table.selected_rows():
            self.trial_chosen.emit(str(by_final_return(selected.value.trials)[0].source))


class ScatterView(TrialsView):
    """A dot for each trial."""

    def __init__(self) -> None:
        super().__init__()
        self.across, self.up = QuantityBox("Horizontal axis", self), QuantityBox("Vertical axis", self)
        self.plot = ScatterPlot()
        saving = tool_button("Save picture…", "save", self.plot.save)
        row(self.up, label("by", "muted"), self.across, None, saving, on=self.controls).setSpacing(6)
        column(self.plot, self.plot.readout, on=self, grow=self.plot).setSpacing(3)
        self.plot.clicked.connect(self.trial_chosen)

    def refresh(self) -> None:
        trials, settings = self.shown.trials, _settings(self.shown)
        outcomes = outcomes_of(trials)
        quantities = self.across.offer([*settings, *outcomes[1:], outcomes[0]]), self.up.offer([*outcomes, *settings])
        self.plot.show_trials(self.shown.each, self.shown.selected, [dimension_of(trials, each) for each in quantities])


class ParallelView(TrialsView):
    """A line for each trial, through its settings to its outcome."""

    def __init__(self) -> None:
        super().__init__()
        self.outcome, self.plot = QuantityBox("Outcome", self), ParallelPlot()
        saving = tool_button("Save picture…", "save", self.plot.save)
        row(label("Outcome", "muted"), self.outcome, None, saving, on=self.controls).setSpacing(6)
        column(self.plot, self.plot.readout, on=self, grow=self.plot).setSpacing(3)
        self.plot.clicked.connect(self.trial_chosen)

    def refresh(self) -> None:
        trials = self.shown.trials
        quantities = [*_settings(self.shown)[:_MOST_AXES], self.outcome.offer(outcomes_of(trials))]
        self.plot.show_trials(self.shown.each, self.shown.selected, [dimension_of(trials, each) for each in quantities])
