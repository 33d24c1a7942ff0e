"""Runs a Tune search from a config."""

import os
from pathlib import Path

from PySide6.QtWidgets import QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.transfer.run_dialog import RunDialog
from rlmodel_studio.gui.widgets.basics import form, label, line_edit, row, spin_box
from rlmodel_studio.gui.widgets.path_field import CONFIGS, SCRIPTS, WEIGHTS, PathField
from rlmodel_studio.workflows.sweep import Request, Result, Weights, default_out


class SweepDialog(RunDialog):
    """The files and limits of a search, above a table of its trials."""

    def __init__(self, parent: QWidget, session: Session, config: str, weights: Weights | None = None) -> None:
        """`weights` come from the import dialog, with the mapping that was made there."""
        super().__init__(parent, session, "Tune search", "Start")
        self._mapped_weights = weights
        self.resize(860, 640)
        self.config = PathField("Config", "A script, or a YAML or JSON file", config, {"Browse…": CONFIGS})
        hint, file = "None: start from random weights", weights.file if weights else ""
        self.weights = PathField("Weights", hint, file, {"Browse…": WEIGHTS})
        hint = "None; or a script that registers the environment or the model"
        self.code = PathField("Code", hint, "", {"Browse…": SCRIPTS})
        self.out = PathField("Results", "A new folder", "", {"Browse…": None})
        self.address = line_edit("Cluster address", "None: a private Ray on this machine")
        self.iterations, self.samples = spin_box("Iterations", 0, 0, 10**6), spin_box("Samples", 0, 0, 10**5)
        self.checkpoint_every = spin_box("Checkpoint every", 0, 0, 10**6)
        for box in (self.iterations, self.samples, self.checkpoint_every):
            box.setSpecialValueText("As in the config")
        fields = QWidget()
        form(
            fields,
            {
                "Config": self.config,
                "Weights": self.weights,
                "Code": self.code,
                "Iterations": row(self.iterations, label("with a checkpoint every"), self.checkpoint_every, None),
                "Samples": row(self.samples, None),
                "Cluster": self.address,
                "Results": self.out,
            },
        )
        self.lay_out(fields, self.trials, grow=self.trials, inputs=[fields], more_buttons=[self.watch])
        self.config.changed.connect(self._suggest_folder)
        self._suggest_folder()

    def start(self) -> None:
        if not (self.config.text and self.out.text):
            raise StudioError("Tune search", "a path is missing", "Choose a config, and a folder for the results.")
        request = Request(
            Path(self.config.text).expanduser(),
            self.out.text,
            self._chosen_weights(),
            self.iterations.value() or None,
            self.samples.value() or None,
            self.address.text().strip() or None,
            Path(self.code.text).expanduser() if self.code.text else None,
            self.checkpoint_every.value() or None,
        )
        self.folder = os.path.expanduser(self.out.text)
        self.trials.clear()
        self.run_search(request, self.show_result)

    def show_result(self, result: Result) -> None:
        super().show_result(result)
        self._suggest_folder()

    def _chosen_weights(self) -> Weights | None:
        if self._mapped_weights and self._mapped_weights.file == self.weights.text:
            return self._mapped_weights
        return Weights(self.weights.text) if self.weights.text else None

    def _suggest_folder(self) -> None:
        if self.config.text:
            self.out.suggest(str(default_out(Path(self.config.text))))
