"""Checkpoints as people really have them."""

import io
import json
import os
import pickle
import shutil
import sys
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio import StudioError
from rlmodel_studio.files import pickle_machine
from rlmodel_studio.files.addresses import open_source
from rlmodel_studio.policy.refusals import ChoiceNeeded, NotRecognised, SpacesNeeded
from tests.cases import case, copy_of, edit_pickle, observations
from tests.properties import ANY_BYTE, damaged, examples

LAYOUTS = [
    "ray0.8-ppo-tf-pendulum-filter",
    "ray1.13-ppo-tf-box-filter-free-log-std",
    "ray2.3-ppo-torch-connectors-filter",
    "ray2.9-ppo-torch-policy-only",
    "ray2.9-ppo-torch-msgpack",
    "ray2.20-ppo-torch-cartpole",
    "ray2.40-ppo-torch-continuous-meanstd",
    "ray2.61-ppo-torch-no-local-runner",
    "ray2.61-ppo-torch-module-only",
]


def assert_acts_as(name, path, **options):
    agent = (policy := studio.open(path).policy(**options)).agent()
    actions = [agent.act(observation) for observation in observations(case(name), policy.observation_space)]
    np.testing.assert_allclose(actions, case(name).episode["action"], atol=1e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYOUTS)
def test_any_file_or_folder_of_a_checkpoint_opens_the_whole(name):
    for path in case(name).checkpoint.rglob("*"):
        assert_acts_as(name, path)


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("kind", ["zip", "gztar", "tar", "renamed"])
def test_archives_and_renamed_folders(tmp_path, name, kind):
    folder = copy_of(name, tmp_path / "Läufe").rename(tmp_path / "Läufe" / "最良 run (1)")
    (folder / "notes.pkl").write_bytes(b"\r\n")
    (folder / "train.py").write_text("raise SystemExit")
    if kind == "renamed":
        (folder / "loop").symlink_to(folder.parent)
        for path in [*folder.rglob("*"), folder]:
            path.chmod(0o555)
    assert_acts_as(name, folder if kind == "renamed" else shutil.make_archive(tmp_path / "packed", kind, folder.parent))


def test_a_path_into_one_policy_selects_it():
    root = case("ray2.61-ppo-torch-multi-agent").checkpoint
    checkpoint = studio.open(root / "learner_group/learner/rl_module/pilot")
    assert list(checkpoint.policies) == ["pilot"]
    assert checkpoint.config["normalize_actions"] is True
    with pytest.raises(StudioError, match=r"several policies.*pilot, scout"):
        studio.open(root).policy()


def test_a_trial_gives_its_latest_complete_checkpoint(tmp_path):
    for number, name in [(9, "ray2.9-ppo-torch-msgpack"), (10, "ray2.9-ppo-torch-cartpole-trained")]:
        shutil.copytree(case(name).checkpoint, tmp_path / f"checkpoint_{number}")
    (tmp_path / "checkpoint_11").mkdir()
    checkpoint = studio.open(tmp_path)
    assert checkpoint.iteration == 19
    assert "checkpoint_11 is incomplete" in checkpoint.notes[0]


def test_the_stored_state_file_path_is_never_followed(tmp_path):
    folder = copy_of("ray2.9-ppo-torch-cartpole-trained", tmp_path)
    other = case("ray2.3-ppo-torch-attention").checkpoint / "algorithm_state.pkl"
    header = json.loads((folder / "rllib_checkpoint.json").read_text()) | {"state_file": str(other)}
    (folder / "rllib_checkpoint.json").write_text(json.dumps(header), encoding="utf-16")
    assert (studio.open(folder).iteration, studio.open(folder).release) == (19, "2.9.3")


@pytest.mark.parametrize(
    ("name", "lost"),
    [("ray2.9-ppo-torch-cartpole-trained", "policies"), ("ray2.61-ppo-torch-defaults", "learner_group")],
)
def test_without_weights_the_config_shows_and_what_is_missing_is_named(tmp_path, name, lost):
    shutil.rmtree(copy_of(name, tmp_path) / lost)
    checkpoint = studio.open(tmp_path)
    assert checkpoint.env == "CartPole-v1"
    with pytest.raises(NotRecognised, match=f"weights are missing.*{lost}"):
        checkpoint.policy()


@pytest.mark.parametrize("later", ["ray2.61-ppo-torch-defaults", "ray2.9-ppo-torch-cartpole-trained"])
def test_of_two_layouts_in_one_folder_the_later_save_counts(tmp_path, later):
    for name in ["ray2.61-ppo-torch-defaults", "ray2.9-ppo-torch-cartpole-trained", later]:
        shutil.copytree(case(name).checkpoint, tmp_path, dirs_exist_ok=True)
    assert_acts_as(later, tmp_path)


