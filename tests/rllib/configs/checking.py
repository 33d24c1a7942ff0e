import json
from pathlib import Path
from textwrap import dedent

from rlmodel_studio.rllib.configs.check import check_source
from rlmodel_studio.rllib.configs.source import ConfigText, applied

SAMPLES = Path(__file__).parent / "samples"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
_IMPORTS = """import copy
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.policy.policy import PolicySpec
"""


def script(body):
    return ConfigText(_IMPORTS + dedent(body) + "\n", "python")


def under_tune(pairs, algorithm="PPO"):
    return script(f'config = {{"env": "CartPole-v1", {pairs}}}\ntune.run("{algorithm}", config=config)')


def chain(calls, algorithm="PPO"):
    return script(f'config = {algorithm}Config().environment("CartPole-v1"){calls}')


def tuned(lines, algorithm="PPO", env="CartPole-v1"):
    body = "".join(f"        {line}\n" for line in lines.split("\n"))
    return ConfigText(f"trial:\n    env: {env}\n    run: {algorithm}\n    config:\n{body}", "yaml")


def keys(source, ray):
    return [finding.key for finding in check_source(source, ray).findings]


def fixed(source, ray):
    """The text after every one-click fix, applied one at a time as a user would."""
    for _ in range(20):
        edits = next((finding.edits for finding in check_source(source, ray).findings if finding.edits), None)
        if not edits:
            return source
        source = ConfigText(applied(source.text, edits), source.language)
    raise AssertionError(f"the fixes do not end:\n{source.text}")
