import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio import StudioError, VerificationError
from rlmodel_studio.cli.main import main
from rlmodel_studio.exports import onnx_file
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.exports.reverify import verify_export
from tests.cases import case
from tests.exports.helpers import export

LSTM = case("ray2.61-ppo-torch-lstm-prev-action")
FILTERED = case("ray1.13-ppo-tf-box-filter-free-log-std")
VERSION_1 = Path(__file__).parent / "samples" / "manifest-1"


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("damage", ["other weights", "truncated"])
def test_a_corrupted_export_fails_both_checks(tmp_path, form, damage):
    policy = LSTM.policy()
    folder = export(policy, tmp_path, form)
    assert verify_export(folder, LSTM.episode_file).verification.compared_with == "your recorded episode"
    kept = ("manifest.json", "episode.npz", "initial_state.npz", "example.py")
    if damage == "truncated":
        for file in folder.rglob("*"):
            if file.is_file() and file.name not in kept:
                file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    else:
        role = "critic/lstm/recurrent_kernel"  # it shows only from the second step, and only in the value
        other = export(
            replace(policy, weights=policy.weights | {role: policy.weights[role] * 1.1}), tmp_path / "other", form
        )
        shutil.copytree(other, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(*kept))
    with pytest.raises(VerificationError, match="has changed since it was exported"):
        verify_export(folder, None)
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["sha256"]  # as release 0.1.0 wrote it, so that only the numbers tell
    (folder / "manifest.json").write_text(json.dumps(manifest))
    for against in (None, LSTM.episode_file):
        with pytest.raises(VerificationError, match="cannot be loaded" if damage == "truncated" else "value is"):
            verify_export(folder, against)


@pytest.mark.parametrize(
    ("primitive", "wrong", "options"),
    [
        ("tanh", lambda g, n, x: g.op("Sigmoid", x), {}),
        (
            "add",
            lambda g, n, a, b: g.op("Add", g.op("ReduceMean", a, axes=(0,)), g.op("Add", g.op("Sub", a, a), b)),
            {},
        ),
        ("normal", lambda g, n, x: g.op("RandomUniformLike", x), {"sample": True}),
    ],
    ids=["a wrong operator", "rows that mix", "a wrong sampler"],
)
def test_a_fault_in_a_writer_is_caught_and_nothing_is_written(tmp_path, monkeypatch, primitive, wrong, options):
    monkeypatch.setitem(onnx_file.TABLE, primitive, wrong)
    with pytest.raises(VerificationError, match=r"was expected|not drawn from"):
        export(FILTERED.policy(), tmp_path, "onnx", **options)
    assert not list(tmp_path.iterdir())


def test_test_observations_lie_where_the_filter_saw_them(tmp_path):
    drawn = np.load(export(FILTERED.policy(), tmp_path, "numpy") / "episode.npz")["obs"]
    scores = (drawn - (3.0 * np.arange(5) - 4)) / (0.05 * 3.0 ** np.arange(5))  # as the writer's environment draws
    assert np.abs(scores).max() < 4 and scores.std() > 0.5


def test_only_a_recorded_episode_is_called_more_than_our_own_run(tmp_path):
    report = studio.export(FILTERED.policy(), tmp_path / "out", "onnx")
    assert "NumPy run" in str(report) and "RLlib" not in str(report)
    assert (
        report.largest_error
        == json.loads((tmp_path / "out/manifest.json").read_text())["verification"]["largest_error"]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: e | {"obs": e["obs"][:, :4]}, r"obs: it has shape \(4,\), but the policy takes shape \(5,\)"),
        (lambda e: {k: v for k, v in e.items() if k != "prev_reward"}, "lacks the input prev_reward"),
        (lambda e: {k: e[k] for k in ("obs", "prev_reward")}, "no output to compare"),
        (lambda e: e | {"action": e["action"][:5]}, "one row for each step"),
        (lambda e: {k: v[:0] for k, v in e.items()}, "one row for each step"),
        (lambda e: e | {"obs": np.array([{}], object)}, "plain arrays"),
    ],
)
def test_an_episode_that_cannot_be_used_is_bad_input_and_no_failed_check(tmp_path, change, message):
    np.savez(tmp_path / "episode.npz", **change(LSTM.episode))
    with pytest.raises(StudioError, match=message) as error:
        studio.verify(export(LSTM.policy(), tmp_path, "onnx"), tmp_path / "episode.npz")
    assert not isinstance(error.value, VerificationError)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_episode_with_nan_or_infinity_never_passes(tmp_path, value):
    episode = LSTM.episode
    episode["value"][3] = value
    np.savez(tmp_path / "episode.npz", **episode)
    with pytest.raises(VerificationError):
        studio.verify(export(LSTM.policy(), tmp_path, "onnx"), tmp_path / "episode.npz")


