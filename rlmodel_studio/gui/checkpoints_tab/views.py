"""The views of an experiment below its table, with the one control that they share: how trials are grouped."""

from dataclasses import replace

from PySide6.QtWidgets import QComboBox, QStackedWidget, QTabBar, QWidget

from rlmodel_studio.gui.checkpoints_tab.dashboard import Dashboard
from rlmodel_studio.gui.checkpoints_tab.shown import Shown, TrialsView
from rlmodel_studio.gui.checkpoints_tab.sweep_views import GroupsView, ParallelView, ScatterView
from rlmodel_studio.gui.pacing.background import BackgroundTasks
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.gui.widgets.basics import column, combo, row, tool_button
from rlmodel_studio.workflows.experiments import by_experiment, group_trials, is_seed, repeated_keys

_EACH_TRIAL, _OVER_SEEDS, _BY_EXPERIMENT = "Each trial", "Mean of seeds", "By experiment"
_MOST_KEYS = 24


class TrialViews(QWidget):
    """Curves, groups, a scatter plot and parallel coordinates, one at a time."""

    def __init__(self, background: BackgroundTasks, settings: WindowSettings) -> None:
        super().__init__()
        self._shown = Shown()
        self._chosen_grouping: str | None = None
        self.curves, self.groups = Dashboard(background, settings), GroupsView()
        self.scatter, self.parallel = ScatterView(), ParallelView()
        self.by_title: dict[str, TrialsView] = {
            "Curves": self.curves,
            "Groups": self.groups,
            "Scatter": self.scatter,
            "Parallel": self.parallel,
        }
        self.titles, self._pages, self._controls = QTabBar(), QStackedWidget(), QStackedWidget()
        self.titles.setAccessibleName("Views of the trials")
        self.titles.setUsesScrollButtons(False)
        self.titles.setStyleSheet("QTabBar::tab { padding: 6px 9px 5px; }")
        self.grouping = combo("Group the trials", [_EACH_TRIAL], self._choose_grouping)
        self.grouping.setToolTip("Group the trials")
        self.grouping.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.grouping.setMinimumContentsLength(11)
        self.enlarge = tool_button("Give the charts the whole tab", "zoom-in", None)
        self.enlarge.setCheckable(True)
        for title, view in self.by_title.items():
            self.titles.addTab(title)
            self._controls.addWidget(view.controls)
            self._pages.addWidget(view)
        top = row(self.titles, self.grouping, self._controls, self.enlarge, grow=self._controls)
        top.setSpacing(6)
        column(top, self._pages, on=self, grow=self._pages).setSpacing(4)
        self.titles.currentChanged.connect(self._turn_to)

    def start_afresh(self) -> None:
        """Forgets what belonged to the trials before."""
        self._chosen_grouping = None
        self.curves.start_afresh()

    def turn_to(self, title: str) -> None:
        self.titles.setCurrentIndex(list(self.by_title).index(title))

    def show_trials(self, shown: Shown) -> None:
        self._shown, trials = shown, shown.trials
        choices: dict[str, list[str] | None] = {_EACH_TRIAL: None}
        repeated = repeated_keys(trials, shown.varied)
        if repeated or any(map(is_seed, shown.varied)):
            choices[_OVER_SEEDS] = [key for key in shown.varied if not is_seed(key)]
        if len(by_experiment(trials)) > 1:
            choices[_BY_EXPERIMENT] = []
        choices |= {f"By {key}": [key] for key in shown.varied[:_MOST_KEYS]}
        if list(choices) != list(map(self.grouping.itemText, range(self.grouping.count()))):
            self.grouping.clear()
            self.grouping.addItems(list(choices))
            self.grouping.view().setMinimumWidth(self.grouping.view().sizeHintForColumn(0))
        usual = _OVER_SEEDS if repeated else _EACH_TRIAL
        self.grouping.setCurrentText(self._chosen_grouping if self._chosen_grouping in choices else usual)
        self.grouping.setEnabled(len(choices) > 1)
        if (keys := choices[self.grouping.currentText()]) is not None:
            shown = replace(shown, groups=tuple(group_trials(trials, keys)))
        for view in self.by_title.values():
            view.show_trials(shown)

    def _choose_grouping(self) -> None:
        self._chosen_grouping = self.grouping.currentText()
        self.show_trials(self._shown)

    def _turn_to(self, index: int) -> None:
        self._controls.setCurrentIndex(index)
        self._pages.setCurrentIndex(index)
        self.grouping.setVisible(self._pages.currentWidget() in (self.curves, self.groups))
