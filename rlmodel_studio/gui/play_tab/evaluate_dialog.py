"""Evaluates many checkpoints side by side."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source
from rlmodel_studio.gui.play_tab.controls import RunControls
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import button, column, label, row
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.jobs.messages import Done, Failed, Outcome, Progressed
from rlmodel_studio.policy.model import Model


class EvaluateDialog(QDialog):
    """Closing it cancels the evaluations that have not finished."""

    def __init__(self, parent: QWidget, session: Session, sources: Sequence[Source]) -> None:
        super().__init__(parent)
        self._session = session
        self._running: set[int] = set()
        self.setWindowTitle(f"Evaluate {len(sources)} checkpoint{'s' * (len(sources) != 1)}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(900, 440)
        self.controls = RunControls()
        self.start = button("Evaluate", self._start, primary=True)
        self.start.setDefault(True)
        self.table = RowTable("Evaluation", ["Checkpoint", "Mean return", "Std", "Min", "Max", "State"])
        self.table.set_rows(Row([_title(source)], source, tip=str(source)) for source in sources)
        self.table.activated.connect(self._open)
        top = row(self.controls.layout, label("Episodes"), self.controls.episodes, self.start)
        bottom = row(
            label("Double-click a row to open it.", "muted"),
            None,
            button("Save as CSV…", self.table.save_csv),
            button("Close", self.reject),
        )
        column(top, self.table, bottom, on=self, margin=12)
        self.finished.connect(lambda: self._cancel())

    def _open(self) -> None:
        for selected in self.table.selected_rows():
            self._session.open_checkpoint(selected.value)

    def _cancel(self) -> None:
        for job_id in sorted(self._running, reverse=True):
            self._session.worker.cancel(job_id)
        self._running.clear()

    def _start(self) -> None:
        self._cancel()
        policy_id = self._session.model.stored.id if self._session.model else None
        for each in self.table.rows:
            job = self.controls.evaluation_job(_title(each.value), partial(self._read, each.value, policy_id))
            self._running.add(job.id)
            self.table.rewrite(each, [each.cells[0], None, None, None, None, "Waiting"])
            self._session.worker.submit(job, partial(self._listen, each))

    def _read(self, source: Source, policy_id: str | None) -> Model:
        """On the worker thread."""
        model = self._session.read(source, policy_id)
        if model.stored.id != policy_id and len(model.checkpoint.policies) > 1:
            raise StudioError(source.name, "it holds several policies", "Open it, choose one, and evaluate again.")
        return model

    def _listen(self, shown: Row, event: Progressed | Outcome) -> None:
        if event.id not in self._running:
            return
        numbers: list[float | None] = [None] * 4
        state = f"{event.fraction:.0%}" if isinstance(event, Progressed) else "Cancelled"
        if isinstance(event, Done):
            found = event.result
            numbers = [found.mean, found.std, min(found.returns), max(found.returns)]
            state = f"{len(found.returns)} episodes of {found.env}" + f", {found.cut_short} cut short" * bool(
                found.cut_short
            )
        elif isinstance(event, Failed):
            state = event.error.message_in("window")
        self.table.rewrite(shown, [shown.cells[0], *numbers, state])
        if not isinstance(event, Progressed):
            self._running.discard(event.id)
            self.table.tidy()


def _title(source: Source) -> str:
    return f"{source.parent.name}/{source.name}" if source.parent else source.name
