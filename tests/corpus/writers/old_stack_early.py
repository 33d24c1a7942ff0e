"""Cases of Ray 0.5 to 0.8.4, most of which have no `explore=False`. See old_stack.py for usage.

The network's outputs come from the restored policy's own session. The action is their argmax or mean, clipped by RLlib.
"""

import json
import os
import platform
import re
import shutil
import sys
import tempfile
import traceback

import numpy as np
import ray
from old_stack import STEPS, is_wanted, scrub, single_process, stack, with_bounds
from old_stack_envs import RAY, Synthetic, box, draw, leaves, spaces
from ray.rllib.models import ModelCatalog
from ray.tune.registry import register_env

VECTOR, WIDE, LOPSIDED = box(-2, 2, (5,)), box(-np.inf, np.inf, (4,)), box([-0.4, 0], [0.3, 0.5])
CHOICE, CONTROL = (VECTOR, spaces.Discrete(3)), (WIDE, LOPSIDED)
DENSE = {"fcnet_hiddens": [6, 6], "fcnet_activation": "tanh"}
SMALL_ACTOR_AND_CRITIC = {"actor_hiddens": [6, 6], "critic_hiddens": [6, 3], "actor_hidden_activation": "tanh"}
POLICY_ID = "default" if RAY < (0, 6) else "default_policy"
CASES = []


class Case:
    recoverable = True

    def __init__(self, name, env, about, config):
        self.algorithm, what = name.split(" ")
        self.name = f"ray{ray.__version__}-{self.algorithm.lower()}-tf-{what}"
        self.env, self.about = env, about
        self.config = {"num_workers": 0, "sample_batch_size": 20, "train_batch_size": 40, "model": DENSE, **config}
        if self.algorithm == "PPO":
            self.config.update(sgd_minibatch_size=20, num_sgd_iter=1)
        if self.algorithm in ("A2C", "DQN", "DDPG", "TD3"):
            self.config.update(min_iter_time_s=0)
        if self.algorithm in ("DQN", "DDPG", "TD3"):
            self.config.update(timesteps_per_iteration=60, learning_starts=20)

    def build(self):
        if RAY < (0, 6):
            from ray.rllib.agents.agent import get_agent_class
        else:
            from ray.rllib.agents.registry import get_agent_class
        register_env("synthetic", lambda _: Synthetic(*self.env))
        return get_agent_class(self.algorithm)(env="synthetic", config=self.config)


def add(name, releases, env, about, **config):
    if ray.__version__ in releases.split():
        CASES.append(Case(name, env, about, config))


def worker_of(trainer):
    return trainer.workers.local_worker() if hasattr(trainer, "workers") else trainer.local_evaluator


def saved_variables(policy):
    return (policy.variables if hasattr(policy, "policy_t") else policy._variables).variables


def own_variables(policy):
    """By name; the loss's coefficients and a target network are left out."""
    targets = getattr(policy, "target_q_func_vars", [])
    trained = {name: x for name, x in saved_variables(policy).items() if x.trainable and x not in targets}
    return {name: x for name, x in trained.items() if not re.search("/(target_(policy|critic)/|global_step)", name)}


def network_output(policy):
    for owner, name in ((policy, "q_values"), (policy, "model_out"), (getattr(policy, "model", None), "outputs")):
        if getattr(owner, name, None) is not None:
            return getattr(owner, name)
    with policy._sess.graph.as_default():
        return policy.model(policy._input_dict, policy._state_inputs, policy._seq_lens)[0]


def record_ddpg(case, trainer):
    """DDPG's noise can be switched off, so these are the trainer's own actions."""
    policy, rng = worker_of(trainer).policy_map[POLICY_ID], np.random.RandomState(0)
    options = {"explore": False}
    if hasattr(policy, "set_epsilon"):
        policy.set_epsilon(0)
        options = {}
    observations = [draw(case.env[0], rng) for _ in range(STEPS)]
    return stack([dict(leaves("obs", obs), action=trainer.compute_action(obs, **options)) for obs in observations])


def record(case, trainer):
    if case.algorithm in ("DDPG", "TD3"):
        return record_ddpg(case, trainer)
    worker, rng, rows = worker_of(trainer), np.random.RandomState(0), []
    policy, preprocessor = worker.policy_map[POLICY_ID], ModelCatalog.get_preprocessor(Synthetic(*case.env))
    state = [np.array([part]) for part in policy.get_initial_state()]
    fetches = {"action_dist_inputs": network_output(policy)}
    if "vf_preds" in policy.extra_compute_action_fetches():
        fetches["value"] = policy.extra_compute_action_fetches()["vf_preds"]
    for _ in range(STEPS):
        obs = draw(case.env[0], rng)
        feed = {policy._obs_input: [worker.filters[POLICY_ID](preprocessor.transform(obs), update=False)]}
        if state:
            feed.update({**dict(zip(policy._state_inputs, state)), policy._seq_lens: [1]})
        previous = {}
        if case.config["model"].get("lstm_use_prev_action_reward"):
            previous["prev_action"] = rows[-1]["action"] if rows else 0
            previous["prev_reward"] = np.float32(rng.normal() if rows else 0)
            feed[policy._prev_action_input] = [previous["prev_action"]]
            feed[policy._prev_reward_input] = [previous["prev_reward"]]
        found, state = policy._sess.run([fetches, policy._state_outputs], feed)
        row = {name: np.asarray(batch[0]) for name, batch in found.items()}
        row.update(previous)
        rows.append(dict(leaves("obs", obs), action=action_of(row["action_dist_inputs"], case, trainer), **row))
    return stack(rows)


