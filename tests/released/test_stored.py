"""What users stored with the release opens whole. Every sample was written by it; record.sh says how.

tests/files/test_released_outputs.py replaces such outputs, and tests/rllib/upgraded opens more of its upgrades.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rlmodel_studio as studio
from tests.released import commands, inputs, training

SAMPLES = inputs.HERE / "samples"
OUTPUTS = inputs.TESTS / "files" / "samples" / "0.1.0"
SAME_WEIGHTS = np.load(inputs.WEIGHT_FILE.with_name("state_dict.npz"))
TOLERANCE = 1e-4

needs_the_same_python = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="Ray pickles functions as bytecode, here that of Python 3.11"
)
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="the release ran only on Linux")


def in_child(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=inputs.TESTS.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def tensors_of(path):
    return studio.open(path).policies["default_policy"].tensors


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    return inputs.unpacked("exports", tmp_path_factory.mktemp("released"))


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """Where the release kept them."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    folder = tmp_path / "config" / "rlmodel-studio"
    folder.mkdir(parents=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("format", inputs.FORMATS)
def test_an_export_verifies_on_its_own_episode_and_on_rllibs(format, exports):
    assert studio.verify(exports / format).format == format
    assert studio.verify(exports / format, inputs.episode(inputs.RECURRENT_CASE)).largest_error < TOLERANCE


@pytest.mark.parametrize("option", inputs.EXPORT_OPTIONS)
def test_an_export_with_an_option_verifies(option, exports):
    assert studio.verify(exports / option).largest_error < TOLERANCE


@pytest.mark.parametrize("format", inputs.FORMATS)
def test_an_export_is_replaced_with_none_of_its_files_left(format, exports, tmp_path):
    policy = studio.open(inputs.SAMPLE).policy()
    # With today's date on every file, as if it had just been written.
    out = shutil.copytree(exports / format, tmp_path / "out", copy_function=shutil.copyfile)
    studio.export(policy, out, "numpy", force=True)
    studio.export(policy, tmp_path / "fresh", "numpy")
    assert sorted(os.listdir(out)) == sorted(os.listdir(tmp_path / "fresh"))


def test_an_upgrade_acts_as_its_source(tmp_path):
    studio.export(studio.open(OUTPUTS / "upgrade").policy(), tmp_path / "out", "numpy")
    assert studio.verify(tmp_path / "out", inputs.episode(inputs.OLDER.parent.name)).largest_error < TOLERANCE


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_mapping_is_followed_in_every_row(tmp_path):
    mapping = SAMPLES / "weights-mapping.json"
    out = studio.import_weights(inputs.WEIGHT_FILE, inputs.SAMPLE, tmp_path / "out", mapping=mapping)
    before, after = tensors_of(inputs.SAMPLE), tensors_of(out)
    for target, source in json.loads(mapping.read_text())["layers"].items():
        for part in ("weight", "bias"):
            expected = SAME_WEIGHTS[f"{source}.{part}"] if source else before[f"{target}.{part}"]
            np.testing.assert_array_equal(after[f"{target}.{part}"], expected)


@only_linux
def test_a_remembered_interpreter_is_used(settings, tmp_path):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\ntouch "$0.ran"\nexit 1\n')
    python.chmod(0o755)
    text = (SAMPLES / "pythons.json").read_text()
    text = text.replace("/mnt/project", str(inputs.TESTS.parent)).replace("/mnt/venv/bin/python", str(python))
    (settings / "pythons.json").write_text(text)
    commands.run(["summary", inputs.CUSTOM, "--code", inputs.CUSTOM_CODE])
    assert (tmp_path / "python.ran").exists()


@only_linux
@pytest.mark.window
@pytest.mark.ray
def test_the_window_shows_every_setting(settings):
    shutil.copy(SAMPLES / "window.ini", settings)
    shown, released = json.loads(in_child("tests.released.window")), inputs.recorded("window")
    released["recent"][0] = str(inputs.SAMPLE)  # It has just been opened.
    released["share of the layer table"] = pytest.approx(released["share of the layer table"], abs=0.05)
    assert shown == released


def test_runs_with_a_warm_start_and_callbacks_open(tmp_path):
    folder = inputs.unpacked("training", tmp_path)
    frozen = {"experiment": "encoder.actor_encoder.net.mlp.0.weight", "old-stack": "_hidden_layers.0._model.0.weight"}
    for run, name in frozen.items():
        np.testing.assert_array_equal(tensors_of(folder / run)[name], SAME_WEIGHTS[f"{training.FROZEN}.weight"])
        assert studio.export(studio.open(folder / run).policy(), tmp_path / run, "numpy").largest_error < TOLERANCE
    (exported,) = folder.glob("experiment/*/exports/*")
    assert studio.verify(exported).format == "numpy"


@only_linux
@needs_the_same_python
@pytest.mark.ray
def test_runs_with_a_warm_start_and_callbacks_resume_in_ray(tmp_path):
    """Their pickles name the callbacks' classes and hold their attributes."""
    folder = inputs.unpacked("training", tmp_path)
    (table,) = folder.glob("experiment/*/model_summary.txt")
    table.unlink()
    in_child("tests.released.training", "resume", folder)

    assert "Total parameters" in table.read_text()
    assert studio.verify(Path(table.parent, "exports", "checkpoint_000001")).format == "numpy"
    runs = [
        (table.parent / "checkpoint_000000", table.parent / "checkpoint_000001", "encoder.actor_encoder.net.mlp.0"),
        (folder / "old-stack", folder / "old-stack-resumed", "_hidden_layers.0._model.0"),
    ]
    for stored, resumed, frozen in runs:
        before, after = tensors_of(stored), tensors_of(resumed)
        trained = [name for name in before if name.endswith((".weight", ".bias"))]
        unchanged = {name for name in trained if np.array_equal(before[name], after[name])}
        assert unchanged == {f"{frozen}.weight", f"{frozen}.bias"}
