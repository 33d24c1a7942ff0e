"""Seeded training scripts for a Ray release, about half of them with one mistake of the kinds that people make.

Nothing here asks the checker or its tables. Whether a mistake is one is for Ray to say: see record.py.
"""

import random
from dataclasses import dataclass, field

RELEASES = ("1.13", "2.9", "2.61")
ALGORITHMS = {
    "1.13": ("PPO", "PPO", "PPO", "DQN", "DQN", "SAC", "SAC", "A2C", "PG", "DDPG"),
    "2.9": ("PPO", "PPO", "PPO", "DQN", "DQN", "SAC", "SAC"),
    "2.61": ("PPO", "PPO", "PPO", "PPO", "DQN", "DQN", "SAC", "SAC", "APPO", "IMPALA"),
}
# A setting's name in 2.61, and then in 2.9 and 1.13. None where the release has none.
OLDER_NAMES = {
    "num_env_runners": ("num_rollout_workers", "num_workers"),
    "num_envs_per_env_runner": ("num_envs_per_worker", "num_envs_per_worker"),
    "minibatch_size": ("sgd_minibatch_size", "sgd_minibatch_size"),
    "num_epochs": ("num_sgd_iter", "num_sgd_iter"),
    "train_batch_size_per_learner": ("train_batch_size", "train_batch_size"),
    "lambda_": ("lambda_", "lambda"),
    "min_time_s_per_iteration": ("min_time_s_per_iteration", "min_time_s_per_reporting"),
    "min_sample_timesteps_per_iteration": ("min_sample_timesteps_per_iteration", "timesteps_per_iteration"),
    "metrics_num_episodes_for_smoothing": ("metrics_num_episodes_for_smoothing",) * 2,
    "num_steps_sampled_before_learning_starts": ("num_steps_sampled_before_learning_starts", "learning_starts"),
    "callbacks_class": ("callbacks_class", "callbacks"),
}
SETTERS = {
    "environment": "env env_config normalize_actions clip_actions clip_rewards",
    "env_runners": "num_env_runners num_envs_per_env_runner rollout_fragment_length batch_mode observation_filter "
    "env_to_module_connector gym_env_vectorize_mode compress_observations preprocessor_pref",
    "framework": "framework",
    "reporting": "min_time_s_per_iteration min_sample_timesteps_per_iteration metrics_num_episodes_for_smoothing",
    "evaluation": "evaluation_interval evaluation_duration evaluation_duration_unit evaluation_config",
    "debugging": "seed log_level",
    "multi_agent": "policies policy_mapping_fn policies_to_train count_steps_by",
    "callbacks": "callbacks_class on_episode_end on_train_result",
    "rl_module": "model_config",
    "exploration": "exploration_config",
}
SETTER_OF = {name: setter for setter, names in SETTERS.items() for name in names.split()}

VECTOR, CHOICE, TORQUE = "spaces.Box(-1.0, 1.0, (5,))", "spaces.Discrete(3)", "spaces.Box(-1.0, 1.0, (2,))"
IMAGE, FILTERS = "spaces.Box(0.0, 1.0, (12, 12, 2))", "[[4, [4, 4], 2], [8, [6, 6], 1]]"
STRUCTURED = (
    "spaces.Discrete(6)",
    "spaces.MultiDiscrete([3, 4])",
    "spaces.Dict({'place': spaces.Box(-1.0, 1.0, (3,)), 'mode': spaces.Discrete(2)})",
    "spaces.Tuple([spaces.Box(-1.0, 1.0, (3,)), spaces.Discrete(2)])",
)
OTHER_OBSERVATIONS = (*STRUCTURED, "spaces.Box(-1.0, 1.0, (3, 4))", "spaces.MultiBinary(4)", IMAGE)
OTHER_ACTIONS = (
    *(CHOICE, TORQUE, "spaces.MultiDiscrete([2, 3])", "spaces.MultiBinary(3)", "spaces.Box(-1.0, 1.0, (2, 2))"),
    "spaces.Tuple([spaces.Discrete(2), spaces.Box(-1.0, 1.0, (1,))])",
    "spaces.Dict({'gear': spaces.Discrete(2), 'turn': spaces.Box(-1.0, 1.0, (1,))})",
)
FLATTEN = "lambda env, spaces, device: FlattenObservations()"