def test_diverged_weights_are_refused_by_name(tmp_path):
    policy = FILTERED.policy()
    with pytest.raises(StudioError, match="fc_2/bias holds NaN"):
        export(replace(policy, weights=policy.weights | {"actor/1/bias": np.full(17, np.nan)}), tmp_path, "numpy")


def test_an_export_with_a_changed_file_is_not_replaced(tmp_path):
    folder = export(FILTERED.policy(), tmp_path, "numpy")
    studio.export(FILTERED.policy(), folder, "onnx", force=True)
    assert not (folder / "policy.py").exists()
    (folder / "example.py").write_text("mine")
    with pytest.raises(StudioError, match=r"example\.py changed"):
        studio.export(FILTERED.policy(), folder, "numpy", force=True)


def test_a_change_that_the_episode_does_not_show_fails_by_name(tmp_path, capsys):
    folder = export(LSTM.policy(), tmp_path, "numpy")
    (folder / "example.py").write_text("# edited, as it invites")
    assert main(["verify", str(folder)]) == 0
    weights = dict(np.load(folder / "weights.npz"))
    max(weights.values(), key=np.size).flat[0] += 1e-6
    np.savez(folder / "weights.npz", **weights)
    capsys.readouterr()
    assert main(["verify", str(folder), "--against", str(LSTM.episode_file), "--json"]) == 1
    error = json.loads(capsys.readouterr().out)["error"]
    assert error["kind"] == "verification" and "weights.npz has changed" in error["cause"]
    (folder / "initial_state.npz").unlink()
    with pytest.raises(VerificationError, match=r"initial_state\.npz is missing"):
        studio.verify(folder)


def test_the_folder_of_several_policies_verifies_as_a_whole(tmp_path, capsys):
    team = case("ray2.34-ppo-torch-multi-agent", "scout")
    assert main(["export", str(team.checkpoint), "--format", "numpy", "--out", str(tmp_path)]) == 0
    capsys.readouterr()
    assert main(["verify", str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["policies"].keys() == team.facts["policies"].keys()
    with pytest.raises(StudioError, match=r"Give one of its folders: .*scout"):
        studio.verify(tmp_path, team.episode_file)
    studio.verify(tmp_path / "scout", team.episode_file)
    (tmp_path / "scout/policy.py").write_text("raise SystemExit")
    with pytest.raises(VerificationError, match=r"scout: .*policy\.py has changed"):
        studio.verify(tmp_path)
    shutil.rmtree(tmp_path / "scout")
    with pytest.raises(VerificationError, match=r"scout/manifest\.json is missing"):
        studio.verify(tmp_path)


def test_several_policies_that_release_0_1_0_exported_verify():
    report = studio.verify(Path(__file__).parents[1] / "files/samples/0.1.0/export-several")
    assert report.policies.keys() == case("ray2.34-ppo-torch-multi-agent").facts["policies"].keys()
    assert (report.format, report.largest_error < 1e-4, str(report).count("Matches")) == ("onnx", True, 2)


def test_an_export_of_format_version_1_still_verifies():
    assert studio.verify(VERSION_1, LSTM.episode_file).verification.outputs == ("action", "action_dist_inputs", "value")
    assert studio.verify(VERSION_1).format == "onnx"


def test_a_later_format_version_is_refused(tmp_path):
    manifest = shutil.copytree(VERSION_1, tmp_path / "out") / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 3'))
    with pytest.raises(StudioError, match="a later release wrote it"):
        studio.verify(manifest.parent)
