"""The choices that playing and evaluating share."""

from collections.abc import Callable

from PySide6.QtWidgets import QCheckBox

from rlmodel_studio.analysis.play import evaluate
from rlmodel_studio.environments.rollout import environment_for
from rlmodel_studio.gui.widgets.basics import label, line_edit, row, spin_box
from rlmodel_studio.jobs.runner import Job, name_of
from rlmodel_studio.policy.model import Model


class RunControls:
    def __init__(self) -> None:
        self.env = line_edit("Environment", "the checkpoint's own")
        self.env.setToolTip("A gymnasium id. Write my_module:MyEnv-v0 to import the module that registers it.")
        self.seed, self.episodes = spin_box("Seed", 0, 0, 999_999), spin_box("Number of episodes", 1, 10, 99_999)
        self.sample = QCheckBox("Sample actions")
        self.sample.setToolTip(
            "Draw from the policy's distribution, as in training. Otherwise take the likeliest action."
        )
        self.layout = row(label("Environment"), self.env, label("Seed"), self.seed, self.sample)

    @property
    def env_id(self) -> str | None:
        return self.env.text().strip() or None

    def evaluation_job(self, title: str, read: Callable[[], Model]) -> Job:
        env_id, options = self.env_id, (self.episodes.value(), self.seed.value(), self.sample.isChecked())

        def arguments() -> tuple[object, ...]:
            model = read()
            return model.runnable(), environment_for(model.checkpoint, env_id), *options

        return Job(f"Evaluate {title}", name_of(evaluate), arguments)
