"""Steps before and after a policy, and a blueprint that knows nothing of RLlib."""

from dataclasses import dataclass

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import dense
from rlmodel_studio.policy.actions import ActionHead
from rlmodel_studio.policy.blueprint import Blueprint, Heads, TraceOptions
from rlmodel_studio.policy.build import build
from rlmodel_studio.policy.filters import FilterState, Normalize, RunningStats
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.provenance import Provenance
from rlmodel_studio.spaces.model import Box, Space
from tests.cases import ALL, TOLERANCE


def normalize(mean, deviation):
    stats = RunningStats(2, np.asarray(mean, float), np.square(np.asarray(deviation, float)))
    return Normalize(FilterState((stats,)), epsilon=0.0, keeps_dtype=False)


@dataclass(frozen=True)
class Doubled:
    space: Space

    def apply(self, action):
        return {name: x * 2.0 for name, x in action.items()}


@dataclass(frozen=True, kw_only=True)
class Linear(Blueprint):
    def body(self, seen, past, names):
        return Heads(dense(seen.array("the layer").cast(), Label("out", "out"), 2))


def linear_policy(space, kernel):
    blueprint = Linear(observation_space=space, steps=(), action_space=Box.unbounded((2,)), head=ActionHead("direct"))
    return Policy(
        id="linear",
        blueprint=blueprint,
        network=build(blueprint, TraceOptions())[0],
        weights={"out/kernel": np.float32(kernel), "out/bias": np.zeros(2, np.float32)},
        bindings=(),
        provenance=Provenance(source="a test", release=None, algorithm=None),
    )


def test_a_policy_of_no_framework_acts_and_exports(tmp_path):
    policy = linear_policy(Box.unbounded((2,)), [[1, 2], [3, 4]])
    np.testing.assert_allclose(policy.agent().act([1.0, 10.0]), [31, 42])
    assert studio.export(policy, tmp_path / "out", "onnx").largest_error <= TOLERANCE


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32])
def test_a_filter_keeps_every_digit_of_a_large_integer(dtype):
    space, mean = Box.between(0, 2**31 - 1, (2,), dtype), [2**30 + 0.25, 7]
    policy = linear_policy(Box.unbounded((2,)), np.eye(2)).with_step_before(normalize(mean, [0.5, 1]), space)
    np.testing.assert_allclose(policy.agent().act(np.array([2**30 + 3, 9], dtype)), [5.5, 2])


def continuous_with_memory():
    def fits(found):
        about = found.about_policy
        is_boxes = about["action_space"].startswith("Box") and about["observation_space"].startswith("Box")
        return is_boxes and not found.facts["needs_code"] and "lstm" in found.folder.name

    return next(filter(fits, ALL))


def test_steps_on_both_sides_go_into_the_export(tmp_path):
    found = continuous_with_memory()
    policy, episode = found.policy(), found.episode
    shape = policy.observation_space.shape
    raw_space, wide = Box.unbounded(shape), Box.unbounded(policy.action_space.shape)
    wrapped = policy.with_step_before(normalize(np.full(shape, 3), np.full(shape, 0.5)), raw_space)
    wrapped = wrapped.with_step_after(Doubled(wide))
    assert (wrapped.observation_space, wrapped.action_space) == (raw_space, wide)

    # RLlib's own episode, as an environment behind those two steps would have given and taken it.
    outer = episode | {"obs": np.float32(episode["obs"] * 0.5 + 3), "action": episode["action"] * 2}
    np.savez(tmp_path / "outer.npz", **outer)
    studio.export(wrapped, tmp_path / "out", "numpy")
    assert studio.verify(tmp_path / "out", tmp_path / "outer.npz").largest_error <= TOLERANCE
    with pytest.raises(studio.VerificationError):
        studio.verify(tmp_path / "out", found.episode_file)