# Values that people give, by the algorithms that have the setting ("" for all).
GOOD = {
    "": {
        "gamma": (0.9, 0.99, 1.0, 0),
        "seed": (0, 7, None),
        "num_envs_per_env_runner": (1, 2),
        "clip_rewards": (True, False, 1.0, None),
        "log_level": ("ERROR", "WARN"),
        "metrics_num_episodes_for_smoothing": (10, 100),
    },
    "PPO DQN A2C PG APPO IMPALA": {"lr": (1e-3, 5e-5, 0.0)},
    "PPO DQN SAC A2C APPO IMPALA": {"grad_clip": (0.5, 40, 10.0)},
    "PPO A2C APPO IMPALA": {"entropy_coeff": (0, 0.01), "vf_loss_coeff": (0.5, 1)},
    "PPO": {
        "lambda_": (0.95, 1),
        "clip_param": (0.1, 0.3),
        "vf_clip_param": (10, 100.0),
        "kl_coeff": (0.0, 0.2),
        "kl_target": (0.01, 0.02),
        "num_epochs": (1, 2),
        "minibatch_size": (8, 16, 32),
    },
    "DQN": {"double_q": (True, False), "dueling": (True, False), "num_atoms": (1, 5)},
    "DQN SAC DDPG": {"n_step": (1,), "target_network_update_freq": (1, 100)},
    "SAC DDPG": {"tau": (0.005, 1.0), "twin_q": (True, False)},
    "SAC": {"initial_alpha": (1.0, 0.2), "target_entropy": ("auto", -1.0)},
}
MODEL_VALUES = {
    "fcnet_hiddens": (8, "[8, 8]", [8.0], [0], [-4], None, [[8, 8]], [], (8, 4), ["8"]),
    "fcnet_activation": ("ReLU", "Tanh", "leaky_relu", "gelu", "sigmoid", "elu", "swish", "rleu", None, "linear"),
}
INITIALIZERS = ("orthogonal", "orthogonal_", "xavier_uniform", "xavier_uniform_", "he_normal", "kaiming_normal_")
ENV_NAMES = (
    *("CartPole-v0", "CartPole-v1", "CartPole-v2", "Cartpole-v1", "Pendulum-v0", "Pendulum-v1", "FrozenLake-v0"),
    *("FrozenLake-v1", "Taxi-v2", "Taxi-v3", "Blackjack-v1", "MountainCar-v0", "Acrobot-v0", "Acrobot-v1"),
)


class Source(str):
    """Python to write as it is."""

    __repr__ = str.__str__


@dataclass
class Case:
    """One script in the making."""

    release: str
    algorithm: str
    rng: random.Random
    settings: dict = field(default_factory=dict)
    model: dict = field(default_factory=dict)
    observations: str = VECTOR
    actions: str = CHOICE
    agents: bool = False
    definitions: list = field(default_factory=list)
    setter_of: dict = field(default_factory=dict)
    mistake: str = ""
    # Ray may train this, and then not as it is written, or on a value for which the algorithm is not defined.
    is_wrong_anyway: bool = False

    @property
    def is_new(self):
        return self.release == "2.61"

    def pick(self, *values):
        return self.rng.choice(values)

    def good_values(self):
        tables = [table for owners, table in GOOD.items() if not owners or self.algorithm in owners.split()]
        return {name: values for table in tables for name, values in table.items()}


