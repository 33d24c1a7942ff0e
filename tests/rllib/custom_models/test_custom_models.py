"""Custom models against what RLlib's own sampler gave for them (tests/corpus/writers/custom_*.py)."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.errors import StudioError, VerificationError
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.rllib.architectures.spec import Custom
from rlmodel_studio.rllib.custom_models.load import custom_policy
from tests.cases import case, observations
from tests.conformance import first_mismatch
from tests.exports.helpers import export
from tests.rllib.custom_models.helpers import EARLIER, TODAY, built, own_case, python_of

pytestmark = pytest.mark.slow

GRU = own_case("ray2.61-ppo-torch-gru")


def hold_to_rllib(found, policy, folder, formats):
    assert policy.parameters == found.about_policy["parameters"]
    agent, episode = policy.agent(), found.episode
    rewards = episode.get("prev_reward", np.zeros(12))
    actions = [agent.act(*step) for step in zip(observations(found, policy.observation_space), rewards, strict=True)]
    np.testing.assert_allclose(actions, episode["action"], atol=1e-4)
    for form in formats:
        out = export(policy, folder / form, form)
        assert first_mismatch(out, form, episode) is None, form
        verification = json.loads((out / "manifest.json").read_text())["verification"]
        assert verification["compared_with"].startswith("your own model (")


@pytest.mark.parametrize("found", TODAY, ids=str)
def test_a_custom_model_plays_and_exports_rllibs_answers(found, tmp_path):
    hold_to_rllib(found, built(found), tmp_path, ["savedmodel", "onnx", "numpy"])


@pytest.mark.thorough
@pytest.mark.parametrize("found", TODAY, ids=str)
def test_a_custom_model_gives_rllibs_answers_as_c_keras_and_a_torch_module(found, tmp_path):
    hold_to_rllib(found, built(found), tmp_path, ["c", "keras", "torch-module"])


@pytest.mark.old_ray
@pytest.mark.parametrize("found", EARLIER, ids=str)
def test_a_model_for_an_earlier_ray_is_built_under_that_ray(found, tmp_path):
    hold_to_rllib(found, built(found, python_of(found)), tmp_path, FORMATS)


def test_the_table_has_each_layer_once_with_the_shape_that_torch_gives():
    layers = {layer.name: layer for layer in built(own_case("ray2.61-ppo-torch-pixels")).layers}
    assert [name for name in layers if name.startswith("tower")] == [f"tower.{i}" for i in range(9)]
    shapes = [(6, 9, 7)] * 3 + [(6, 5, 4)] + [(4, 4, 3)] * 3 + [(4, 2, 2), (16,)]
    assert [layers[f"tower.{i}"].output_shape for i in range(9)] == shapes
    assert (layers["tower.4"].type, layers["tower.4"].parameters) == ("Conv2d", 4 * 3 * 2 * 2 + 4)
    assert layers["vf"].inputs == ("cat",) and set(layers["cat"].inputs) == {"tower.8", "tasks"}


def test_an_export_of_other_weights_fails_against_the_users_model(tmp_path):
    policy = built(GRU)
    other = replace(policy, weights=policy.weights | {"custom/vf/bias": policy.weights["custom/vf/bias"] + 0.01})
    with pytest.raises(VerificationError, match="value"):
        export(other, tmp_path, "onnx")


def test_export_options_work_and_say_what_they_were_compared_with(tmp_path):
    sampled = studio.export(built(GRU), tmp_path / "sampled", "onnx", sample=True)
    assert "NumPy run of the checkpoint, which itself matches your own model" in str(sampled)
    studio.export(built(GRU), tmp_path / "actor", "onnx", actor_only=True)
    again = studio.verify(tmp_path / "actor")
    assert "value" not in again.verification.outputs and "your own model (gru_module.py" in str(again)


def test_a_distribution_of_the_users_own_cannot_be_sampled():
    with pytest.raises(StudioError, match="in its own way"):
        built(own_case("ray2.61-ppo-torch-steering")).agent(sample=True)


def test_python_holds_a_built_in_policy_to_that_rllib(tmp_path):
    found = case("ray2.61-ppo-torch-lstm-prev-action")
    policy = studio.open(found.checkpoint).policy(python=sys.executable)
    assert not isinstance(policy.blueprint.architecture, Custom)
    assert "Matches your own RLlib (Ray " in str(studio.export(policy, tmp_path / "out", "onnx"))
    assert first_mismatch(tmp_path / "out", "onnx", found.episode) is None


def test_python_is_the_way_out_for_what_is_not_recognised(tmp_path, monkeypatch):
    found = case("ray2.61-ppo-torch-continuous-meanstd")
    monkeypatch.setattr("rlmodel_studio.rllib.resolve.new_models._FAMILIES", {})
    with pytest.raises(StudioError, match="argument python"):
        found.policy()
    policy = custom_policy(found.stored(), "here", UserCode.of(None, sys.executable))
    assert first_mismatch(export(policy, tmp_path, "onnx"), "onnx", found.episode) is None


@pytest.mark.old_ray
@pytest.mark.parametrize(
    "name",
    [
        "ray0.8-ppo-tf-pendulum-filter",
        "ray1.13-dqn-tf-dueling",
        "ray1.13-sac-torch-pendulum",
        "ray2.9-ppo-torch-tuple-action",
        "ray2.9-sac-torch-sizes-only",
        "ray2.20-ppo-torch-cartpole",
    ],
)
def test_python_holds_a_built_in_policy_to_an_earlier_rllib(name):
    found = case(name)
    policy = studio.open(found.checkpoint).policy(python=python_of(found))
    assert not isinstance(policy.blueprint.architecture, Custom)
    assert policy.reference.source == f"your own RLlib (Ray {found.facts['ray']})"
