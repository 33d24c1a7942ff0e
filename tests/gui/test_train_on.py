"""Training on from the window, under the real Ray. At learning rate 0 a run must keep its first weights."""

import json

import numpy as np
import psutil
import pytest
from PySide6.QtWidgets import QMessageBox

from rlmodel_studio.bundled import resource
from rlmodel_studio.gui.train.dialog import TrainDialog
from rlmodel_studio.workflows.loading import load_model
from rlmodel_studio.workflows.opening import open_checkpoint
from tests.cases import CORPUS
from tests.gui.driving import click, shown_dialog, trigger

OLD = CORPUS / "ray0.8-ppo-tf-cartpole-defaults" / "checkpoint"
QUICK = "lr=0; train_batch_size_per_learner=200; minibatch_size=100; num_epochs=1"


def dialog_for(studio, path, out=None):
    studio.drop(path)
    trigger(studio.window, "Train &on…")
    dialog = shown_dialog(studio.window, TrainDialog)
    if out:
        dialog.form.folder.setText(str(out))
        dialog.form.local.setChecked(True)
        dialog.form.settings.setText(QUICK)
        dialog.iterations.setValue(100_000)
    studio.settle()
    return dialog


def wait_for_iteration(qtbot, dialog, least):
    def has_come():
        return any(row.cells[2] >= least for row in dialog.trials.table.rows)

    qtbot.waitUntil(lambda: has_come() or not dialog.task, timeout=300_000)
    assert has_come(), dialog.status.text() + dialog.trials.notes.toPlainText()


def numbers_of(path):
    weights = load_model(open_checkpoint(path), "default_policy").built().weights
    return np.sort(np.concatenate([tensor.ravel() for tensor in weights.values()]))


def run_in(out):
    [trial] = out.glob("PPO_*")
    iterations = [json.loads(line)["training_iteration"] for line in (trial / "result.json").read_text().splitlines()]
    return iterations, sorted(trial.glob("checkpoint_*"))


@pytest.mark.ray
def test_an_old_checkpoint_trains_on_as_a_job_that_can_be_reopened_and_saves_when_stopped(studio, qtbot, tmp_path):
    dialog, jobs = dialog_for(studio, OLD, tmp_path / "run"), studio.window.jobs
    first = studio.session.model.checkpoint.iteration + 1
    dialog.checkpoint_every.setValue(50_000)
    click(dialog.ok)
    wait_for_iteration(qtbot, dialog, first + 1)
    click(dialog.watch)
    assert not dialog.isVisible() and jobs.table.rows[-1].cells[1] == "Running"

    jobs.table.select(jobs.table.rows[-1])
    jobs.table.chosen.emit()
    click(jobs.reopen)
    assert dialog.isVisible()
    seen = dialog.trials.table.rows[0].cells[2]
    click(jobs.cancel)
    studio.settle()

    iterations, checkpoints = run_in(tmp_path / "run")
    assert iterations[0] == first and jobs.table.rows[-1].cells[1] == "Cancelled"
    assert open_checkpoint(checkpoints[0]).iteration >= seen
    np.testing.assert_array_equal(numbers_of(checkpoints[0]), numbers_of(OLD))


@pytest.mark.ray
def test_a_run_as_saved_has_the_new_rate_at_once_and_saves_when_the_app_quits(studio, qtbot, tmp_path, monkeypatch):
    sample, of_other_tests = resource("samples", "cartpole"), psutil.Process().children(recursive=True)
    dialog = dialog_for(studio, sample, tmp_path / "run")
    first = studio.session.model.checkpoint.iteration + 1
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    click(dialog.as_saved)
    dialog.checkpoint_every.setValue(first + 1)
    click(dialog.ok)
    wait_for_iteration(qtbot, dialog, first + 2)
    seen, started = dialog.trials.table.rows[0].cells[2], psutil.Process().children(recursive=True)
    started = [process for process in started if process not in of_other_tests and "ray" in " ".join(process.cmdline())]
    assert studio.window.close()

    iterations, checkpoints = run_in(tmp_path / "run")
    saved = [open_checkpoint(each).iteration for each in checkpoints[:2]]
    assert iterations[0] == first and saved[0] == first + 1 and len(saved) == 2
    assert dialog.trials.table.rows[0].cells[3] >= seen
    np.testing.assert_array_equal(numbers_of(checkpoints[1]), numbers_of(sample))
    alive = psutil.wait_procs(started, timeout=20)[1]
    assert started and not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def test_only_a_checkpoint_of_the_installed_ray_can_be_restored_as_saved(studio):
    dialog = dialog_for(studio, OLD)
    assert dialog.ok.isEnabled() and not dialog.as_saved.isEnabled()
    assert "not a whole algorithm of the new API stack" in dialog.as_saved.toolTip()


def test_a_folder_in_use_or_inside_the_checkpoint_is_refused_before_any_work(studio, tmp_path):
    (tmp_path / "kept.txt").write_text("mine")
    dialog = dialog_for(studio, OLD)
    for out, cause in ((tmp_path, "never written over"), (f"{studio.session.model.checkpoint.path}/run", "inside")):
        dialog.form.folder.setText(str(out))
        click(dialog.ok)
        studio.settle()
        assert cause in dialog.status.text() and not studio.window.jobs.table.rows
