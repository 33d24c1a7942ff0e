"""The library, the command line, the window and the callback get the same inputs, and must give the same results."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import rlmodel_studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.files.listing import LIST_FILE
from rlmodel_studio.gui.transfer.mapping_dialog import MappingDialog
from rlmodel_studio.gui.upgrade.dialog import UpgradeDialog
from tests.cases import case
from tests.conformance import first_mismatch
from tests.files.folders import snapshot
from tests.gui.driving import click, export_dialog, shown_dialog, trigger
from tests.gui.fixtures import Studio, main_window
from tests.transfer.helpers import MLP
from tests.workflows.inputs import EXPERIMENT, SINGLE, TEAM, with_a_fixed_scout

pytestmark = pytest.mark.window
TRIAL = min(EXPERIMENT.glob("PPO*"))


@pytest.fixture(scope="module")
def window(qapp, tmp_path_factory):
    """One window for all tests, so that its Ray starts once."""
    with main_window(tmp_path_factory.mktemp("window")) as window:
        yield window


@pytest.fixture
def studio(window, qtbot):
    window.session.close_folders()
    window.tabs.turn_to("Layers")  # where no row of an earlier test's experiment is selected
    return Studio(window, qtbot)


def command(*words):
    assert main([str(word) for word in words]) == 0


def finish(studio, dialog):
    studio.settle()
    click(dialog.ok)
    studio.settle()
    assert dialog.status.message.property("tone") != "bad", dialog.status.text()
    dialog.close()


def export_in_window(studio, checkpoint, out, format_name, policy_id=None):
    studio.drop(checkpoint)
    dialog = export_dialog(studio.window)
    if policy_id:
        dialog.form.policy.setCurrentText(policy_id)
        dialog.form.policy.activated.emit(dialog.form.policy.currentIndex())
    dialog.form.choose_format(format_name)
    dialog.form.folder.setText(str(out))
    finish(studio, dialog)


def export_in_callback(checkpoint, format_name):
    """Calls the callback as Tune does, and gives the folder that it writes."""
    from ray.tune import Checkpoint

    from rlmodel_studio.training.callbacks import ExportCallback

    ExportCallback(format_name).on_checkpoint(1, [], SimpleNamespace(), Checkpoint.from_directory(str(checkpoint)))
    return checkpoint.parent / "exports" / checkpoint.name


def differing_files(first, second):
    one, other = snapshot(first), snapshot(second)
    assert any(one.values())
    return sorted(name for name in one.keys() | other.keys() if one.get(name, "absent") != other.get(name, "absent"))


@pytest.mark.ray
@pytest.mark.parametrize("format_name", ["onnx", "numpy"])
@pytest.mark.parametrize(
    ("make", "folders"),
    [
        (lambda folder: shutil.copytree(SINGLE.checkpoint, folder), {".": SINGLE}),
        (
            lambda folder: shutil.copytree(TEAM.checkpoint, folder),
            {name: case(TEAM.folder.name, name) for name in ("pilot", "scout")},
        ),
        (with_a_fixed_scout, {"pilot": case(TEAM.folder.name, "pilot")}),
    ],
    ids=["one policy", "several", "one trained and one weightless"],
)
def test_all_four_export_the_same_files(studio, tmp_path, make, folders, format_name):
    checkpoint = make(tmp_path / "trial" / "checkpoint_000000")
    command("export", checkpoint, "--out", tmp_path / "command", "--format", format_name)
    rlmodel_studio.export(checkpoint, tmp_path / "library", format_name)
    export_in_window(studio, checkpoint, tmp_path / "window", format_name)
    by_callback = export_in_callback(checkpoint, format_name)

    written = {str(file.parent.relative_to(tmp_path / "command")) for file in tmp_path.glob("command/**/manifest.json")}
    assert written == folders.keys()
    for folder, found in folders.items():
        assert first_mismatch(tmp_path / "command" / folder, format_name, found.episode) is None
    for other in (tmp_path / "library", tmp_path / "window", by_callback):
        assert differing_files(tmp_path / "command", other) == [], other


@pytest.mark.ray
def test_one_chosen_policy_of_several_goes_into_the_folder_itself(studio, tmp_path):
    command("export", TEAM.checkpoint, "--out", tmp_path / "command", "--format", "onnx", "--policy", "scout")
    rlmodel_studio.export(rlmodel_studio.open(TEAM.checkpoint).policy("scout"), tmp_path / "library", "onnx")
    export_in_window(studio, TEAM.checkpoint, tmp_path / "window", "onnx", "scout")
    assert first_mismatch(tmp_path / "command", "onnx", case(TEAM.folder.name, "scout").episode) is None
    for other in ("library", "window"):
        assert differing_files(tmp_path / "command", tmp_path / other) == [], other


def import_in_window(studio, into, out):
    studio.drop(MLP)
    trigger(studio.window, "&Import weights…")
    dialog = shown_dialog(studio.window, MappingDialog)
    dialog.into.set(str(into))
    studio.settle()
    click(dialog.editor.backbone_button)
    dialog.out.set(str(out))
    finish(studio, dialog)


def test_an_import_into_a_checkpoint_writes_the_same_copy(studio, tmp_path):
    command("import-weights", MLP, "--into", SINGLE.checkpoint, "--out", tmp_path / "command", "--backbone")
    with pytest.warns(UserWarning, match="Training goes on"):
        rlmodel_studio.import_weights(MLP, SINGLE.checkpoint, tmp_path / "library", backbone=True)
    import_in_window(studio, SINGLE.checkpoint, tmp_path / "window")
    assert any(name.endswith("module_state.pkl") for name in differing_files(tmp_path / "command", SINGLE.checkpoint))
    for other in ("library", "window"):
        assert differing_files(tmp_path / "command", tmp_path / other) == [], other


def test_an_import_into_a_config_writes_the_same_mapping_and_line(studio, tmp_path):
    config, out = tmp_path / "config.yaml", tmp_path / "start"  # The line names its folder, so both get the same.
    config.write_text("env: CartPole-v1\n_model_config: {fcnet_hiddens: [32, 32]}\n")
    command("import-weights", MLP, "--into", config, "--out", out, "--backbone")
    out.rename(tmp_path / "command")
    import_in_window(studio, config, out)
    assert differing_files(tmp_path / "command", out) == []


@pytest.mark.ray
@pytest.mark.thorough
def test_an_upgrade_writes_the_same_checkpoint(studio, tmp_path):
    old = case("ray2.9-ppo-torch-cartpole-trained").checkpoint
    command("upgrade", old, "--out", tmp_path / "command", "--local", "--set", "gamma=0.875")
    rlmodel_studio.upgrade(old, tmp_path / "library", local=True, settings={"gamma": 0.875})
    studio.drop(old)
    trigger(studio.window, "&Upgrade to today's Ray…")
    dialog = shown_dialog(studio.window, UpgradeDialog)
    click(dialog.form.local)
    dialog.form.settings.setText("gamma=0.875")
    dialog.form.folder.setText(str(tmp_path / "window"))
    finish(studio, dialog)

    assert "gamma=0.875" in (tmp_path / "command" / "config.py").read_text()
    expected = rlmodel_studio.open(tmp_path / "command")
    for other in ("library", "window"):
        # RLlib pickles the spaces with the state of their random generators. The list of files has those hashes.
        differing = {Path(name).name for name in differing_files(tmp_path / "command", tmp_path / other)}
        assert differing <= {"class_and_ctor_args.pkl", LIST_FILE}, other
        written = rlmodel_studio.open(tmp_path / other)
        assert written.config == expected.config and written.policy().summary() == expected.policy().summary()


def packed(folder, archive):
    return Path(shutil.make_archive(str(archive), "gztar", folder.parent, folder.name))


def inspected(capsys, path):
    capsys.readouterr()
    command("inspect", path, "--json")
    return json.loads(capsys.readouterr().out)


def listed_trials(studio):
    return sorted(trial.source.name for trial in studio.tab("Checkpoints").tree.shown_trials())


@pytest.mark.parametrize(
    ("make", "kind", "ending"),
    [
        (lambda _: MLP, "weights", "model.keras"),
        (lambda _: TRIAL, "algorithm", "checkpoint_000002"),
        (lambda _: TRIAL / "checkpoint_000001" / "rllib_checkpoint.json", "algorithm", "checkpoint_000001"),
        (lambda folder: packed(TRIAL / "checkpoint_000001", folder / "one"), "algorithm", "checkpoint_000001"),
        (lambda folder: packed(TRIAL, folder / "trial"), "algorithm", "checkpoint_000002"),
    ],
    ids=["weight file", "trial", "file of a checkpoint", "packed checkpoint", "packed trial"],
)
def test_a_path_means_the_same_checkpoint_everywhere(studio, capsys, tmp_path, make, kind, ending):
    path = make(tmp_path)
    by_library, by_command = rlmodel_studio.open(path), inspected(capsys, path)
    studio.drop(path)
    by_window = studio.session.model.checkpoint
    assert by_library.kind == by_command["kind"] == by_window.kind == kind
    assert by_library.path == by_command["path"] == by_window.path
    assert by_library.path.endswith(ending)


@pytest.mark.parametrize(
    "make",
    [
        lambda _: EXPERIMENT,
        lambda _: next(EXPERIMENT.glob("experiment_state-*.json")),
        lambda folder: packed(EXPERIMENT, folder / "all"),
    ],
    ids=["folder", "state file", "archive"],
)
def test_a_path_means_the_same_experiment_everywhere(studio, capsys, tmp_path, make):
    path = make(tmp_path)
    by_command = inspected(capsys, path)
    studio.drop(path)
    names = sorted(trial.name for trial in EXPERIMENT.glob("PPO*"))
    assert sorted(trial["name"] for trial in by_command["trials"]) == listed_trials(studio) == names
    best = rlmodel_studio.open(path, best="return").path
    assert best == by_command["best"]["path"] == studio.session.model.checkpoint.path
    with pytest.raises(rlmodel_studio.StudioError, match="several trials") as refusal:
        rlmodel_studio.open(path)
    assert [remedy.name for remedy in refusal.value.remedies] == ["best"]
