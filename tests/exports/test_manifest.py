"""The manifest as a program reads it, the index of several policies, and exports of the version before."""

import csv
import hashlib
import json
import shutil
from importlib.metadata import version
from pathlib import Path

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio import StudioError
from rlmodel_studio.policy.provenance import Training
from tests.cases import case
from tests.exports.helpers import export, manifest_of, strict_json
from tests.properties import examples

LSTM = case("ray2.61-ppo-torch-lstm-prev-action")
TEAM = case("ray2.34-ppo-torch-multi-agent")
SAMPLES = Path(__file__).parent / "samples"
TRIAL = next((Path(__file__).parents[1] / "experiments" / "ray1.13-ppo-grid").glob("*_00000_*"))


@pytest.mark.parametrize("is_loaded_first", [False, True])
def test_it_tells_where_the_policy_came_from_and_never_a_path(tmp_path, is_loaded_first):
    checkpoint = TRIAL / "checkpoint_000006"
    studio.export(studio.open(checkpoint).policy() if is_loaded_first else checkpoint, tmp_path, "onnx")
    manifest = manifest_of(tmp_path)
    with (TRIAL / "progress.csv").open() as file:
        logged = next(row for row in csv.DictReader(file) if row["training_iteration"] == "6")
    source = manifest["source"]
    assert (source["environment"], source["trial"], source["iteration"]) == ("CartPole-v1", TRIAL.name, 6)
    assert source["return"] == pytest.approx(float(logged["episode_reward_mean"]))
    assert (manifest["format_version"], manifest["studio_version"]) == (2, version("rlmodel-studio"))
    assert str(TRIAL.parent) not in json.dumps(manifest)
    files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in tmp_path.glob("[a-z]*")}
    assert manifest["sha256"] == {name: digest for name, digest in files.items() if name != "manifest.json"}


def test_an_environment_that_is_named_by_a_path_is_left_out(tmp_path):
    policy = LSTM.policy().with_provenance(training=Training("/home/ada/builds/game.x86_64"))
    assert manifest_of(export(policy, tmp_path, "numpy"))["source"]["environment"] is None


def test_bounds_are_numbers_and_no_bound_is_null(tmp_path):
    def action_space(policy_id):
        folder = export(case("ray2.9-ppo-torch-actions", policy_id).policy(), tmp_path / policy_id, "numpy")
        return manifest_of(folder)["spaces"]["action"]

    nested = action_space("policy_dict")  # arm: MultiDiscrete([2 3]), gear: Discrete(3), turn: Box([-2 0], [3 0.5])
    assert nested["keys"] == ["arm", "gear", "turn"]
    assert [(part["name"], part["low"], part["high"]) for part in nested["parts"]] == [
        ("action_arm", 0, [1, 2]),
        ("action_gear", 0, 2),
        ("action_turn", [-2, 0], [3, 0.5]),
    ]
    unbounded = action_space("policy_unbounded")
    assert (unbounded["low"], unbounded["high"]) == (None, None)


def test_an_onnx_file_carries_the_manifest(tmp_path):
    folder = export(LSTM.policy(), tmp_path, "onnx")
    [entry] = onnx.load(folder / "model.onnx").metadata_props
    later = ("verification", "files", "sha256")
    assert entry.key == "rlmodel_studio.manifest"
    assert json.loads(entry.value) == {key: value for key, value in manifest_of(folder).items() if key not in later}


def test_the_index_names_each_policy_and_stands_in_for_the_hidden_list(tmp_path):
    studio.export(TEAM.checkpoint, tmp_path, "numpy")
    index = strict_json(tmp_path / "index.json")
    assert index["policies"].keys() == TEAM.facts["policies"].keys()
    for entry in index["policies"].values():
        assert (
            hashlib.sha256((tmp_path / entry["folder"] / "manifest.json").read_bytes()).hexdigest()
            == entry["manifest_sha256"]
        )
    (tmp_path / ".rlmodel-studio.json").unlink()  # as `cp -r DIR/*` leaves it
    assert studio.verify(tmp_path).policies.keys() == index["policies"].keys()
    studio.export(TEAM.checkpoint, tmp_path, "onnx", force=True)
    assert strict_json(tmp_path / "index.json")["format"] == "onnx"
    (tmp_path / ".rlmodel-studio.json").unlink()
    (tmp_path / "index.json").write_text((tmp_path / "index.json").read_text().replace("{", '{"mine": 1,', 1))
    with pytest.raises(StudioError, match=r"index\.json changed"):
        studio.export(TEAM.checkpoint, tmp_path, "numpy", force=True)


@pytest.mark.parametrize("sample", ["manifest-1", "manifest-2"])
def test_an_export_of_each_version_verifies_and_is_replaced(tmp_path, sample):
    folder = shutil.copytree(SAMPLES / sample, tmp_path / "out", copy_function=shutil.copyfile)
    assert "action" in studio.verify(folder, LSTM.episode_file).verification.outputs
    studio.export(LSTM.policy(), folder, "numpy", force=True)
    assert manifest_of(folder)["format"] == "numpy" and not (folder / "model.onnx").exists()


def places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    plain = export(LSTM.policy(), tmp_path_factory.mktemp("plain"), "onnx", noise_input=True, rename={"obs": "x"})
    found = case("ray2.9-ppo-torch-tuple-action")
    engine = export(found.policy(), tmp_path_factory.mktemp("engine"), "onnx", target="godot")
    return [(folder, manifest_of(folder), each.episode_file) for folder, each in ((plain, LSTM), (engine, found))]


@pytest.mark.slow
@examples(150)
@given(st.data())
def test_a_damaged_manifest_gets_one_error_or_still_verifies(exports, data):
    folder, whole, recording = data.draw(st.sampled_from(exports))
    manifest = json.loads(json.dumps(whole))
    *above, key = data.draw(st.sampled_from([x for x in places(manifest) if x and x[0] not in ("layers", "spaces")]))
    holder = manifest
    for step in above:
        holder = holder[step]
    holder[key] = data.draw(st.sampled_from([None, 0, -1, "x", [], [1], {}, {"x": 1}]))
    if data.draw(st.booleans()):
        del holder[key]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    try:
        report = studio.verify(folder, data.draw(st.sampled_from([None, recording])))
    except StudioError as error:
        assert str(folder) in str(error) or str(recording) in str(error)
    else:
        assert report.largest_error < 1e-4 and "Matches" in str(report)
