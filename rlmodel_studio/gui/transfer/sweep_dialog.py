"""Runs a Tune search from a config."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QFormLayout, QWidget

from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.transfer.parts import CONFIGS, WEIGHTS, PathField, SearchStatus, notes_view
from rlmodel_studio.gui.widgets.basics import Tone, button, column, line_edit, row, spin_box
from rlmodel_studio.gui.widgets.notices import ContentOrNotice
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.rllib.sweep.client import default_out
from rlmodel_studio.rllib.sweep.messages import Request, Result, TrialState, Update, Weights

_NO_TRIALS = ("No trials yet", "They are listed here while they run. The results then open in the Checkpoints tab.")


class SweepDialog(QDialog):
    """It is not modal. Closed while it works, it lets the search go on, and comes back with its result."""

    results_ready = Signal(str)

    def __init__(self, parent: QWidget, session: Session, config: str, weights: Weights | None = None) -> None:
        super().__init__(parent)
        self._weights = weights
        self.setWindowTitle("Tune search")
        self.resize(860, 640)
        self.config = PathField("Config", "A script, or a YAML or JSON file", config, {"Browse…": CONFIGS})
        hint, file = "None: start from random weights", weights.file if weights else ""
        self.weights = PathField("Weights", hint, file, {"Browse…": WEIGHTS})
        hint = "None; or a script that registers the environment or the model"
        self.code = PathField("Code", hint, "", {"Browse…": "Python scripts (*.py)"})
        self.out = PathField("Results", "A new folder", "", {"Browse…": None})
        self.address = line_edit("Cluster address", "None: a private Ray on this machine")
        self.iterations, self.samples = spin_box("Iterations", 0, 0, 10**6), spin_box("Samples", 0, 0, 10**5)
        for box in (self.iterations, self.samples):
            box.setSpecialValueText("As in the config")
        self._form = QWidget()
        form = QFormLayout(self._form)
        form.setContentsMargins(0, 0, 0, 0)
        for name, field in (("Config", self.config), ("Weights", self.weights), ("Code", self.code)):
            form.addRow(name, field)
        form.addRow("Iterations", row(self.iterations, None))
        form.addRow("Samples", row(self.samples, None))
        form.addRow("Cluster", self.address)
        form.addRow("Results", self.out)
        self.trials = RowTable("Trials", ("Trial", "Searched settings", "Status", "Iteration", "Return"), wide_column=1)
        self._content = ContentOrNotice(self.trials, *_NO_TRIALS)
        self.notes = notes_view("Notes and errors")
        self.notes.hide()
        self.status = SearchStatus(session.background)
        self.start_button = button("Start", self._start, primary=True)
        buttons = row(None, self.start_button, button("Close", self.reject))
        column(self._form, self._content, self.notes, self.status, buttons, on=self, margin=14).setStretch(1, 1)
        self.config.changed.connect(self._suggest_folder)
        self.status.updated.connect(self._update)
        self.status.ended.connect(self._end)
        self.finished.connect(self._release)
        self._suggest_folder()

    def _suggest_folder(self) -> None:
        if self.config.text:
            self.out.suggest(str(default_out(Path(self.config.text))))

    def _start(self) -> None:
        if not (self.config.text and self.out.text):
            return self.status.set_message("Choose a config, and a folder for the results.", "bad")
        is_as_mapped = self._weights and self._weights.file == self.weights.text
        request = Request(
            Path(self.config.text).expanduser(),
            self.out.text,
            self._weights if is_as_mapped else Weights(self.weights.text) if self.weights.text else None,
            self.iterations.value() or None,
            self.samples.value() or None,
            self.address.text().strip() or None,
            Path(self.code.text).expanduser() if self.code.text else None,
        )
        if self.status.start(request):
            self.notes.clear()
            self.notes.hide()
            self._content.show_empty(*_NO_TRIALS)
            self._set_busy(True)

    def _update(self, update: Update) -> None:
        self._note(*update.notes)
        if update.trials:
            self.trials.set_rows(map(_row, update.trials))
            self._content.show_content()

    def _note(self, *notes: str) -> None:
        for note in notes:
            self.notes.appendPlainText(note)
            self.notes.show()

    def _end(self, result: Result | None) -> None:
        self._set_busy(False)
        self.show()
        if result is None:
            return
        failed = [f"{trial.name}: {trial.error}" for trial in result.trials if trial.error]
        self._update(Update(1, "", result.trials, tuple(failed)))
        how = (
            "Cancelled."
            if result.cancelled
            else f"{len(result.trials) - len(failed)} of {len(result.trials)} trials finished."
        )
        has_results = result.folder and any(trial.iteration for trial in result.trials)
        tone: Tone = "bad" if failed else "muted" if result.cancelled else "good"
        self.status.set_message(how + " The results are open in the Checkpoints tab." * bool(has_results), tone)
        if has_results:
            self.results_ready.emit(result.folder)
        self._suggest_folder()

    def _release(self) -> None:
        if not self.status.search:
            self.deleteLater()

    def _set_busy(self, is_busy: bool) -> None:
        for control in (self._form, self.start_button):
            control.setEnabled(not is_busy)


def _row(trial: TrialState) -> Row:
    theme, settings = colors(), ", ".join(f"{key}={value}" for key, value in trial.settings.items())
    color = {"done": theme.good, "failed": theme.bad, "running": theme.warning}.get(trial.status, theme.muted)
    cells = (trial.name, settings, trial.status, trial.iteration, trial.episode_return)
    return Row(cells, tip=trial.error or settings, color=color)
