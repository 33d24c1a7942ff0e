"""The installed RLlib as the reference. Modules and policies are built directly, so Ray is never started."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio.rllib.configs.check import check_source
from rlmodel_studio.rllib.configs.source import read_source
from rlmodel_studio.rllib.configs.writing import template
from rlmodel_studio.rllib.loading.from_config import GivenEnvironment, config_policy
from tests.properties import examples
from tests.rllib.configs.checking import SAMPLES, chain, fixed, script, under_tune

pytestmark = pytest.mark.slow

VECTOR, IMAGE = gym.spaces.Box(-1, 1, (7,)), gym.spaces.Box(0, 1, (42, 42, 3))
DISCRETE, CONTINUOUS = gym.spaces.Discrete(3), gym.spaces.Box(-2, 2, (2,))
OLD = ".api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)"


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *args, **kwargs: pytest.fail("RLlib tried to start Ray"))


def config_of(source, algorithm="PPO"):
    """Runs a script of our own, up to where it would start training."""
    from ray.tune.registry import get_trainable_cls

    names = {"__name__": "script"}
    exec(source.text.replace("\ntune.run(", "\ndict(x=").replace("tune.grid_search(", "min("), names)
    config = names["config"]
    if isinstance(config, dict):
        config = get_trainable_cls(algorithm).get_default_config().update_from_dict(config)
    return config


def built(config, observations, actions):
    """The torch module that RLlib would train."""
    config.validate()
    if config.enable_rl_module_and_learner:
        spaces = dict.fromkeys(config.policies, (observations, actions))
        return config.get_multi_rl_module_spec(spaces=spaces).build()[next(iter(spaces))]
    settings = config.to_dict() | {"lr": 0.001, "_disable_initialize_loss_from_dummy_batch": True}
    return config.algo_class.get_default_policy_class(config)(observations, actions, settings).model


def matrix_shapes(module):
    return [tuple(parameter.shape) for parameter in module.parameters() if parameter.ndim > 1]


def test_the_fix_of_the_misplaced_model_makes_rllib_build_the_custom_network():
    source = read_source(SAMPLES / "warehouse_night_shift.py")
    spaces = gym.spaces.Box(-1, 1, (12,)), gym.spaces.Discrete(5)
    assert (256, 256) in matrix_shapes(built(config_of(source), *spaces))
    model = built(config_of(fixed(source, "2.61")), *spaces)
    assert (type(model).__name__, matrix_shapes(model)) == ("AisleNet", [(96, 12), (5, 96), (1, 96)])


@pytest.mark.parametrize(
    "source",
    [
        under_tune('"multiagent": {"model": {"fcnet_hiddens": [24], "post_fcnet_hiddens": [12]}}'),
        under_tune('"enable_rl_module_and_learner": False, "multiagent": {"model": {"fcnet_hiddens": [24, 12]}}'),
        chain('.training(model={"fcnet_hiddens": [24, 12]})'),
        chain('.rl_module(model_config={"fcnet_hiddens": [24], "post_fcnet_hiddens": [12]})'),
        chain(OLD + '.rl_module(model_config={"fcnet_hiddens": [24, 12]})'),
    ],
)
def test_a_fix_makes_rllib_build_the_intended_layers(source):
    assert (12, 24) not in matrix_shapes(built(config_of(source), VECTOR, DISCRETE))
    assert (12, 24) in matrix_shapes(built(config_of(fixed(source, "2.61")), VECTOR, DISCRETE))


@pytest.mark.parametrize("name", ["pole_anneal.py", "hill_climb.py", "pendulum_ppo.py", "balance_impala.py"])
def test_fixed_samples_pass_rllibs_own_validation_and_a_live_check(name):
    config = config_of(fixed(read_source(SAMPLES / name), "2.61"))
    built(config, VECTOR, DISCRETE)
    assert studio.check(config) == studio.check(config.to_dict()) == []


@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC"])
def test_templates_build(algorithm):
    config = config_of(script(template(algorithm, "2.61").text("python")))
    assert (64, 64) in matrix_shapes(built(config, VECTOR, CONTINUOUS if algorithm == "SAC" else DISCRETE))


def test_a_live_config_is_checked():
    from ray import tune

    config = config_of(chain('.training(gamma=tune.choice([0.9, 7]), model={"use_lstm": True})'))
    config.entropy_coef = 0.1
    assert {finding.key for finding in studio.check(config)} == {"gamma", "model", "entropy_coef"}
    assert [f.key for f in studio.check({"lr": tune.grid_search([-1]), "num_workers": np.int64(2)}, ray="1.13")] == [
        "lr"
    ]


@st.composite
def configs_with_spaces(draw):
    def one_of(*values):
        return draw(st.sampled_from(values))

    def either():
        return draw(st.booleans())

    def sizes(fewest):
        return draw(st.lists(st.sampled_from([5, 16, 33]), min_size=fewest, max_size=3))

    is_new = one_of(True, True, False)
    algorithm = one_of("PPO", "IMPALA", "APPO", "DQN", "SAC") if is_new else one_of("PPO", "APPO")
    observations = VECTOR if algorithm == "SAC" else one_of(VECTOR, VECTOR, IMAGE)
    actions = {"DQN": DISCRETE, "SAC": CONTINUOUS}.get(algorithm) or one_of(
        DISCRETE, CONTINUOUS, gym.spaces.MultiDiscrete([2, 4])
    )
    choices = {"fcnet_hiddens": sizes(1), "fcnet_activation": one_of("relu", "tanh", "linear", "swish")}
    if is_new:
        choices |= {"head_fcnet_hiddens": sizes(0), "fcnet_use_layernorm": True, "head_fcnet_use_layernorm": True}
    elif observations is VECTOR:
        choices["post_fcnet_hiddens"] = sizes(0)
    if algorithm not in ("DQN", "SAC"):
        choices |= {"vf_share_layers": either(), "use_lstm": either(), "lstm_cell_size": 12}
        choices |= {"free_log_std": True} if actions is CONTINUOUS and is_new else {}
    if observations is IMAGE:
        choices["conv_filters"] = [[4, one_of(3, 5), 3], [6, [4, 3], 2], [8, [7, 7], 1]]
    model = {key: value for key, value in choices.items() if one_of(True, True, False)}
    if not is_new:
        calls = f"{OLD}.resources(num_gpus=0).training(model={model})"
    else:
        calls = f".rl_module(model_config={one_of(model, f'DefaultModelConfig(**{model})')})"
    if algorithm == "DQN":
        calls += f".training(dueling={either()}, num_atoms={one_of(1, 5)})"
    if algorithm == "SAC":
        calls += f".training(twin_q={either()})"
    imports = f"from ray.rllib.algorithms.{algorithm.lower()} import {algorithm}Config\n"
    return script(f"{imports}config = {algorithm}Config(){calls}"), observations, actions


@examples(90)
@given(configs_with_spaces())
def test_the_summary_has_the_shapes_and_parameters_of_the_module_that_rllib_builds(drawn):
    from rlmodel_studio.rllib.live_layers import module_layers

    source, observations, actions = drawn
    config = config_of(source)
    module, report = built(config, observations, actions), check_source(source)
    environment = GivenEnvironment(None, str(observations), str(actions))
    ours = config_policy(report.settings[0], "default_policy", report.release, "test", environment)
    assert ours.parameters == sum(parameter.numel() for parameter in module.parameters()), source.text
    # The layouts differ, so a kernel is compared by its sorted sizes.
    kernels = [shape for layer in ours.layers for shape in layer.weights.values() if len(shape) > 1]
    assert sorted(map(sorted, kernels)) == sorted(map(sorted, matrix_shapes(module))), source.text
    if config.enable_rl_module_and_learner:
        ran = {
            (layer.parameters, tuple(sorted(layer.output_shape)))
            for layer in module_layers(module)
            if layer.output_shape
        }
        assert ran and ran <= {(layer.parameters, tuple(sorted(layer.output_shape))) for layer in ours.layers}, (
            source.text
        )


@pytest.mark.parametrize("algorithm", ["PPO", "APPO", "IMPALA", "DQN", "SAC", "BC", "MARWIL", "CQL", "DreamerV3"])
def test_an_algorithms_own_defaults_raise_nothing(algorithm):
    from ray.tune.registry import get_trainable_cls

    config = get_trainable_cls(algorithm).get_default_config()
    assert studio.check(config) == studio.check(config.to_dict()) == []
