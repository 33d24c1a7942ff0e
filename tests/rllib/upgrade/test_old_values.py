"""Values that an old release saved, against the checks of today's Ray."""

import shutil

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.rllib.releases.tables import installed_release, release_names, releases_near
from rlmodel_studio.rllib.upgrade.config_source import config_source
from rlmodel_studio.rllib.upgrade.options import Options
from rlmodel_studio.rllib.upgrade.plan import ALGORITHMS
from rlmodel_studio.rllib.upgrade.report import UpgradeReport
from rlmodel_studio.rllib.upgrade.settings import NewConfig
from tests.rllib.upgrade.upgrading import HERE

pytestmark = pytest.mark.slow


def validated(algorithm, release, changes=None, local=False):
    """Today's config for that release's defaults with these changes, once Ray has accepted it."""
    then, today = releases_near(release)[0], releases_near(installed_release())[0]
    saved = then.algorithm(algorithm).defaults | (changes or {})
    settings = NewConfig(algorithm, today, then, UpgradeReport(algorithm, release, "", 0, 0), Options(local=local))
    settings.carry(saved, is_old_stack=not saved.get("enable_env_runner_and_connector_v2"), multi_agent=False)
    settings.apply_options()
    values = {key: value for key, value in settings.values.items() if value != settings.today.defaults.get(key)}
    namespace = {"__name__": "config"}
    exec(config_source(algorithm, today.name, values | {"env": "CartPole-v1", "_is_online": True}, [], 0), namespace)
    namespace["config"].validate()
    return namespace["config"]


@pytest.mark.parametrize("release", release_names())
def test_the_defaults_of_every_release_are_accepted(release):
    for algorithm in set(ALGORITHMS) & set(releases_near(release)[0].algorithm_names):
        assert validated(algorithm, release).algo_class.__name__ == algorithm


@pytest.mark.parametrize(
    ("algorithm", "release", "key", "old", "new"),
    [
        ("PPO", "2.40", "gym_env_vectorize_mode", "SYNC", "sync"),
        ("PPO", "2.48", "gym_env_vectorize_mode", "ASYNC", "async"),
        ("APPO", "2.9", "learner_queue_size", 32, 16),
        ("PPO", "1.13", "evaluation_parallel_to_training", True, False),
    ],
)
def test_a_value_that_is_now_rejected_is_replaced(algorithm, release, key, old, new):
    assert getattr(validated(algorithm, release, {key: old}), key) == new


def test_an_evaluation_that_lasted_as_long_as_training_gets_a_length_on_one_machine():
    parallel = {"evaluation_parallel_to_training": True, "evaluation_num_env_runners": 2, "evaluation_interval": 1}
    parallel |= {"evaluation_duration": "auto", "evaluation_duration_unit": "timesteps"}
    assert validated("PPO", "2.40", parallel).evaluation_duration == "auto"
    local = validated("PPO", "2.40", parallel, local=True)
    assert (local.evaluation_duration, local.evaluation_duration_unit) == (10, "episodes")


def test_the_count_of_steps_goes_on_and_a_second_upgrade_asks_for_nothing(tmp_path):
    shutil.unpack_archive(HERE / "samples/ray2.48-remote-runner.tar.gz", tmp_path, filter="data")
    first = studio.upgrade(tmp_path / "checkpoint", tmp_path / "new", local=True)
    assert first.timesteps == studio.open(tmp_path / "new").timesteps == 384  # as Ray 2.48 reported it
    assert studio.upgrade(tmp_path / "new", None).needs == first.needs


def test_a_checkpoint_of_ray_2_42_needs_no_setting(tmp_path):
    shutil.unpack_archive(HERE / "samples/ray2.42-vectorize-mode.tar.gz", tmp_path, filter="data")
    studio.upgrade(tmp_path / "checkpoint", tmp_path / "new", local=True)
    episode, agent = np.load(tmp_path / "expected/default_policy.npz"), studio.open(tmp_path / "new").policy().agent()
    np.testing.assert_allclose([agent.act(obs) for obs in episode["obs"]], episode["action"], atol=1e-4)
