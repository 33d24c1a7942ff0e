"""Takes the pictures in docs/images from the real window, with a real Ray behind it.

Run it from a checkout: python packaging/screenshots.py [FOLDER]
"""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", f"offscreen:configfile={Path(__file__).with_name('screen.json')}")
os.environ.setdefault("QT_SCALE_FACTOR", "1.5")

from PySide6.QtGui import QFont
from PySide6.QtWidgets import QApplication

import rlmodel_studio as studio
from rlmodel_studio.gui.app import launch
from rlmodel_studio.gui.export_dialog.dialog import ExportDialog
from rlmodel_studio.gui.play_tab.robustness.dialog import RobustnessDialog
from rlmodel_studio.gui.settings import WindowSettings

ROOT = Path(__file__).resolve().parents[1]
CORPUS = ROOT / "tests" / "corpus"


class Camera:
    def __init__(self, out, scratch):
        self.out, self.scratch = out, scratch
        self.window = launch(WindowSettings(scratch / "settings.ini"))
        self.window.commands.choose_theme("Light")
        self.window.resize(1280, 760)

    def settle(self):
        """Waits until no thread and no job has had anything to do for a moment."""
        session, deadline = self.window.session, time.monotonic() + 300
        busy_at = time.monotonic()
        while time.monotonic() < busy_at + 0.3:
            QApplication.processEvents()
            time.sleep(0.005)
            if session.background.tasks or session.worker.unfinished:
                busy_at = time.monotonic()
            if time.monotonic() > deadline:
                sys.exit("The window did not come to rest.")

    def show(self, tab, source=None, name=None):
        """Opens a copy, so that no picture shows where the checkout is."""
        if source:
            self.window.session.close_folders()
            self.window.commands.open([str(shutil.copytree(source, self.scratch / name, dirs_exist_ok=True))])
        self.window.tabs.turn_to(tab)
        self.settle()

    def take(self, name, widget=None):
        self.settle()
        self.window.jobs.hide()
        self.settle()
        (widget or self.window).grab().save(str(self.out / f"{name}.png"))


def tour(camera):
    window = camera.window
    camera.show("Checkpoints", ROOT / "tests" / "corpus" / "ray1.13-ppo-tf-multiagent-lstm" / "checkpoint", "runs/lstm")
    window.session.choose_policy("policy_agent")
    camera.settle()
    window.commands.export()
    dialog = window.findChild(ExportDialog)
    dialog.form.policy.setCurrentText("policy_agent")
    dialog.form.policies_chosen.emit()
    dialog.form.folder.setText("~/exports/policy_agent")
    camera.take("export", dialog)
    dialog.ok.click()
    camera.take("exported", dialog)
    dialog.close()

    camera.show("Layers", CORPUS / "ray0.8-ppo-tf-cartpole-defaults" / "checkpoint", "runs/PPO_CartPole")
    window.session.select_layer("fc_2")
    camera.take("layers")

    camera.show("Checkpoints", ROOT / "tests" / "experiments", "ray_results")
    camera.take("window")
    window.commands.choose_theme("Dark")
    camera.show("Weights")
    window.tabs.by_title["Weights"].views.setCurrentIndex(3)
    camera.take("weights")
    window.commands.choose_theme("Light")

    earlier = min((ROOT / "tests" / "experiments" / "ray1.13-ppo-grid").glob("*00000*/checkpoint_000006"))
    camera.show("Compare", earlier, "runs/cartpole-ray1.13")
    window.tabs.by_title["Compare"].keep.click()
    camera.show("Compare", ROOT / "resources" / "samples" / "cartpole", "runs/cartpole-ray2.61")
    window.tabs.by_title["Compare"].run.in_own_env.trigger()
    camera.take("compare")

    camera.show("Play")
    window.tabs.by_title["Play"].play.click()
    window.tabs.by_title["Play"].evaluate.click()
    camera.settle()
    window.tabs.by_title["Play"].player.set_playing(False)
    window.tabs.by_title["Play"].player.slider.setValue(140)
    camera.take("play")

    labels = {"name": "Balancer", "tags": ["baseline"], "alias": "production", "note": "The first to reach 500."}
    studio.library.label(camera.scratch / "runs/cartpole-ray2.61", **labels)
    studio.export("@production", camera.scratch / "exports/balancer", "onnx")
    window.commands.label()
    camera.take("library")

    camera.show("Play")
    window.tabs.by_title["Play"].robustness.click()
    dialog = window.findChild(RobustnessDialog)
    dialog.resize(1100, 680)
    dialog.ok.click()
    camera.take("robustness", dialog)
    dialog.views.setCurrentWidget(dialog.maps)
    camera.take("map", dialog)


def photograph(walk, out):
    """Gives `walk` a camera on a new window, which has a home folder of its own."""
    out.mkdir(parents=True, exist_ok=True)
    app = QApplication([])
    app.setFont(QFont(app.font().family(), 9))
    with tempfile.TemporaryDirectory(prefix="demo-") as scratch:
        os.environ.update(HOME=scratch, XDG_DATA_HOME=f"{scratch}/.data", XDG_CONFIG_HOME=f"{scratch}/.config")
        camera = Camera(out, Path(scratch))
        try:
            walk(camera)
        finally:
            camera.window.session.close()


if __name__ == "__main__":
    photograph(tour, Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "docs" / "images")
