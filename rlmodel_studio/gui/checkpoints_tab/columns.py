"""Which columns the table of trials has: the user chooses them, and a filter brings in those that it names."""

import difflib
import re
from contextlib import suppress

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QListWidget, QListWidgetItem, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.checkpoints_tab.remembered import RememberedChoices
from rlmodel_studio.gui.checkpoints_tab.tree import ExperimentTree
from rlmodel_studio.gui.checkpoints_tab.trial_rows import Column
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.gui.widgets.basics import column, search_box
from rlmodel_studio.workflows.curves import common_name
from rlmodel_studio.workflows.experiments import find_key, logged_metrics, resolve_metric

_COMPARISON = re.compile(r"([^\s<>=!]+)\s*(>=|<=|!=|==|>|<|=)\s*([^\s<>=!]*)")
_HIDDEN_AT_FIRST = (Column("fact", "Date"),)
_SECTIONS = {"fact": "Trial", "setting": "Hyperparameters", "metric": "Metrics, at their last value"}


class ColumnChoices(QObject):
    """Keeps the table's columns as the user has chosen them, in every experiment that has them."""

    def __init__(self, tree: ExperimentTree, settings: WindowSettings) -> None:
        super().__init__(tree)
        self._tree, self._choices = tree, RememberedChoices(settings, "trials/columns")
        tree.column_added.connect(self._apply)

    def apply_all(self) -> None:
        for each in self._tree.columns:
            self._apply(each)
        if chosen := set(self._choices.switched_on()) - set(map(_stored_name, self._tree.columns)):
            self._tree.add_columns(each for each in self.available() if _stored_name(each) in chosen)

    def available(self) -> list[Column]:
        trials, present = self._tree.trials(), self._tree.columns
        keys = set[str]().union(*(trial.hyperparameters for trial in trials))
        public_first = sorted(keys, key=lambda key: (key.startswith("_"), key.casefold()))
        settings = dict.fromkeys([*self._tree.varied, *public_first])
        return [
            *(each for each in present[1:] if each.kind == "fact"),
            *(Column("setting", key) for key in settings),
            *(Column("metric", name) for name in logged_metrics(trials)),
        ]

    def is_shown(self, wanted: Column) -> bool:
        return wanted in self._tree.columns and not self._tree.isColumnHidden(self._tree.columns.index(wanted))

    def choose(self, wanted: Column, is_shown: bool) -> None:
        self._choices.set(_stored_name(wanted), is_shown)
        self._tree.add_columns([wanted])
        self._apply(wanted)
        self._tree.tidy()

    def prepare_filter(self, query: str) -> tuple[str, str]:
        """Adds the columns that a query names. Returns the query without the terms that name nothing, and why not."""
        unknown = []

        def rewrite(term: re.Match[str]) -> str:
            name, sign, value = term.groups()
            if (found := self._column_named(name)) is None:
                unknown.append(name)
                return ""
            self._tree.add_columns([found])
            return f"{found.key}{sign.replace('==', '=')}{value}" if value else ""  # Or it is still being typed.

        query = _COMPARISON.sub(rewrite, query)
        if not unknown:
            return query, ""
        names = {each.key.rpartition("/")[2].casefold() for each in self.available()}
        near = difflib.get_close_matches(unknown[0].casefold(), names, 3)
        advice = f" Perhaps you mean: {', '.join(near)}." if near else ""
        return query, f"“{unknown[0]}” names no one column, hyperparameter or metric, so it filters nothing.{advice}"

    def _column_named(self, name: str) -> Column | None:
        present = self._tree.columns
        if key := find_key(name, [each.key for each in present]):
            return next(each for each in present if each.key == key)
        available = self.available()
        metrics = [each.key for each in available if each.kind == "metric"]
        if common_name(name) in metrics:
            return Column("metric", common_name(name))
        if key := find_key(name, [each.key for each in available if each.kind == "setting"]):
            return Column("setting", key)
        with suppress(StudioError):
            return Column("metric", resolve_metric(name, metrics, ""))
        return None

    def _apply(self, changed: Column) -> None:
        is_shown = self._choices.is_on(_stored_name(changed), default=changed not in _HIDDEN_AT_FIRST)
        self._tree.setColumnHidden(self._tree.columns.index(changed), not is_shown)


def _stored_name(chosen: Column) -> str:
    return f"{chosen.kind}:{chosen.key}"


class ColumnsDialog(QDialog):
    """A list of every possible column, to search and to tick. The table follows at once."""

    def __init__(self, parent: QWidget, choices: ColumnChoices) -> None:
        super().__init__(parent)
        self.setWindowTitle("Columns")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._choices = choices
        self._columns: dict[int, Column] = {}  # By their row in the list.
        self.search, self.list = search_box("Search columns", "Search", self._narrow), QListWidget()
        self.list.setAccessibleName("Columns")
        self.list.setObjectName("ticks")
        available = choices.available()
        for kind, title in _SECTIONS.items():
            heading = QListWidgetItem(title, self.list)
            heading.setFlags(Qt.ItemFlag.NoItemFlags)
            for each in available:
                if each.kind == kind:
                    self._columns[self.list.count()] = each
                    item = QListWidgetItem(each.key, self.list)
                    item.setCheckState(Qt.CheckState.Checked if choices.is_shown(each) else Qt.CheckState.Unchecked)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        column(self.search, self.list, buttons, on=self, margin=12)
        self.resize(480, 520)
        self.list.itemChanged.connect(self._tick)

    def _tick(self, item: QListWidgetItem) -> None:
        self._choices.choose(self._columns[self.list.row(item)], item.checkState() == Qt.CheckState.Checked)

    def _narrow(self, text: str) -> None:
        for place, each in self._columns.items():
            self.list.setRowHidden(place, text.strip().casefold() not in each.key.casefold())
