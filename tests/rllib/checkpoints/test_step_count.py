"""The count of steps in the metrics logger's state, in each of its forms."""

import shutil
from pathlib import Path

import pytest

from rlmodel_studio.files.addresses import open_source
from rlmodel_studio.files.data import read_data
from rlmodel_studio.rllib.checkpoints.step_count import step_count
from tests.cases import case

REMOTE_RUNNER = Path(__file__).parents[1] / "upgrade/samples/ray2.48-remote-runner.tar.gz"


def count_in(checkpoint):
    return step_count(read_data(open_source(next(checkpoint.glob("algorithm_state.*")))))


# Each PPO trained for one iteration on a batch of 128; each DQN for one of at least 48 steps.
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("ray2.20-ppo-torch-cnn", 128),
        ("ray2.30-ppo-torch-head-free-log-std", 128),
        ("ray2.34-ppo-torch-filter-then-flatten", 128),
        ("ray2.38-dqn-torch-distributional", 48),  # its EnvRunners' entry says 1,176
        ("ray2.48-dqn-torch-distributional", 48),  # its replay buffer's entry says 200
        ("ray2.61-ppo-torch-msgpack", 128),
        ("ray2.61-ppo-torch-no-local-runner", 128),
        ("ray2.61-cql-torch-box", None),  # only its evaluation took steps
        ("ray2.9-ppo-torch-cartpole-trained", None),  # the old stack has no metrics logger
    ],
)
def test_it_is_the_count_of_the_training(name, steps):
    assert count_in(case(name).checkpoint) == steps


def test_it_is_there_where_the_local_env_runner_counted_none(tmp_path):
    shutil.unpack_archive(REMOTE_RUNNER, tmp_path, filter="data")
    assert count_in(tmp_path / "checkpoint") == 384  # as Ray 2.48 reported it


@pytest.mark.parametrize("stats", [None, {}, {"values": []}, {"values": ["3"]}, {"lifetime_sum": float("nan")}])
def test_what_is_no_count_is_not_given_as_one(stats):
    assert step_count({"metrics_logger": {"stats": {"num_env_steps_sampled_lifetime": stats}}}) is None
