"""The Play tab."""

from functools import partial

from PySide6.QtWidgets import QWidget

from rlmodel_studio.analysis.play import make_gif, play
from rlmodel_studio.environments.rollout import environment_for
from rlmodel_studio.gui.play_tab.controls import RunControls
from rlmodel_studio.gui.play_tab.player import Player
from rlmodel_studio.gui.session import NOTHING_OPEN, Session, Tab
from rlmodel_studio.gui.widgets.basics import button, column, label, row, set_message
from rlmodel_studio.gui.widgets.notices import ContentOrNotice
from rlmodel_studio.gui.widgets.saving import ask_path, write_file
from rlmodel_studio.jobs.messages import ActorPool, Done, Failed, Outcome, Progressed
from rlmodel_studio.jobs.runner import Job, name_of
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.refusals import CodeNeeded

_WATCHING = ActorPool("play")  # So that an episode never waits behind a batch of evaluations.
_IDLE = ("Watch the policy play", "Play shows one episode. Evaluate gives the mean return over several.")


class PlayTab(Tab):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._model: Model | None = None
        self._episode: int | None = None  # The job that is being watched.
        self.controls, self.player = RunControls(), Player(self._save_gif)
        self.play, self.evaluate = button("Play", self._play, primary=True), button("Evaluate", self._evaluate)
        self.controls.env.returnPressed.connect(self._play)
        self.score = label(wrap=True)
        self.stage = ContentOrNotice(self.player, *_IDLE)
        top = row(self.controls.layout, self.play, label("    Episodes"), self.controls.episodes, self.evaluate)
        content = QWidget()
        column(top, self.score, self.stage, on=content).setStretch(2, 1)
        self.pages = ContentOrNotice(content, *NOTHING_OPEN)
        column(self.pages, on=self, margin=8)

    def refresh(self) -> None:
        model = self.session.model
        if model is self._model:
            return
        self._model = model
        self._stop()
        self.score.hide()
        self.stage.show_empty(*_IDLE)
        if model and isinstance(model.obstacle, CodeNeeded):
            self.pages.show_empty("This policy needs your code", "Choose File › Build from your code… to give it.")
            return
        if model is None or model.obstacle:
            self.pages.show_empty(*(("This policy cannot be run", str(model.obstacle)) if model else NOTHING_OPEN))
            return
        self.pages.show_content()
        self.controls.env.setPlaceholderText(model.checkpoint.env or "a gymnasium id, such as CartPole-v1")
        can_sample = model.runnable().can_sample
        self.controls.sample.setEnabled(can_sample)
        self.controls.sample.setChecked(can_sample and self.controls.sample.isChecked())

    def _stop(self) -> None:
        if self._episode is not None:
            self.session.worker.cancel(self._episode)
        self._episode = None
        self.player.clear()

    def _play(self) -> None:
        if not (model := self._model):
            return
        self._stop()
        env_id, options = self.controls.env_id, (self.controls.seed.value(), self.controls.sample.isChecked())
        job = Job(
            "Play an episode",
            name_of(play),
            lambda: (model.runnable(), environment_for(model.checkpoint, env_id), *options),
            pool=_WATCHING,
        )
        self._episode = job.id
        self.stage.show_empty("Starting the environment…", "")
        self.session.worker.submit(job, self._watch)

    def _watch(self, event: Progressed | Outcome) -> None:
        if event.id != self._episode:
            return
        if isinstance(event, Progressed):
            self.stage.show_content()
            self.player.extend(event.data)
            return
        self._episode = None
        self.player.finish()
        if isinstance(event, Failed):
            self.stage.show_empty("The episode could not be played", event.error.message_in("window"))
        elif not self.player.scenes:
            self.stage.show_empty(*_IDLE)

    def _evaluate(self) -> None:
        if not (model := self._model):
            return

        def listen(event: Progressed | Outcome) -> None:
            if model is not self._model:
                return
            if isinstance(event, Failed):
                set_message(self.score, event.error.message_in("window"), "bad")
            elif isinstance(event, Done):
                set_message(self.score, str(event.result))
            else:
                set_message(self.score, event.message if isinstance(event, Progressed) else "Cancelled.", "muted")

        set_message(self.score, "Waiting for a worker…", "muted")
        self.score.show()
        self.session.worker.submit(self.controls.evaluation_job(model.stored.id, lambda: model), listen)

    def _save_gif(self) -> None:
        if path := ask_path(self, "episode", {"gif": "Animated GIF"}):
            arguments = [scene.frame for scene in self.player.scenes], self.player.fps
            job = Job(f"Save {path.name}", name_of(make_gif), lambda: arguments, partial(write_file, path), _WATCHING)
            self.session.worker.submit(
                job, lambda event: self.session.failed.emit(event.error) if isinstance(event, Failed) else None
            )
