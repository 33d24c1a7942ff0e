"""Writes the cases of the Stable-Baselines3 that is installed. Usage: write.py FOLDER [PART_OF_A_NAME]

With no name, it writes those that FOLDER lacks.
"""

import base64
import json
import shutil
import sys
import warnings
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np

np.bool8 = np.bool_  # gym uses it
warnings.simplefilter("ignore")

import cloudpickle  # noqa: E402
import extractors  # noqa: E402
import sb3_contrib as contrib  # noqa: E402
import stable_baselines3 as sb3  # noqa: E402
import torch  # noqa: E402
import yaml  # noqa: E402
from sb3_contrib.common.wrappers import TimeFeatureWrapper  # noqa: E402
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback  # noqa: E402
from stable_baselines3.common.monitor import Monitor  # noqa: E402
from stable_baselines3.common.policies import ActorCriticPolicy  # noqa: E402
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize  # noqa: E402
from torch import nn  # noqa: E402

RELEASE = ".".join(sb3.__version__.split(".")[:2])
IS_GYM = RELEASE.startswith("1.")
gym = __import__("gym" if IS_GYM else "gymnasium")
spaces = gym.spaces
STEPS = 12
if IS_GYM:  # gym's own kind of generator cannot be copied under NumPy 2
    gym.utils.seeding.RandomNumberGenerator.__deepcopy__ = lambda self, memo: self


def vector(size, dtype=np.float32):
    return spaces.Box(-20, 20, (size,), dtype)


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def in_order(**parts):
    return spaces.Dict(OrderedDict(parts))


TORQUES = spaces.Box(np.float32([-2, 0.1]), np.float32([0.5, 3]))
RLLIBS = spaces.Box(np.float32([-2, 0]), np.float32([3, 0.5]))
FOUR = spaces.Discrete(4)
GOAL = in_order(achieved_goal=vector(2), desired_goal=vector(2), observation=vector(5))
MIXED = in_order(
    speed=vector(3), gear=spaces.Discrete(3), lamps=spaces.MultiBinary(2), cell=spaces.MultiDiscrete([2, 3])
)


class Noise(gym.Env):
    """Gives observations that are far from standard, whatever the action."""

    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions
        self.random, self.time = np.random.default_rng(0), 0

    def draw(self, space):
        if isinstance(space, spaces.Dict):
            return {key: self.draw(part) for key, part in space.spaces.items()}
        if isinstance(space, spaces.Box) and space.dtype != np.uint8:
            return self.random.normal(0.7, 1.5, space.shape).astype(space.dtype)
        space.seed(int(self.random.integers(2**30)))
        return space.sample()

    def reset(self, **_):
        self.time, observation = 0, self.draw(self.observation_space)
        return observation if IS_GYM else (observation, {})

    def step(self, action):
        self.time += 1
        ends = (self.time == 20,) if IS_GYM else (False, self.time == 20)
        return self.draw(self.observation_space), self.random.normal(), *ends, {}

    def compute_reward(self, achieved, desired, info):
        return -np.linalg.norm(achieved - desired, axis=-1)

    def action_masks(self):
        space = self.action_space
        sizes = [2] * space.n if isinstance(space, spaces.MultiBinary) else getattr(space, "nvec", None)
        groups = [self.random.random(size) for size in ([space.n] if sizes is None else sizes)]
        return np.concatenate([(group > 0.5) | (group == group.max()) for group in groups])


class OwnPolicy(ActorCriticPolicy):
    def _predict(self, observation, deterministic=False):
        return super()._predict(-observation, deterministic)


def case(algorithm, observations, actions, policy="MlpPolicy", releases="", normalize=None, settings=None, **more):
    """`more` goes into policy_kwargs, but for `assume`, `zoo` and `her`."""
    own = {key: more.pop(key, None) for key in ("assume", "zoo", "her")}
    return locals() | own | {"policy_kwargs": more, "settings": settings or {}}


