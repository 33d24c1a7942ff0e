"""What the window writes is whole, however the window ends."""

import os
import subprocess
import sys
import time

import pytest

from rlmodel_studio.bundled import resource
from tests.files.folders import snapshot

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's signals and limits")

# The window gets SIGTERM in the middle of writing an import, and that write goes on only once the window has ended.
STOPPED_WHILE_WRITING = """
import os, signal, sys, threading
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from rlmodel_studio.gui import app
from rlmodel_studio.gui.transfer.mapping_dialog import MappingDialog
from rlmodel_studio.gui.window import MainWindow

checkpoint, out = sys.argv[1:]
fsync, ended, dialogs = os.fsync, threading.Event(), []

def stop(descriptor):
    if not ended.is_set():
        os.kill(os.getpid(), signal.SIGTERM)
        ended.wait()
    fsync(descriptor)

def drive():
    window = next(each for each in QApplication.topLevelWidgets() if isinstance(each, MainWindow))
    if not dialogs:
        dialogs.append(MappingDialog(window, window.session, checkpoint, checkpoint))
    dialogs[0].out.suggest(out)
    dialogs[0].ok.click()

os.fsync = stop
application = QApplication([])
timer = QTimer(interval=50, timeout=drive)
timer.start()
status = app.run([])
ended.set()
sys.exit(status)
"""


@pytest.fixture
def environment(tmp_path):
    (tmp_path / "temp").mkdir()
    return os.environ | {"TMPDIR": str(tmp_path / "temp"), "XDG_CONFIG_HOME": str(tmp_path / "settings")}


@pytest.mark.ray
def test_sigterm_during_an_export_job_leaves_no_temporary_file(environment, tmp_path):
    with subprocess.Popen([sys.executable, "-m", "rlmodel_studio"], env=environment, stderr=subprocess.PIPE) as window:
        while not any(tmp_path.glob("temp/*/rlmodel-scratch-*")) and window.poll() is None:  # the worker's warm-up
            time.sleep(0.01)
        window.terminate()
        said = window.communicate()[1].decode()
    assert window.returncode == 143 and said.count("rlmodel-studio:") == 1, said
    assert not list(tmp_path.glob("temp/rl*"))


@pytest.mark.ray
def test_a_write_that_has_begun_is_finished_before_the_window_ends(environment, tmp_path):
    sample = resource("samples", "cartpole")
    done = subprocess.run([sys.executable, "-c", STOPPED_WHILE_WRITING, sample, tmp_path / "a/out"], env=environment)
    assert done.returncode == 143 and os.listdir(tmp_path / "a") == ["out"]
    assert snapshot(tmp_path / "a/out").keys() > snapshot(sample).keys()


def test_a_save_that_does_not_fit_leaves_the_old_file(tmp_path):
    (tmp_path / "table.csv").write_text("old")
    script = (
        "import resource, sys; from pathlib import Path; from rlmodel_studio.gui.widgets.saving import write_file;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); write_file(Path(sys.argv[1]), bytes(5000))"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "table.csv"], capture_output=True, text=True)
    assert "table.csv: it cannot be written" in done.stderr
    assert snapshot(tmp_path) == {"table.csv": b"old"}
