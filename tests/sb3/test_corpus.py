"""Every agent of the corpus against what its own release's `predict` gave, in the studio and in every format."""

import subprocess
import sys

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.exports.formats import FORMATS
from tests.conformance import first_mismatch, replay
from tests.exports.helpers import export, manifest_of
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


def test_reading_imports_neither_torch_nor_stable_baselines():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'stable_baselines3', 'gymnasium', 'cloudpickle']));"
        "import rlmodel_studio as studio; print(studio.open(sys.argv[1]).policy().algorithm)"
    )
    agent = case("sb1.0-ppo-box-normalized").agent
    assert subprocess.check_output([sys.executable, "-c", script, agent], text=True) == "PPO\n"
