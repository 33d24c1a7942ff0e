"""A large experiment and a large tensor in the window, each at two sizes, beside pandas and NumPy.

Run from the repository's root: python -m tests.benchmarks.experiment_speed
"""

import json
import os
import pickle
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from rlmodel_studio.bundled import resource
from rlmodel_studio.gui.app import launch
from rlmodel_studio.gui.settings import WindowSettings
from tests.benchmarks.window_timing import Stopwatch
from tests.gui.driving import drop, is_at_rest

TRIAL = min((Path(__file__).resolve().parents[1] / "experiments" / "ray2.61-ppo-grid").glob("PPO*"))
CHECKPOINTS_EACH = 10


def write_experiment(folder, trials):
    """Copies of a real Ray 2.61 trial, with whole checkpoints (hard links), logs and hyperparameters of their own."""
    rng, template = np.random.default_rng(0), folder.with_name(f"{folder.name}-template")
    for index in range(CHECKPOINTS_EACH):
        state = (
            shutil.copytree(TRIAL / "checkpoint_000000", template / f"checkpoint_{index:06}") / "algorithm_state.pkl"
        )
        state.write_bytes(state.read_bytes()[:-3] + bytes([index + 1]) + b"u.")
    params, row = (
        json.loads((TRIAL / "params.json").read_text()),
        json.loads((TRIAL / "result.json").read_text().splitlines()[0]),
    )
    for number in range(trials):
        trial = shutil.copytree(template, folder / f"PPO_CartPole-v1_5eca9_{number:05}_{number}", copy_function=os.link)
        params |= {"lr": 10 ** rng.uniform(-5, -2), "gamma": rng.choice([0.9, 0.99])}
        (trial / "params.json").write_text(json.dumps(params, indent=2))
        with (trial / "result.json").open("w") as log:
            for iteration, value in enumerate(rng.uniform(0, 40, CHECKPOINTS_EACH).cumsum(), 1):
                row["training_iteration"], row["env_runners"]["episode_return_mean"] = iteration, value
                print(json.dumps(row), file=log)
    return folder


def browse(window, watch, folder, trials):
    tab, size = window.tabs.by_title["Checkpoints"], f"{trials:,} trials, {trials * CHECKPOINTS_EACH:,} checkpoints"
    window.tabs.setCurrentWidget(tab)
    window.session.close_folders()
    watch.wait(lambda: is_at_rest(window))
    with watch.step(f"{size}, sizes too"):
        started = time.perf_counter()
        drop(window, folder)
        watch.wait(lambda: next(iter(tab.tree.trial_rows), "").startswith(str(folder) + os.sep))
        window.repaint()
        print(f"First rows of {size}: {time.perf_counter() - started:.3f} s")
        watch.wait(lambda: len(tab.tree.trial_rows) == trials)
        rows = time.perf_counter() - started
        print(f"All rows of {size}: {rows:.2f} s")
        watch.wait(lambda: is_at_rest(window))
    assert sum(len(row.children) for row in tab.tree.trial_rows.values()) == trials * CHECKPOINTS_EACH
    for name, act in {
        "sort by return": lambda: tab.tree.sortByColumn(tab.tree.headers.index("Return"), Qt.SortOrder.DescendingOrder),
        "filter": lambda: tab.filter.setText("return>250"),
        "clear the filter": tab.filter.clear,
        "select all": tab.tree.selectAll,
        "look for changes": lambda: tab.tree.rescan_timer.timeout.emit(),
    }.items():
        with watch.step(f"  {name} ({trials:,})"):
            act()
            watch.wait(lambda: is_at_rest(window))
    started = time.perf_counter()
    for log in sorted(folder.glob("*/result.json"))[:100]:
        pandas.read_json(log, lines=True)
    print(f"  pandas, for the logs alone of 100 of them: {time.perf_counter() - started:.1f} s")
    return rows


def look_at_tensor(window, watch, folder, count):
    module = shutil.copytree(resource("samples", "cartpole") / "learner_group/learner/rl_module/default_policy", folder)
    tensor = np.random.default_rng(0).standard_normal((count // 5000, 5000), np.float32)
    (module / "module_state.pkl").write_bytes(pickle.dumps({"large.weight": tensor}, 5))
    with watch.step(f"Open {count:,} values"):
        window.tabs.setCurrentIndex(0)
        drop(window, module)
        watch.wait(lambda: window.session.model.checkpoint.path == str(module) and is_at_rest(window))
    plot = window.tabs.by_title["Weights"].views.histogram
    with watch.step(f"Histogram of {count:,} values"):
        window.tabs.turn_to("Weights")
        watch.wait(lambda: plot.histogram is not None and plot.histogram.counts.sum() == count)
    with watch.step(f"  heat map ({count:,})"):
        window.tabs.by_title["Weights"].views.setCurrentIndex(1)
        watch.wait(lambda: is_at_rest(window))
    window.tabs.by_title["Weights"].views.setCurrentIndex(0)
    watch.wait(lambda: is_at_rest(window))
    started = time.perf_counter()
    np.histogram(tensor, 50)
    print(f"  numpy.histogram of {count:,} values: {time.perf_counter() - started:.2f} s")
    return watch.seconds[f"Histogram of {count:,} values"]


def main():
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")) and sys.platform == "linux":
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    app = QApplication([])
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folders = {trials: write_experiment(scratch / f"run{trials}", trials) for trials in (100, 1000)}
        window = launch(WindowSettings(scratch / "settings.ini"))
        app.processEvents()
        watch = Stopwatch()
        watch.wait(lambda: window.status.worker.text() == "Worker ready" and is_at_rest(window))
        scans = [browse(window, watch, folder, trials) for trials, folder in folders.items()]
        counts = [look_at_tensor(window, watch, scratch / f"tensor{count}", count) for count in (5_000_000, 50_000_000)]
        window.close()
    watch.report()
    print(f"Ten times the trials: {scans[1] / scans[0]:.1f} times as long")
    print(f"Ten times the values: {counts[1] / counts[0]:.1f} times as long")


if __name__ == "__main__":
    main()