def action_of(inputs, case, trainer):
    if isinstance(case.env[1], spaces.Discrete):
        return np.argmax(inputs)
    mean = inputs[: len(inputs) // 2]
    return ray.rllib.evaluation.sampler.clip_action(mean, case.env[1]) if trainer.config.get("clip_actions") else mean


def write(case, target, scratch):
    trainer, rng = case.build(), np.random.RandomState(1)
    trainer.train()
    policy = worker_of(trainer).policy_map[POLICY_ID]
    variables = own_variables(policy)
    for variable in variables.values():
        value = policy._sess.run(variable)
        is_noise = "sigma" in variable.name  # noise cannot be switched off, so its scale is set to zero
        variable.load(0 * value if is_noise else value + rng.normal(0, 0.3, value.shape), policy._sess)
    saved, before = os.path.relpath(trainer.save(), trainer.logdir), record(case, trainer)
    trainer._result_logger.close()
    folder = os.path.join(scratch, "case")
    logs = shutil.ignore_patterns("events.out.*", "log_sync*")
    shutil.copytree(trainer.logdir, os.path.join(folder, "checkpoint"), ignore=logs)
    scrub(folder)

    trainer = case.build()
    trainer.restore(os.path.join(folder, "checkpoint", saved))
    episode = record(case, trainer)
    for name, array in episode.items():
        np.testing.assert_allclose(array, before[name], atol=1e-6, err_msg=f"{name} changed by the restore")
    os.makedirs(os.path.join(folder, "expected"))
    np.savez(os.path.join(folder, "expected", POLICY_ID + ".npz"), **episode)
    about_policy = {
        "observation_space": repr(case.env[0]),
        "action_space": with_bounds(case.env[1]),
        "recurrent": bool(policy.get_initial_state()),
        "parameters": sum(int(variable.shape.num_elements()) for variable in variables.values()),
        "summary": "\n".join(f"{name} {variable.shape}" for name, variable in saved_variables(policy).items()),
    }
    facts = {
        "ray": ray.__version__,
        "python": platform.python_version(),
        "algorithm": case.algorithm,
        "framework": "tf",
        "stack": "old",
        "about": case.about,
        "needs_code": False,
        "policies": {POLICY_ID: about_policy},
    }
    with open(os.path.join(folder, "case.json"), "w") as file:
        file.write(json.dumps(facts, indent=2) + "\n")
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(folder, target)


def main():
    output, patterns = sys.argv[1], sys.argv[2:]
    single_process()
    ray.internal.free = lambda *args, **kwargs: None
    for case in CASES:
        if not is_wanted(case, output, patterns):
            continue
        child = os.fork()  # Ray 0.5 writes each config into its defaults
        if child:
            os.waitpid(child, 0)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            try:
                write(case, os.path.join(output, case.name), scratch)
                print("DONE", case.name, flush=True)
            except Exception:
                print(f"{traceback.format_exc()}FAILED {case.name}", flush=True)
        os._exit(0)


add(
    "PPO dense",
    "0.5.3 0.6.6 0.7.2 0.7.4 0.8.0",
    CONTROL,
    "A separate value network, MeanStdFilter, and free_log_std, which Ray 0.7.4 and later ignore.",
    model={**DENSE, "free_log_std": True},
    observation_filter="MeanStdFilter",
)
add("PPO shared", "0.6.6", CHOICE, "A value head on the shared layers.", vf_share_layers=True)
add("PG dense", "0.7.4", (spaces.Discrete(4), CHOICE[1]), "PG, whose value head is not saved.")
add("A2C dense", "0.7.4", CHOICE, "A2C in one vector, which has no coefficient among its weights.")
LSTM = {**DENSE, "use_lstm": True, "lstm_cell_size": 5}
add("PPO lstm", "0.8.0", CONTROL, "The LSTM of the first model API, with a separate value network.", model=LSTM)
add(
    "PPO lstm-previous",
    "0.8.0",
    CHOICE,
    "The LSTM of the first model API, shared, that reads the previous action and reward.",
    model={**LSTM, "lstm_use_prev_action_reward": True},
    vf_share_layers=True,
)
add("DQN dueling", "0.8.0", CHOICE, "DQN, whose state is a list of the weights and epsilon.", hiddens=[5])
add("DQN dueling", "0.6.6 0.7.2 0.7.4", CHOICE, "A dueling DQN and its target in one vector.", hiddens=[5, 4])
add("DQN plain", "0.7.2", CHOICE, "A DQN without dueling, in one vector.", hiddens=[5], dueling=False)
add("DQN atoms", "0.7.4", CHOICE, "A dueling, distributional DQN in one vector.", hiddens=[5], num_atoms=4, v_min=-2)
add("DQN noisy", "0.7.4", CHOICE, "A noisy DQN in one vector, with its noise at zero.", hiddens=[5], noisy=True)
add("DQN defaults", "0.7.4", CHOICE, "A DQN in one vector whose params have no key of its head.")
add("TD3 dense", "0.8.0 0.8.4", CONTROL, "TD3, whose layers are all called dense.", **SMALL_ACTOR_AND_CRITIC)
add(
    "DDPG linear",
    "0.8.0 0.8.4",
    CONTROL,
    "DDPG with no hidden layer in its actor, and actions that the sampler does not clip.",
    actor_hiddens=[],
    critic_hiddens=[3],
    clip_actions=False,
)

if __name__ == "__main__":
    main()
