"""The dashboard over 100 trials of 10,000 rows, beside TensorBoard's load of the same runs.

Run from the repository's root: python -m tests.benchmarks.dashboard_speed [--tensorboard PROGRAM] [--patience SECONDS]

The rows are those of a real Ray 1.13 PPO trial, config and all, with noisy curves of their own. Five different logs
are linked twenty times each, so the files are in the system's cache, for TensorBoard as for the studio.
"""

import argparse
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QApplication

from rlmodel_studio.exports.protobuf import message
from rlmodel_studio.gui.app import launch
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.rllib.checkpoints.tf_bundle import checksum
from tests.benchmarks.window_timing import Stopwatch
from tests.gui.driving import drop, is_at_rest
from tests.rllib.experiments.logs import OLD

TRIALS, ROWS, DIFFERENT_LOGS = 100, 10_000, 5
LEARNER = ("entropy", "kl", "policy_loss", "vf_loss", "vf_explained_var")
TAGS = ["episode_reward_mean", "episode_len_mean", *(f"info/learner/default_policy/learner_stats/{n}" for n in LEARNER)]


def write_logs(folder, seed):
    """A result.json with all that Tune logs, and an event file with only the charted metrics, a tenth of Tune's."""
    random, row = (
        np.random.default_rng(seed),
        json.loads((min(OLD.glob("PPO*")) / "result.json").read_text().splitlines()[0]),
    )
    rise = 1 - np.exp(-np.arange(ROWS) / random.uniform(1000, 4000))
    levels = [20 + 400 * rise, 20 + 400 * rise, 0.7 - 0.3 * rise, 0.01 + 0 * rise, -0.02 + 0 * rise, 9 - 5 * rise, rise]
    table = np.array(levels).T * random.normal(1, 0.08, (ROWS, len(TAGS)))
    row |= {"training_iteration": "@", "timesteps_total": "@", TAGS[0]: "@", TAGS[1]: "@"}
    row["info"]["learner"]["default_policy"]["learner_stats"] = dict.fromkeys(LEARNER, "@")
    order = [*TAGS[:2], "timesteps_total", "training_iteration", "info"]
    template = json.dumps({key: row[key] for key in order} | row).replace("%", "%%").replace('"@"', "%r") + "\n"
    folder.mkdir()
    with (folder / "result.json").open("w") as log, (folder / "events.out.tfevents.1.pc").open("wb") as events:
        tags = [message((1, f"ray/tune/{tag}")) + b"\x15" for tag in TAGS]
        for iteration, values in enumerate(table.tolist(), 1):
            log.write(template % (*values[:2], 600 * iteration, iteration, *values[2:]))
            start = b"\x09" + struct.pack("<d", 1e9 + iteration) + message((2, 600 * iteration))
            for tag, value in zip(tags, values, strict=True):
                event = start + message((5, message((1, tag + struct.pack("<f", value)))))
                length = struct.pack("<Q", len(event))
                events.write(length + checksum(length) + event + checksum(event))
    return folder


def write_experiment(scratch):
    logs = [write_logs(scratch / f"logs{seed}", seed) for seed in range(DIFFERENT_LOGS)]
    for number in range(TRIALS):
        trial = scratch / "run" / f"PPO_CartPole-v1_5eca9_{number:05}_{number}"
        trial.mkdir(parents=True)
        (trial / "params.json").write_text(json.dumps({"lr": (number + 1) * 1e-5, "gamma": (0.9, 0.99)[number % 2]}))
        for file in logs[number % DIFFERENT_LOGS].iterdir():
            os.link(file, trial / file.name)
    print(f"{TRIALS} trials of {ROWS:,} rows: {TRIALS * (logs[0] / 'result.json').stat().st_size / 1e9:.1f} GB of JSON")
    return scratch / "run"


def browse(window, watch, folder):
    tab = window.tabs.by_title["Checkpoints"]
    board = tab.curves

    def has_lines(count, points=2):
        drawings = [chart.drawing for chart in board.charts.values()]
        lines = [each.lines.values() for each in drawings if each and len(each.lines) >= count]
        return len(lines) == len(TAGS) and all(len(line.curve.xs) >= points for each in lines for line in each)

    started = time.perf_counter()
    with watch.step(f"First paint: {len(TAGS)} charts, each with a sketch of all {TRIALS} curves"):
        drop(window, folder)
        watch.wait(lambda: has_lines(TRIALS))
        window.repaint()
    with watch.step("  reading the rest"):
        watch.wait(lambda: has_lines(TRIALS, ROWS) and is_at_rest(window))
    print(f"Every row of every curve: {time.perf_counter() - started:.1f} s after the drop")
    chart = board.charts["return"]

    def sweep_cursor():
        for x in np.linspace(chart.area.left(), chart.area.right(), 20):
            chart.pointed.emit(chart.spot_at(QPointF(x, chart.area.center().y())))
            watch.wait(lambda: True)

    def group():
        tab.views.grouping.setCurrentText("By gamma")
        tab.views.grouping.activated.emit(0)

    for name, act in {
        "move the cursor 20 times": sweep_cursor,
        "select a trial": lambda: board.legend.chosen.emit(next(iter(tab.tree.trial_rows))),
        "zoom": lambda: chart.range_chosen.emit((2000, 6000)),
        "smooth": lambda: board.smoothing.setValue(90),
        "log scale": chart.log_scale.toggle,
        "group": group,
        "parallel coordinates": lambda: tab.views.turn_to("Parallel"),
    }.items():
        with watch.step(f"  {name}"):
            act()
            watch.wait(lambda: is_at_rest(window))


def time_tensorboard(program, folder, patience):
    """How long its server takes to have a first curve, and all of them. A browser would have yet to draw them."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path):
        with opener.open(f"http://127.0.0.1:{port}/data/plugin/scalars/{path}", timeout=patience) as answer:
            return json.load(answer)

    command = [program, "--logdir", folder, "--host", "127.0.0.1", "--port", str(port)]
    started, first, waiting = time.perf_counter(), None, {trial.name for trial in folder.iterdir()}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while waiting and time.perf_counter() < started + patience:
                time.sleep(0.2)
                with suppress(OSError):
                    for run in sorted(waiting & ask("tags").keys()):
                        points = ask(f"scalars?run={run}&tag=ray/tune/{TAGS[0]}")
                        first = first or time.perf_counter() - started
                        if points[-1][1] == 600 * ROWS:
                            waiting.remove(run)
            seconds = time.perf_counter() - started
        finally:
            server.terminate()
    if first is None:
        print(f"TensorBoard: no curve in {seconds:.1f} s")
        return
    print(
        f"TensorBoard: a first curve {first:.1f} s after its start, {TRIALS - len(waiting)} runs after {seconds:.1f} s"
    )
    print(f"  It keeps {len(points):,} of a curve's {ROWS:,} points.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensorboard", metavar="PROGRAM", help="the tensorboard of an environment of its own")
    parser.add_argument("--patience", type=float, default=40, help="how many seconds to wait for it")
    args = parser.parse_args()
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")) and sys.platform == "linux":
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    app = QApplication([])
    with tempfile.TemporaryDirectory() as name:
        folder = write_experiment(Path(name))
        window = launch(WindowSettings(Path(name) / "settings.ini"))
        app.processEvents()
        watch = Stopwatch()
        watch.wait(lambda: "starting" not in window.status.worker.text() and is_at_rest(window))
        browse(window, watch, folder)
        window.close()
        watch.report()
        if args.tensorboard:
            time_tensorboard(args.tensorboard, folder, args.patience)


if __name__ == "__main__":
    main()
