import itertools
import json

import pytest

from rlmodel_studio.cli.main import main
from tests.rllib.configs.checking import SAMPLES


def dense(*widths):
    return sum((a + 1) * b for a, b in itertools.pairwise(widths))


@pytest.mark.parametrize(
    ("name", "flags", "parameters"),
    [
        ("cartpole_baseline.yaml", "--ray 1.13", {"default_policy": dense(4, 48, 48, 2) + dense(4, 48, 48, 1)}),
        (
            "cartpole_baseline.yaml",
            "--ray 1.13 --env Acrobot-v1",
            {"default_policy": dense(6, 48, 48, 3) + dense(6, 48, 48, 1)},
        ),
        (
            "inventory_run.py",
            "--ray 1.13 --action-space Discrete(2)",
            {"default_policy": dense(6, 256, 256, 2) + dense(6, 256, 256, 1)},
        ),
        (
            "tag_teams.py",
            "--ray 2.9",
            dict.fromkeys(["chaser", "runner"], dense(8, 256, 256, 4) + dense(8, 256, 256, 1)),
        ),
        # Three convolutions on four stacked frames, then the logits of Pong's six actions and the value.
        ("arcade_pair.yaml", "--ray 1.13", {"default_policy": dense(144, 16) + dense(256, 32) + dense(1568, 128, 7)}),
    ],
)
def test_summary_of_a_config(name, flags, parameters, capsys):
    assert main(["summary", str(SAMPLES / name), "--json", *flags.split()]) == 0
    policies = json.loads(capsys.readouterr().out)["policies"]
    assert {name: policy["parameters"] for name, policy in policies.items()} == parameters


def test_a_custom_model_is_named_and_never_shown_as_the_default_network(capsys):
    assert main(["summary", str(SAMPLES / "league_play.py"), "--ray", "2.9", "--json"]) == 0
    out, err = capsys.readouterr()
    assert list(json.loads(out)["policies"]) == ["rival_0", "rival_1", "rival_2"]
    assert "main is left out" in err and "custom model" in err


@pytest.mark.parametrize(
    ("calls", "cause"),
    [
        ('.environment("mine")', "--observation-space"),
        (
            '.environment("CartPole-v1").rl_module(model_config={"fcnet_hiddens": sizes()})',
            "fcnet_hiddens cannot be known",
        ),
        (
            '.environment("CartPole-v1").env_runners(env_to_module_connector=lambda *a: Mine())',
            "env_to_module_connector",
        ),
    ],
)
def test_what_cannot_be_known_is_refused_and_not_guessed(calls, cause, tmp_path, capsys):
    (tmp_path / "a.py").write_text(f"from ray.rllib.algorithms.ppo import PPOConfig\nconfig = PPOConfig(){calls}")
    assert main(["summary", str(tmp_path / "a.py"), "--ray", "2.61"]) == 2
    assert cause in capsys.readouterr().err