def start(case):
    """A small config that trains."""
    name, settings = case.algorithm, case.settings
    settings.update(env=Source("Yard"), framework="torch", num_env_runners=0, train_batch_size_per_learner=32)
    settings.update(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0)
    case.model["fcnet_hiddens"] = case.pick([8], [8, 8], [16, 4])
    continuous = name in ("SAC", "DDPG") or (name != "DQN" and case.rng.random() < 0.4)
    case.actions = TORQUE if continuous else CHOICE
    if name == "PPO":
        settings.update(minibatch_size=16, num_epochs=1)
    if name in ("DQN", "SAC", "DDPG"):
        settings.update(num_steps_sampled_before_learning_starts=0, train_batch_size_per_learner=8)
        settings.update(rollout_fragment_length=8)
    elif case.release == "1.13" or name in ("APPO", "IMPALA"):
        settings.update(rollout_fragment_length=16)
    if name == "DDPG":
        settings.update(actor_hiddens=[8], critic_hiddens=[8])
        case.model.clear()
    good = case.good_values()
    for key in case.rng.sample(sorted(good), case.rng.randint(1, 4)):
        settings[key] = case.pick(*good[key])


def named_env(case):
    box = case.pick("Pendulum-v1", "MountainCarContinuous-v0")
    case.settings["env"] = box if case.actions == TORQUE else case.pick("CartPole-v1", "Acrobot-v1")


def structured_observations(case):
    case.observations = case.pick(*STRUCTURED)
    if case.is_new:
        case.settings["env_to_module_connector"] = Source(FLATTEN)


def image(case):
    if case.algorithm in ("PPO", "DQN", "A2C", "PG"):
        case.observations = IMAGE
        case.model = {"conv_filters": Source(FILTERS)}


def memory(case):
    if case.algorithm in ("PPO", "A2C"):
        case.model.update(use_lstm=True, lstm_cell_size=8, max_seq_len=4)


def evaluation(case):
    case.settings.update(evaluation_interval=1, evaluation_duration=case.pick(1, 2))


def schedule(case):
    if case.algorithm in ("PPO", "DQN"):
        case.settings["lr" if case.is_new else "lr_schedule"] = [[0, 1e-3], [1000, 1e-5]]


def normalising(case):
    if case.is_new:
        case.settings["env_to_module_connector"] = Source("lambda env, spaces, device: MeanStdFilter()")
    else:
        case.settings["observation_filter"] = "MeanStdFilter"


def two_agents(case):
    if case.algorithm == "PPO":
        case.agents = True
        case.settings.pop("num_envs_per_env_runner", None)
        mapping = case.pick("lambda agent_id, *args, **kwargs: agent_id", "lambda agent_id, episode, **kw: 'left'")
        case.settings.update(policies=Source("{'left', 'right'}"), policy_mapping_fn=Source(mapping))


def callbacks(case, method="on_episode_end", parameters="self, *, episode, **kwargs"):
    case.definitions.append(f"class Watch(DefaultCallbacks):\n    def {method}({parameters}):\n        pass\n")
    case.settings["callbacks_class"] = Source("Watch")


def plain(case):
    pass


FEATURES = (
    *(plain, plain, named_env, named_env, structured_observations, image, memory, evaluation, schedule),
    *(normalising, two_agents, callbacks),
)


def any_setting(case):
    names = {*case.good_values(), "train_batch_size_per_learner", "rollout_fragment_length"}
    return case.pick(*sorted(names - {"log_level", "clip_rewards"}))


def wrong_type(case):
    name = any_setting(case)
    value = case.pick(*(v for v in case.good_values().get(name, (16,)) if v not in (None, "auto")))
    case.settings[name] = case.pick(str(value), (value,), [value, value], None)
    case.is_wrong_anyway = isinstance(value, bool) and case.settings[name] is not None


def wrong_number(case):
    counts = ("num_epochs", "minibatch_size", "train_batch_size_per_learner", "rollout_fragment_length", "n_step")
    counts += ("num_envs_per_env_runner", "num_atoms", "seed")
    name = any_setting(case)
    if name in counts:
        case.settings[name] = case.pick(0, -2, 2.5, 8.0)
        case.is_wrong_anyway = name != "seed" and case.settings[name] != 8.0
    else:
        case.settings[name] = case.pick(-0.5, -2)
        case.is_wrong_anyway = name != "target_entropy"


def misspelt_name(case):
    names = ("gama", "learning_rate", "batch_size", "num_worker", "entropy_coef", "fcnet_hiddens", "horizon")
    case.settings[case.pick(*names)] = 8
    case.is_wrong_anyway = True


