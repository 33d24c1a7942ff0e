"""Real Tune runs on one private Ray. What the runners did is read from their samples, not from their weights."""

import shutil
import subprocess
import sys
import threading
from unittest import mock

import numpy as np
import pytest
import ray
import torch
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune.trainable import trainable

import rlmodel_studio as studio
from rlmodel_studio.jobs.embedded import private_ray
from rlmodel_studio.rllib.pretrained.hooks import PROOF, attach, proving_hooks
from rlmodel_studio.rllib.pretrained.warm_start import add_weights
from rlmodel_studio.rllib.sweep import tuning
from rlmodel_studio.rllib.sweep.client import Search
from rlmodel_studio.rllib.sweep.messages import Request, Weights
from rlmodel_studio.transfer.mapping import Choices
from rlmodel_studio.workflows.import_weights import read_source
from tests.cases import case
from tests.transfer.helpers import CURRENT, MLP

pytestmark = [pytest.mark.ray, pytest.mark.filterwarnings("ignore")]

FILE = CURRENT / "torch-mlp" / "state_dict.pt"
STATE = torch.load(FILE)
FIRST, SECOND, HEAD = (
    "encoder.actor_encoder.net.mlp.0.weight",
    "encoder.actor_encoder.net.mlp.2.weight",
    "pi.net.mlp.0.weight",
)


@pytest.fixture(scope="module")
def own_ray(tmp_path_factory):
    # An Algorithm that is built outside Tune makes itself a folder, by default in ~/ray_results.
    logs = mock.patch.object(trainable, "DEFAULT_STORAGE_PATH", str(tmp_path_factory.mktemp("logs")))
    with private_ray(num_cpus=4), logs:
        yield


def small(config=None):
    config = (config or PPOConfig()).environment("CartPole-v1").env_runners(num_env_runners=0)
    if isinstance(config, PPOConfig):
        config.training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=2)
    return config.rl_module(model_config={"fcnet_hiddens": [32, 32]})


def old_stack():
    config = PPOConfig().api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    config.training(train_batch_size=64, minibatch_size=32, num_epochs=2, lr=0.01, model={"fcnet_hiddens": [32, 32]})
    return config.environment("CartPole-v1").env_runners(num_env_runners=0)


def source_logits(observations):
    x = torch.as_tensor(observations)
    for layer in ("backbone.0", "backbone.2"):
        x = torch.tanh(torch.nn.functional.linear(x, STATE[f"{layer}.weight"], STATE[f"{layer}.bias"]))
    return torch.nn.functional.linear(x, STATE["action_head.weight"], STATE["action_head.bias"]).numpy()


def recorded(config, folder):
    """Each runner's first sample is saved, with whether its process has loaded the studio."""
    place = str(folder)

    def save_first(*, env_runner, samples, **_):
        if not hasattr(env_runner, "saved"):
            env_runner.saved, episode = True, samples[0]
            np.savez(
                f"{place}/lr{env_runner.config.lr}-{env_runner.config.in_evaluation}-{env_runner.worker_index}.npz",
                observations=np.array(episode.get_observations())[:-1],
                logits=np.array(episode.get_extra_model_outputs("action_dist_inputs")),
                has_studio="rlmodel_studio" in sys.modules,
            )

    return config.callbacks(on_sample_end=save_first)


def search(config, folder, **arguments):
    analysis = tune.run(
        "PPO",
        config=config,
        stop={"iterations_since_restore": 1},
        storage_path=str(folder),
        checkpoint_at_end=True,
        verbose=0,
        **arguments,
    )
    return {trial.config["lr"]: trial.checkpoint.path for trial in analysis.trials}


@pytest.mark.parametrize("with_the_line", [True, False])
def test_every_runners_first_sample_comes_from_the_files_weights(with_the_line, own_ray, tmp_path):
    config = small().env_runners(num_env_runners=1).training(lr=tune.grid_search([0.0, 0.01]))
    config.evaluation(evaluation_interval=1, evaluation_duration=1)
    if with_the_line:
        file = shutil.copy(FILE, tmp_path)
        studio.warm_start(config, file)
        (tmp_path / FILE.name).unlink()
    search(recorded(config, tmp_path), tmp_path)

    # Evaluation follows the first update, so only at learning rate 0 does it still have the file's weights.
    for runner in ("lr0.0-False-1", "lr0.01-False-1", "lr0.0-True-0"):
        sample = np.load(tmp_path / f"{runner}.npz")
        assert np.allclose(sample["logits"], source_logits(sample["observations"]), atol=1e-4) == with_the_line
        assert not sample["has_studio"]


