"""The choices that playing and evaluating share."""

from PySide6.QtWidgets import QCheckBox

from rlmodel_studio.gui.widgets.basics import label, line_edit, row, spin_box
from rlmodel_studio.gui.widgets.notices import RemedyActions
from rlmodel_studio.workflows.evaluate import Episodes


class EpisodeControls:
    """The fields that say which episodes to play. `layout` holds all but `episodes`, which only evaluating reads."""

    def __init__(self) -> None:
        self.env = line_edit("Environment", "the checkpoint's own")
        self.env.setToolTip("A gymnasium id. Write my_module:MyEnv-v0 to import the module that registers it.")
        self.seed, self.episodes = spin_box("Seed", 0, 0, 999_999), spin_box("Number of episodes", 1, 10, 99_999)
        self.sample = QCheckBox("Sample actions")
        self.sample.setToolTip(
            "Draw from the policy's distribution, as in training. Otherwise take the likeliest action."
        )
        self.layout = row(label("Environment"), self.env, label("Seed"), self.seed, self.sample)
        self.remedy_actions: RemedyActions = {"env": lambda _: self.env.setFocus()}

    def chosen(self) -> Episodes:
        env = self.env.text().strip() or None
        return Episodes(env, self.episodes.value(), self.seed.value(), self.sample.isChecked())
