"""The export dialog. Its defaults are such that the whole job is: drop, Export, OK."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QStackedWidget, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.output import Output
from rlmodel_studio.files.source import Source
from rlmodel_studio.gui.environment_dialog import ask_environment, with_environment
from rlmodel_studio.gui.export_dialog.form import ExportForm
from rlmodel_studio.gui.export_dialog.result import Exported, ResultPage
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import label, row
from rlmodel_studio.gui.widgets.notices import RemedyActions
from rlmodel_studio.gui.widgets.wording import short_path
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.progress import Progress
from rlmodel_studio.remedies import Remedy
from rlmodel_studio.workflows.environment import EnvChoice
from rlmodel_studio.workflows.export import export, export_output, exported_ids, select, set_aside, settled
from rlmodel_studio.workflows.export_batch import batch_outputs, export_each
from rlmodel_studio.workflows.loading import LoadModel
from rlmodel_studio.workflows.opening import open_checkpoint
from rlmodel_studio.workflows.precision import Proving, with_precision
from rlmodel_studio.workflows.runners import JobCancelled, JobRunner
from rlmodel_studio.workflows.wrappers import Folding, with_wrappers

_MOST_SOURCES_LISTED = 3


class ExportDialog(JobDialog):
    """The export of one checkpoint, or of a batch in which each gets a folder inside the chosen one."""

    starts_on_enter = True

    def __init__(self, parent: QWidget, session: Session, model: Model, batch: Sequence[Source] = ()) -> None:
        """`model` is the one that is previewed."""
        title = f"Export {len(batch):,} checkpoints" if batch else f"Export {model.title}"
        super().__init__(parent, session, title, "OK")
        self._checkpoint, self._batch = model.saved_checkpoint, batch
        self._models = {model.stored.id: model}
        self.resize(820, 620)
        self.form, self.outcome = ExportForm(session, model, len(batch)), ResultPage()
        self.source_name = label(_listed([str(each) for each in batch] or [model.checkpoint.path]), wrap=True)
        heading = row(label("From", "muted"), self.source_name, grow=self.source_name)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.form)
        self._pages.addWidget(self.outcome)
        self.lay_out(heading, self._pages, grow=self._pages, inputs=[self.form])
        self.form.policies_chosen.connect(self._load_chosen)
        self.form.previewed.connect(self._show_refusal)
        # Until the answer is taken, OK would export the policy as it was before.
        self.form.questions.answering.connect(lambda: self.set_ready(False))
        session.answered.connect(self._follow)
        self._load_chosen()
        self.ok.setFocus()

    def remedy_actions(self) -> RemedyActions:
        choose = partial(ask_environment, self, self.session, self._first_model, None)
        return {
            "format": lambda remedy: self.form.choose_format(remedy.value),
            "assume": self._assume,
            **{remedy.name: choose for remedy in (remedies.ENV, remedies.ENV_CONFIG, remedies.PYTHON)},
        }

    @property
    def _first_model(self) -> Model:
        return next(iter(self._models.values()))

    def _show_refusal(self) -> None:
        """Says at once what OK would refuse. The wrappers that are still to be folded in may change that."""
        if self.form.refusal:
            self.show_error(self.form.refusal)
        elif self.task is None:
            self.status.show_text("")

    def _assume(self, remedy: Remedy) -> None:
        """Takes the answer that an error offers."""
        key, _, value = (remedy.value or "").partition("=")
        if value:
            assume = {model: {**model.answers.assume, key: value} for model in self._models.values()}
            self.form.questions.give([(model, replace(model.answers, assume=each)) for model, each in assume.items()])

    def start(self) -> None:
        model = self._first_model
        is_gated = settled(self.form.export_options).precision != "float32"  # it refuses before any question
        has_wrappers = self.form.wrappers.needs_environment
        if (has_wrappers or is_gated) and self.session.environments.form_for(model.checkpoint).env:
            with_environment(self, self.session, model, self._export)
        elif has_wrappers:
            ask_environment(self, self.session, model, self._export)
        else:
            self._export(EnvChoice())

    def _export(self, env: EnvChoice) -> None:
        outputs = self.confirmed_outputs(self._outputs)
        if not outputs:
            return
        self.form.remember()
        policy_id, options = self.form.policy_id, self.form.export_options
        previewed, folding = dict(self._models), Folding(self.form.wrappers.wanted, env)
        gate = self.form.precision.gate

        def export_checkpoint(
            checkpoint: Checkpoint, load: LoadModel, output: Output, runner: JobRunner, progress: Progress
        ) -> Exported:
            selection = with_wrappers(select(checkpoint, policy_id, load), checkpoint, folding, options.bare)
            proving = Proving(gate, env, load=self.session.loader.load)
            selection = with_precision(selection, checkpoint, options, proving, runner, progress)
            with set_aside(selection) as selection:
                return Exported.of(selection, export(selection, output, options, runner, progress))

        def work(runner: JobRunner, progress: Progress) -> list[Exported | StudioError]:
            def export_source(source: Source, output: Output, own_progress: Progress) -> Exported:
                return export_checkpoint(
                    open_checkpoint(source), self.session.loader.load, output, runner, own_progress
                )

            if self._batch:
                return export_each(self._batch, outputs, export_source, progress)
            return [export_checkpoint(self._checkpoint, lambda _, name: previewed[name], outputs[0], runner, progress)]

        waiting = "Waiting for the worker, which loads TensorFlow once after launch"
        self.run_jobs(work, partial(self._show_outcomes, outputs), waiting, writes=True)

    def _outputs(self, force: bool) -> list[Output]:
        folder = self.form.folder.text().strip()
        if not folder:
            raise StudioError("Folder", "none is given", "Choose where the export goes.")
        if self._batch:
            return batch_outputs(self._batch, folder, force)
        return [export_output(folder, force, self._checkpoint.path)]

    def _load_chosen(self) -> None:
        ids = exported_ids(self._checkpoint, self.form.policy_id)
        if missing := [name for name in ids if name not in self._models]:
            load = partial(self.session.loader.load, self._checkpoint)
            self.preview("Reading the policies", lambda: [load(name) for name in missing], self._add_models)
            return
        self.drop_preview()
        models = [self._models[name] for name in ids]
        self.form.show_models(models)
        self.set_ready(not any(model.obstacle for model in models))

    def _add_models(self, models: list[Model]) -> None:
        self._models |= {model.stored.id: model for model in models}
        self._load_chosen()

    def _follow(self, model: Model) -> None:
        if model.saved_checkpoint is self._checkpoint:
            self._add_models([model])

    def _show_outcomes(self, outputs: list[Output], outcomes: list[Exported | StudioError]) -> None:
        errors = [outcome for outcome in outcomes if isinstance(outcome, StudioError)]
        if len(errors) == len(outcomes):
            self.show_error(next((error for error in errors if not isinstance(error, JobCancelled)), errors[0]))
            return
        self.outcome.show_outcomes({output.folder: each for output, each in zip(outputs, outcomes, strict=True)})
        self._pages.setCurrentWidget(self.outcome)
        self.show_finished()


def _listed(paths: list[str]) -> str:
    lines = [short_path(path) for path in paths[:_MOST_SOURCES_LISTED]]
    if len(paths) > _MOST_SOURCES_LISTED:
        lines.append(f"and {len(paths) - _MOST_SOURCES_LISTED:,} more")
    return "\n".join(lines)
