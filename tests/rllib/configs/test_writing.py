from pathlib import Path

import pytest

import rlmodel_studio as studio
from rlmodel_studio.rllib.configs.check import check_source
from rlmodel_studio.rllib.configs.completion import completions
from rlmodel_studio.rllib.configs.source import ConfigText
from rlmodel_studio.rllib.configs.writing import template
from rlmodel_studio.rllib.releases.tables import release_names
from rlmodel_studio.workflows.config_editing import analyse, checkpoint_draft
from rlmodel_studio.workflows.config_files import TypedEnvironment
from tests.rllib.configs.checking import chain

CORPUS = Path(__file__).parents[2] / "corpus"
SAVED = [
    "ray0.8-ppo-tf-pendulum-filter",
    "ray1.13-dqn-tf-dueling",
    "ray2.61-ppo-torch-cnn",
    "ray2.61-ppo-torch-from-tune",
]


@pytest.mark.slow
@pytest.mark.parametrize("ray", release_names())
@pytest.mark.parametrize("language", ["python", "yaml"])
def test_templates_are_clean_and_show_their_network_in_every_release(ray, language):
    for algorithm in ("PPO", "DQN", "SAC"):
        analysis = analyse(ConfigText(template(algorithm, ray).text(language), language), None, 0, TypedEnvironment())
        assert (analysis.release, analysis.findings) == (ray, [])
        assert (64,) in [layer.output_shape for layer in analysis.networks["default_policy"].layers]


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("language", ["python", "yaml"])
def test_a_checkpoints_saved_config_builds_the_network_that_rllib_stored(name, language):
    checkpoint = studio.open(CORPUS / name / "checkpoint")
    draft, spaces = checkpoint_draft(checkpoint.saved, "default_policy")
    analysis = analyse(ConfigText(draft.text(language), language), None, 0, spaces)
    assert analysis.findings == studio.check(CORPUS / name / "checkpoint") == []
    assert analysis.networks["default_policy"].parameters == checkpoint.policy().parameters


@pytest.mark.parametrize(
    ("before", "language", "text"),
    [
        ("PPOConfig().training(lr=f(1), gam", "python", "gamma=0.99"),
        ('config = {\n    "env": "a(",  # {\n    "clip_p', "python", '"clip_param": 0.3'),
        ('c.rl_module(model_config={"fcnet_h', "python", '"fcnet_hiddens": [256, 256]'),
        ("a:\n  config:\n    model:\n      use_lstm: true\n      lstm_c", "yaml", "lstm_cell_size: 256"),
        ("a:\n  config:\n    model:\n      dim: 4\n    lr", "yaml", "lr: 5.0e-05"),
        ('config = {"env_config": {"gam', "python", None),
        ("PPOConfig().training(lr=gam", "python", None),
    ],
)
def test_completion_offers_the_keys_of_the_place_with_their_defaults(before, language, text):
    offers = completions(before, language, check_source(chain(""), "2.61").settings[0])
    assert (offers[0].text if offers else None) == text
