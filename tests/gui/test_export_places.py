"""The export dialog's question of where the policy will run."""

import json

import pytest

from rlmodel_studio.bundled import resource
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.exports.targets.table import TARGETS
from rlmodel_studio.gui.export_dialog.places import place_groups
from tests.cases import case
from tests.gui.driving import click, export_dialog
from tests.gui.test_environments import Here

LSTM = case("ray2.61-ppo-torch-lstm-prev-action")
MIXED = case("ray2.9-ppo-torch-tuple-action")


def dialog_for(studio, found, monkeypatch):
    monkeypatch.setattr(studio.session.worker, "new_runner", Here)
    studio.drop(found.checkpoint)
    dialog = export_dialog(studio.window)
    studio.settle()
    return dialog


def port_names(dialog):
    return [row.cells[1] for row in dialog.form.ports.rows]


def test_every_format_and_every_target_is_some_place():
    places = [place for group in place_groups() for place in group]
    assert sorted(place.format for place in places if not place.target) == sorted(FORMATS)
    assert {place.target: place.format for place in places if place.target} == {
        name: target.format for name, target in TARGETS.items()
    }


def test_the_place_picks_the_rest_and_is_remembered(studio, tmp_path, monkeypatch):
    dialog = dialog_for(studio, MIXED, monkeypatch)
    form = dialog.form
    assert form.format.currentText() == "TensorFlow SavedModel"
    click(form.options["valid"])
    form.place.setCurrentText("In Unity, with ML-Agents")
    assert form.format.currentText() == "ONNX" and form.folder.text().endswith("-unity")
    assert form.options["actor_only"].isChecked() and not form.options["valid"].isChecked()
    assert not (form.options["valid"].isEnabled() or form.renames.isEnabled())
    previewed = port_names(dialog)
    form.folder.setText(str(tmp_path / "out"))
    click(dialog.ok)
    studio.settle()
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert previewed == [*manifest["inputs"], *manifest["outputs"]] and "action_masks" in previewed
    assert "Unity itself was not run" in dialog.outcome.details.text()
    dialog.close()
    studio.settle()
    assert export_dialog(studio.window).form.place.currentText() == "In Unity, with ML-Agents"


def test_a_refusal_shows_at_once_and_goes_with_its_cause(studio, monkeypatch):
    dialog = dialog_for(studio, LSTM, monkeypatch)
    form = dialog.form
    click(form.options["noise_input"])
    form.place.setCurrentText("In Godot, with Godot RL Agents")
    assert "it has memory" in dialog.status.text() and not port_names(dialog)
    form.format.setCurrentText("NumPy")
    assert form.place.currentText() == "In Python, with NumPy alone" and not dialog.status.text()
    assert "noise_0" in port_names(dialog) and form.options["sample"].isChecked()
    for text, is_refused in (("obs", True), ("obs = sensors,action=command", False)):
        form.renames.setText(text)
        form.renames.editingFinished.emit()
        assert ("OLD=NEW" in dialog.status.text()) == is_refused
    assert {"sensors", "command"} < set(port_names(dialog))


@pytest.mark.slow
def test_a_smaller_precision_is_offered_where_it_exists_and_is_gated(studio, tmp_path, monkeypatch):
    monkeypatch.setattr(studio.session.worker, "new_runner", Here)
    studio.drop(resource("samples", "cartpole"))
    dialog = export_dialog(studio.window)
    form = dialog.form
    assert not form.precision.isVisible()
    form.choose_format("onnx")
    form.precision.choice.setCurrentIndex(form.precision.choice.findData("float16"))
    form.precision.agreement.setValue(90)
    form.choose_format("numpy")
    assert form.export_options.precision == "float32" and not dialog.status.text()
    form.choose_format("c")
    form.folder.setText(str(tmp_path / "out"))
    click(dialog.ok)
    studio.settle()
    proof = json.loads((tmp_path / "out/manifest.json").read_text())["precision"]
    assert (proof["precision"], proof["gate"]["min_agreement"]) == ("float16", 0.9)
    assert "float16" in dialog.outcome.details.text()
    assert dialog.outcome.example.toPlainText() == (tmp_path / "out/example.c").read_text()