SDE = {"use_sde": True}
TOWERS = [{"pi": [7, 6], "vf": [5]}] if IS_GYM else {"pi": [7, 6], "vf": [5]}
SMALL = {"features_dim": 9}
CASES = {
    "ppo-discrete": case("PPO", vector(5), FOUR, net_arch=TOWERS),
    "ppo-box-normalized": case("PPO", vector(5), TORQUES, normalize={"clip_obs": 1.5}, net_arch=TOWERS),
    "ppo-shared": case("PPO", vector(5), TORQUES, releases="1.0 1.7", net_arch=[8, {"pi": [7], "vf": [6, 5]}]),
    "ppo-two-sizes": case("PPO", spaces.Discrete(6), FOUR, net_arch=[8, 7], activation_fn=nn.ELU),
    "ppo-multi-discrete": case("PPO", spaces.MultiDiscrete([3, 4]), spaces.MultiDiscrete([3, 2, 4]), net_arch=[8]),
    "ppo-sde": case("PPO", vector(5), TORQUES, settings=SDE, net_arch=TOWERS, full_std=False, squash_output=True),
    "ppo-sde-net": case("PPO", vector(5), TORQUES, releases="1.0", settings=SDE, net_arch=[8], sde_net_arch=[6]),
    "ppo-cnn": case("PPO", image(44, 52, 3), FOUR, "CnnPolicy", "1.0 2.9", features_extractor_kwargs=SMALL),
    "ppo-flat-image": case("PPO", image(5, 4, 3), FOUR, net_arch=[6], normalize_images=RELEASE != "2.0"),
    "ppo-channels-first": case("PPO", image(2, 5, 4), FOUR, releases="2.9", net_arch=[6], assume={"channels": "first"}),
    "ppo-dict": case(
        "PPO", MIXED, TORQUES, "MultiInputPolicy", "1.7 2.9", {"norm_obs_keys": ["speed"]}, net_arch=TOWERS
    ),
    "ppo-dict-image": case(
        *("PPO", in_order(speed=vector(3), camera=image(36, 44, 1)), FOUR, "MultiInputPolicy", "2.0"),
        net_arch=[6],
        share_features_extractor=False,
        features_extractor_kwargs={"cnn_output_dim": 5},
    ),
    "ppo-zoo-stack": case(
        *("PPO", vector(3), TORQUES, "MlpPolicy", "1.7 2.9", {}),
        net_arch=[8],
        zoo={"frame_stack": 3, "normalize": True, "env_wrapper": "sb3_contrib.common.wrappers.TimeFeatureWrapper"},
    ),
    "ppo-zoo-image-stack": case("PPO", image(5, 4, 2), FOUR, releases="2.9", net_arch=[6], zoo={"frame_stack": 2}),
    "ppo-custom-cnn": case(
        *("PPO", image(6, 8, 3), FOUR, "CnnPolicy", "1.7 2.9"),
        net_arch=TOWERS,
        share_features_extractor=False,
        features_extractor_class=extractors.SmallCnn,
        features_extractor_kwargs={"features_dim": 7, "activation": nn.ELU},
    ),
    "a2c-bits": case("A2C", spaces.MultiBinary(5), spaces.MultiBinary(3), net_arch=[8], activation_fn=nn.PReLU),
    "a2c-sde": case("A2C", vector(5, np.float64), TORQUES, normalize={}, settings=SDE, net_arch=[8], use_expln=True),
    "trpo-box": case("TRPO", spaces.Box(-20, 20, (2, 3)), TORQUES, net_arch=TOWERS, activation_fn=nn.SiLU),
    "ars-linear": case("ARS", vector(5), TORQUES, "LinearPolicy", normalize={"norm_reward": False}),
    "ars-box": case("ARS", vector(5), TORQUES, net_arch=[7]),
    "ars-discrete": case("ARS", vector(5), FOUR, net_arch=[7]),
    "sac-normalized": case("SAC", vector(5), TORQUES, normalize={}, net_arch=[8, 7]),
    "sac-sde": case("SAC", vector(5), TORQUES, settings=SDE, net_arch=[8], clip_mean=0.4),
    "sac-her": case("SAC", GOAL, TORQUES, "MultiInputPolicy", normalize={}, net_arch=[8], her=True),
    "sac-custom-dict": case(
        *("SAC", in_order(position=vector(3), mode=spaces.Discrete(3)), TORQUES, "MultiInputPolicy", "2.0"),
        net_arch=[6],
        features_extractor_class=extractors.GatedParts,
        features_extractor_kwargs={"width": 5},
    ),
    "tqc-box": case("TQC", vector(5), TORQUES, net_arch=[8], n_quantiles=3, activation_fn=nn.LeakyReLU),
    "td3-box": case("TD3", vector(5), TORQUES, net_arch={"pi": [8, 7], "qf": [5]}),
    "ddpg-box": case("DDPG", vector(5), TORQUES, net_arch=[8], activation_fn=nn.Tanh),
    "dqn-dense": case("DQN", vector(5), FOUR, net_arch=[8, 7]),
    "dqn-cnn": case("DQN", image(36, 44, 2), FOUR, "CnnPolicy", "1.7", features_extractor_kwargs=SMALL),
    "qrdqn-dense": case("QRDQN", vector(5), FOUR, net_arch=[8], n_quantiles=5),
    "recurrentppo-two-layers": case(
        "RecurrentPPO",
        vector(5),
        TORQUES,
        "MlpLstmPolicy",
        "",
        {},
        net_arch=TOWERS,
        lstm_hidden_size=6,
        n_lstm_layers=2,
    ),
    "recurrentppo-shared": case(
        *("RecurrentPPO", GOAL, FOUR, "MultiInputLstmPolicy"),
        net_arch=[],
        lstm_hidden_size=6,
        shared_lstm=True,
        enable_critic_lstm=False,
    ),
    "recurrentppo-plain-critic": case(
        "RecurrentPPO",
        vector(5),
        FOUR,
        "MlpLstmPolicy",
        "2.9",
        net_arch=[5],
        lstm_hidden_size=6,
        enable_critic_lstm=False,
    ),
    "maskableppo-discrete": case("MaskablePPO", vector(5), FOUR, normalize={}, net_arch=TOWERS),
    "maskableppo-dict": case("MaskablePPO", MIXED, spaces.MultiDiscrete([3, 4]), "MultiInputPolicy", net_arch=[8]),
    "maskableppo-bits": case("MaskablePPO", vector(5), spaces.MultiBinary(3), releases="2.9", net_arch=[8]),
    # These two fit checkpoints in RLlib's corpus.
    "ppo-as-rllibs": case("PPO", vector(4), RLLIBS, releases="2.9", normalize={"norm_reward": False}, net_arch=[11, 7]),
    "sac-as-rllibs": case("SAC", vector(5), RLLIBS, "MlpPolicy", "2.9", {}, net_arch={"pi": [11, 7], "qf": [9, 5]}),
    "ppo-own-policy-refused": case("PPO", vector(5), FOUR, OwnPolicy, "2.9", net_arch=[4]),
    "ppo-own-activation-refused": case("PPO", vector(5), FOUR, releases="2.9", net_arch=[4], activation_fn=nn.Softmin),
    "crossq-refused": case("CrossQ", vector(5), TORQUES, releases="2.9", net_arch=[4]),
}


