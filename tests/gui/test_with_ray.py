"""The window's heavy work, through a real embedded Ray. The tests share one window, and the last one closes it."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QMessageBox, QPushButton

import rlmodel_studio as library
from rlmodel_studio.bundled import resource
from rlmodel_studio.files.output import Output
from rlmodel_studio.gui.play_tab.evaluate_dialog import EvaluateDialog
from rlmodel_studio.jobs.job import Job
from rlmodel_studio.workflows.runners import JobCancelled, results
from tests.cases import TOLERANCE, case
from tests.gui.driving import click, click_row, export_dialog
from tests.gui.fixtures import Studio, main_window
from tests.jobs.processes import ray_processes, survivors

pytestmark = pytest.mark.ray

SAMPLE = resource("samples", "cartpole")
EXPERIMENT = Path(__file__).parents[1] / "experiments" / "ray1.13-ppo-grid"
TENSORFLOW_ALONE = """
import sys
sys.modules.update(ray=None, rlmodel_studio=None, torch=None)
import numpy as np, tensorflow as tf
folder, episode, out = sys.argv[1:]
model = tf.saved_model.load(folder)
outputs = model.signatures["serving_default"](obs=tf.constant(np.load(episode)["obs"], tf.float32))
np.savez(out, **{name: value.numpy() for name, value in outputs.items()})
"""


@pytest.fixture(scope="module")
def window(qapp, tmp_path_factory):
    with main_window(tmp_path_factory.mktemp("window")) as window:
        window.session.worker.warm_up()
        yield window


@pytest.fixture
def studio(window, qtbot):
    window.session.close_folders()
    window.tabs.setCurrentIndex(0)
    return Studio(window, qtbot)


def export(studio, folder, format_name="numpy"):
    dialog = export_dialog(studio.window)
    studio.settle()
    dialog.form.format.setCurrentIndex(dialog.form.format.findData(format_name))
    dialog.form.folder.setText(str(folder))
    return dialog


def press(parent, text):
    next(each for each in parent.findChildren(QPushButton) if each.text().replace("&", "") == text).click()


def spin(studio, qtbot):
    """Starts a workflow whose job never ends. Gives the job's process, and a list that gets the workflow's outcome."""
    pids, outcomes, job = [], [], Job("Spin", "tests.jobs.sample_jobs:spin", tuple)
    studio.session.run_jobs(
        "spin",
        lambda task, runner: results(runner, [job], task.progress, pids.append),
        outcomes.append,
        outcomes.append,
    )
    qtbot.waitUntil(lambda: bool(pids) and "spinning" in studio.window.jobs.log.toPlainText(), timeout=120_000)
    return psutil.Process(pids[0]), outcomes


def finish(studio, dialog):
    click(dialog.ok)
    studio.settle()
    assert dialog.outcome.isVisible(), dialog.status.text()


def test_drop_export_ok_gives_a_saved_model_that_tensorflow_alone_runs_as_rllib_does(studio, tmp_path):
    pendulum = case("ray0.8-ppo-tf-pendulum-filter")
    studio.drop(pendulum.checkpoint)
    dialog = export_dialog(studio.window)
    finish(studio, dialog)

    folder = Path(dialog.outcome.folder.text()).expanduser()
    error = json.loads((folder / "manifest.json").read_text())["verification"]["largest_error"]
    assert f"largest error {error:.1e}" in dialog.outcome.headline.text()
    assert dialog.outcome.example.toPlainText() == (folder / "example.py").read_text()
    assert "Verifying in tensorflow" in studio.window.jobs.log.toPlainText()
    subprocess.run(
        [sys.executable, "-c", TENSORFLOW_ALONE, folder, pendulum.episode_file, tmp_path / "out.npz"], check=True
    )
    for name in ("action", "action_dist_inputs", "value"):
        np.testing.assert_allclose(np.load(tmp_path / "out.npz")[name], pendulum.episode[name], TOLERANCE, TOLERANCE)


def test_all_policies_go_to_folders_with_the_previewed_inputs_and_outputs(studio, tmp_path):
    lstm = case("ray1.13-ppo-tf-multiagent-lstm")
    studio.drop(lstm.checkpoint)
    studio.session.choose_policy("policy_agent")
    studio.settle()
    dialog = export(studio, tmp_path / "out", "onnx")
    click(dialog.form.options["feed_prev_action"])
    click(dialog.form.options["actor_only"])
    previewed = [row.cells[1] for row in dialog.form.ports.rows]
    finish(studio, dialog)
    assert {folder.name for folder in (tmp_path / "out").glob("*/")} == set(lstm.facts["policies"])
    manifest = json.loads((tmp_path / "out/policy_agent/manifest.json").read_text())
    assert previewed == [*manifest["inputs"], *manifest["outputs"]]
    assert "prev_action" in previewed and "value" not in previewed


def test_an_earlier_export_is_replaced_only_on_request_and_a_changed_one_never(studio, tmp_path, monkeypatch):
    studio.drop(SAMPLE)
    finish(studio, export(studio, tmp_path / "out"))
    for answer, file in (("Cancel", "policy.py"), ("Replace", "model.onnx")):
        monkeypatch.setattr(QMessageBox, "exec", lambda box, answer=answer: press(box, answer))
        click(export(studio, tmp_path / "out", "onnx").ok)
        studio.settle()
        assert (tmp_path / "out" / file).exists()
    (tmp_path / "out" / "example.py").write_text("mine")
    dialog = export(studio, tmp_path / "out")
    click(dialog.ok)
    assert "example.py changed" in dialog.status.text() and dialog.task is None


def test_a_cancelled_export_writes_nothing_and_can_be_tried_again(studio, tmp_path):
    studio.drop(SAMPLE)
    dialog = export(studio, tmp_path / "out")
    click(dialog.ok)
    click(dialog.cancel)
    studio.settle()
    assert "Cancelled" in dialog.status.text() and list(tmp_path.iterdir()) == []
    finish(studio, dialog)


@pytest.mark.parametrize("button", ["Cancel", "Cancel all"])
def test_the_jobs_panel_cancels_a_running_job(studio, qtbot, button):
    (worker, outcomes), jobs = spin(studio, qtbot), studio.window.jobs
    assert jobs.isVisible()
    press(jobs, button)
    studio.settle()
    assert jobs.table.rows[-1].cells[:2] == ["Spin", "Cancelled"]
    assert [isinstance(outcome, JobCancelled) for outcome in outcomes] == [True]
    assert not survivors([worker])


def test_a_cancel_that_comes_while_the_export_is_written_reports_the_export(studio, qtbot, tmp_path, monkeypatch):
    studio.drop(SAMPLE)
    dialog, is_writing, may_go_on, write = (
        export(studio, tmp_path / "out"),
        threading.Event(),
        threading.Event(),
        Output.write,
    )

    def slow_write(output, files):
        is_writing.set()
        may_go_on.wait()
        write(output, files)

    monkeypatch.setattr(Output, "write", slow_write)
    click(dialog.ok)
    qtbot.waitUntil(is_writing.is_set, timeout=120_000)
    click(dialog.cancel)
    may_go_on.set()
    studio.settle()
    assert dialog.outcome.isVisible() and (tmp_path / "out" / "policy.py").exists()


def test_a_dialog_that_is_closed_while_it_works_comes_back_with_the_result(studio, tmp_path):
    studio.drop(SAMPLE)
    dialog = export(studio, tmp_path / "out")
    click(dialog.ok)
    dialog.close()
    assert not dialog.isVisible()
    studio.settle()
    assert dialog.outcome.isVisible()


def test_a_batch_goes_on_past_a_damaged_checkpoint_and_stops_when_cancelled(studio, tmp_path):
    trial = tmp_path / "run" / "trial"
    for number in range(12):
        shutil.copytree(SAMPLE, trial / f"checkpoint_{number:06}")
    weights = trial / "checkpoint_000001/learner_group/learner/rl_module/default_policy/module_state.pkl"
    weights.write_bytes(weights.read_bytes()[:500])
    studio.drop(trial)
    tree = studio.tab("Checkpoints").tree
    rows = tree.trial_rows[str(trial)].children
    click_row(tree, rows[0])
    studio.settle()
    tree.selectAll()
    studio.settle()
    dialog, jobs_before = export(studio, tmp_path / "out"), len(studio.window.jobs.table.rows)
    click(dialog.ok)
    click(dialog.cancel)
    studio.settle()
    assert "Cancelled" in dialog.status.text() or "damaged" in dialog.status.text()
    assert not (tmp_path / "out").exists() and len(studio.window.jobs.table.rows) <= jobs_before + os.cpu_count() + 1

    finish(studio, dialog)
    assert dialog.outcome.headline.text().startswith("11 of 12 exported")
    assert len(list(tmp_path.glob("out/trial-checkpoint_*/policy.py"))) == 11
    assert "damaged" in dialog.outcome.table.rows[-1].cells[2]


def test_many_checkpoints_are_exported_and_evaluated_at_once(studio, tmp_path):
    studio.drop(EXPERIMENT)
    tree = studio.tab("Checkpoints").tree
    rows = next(iter(tree.trial_rows.values())).children
    click_row(tree, rows[0])
    click_row(tree, rows[2], Qt.KeyboardModifier.ShiftModifier)
    studio.settle()
    finish(studio, export(studio, tmp_path / "out"))
    manifests = [json.loads(path.read_text()) for path in tmp_path.glob("out/*checkpoint_00000[369]/manifest.json")]
    assert len({manifest["source"]["sha256"] for manifest in manifests}) == 3

    click(studio.tab("Checkpoints").evaluate)
    dialog = studio.window.findChild(EvaluateDialog)
    studio.settle()
    dialog.controls.episodes.setValue(30)
    click(dialog.controls.sample)
    click(dialog.ok)
    studio.settle()
    # Training logged the mean of its last 100 episodes, which trails a policy that is still improving.
    assert all(logged.cells[3] * 0.8 < found.cells[1] for logged, found in zip(rows, dialog.table.rows, strict=True))


def test_evaluate_finds_the_best_checkpoint_of_a_trial(studio):
    studio.drop(EXPERIMENT)
    tab = studio.tab("Checkpoints")
    click_row(tab.tree, trial := next(iter(tab.tree.trial_rows.values())))
    studio.settle()
    click(tab.evaluate)
    dialog = studio.window.findChildren(EvaluateDialog)[-1]
    studio.settle()
    dialog.ranks.setChecked(True)
    click(dialog.ok)
    studio.settle()
    best, *others = dialog.table.rows
    assert best.cells[-1].startswith("Best") and len(others) == len(trial.children) - 1
    assert best.cells[1] == library.evaluate(str(best.value)).mean
    dialog.close()


def test_an_export_is_a_baseline_and_a_foreign_program_needs_consent(studio, tmp_path, monkeypatch):
    library.export(case("ray2.61-ppo-torch-defaults").checkpoint, tmp_path / "out", "numpy")
    with (tmp_path / "out" / "policy.py").open("a") as file:
        file.write("\n")
    answers = [QMessageBox.StandardButton.No, QMessageBox.StandardButton.Yes]
    monkeypatch.setattr(QMessageBox, "warning", lambda *_: answers.pop(0))
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "out"))
    studio.drop(SAMPLE)
    compare = studio.show("Compare")
    for is_taken in (False, True):
        click(compare.choose)
        studio.settle()
        assert ("numpy export" in compare.names.text()) == is_taken
    compare.run.in_own_env.trigger()
    studio.settle()
    assert compare.verdict.text().startswith("The new policy is better")


def test_play_pause_step_and_save_a_gif(studio, save_to):
    studio.drop(min(EXPERIMENT.glob("*00001*/checkpoint_000003")))
    tab = studio.show("Play")
    click(tab.controls.sample)
    click(tab.play)
    studio.settle()
    player = tab.player
    player.slider.setValue(3)
    click(player.forward)
    assert (player.slider.value(), player.timer.isActive()) == (4, False)
    assert "Step 5 of" in player.caption.text() and "return so far 5" in player.caption.text()
    assert player.screen_view.frame.size().toTuple() == (600, 400)
    assert all(sum(scene.traces.values()) == pytest.approx(1) for scene in player.scenes)
    click(player.pause)
    assert player.timer.isActive()

    gif = save_to("episode.gif")
    click(player.save)
    studio.settle()
    with Image.open(gif) as picture:  # Equal frames are merged, so time is counted and not frames.
        durations = [picture.seek(index) or picture.info["duration"] for index in range(picture.n_frames)]
        assert (picture.size, sum(durations)) == ((600, 400), 20 * len(player.scenes))


def test_evaluate_and_an_environment_that_does_not_fit(studio):
    studio.drop(SAMPLE)
    tab = studio.show("Play")
    tab.controls.sample.setChecked(False)
    tab.controls.episodes.setValue(2)
    click(tab.evaluate)
    studio.settle()
    assert "Mean return 500 ± 0" in tab.score.text()
    QTest.keyClicks(tab.controls.env, "Acrobot-v1\r")
    studio.settle()
    assert "shape (6,), but the policy's have shape (4,)" in tab.stage.advice.text()
    tab.controls.env.selectAll()
    QTest.keyClick(tab.controls.env, Qt.Key.Key_Delete)
    assert studio.session.environments.form_for(studio.session.model.checkpoint).env == ""


def test_behaviour_and_dead_units_are_checked_on_the_worker(studio):
    studio.drop(case("ray2.9-ppo-torch-cartpole-trained").checkpoint, SAMPLE)
    compare = studio.show("Compare")
    compare.run.in_own_env.trigger()
    studio.settle()
    assert compare.verdict.text() == "Both have the same return in every episode"
    assert compare.agreement.property("tone") == "plain" and "Fails" not in compare.agreement.text()
    click(compare.is_gated)
    assert compare.agreement.text().startswith("Fails")
    compare.gate.setValue(50)
    assert compare.agreement.text().startswith("Passes")

    weights = studio.show("Weights")
    weights.check_units.in_own_env.trigger()
    studio.settle()
    assert "Checked for dead units" in weights.health.toPlainText()


def test_closing_mid_job_asks_and_leaves_no_process(studio, qtbot, monkeypatch):
    spin(studio, qtbot)
    processes = ray_processes()
    assert len(processes) > 4
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.No)
    assert not studio.window.close()
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    assert studio.window.close()
    assert not survivors(processes)
    qtbot.waitUntil(lambda: "spin" not in [thread.name for thread in threading.enumerate()])
