"""An agent's weights in an RLlib policy: the target has to act as `predict` did."""

import json
import shutil
import warnings
from unittest import mock

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs.embedded import private_ray
from rlmodel_studio.transfer.carrying import values_of
from rlmodel_studio.transfer.mapping import Choices
from rlmodel_studio.workflows.import_weights import read_source
from tests.cases import case as rllib_case
from tests.sb3.cases import RUN, case

MOVED = case("sb2.9-ppo-as-rllibs")


@pytest.fixture(scope="module")
def own_ray(tmp_path_factory):
    from ray.tune.trainable import trainable

    logs = mock.patch.object(trainable, "DEFAULT_STORAGE_PATH", str(tmp_path_factory.mktemp("logs")))
    with private_ray(num_cpus=2), logs:
        yield


def outputs_on(policy, observations):
    return policy.run(False, None)({"obs": observations})


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("sb2.9-ppo-as-rllibs", "ray2.2-ppo-torch-filter"),
        ("sb2.9-sac-as-rllibs", "ray2.61-sac-torch-box"),
    ],
)
def test_a_checkpoint_with_its_weights_gives_predicts_answers(tmp_path, name, target):
    found = case(name)
    with pytest.warns(UserWarning) as said:
        copy = studio.import_weights(found.agent, rllib_case(target).checkpoint, tmp_path / "out")
    assert not [each for each in said if "not carried" in str(each.message) or "expect them raw" in str(each.message)]
    outputs = outputs_on(studio.open(copy).policy(), found.episode["obs"])
    np.testing.assert_allclose(outputs["action"], found.episode["action"], atol=1e-4)