def trained(about, algorithm, env):
    settings = {"policy_kwargs": about["policy_kwargs"], "seed": 0, "device": "cpu", **about["settings"]}
    name, policy = about["algorithm"], about["policy"]
    if name == "ARS":
        settings |= {"n_delta": 2, "zero_policy": False}
    elif "PPO" in name or name in ("A2C", "TRPO"):
        settings |= {"n_steps": 24} | ({} if name == "A2C" else {"batch_size": 24})
    else:
        settings |= {"buffer_size": 200, "learning_starts": 42, "batch_size": 8}
    if about["her"] and RELEASE == "1.0":
        return sb3.HER("MlpPolicy", env, algorithm, max_episode_length=20, online_sampling=True, **settings).learn(48)
    if about["her"]:
        settings["replay_buffer_class"] = sb3.HerReplayBuffer
        settings["replay_buffer_kwargs"] = {"max_episode_length": 20} if IS_GYM else {}
    return algorithm(policy, env, **settings).learn(48)


def add_noise(model):
    """So that no bias is zero. Target networks get none. The weights are rounded, which makes them compress."""
    for name, weight in model.policy.named_parameters():
        if "target" not in name:
            scale = weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.3
            weight.data = torch.round((weight.data * 0.5 + torch.randn_like(weight) * scale) * 128) / 128
    for module in model.policy.modules():
        if getattr(module, "optimizer", None):
            module.optimizer.state.clear()


