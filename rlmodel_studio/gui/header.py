"""The controls beside the tabs: the open checkpoint's name, its policies, Open and Export."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QWidget

from rlmodel_studio.gui import theme
from rlmodel_studio.gui.commands import Commands
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.tabs import Tabs
from rlmodel_studio.gui.widgets.basics import button, combo, label, row, tool_button

_WIDEST_NAME = 320


class Header(QWidget):
    """What is open, and the two commands that are needed most."""

    def __init__(self, session: Session, tabs: Tabs, commands: Commands) -> None:
        super().__init__()
        self._session, self._tabs, self._commands = session, tabs, commands
        self.name, self._policy_label = label(tone="muted"), label("Policy")
        self._policy_label.setIndent(8)
        self.policy = combo("Policy", chosen=lambda: session.choose_policy(self.policy.currentText()))
        self.policy.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.policy.setMaximumWidth(200)
        self.export_button = button("Export…", commands.export, primary=True)
        self.export_button.setIcon(theme.icon("export"))
        opening = tool_button("Open…", "open", commands.ask_folder, show_name=True)
        layout = row(self.name, self._policy_label, self.policy, opening, self.export_button, on=self)
        layout.setContentsMargins(0, 4, 8, 5)
        session.changed.connect(self._refresh)
        tabs.selection_changed.connect(self._refresh)
        commands.policy_wanted.connect(self.policy.showPopup)
        self._refresh()

    def _refresh(self) -> None:
        model, count = self._session.model, len(self._tabs.selected_checkpoints())
        self.export_button.setEnabled(self._commands.can_export)
        self.export_button.setText(f"Export {count:,}…" if count > 1 else "Export…")
        name = model.title if model else ""
        self.name.setText(self.name.fontMetrics().elidedText(name, Qt.TextElideMode.ElideLeft, _WIDEST_NAME))
        self.policy.clear()
        if model:
            self.policy.addItems(list(model.checkpoint.policies))
            self.policy.setCurrentText(model.stored.id)
        for part in (self._policy_label, self.policy):
            part.setVisible(self.policy.count() > 1)
