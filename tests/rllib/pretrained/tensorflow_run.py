"""Warm-starts old-stack TensorFlow policies, and prints how far each runner's first sample is from the file's model.

Usage: tensorflow_run.py FRAMEWORK WEIGHTS.npz FOLDER, where the file is the `get_weights()` of three dense layers.
"""

import sys

import numpy as np

from rlmodel_studio.jobs.embedded import prepare_environment, private_ray


def main(framework, file, folder):
    from ray import tune
    from ray.rllib.algorithms.ppo import PPOConfig

    import rlmodel_studio as studio

    w = list(np.load(file).values())

    class Compare(PPOConfig().callbacks_class):
        def on_sample_end(self, *, worker, samples, **_):
            if not hasattr(worker, "is_compared"):
                worker.is_compared, batch = True, samples.as_multi_agent()["default_policy"]
                due = np.tanh(np.tanh(batch["obs"] @ w[0] + w[1]) @ w[2] + w[3]) @ w[4] + w[5]
                with open(f"{folder}/differences.txt", "a") as out:
                    print(np.abs(batch["action_dist_inputs"] - due).max(), file=out)

    config = PPOConfig().api_stack(False, False).framework(framework).environment("CartPole-v1").callbacks(Compare)
    config.training(train_batch_size=64, minibatch_size=32, num_epochs=1, model={"fcnet_hiddens": [32, 32]})
    try:
        studio.warm_start(config.env_runners(num_env_runners=1), file)
    except studio.StudioError as error:
        sys.exit(str(error))
    with private_ray(num_cpus=2):
        tune.run("PPO", config=config, stop={"training_iteration": 1}, storage_path=folder, verbose=0)


if __name__ == "__main__":
    prepare_environment()
    main(*sys.argv[1:])
