"""Stable-Baselines3's agents behind the `Reader` protocol."""

from typing import Any

from rlmodel_studio.files.agent_runs import agents_in, are_one_run, steps_of
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.answers import Answers, SuppliedConfig
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.reader import Place, Setting
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.progress import Progress
from rlmodel_studio.sb3.load import load_policy
from rlmodel_studio.sb3.locate import locate
from rlmodel_studio.sb3.model import Sb3Checkpoint, Sb3Policy
from rlmodel_studio.sb3.read import read_agent

# RLlib's name for each setting that means the same there, so that a comparison puts the two side by side.
_RLLIB_NAMES = {
    "learning_rate": "lr",
    "gae_lambda": "lambda_",
    "clip_range": "clip_param",
    "ent_coef": "entropy_coeff",
    "vf_coef": "vf_loss_coeff",
    "n_epochs": "num_epochs",
    "max_grad_norm": "grad_clip",
    "learning_starts": "num_steps_sampled_before_learning_starts",
}


class Sb3Reader:
    """The reader of Stable-Baselines3 and sb3-contrib, and of the folders that RL Zoo writes."""

    name = Sb3Policy.reader_name

    def read(self, place: Place) -> Sb3Checkpoint | None:
        agent = locate(place)
        if agent is None:
            return None
        is_one_of_several = place.file.is_dir() and agent.is_file() and len(agents_in(agent.parent or agent)) > 1
        return read_agent(agent, (f"{agent.name} is the last agent of this run.",) if is_one_of_several else ())

    def load(self, stored: Sb3Policy, path: str, answers: Answers, code: UserCode | None, progress: Progress) -> Policy:
        return load_policy(stored, path, answers, code, progress)

    def with_config(self, checkpoint: Sb3Checkpoint, config: SuppliedConfig) -> Sb3Checkpoint:
        return checkpoint

    def settings(self, stored: Sb3Policy) -> dict[str, Setting]:
        names = _RLLIB_NAMES | {
            "batch_size": "train_batch_size" if "buffer_size" in stored.config else "minibatch_size"
        }
        values = {key: value for key, value in stored.config.items() if key != "policy_kwargs"}
        values |= {f"policy_kwargs/{key}": value for key, value in stored.model_config.items()}
        return {names.get(key, key): Setting(key, _comparable(value)) for key, value in values.items()}

    def trial_checkpoints(self, checkpoint: Sb3Checkpoint) -> list[tuple[int, Source]]:
        """Stable-Baselines3 counts no iterations, so an agent's steps stand for them."""
        agents = agents_in(checkpoint.source.parent) if checkpoint.source.parent else []
        by_steps = {steps_of(agent): agent for agent in agents} if are_one_run(agents) else {}
        return [(steps, by_steps[steps]) for steps in sorted(by_steps) if steps >= 0]


def _comparable(value: Any) -> Any:
    return str(value) if isinstance(value, list | dict) else value