def name_of_other_algorithm(case):
    name, value = case.pick(("clip_param", 0.2), ("tau", 0.1), ("dueling", True), ("vtrace", True), ("kl_coeff", 0.1))
    case.settings[name] = value
    case.is_wrong_anyway = name not in case.good_values() and not (case.algorithm == "APPO" and name != "dueling")


def wrong_setter(case):
    name = case.pick("gamma", "num_env_runners", "seed")
    case.settings.setdefault(name, 1)
    case.setter_of[name] = case.pick("environment", "evaluation", "resources", "debugging")
    case.is_wrong_anyway = case.release != "1.13" and case.setter_of[name] != SETTER_OF.get(name)


def wrong_word(case):
    words = {
        "batch_mode": ("complete_episode", "truncate", "complete_episodes"),
        "framework": ("pytorch", "Torch"),
        "log_level": ("warn", "VERBOSE", "WARNING"),
        "preprocessor_pref": ("atari", "rllib"),
        "evaluation_duration_unit": ("steps", "timesteps"),
        "gym_env_vectorize_mode" if case.is_new else "observation_filter": ("MeanStd", "parallel"),
    }
    if case.algorithm == "DQN" and case.release != "1.13":
        words["td_error_loss_fn"] = ("l2", "mse")
    name = case.pick(*sorted(words))
    case.settings[name] = case.pick(*words[name])
    case.is_wrong_anyway = case.settings[name] in ("complete_episode", "truncate", "steps", "atari")
    if name == "evaluation_duration_unit":
        evaluation(case)


def other_observations(case):
    case.observations = case.pick(*OTHER_OBSERVATIONS)


def other_actions(case):
    case.actions = case.pick(*OTHER_ACTIONS)


def env_name(case):
    case.settings["env"] = case.pick(*ENV_NAMES)


def env_instance(case):
    case.settings["env"] = Source(case.pick("Yard({})", "gym.make('CartPole-v1')", "lambda config: Yard(config)"))


def env_constructor(case):
    case.definitions.append("class Field(Yard):\n    def __init__(self):\n        super().__init__({})\n")
    case.settings["env"] = Source("Field")


def model_value(case):
    name = case.pick(*sorted(MODEL_VALUES))
    case.model[name] = case.pick(*MODEL_VALUES[name])
    case.is_wrong_anyway = case.algorithm == "DDPG" or case.model[name] == [0]


def model_option(case):
    options = [{"free_log_std": True}, {"use_lstm": True, "max_seq_len": 4, "lstm_cell_size": case.pick(8, 8, 0, 8.0)}]
    if case.is_new:
        options += [{"fcnet_kernel_initializer": case.pick(*INITIALIZERS)}] * 2
    else:
        options += [{"custom_model": "never_registered"}, {"use_lstm": True, "use_attention": True}]
    case.model.update(case.pick(*options))
    case.is_wrong_anyway = case.algorithm in ("DDPG", "SAC") and not case.is_new


def filters(case):
    case.observations = IMAGE
    wrong = ("[[4, [4, 4], 2], [8, [3, 3], 1]]", "[[4, [4, 4], 2], [8, [9, 9], 1]]", "[[4, [4, 4]]]", "[4, 4, 2]")
    case.model = {"conv_filters": Source(case.pick(*wrong, "[[4, 4, 2], [8, 6, 1]]", "[[4, [4, 4], 0]]"))}
    case.is_wrong_anyway = case.algorithm == "DDPG"


def batch_sizes(case):
    if case.algorithm == "PPO":
        case.settings.update(case.pick({"minibatch_size": 64}, {"rollout_fragment_length": 25}, {"use_gae": False}))
    elif case.algorithm in ("APPO", "IMPALA"):
        case.settings.update(case.pick({"minibatch_size": 24}, {"minibatch_size": 64}, {"vtrace": False}))
    elif case.algorithm in ("DQN", "SAC", "DDPG"):
        case.settings.update(n_step=case.pick(3, 12))


