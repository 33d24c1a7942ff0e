"""A button for work that needs the policy to run: in an environment, or over a recorded episode."""

from collections.abc import Callable

from PySide6.QtWidgets import QFileDialog, QInputDialog, QMenu, QPushButton

from rlmodel_studio.environments.rollout import Environment, Recording, environment_for, read_recording
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import add_action

ExperienceReader = Callable[[], Environment | Recording]  # It reads files, so it is for the worker thread.


class ExperienceButton(QPushButton):
    def __init__(self, text: str, session: Session, chosen: Callable[[ExperienceReader], object]) -> None:
        super().__init__(text)
        self._session, self._chosen = session, chosen
        menu = QMenu(self)
        self.in_own_env = add_action(menu, "In the checkpoint's environment", lambda: self._roll_out(None))
        add_action(menu, "In another environment…", self._ask_env)
        add_action(menu, "On a recorded episode…", self._ask_recording)
        self.setMenu(menu)

    def _roll_out(self, env_id: str | None) -> None:
        if model := self._session.model:
            self._chosen(lambda: environment_for(model.checkpoint, env_id))

    def _ask_env(self) -> None:
        env_id, is_accepted = QInputDialog.getText(self, "Environment", "The id of a gymnasium environment:")
        if is_accepted and env_id.strip():
            self._roll_out(env_id.strip())

    def _ask_recording(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Recorded episode", "", "NumPy archives (*.npz)")[0]:
            self._chosen(lambda: read_recording(LocalSource(path)))
