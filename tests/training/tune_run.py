"""Trains two trials with both callbacks on a private Ray. Usage: tune_run.py FOLDER"""

import sys

from rlmodel_studio.jobs.embedded import private_ray


def main(folder):
    from ray import tune
    from ray.rllib.algorithms.ppo import PPOConfig

    from rlmodel_studio.training.callbacks import ExportCallback, SummaryCallback

    config = (
        PPOConfig()
        .environment("CartPole-v1")
        .env_runners(num_env_runners=0)
        .training(train_batch_size_per_learner=64, minibatch_size=64, num_epochs=1)
        .rl_module(model_config={"fcnet_hiddens": tune.grid_search([[8], [16]])})
        .callbacks(SummaryCallback)
    )
    run = tune.RunConfig(
        storage_path=folder,
        stop={"training_iteration": 2},
        checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=1),
        callbacks=[ExportCallback("numpy")],
        verbose=0,
    )
    assert not tune.Tuner("PPO", param_space=config, run_config=run).fit().errors


if __name__ == "__main__":
    with private_ray(num_cpus=1):
        main(sys.argv[1])
