"""The export dialog. Its defaults are such that the whole job is: drop, Export, OK."""

from collections.abc import Sequence

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QProgressBar, QStackedWidget, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.job import export_output
from rlmodel_studio.files.output import Output, local_folder
from rlmodel_studio.files.source import Source
from rlmodel_studio.gui.export_dialog.form import ExportForm
from rlmodel_studio.gui.export_dialog.result import ResultPage
from rlmodel_studio.gui.export_dialog.run import ExportRun, Order, Target
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import column, label, row, set_message, short_path
from rlmodel_studio.gui.widgets.saving import confirmed_outputs
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.workflows.loading import answered

_Button = QDialogButtonBox.StandardButton
_MOST_SOURCES_LISTED = 3


def _listed(paths: list[str]) -> str:
    more = len(paths) - _MOST_SOURCES_LISTED
    lines = [short_path(path) for path in paths[:_MOST_SOURCES_LISTED]]
    return "\n".join([*lines, f"and {more:,} more"] if more > 0 else lines)


class ExportDialog(QDialog):
    """It is not modal. Closed while it works, it lets the jobs go on, and comes back with their result."""

    def __init__(
        self, parent: QWidget, session: Session, source: Source, model: Model, batch: Sequence[Source]
    ) -> None:
        """`model` is previewed. With a `batch` of several checkpoints, each gets a folder inside the chosen one."""
        super().__init__(parent)
        self._session, self._source, self._model = session, source, model
        self._batch = batch if len(batch) > 1 else ()
        self._models = {model.stored.id: model}
        self._key = f"export {id(self)}"
        self.run: ExportRun | None = None
        self.setWindowTitle(f"Export {len(batch)} checkpoints" if self._batch else f"Export {model.title}")
        self.resize(760, 540)
        self.form, self.outcome = ExportForm(model, len(batch), session.settings), ResultPage()
        paths = [str(each) for each in self._batch] or [model.checkpoint.path]
        self.source_name = label(_listed(paths), wrap=True)
        heading = row(label("From", "muted"), self.source_name)
        heading.setStretch(1, 1)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.form)
        self._pages.addWidget(self.outcome)
        self.status, self.bar = label(wrap=True), QProgressBar()
        self.bar.setAccessibleName("Progress of the export")
        self.bar.hide()
        self.status.hide()
        self._buttons = QDialogButtonBox(_Button.Ok | _Button.Cancel)
        self.ok, self.cancel = self._buttons.button(_Button.Ok), self._buttons.button(_Button.Cancel)
        self.ok.setProperty("primary", True)
        column(heading, self._pages, self.status, self.bar, self._buttons, on=self, margin=14)
        self.ok.clicked.connect(self._start)
        self.cancel.clicked.connect(lambda: self.run.cancel() if self.run and self.run.is_running else self.reject())
        self.finished.connect(self._release)
        self.form.policies_chosen.connect(self._load)
        self.form.questions.answered.connect(self._answer)
        self._load()
        self.ok.setFocus()

    def _chosen(self) -> list[Model]:
        return [self._models[name] for name in self.form.policy_ids]

    def _load(self) -> None:
        missing = [name for name in self.form.policy_ids if name not in self._models]
        if not missing:
            self._show_models([])
            return
        self.ok.setEnabled(False)
        self._session.background.run(
            self._key,
            "Reading the policies",
            lambda _: [self._session.model_of(self._source, self._model.saved_checkpoint, name) for name in missing],
            self._show_models,
        )

    def _show_models(self, read: list[Model]) -> None:
        self._session.background.cancel(self._key)
        self._models |= {model.stored.id: model for model in read}
        self.form.show_models(self._chosen())
        self.ok.setEnabled(not any(model.obstacle for model in self._chosen()))

    def _answer(self, asked: Model, answers: Answers) -> None:
        def show(model: Model) -> None:
            self._session.answer(self._source, model)
            self._show_models([model])

        def fail(error: StudioError) -> None:
            self._show_models([])
            self._say(error.message_in("window"), is_error=True)

        self.ok.setEnabled(False)  # or it would export the policy as it was before this answer
        self._session.background.run(self._key, "Reading the policy", lambda _: answered(asked, answers), show, fail)

    def _outputs(self, force: bool) -> list[Output]:
        text = self.form.folder.text().strip()
        if not text:
            raise StudioError("Folder", "none is given", "Choose where the export goes.")
        if not self._batch:
            return [export_output(text, force, self._model.checkpoint.path)]
        outputs: dict[str, Output] = {}
        for source in self._batch:
            name = f"{source.parent.name}-{source.name}" if source.parent else source.name
            while name in outputs:
                name += "_"
            outputs[name] = export_output(local_folder(text) / name, force, str(source))
        return list(outputs.values())

    def _start(self) -> None:
        try:
            outputs = confirmed_outputs(self, self._outputs)
        except StudioError as error:
            self._say(error.message_in("window"), is_error=True)
            return
        if not outputs:
            return
        if self._batch:
            targets = [Target(source, output) for source, output in zip(self._batch, outputs, strict=True)]
        else:
            targets = [Target(self._source, outputs[0], self._models)]
        self.form.remember()
        ids = self.form.policy_ids
        order = Order(ids, len(ids) > 1, self.form.format.currentData(), self.form.trace_options)
        self.run = ExportRun(self, self._session, targets, order)
        self.run.advanced.connect(self._advance)
        self.run.ended.connect(self._end)
        self._set_busy(True)
        self._advance(0, "Waiting for the worker, which loads TensorFlow once after launch")

    def _advance(self, fraction: float, message: str) -> None:
        self.bar.setValue(int(100 * fraction))
        self._say(f"{message}…")

    def _end(self) -> None:
        targets = self.run.targets if self.run else ()
        self._set_busy(False)
        if any(target.reports for target in targets):
            self.outcome.show_targets(targets)
            self._pages.setCurrentWidget(self.outcome)
            self.status.hide()
            self.ok.hide()
            self.cancel.setText("Close")
            self.cancel.setDefault(True)
            self.cancel.setFocus()
        else:
            error = next((target.error for target in targets if target.error), None)
            self._say(
                error.message_in("window") if error else "Cancelled. Nothing was written.", is_error=error is not None
            )
        self.show()

    def _set_busy(self, is_busy: bool) -> None:
        self.form.setEnabled(not is_busy)
        self.ok.setEnabled(not is_busy)
        self.bar.setVisible(is_busy)

    def _say(self, text: str, is_error: bool = False) -> None:
        set_message(self.status, text, "bad" if is_error else "muted")
        self.status.show()

    def _release(self) -> None:
        if not (self.run and self.run.is_running):
            self._session.background.cancel(self._key)
            self.deleteLater()