def test_a_search_from_a_checkpoints_copy_trains_each_trial_at_its_own_rate(own_ray, tmp_path):
    copy = studio.import_weights(
        CURRENT / "keras-backbone" / "backbone.weights.h5",
        case("ray2.61-ppo-torch-cartpole-trained").checkpoint,
        tmp_path / "copy",
    )
    given = studio.open(copy).stored().tensors
    assert given[FIRST].sum() == pytest.approx(-1.9646895)
    ends = search(small().training(lr=tune.grid_search([0.0, 1e-5])), tmp_path, restore=str(copy))
    kept, moved = (np.abs(studio.open(ends[lr]).stored().tensors[FIRST] - given[FIRST]).max() for lr in (0.0, 1e-5))
    print(f"Ray {ray.__version__}: learning rate 0 moved the weights by {kept}, 1e-5 by {moved}")
    assert kept == 0
    assert 1e-5 < moved < 1e-4  # four steps; the checkpoint was trained at 0.003


def test_frozen_layers_stay_and_a_resumed_trial_keeps_its_own_weights(own_ray, tmp_path):
    config = studio.warm_start(small().training(lr=0.01), FILE, freeze="backbone.0")
    algorithm = config.build_algo()
    algorithm.learner_group.foreach_learner(lambda one: one.get_optimizer().param_groups[0].update(weight_decay=0.1))
    algorithm.train()
    trained = algorithm.learner_group.get_weights()["default_policy"]
    np.testing.assert_array_equal(trained[FIRST], STATE["backbone.0.weight"])
    assert not np.array_equal(trained[SECOND], STATE["backbone.2.weight"])
    saved = algorithm.save(str(tmp_path))
    algorithm.stop()

    resumed = config.env_runners(num_env_runners=1).build_algo()
    resumed.restore(saved)
    for state in resumed.env_runner_group.foreach_env_runner(lambda runner: runner.module.get_state()):
        np.testing.assert_array_equal(state[HEAD], trained[HEAD])
    resumed.train()
    np.testing.assert_array_equal(resumed.learner_group.get_weights()["default_policy"][FIRST], trained[FIRST])
    resumed.stop()


def test_target_networks_get_the_weights(own_ray):
    algorithm = studio.warm_start(small(DQNConfig()), FILE, backbone=True).build_algo()
    state = algorithm.learner_group.get_weights()["default_policy"]
    algorithm.stop()
    for name in ("encoder", "_target_encoder"):
        np.testing.assert_array_equal(state[f"{name}.net.mlp.2.weight"], STATE["backbone.2.weight"])


def test_the_old_stack_keeps_its_callbacks_and_freezes(own_ray):
    class Own(PPOConfig().callbacks_class):
        def on_algorithm_init(self, *, algorithm, **_):
            algorithm.was_called = True

    algorithm = studio.warm_start(old_stack().callbacks(Own), FILE, freeze="backbone").build_algo()
    observation = np.full(4, 0.1, np.float32)
    logits = algorithm.compute_single_action(observation, full_fetch=True)[2]["action_dist_inputs"]
    np.testing.assert_allclose(logits, source_logits(observation), atol=1e-5)
    algorithm.train()
    weights = algorithm.get_policy().get_weights()
    algorithm.stop()
    assert algorithm.was_called
    np.testing.assert_array_equal(weights["_hidden_layers.1._model.0.weight"], STATE["backbone.2.weight"])
    assert not np.array_equal(weights["_logits._model.0.weight"], STATE["action_head.weight"])


