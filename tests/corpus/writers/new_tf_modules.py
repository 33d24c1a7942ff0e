"""TensorFlow RLModules that no Policy holds (Ray 2.10 to 2.37). Usage: as for new_cases.py.

Ray 2.20 trains one without memory, and Ray 2.34 none. So but for that one case, the module of an Algorithm's Learner
is saved on its own. Expected outputs come from the module that the release restores from the files.
"""

# ruff: noqa: E402
import os
import pathlib

import tensorflow as tf
from ray.rllib.utils.framework import try_import_tf

try_import_tf()[0].enable_eager_execution()

import new_common as nc
import numpy as np
import tree
from new_common import RELEASE, STEPS
from new_recipes import CHOICE, CONTROL, FILTERS, LSTM, PIXELS, brief
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.utils.spaces.space_utils import unsquash_action

del os.environ["RLLIB_TEST_NO_TF_IMPORT"]
nc.CASES.clear()


def own_variables(module):
    parts = (getattr(module, name, None) for name in ("encoder", "pi", "vf"))
    return [variable for part in parts if part is not None for variable in part.variables]


def record(module, observation_space, action_space):
    rng, rows = np.random.default_rng(7), []
    state = tree.map_structure(lambda x: x[None], module.get_initial_state())
    for _ in range(STEPS):
        obs = nc.draw(observation_space, rng)
        batch = {"obs": tf.constant(obs[None, None]), "state_in": state} if state else {"obs": tf.constant(obs[None])}
        out = module.forward_inference(dict(batch))
        inputs = tf.reshape(out["action_dist_inputs"], [1, -1])
        action = module.get_inference_action_dist_cls().from_logits(inputs).to_deterministic().sample()
        row = {"obs": obs, "action": unsquash_action(action.numpy()[0], action_space), "action_dist_inputs": inputs[0]}
        if hasattr(module, "vf"):
            row["value"] = tf.reshape(module.forward_train(dict(batch))["vf_preds"], [])
        rows.append(row)
        state = out.get("state_out")
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def saved_and_restored(algo, module, folder, whole):
    if whole:
        algo.save(str(folder))
    else:
        (module.save_to_checkpoint if RELEASE < (2, 34) else module.save_to_path)(folder)
    nc.scrub(folder)
    return RLModule.from_checkpoint(pathlib.Path(folder, "learner/module_state/default_policy" if whole else ""))


def add(name, releases, env, about, model, whole=False):
    algorithm, what = name.split(" ")

    def write(target):
        config = brief(algorithm, nc.register(what, *env), env).framework("tf2", eager_tracing=False)
        algo = config.rl_module(model_config_dict={"fcnet_hiddens": [6, 6], **model, "uses_new_env_runners": True})
        algo = algo.build()
        if whole:
            algo.train()
        module, rng = nc.learner_modules(algo)["default_policy"], np.random.default_rng(1)
        record(module, *env)  # Keras makes some variables at the first call
        for variable in own_variables(module):
            variable.assign_add(rng.normal(0, 0.4, variable.shape).astype(np.float32))
        folder = nc.fresh_folder()
        episode = record(saved_and_restored(algo, module, folder, whole), *env)
        for key, array in record(module, *env).items():
            np.testing.assert_allclose(episode[key], array, atol=1e-6, err_msg=f"{key} changed by the restore")
        facts = {
            "observation_space": repr(env[0]),
            "action_space": repr(env[1]),
            "recurrent": bool(module.get_initial_state()),
            "parameters": sum(int(np.prod(variable.shape)) for variable in own_variables(module)),
            "summary": "\n".join(f"{variable.name} {variable.shape}" for variable in own_variables(module)),
            **({"assume": {"actions": "unsquash"}} if env is CONTROL and not whole else {}),
        }
        nc.publish(
            target, folder, algorithm, about, {"default_policy": facts}, {"default_policy": episode}, None, "tf2"
        )
        algo.stop()

    for release in releases.split():
        nc.case(f"ray{release}-{algorithm.lower()}-tf2-{what}")(write)


HEAD = {"post_fcnet_hiddens": [6], "post_fcnet_activation": "tanh"}
ABOUT = "A TensorFlow module with head layers and free_log_std, whose layers have one shape"
add("PPO dense", "2.20", CONTROL, f"{ABOUT}, trained with EnvRunners.", {**HEAD, "free_log_std": True}, whole=True)
add("PPO module-dense", "2.34", CONTROL, f"{ABOUT}.", {**HEAD, "free_log_std": True})
add("PPO module-lstm", "2.20 2.34", CHOICE, "A TensorFlow module with separate LSTMs.", LSTM)
add(
    "PPO module-cnn",
    "2.20 2.34",
    PIXELS,
    "A TensorFlow module with a shared CNN, whose layer norm spans the whole image.",
    {"conv_filters": FILTERS, "conv_use_layernorm": True, "vf_share_layers": True},
)
add("APPO module-dense", "2.20", CHOICE, "A TensorFlow module with target networks.", HEAD)

if __name__ == "__main__":
    nc.main()
