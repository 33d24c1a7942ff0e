"""Saves findings as a SARIF file."""

import json

from PySide6.QtWidgets import QWidget

from rlmodel_studio.gui.widgets.saving import save_as
from rlmodel_studio.workflows.check import Checked

SAVE_SARIF = "Save findings as SARIF…"


def save_sarif(parent: QWidget, checked: Checked) -> None:
    save_as(parent, "findings", {"sarif": "SARIF log"}, lambda _: json.dumps(checked.sarif(), indent=2).encode())
