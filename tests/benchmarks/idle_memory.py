"""The app's processes and memory: with its worker warm, after some jobs, and after ten idle minutes.

Run from the repository's root: python -m tests.benchmarks.idle_memory
"""

import os
import tempfile
import time
from pathlib import Path

import psutil

IDLE_SECONDS = 600
EXPERIMENTS = Path(__file__).parents[1] / "experiments"


def report(moment):
    """The proportional set size counts a library that several processes share only once."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sizes = [process.memory_full_info() for process in processes]
    shared_once, resident = (sum(getattr(size, kind) for size in sizes) / 1e6 for kind in ("pss", "rss"))
    print(f"{moment}: {len(processes)} processes, {shared_once:,.0f} MB proportional, {resident:,.0f} MB resident")


def use_the_window(scratch):
    from PySide6.QtCore import QTimer
    from PySide6.QtWidgets import QApplication

    from rlmodel_studio.gui.app import launch
    from rlmodel_studio.gui.settings import WindowSettings
    from tests.gui.driving import click, drop, export_dialog, is_at_rest

    app = QApplication([])
    window = launch(WindowSettings(scratch / "settings.ini"))
    window.session.settings.set("export/place", str(scratch))

    def wait(is_over=lambda: is_at_rest(window)):
        while not is_over():
            app.processEvents()
            time.sleep(0.02)

    def export():
        dialog = export_dialog(window)
        wait()
        click(dialog.ok)
        wait()
        dialog.close()

    drop(window, EXPERIMENTS / "ray1.13-ppo-grid")
    wait(lambda: window.status.worker.text() == "Worker ready" and is_at_rest(window))
    report("An experiment open, the worker warm")
    for title in ("Layers", "Weights", "Config", "Library", "Play"):
        window.tabs.turn_to(title)
        wait()
    for control in (window.tabs.by_title["Play"].play, window.tabs.by_title["Play"].evaluate):
        click(control)
        wait()
    export()
    report("After playing, evaluating and exporting")
    QTimer.singleShot(IDLE_SECONDS * 1000, lambda: app.exit())
    app.exec()
    report("After ten idle minutes")
    export()
    print(f"The next export: {window.jobs.count.text()}")
    window.close()


if __name__ == "__main__":
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_DATA_HOME=folder, XDG_CACHE_HOME=folder)
        use_the_window(Path(folder))
