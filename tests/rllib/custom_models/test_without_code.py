import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.errors import VerificationError
from rlmodel_studio.policy.refusals import ChoiceNeeded
from rlmodel_studio.policy.user_code import remember_python
from rlmodel_studio.rllib.loading.load import load_policy
from tests.cases import case
from tests.conformance import first_mismatch
from tests.exports.helpers import export
from tests.rllib.custom_models.helpers import own_case

MASKING = own_case("ray2.61-ppo-torch-example-masking")


@pytest.mark.parametrize(
    ("name", "module", "needed"),
    [
        ("ray2.61-ppo-torch-custom-masked-residual", "new_masked_residual_module", "MaskedResidualModule"),
        ("ray2.9-ppo-torch-custom-action-mask", "masked_model", "masked_model"),
        ("ray0.8-ppo-tf-custom-keras", "keras_model", "keras_model"),
    ],
)
def test_without_consent_no_user_file_is_imported(name, module, needed, tmp_path, monkeypatch, capsys):
    """The file lies wherever an import could find it, and an interpreter is remembered for each of those folders."""
    folder, mark = shutil.copytree(case(name).checkpoint, tmp_path / "checkpoint"), tmp_path / "ran"
    for place in (tmp_path, folder):
        (place / f"{module}.py").write_text(f"open({str(mark)!r}, 'w').close()\nraise SystemExit")
        remember_python(place, sys.executable)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("a process was started"))
        assert [main([command, str(folder)]) for command in ("inspect", "summary")] == [0, 0]
        main(["weights", str(folder)])
        assert "Total parameters" in capsys.readouterr().out
        for command in (["export", str(folder), "--out", "out"], ["evaluate", str(folder), "--env", "CartPole-v1"]):
            assert main(command) == 2
            message = capsys.readouterr().err
            assert needed in message and "--code FILE" in message and "--python EXE" in message
    assert not mark.exists() and module not in sys.modules


def test_rays_action_masking_example_needs_no_code(tmp_path):
    policy = MASKING.policy()
    assert policy.parameters == MASKING.about_policy["parameters"]
    for form in ("savedmodel", "onnx", "numpy"):
        assert first_mismatch(export(policy, tmp_path / form, form), form, MASKING.episode) is None


def test_masked_logits_do_not_widen_the_tolerance_of_the_others(tmp_path):
    out, episode = export(MASKING.policy(), tmp_path, "onnx"), MASKING.episode
    assert studio.verify(out, MASKING.episode_file).largest_error < 1e-5
    np.savez(tmp_path / "off.npz", **episode | {"action_dist_inputs": episode["action_dist_inputs"] + 0.01})
    with pytest.raises(VerificationError, match="action_dist_inputs"):
        studio.verify(out, tmp_path / "off.npz")


def test_everything_after_a_custom_connector_is_exported(tmp_path):
    found = own_case("ray2.61-ppo-torch-own-connector")
    checkpoint, episode = studio.open(found.checkpoint), found.episode
    with pytest.raises(ChoiceNeeded, match="WithSquares"):
        checkpoint.policy().agent()
    out = export(checkpoint.policy(assume={"connectors": "skip"}), tmp_path, "onnx")
    (work,) = json.loads((out / "manifest.json").read_text())["caller_must_compute"]
    assert "WithSquares" in work and "(6,)" in work and "MeanStdFilter" not in work
    squared = np.concatenate([episode["obs"], episode["obs"] ** 2], axis=1)
    assert first_mismatch(out, "onnx", episode | {"obs": squared}) is None


def test_everything_after_a_custom_preprocessor_is_exported(tmp_path):
    found = case("ray1.13-ppo-tf-box-filter-free-log-std")
    stored = replace(found.stored(), model_config=found.stored().model_config | {"custom_preprocessor": "crop"})
    with pytest.raises(ChoiceNeeded, match="custom_preprocessor crop"):
        load_policy(stored, "here").agent()
    out = export(load_policy(stored, "here", assume={"connectors": "skip"}), tmp_path, "numpy")
    assert "crop" in json.loads((out / "manifest.json").read_text())["caller_must_compute"][0]
    assert first_mismatch(out, "numpy", found.episode) is None
