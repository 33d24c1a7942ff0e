"""The ways in which agents lie on a disk, and those that are refused."""

import json
import os
import pickle
import shutil
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.refusals import NotRecognised
from tests.sb3.cases import RUN, case, edit_zip, serialized

PLAIN, STACKED = case("sb2.9-ppo-discrete"), case("sb2.9-ppo-zoo-stack")
FINAL = str(RUN / "CartPole-v1.zip")


@pytest.mark.parametrize("name", ["", "CartPole-v1", "CartPole-v1.zip", "CartPole-v1/config.yml", "0.monitor.csv"])
def test_any_part_of_a_zoo_run_means_its_last_agent(name):
    checkpoint = studio.open(RUN / name)
    assert (checkpoint.path, checkpoint.env, checkpoint.timesteps) == (FINAL, "CartPole-v1", 16384)


def test_a_path_without_its_ending_opens_as_load_takes_it():
    assert studio.open(PLAIN.folder / "model").path == str(PLAIN.agent)


def test_an_unzipped_agent_and_one_that_was_zipped_again_open(tmp_path):
    shutil.unpack_archive(PLAIN.agent, tmp_path / "in" / "model")
    again = shutil.make_archive(tmp_path / "again", "zip", tmp_path / "in")
    for path in (tmp_path / "in" / "model", tmp_path / "in" / "model" / "policy.pth", again):
        assert studio.open(path).policy().parameters == PLAIN.policy().parameters


def test_a_run_in_an_archive_has_its_normalizer(tmp_path):
    archive = shutil.make_archive(tmp_path / "run", "gztar", RUN.parent, RUN.name)
    assert "vecnormalize.pkl" in studio.open(archive).policy().assumptions[0]


def test_a_folder_of_unrelated_agents_asks_for_one(tmp_path):
    for name in ("first", "second"):
        shutil.copy(PLAIN.agent, tmp_path / f"{name}.zip")
    with pytest.raises(StudioError, match=r"several agents.*first\.zip, second\.zip"):
        studio.open(tmp_path)


def test_inspect_names_the_library(capsys):
    assert main(["inspect", FINAL]) == 0
    printed = capsys.readouterr().out
    assert "Written by      Stable-Baselines3 2.9" in printed
    assert "VecNormalize over 16,386 observations" in printed
    assert "Ray" not in printed


def test_a_wrapper_that_is_not_folded_in_is_named(tmp_path):
    found = case("sb2.9-ppo-zoo-image-stack").copy_to(tmp_path)
    config = "frame_stack: 2\nenv_wrapper:\n- stable_baselines3.common.atari_wrappers.AtariWrapper\n"
    (found.folder / "Pendulum-v1/config.yml").write_text(config)
    wrappers = found.policy().provenance.wrappers
    assert [each.name for each in wrappers.left_to_caller] == ["AtariWrapper"]
    assert [each.name for each in wrappers.held] == ["VecFrameStack"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("crossq", "sb3_contrib.crossq, which is not modelled"),
        ("ppo-own-policy", "a class of your own, OwnPolicy"),
        ("ppo-own-activation", "activation_fn is torch.nn.modules.activation.Softmin"),
    ],
)
def test_what_is_not_modelled_opens_and_is_refused_by_name(name, cause):
    checkpoint = studio.open(case(f"sb2.9-{name}-refused").agent)
    assert checkpoint.stored().tensors
    with pytest.raises(NotRecognised, match=cause):
        checkpoint.policy()


def test_the_files_of_stable_baselines_2_are_recognised(tmp_path):
    with zipfile.ZipFile(tmp_path / "ppo2.zip", "w") as archive:
        for name, content in {"data": "{}", "parameters": "", "parameter_list": '["model/pi/w:0"]'}.items():
            archive.writestr(name, content)
    (tmp_path / "ppo2.pkl").write_bytes(b"\x80\x02}U\x06policycstable_baselines.common.policies\nMlpPolicy\ns]\x86.")
    for name in ("ppo2.zip", "ppo2.pkl"):
        with pytest.raises(StudioError, match="Stable Baselines 2, in TensorFlow 1"):
            studio.open(tmp_path / name)


class Command:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return os.mkdir, (str(self.file),)


def test_nothing_in_an_agent_or_its_zoo_files_runs(tmp_path):
    found, mark = STACKED.copy_to(tmp_path), tmp_path / "ran"
    edit_zip(found.agent, lambda _, data: data.update(_last_obs=serialized(Command(mark))))
    (found.folder / "Pendulum-v1/vecnormalize.pkl").write_bytes(pickle.dumps(Command(mark)))
    (found.folder / "Pendulum-v1/args.yml").write_text(f"env: !!python/object/apply:os.mkdir ['{mark}']\n")
    studio.open(found.agent).policy()
    assert not mark.exists()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda members, _: members.pop("policy.pth"), "has no policy.pth"),
        (lambda members, _: members.update({"policy.pth": members["policy.pth"][:900]}), "policy.pth"),
        (lambda members, _: members.update(data=members["data"][:900]), "not the JSON"),
        (lambda _, data: data.pop("policy_class"), "names no policy"),
    ],
)
def test_a_damaged_agent_gets_one_error(tmp_path, edit, cause):
    found = PLAIN.copy_to(tmp_path)
    edit_zip(found.agent, edit)
    with pytest.raises(StudioError, match=cause):
        studio.open(found.agent)


def test_tensors_that_do_not_fit_the_spaces_are_refused(tmp_path):
    found = PLAIN.copy_to(tmp_path)
    other = json.loads(zipfile.ZipFile(case("sb2.9-ppo-two-sizes").agent).read("data"))
    edit_zip(found.agent, lambda _, data: data.update(observation_space=other["observation_space"]))
    with pytest.raises(NotRecognised, match="where its spaces need"):
        found.policy()


KEYS = sorted(json.loads(zipfile.ZipFile(STACKED.agent).read("data")))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "clip_mean", "space"]), inner),
    max_leaves=4,
)


@settings(max_examples=120)
@given(st.sampled_from(KEYS), VALUES, st.booleans())
def test_any_value_in_data_gives_a_policy_or_one_error(tmp_path_factory, key, value, is_pickled):
    found = STACKED.copy_to(tmp_path_factory.mktemp("agent"))
    edit_zip(found.agent, lambda _, data: data.update({key: serialized(value) if is_pickled else value}))
    try:
        assert found.policy().parameters == 237
    except StudioError as error:
        assert error.cause


@settings(max_examples=60)
@given(st.sampled_from(["frame_stack", "normalize", "env_wrapper", "vec_env_wrapper", "env_kwargs"]), VALUES)
def test_any_setting_of_the_zoo_gives_a_policy_or_one_error(tmp_path_factory, key, value):
    found = STACKED.copy_to(tmp_path_factory.mktemp("agent"))
    (found.folder / "Pendulum-v1/config.yml").write_text(json.dumps({key: value}))
    try:
        assert found.policy().parameters == 237
    except StudioError as error:
        assert error.cause
