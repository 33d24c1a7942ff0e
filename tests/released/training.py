"""A user's training program, with `warm_start` and both callbacks. The release starts it, and a test resumes it.

python -m tests.released.training start|resume FOLDER
"""

import os
import sys
from pathlib import Path

from rlmodel_studio.jobs.embedded import private_ray
from tests.released.inputs import WEIGHT_FILE

FROZEN = "backbone.0"


def start(folder):
    """Writes FOLDER/experiment, whose one trial fails in its second iteration, and the checkpoint FOLDER/old-stack."""
    from ray import tune
    from ray.rllib.algorithms.ppo import PPOConfig

    import rlmodel_studio
    from rlmodel_studio.training.callbacks import ExportCallback, SummaryCallback

    def lose_power(*, result, **_):
        if os.environ.get("POWER_CUT") and result["num_env_steps_sampled_lifetime"] > 64:
            raise RuntimeError("The power is cut")

    def small_ppo():
        config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
        return config.training(train_batch_size=64, minibatch_size=64, num_epochs=1).callbacks(SummaryCallback)

    config = small_ppo().rl_module(model_config={"fcnet_hiddens": [32, 32]}).callbacks(on_train_result=lose_power)
    rlmodel_studio.warm_start(config, WEIGHT_FILE, freeze=[FROZEN])
    run = tune.RunConfig(
        name="experiment",
        storage_path=str(folder),
        stop={"training_iteration": 2},
        checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=1),
        callbacks=[ExportCallback("numpy")],
        verbose=0,
    )
    assert len(tune.Tuner("PPO", param_space=config, run_config=run).fit().errors) == 1

    config = small_ppo().api_stack(False, False).training(model={"fcnet_hiddens": [32, 32]})
    algorithm = rlmodel_studio.warm_start(config, WEIGHT_FILE, freeze=[FROZEN]).build_algo()
    algorithm.train()
    algorithm.save(str(folder / "old-stack"))


def resume(folder):
    """Ends the trial, and trains the old stack's checkpoint on into FOLDER/old-stack-resumed."""
    from ray import tune
    from ray.rllib.algorithms.algorithm import Algorithm

    assert not tune.Tuner.restore(str(folder / "experiment"), "PPO", resume_errored=True).fit().errors

    algorithm = Algorithm.from_checkpoint(str(folder / "old-stack"))
    algorithm.train()
    algorithm.save(str(folder / "old-stack-resumed"))


if __name__ == "__main__":
    step, folder = sys.argv[1:]
    if step == "start":
        os.environ["POWER_CUT"] = "1"
    with private_ray(num_cpus=1):
        {"start": start, "resume": resume}[step](Path(folder))
