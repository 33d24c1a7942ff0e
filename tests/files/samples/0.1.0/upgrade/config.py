# rlmodel-studio: ray=2.61.0
"""The config of the upgraded checkpoint in this folder. Run this file to resume under Tune."""

from pathlib import Path

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

config = (
    PPOConfig()
    .environment(env="CartPole-v1")
    .env_runners(
        num_env_runners=0,
        num_envs_per_env_runner=8,
        rollout_fragment_length=250,
    )
    .training(
        kl_coeff=0.01875,
        lambda_=0.95,
        lr=0.002,
        num_epochs=8,
        minibatch_size=250,
        vf_clip_param=10000.0,
        train_batch_size_per_learner=2000,
    )
    .reporting(metrics_num_episodes_for_smoothing=20)
    .debugging(seed=1)
    .rl_module(
        model_config={
            "fcnet_hiddens": [32, 32],
            "fcnet_activation": "tanh",
            "vf_share_layers": False,
        },
    )
)

if __name__ == "__main__":
    folder = str(Path(__file__).resolve().parent)
    stop = {"training_iteration": 29}
    tune.run(config.algo_class, config=config, restore=folder, stop=stop, checkpoint_at_end=True)
