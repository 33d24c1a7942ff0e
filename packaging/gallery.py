"""Takes a picture of every tab and dialog in a window of 1280×720, light and dark, for a person to look through.

Run it from a checkout: QT_SCALE_FACTOR=2 python packaging/gallery.py FOLDER
"""

import sys
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QDialog
from screenshots import CORPUS, ROOT, photograph

import rlmodel_studio as studio
from rlmodel_studio import remedies
from rlmodel_studio.gui.menus import show_manual

sys.path.append(str(ROOT))
from tests.gui.driving import click_row
from tests.rllib.experiments.logs import unpack_diagnosed, write_sweep

SAMPLE = ROOT / "resources" / "samples" / "cartpole"


def take(camera, name, widget=None):
    for theme in ("Dark", "Light"):
        camera.window.commands.choose_theme(theme)
        camera.take(f"{name}-{theme.lower()}", widget)


def dialog_of(camera, name, command):
    """Runs a command, and takes the dialog that it shows."""
    before = camera.window.findChildren(QDialog)
    command()
    camera.settle()
    [dialog] = [each for each in camera.window.findChildren(QDialog) if each not in before and each.isVisible()]
    take(camera, name, dialog)
    return dialog


def experiments(camera):
    tab = camera.window.tabs.by_title["Checkpoints"]
    trials = unpack_diagnosed(camera.scratch / "trials")
    camera.window.commands.open([str(camera.scratch / "trials")])
    take(camera, "trials")
    click_row(tab.tree, tab.tree.trial_rows[str(trials["ray2.61/broken-ppo-lr-jumps"])])
    take(camera, "findings")
    dialog_of(camera, "columns", tab.choose_columns.click).close()
    write_sweep(camera.scratch / "written")
    camera.show("Checkpoints", camera.scratch / "written", "sweep")
    for view in ("Groups", "Scatter", "Parallel", "Curves"):
        tab.views.turn_to(view)
        take(camera, f"sweep-{view.lower()}")
    camera.show("Checkpoints", ROOT / "tests" / "experiments", "ray_results")
    tab.tree.selectAll()
    dialog_of(camera, "evaluate", tab.evaluate.click).close()


def one_policy(camera):
    window, tabs = camera.window, camera.window.tabs.by_title
    camera.show("Compare")
    tabs["Compare"].keep.click()
    camera.show("Compare", SAMPLE, "runs/cartpole")
    tabs["Compare"].run.in_own_env.trigger()
    take(camera, "compare")
    for title in ("Checkpoints", "Layers", "Weights", "Config"):
        camera.show(title)
        take(camera, title.lower())
    camera.show("Play")
    tabs["Play"].play.click()
    tabs["Play"].evaluate.click()
    camera.settle()
    tabs["Play"].player.set_playing(False)
    take(camera, "play")
    dialog_of(camera, "environment", tabs["Play"].controls.choose.click).close()
    for name, command in {"robustness": tabs["Play"].robustness.click, "export": window.commands.export}.items():
        dialog = dialog_of(camera, name, command)
        dialog.ok.click()
        take(camera, f"{name}-done", dialog)
        dialog.close()
    for name in ("report", "train_on", "sweep", "show_built_pythons"):
        dialog_of(camera, name, getattr(window.commands, name)).close()
    dialog_of(camera, "manual", lambda: show_manual(window)).close()


def library(camera):
    studio.library.label(camera.scratch / "runs/cartpole", name="Balancer", tags=["baseline"], alias="production")
    camera.window.commands.label()
    take(camera, "library")
    dialog_of(camera, "prune", camera.window.tabs.by_title["Library"].chores.pruning.click).close()
    camera.window.commands.open([str(min((camera.scratch / "rlmodel-exports").iterdir()))])
    take(camera, "opened-export")


def old_checkpoints(camera):
    window = camera.window
    camera.show("Checkpoints", CORPUS / "ray0.8-ppo-tf-cartpole-defaults" / "checkpoint", "runs/old")
    dialog_of(camera, "upgrade", window.commands.upgrade).close()
    dialog = dialog_of(camera, "import", window.commands.import_weights)
    dialog.file.set(str(camera.scratch / "runs/cartpole"))
    take(camera, "import-mapped", dialog)
    dialog.close()
    camera.show("Checkpoints", CORPUS / "ray0.8-sac-tf-box" / "checkpoint", "runs/no-spaces")
    take(camera, "question")
    ask = partial(window.session.remedy_wanted.emit, remedies.SPACES, window.session.model)
    dialog_of(camera, "answers", ask).close()
    camera.show("Checkpoints", CORPUS / "ray0.8-ppo-tf-custom-keras" / "checkpoint", "runs/custom")
    dialog = dialog_of(camera, "code", window.commands.build_from_code)
    dialog_of(camera, "build-python", dialog.build_python.click).close()
    dialog.close()


def everything(camera):
    camera.window.resize(1280, 720)
    take(camera, "welcome")
    for part in (experiments, one_policy, library, old_checkpoints):
        part(camera)
    camera.window.jobs.show()
    camera.settle()
    camera.window.grab().save(str(camera.out / "jobs.png"))


if __name__ == "__main__":
    photograph(everything, Path(sys.argv[1]))
