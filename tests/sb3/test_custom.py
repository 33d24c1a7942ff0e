"""Feature extractors of the user's own. The studio's Python has torch, and no Stable-Baselines3."""

import pytest

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.policy.refusals import CodeNeeded
from tests.conformance import first_mismatch
from tests.exports.helpers import export
from tests.sb3.cases import ALL, EXTRACTORS, case

CUSTOM = [found for found in ALL if found.facts["needs_code"]]
CNN = case("sb2.9-ppo-custom-cnn")
TRAINING = """
import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
import wandb

model = PPO("CnnPolicy", make_vec_env("Own-v0", n_envs=8), policy_kwargs={"features_extractor_class": SmallCnn})
model.learn(10**9)
"""


def edited(folder, old, new):
    assert old in EXTRACTORS.read_text()
    (folder / "train.py").write_text(EXTRACTORS.read_text().replace(old, new))
    return folder / "train.py"


@pytest.mark.parametrize("found", CUSTOM, ids=str)
def test_without_the_code_it_is_asked_for(found):
    with pytest.raises(CodeNeeded, match=r"your own (SmallCnn|GatedParts)"):
        found.policy()


@pytest.mark.slow
@pytest.mark.parametrize("found", [CNN, case("sb2.0-sac-custom-dict")], ids=str)
def test_a_whole_training_script_gives_predicts_answers(tmp_path, found):
    (tmp_path / "train.py").write_text(EXTRACTORS.read_text() + TRAINING)
    policy = found.policy(code=tmp_path / "train.py")
    assert first_mismatch(export(policy, tmp_path, "onnx"), "onnx", found.episode) is None


@pytest.mark.thorough
@pytest.mark.parametrize("found", CUSTOM, ids=str)
def test_every_export_gives_predicts_answers(tmp_path, found):
    policy = found.policy(code=EXTRACTORS)
    for form in FORMATS:
        assert first_mismatch(export(policy, tmp_path / form, form), form, found.episode) is None, form


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("channels, 4, 3", "channels, 5, 3", r"cnn\.0\.bias is \(5,\) in the code, and \(4,\) in the agent"),
        ("SmallCnn", "Renamed", "does not define the feature extractor SmallCnn"),
        ("self.cnn(observations))", "self.cnn(observations if observations.sum() > 0 else 0))", "reads a value"),
        ("self.cnn(observations))", "self.cnn(observations).erfinv())", "erfinv cannot be carried over"),
        ("self.cnn(observations))", "self.cnn(observations) / undefined)", "NameError while building the model"),
    ],
)
def test_code_that_cannot_be_used_gets_one_error(tmp_path, old, new, cause):
    with pytest.raises(StudioError, match=cause):
        CNN.policy(code=edited(tmp_path, old, new))
