"""Measures what int8 and float16 save and cost, on three policies that RLlib trains with its default 256-256 network.

Usage: python tests/benchmarks/precision_cost.py FOLDER
The first run trains them into FOLDER, which takes about three minutes on one core. Later runs take about one.
The returns are those of the exported files in their own runtimes, on seeds that neither calibration nor the gate saw.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import rlmodel_studio as studio
from rlmodel_studio.jobs.embedded import prepare_environment, private_ray

# The mean return, while exploring, at which training stops.
GOALS = {"CartPole-v1": 450, "Acrobot-v1": -100, "Pendulum-v1": -350}
MOST_ITERATIONS = 150
EPISODES, SEED = 50, 5000
EXPORTS = [("onnx", "int8"), ("litert", "int8"), ("c", "int8"), ("onnx", "float16")]


def config_for(env):
    from ray.rllib.algorithms.ppo import PPOConfig

    config = PPOConfig().training(lr=5e-4, num_epochs=8, minibatch_size=250, lambda_=0.95, vf_clip_param=1e4)
    config = config.env_runners(num_env_runners=0, num_envs_per_env_runner=8)
    if env == "Pendulum-v1":
        config = config.training(lr=1e-3, gamma=0.9, use_kl_loss=False).env_runners(num_envs_per_env_runner=20)
    return config.reporting(metrics_num_episodes_for_smoothing=20)


def train(env, checkpoint):
    algorithm = config_for(env).environment(env).debugging(seed=0).build_algo()
    for _ in range(MOST_ITERATIONS):
        reached = algorithm.train()["env_runners"].get("episode_return_mean", float("nan"))
        print(env, reached, file=sys.stderr, flush=True)
        if reached >= GOALS[env]:
            algorithm.save_to_path(checkpoint)
            return algorithm.stop()
    sys.exit(f"{env} did not reach a return of {GOALS[env]}")


def main(folder):
    print("| policy | export | KiB | times smaller | agreement | return | float32's | lost |\n" + "| --- " * 8 + "|")
    for env in GOALS:
        checkpoint = folder / env
        if not checkpoint.exists():
            without_tensorflow = os.environ | {"RLLIB_TEST_NO_TF_IMPORT": "1"}
            subprocess.run([sys.executable, __file__, env, checkpoint], check=True, env=without_tensorflow)
        due = studio.evaluate(checkpoint, episodes=EPISODES, seed=SEED).mean
        for form, precision in EXPORTS:
            with tempfile.TemporaryDirectory() as scratch:
                report = studio.export(checkpoint, Path(scratch, "export"), form, precision=precision)
                played = {"env": env, "episodes": EPISODES, "seed": SEED, "code_in_checkpoint": True}
                got, proof = studio.evaluate(report.folder, **played).mean, report.precision
            size = f"{proof.size / 1024:.1f} | {proof.float32_size / proof.size:.2f}"
            returns = f"{got:.2f} | {due:.2f} | {(due - got) / abs(due):.2%}"
            print(f"| {env} | {form}, {precision} | {size} | {proof.agreement.share:.2%} | {returns} |", flush=True)


if __name__ == "__main__":
    prepare_environment()
    match sys.argv[1:]:
        case [env, checkpoint]:
            with private_ray(num_cpus=1):
                train(env, Path(checkpoint))
        case [folder]:
            main(Path(folder).absolute())
        case _:
            sys.exit(__doc__)