def outputs_of(model, observation, state, mask):
    """What `predict` gives, with the value or the Q-values and the Gaussian where this release can be asked."""
    options = {} if mask is None else {"action_masks": mask}
    action, next_state = model.predict(observation, state, deterministic=True, **options)
    row, policy = {"action": action[0]}, model.policy
    if RELEASE == "1.0":
        return row, next_state
    tensor = policy.obs_to_tensor(observation)[0]
    with torch.no_grad():
        if hasattr(policy, "q_net"):
            row["q_values"] = policy.q_net(tensor)[0]
        elif hasattr(policy, "quantile_net"):
            row["q_values"] = policy.quantile_net(tensor).mean(1)[0]
        elif hasattr(policy, "lstm_actor"):
            from sb3_contrib.common.recurrent.type_aliases import RNNStates

            zeros = (torch.zeros(policy.lstm_hidden_state_shape),) * 2
            memory = RNNStates(zeros, zeros) if state is None else model.both_memories
            _, value, _, model.both_memories = policy(tensor, memory, torch.zeros(1))
            row["value"] = value[0, 0]
        elif hasattr(policy, "value_net"):
            row["value"] = policy.predict_values(tensor)[0, 0]
            normal = getattr(policy.get_distribution(tensor), "distribution", None)
        elif hasattr(getattr(policy, "actor", None), "action_dist"):
            policy.actor(tensor, deterministic=True)
            normal = policy.actor.action_dist.distribution
    if isinstance(normal := locals().get("normal"), torch.distributions.Normal):
        row["action_dist_inputs"] = torch.cat([normal.mean[0], normal.stddev[0].log()])
    return row, next_state


def episode(model, env, inner):
    """One episode in the wrapped environment, with the observations that the innermost one gave."""
    seen, draw = [], inner.draw

    def noting(space):
        value = draw(space)
        if space is inner.drawn_space:
            seen.append(dict(value) if isinstance(value, dict) else value)
        return value

    inner.draw, inner.drawn_space = noting, inner.observation_space
    rows, state, observation = [], None, env.reset()
    for _ in range(STEPS):
        mask = inner.action_masks() if "Maskable" in type(model).__name__ else None
        row, state = outputs_of(model, observation, state, mask)
        raw = seen[-1]
        row |= {f"obs_{key}": part for key, part in raw.items()} if isinstance(raw, dict) else {"obs": raw}
        rows.append(row | ({} if mask is None else {"action_mask": mask}))
        observation = env.step(row["action"][None])[0]
    return {name: np.stack([np.asarray(row[name]) for row in rows]) for name in rows[0]}


def scrub(path):
    """Pickled schedules hold the paths of their source. Those become neutral ones of the same length."""
    folders = [str(Path(module.__file__).parents[1]).encode() for module in (sb3, extractors, torch)]
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != "system_info.txt"}
    data = json.loads(members["data"])
    for value in data.values():
        if isinstance(value, dict) and ":serialized:" in value:
            pickled = base64.b64decode(value[":serialized:"])
            for folder in folders:
                pickled = pickled.replace(folder, b"/" + b"x" * (len(folder) - 1))
            value[":serialized:"] = base64.b64encode(pickled).decode()
    members["data"] = json.dumps(data, indent=4).encode()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write_zoo_files(folder, name, algorithm, config):
    (folder / name).mkdir()
    for file, values in (("args", {"algo": algorithm.lower(), "env": name, "env_kwargs": None}), ("config", config)):
        (folder / name / f"{file}.yml").write_text(yaml.dump(OrderedDict(sorted(values.items()))))