def test_a_lone_renamed_file_asks_for_what_it_lacks_and_then_acts_right(tmp_path):
    name = "ray0.8-ppo-tf-cartpole-defaults"
    file = shutil.copy(case(name).checkpoint / "checkpoint_1/checkpoint-1", tmp_path / "checkpoint")
    with pytest.raises(SpacesNeeded) as needed:
        studio.open(file).policy()
    assert needed.value.action_readings == ("Box(low, high, (1,))", "Discrete(2)")
    spaces = {"observation_space": "Box(4,)", "action_space": "Discrete(2)"}
    with pytest.raises(ChoiceNeeded, match="activation"):
        studio.open(file).policy(**spaces).agent()
    assert_acts_as(name, file, **spaces, assume={"activation": "tanh"})


@pytest.mark.parametrize("name", ["ray0.8-ppo-tf-pendulum-filter", "ray1.13-ppo-tf-box-filter-free-log-std"])
def test_without_result_json_the_users_keys_and_the_releases_defaults_do(tmp_path, name):
    (copy_of(name, tmp_path) / "result.json").unlink()
    assert_acts_as(name, tmp_path)


@pytest.mark.parametrize(("release", "note"), [("2.99.0", "newer than"), ("3.0.0.dev0", "nightly")])
def test_an_unknown_release_is_used_with_a_note(tmp_path, release, note):
    header = copy_of("ray2.61-ppo-torch-continuous-meanstd", tmp_path) / "rllib_checkpoint.json"
    header.write_text(header.read_text().replace("2.61.0", release))
    assert_acts_as("ray2.61-ppo-torch-continuous-meanstd", tmp_path)
    assert note in studio.open(tmp_path).policy().assumptions[0]


def test_an_explorations_own_networks_are_not_the_policys(tmp_path):
    name = "ray2.9-ppo-torch-cartpole-trained"
    state = copy_of(name, tmp_path) / "policies/default_policy/policy_state.pkl"
    edit_pickle(state, lambda data: data["weights"].update({"_curiosity_feature_net.0.weight": np.ones((3, 3))}))
    assert studio.open(state).policy().parameters == case(name).about_policy["parameters"]


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("damage", ["truncated", "emptied", "pointer"])
def test_a_damaged_weights_file_is_named(tmp_path, name, damage):
    folder = copy_of(name, tmp_path)
    [file] = [
        p
        for p in folder.rglob("*")
        if p.name in ("checkpoint-1", "module_state.pt", "module_state.pkl", "policy_state.pkl", "policy_state.msgpck")
        and p.parent.name != "rl_module"
    ]
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    file.write_bytes({"truncated": file.read_bytes()[:-200], "emptied": b"", "pointer": pointer}[damage])
    with pytest.raises(StudioError, match="git lfs pull" if damage == "pointer" else "damaged or incomplete") as error:
        studio.open(folder)
    assert error.value.subject == str(file)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("notes.txt", b"hello", "another kind of file"),
        ("model.pkl", pickle.dumps({"coef": [1]}), "a pickle of something else"),
        ("model.h5", b"\x89HDF\r\n\x1a\n", "not valid HDF5"),
        ("broken.zip", b"PK\x03\x04 and no more", "archive is damaged"),
        ("checkpoint-3", pickle.dumps({"step": 3}), "another Tune trainable"),
    ],
)
def test_another_kind_of_file_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(StudioError, match=cause) as error:
        studio.open(tmp_path / name)
    assert error.value.subject == str(tmp_path / name)


def test_folders_without_a_checkpoint(tmp_path):
    with pytest.raises(StudioError, match="folder is empty"):
        studio.open(tmp_path)
    with pytest.raises(StudioError, match="no such file"):
        studio.open(tmp_path / "gone")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self").symlink_to(tmp_path / "self")
    with pytest.raises(StudioError, match="no RLlib checkpoint"):
        studio.open(tmp_path)


@pytest.mark.slow
def test_an_archive_that_expands_too_far_is_refused(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("algorithm_state.pkl", "w") as member,
    ):
        for _ in range(300):
            member.write(bytes(2**20))
    with pytest.raises(StudioError, match="expands more than"):
        studio.open(tmp_path / "bomb.zip")