def test_each_network_of_a_search_gets_its_own_mapping(own_ray):
    model = {"fcnet_hiddens": [32, 32], "vf_share_layers": tune.choice([True, False])}
    config = studio.warm_start(small().rl_module(model_config=model), FILE)
    for shared, name in ((True, "encoder.encoder.net.mlp.0.weight"), (False, FIRST)):
        algorithm = config.copy().rl_module(model_config=model | {"vf_share_layers": shared}).build_algo()
        np.testing.assert_array_equal(algorithm.get_module().get_state()[name], STATE["backbone.0.weight"])
        algorithm.stop()
    with pytest.raises(ValueError, match="do not fit the network"):
        config.rl_module(model_config={"fcnet_hiddens": [8]}).build_algo()


def test_one_policy_of_several(own_ray):
    from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole

    config = small().environment(MultiAgentCartPole, env_config={"num_agents": 2})
    config.multi_agent(policies={"a", "b"}, policy_mapping_fn=lambda agent, *_, **__: "ab"[agent])
    with pytest.raises(studio.StudioError, match="several policies"):
        studio.warm_start(config, FILE)
    algorithm = studio.warm_start(config, FILE, policy="b").build_algo()
    loaded = [
        np.array_equal(algorithm.get_module(name).get_state()[FIRST], STATE["backbone.0.weight"]) for name in "ab"
    ]
    algorithm.stop()
    assert loaded == [False, True]


def test_the_callbacks_load_where_the_studio_cannot_be_imported():
    config = studio.warm_start(small(), MLP)
    script = "import pickle, sys; sys.modules['rlmodel_studio'] = None; print(len(pickle.load(sys.stdin.buffer)))"
    hooks = ray.cloudpickle.dumps(config.callbacks_on_algorithm_init + config.callbacks_on_checkpoint_loaded)
    assert subprocess.check_output([sys.executable, "-c", script], input=hooks).strip() == b"2"


def test_faults_show_at_the_line():
    with pytest.raises(studio.StudioError, match="none of its layers"):
        studio.warm_start(small().rl_module(model_config={"fcnet_hiddens": [8]}), FILE)
    with pytest.raises(studio.StudioError, match="not an AlgorithmConfig"):
        studio.warm_start({"env": "CartPole-v1"}, FILE)


@pytest.mark.parametrize(
    ("arguments", "out", "cause"),
    [
        ("config={}", "new", "names no environment"),
        ("config={'env': 'CartPole-v1'}, restore='saved'", "new", "would replace the pretrained"),
        ("config={'env': 'CartPole-v1', '_model_config': {'fcnet_hiddens': [32]}}", "train.py/new", "cannot be made"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_ray_starts(arguments, out, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (script := tmp_path / "train.py").write_text(f"from ray import tune\ntune.run('PPO', {arguments})")
    weights = Weights(str(FILE), net=read_source(FILE))
    with pytest.raises(studio.StudioError, match=cause):
        tuning.search(
            Request(script, str(tmp_path / out), weights), tmp_path, pytest.fail, threading.Event(), pytest.fail
        )


def test_the_proof_catches_a_load_that_only_rllibs_next_sync_would_mend(own_ray):
    config = small().training(lr=0.0)
    start = add_weights(config.copy(), read_source(FILE), Choices(), (), None)
    state = {"learner": {"rl_module": {"default_policy": start.plans[0]["tensors"]}}}
    config.callbacks(on_algorithm_init=lambda algorithm, **_: algorithm.learner_group.set_state(state))
    attach(config, proving_hooks(start.policy_id, start.plans))
    algorithm = config.build_algo()
    rows = algorithm.train()[PROOF]
    np.testing.assert_array_equal(algorithm.get_module().get_state()[FIRST], STATE["backbone.0.weight"])
    algorithm.stop()
    assert rows == [("learner 0", "before any update", 6, 0), ("env runner 0", "inside its first sample", 6, 6)]


def test_a_sweep_runs_on_a_cluster_and_reports_a_trial_that_fails(own_ray, tmp_path):
    (tmp_path / "search.json").write_text('{"run": "PPO", "env": "NoSuchEnv-v0", "config": {"num_env_runners": 0}}')
    request = Request(tmp_path / "search.json", str(tmp_path / "out"), address=ray.get_runtime_context().gcs_address)
    jobs = len(ray._private.state.jobs())
    (trial,) = Search(request).run(lambda _: None).trials
    assert (trial.status, "NoSuchEnv" in trial.error) == ("failed", True)
    assert len(ray._private.state.jobs()) == jobs + 1
