import subprocess
import sys

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.spaces.model import Box
from rlmodel_studio.spaces.structure import leaves
from rlmodel_studio.spaces.text import parse_space
from tests.cases import ALL, CORPUS, case


@pytest.mark.slow
@pytest.mark.parametrize("case", ALL, ids=str)
def test_every_case_opens_with_the_facts_that_its_writer_recorded(case):
    checkpoint, facts = studio.open(case.checkpoint), case.facts
    stored = checkpoint.policies[case.policy_id]
    release = None if facts["ray"] < "0.7.7" else facts["ray"]  # the first to save it
    assert (checkpoint.release, checkpoint.algorithm) == (release, facts["algorithm"])
    assert (stored.stack, stored.framework) == (facts["stack"], facts["framework"])
    assert set(checkpoint.policies) == set(facts["policies"])
    assert stored.tensors
    assert checkpoint.kind != "algorithm" or (checkpoint.iteration >= 1 and "gamma" in checkpoint.config)
    for key in ("observation_space", "action_space"):
        if (space := getattr(stored, key)) is not None:
            printed = parse_space(case.about_policy[key])
            assert [(path, leaf.shape) for path, leaf in leaves(space)] == [
                (path, leaf.shape) for path, leaf in leaves(printed)
            ]
            if key == "action_space" and isinstance(printed, Box) and printed.bounds_known:
                np.testing.assert_allclose([space.low, space.high], [printed.low, printed.high], rtol=1e-6)


@pytest.mark.slow
def test_reading_the_whole_corpus_imports_no_framework():
    script = f"""
import pathlib, sys
import rlmodel_studio as studio
count = sum(len(studio.open(path).policies) for path in pathlib.Path({str(CORPUS)!r}).glob("*/checkpoint"))
print(count, [name for name in ("ray", "tensorflow", "torch", "gymnasium", "PySide6") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == f"{len(ALL)} []"


@pytest.mark.parametrize(
    ("name", "iteration"),
    [
        ("ray2.9-ppo-torch-cartpole-trained", 19),
        ("ray2.61-ppo-torch-cartpole-trained", 16),
        ("ray2.61-ppo-torch-from-tune", 6),
    ],
)
def test_the_iteration(name, iteration):
    assert studio.open(case(name).checkpoint).iteration == iteration


def test_filter_statistics_are_those_of_the_environment():
    """The writer's environment draws feature i from a normal of mean 3i - 4 and deviation 0.05 * 3^i."""
    [stats] = case("ray2.9-ppo-torch-policy-only").stored().filter.stats
    deviations = 0.05 * 3.0 ** np.arange(4)
    assert np.all(np.abs(stats.mean - (3.0 * np.arange(4) - 4)) < 0.3 * deviations)
    np.testing.assert_allclose(stats.deviation, deviations, rtol=0.2)


def test_a_policys_overrides_are_merged_over_the_algorithms_config():
    policies = studio.open(case("ray1.13-ppo-tf-multiagent-lstm").checkpoint).policies
    assert [policy.model_config["use_lstm"] for policy in policies.values()] == [True, False]
    assert policies["policy_agent"].model_config["max_seq_len"] == 10