def test_an_archives_paths_and_links_lead_nowhere(tmp_path):
    target = case("ray2.9-ppo-torch-policy-only").checkpoint / "policy_state.pkl"
    with tarfile.open(tmp_path / "odd.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../escaped"), io.BytesIO())
        link = tarfile.TarInfo("policy_state.pkl")
        link.type, link.linkname = tarfile.SYMTYPE, str(target)
        archive.addfile(link)
    with pytest.raises(StudioError, match="no RLlib checkpoint"):
        studio.open(tmp_path / "odd.tar")
    assert not (tmp_path.parent / "escaped").exists()


def test_a_checkpoint_that_would_run_a_command_opens_and_does_not(tmp_path):
    class Command:
        def __reduce__(self):
            return os.system, (f"touch {tmp_path}/ran",)

    state = copy_of("ray2.9-ppo-torch-policy-only", tmp_path) / "policy_state.pkl"
    edit_pickle(state, lambda data: data["policy_spec"]["config"].update(env_config={"hook": Command()}))
    assert studio.open(state).config["env_config"] == {"hook": "<posix.system>"}
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_config_that_doubles_by_sharing_is_refused(tmp_path):
    shared = []
    for _ in range(30):
        shared = [shared, shared]
    state = copy_of("ray2.9-ppo-torch-policy-only", tmp_path) / "policy_state.pkl"
    edit_pickle(state, lambda data: data["policy_spec"]["config"].update(env_config=shared))
    with pytest.raises(StudioError, match="more than the limit"):
        studio.open(state)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [*LAYOUTS, "ray2.61-ppo-torch-lstm-prev-action", "ray2.34-ppo-torch-multi-agent", "ray2.3-ppo-torch-attention"],
)
def test_mutated_files_open_or_are_refused_without_an_import_or_a_write(tmp_path, name):
    folder, refused = copy_of(name, tmp_path), []
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size > 100)
    studio.open(case("ray2.9-ppo-torch-msgpack").checkpoint).policy()  # our own lazy imports
    listing = set(tmp_path.rglob("*"))

    @examples(60)
    @given(st.sampled_from(files), st.data())
    def open_or_refuse(file, data):
        clean = file.read_bytes()
        file.write_bytes(data.draw(damaged(clean, most_changes=4, byte=ANY_BYTE | st.sampled_from(b"N)]}K0"))))
        modules = set(sys.modules)
        try:
            checkpoint = studio.open(folder)
            for policy_id in checkpoint.policies:
                checkpoint.policy(policy_id).summary()
        except StudioError:
            refused.append(file)
        finally:
            file.write_bytes(clean)
        assert {name.partition(".")[0] for name in set(sys.modules) - modules} <= {"encodings", "numpy"}

    open_or_refuse()
    assert refused
    assert set(tmp_path.rglob("*")) == listing


@pytest.mark.parametrize("key", ["local_replay_buffer", "anything else"])
def test_only_a_replay_buffer_may_be_longer_than_the_limit(tmp_path, monkeypatch, key):
    name = "ray1.13-ppo-tf-box-filter-free-log-std"
    file = copy_of(name, tmp_path) / "checkpoint_000001/checkpoint-1"
    edit_pickle(file, lambda data: data.update({key: {"_storage": [{"t": time} for time in range(20_000)]}}))
    monkeypatch.setattr(pickle_machine, "MAX_OPCODES", 50_000)
    if key == "local_replay_buffer":
        assert_acts_as(name, file)
    else:
        with pytest.raises(StudioError, match="more than the limit of 50,000 pickle instructions"):
            studio.open(file)


@pytest.mark.parametrize("count", [30, 31])
def test_a_tars_files_are_counted_exactly_whatever_their_names_and_sizes(tmp_path, monkeypatch, count):
    monkeypatch.setattr("rlmodel_studio.files.archive.MAX_MEMBERS", 30)
    with tarfile.open(tmp_path / "many.tgz", "w:gz") as archive:
        for number in range(count):
            member = tarfile.TarInfo(f"{number:02}" + "é" * 10 * number)
            member.size = 256 * number
            archive.addfile(member, io.BytesIO(b"7" * member.size))
    if count > 30:
        with pytest.raises(StudioError, match="more than 30 files"):
            open_source(tmp_path / "many.tgz")
    else:
        contents = [file.read() for file in open_source(tmp_path / "many.tgz").children()]
        assert contents == [b"7" * 256 * number for number in range(count)]


@pytest.mark.slow
def test_a_zip_with_too_many_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as archive:
        for number in range(60_001):
            archive.writestr(str(number), b"")
    with pytest.raises(StudioError, match="more than 60,000 files"):
        studio.open(tmp_path / "many.zip")
