"""Every agent of the corpus against what its own release's `predict` gave, in the studio and in every format."""

import subprocess
import sys

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.exports.targets.table import TARGETS
from rlmodel_studio.spaces.structure import named_leaves, nest
from tests.conformance import first_mismatch, replay
from tests.exports.helpers import agent_of, export, manifest_of
from tests.sb3.cases import ALL, BUILT_IN, case

ALGORITHMS = "PPO A2C TRPO ARS SAC TQC TD3 DDPG DQN QRDQN RecurrentPPO MaskablePPO"
# Together they have every step that RLlib's corpus does not.
SAMPLE = [case(f"sb2.9-{name}") for name in ("ppo-zoo-stack", "maskableppo-dict", "recurrentppo-two-layers")]


def test_the_corpus_has_every_algorithm_and_four_releases():
    assert {found.facts["algorithm"] for found in BUILT_IN} == set(ALGORITHMS.split())
    assert len({found.facts["release"] for found in BUILT_IN}) == 4


@pytest.mark.parametrize("found", ALL, ids=str)
def test_the_release_and_the_algorithm_are_told(found):
    checkpoint = studio.open(found.agent)
    assert (checkpoint.library, checkpoint.release) == ("Stable-Baselines3", found.facts["release"])
    assert checkpoint.algorithm.replace("-", "") == found.facts["algorithm"]


@pytest.mark.parametrize("found", BUILT_IN, ids=str)
def test_the_network_gives_predicts_answers(found):
    run = found.policy().run(False, None)
    specs = {name: {"dtype": port.dtype} for name, port in run.network.inputs.items()}
    assert replay(run, specs, run.network.initial_state, found.episode, [0, 1, 3]) is None


@pytest.mark.slow
@pytest.mark.parametrize(("form", "found"), list(zip(("onnx", "numpy", "c"), SAMPLE, strict=True)), ids=str)
def test_an_export_gives_predicts_answers(tmp_path, form, found):
    assert first_mismatch(export(found.policy(), tmp_path, form), form, found.episode) is None


@pytest.mark.thorough
@pytest.mark.parametrize("found", BUILT_IN, ids=str)
@pytest.mark.parametrize("form", FORMATS)
def test_every_export_gives_predicts_answers(tmp_path, form, found):
    assert first_mismatch(export(found.policy(), tmp_path, form), form, found.episode) is None


def test_the_manifest_names_the_library_and_the_mask(tmp_path):
    manifest = manifest_of(export(case("sb2.9-maskableppo-discrete").policy(), tmp_path, "numpy"))
    source = manifest["source"]
    assert (source["library"], source["release"][:3], source["ray"]) == ("Stable-Baselines3", "2.9", None)
    assert list(manifest["inputs"]) == ["obs", "action_mask"]


def test_a_masked_agent_samples_only_allowed_actions():
    agent = case("sb2.9-maskableppo-discrete").policy().agent(sample=True, seed=0)
    seen = {"obs": np.zeros(5, np.float32), "action_mask": [True, False, False, True]}
    assert {agent.act(seen) for _ in range(200)} == {0, 3}


@pytest.mark.parametrize("name", ["ars-discrete", "ars-box", "td3-box", "dqn-dense"])
def test_an_agent_without_a_distribution_does_not_sample(name):
    with pytest.raises(studio.StudioError, match="no action distribution to sample from"):
        case(f"sb2.9-{name}").policy().agent(sample=True)


def test_reading_imports_neither_torch_nor_stable_baselines():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'stable_baselines3', 'gymnasium', 'cloudpickle']));"
        "import rlmodel_studio as studio; print(studio.open(sys.argv[1]).policy().algorithm)"
    )
    agent = case("sb1.0-ppo-box-normalized").agent
    assert subprocess.check_output([sys.executable, "-c", script, agent], text=True) == "PPO\n"


def plays_as_recorded(agent, found, policy):
    episode, inputs = found.episode, named_leaves("obs", policy.observation_space)
    for time in range(len(episode["action"])):
        seen = nest(policy.observation_space, {leaf.path: episode[leaf.name][time] for leaf in inputs})
        np.testing.assert_allclose(agent.act(seen), episode["action"][time], 1e-4, 1e-4)


@pytest.mark.slow
def test_the_exports_own_agent_takes_the_mask(tmp_path):
    found = case("sb2.9-maskableppo-dict")
    plays_as_recorded(agent_of(export(found.policy(), tmp_path, "numpy")), found, found.policy())


@pytest.mark.thorough
@pytest.mark.parametrize("found", [found for found in BUILT_IN if str(found).startswith("sb2.9")], ids=str)
@pytest.mark.parametrize("target", TARGETS)
def test_every_target_gives_predicts_actions(tmp_path, target, found):
    policy = found.policy()
    is_beyond_engines = target in ("unity", "godot") and "bits" in str(found)
    if is_beyond_engines or (target == "godot" and policy.network.initial_state):
        with pytest.raises(studio.StudioError, match=r"is MultiBinary|it has memory"):
            export(policy, tmp_path, "savedmodel", target=target)
    else:
        plays_as_recorded(agent_of(export(policy, tmp_path, "savedmodel", target=target)), found, policy)