def test_a_missing_normalizer_stops_the_import_until_it_is_given(tmp_path, capsys):
    agent, target = shutil.copy(MOVED.agent, tmp_path), rllib_case("ray2.2-ppo-torch-filter").checkpoint
    with pytest.raises(StudioError, match="whose file is missing"):
        read_source(agent)
    file = str(MOVED.folder / "statistics.pkl")
    assert main(["import-weights", agent, "--into", str(target), "--normalizer", file, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["layers_left"] == 0


def test_the_line_for_a_config_names_the_normalizer(tmp_path, capsys):
    config = tmp_path / "train.py"
    config.write_text(
        "from ray.rllib.algorithms.ppo import PPOConfig\n"
        "config = PPOConfig().environment('CartPole-v1').rl_module(model_config={'fcnet_hiddens': [16, 16]})\n"
    )
    file = str(RUN / "CartPole-v1/vecnormalize.pkl")
    command = ["import-weights", str(RUN), "--into", str(config), "--normalizer", file, "--out", str(tmp_path / "out")]
    assert main(command) == 0
    assert f"normalizer={file!r}" in capsys.readouterr().out


def test_sacs_q_networks_go_along_where_the_target_has_their_like():
    source = read_source(case("sb2.9-sac-as-rllibs").agent)
    alike, unlike = (read_source(rllib_case(f"ray2.61-sac-torch-{name}").checkpoint) for name in ("box", "pendulum"))
    rows = Choices().apply(source, alike).rows
    assert [rows[f"{q}._hidden_layers.0"].source for q in ("q_net", "twin_q_net")] == ["critic.qf0.0", "critic.qf1.0"]
    assert "Q networks are left out" in " ".join(Choices().apply(source, unlike).source.notes)


def test_a_value_of_normalised_rewards_returns_to_the_environments_scale():
    source = read_source(RUN)
    hidden = np.zeros(4)  # an upright pole, which earns 1 a step for ever: 100 at gamma 0.99
    for name in ("mlp_extractor.value_net.0", "mlp_extractor.value_net.2"):
        layer = values_of(source, source.blocks[name])
        hidden = np.tanh(hidden @ layer["kernel"] + layer["bias"])
    head = values_of(source, source.blocks["value_net"])
    assert 70 < (hidden @ head["kernel"] + head["bias"]).item() < 110


def test_gsde_becomes_a_plain_gaussian_of_about_its_deviation():
    found = case("sb2.9-a2c-sde")
    source, log_std = read_source(found.agent), found.episode["action_dist_inputs"][:, 2:]
    vector = values_of(source, source.blocks["log_std"])["vector"]
    assert (log_std.min(axis=0) < vector).all() and (vector < log_std.max(axis=0)).all()


def config_for(found, algorithm, **model):
    import gymnasium
    from ray.tune.registry import get_trainable_cls

    policy = found.policy()

    class Recorded(gymnasium.Env):
        def __init__(self, config=None):
            self.observation_space = gymnasium.spaces.Box(-20, 20, policy.observation_space.shape)
            self.action_space = gymnasium.spaces.Box(policy.action_space.low, policy.action_space.high)

        def reset(self, **_):
            return found.episode["obs"][0], {}

    config = get_trainable_cls(algorithm).get_default_config().environment(Recorded)
    return config.env_runners(num_env_runners=0).rl_module(model_config=model)


def module_with(config, found):
    """RLlib's own module, with the tensors that a trial would get."""
    from rlmodel_studio.rllib.pretrained.warm_start import add_weights

    [plan] = add_weights(config, read_source(found.agent), Choices(), [], None).plans
    env = config.env()
    spec = config.get_rl_module_spec(env=env, inference_only=False)
    spec.observation_space, spec.action_space = env.observation_space, env.action_space
    module = spec.build()
    module.set_state({name: x for name, x in plan["tensors"].items() if name in module.get_state()})
    return module


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("free_log_std", [False, True])
def test_rllibs_module_has_the_agents_gaussian_on_its_own_scale(free_log_std):
    import torch

    found = MOVED
    config = config_for(found, "PPO", fcnet_hiddens=[11, 7], free_log_std=free_log_std, vf_share_layers=False)
    module, batch = module_with(config, found), {"obs": torch.tensor(found.episode["obs"])}
    mean, log_std = np.split(module.forward_exploration(batch)["action_dist_inputs"].detach().numpy(), 2, axis=1)
    box = found.policy().action_space
    half, due = (box.high - box.low) / 2, found.episode["action_dist_inputs"]
    np.testing.assert_allclose(np.hstack([box.low + (mean + 1) * half, log_std + np.log(half)]), due, atol=1e-4)
    np.testing.assert_allclose(module.compute_values(batch).detach(), found.episode["value"], atol=1e-4)


def cartpole(way):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.connectors.env_to_module import MeanStdFilter

    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0).debugging(seed=0)
    config.training(train_batch_size=1000, minibatch_size=500, num_epochs=1, lr=0.0)
    if way == "old stack":
        config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
        return config.env_runners(observation_filter="MeanStdFilter").training(model={"fcnet_hiddens": [16, 16]})
    if way == "filter":
        config.env_runners(num_env_runners=1, env_to_module_connector=lambda *_, **__: MeanStdFilter())
    return config.rl_module(model_config={"fcnet_hiddens": [16, 16], "vf_share_layers": False})


@pytest.mark.ray
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "way", ["folded", *(pytest.param(way, marks=pytest.mark.thorough) for way in ("filter", "old stack"))]
)
def test_the_first_sample_of_an_rllib_run_has_the_agents_return(own_ray, way):
    config = cartpole(way)
    with warnings.catch_warnings(record=True, action="always") as said:
        studio.warm_start(config, RUN)
    assert any(("is folded" if way == "folded" else "starts from the statistics") in str(x.message) for x in said)
    algorithm = config.build_algo()
    returns = [algorithm.train()["env_runners"]["episode_return_mean"] for _ in range(1 if way == "folded" else 2)]
    statistics = None if way == "folded" else statistics_of(algorithm.env_runner)
    algorithm.stop()
    # `predict` earns 500 in each of its episodes, and an untrained policy about 22. RLlib samples its actions.
    assert json.loads((RUN / "returns.json").read_text()) == [500] * 5
    assert min(returns) > 450
    if statistics:
        [own] = studio.open(RUN).stored().filters[None].stats
        assert own.count < statistics.n < own.count + 2100
        np.testing.assert_allclose(statistics.std, own.deviation, rtol=0.3)


def statistics_of(runner):
    if hasattr(runner, "filters"):
        return runner.filters["default_policy"].running_stats
    return next(
        each._filters[None].running_stats for each in runner._env_to_module.connectors if hasattr(each, "_filters")
    )