def wrong_schedule(case):
    points = (
        [[0, 1e-3]],
        [[10, 1e-3], [100, 1e-4]],
        [1e-3, 1e-4],
        [[0, 1e-3, 5], [9, 1e-4, 5]],
        [[0, 1e-3], [9, 1e-4]],
    )
    name = case.pick("lr", "lr_schedule", *(["entropy_coeff"] if case.algorithm == "PPO" else []))
    case.settings[name] = case.pick(*points)
    case.is_wrong_anyway = case.algorithm in ("SAC", "DDPG", "PG")


def evaluation_value(case):
    evaluation(case)
    case.settings.update(
        case.pick(
            {"evaluation_duration": case.pick(0, "auto", 1.5, "2")},
            {"evaluation_interval": case.pick("1", 1.0)},
            {"evaluation_config": case.pick({"explore": False}, "greedy")},
        )
    )


def wrong_callbacks(case):
    signatures = (
        ("on_episode_end", "self, episode"),
        ("on_episode_end", "self, *, worker, base_env, policies, episode, env_index, **kwargs"),
        ("on_episode_start", "self, *, episode, env_runner, metrics_logger, **kwargs"),
        ("on_episode_step", "self, info"),
        ("on_episode_step", "self, episode, **kwargs"),
        ("on_train_result", "self, *, trainer, result, **kwargs"),
        ("on_train_result", "self, *, algorithm, result, **kwargs"),
        ("on_train_result", "self, result"),
        ("on_sample_end", "self, *, samples, **kwargs"),
    )
    callbacks(case, *case.pick(*signatures))
    if case.rng.random() < 0.2:
        case.settings["callbacks_class"] = Source("Watch()")


def wrong_mapping(case):
    case.algorithm = "PPO"
    case.settings.clear()
    start(case)
    two_agents(case)
    mappings = (
        *("lambda agent_id: agent_id", "lambda agent_id, episode: agent_id", "lambda: 'left'"),
        *("lambda agent_id, episode, worker, **kwargs: agent_id", "lambda agent_id, *args, **kwargs: 'main'", "'left'"),
    )
    if case.rng.random() < 0.7:
        case.settings["policy_mapping_fn"] = Source(case.pick(*mappings))
    elif case.rng.random() < 0.5:
        case.settings["policies_to_train"] = case.pick(["left"], ["main"])
    else:
        del case.settings["policy_mapping_fn"]


def connector_or_exploration(case):
    if case.is_new:
        makers = ("MeanStdFilter()", "lambda: MeanStdFilter()", "lambda env: MeanStdFilter()", "[MeanStdFilter()]")
        case.settings["env_to_module_connector"] = Source(case.pick(*makers, "lambda env, spaces: MeanStdFilter()"))
    else:
        kinds = ("EpsilonGreedy", "GaussianNoise", "SoftQ", "StochasticSampling", "Greedy", "OrnsteinUhlenbeckNoise")
        case.settings["exploration_config"] = {"type": case.pick(*kinds)}


def replay_buffer(case):
    if case.algorithm not in ("DQN", "SAC"):
        return other_actions(case)
    kinds = ("MultiAgentReplayBuffer", "EpisodeReplayBuffer", "PrioritizedBuffer", "MultiAgentPrioritizedReplayBuffer")
    wrong = case.pick({"type": case.pick(*kinds)}, {"capacity": case.pick(0, -1, "1000", 1000, 1e3)})
    case.settings["replay_buffer_config"] = wrong
    return None


MISTAKES = (
    *(wrong_type, wrong_type, wrong_number, wrong_number, misspelt_name, name_of_other_algorithm, wrong_setter),
    *(wrong_word, other_observations, other_actions, env_name, env_instance, env_constructor, model_value),
    *(model_option, filters, batch_sizes, wrong_schedule, evaluation_value, wrong_callbacks, wrong_mapping),
    *(connector_or_exploration, replay_buffer),
)


