import json

import numpy as np
import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QMessageBox

import rlmodel_studio
from rlmodel_studio.gui.transfer.mapping_dialog import MappingDialog
from rlmodel_studio.gui.transfer.mapping_table import FREEZE
from rlmodel_studio.gui.transfer.sweep_dialog import SweepDialog
from tests.cases import case
from tests.gui.driving import click, trigger
from tests.transfer.helpers import CURRENT, MLP, OLD, by_role, torch_tensors

TRAINED = case("ray2.61-ppo-torch-cartpole-trained").checkpoint
SCRIPT = """\
from ray.rllib.algorithms.ppo import PPOConfig

config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
config.training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=1)
config.rl_module(model_config={"fcnet_hiddens": [32, 32]})
"""


def open_dialog(studio, entry, kind):
    trigger(studio.window, entry)
    studio.settle()
    return studio.window.findChildren(kind)[-1]


def mapping_dialog(studio, *dropped):
    studio.drop(*dropped)
    return open_dialog(studio, "&Import weights…", MappingDialog)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "layers"),
    [
        (MLP, 3),
        (OLD / "supervised_model.h5", 2),
        (OLD / "weights.npy", 3),
        (CURRENT / "keras-conv" / "model.weights.h5", 5),
        (CURRENT / "keras-lstm" / "model.h5", 4),
        (CURRENT / "keras-mlp" / "get_weights.npz", 3),
        (CURRENT / "torch-mlp" / "training_checkpoint.pt", 3),
        (CURRENT / "torch-mlp" / "model.safetensors", 3),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_a_dropped_weight_file_opens_in_layers_and_weights(file, layers, studio):
    studio.drop(file)
    window, model = studio.window, studio.session.model
    assert window.tabs.currentWidget() is window.tabs.by_title["Layers"]
    assert len(model.layers) == layers
    assert all(weight.layer for weight in model.weights)
    for title in window.tabs.by_title:
        studio.show(title)
    assert not window.banner.isVisible()


def test_rows_are_changed_and_the_copy_is_written(studio, tmp_path, save_to, monkeypatch):
    dialog = mapping_dialog(studio, TRAINED, MLP)
    assert "Layers loaded: 3 (1,282 parameters). Left as they are: 3" in dialog.editor.tally.text()
    click(dialog.editor.critic_button)
    click(dialog.editor.backbone_button)
    QTest.keyClick(dialog.editor.table.source_box(1), Qt.Key.Key_Up)  # from hidden_b to Skip
    chosen = {"actor/0": "hidden_a", "critic/0": "hidden_a", "critic/1": "hidden_b"}
    assert by_role(dialog.editor.planned.mapping) == chosen

    saved = save_to("mapping.json")
    click(dialog.editor.save_button)
    click(dialog.editor.reset_button)
    assert by_role(dialog.editor.planned.mapping) != chosen
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(saved), ""))
    click(dialog.editor.load_button)
    dialog.out.set(str(tmp_path / "copy"))
    click(dialog.ok)
    studio.settle()
    click(dialog.open_button)
    studio.settle()
    before, after = rlmodel_studio.open(TRAINED).policy().weights, studio.session.model.policy.weights
    assert {
        role.rpartition("/")[0] for role in before if not np.array_equal(before[role], after[role])
    } == chosen.keys()


def test_an_ambiguous_match_waits_for_an_answer(studio, tmp_path):
    np.savez(tmp_path / "two.npz", **torch_tensors(model__0=(4, 32), ema__0=(4, 32)))
    dialog = mapping_dialog(studio, TRAINED, tmp_path / "two.npz")
    assert "could take model.0 or ema.0" in dialog.status.text()
    assert not dialog.ok.isEnabled()
    QTest.keyClick(dialog.editor.table.source_box(0), Qt.Key.Key_End)
    assert by_role(dialog.editor.planned.mapping) == {"actor/0": "ema.0"}
    assert dialog.ok.isEnabled()


def test_matching_nothing_cannot_be_written_and_policies_are_offered(studio):
    dialog = mapping_dialog(studio, case("ray2.61-ppo-torch-multi-agent").checkpoint, MLP)
    assert dialog.policy.isVisible() and dialog.policy.count() > 1
    assert "No layer is matched" in dialog.status.text()
    assert not dialog.ok.isEnabled()


@pytest.mark.ray
@pytest.mark.thorough
def test_prove_it_runs_the_config_with_the_rows_as_they_were_changed(studio, tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text(SCRIPT)
    dialog = mapping_dialog(studio, MLP)
    dialog.into.set(str(tmp_path / "train.py"))
    studio.settle()
    click(dialog.editor.backbone_button)
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    click(dialog.prove_button)
    assert not dialog.ok.isEnabled()
    studio.settle()
    assert dialog.status.text() == "Proved: the weights arrive."
    assert "env runner 0: all 4 tensors are the file's inside its first sample" in dialog.outcome.toPlainText()
    assert dialog.ok.isEnabled()


@pytest.mark.ray
@pytest.mark.thorough
def test_a_config_gets_a_line_and_a_search_that_can_be_cancelled(studio, qtbot, tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text(SCRIPT)
    dialog = mapping_dialog(studio, MLP)
    dialog.into.set(str(tmp_path / "train.py"))
    studio.settle()
    dialog.editor.table.item(0, FREEZE).setCheckState(Qt.CheckState.Checked)
    dialog.out.set(str(tmp_path / "start"))
    click(dialog.editor.backbone_button)
    click(dialog.ok)
    studio.settle()
    assert "freeze=['encoder.actor_encoder.net.mlp.0']" in dialog.outcome.toPlainText()
    assert json.loads((tmp_path / "start" / "weights-mapping.json").read_text())["layers"]["pi.net.mlp.0"] is None

    click(dialog.search_button)
    search = studio.window.findChild(SweepDialog)
    search.out.set(str(tmp_path / "results"))
    search.iterations.setValue(100_000)
    answers = [QMessageBox.StandardButton.Yes, QMessageBox.StandardButton.No]
    monkeypatch.setattr(QMessageBox, "question", lambda *_: answers.pop())
    click(search.ok)
    studio.settle()
    assert not answers[1:] and not (tmp_path / "results").exists()  # the user said no to running their code

    before = set(psutil.Process().children(recursive=True))
    click(search.ok)
    qtbot.waitUntil(lambda: not search.task or any(row.cells[2] for row in search.trials.table.rows), timeout=300_000)
    started = set(psutil.Process().children(recursive=True)) - before
    click(search.cancel)
    studio.settle()
    assert search.status.text() == "Stopped. 1 trial has a checkpoint. The results are open in the Checkpoints tab."
    assert "Layers loaded: 2" in search.trials.notes.toPlainText()
    assert studio.window.tabs.currentWidget() is studio.tab("Checkpoints")
    assert not studio.window.banner.isVisible()
    assert next((tmp_path / "results").glob("PPO_*/result.json")).stat().st_size
    alive = psutil.wait_procs(started, timeout=20)[1]
    assert started and not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
