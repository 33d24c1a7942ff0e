"""Runs a Tune search from a config."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.transfer.search_dialog import SearchDialog
from rlmodel_studio.gui.widgets.basics import Tone, form, line_edit, notes_view, row, spin_box
from rlmodel_studio.gui.widgets.notices import ContentOrNotice
from rlmodel_studio.gui.widgets.path_field import CONFIGS, SCRIPTS, WEIGHTS, PathField
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.workflows.sweep import Request, Result, TrialState, Update, Weights, default_out

_NO_TRIALS = ("No trials yet", "They are listed here while they run. The results then open in the Checkpoints tab.")


class SweepDialog(SearchDialog):
    """The files and limits of a search, above a table of its trials."""

    results_ready = Signal(str)

    def __init__(self, parent: QWidget, session: Session, config: str, weights: Weights | None = None) -> None:
        """`weights` come from the import dialog, with the mapping that was made there."""
        super().__init__(parent, session, "Tune search", "Start")
        self._mapped_weights = weights
        self.resize(860, 640)
        self.config = PathField("Config", "A script, or a YAML or JSON file", config, {"Browse…": CONFIGS})
        hint, file = "None: start from random weights", weights.file if weights else ""
        self.weights = PathField("Weights", hint, file, {"Browse…": WEIGHTS})
        hint = "None; or a script that registers the environment or the model"
        self.code = PathField("Code", hint, "", {"Browse…": SCRIPTS})
        self.out = PathField("Results", "A new folder", "", {"Browse…": None})
        self.address = line_edit("Cluster address", "None: a private Ray on this machine")
        self.iterations, self.samples = spin_box("Iterations", 0, 0, 10**6), spin_box("Samples", 0, 0, 10**5)
        for box in (self.iterations, self.samples):
            box.setSpecialValueText("As in the config")
        fields = QWidget()
        form(
            fields,
            {
                "Config": self.config,
                "Weights": self.weights,
                "Code": self.code,
                "Iterations": row(self.iterations, None),
                "Samples": row(self.samples, None),
                "Cluster": self.address,
                "Results": self.out,
            },
        )
        self.trials = RowTable("Trials", ("Trial", "Searched settings", "Status", "Iteration", "Return"), wide_column=1)
        self._content = ContentOrNotice(self.trials, *_NO_TRIALS)
        self.notes = notes_view("Notes and errors")
        self.notes.hide()
        self.lay_out(fields, self._content, self.notes, grow=self._content, inputs=[fields])
        self.config.changed.connect(self._suggest_folder)
        self._suggest_folder()

    def start(self) -> None:
        if not (self.config.text and self.out.text):
            raise StudioError("Tune search", "a path is missing", "Choose a config, and a folder for the results.")
        request = Request(
            Path(self.config.text).expanduser(),
            self.out.text,
            self._chosen_weights(),
            self.iterations.value() or None,
            self.samples.value() or None,
            self.address.text().strip() or None,
            Path(self.code.text).expanduser() if self.code.text else None,
        )
        self.notes.clear()
        self.notes.hide()
        self._content.show_notice(*_NO_TRIALS)
        self.run_search(request, self._show_result)

    def show_update(self, update: Update) -> None:
        super().show_update(update)
        self._show_trials(update.trials, update.notes)

    def _chosen_weights(self) -> Weights | None:
        if self._mapped_weights and self._mapped_weights.file == self.weights.text:
            return self._mapped_weights
        return Weights(self.weights.text) if self.weights.text else None

    def _suggest_folder(self) -> None:
        if self.config.text:
            self.out.suggest(str(default_out(Path(self.config.text))))

    def _show_trials(self, trials: Sequence[TrialState], notes: Sequence[str]) -> None:
        for note in notes:
            self.notes.appendPlainText(note)
            self.notes.show()
        if trials:
            self.trials.set_rows(_trial_row(trial) for trial in trials)
            self._content.show_content()

    def _show_result(self, result: Result) -> None:
        failures = [f"{trial.name}: {trial.error}" for trial in result.trials if trial.error]
        self._show_trials(result.trials, failures)
        tone: Tone
        if result.cancelled:
            text, tone = "Cancelled.", "muted"
        else:
            text, tone = f"{len(result.trials) - len(failures)} of {len(result.trials)} trials finished.", "good"
        if result.folder and any(trial.iteration for trial in result.trials):
            text += " The results are open in the Checkpoints tab."
            self.results_ready.emit(result.folder)
        self.status.show_text(text, "bad" if failures else tone)
        self._suggest_folder()


def _trial_row(trial: TrialState) -> Row:
    theme, settings = colors(), ", ".join(f"{key}={value}" for key, value in trial.settings.items())
    color = {"done": theme.good, "failed": theme.bad, "running": theme.warning}.get(trial.status, theme.muted)
    cells = (trial.name, settings, trial.status, trial.iteration, trial.episode_return)
    return Row(cells, tip=trial.error or settings, color=color)
