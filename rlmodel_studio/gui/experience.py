"""A button for work that needs the policy to run: in an environment, or over a recorded episode."""

from collections.abc import Callable

from PySide6.QtWidgets import QFileDialog, QInputDialog, QMenu, QPushButton

from rlmodel_studio.gui.widgets.basics import add_action
from rlmodel_studio.workflows.experience import Observations


class ObservationsButton(QPushButton):
    """A button whose menu asks where the observations come from."""

    def __init__(self, text: str, chosen: Callable[[Observations], object]) -> None:
        super().__init__(text)
        self._chosen = chosen
        menu = QMenu(self)
        self.in_own_env = add_action(menu, "In the checkpoint's environment", lambda: chosen(Observations()))
        add_action(menu, "In another environment…", self.ask_env)
        add_action(menu, "On a recorded episode…", self._ask_recording)
        self.setMenu(menu)

    def ask_env(self) -> None:
        env_id, is_accepted = QInputDialog.getText(self, "Another environment", "Environment, as a gymnasium id:")
        if is_accepted and env_id.strip():
            self._chosen(Observations(env=env_id.strip()))

    def _ask_recording(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Recorded episode", "", "NumPy archives (*.npz)")[0]:
            self._chosen(Observations(episode=path))
