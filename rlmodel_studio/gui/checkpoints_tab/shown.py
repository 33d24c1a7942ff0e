"""What the views of an experiment are given to show, and what they ask for in return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from rlmodel_studio.gui.checkpoints_tab.charts.drawing import Series

if TYPE_CHECKING:
    from rlmodel_studio.rllib.experiments.diagnosis import Finding
    from rlmodel_studio.rllib.experiments.groups import Group
    from rlmodel_studio.rllib.experiments.trials import Trial


@dataclass(frozen=True)
class Shown:
    """The trials that the filter and the selection leave."""

    each: tuple[Series, ...] = ()  # One for each trial.
    varied: tuple[str, ...] = ()  # The hyperparameters that differ.
    groups: tuple[Group, ...] = ()  # Empty unless the trials are grouped.
    selected: Series | None = None
    findings: tuple[Finding, ...] = ()  # Of the selected trial.
    open_path: str = ""  # Of the open checkpoint.

    @property
    def trials(self) -> list[Trial]:
        return [series.trials[0] for series in self.each]


class TrialsView(QWidget):
    """One way to look at the trials. It catches up with them only while it is visible."""

    trial_chosen = Signal(str)  # Its address.

    def __init__(self) -> None:
        super().__init__()
        self.shown, self._is_stale = Shown(), False
        self.controls = QWidget()  # They go beside the views' titles.

    def show_trials(self, shown: Shown) -> None:
        self.shown, self._is_stale = shown, not self.isVisible()
        if not self._is_stale:
            self.refresh()

    def refresh(self) -> None:
        raise NotImplementedError

    def showEvent(self, event: QShowEvent) -> None:
        if self._is_stale:
            self._is_stale = False
            self.refresh()
