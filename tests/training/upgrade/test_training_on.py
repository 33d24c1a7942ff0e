"""One real Ray, in which upgraded checkpoints train on."""

import numpy as np

from rlmodel_studio.training.upgrade.options import UserFile
from tests.cases import case
from tests.training.upgrade.upgrading import HERE, in_child, planned, write_all

USER_CODE = """
import gymnasium
import numpy as np


def env(config):
    class Drift(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(-np.inf, np.inf, {shape}, np.float32)
        action_space = gymnasium.spaces.Box(np.float32([-2, 0]), np.float32([3, 0.5]))

        def reset(self, *, seed=None, options=None):
            self.time, self.random = 0, np.random.default_rng(0)
            return self.draw(), {{}}

        def draw(self):
            return self.random.normal({mean}, {deviation}).astype(np.float32)

        def step(self, action):
            self.time += 1
            return self.draw(), float(action[0]), self.time == 10, False, {{}}

    return Drift()
"""
FILTERED = "ray1.4-ppo-tf-filter"


def test_upgrades_train_on_alone_and_under_tune(tmp_path):
    stats = case(FILTERED).stored().filter.stats[0]
    text = USER_CODE.format(
        shape=stats.mean.shape,
        mean=stats.mean.tolist(),
        deviation=stats.deviation.tolist(),
    )
    (file := tmp_path / "mine.py").write_text(text)
    plans = {
        "cartpole": planned("ray2.9-ppo-torch-cartpole-trained"),
        "team": planned("ray2.34-ppo-torch-multi-agent"),
        "appo": planned("ray2.61-appo-torch-cartpole", model={"fcnet_activation": "leaky_relu"}, local=True),
        # torch has no activation with TensorFlow's slope, so a module file and the user's own reach a remote worker.
        "under_tune": planned(
            FILTERED, model={"fcnet_activation": "leaky_relu"}, settings={"num_workers": 1}, code=UserFile.read(file)
        ),
    }
    assert write_all(plans, tmp_path) == {}
    answers = in_child(["-P", str(HERE / "on_a_cluster.py")], list(plans), tmp_path, {})
    print(answers)

    # It was saved at iteration 19 and step 38,000, after 1,216 updates, with a mean return of 476.7.
    cartpole = answers["cartpole"]
    assert min(cartpole["upgraded"], cartpole["trained"]) >= 450
    assert (cartpole["iteration"], cartpole["steps"]) == (22, 44_000)
    assert cartpole["adam_steps"] >= 1216 + 3 * 64

    assert answers["team"] == {"moved": {"pilot": True, "scout": True}, "iteration": 2}

    assert answers["appo"]

    tuned = answers["under_tune"]
    assert (tuned["iterations"], tuned["module"]) == ((2, 1), "Upgraded")
    assert tuned["steps"] > plans["under_tune"].report.timesteps
    count, mean, deviation = tuned["filter"]
    assert count > stats.count  # merged with a remote EnvRunner's, and not pulled away by that
    assert (np.abs(mean - stats.mean) < 0.5 * stats.deviation).all()
    np.testing.assert_allclose(deviation, stats.deviation, rtol=0.4)