def make_case(release, seed):
    rng = random.Random(f"{release} {seed}")
    case = Case(release, rng.choice(ALGORITHMS[release]), rng)
    start(case)
    if rng.random() < 0.7:  # Ray trains about a third of these all the same
        mistake = rng.choice(MISTAKES)
        case.mistake = mistake.__name__
        mistake(case)
    else:
        rng.choice(FEATURES)(case)
    return case


def environment_source(case):
    def each(value):
        return f"{{'left': {value}, 'right': {value}}}" if case.agents else value

    is_gym = case.release == "1.13"
    seen = each("self.space.sample()")
    over, never = (
        ("{'__all__': self.steps >= 6}", "{'__all__': False}") if case.agents else ("self.steps >= 6", "False")
    )
    lines = [f"class Yard({'MultiAgentEnv' if case.agents else 'gym.Env'}):", "    def __init__(self, config=None):"]
    lines += ["        super().__init__()", f"        self.space = {case.observations}"]
    if case.agents and case.is_new:
        lines += ["        self.agents = self.possible_agents = ['left', 'right']"]
        lines += [f"        self.observation_spaces = {each('self.space')}"]
        lines += [f"        self.action_spaces = {each(case.actions)}"]
    else:
        lines += ["        self._agent_ids = {'left', 'right'}"] if case.agents else []
        lines += ["        self.observation_space = self.space", f"        self.action_space = {case.actions}"]
    lines += [f"    def reset({'self' if is_gym else 'self, *, seed=None, options=None'}):", "        self.steps = 0"]
    lines += [f"        return {seen}{'' if is_gym else ', {}'}", "    def step(self, action):"]
    lines += [
        "        self.steps += 1",
        f"        return {seen}, {each('1.0')}, {over}, {'' if is_gym else never + ', '}{{}}",
    ]
    return "\n".join(lines) + "\n"


def named_settings(case):
    """Each setting as (setter, name, value), under the release's names."""
    settings = dict(case.settings)
    if case.model and case.is_new:
        settings["model_config"] = case.model
    elif case.model and case.algorithm == "SAC":
        homes = ("policy_model", "Q_model") if case.release == "1.13" else ("policy_model_config", "q_model_config")
        settings.update(dict.fromkeys(homes, case.model))
    elif case.model:
        settings["model"] = case.model
    for name, value in settings.items():
        setter = case.setter_of.get(name) or SETTER_OF.get(name, "training")
        if not case.is_new:
            name = OLDER_NAMES.get(name, (name, name))[case.release == "1.13"]
            setter = setter.replace("env_runners", "rollouts")
        yield setter, name, value


def config_source(case):
    if case.release == "1.13":
        config = {}
        for setter, name, value in named_settings(case):
            (config.setdefault("multiagent", {}) if setter == "multi_agent" else config)[name] = value
        package = "a3c" if case.algorithm == "A2C" else case.algorithm.lower()
        entries = "".join(f"    {name!r}: {value!r},\n" for name, value in config.items())
        head = f"from ray.rllib.agents.{package} import {case.algorithm}Trainer\n"
        return head, f"config = {{\n{entries}}}\nalgorithm = {case.algorithm}Trainer(config=config)\n"
    calls = {}
    for setter, name, value in named_settings(case):
        calls.setdefault(setter, []).append(f"{name}={value!r}")
    chain = "".join(f"    .{setter}({', '.join(arguments)})\n" for setter, arguments in calls.items())
    head = f"from ray.rllib.algorithms.{case.algorithm.lower()} import {case.algorithm}Config\n"
    return head, f"config = (\n    {case.algorithm}Config()\n{chain})\nalgorithm = config.build()\n"


def script(case):
    gym, package = ("gym", "agents") if case.release == "1.13" else ("gymnasium", "algorithms")
    head, config = config_source(case)
    head += f"import {gym} as gym\nfrom {gym} import spaces\nfrom ray.rllib.env import MultiAgentEnv\n"
    head += f"from ray.rllib.{package}.callbacks import DefaultCallbacks\n"
    head += "from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter\n" if case.is_new else ""
    return "\n".join([head, environment_source(case), *case.definitions, f"{config}algorithm.train()\n"])
