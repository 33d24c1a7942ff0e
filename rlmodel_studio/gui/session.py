"""What is open in the window. The tabs show this, and ask it for changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QObject, Signal

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source, is_within
from rlmodel_studio.gui.open_folders import OpenFolders
from rlmodel_studio.gui.pacing.background import BackgroundTasks, Failure, Task
from rlmodel_studio.gui.remembered_environments import RememberedEnvironments
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.gui.widgets.notices import RemedyActions
from rlmodel_studio.gui.worker import Worker
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.workflows.cataloguing.aliases import resolved
from rlmodel_studio.workflows.experiments import TrialWatcher
from rlmodel_studio.workflows.library.export_view import export_around
from rlmodel_studio.workflows.library.folders import add_later
from rlmodel_studio.workflows.loading import answered
from rlmodel_studio.workflows.opening import Found, find
from rlmodel_studio.workflows.remembering import RememberingLoader, store_answers
from rlmodel_studio.workflows.runners import JobRunner

T = TypeVar("T")
_OPENING = "open"  # The task's key.


@dataclass
class _Opened:
    """What the addresses of one drop turned out to hold."""

    found: dict[str, Found] = field(default_factory=dict)  # By address, for those that held something.
    models: list[Model] = field(default_factory=list)
    errors: list[StudioError] = field(default_factory=list)
    exports: list[str] = field(default_factory=list)


class Session(QObject):
    """The open model, the baseline and the selected layer, and the threads on which work on them runs."""

    changed = Signal()  # `model` or `baseline`.
    opened = Signal()  # The user gave something new, and it could be read.
    browsing = Signal(object)  # The TrialWatcher of the folders to show.
    export_opened = Signal(str)  # Its folder.
    layer_selected = Signal()
    answered = Signal(object)  # A Model, with new answers or newly built from the user's code.
    remedy_wanted = Signal(object, object)  # A Remedy, and the Model that it is for.
    failed = Signal(object)  # StudioError

    def __init__(self, parent: QObject, settings: WindowSettings) -> None:
        super().__init__(parent)
        self.settings, self.worker, self.background = settings, Worker(self), BackgroundTasks(self)
        self.background.failed.connect(self.failed)
        self.loader = RememberingLoader()
        self.environments = RememberedEnvironments(self, settings, self.loader)
        self.folders = OpenFolders(settings)
        self.model: Model | None = None
        self.baseline: Model | None = None  # What the model is compared with.
        self.layer = ""
        self._policy_id: str | None = None  # The last one shown, which the next checkpoint opens with.
        self._after_opening: Callable[[], object] | None = None
        self._watcher = TrialWatcher()
        self.changed.connect(self._save_what_is_open)

    def run_jobs(
        self,
        key: str,
        work: Callable[[Task, JobRunner], T],
        done: Callable[[T], object],
        failed: Failure | None = None,
        must_finish: bool = False,
    ) -> Task:
        """Starts a workflow on a background thread, with a runner that hands its jobs to the worker."""
        runner = self.worker.new_runner()
        return self.background.run(
            key, "", lambda task: work(task, runner), done, failed, stop=runner.cancel, must_finish=must_finish
        )

    def stop_jobs(self) -> None:
        """Cancels every job and search. Each workflow still reports how it ended."""
        for task in reversed(self.background.stoppable()):
            if task.stop:
                task.stop()

    def close(self) -> None:
        """Ends all work. A write that has begun goes on, and the process waits for it."""
        self.background.close()
        self.worker.close()

    @property
    def is_opening(self) -> bool:
        return _OPENING in self.background.tasks

    def open(self, addresses: Sequence[str]) -> None:
        """Opens what is at these addresses. Of several checkpoints, the last is shown and the first is the baseline."""
        self._start_opening(lambda _: self._find(addresses), self._show_found)

    def open_policy(self, address: str, policy_id: str) -> None:
        self._start_opening(lambda _: self._find([address], policy_id), self._show_found)

    def reopen(self) -> None:
        """Opens what was open when the window was last closed."""
        checkpoint, policy_id = self.settings.text("open/checkpoint"), self.settings.text("open/policy")
        addresses = [*self.folders.saved(), *filter(None, [checkpoint])]

        def show(opened: _Opened) -> None:
            self._show_found(replace(opened, models=opened.models[-1:]))  # The others would be taken for a baseline.
            if not opened.found:  # So that the next start does not complain again.
                self.close_folders()

        if addresses:
            self._start_opening(lambda _: self._find(addresses, policy_id, adds_to_library=False), show)

    def close_folders(self, *addresses: str) -> None:
        """Takes these folders, or else all, out of the Checkpoints tab. They stay in the library."""
        closed = self.folders.close(addresses or self.folders.addresses)
        self._browse(TrialWatcher(self.folders.found))
        if self.model is None or any(is_within(self.model.checkpoint.path, root) for root in closed):
            self.close_checkpoint()
        else:
            self.changed.emit()

    def open_checkpoint(self, *sources: Source) -> None:
        """Opens the first of these that can be read. If none can, none is open, so that no other stands in for them."""
        policy_id = self._policy_id

        def read_first(task: Task) -> Model:
            errors = []
            for source in sources:
                task.check()
                try:
                    return self.loader.open(source, policy_id)
                except StudioError as error:
                    errors.append(error)
            raise errors[0]

        def fail(error: StudioError) -> None:
            self.close_checkpoint()
            self.failed.emit(error)

        self._start_opening(read_first, self._show_opened, fail)

    def close_checkpoint(self) -> None:
        self.background.cancel(_OPENING)
        self.model, self._after_opening = None, None
        self.changed.emit()

    def choose_policy(self, policy_id: str) -> None:
        if model := self.model:
            self._start_opening(lambda _: self.loader.load(model.saved_checkpoint, policy_id), self._show_opened)

    def when_opened(self, action: Callable[[], object]) -> None:
        """Runs a command on the open checkpoint. While another is opening, it waits for that, and lapses with it."""
        if self.is_opening:
            self._after_opening = action
        else:
            action()

    def give_answers(self, answers: Sequence[tuple[Model, Answers]]) -> None:
        """Loads each of these models again with its new answers, and keeps the result."""

        def keep_all(models: list[Model]) -> None:
            for model in models:
                self.keep(model)

        key = f"answers {answers[0][0].checkpoint.path}"
        self.background.run(key, "Reading the policy", lambda _: [answered(*each) for each in answers], keep_all)

    def keep(self, model: Model) -> None:
        """Remembers how a model was made, and shows it wherever its policy is open."""
        self.loader.remember(model)
        self.settings.in_turn(store_answers, model)
        is_open, is_baseline = is_same_policy(model, self.model), is_same_policy(model, self.baseline)
        if is_open:
            self.model = model
        if is_baseline:
            self.baseline = model
        if is_open or is_baseline:
            self.changed.emit()
        self.answered.emit(model)

    def remedy_actions(self, model: Model) -> RemedyActions:
        """What the buttons for a model's obstacle do: each has the window show the control that gives that remedy."""
        names = ["spaces", "env", "config", "assume", "code", "code_in_checkpoint", "python"]
        if model is self.model and len(model.checkpoint.policies) > 1:
            names.append("policy")
        return dict.fromkeys(names, lambda remedy: self.remedy_wanted.emit(remedy, model))

    def set_baseline(self, model: Model | None) -> None:
        self.baseline = model
        self.changed.emit()

    def open_baseline(self, place: Source | str) -> None:
        read = partial(self.loader.open, place, self._policy_id)

        def fail(error: StudioError) -> None:
            self.set_baseline(None)  # or the comparison would be with the baseline before
            self.failed.emit(error)

        self.background.run("baseline", "Opening", lambda _: read(), self.set_baseline, fail)

    def select_layer(self, name: str) -> None:
        if name != self.layer:
            self.layer = name
            self.layer_selected.emit()

    def _start_opening(
        self, work: Callable[[Task], T], done: Callable[[T], object], failed: Failure | None = None
    ) -> None:
        self._after_opening = None
        self.background.run(_OPENING, "Opening", work, done, failed)

    def _find(self, addresses: Sequence[str], policy_id: str = "", adds_to_library: bool = True) -> _Opened:
        opened = _Opened()
        for given in addresses:
            try:
                address = resolved(given)
                if export := export_around(address):
                    opened.exports.append(export)
                    continue
                found = find(address)
            except StudioError as error:
                opened.errors.append(error)
                continue
            opened.found[address] = found
            if found.trials_below and adds_to_library:
                add_later(address)
            if found.checkpoint:
                ids = list(found.checkpoint.policies)
                opened.models.append(self.loader.load(found.checkpoint, policy_id if policy_id in ids else ids[0]))
            if found.error:
                opened.errors.append(found.error)
        return opened

    def _show_found(self, opened: _Opened) -> None:
        if opened.found:
            for address in opened.found:
                self.settings.add_recent(address)
            self.model = opened.models[-1] if opened.models else None
            if self.model:
                self._policy_id = self.model.stored.id
            if len(opened.models) > 1:
                self.baseline = opened.models[0]
            # A checkpoint of the experiment that is in view leaves that experiment in view.
            if not (self.model and self._watcher.covers(TrialWatcher(opened.found.values()))):
                self._browse(TrialWatcher(self.folders.join(opened.found)))
            self.opened.emit()
            self.changed.emit()
        for folder in opened.exports[-1:]:
            self.settings.add_recent(folder)
            self.export_opened.emit(folder)
        if opened.errors:
            self.failed.emit(opened.errors[0])
        elif opened.models:
            self._run_waiting_command()

    def _browse(self, watcher: TrialWatcher) -> None:
        self._watcher = watcher
        self.browsing.emit(watcher)

    def _save_what_is_open(self) -> None:
        # A path in a bucket has lost the options that lead to its server.
        model = self.model if self.model and "://" not in self.model.checkpoint.path else None
        for key, value in (("checkpoint", model and model.checkpoint.path), ("policy", model and model.stored.id)):
            if (value or "") != self.settings.text(f"open/{key}"):
                self.settings.set(f"open/{key}", value or "")

    def _show_opened(self, model: Model) -> None:
        self.model, self._policy_id = model, model.stored.id
        self.changed.emit()
        self._run_waiting_command()

    def _run_waiting_command(self) -> None:
        action, self._after_opening = self._after_opening, None
        if action:
            action()


def is_same_policy(model: Model, other: Model | None) -> bool:
    """Whether both are the same policy of the same reading of a checkpoint, whatever their answers."""
    return other is not None and other.saved_checkpoint is model.saved_checkpoint and other.stored.id == model.stored.id
