"""Times the studio beside the installed RLlib, each side in a new process with its imports.

Usage: python tests/benchmarks/export_speed.py
It writes three untrained PPO checkpoints with RLlib first. window_speed.py times the click on Export.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from rlmodel_studio.jobs.embedded import prepare_environment, private_ray

MODELS = {"default": {}, "lstm": {"use_lstm": True}, "cnn": {}}
MODULE = "learner_group/learner/rl_module/default_policy"
REPEATS, ROUNDS, ROUND_SECONDS = 3, 20, 0.1
WITHOUT_TENSORFLOW = os.environ | {"RLLIB_TEST_NO_TF_IMPORT": "1"}


def write_checkpoints(folder):
    import gymnasium as gym
    import numpy as np
    from ray.rllib.algorithms.ppo import PPOConfig

    class Screen(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 1, (84, 84, 4), np.float32), gym.spaces.Discrete(6)

        def __init__(self, config=None):
            self.frame = self.observation_space.sample()

        def reset(self, *, seed=None, options=None):
            return self.frame, {}

        def step(self, action):
            return self.frame, 0.0, False, False, {}

    for name, model in MODELS.items():
        config = PPOConfig().environment(Screen if name == "cnn" else "CartPole-v1").env_runners(num_env_runners=0)
        algorithm = config.rl_module(model_config=model).build_algo()
        algorithm.save_to_path(folder / name)
        algorithm.stop()


def rllib_step(checkpoint):
    """From observation to action: the episode, both pipelines and the module, as an EnvRunner runs them."""
    import torch
    from ray.rllib.connectors.env_to_module import EnvToModulePipeline
    from ray.rllib.connectors.module_to_env import ModuleToEnvPipeline
    from ray.rllib.core.rl_module import RLModule
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    module = RLModule.from_checkpoint(checkpoint / MODULE)
    inward = EnvToModulePipeline.from_checkpoint(checkpoint / "env_runner/env_to_module_connector")
    outward = ModuleToEnvPipeline.from_checkpoint(checkpoint / "env_runner/module_to_env_connector")
    spaces = {"observation_space": module.observation_space, "action_space": module.action_space}
    observation = module.observation_space.sample()
    episode = SingleAgentEpisode(observations=[observation], **spaces)
    torch.set_num_threads(1)

    def step():
        shared = {"episodes": [episode], "rl_module": module, "explore": False, "shared_data": {}}
        outputs = outward(batch=module.forward_inference(inward(**shared)), **shared)
        action, _ = outputs.pop("actions")[0], outputs.pop("actions_for_env")
        episode.add_env_step(observation, action, 0.0, extra_model_outputs={k: v[0] for k, v in outputs.items()})

    return step


def onnx_step(export, is_bound=False):
    import numpy as np

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(export / "model.onnx"), options)
    inputs = {"obs": np.load(export / "episode.npz")["obs"][:1]}
    inputs |= np.load(export / "initial_state.npz") if (export / "initial_state.npz").exists() else {}
    names = [output.name for output in session.get_outputs()]
    if not is_bound:
        return lambda: session.run(names, inputs)

    # As docs/export.md shows it.
    binding, observation = session.io_binding(), inputs["obs"][0].copy()
    outputs = dict(zip(names, session.run(names, inputs), strict=True))
    for bind, arrays in ((binding.bind_ortvalue_input, inputs), (binding.bind_ortvalue_output, outputs)):
        for name, array in arrays.items():
            bind(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
    state = [(inputs[name.replace("_out_", "_in_")], outputs[name]) for name in names if name.startswith("state_out_")]
    obs, action = inputs["obs"], outputs["action"]

    def step():
        obs[0] = observation
        session.run_with_iobinding(binding)
        for state_in, state_out in state:
            state_in[:] = state_out
        return action[0]

    return step


def serve_rounds(step):
    """Answers each line of input with the median time of a step over one short round."""
    for _ in sys.stdin:
        count = max(int(ROUND_SECONDS / median_seconds(step, 5)), 5)
        print("round", median_seconds(step, count), flush=True)


def step_seconds(sides):
    """Each side has a process of its own. They take turns, so that a change in the machine's speed meets them all."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with ExitStack() as stack:
        processes = [
            stack.enter_context(subprocess.Popen([sys.executable, __file__, *side], env=WITHOUT_TENSORFLOW, **pipes))
            for side in sides
        ]

        def one_round(process):
            print(file=process.stdin, flush=True)
            return float(next(line for line in process.stdout if line.startswith("round")).split()[1])

        rounds = [[one_round(process) for process in processes] for _ in range(ROUNDS + 1)][1:]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def median_seconds(action, repeats):
    action()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def process_seconds(*command, env=None):
    return median_seconds(lambda: subprocess.run(command, check=True, capture_output=True, env=env), REPEATS)


def main():
    studio = Path(sys.executable).with_name("rlmodel-studio")
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(
            [sys.executable, __file__, "write", scratch], check=True, capture_output=True, env=WITHOUT_TENSORFLOW
        )
        print("| model | measure | studio | RLlib | times faster |\n| --- | --- | --- | --- | --- |")
        for name in MODELS:
            checkpoint, export = Path(scratch, name), Path(scratch, f"{name}-onnx")
            restore = (
                f"from ray.rllib.core.rl_module import RLModule; RLModule.from_checkpoint({str(checkpoint / MODULE)!r})"
            )
            load = process_seconds(sys.executable, "-c", restore, env=WITHOUT_TENSORFLOW)
            table = process_seconds(studio, "summary", checkpoint)
            onnx = process_seconds(studio, "export", checkpoint, "--format", "onnx", "--out", export, "--force")
            rows = {"layer table": (table, load), "verified ONNX": (onnx, load)}
            actor = Path(scratch, f"{name}-actor")  # RLlib's path does not compute the value either
            subprocess.run(
                [studio, "export", checkpoint, "--format", "onnx", "--out", actor, "--actor-only"],
                check=True,
                capture_output=True,
            )
            sides = {
                "one step": ("run", export),
                "one step, bound buffers": ("bound", export),
                "one step, actor only": ("run", actor),
            }
            *steps, rllib = step_seconds([*sides.values(), ("rllib", checkpoint)])
            rows |= {measure: (ours, rllib) for measure, ours in zip(sides, steps, strict=True)}
            for measure, (ours, theirs) in rows.items():
                print(
                    f"| {name} | {measure} | {ours * 1e3:.4g} ms | {theirs * 1e3:.4g} ms | {theirs / ours:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    prepare_environment()
    match sys.argv[1:]:
        case ["write", folder]:
            with private_ray(num_cpus=2):
                write_checkpoints(Path(folder))
        case [side, path]:
            serve_rounds(rllib_step(Path(path)) if side == "rllib" else onnx_step(Path(path), side == "bound"))
        case _:
            main()