def write_case(folder, about):
    algorithm = getattr(sb3, about["algorithm"], None) or getattr(contrib, about["algorithm"])
    inner, zoo = Noise(about["observations"], about["actions"]), about["zoo"] or {}
    wrapped = TimeFeatureWrapper(gym.Wrapper(inner), max_steps=200) if "env_wrapper" in zoo else inner
    env = normalizer = DummyVecEnv([lambda: wrapped])
    if about["normalize"] is not None:
        env = normalizer = VecNormalize(env, **about["normalize"])
    if "frame_stack" in zoo:
        env = VecFrameStack(env, zoo["frame_stack"])
    model = trained(about, algorithm, env)
    add_noise(model)
    name = "Pendulum-v1" if zoo else "model"  # the id of an environment whose episodes have 200 steps
    model.save(folder / f"{name}.zip")
    scrub(folder / f"{name}.zip")
    if zoo:
        write_zoo_files(folder, name, about["algorithm"], zoo)
    if about["normalize"] is not None:
        normalizer.save(folder / (f"{name}/vecnormalize.pkl" if zoo else "statistics.pkl"))
        normalizer.training = False
    np.savez_compressed(folder / "expected.npz", **episode(model, env, inner))
    facts = {"release": sb3.__version__, "algorithm": about["algorithm"], "assume": about["assume"] or {}}
    facts["needs_code"] = "features_extractor_class" in about["policy_kwargs"]
    (folder / "case.json").write_text(json.dumps(facts, indent=2) + "\n")


def write_run(folder):
    """A trained PPO as the Zoo and SB3's callbacks leave it, with every kind of log, and SB3's own evaluation."""
    from stable_baselines3.common.logger import configure

    def monitored(number):
        return lambda: Monitor(gym.make("CartPole-v1"), str(folder / str(number)))

    env = VecNormalize(DummyVecEnv([monitored(0), monitored(1)]))
    model = sb3.PPO("MlpPolicy", env, n_steps=512, seed=0, policy_kwargs={"net_arch": [16, 16]}, learning_rate=2e-3)
    model.set_logger(configure(str(folder / "PPO_1"), ["csv", "tensorboard"]))
    judged = VecNormalize(DummyVecEnv([lambda: Monitor(gym.make("CartPole-v1"))]))
    judge = EvalCallback(judged, log_path=folder, eval_freq=2048, verbose=0)
    model.learn(16384, [CheckpointCallback(3072, folder, save_vecnormalize=True), judge])
    model.save(folder / "CartPole-v1.zip")
    write_zoo_files(folder, "CartPole-v1", "PPO", {"normalize": True, "n_steps": 512, "n_timesteps": 16384})
    env.save(folder / "CartPole-v1" / "vecnormalize.pkl")
    for file in folder.glob("*.zip"):
        scrub(file)
    for file in folder.glob("PPO_1/events*"):
        file.rename(file.with_name("events.out.tfevents.0.host"))
    returns, game = [], gym.make("CartPole-v1")
    for seed in range(5):
        observation, is_over = game.reset(seed=seed)[0], False
        returns.append(0.0)
        while not is_over:
            action, _ = model.predict(env.normalize_obs(observation), deterministic=True)
            observation, reward, *ends, _ = game.step(action)
            returns[-1], is_over = returns[-1] + reward, any(ends)
    (folder / "returns.json").write_text(json.dumps(returns) + "\n")


def main(root, wanted=""):
    torch.set_num_threads(1)
    if RELEASE == "2.9":  # as a class in the training script itself is saved
        cloudpickle.register_pickle_by_value(extractors)
    for name, about in {**CASES, "run": None}.items():
        exists = about and (hasattr(sb3, about["algorithm"]) or hasattr(contrib, about["algorithm"]))
        is_due = exists and RELEASE in (about["releases"] or RELEASE) if about else RELEASE == "2.9"
        folder = Path(root, f"sb{RELEASE}-{name}")
        if is_due and (wanted in name if wanted else not folder.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            write_case(folder, about) if about else write_run(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
