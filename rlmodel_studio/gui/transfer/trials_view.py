"""The trials of a running search, with its notes."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import Tone, column, notes_view
from rlmodel_studio.gui.widgets.notices import ContentOrNotice
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.gui.widgets.wording import counted, with_quotes
from rlmodel_studio.workflows.sweep import Result, TrialState

_NO_TRIALS = ("No trials yet", "They are listed here while they run. The results then open in the Checkpoints tab.")
_STATUS_WORDS = {"waiting": "pending", "cancelled": "stopped"}  # As the Checkpoints tab has them.


class TrialsView(QWidget):
    """A table of trials, above the notes and errors of their search."""

    def __init__(self) -> None:
        super().__init__()
        self.table = RowTable("Trials", ("Trial", "Status", "Iteration", "Last checkpoint", "Return"))
        self._content = ContentOrNotice(self.table, *_NO_TRIALS)
        self.notes = notes_view("Notes and errors")
        column(self._content, self.notes, on=self, grow=self._content)
        self.clear()

    def clear(self) -> None:
        self.table.set_rows([])
        self.notes.clear()
        self.notes.hide()
        self._content.show_notice(*_NO_TRIALS)

    def show_trials(self, trials: Sequence[TrialState], notes: Sequence[str]) -> None:
        for note in notes:
            self.notes.appendPlainText(with_quotes(note))
            self.notes.show()
        if trials:
            self.table.set_rows(_trial_row(number, trial) for number, trial in enumerate(trials))
            self._content.show_content()

    def show_result(self, result: Result) -> tuple[str, Tone]:
        """Shows how the trials ended, and gives that in a sentence."""
        failures = [f"#{number}: {trial.error}" for number, trial in enumerate(result.trials) if trial.error]
        self.show_trials(result.trials, failures)
        if result.cancelled:
            saved = sum(bool(trial.saved_iteration) for trial in result.trials)
            return f"Stopped. {counted(saved, 'trial has', 'trials have')} a checkpoint.", "muted"
        finished = len(result.trials) - len(failures)
        return f"{finished} of {counted(len(result.trials), 'trial')} finished.", "bad" if failures else "good"


def _trial_row(number: int, trial: TrialState) -> Row:
    theme, settings = colors(), " ".join(f"{key}={value}" for key, value in trial.settings.items())
    color = {"done": theme.good, "failed": theme.bad, "running": theme.warning}.get(trial.status, theme.muted)
    status = _STATUS_WORDS.get(trial.status, trial.status)
    cells = (
        f"#{number} {settings}".strip(),
        status,
        trial.iteration,
        trial.saved_iteration or None,
        trial.episode_return,
    )
    return Row(cells, tip=trial.error or trial.name, color=color)
