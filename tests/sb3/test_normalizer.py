"""Which VecNormalize file an agent gets. A wrong one, or none, would fail in silence."""

import json
import shutil

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.refusals import ChoiceNeeded, WrongAnswer
from tests.sb3.cases import RUN, case, edit_zip

PPO, SAC = case("sb2.9-ppo-box-normalized"), case("sb2.9-sac-normalized")
OTHERS = case("sb2.9-maskableppo-discrete").folder / "statistics.pkl"  # for the same space


def acts_as_recorded(policy, found):
    agent, episode = policy.agent(), found.episode
    return np.allclose([agent.act(seen) for seen in episode["obs"]], episode["action"], atol=1e-4)


def alone(found, folder):
    return shutil.copy(found.agent, folder)


def test_an_agent_that_shows_a_normalizer_does_not_run_without_a_choice(tmp_path):
    checkpoint = studio.open(alone(PPO, tmp_path))
    with pytest.raises(ChoiceNeeded, match="trained behind a VecNormalize, whose file is missing"):
        checkpoint.policy().agent()
    assert acts_as_recorded(checkpoint.policy(normalizer=PPO.folder / "statistics.pkl"), PPO)
    bare = checkpoint.policy(assume={"normalizer": "none"})
    assert not acts_as_recorded(bare, PPO)
    assert "though the agent trained behind a VecNormalize" in bare.assumptions[0]


def test_the_flag_gives_the_file_and_its_path_stays_out_of_the_export(tmp_path, capsys):
    (tmp_path / "secret").mkdir()
    file = shutil.copy(PPO.folder / "statistics.pkl", tmp_path / "secret")
    command = ["export", alone(PPO, tmp_path), "--format", "numpy", "--out", str(tmp_path / "out")]
    assert main(command) == 2
    assert "--normalizer FILE" in capsys.readouterr().err
    assert main([*command, "--normalizer", file]) == 0
    assert "statistics.pkl" in json.loads((tmp_path / "out/manifest.json").read_text())["assumptions"][0]
    assert [each.name for each in (tmp_path / "out").iterdir() if b"secret" in each.read_bytes()] == []


@pytest.mark.parametrize("found", [PPO, SAC], ids=str)
def test_of_several_files_the_one_that_gives_its_last_observation_is_taken(tmp_path, found):
    copy = found.copy_to(tmp_path)
    shutil.copy(OTHERS, copy.folder / "model_vecnormalize.pkl")
    assert acts_as_recorded(copy.policy(), found)


def test_several_files_of_which_none_is_proven_are_a_choice(tmp_path):
    agent = alone(PPO, tmp_path)
    shutil.copy(OTHERS, tmp_path / "a.pkl")
    shutil.copy(OTHERS, tmp_path / "b.pkl")
    with pytest.raises(ChoiceNeeded, match="nothing shows which file") as refusal:
        studio.open(agent).policy().agent()
    assert list(refusal.value.choice.options) == ["a.pkl", "b.pkl", "none"]


def test_a_lone_file_beside_several_agents_is_a_choice(tmp_path):
    agent = alone(PPO, tmp_path)
    shutil.copy(SAC.agent, tmp_path / "other.zip")
    shutil.copy(OTHERS, tmp_path)
    with pytest.raises(ChoiceNeeded):
        studio.open(agent).policy().agent()


def test_an_agent_that_trained_without_one_ignores_the_file_beside_it(tmp_path):
    found = case("sb2.9-ppo-discrete").copy_to(tmp_path)
    shutil.copy(OTHERS, found.folder / "vecnormalize.pkl")
    assert acts_as_recorded(found.policy(), found)
    assert "the agent trained without" in found.policy().assumptions[0]


def test_an_off_policy_agent_that_shows_nothing_says_so():
    assert "does not show whether it trained behind one" in case("sb2.9-td3-box").policy().assumptions[0]


def test_each_of_the_callbacks_agents_gets_the_file_of_its_own_step():
    for steps in (6144, 12288):
        [stats] = studio.open(RUN / f"rl_model_{steps}_steps.zip").stored().filters[None].stats
        assert stats.count == steps + 2  # and the first observation of both environments


def test_a_periodic_agent_does_not_take_another_steps_file(tmp_path):
    agent = shutil.copy(RUN / "rl_model_6144_steps.zip", tmp_path)
    shutil.copy(RUN / "rl_model_vecnormalize_12288_steps.pkl", tmp_path)
    with pytest.raises(ChoiceNeeded):
        studio.open(agent).policy().agent()


def test_a_damaged_file_is_a_choice_and_is_named(tmp_path):
    found = SAC.copy_to(tmp_path)
    file = found.folder / "statistics.pkl"
    file.write_bytes(file.read_bytes()[:400])
    with pytest.raises(ChoiceNeeded, match=r"statistics\.pkl cannot be used"):
        found.policy().agent()


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (RUN / "CartPole-v1/vecnormalize.pkl", "its statistics are for Box"),
        (RUN / "returns.json", ""),
        ("none.pkl", ""),
    ],
)
def test_a_given_file_that_does_not_fit_is_refused(file, cause):
    with pytest.raises(WrongAnswer, match=cause or "VecNormalize"):
        PPO.policy(normalizer=file)


def test_opening_the_statistics_says_what_to_open():
    with pytest.raises(StudioError, match="the statistics of a VecNormalize, and not an agent"):
        studio.open(PPO.folder / "statistics.pkl")


def test_a_frame_stack_shows_in_the_normalizers_size(tmp_path):
    found = case("sb2.9-ppo-zoo-stack")
    agent = alone(found, tmp_path)
    shutil.copy(found.folder / "Pendulum-v1/vecnormalize.pkl", tmp_path)
    policy = studio.open(agent).policy(assume={"time_limit": "200"})
    assert acts_as_recorded(policy, found)
    assert [wrapper.name for wrapper in policy.provenance.wrappers.held] == ["TimeFeatureWrapper", "VecFrameStack"]


def test_an_agent_that_lacks_its_last_observations_still_finds_a_lone_file(tmp_path):
    found = PPO.copy_to(tmp_path)
    edit_zip(found.agent, lambda _, data: (data.pop("_last_obs"), data.pop("_last_original_obs")))
    assert acts_as_recorded(found.policy(), PPO)
    assert "nothing proves the pair" in found.policy().assumptions[0]
