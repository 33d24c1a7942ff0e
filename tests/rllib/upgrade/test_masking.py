"""The action-masking module among Ray's examples."""

from unittest import mock

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.errors import VerificationError
from rlmodel_studio.rllib.upgrade import carried
from rlmodel_studio.rllib.upgrade.default_module import Differs
from rlmodel_studio.rllib.upgrade.job import run_upgrade
from rlmodel_studio.rllib.upgrade.options import Options
from rlmodel_studio.rllib.upgrade.plan import plan_upgrade
from tests.cases import CORPUS, TOLERANCE, Case, observations
from tests.rllib.upgrade.test_corpus import gym_space
from tests.rllib.upgrade.upgrading import HERE, in_child, write_all
from tests.rllib.upgraded.reopening import differing, reopened

pytestmark = pytest.mark.slow

MASKING = Case(CORPUS.parent / "rllib/custom_models/cases/ray2.61-ppo-torch-example-masking")


def masking_plan():
    checkpoint = studio.open(MASKING.checkpoint)
    return plan_upgrade(checkpoint, {"default_policy": checkpoint.policy()}, Options(local=True))


def test_it_stays_rays_own_module_or_is_written_out_and_either_acts_as_before_and_trains(tmp_path):
    plans = {"own": masking_plan()}
    with mock.patch.object(carried, "as_default_module", side_effect=Differs("its layers are other ones")):
        plans["written"] = masking_plan()
    assert "module_class=ActionMaskingTorchRLModule" in plans["own"].config
    assert "upgraded_module" in plans["written"].sources.keys() - plans["own"].sources.keys()
    assert write_all(plans, tmp_path) == {}

    spaces = plans["own"].policies["default_policy"].spaces
    steps = observations(MASKING, spaces[0])
    agents, scripts = {None: tuple(map(gym_space, spaces))}, {"default_policy": (None, steps, [0.0] * len(steps))}
    requests = {name: (tmp_path / name, agents, scripts) for name in plans}
    for answer in in_child(["-I", str(HERE / "stock_ray.py")], requests, tmp_path).values():
        assert not isinstance(answer, str), answer
        results, trains = answer[:2]
        assert trains
        for key in ("action", "action_dist_inputs", "value"):
            expected = MASKING.episode[key]
            given = np.reshape(results["default_policy"][key], expected.shape)
            np.testing.assert_allclose(given, expected, TOLERANCE, TOLERANCE)
    for name in plans:
        assert differing(reopened(tmp_path / name), MASKING.episode) == []


def test_masked_logits_do_not_hide_a_difference_in_the_others():
    plan = masking_plan()
    plan.policies["default_policy"].numbers.tensors["pi.net.mlp.2.bias"] += 0.5  # which changes no action
    with pytest.raises(VerificationError, match="action_dist_inputs"):
        run_upgrade(plan)
