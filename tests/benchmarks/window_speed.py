"""The window: start, drop, stalls, click to verified SavedModel beside RLlib's restore, and what is left at the end.

Run from the repository's root: python -m tests.benchmarks.window_speed
With no display, it draws off screen.
"""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CORPUS = Path(__file__).resolve().parents[1] / "corpus"
CASES = {
    "default PPO": "ray2.61-ppo-torch-defaults",
    "LSTM": "ray2.61-ppo-torch-lstm-prev-action",
    "CNN": "ray2.61-ppo-torch-cnn",
}

# The real entry point, which reports once its window has been painted.
START = """
import os, sys
from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QApplication, QMainWindow
from rlmodel_studio.cli.main import main

def watch(window, show=QMainWindow.show):
    show(window)
    window.installEventFilter(Painted(window))

class Painted(QObject):
    def eventFilter(self, window, event):
        if event.type() == QEvent.Type.Paint:
            QTimer.singleShot(0, lambda: (print(flush=True), os._exit(0)))
        return False

QMainWindow.show = watch
main([])
"""
# Ray starts only if RLlib asks for it, and then it is the private one.
RESTORE = """
import contextlib, sys
from rlmodel_studio.jobs import embedded
embedded.prepare_environment()
import ray
with contextlib.ExitStack() as stack:
    def init(*_, real=ray.init, **__):
        ray.init = real
        stack.enter_context(embedded.private_ray())
    ray.init = init
    from ray.rllib.algorithms.algorithm import Algorithm
    from ray.tune.registry import register_env
    import gymnasium, rlmodel_studio
    checkpoint = rlmodel_studio.open(sys.argv[1])
    if checkpoint.env not in gymnasium.registry:  # The corpus's own: only its spaces matter here.
        import pickle
        with open(sys.argv[1] + "/env_runner/env_to_module_connector/class_and_ctor_args.pkl", "rb") as file:
            spaces = pickle.load(file)["ctor_args_and_kwargs"][0]
        class Spaces(gymnasium.Env):
            observation_space, action_space = spaces[:2]
            def reset(self, **_):
                return self.observation_space.sample(), {}
            def step(self, action):
                return self.observation_space.sample(), 0.0, False, False, {}
        register_env(checkpoint.env, lambda _: Spaces())
    Algorithm.from_checkpoint(sys.argv[1])
    print("restored", flush=True)
"""


def seconds_until(line, script, *arguments, **environment):
    started = time.perf_counter()
    command = [sys.executable, "-c", script, *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=os.environ | environment, text=True
    ) as process:
        return next((time.perf_counter() - started for said in process.stdout if said.strip() == line), None)


def use_the_window(scratch):
    from PySide6.QtWidgets import QApplication

    from rlmodel_studio.gui.app import launch
    from rlmodel_studio.gui.settings import WindowSettings
    from tests.benchmarks.window_timing import Stopwatch
    from tests.gui.driving import click, drop, export_dialog, is_at_rest
    from tests.jobs.processes import ray_processes, survivors

    app = QApplication([])
    window = launch(WindowSettings(scratch / "settings.ini"))
    window.session.settings.set("export/place", str(scratch))
    app.processEvents()
    watch = Stopwatch()

    def show(name):
        path = CORPUS / name / "checkpoint"
        drop(window, path)
        watch.wait(lambda: window.session.model and window.session.model.checkpoint.path == str(path))
        window.repaint()

    with watch.step("Drop to shown, while Ray starts"):
        show(CASES["default PPO"])
    for index in (*range(1, window.tabs.count()), 0):
        with watch.step(f"The {window.tabs.tabText(index)} tab"):
            window.tabs.setCurrentIndex(index)
            watch.wait(lambda: is_at_rest(window))
    with watch.step("The rest of the worker's warm-up"):
        watch.wait(lambda: window.status.worker.text() == "Worker ready")
    for title, name in reversed(CASES.items()):
        with watch.step(f"Drop to shown, {title}"):
            show(name)
        with watch.step(f"Open the export dialog, {title}"):
            dialog = export_dialog(window)
        with watch.step(f"Click to verified SavedModel, {title}"):
            click(dialog.ok)
            watch.wait(dialog.outcome.isVisible)
        dialog.close()
    with watch.step("Play an episode"):
        window.commands.open_sample()
        window.tabs.turn_to("Play")
        watch.wait(lambda: is_at_rest(window))
        click(window.tabs.by_title["Play"].play)
        watch.wait(lambda: is_at_rest(window))
    processes = ray_processes()
    window.close()
    watch.report()
    print(f"Ray's processes left 3 s after closing: {len(survivors(processes, 3))} of {len(processes)}")
    return {title: watch.seconds[f"Click to verified SavedModel, {title}"] for title in CASES}


def main():
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")) and sys.platform == "linux":
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    compileall.compile_dir(CORPUS.parents[1] / "rlmodel_studio", quiet=1)  # As an install does.
    with tempfile.TemporaryDirectory() as scratch:
        starts = [seconds_until("", START, XDG_CONFIG_HOME=scratch) for _ in range(5)]
        print(f"Command to painted window, median of 5: {statistics.median(starts):.2f} s")
        exports = use_the_window(Path(scratch))
    for title, ours in exports.items():
        # RLlib is spared TensorFlow's import, which halves its time.
        theirs = seconds_until(
            "restored",
            RESTORE,
            CORPUS / CASES[title] / "checkpoint",
            RLLIB_TEST_NO_TF_IMPORT="1",
        )
        found = (
            f"{theirs:.1f} s, {theirs / ours:.0f} times our {ours:.2f} s" if theirs else "it could not restore this one"
        )
        print(f"Algorithm.from_checkpoint in a new process, {title}: {found}")


if __name__ == "__main__":
    main()
