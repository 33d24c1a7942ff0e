"""What is open in the window. The tabs show this, and ask it for changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source, is_within
from rlmodel_studio.gui.background import BackgroundTasks, Task
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.gui.worker import Worker
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.rllib.experiments.scan import TrialScanner
from rlmodel_studio.rllib.experiments.trial_folders import trial_around
from rlmodel_studio.workflows.loading import load_model
from rlmodel_studio.workflows.opening import find, open_checkpoint, place_of

T = TypeVar("T")


@dataclass
class _Found:
    """What some addresses turned out to hold."""

    addresses: list[str] = field(default_factory=list)  # Those that held something.
    models: list[tuple[Source, Model]] = field(default_factory=list)
    scanners: list[TrialScanner] = field(default_factory=list)
    errors: list[StudioError] = field(default_factory=list)


class Session(QObject):
    changed = Signal()  # `model` or `baseline`.
    opened = Signal()  # The user gave something new, and it could be read.
    browsing = Signal(object)  # The scanners of the folders to show.
    layer_selected = Signal()
    failed = Signal(object)  # StudioError

    def __init__(self, parent: QObject, settings: WindowSettings, worker: Worker) -> None:
        super().__init__(parent)
        self.settings, self.worker, self.background = settings, worker, BackgroundTasks(self)
        self.background.failed.connect(self.failed)
        self.model: Model | None = None
        self.source: Source | None = None  # Of the model's checkpoint.
        self.baseline: Model | None = None  # What the model is compared with.
        self.layer = ""
        self._policy_id: str | None = None  # The last one shown, which the next checkpoint opens with.
        self._after_opening: Callable[[], object] | None = None
        self._roots: list[str] = []
        self._built: dict[tuple[str, str], Model] = {}  # By the user's code, which does not run again unasked.
        self._answers: dict[tuple[str, str | None, str], Answers] = {}

    def open(self, addresses: Sequence[str]) -> None:
        """Of several checkpoints the last is shown, and the first is what it is compared with."""
        self._start_opening(lambda _: self._find(addresses), self._show_found)

    def open_checkpoint(self, *sources: Source) -> None:
        """Opens the first of these that can be read. If none can, none is open, so that no other stands in for them."""
        policy_id = self._policy_id

        def read_first(task: Task) -> tuple[Source, Model]:
            errors = []
            for source in sources:
                task.check()
                try:
                    return source, self.read(source, policy_id)
                except StudioError as error:
                    errors.append(error)
            raise errors[0]

        def fail(error: StudioError) -> None:
            self.close_checkpoint()
            self.failed.emit(error)

        self._start_opening(read_first, lambda found: self._show_opened(*found), fail)

    def close_checkpoint(self) -> None:
        self.background.cancel("open")
        self.source, self.model, self._after_opening = None, None, None
        self.changed.emit()

    def choose_policy(self, policy_id: str) -> None:
        if (model := self.model) and (source := self.source):
            self._start_opening(
                lambda _: self.model_of(source, model.saved_checkpoint, policy_id),
                lambda new: self._show_opened(source, new),
            )

    def when_opened(self, action: Callable[[], object]) -> None:
        """Runs a command on the open checkpoint. While another is opening, it waits for that, and lapses with it."""
        if "open" in self.background.tasks:
            self._after_opening = action
        else:
            action()

    def _start_opening(
        self,
        work: Callable[[Task], T],
        done: Callable[[T], object],
        failed: Callable[[StudioError], object] | None = None,
    ) -> None:
        self._after_opening = None
        self.background.run("open", "Opening", work, done, failed)

    def answer(self, source: Source, model: Model) -> None:
        """Keeps the answers that `model` was made with, for the experiment's other checkpoints too."""
        self._answers[_question(source, model.saved_checkpoint, model.stored.id)] = model.answers
        self._built.pop((model.checkpoint.path, model.stored.id), None)
        if model.policy and model.policy.reference:
            self._built[model.checkpoint.path, model.stored.id] = model
        if (
            self.model
            and self.model.saved_checkpoint is model.saved_checkpoint
            and self.model.stored.id == model.stored.id
        ):
            self._show(source, model)

    def set_baseline(self, model: Model | None) -> None:
        self.baseline = model
        self.changed.emit()

    def open_baseline(self, place: Source | str) -> None:
        policy_id = self._policy_id

        def fail(error: StudioError) -> None:
            self.set_baseline(None)  # or the comparison would be with the baseline before
            self.failed.emit(error)

        self.background.run(
            "baseline",
            "Opening",
            lambda _: self.read(place_of(place).contents, policy_id),
            self.set_baseline,
            fail,
        )

    def close(self) -> None:
        self.background.close()
        self.worker.close()

    def select_layer(self, name: str) -> None:
        if name != self.layer:
            self.layer = name
            self.layer_selected.emit()

    def read(self, source: Source, policy_id: str | None) -> Model:
        """For any thread. It gives the first policy if the checkpoint does not have the one asked for."""
        checkpoint = open_checkpoint(source)
        if policy_id is None or policy_id not in checkpoint.policies:
            policy_id = next(iter(checkpoint.policies))
        return self.model_of(source, checkpoint, policy_id)

    def model_of(self, source: Source, checkpoint: Checkpoint, policy_id: str) -> Model:
        """For any thread."""
        built, stored = self._built.get((checkpoint.path, policy_id)), checkpoint.policies[policy_id]
        if built and all(np.array_equal(x, stored.tensors.get(name, ())) for name, x in built.stored.tensors.items()):
            return replace(load_model(checkpoint, policy_id, built.answers), outcome=built.outcome)
        answers = self._answers.get(_question(source, checkpoint, policy_id)) if self._answers else None
        return load_model(checkpoint, policy_id, answers)

    def _find(self, addresses: Sequence[str]) -> _Found:
        found = _Found()
        for address in addresses:
            try:
                self._add(found, address)
                found.addresses.append(address)
            except StudioError as error:
                found.errors.append(error)
        return found

    def _add(self, all_found: _Found, address: str) -> None:
        found = find(address)
        if checkpoint := found.checkpoint:
            source = checkpoint.source
            all_found.models.append((source, self.model_of(source, checkpoint, next(iter(checkpoint.policies)))))
        if found.trials_below:
            all_found.scanners.append(TrialScanner(found.trials_below))
        if found.trial_around:
            all_found.scanners.append(TrialScanner(found.trial_around, depth=0))
        if found.error:
            all_found.errors.append(found.error)

    def _show_found(self, found: _Found) -> None:
        if found.addresses:
            for address in found.addresses:
                self.settings.add_recent(address)
            self.model, self.source = None, None
            if found.models:
                self.source, self.model = found.models[-1]
                self._policy_id = self.model.stored.id
                self.baseline = found.models[0][1] if len(found.models) > 1 else self.baseline
            is_listed = [any(is_within(str(each.root), root) for root in self._roots) for each in found.scanners]
            if not (found.models and is_listed and all(is_listed)):
                self._roots = [str(scanner.root) for scanner in found.scanners]
                self.browsing.emit(found.scanners)
            self.opened.emit()
            self.changed.emit()
        for error in found.errors[:1]:
            self.failed.emit(error)
        if found.models and not found.errors:
            self._run_waiting_command()

    def _show(self, source: Source, model: Model) -> None:
        self.source, self.model, self._policy_id = source, model, model.stored.id
        self.changed.emit()

    def _show_opened(self, source: Source, model: Model) -> None:
        self._show(source, model)
        self._run_waiting_command()

    def _run_waiting_command(self) -> None:
        action, self._after_opening = self._after_opening, None
        if action:
            action()


def _question(source: Source, checkpoint: Checkpoint, policy_id: str) -> tuple[str, str | None, str]:
    """Answers hold for one policy in one environment, throughout an experiment."""
    trial = trial_around(source)
    return (str(trial.parent) if trial and checkpoint.env else checkpoint.path), checkpoint.env, policy_id


class Tab(QWidget):
    """A tab. It catches up with the session only while it is visible."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self._is_stale = session, False
        session.changed.connect(self._invalidate)

    def refresh(self) -> None:
        raise NotImplementedError

    def showEvent(self, event: QShowEvent) -> None:
        if self._is_stale:
            self._is_stale = False
            self.refresh()

    def _invalidate(self) -> None:
        self._is_stale = not self.isVisible()
        if not self._is_stale:
            self.refresh()


NOTHING_OPEN = ("No checkpoint is open", "Drop one on the window, or choose one in the Checkpoints tab.")
