"""Draws a seeded combination of algorithm, spaces, options, connectors and user's code, as plain data.

Only the commonest combinations that Ray rejects are avoided here: the writer tries each, and notes the others.
"""

import random

INF = float("inf")


class Dice:
    """Random choices for one case."""

    def __init__(self, release, stack, seed, frameworks):
        generator = random.Random(f"{release} {stack} {seed}")
        self.random, self.randint, self.sample = generator.random, generator.randint, generator.sample
        self.choice, self.choices = generator.choice, generator.choices
        self.release, self.stack, self.framework = release, stack, self.choice(frameworks)

    def start(self, *options):
        """A Discrete space's first value, where this release's gym has one."""
        return self.choice(options) if self.release >= (2, 0) else 0

    def chance(self, probability):
        return self.random() < probability

    def pick(self, *options):
        return self.choice(options)


def box(low, high, shape, dtype="float32"):
    return {"kind": "box", "low": low, "high": high, "shape": list(shape), "dtype": dtype}


def discrete(size, start=0):
    return {"kind": "discrete", "n": size, "start": start}


def multi_discrete(*sizes):
    return {"kind": "multi_discrete", "nvec": list(sizes)}


def nested(dice, part, depth=0):
    """A Tuple or a Dict, whose keys are in no particular order."""
    parts = [
        nested(dice, part, depth + 1) if depth == 0 and dice.chance(0.15) else part(dice)
        for _ in range(dice.randint(2, 3))
    ]
    if dice.chance(0.3):
        return {"kind": "tuple", "parts": parts}
    if dice.chance(0.35):
        parts[-1] = parts[0]  # parts of one size can change places without an error
    keys = dice.sample(["goal", "position", "speed", "ammo", "Zone"], len(parts))
    return {"kind": "dict", "keys": keys if dice.chance(0.5) else sorted(keys), "parts": parts}


def vector(dice):
    size = dice.randint(2, 5)
    return dice.pick(
        box(-2, 2, [size]),
        box(-1, 1, [size]),
        box(-INF, INF, [size]),
        box(-INF, INF, [size], "float64"),
        box(0, 9, [size], dice.pick("int64", "int32", "uint8")),
    )


def observation_part(dice):
    if dice.chance(0.55):
        return vector(dice)
    return dice.pick(
        discrete(3),
        discrete(3),
        discrete(3, start=dice.start(1, -1)),
        multi_discrete(2, 3),
        {"kind": "multi_binary", "n": 3},
        box(-1, 1, [2, 3]),
        box(-1, 1, dice.pick([0], [], [1])),
        dice.pick(box(-1, 1, [128]), box(0, 255, [128], "uint8")),
    )


def image(dice, channels=2):
    is_bytes = dice.stack == "old" and dice.chance(0.3)
    return box(0, 3, [6, 6, channels], "uint8") if is_bytes else box(-1, 1, [6, 6, channels])


def observation_space(dice):
    kind = dice.choices(["vector", "part", "nested", "image", "with image"], [30, 18, 38, 10, 4])[0]
    if kind == "with image":
        return {"kind": "tuple", "parts": [image(dice), vector(dice)]}
    if kind == "nested":
        return nested(dice, observation_part)
    return {"vector": vector, "part": observation_part, "image": image}[kind](dice)


def float_action(dice):
    wide = "float64" if dice.framework == "torch" else "float32"
    if dice.chance(0.7):
        return box([-2.0, 0.0], [3.0, dice.pick(0.5, 0.25)], [2], dice.pick("float32", wide))
    return dice.pick(box(-0.4, 0.4, [1]), box(-INF, INF, [2]), box([-0.5, -INF], [0.25, 0.5], [2]), box(0, 1, [3]))


def action_part(dice):
    if dice.stack == "old" and dice.chance(0.15):
        low, high = dice.pick((0, 1), (1, 4), (-1, 1), ([0, 1], [2, 4]))
        return box(low, high, [2], dice.pick("int64", "int32", "int8" if low == -1 else "uint8"))
    if dice.chance(0.55):
        return float_action(dice)
    return dice.pick(discrete(3), discrete(4), discrete(3, start=dice.start(2)), multi_discrete(3, 2))


def action_space(dice, algorithm):
    if algorithm in ("DQN", "SimpleQ"):
        return discrete(dice.randint(3, 4))
    if algorithm in ("DDPG", "TD3", "SAC"):
        return discrete(3) if algorithm == "SAC" and dice.chance(0.2) else float_action(dice)
    return nested(dice, action_part) if dice.chance(0.25) else action_part(dice)


def sizes(dice):
    return dice.sample(range(5, 12), dice.randint(1, 2))


def activation(dice):
    if dice.chance(0.6):
        return dice.pick("tanh", "relu")
    names = ["swish", "linear", None] + (["elu"] if dice.release >= (1, 6) else [])
    if dice.framework != "torch":
        names += ["selu", "softmax", "sigmoid", "leaky_relu"]
    if dice.release >= (2, 5):
        names += ["silu", "Tanh", "ReLU"] + (["GELU", "Softmax", "LeakyReLU"] if dice.framework == "torch" else [])
    return dice.choice(names)


def dense_options(dice, head):
    model = {"fcnet_hiddens": sizes(dice)}
    if dice.chance(0.7):
        model["fcnet_activation"] = activation(dice)
    if dice.chance(0.25):
        model[head + "_hiddens"] = sizes(dice)
        model[head + "_activation"] = activation(dice)
    if dice.chance(0.4):
        model["vf_share_layers"] = dice.chance(0.5)
    if dice.chance(0.15):
        model["conv_activation"] = activation(dice)
    return model


def action_options(dice):
    return {key: dice.chance(0.5) for key in ("normalize_actions", "clip_actions") if dice.chance(0.4)}


def old_model(dice, release, algorithm, actions):
    model = dense_options(dice, "post_fcnet")
    if release < (1, 3):
        model = {key: value for key, value in model.items() if not key.startswith("post_")}
    model["conv_filters"] = dice.pick([[4, [3, 3], 2], [5, [3, 3], 1]], [[3, [2, 2], 3], [5, [2, 2], 1]])
    if algorithm not in ("PPO", "PG", "A2C", "IMPALA", "APPO"):
        return model
    if dice.chance(0.07):
        model["no_final_linear"] = True
    elif dice.chance(0.2):
        model.update(use_lstm=True, lstm_cell_size=7, max_seq_len=5)
        both = ["lstm_use_prev_action_reward"] if release < (1, 1) else ["lstm_use_prev_action", "lstm_use_prev_reward"]
        model.update({key: dice.chance(0.6) for key in both})
    elif release >= (1, 4) and dice.chance(0.08):
        model.update(use_attention=True, max_seq_len=5, attention_dim=6, attention_head_dim=4)
        model.update(attention_memory_inference=4, attention_memory_training=4, attention_position_wise_mlp_dim=5)
        model.update(attention_use_n_prev_actions=dice.randint(0, 2), attention_use_n_prev_rewards=dice.randint(0, 2))
    elif actions["kind"] == "box" and dice.chance(0.25):
        model["free_log_std"] = True
    return model


def old_algorithm_options(dice, release, algorithm):
    if algorithm == "DQN":
        options = {"hiddens": dice.pick([], [6], [6, 5]), "dueling": dice.chance(0.6)}
        return {**options, **({"num_atoms": 4, "v_min": -2, "v_max": 3} if dice.chance(0.2) else {})}
    if algorithm in ("DDPG", "TD3"):
        options = {"actor_hiddens": sizes(dice), "critic_hiddens": [5], "use_state_preprocessor": dice.chance(0.15)}
        return {**options, **({"actor_hidden_activation": activation(dice)} if dice.chance(0.6) else {})}
    if algorithm == "SAC":
        actor = {"fcnet_hiddens": sizes(dice), **({"fcnet_activation": activation(dice)} if dice.chance(0.6) else {})}
        names = ("policy_model", "Q_model") if release < (2, 0) else ("policy_model_config", "q_model_config")
        return {names[0]: actor, names[1]: {"fcnet_hiddens": [5]}, "twin_q": dice.chance(0.7)}
    return {}


def exploration(dice, actions):
    kinds = ["StochasticSampling", "Random"]
    if actions["kind"] == "discrete":
        kinds += ["EpsilonGreedy", "SoftQ"] + (["Curiosity"] * 2 if dice.release >= (1, 2) else [])
    if actions["kind"] == "box":
        kinds += ["GaussianNoise", "OrnsteinUhlenbeckNoise"]
    return dice.choice(kinds + (["RE3"] * 2 if dice.release >= (1, 10) and dice.framework != "torch" else []))


def old_sampling_options(dice, release, actions):
    options = action_options(dice)
    if dice.chance(0.3):
        options["observation_filter"] = dice.pick("MeanStdFilter", "MeanStdFilter", "ConcurrentMeanStdFilter")
    if dice.chance(0.15):
        options["clip_rewards"] = dice.pick(True, 0.5, False)
    if dice.chance(0.08):
        options["preprocessor_pref"] = dice.pick("rllib", None)
    if release >= (1, 8) and dice.chance(0.12):
        options["_disable_preprocessor_api"] = True
    if release >= (1, 10) and dice.chance(0.12):
        options["_disable_action_flattening"] = True
    if (2, 0) <= release < (2, 38) and dice.chance(0.35):
        options["enable_connectors"] = release < (2, 3)
    if dice.chance(0.15):
        options["exploration_config"] = {"type": exploration(dice, actions)}
    return options


def policy_overrides(dice, release):
    options = {"gamma": 0.9, **action_options(dice)} if dice.chance(0.7) else {}
    if dice.chance(0.3):
        options["model"] = {"fcnet_activation": activation(dice)}
    if dice.chance(0.2):
        options["observation_filter"] = dice.pick("MeanStdFilter", "NoFilter")
    if dice.chance(0.1):
        options["clip_rewards"] = dice.pick(True, 0.5)
    if release >= (1, 8) and dice.chance(0.05):
        options["_disable_preprocessor_api"] = True
    return options


def old_stack(dice, release):
    algorithms = ["PPO"] * 8 + ["DQN", "DQN", "SAC", "SAC", "APPO"]
    algorithms += ["PG", "A2C", "SimpleQ", "DDPG", "DDPG", "TD3"] if release < (2, 7) else []
    algorithm = dice.choice(algorithms)
    agents = draw_agents(dice, algorithm)
    recipe = {"algorithm": algorithm, "framework": dice.framework, "agents": agents}
    actions = next(iter(agents.values()))["action_space"]
    recipe["config"] = {
        "model": old_model(dice, release, algorithm, actions),
        **old_algorithm_options(dice, release, algorithm),
        **old_sampling_options(dice, release, actions),
    }
    if len(agents) > 1:
        policies = sorted({agent["policy"] for agent in agents.values()})
        recipe["overrides"] = {policy: policy_overrides(dice, release) for policy in policies}
    if release >= (2, 0) and dice.chance(0.25):
        edits = (
            "clip first",
            "clip only",
            "no scaling",
            "unsquash twice",
            "clip reward",
            "add filter",
            "own connector",
        )
        recipe["connector_edit"] = dice.choice(edits)
    if dice.chance(0.1):
        recipe["own_code"] = dice.pick(
            "exploration", "policy that acts", "policy that learns", "callbacks", "collector"
        )
    return recipe


def new_observation_connectors(dice, observations, actions):
    """Connectors by name with their arguments, mostly in an order that works."""
    is_image = observations["kind"] == "box" and len(observations["shape"]) == 3
    is_vector = observations["kind"] == "box" and len(observations["shape"]) == 1
    is_vector = is_vector and observations["dtype"] == "float32"
    connectors = []
    if not is_image and actions["kind"] == "discrete" and dice.chance(0.4):
        connectors.append(["history", {"n_prev_actions": dice.randint(0, 2), "n_prev_rewards": dice.randint(0, 2)}])
    if connectors or not (is_image or is_vector) or dice.chance(0.1):
        connectors.append(["flatten", {}])
    if is_image and observations["shape"][-1] == 1:
        connectors.append(["frames", {"num_frames": dice.randint(2, 3)}])
    extras = []
    if dice.chance(0.4):
        options = {"clip_by_value": dice.pick(None, 1.0), "de_mean_to_zero": False, "de_std_to_one": False}
        extras.append(["filter", {key: value for key, value in options.items() if dice.chance(0.25)}])
    for name, probability in (("batch", 0.15), ("own", 0.06), ("filter", 0.04)):
        if dice.chance(probability):
            extras.append([name, {}])
    for extra in extras:
        connectors.insert(dice.randint(0, len(connectors)) if dice.chance(0.5) else len(connectors), extra)
    reshaping = [position for position, (name, _) in enumerate(connectors) if name in ("history", "flatten")]
    if reshaping and dice.release < (2, 34):  # these releases reshape the batch, and not the episode
        connectors.insert(reshaping[0], ["batch", {}])
    return connectors


def new_stack(dice, release):
    algorithm = dice.choice(["PPO"] * 7 + (["DQN", "SAC"] if release >= (2, 35) else []))
    agents = draw_agents(dice, algorithm)
    first = next(iter(agents.values()))
    if dice.chance(0.08):
        stackable = image(dice, channels=1)
        for agent in agents.values():
            agent["observation_space"] = stackable
    model = dense_options(dice, "post_fcnet" if release < (2, 38) else "head_fcnet")
    model["conv_filters"] = dice.pick([[4, [3, 3], 2], [5, [3, 3], 1]], [[3, 2, 3]])
    if algorithm == "PPO" and dice.chance(0.2):
        model.update(use_lstm=True, lstm_cell_size=7, max_seq_len=5)
    if first["action_space"]["kind"] == "box" and dice.chance(0.2):
        model["free_log_std"] = True
    if release >= (2, 53) and dice.chance(0.2):
        model.update(fcnet_use_layernorm=dice.chance(0.7), head_fcnet_use_layernorm=dice.chance(0.5))
    recipe = {"algorithm": algorithm, "framework": "torch", "agents": agents, "model": model}
    recipe["config"] = action_options(dice)
    if dice.chance(0.15):
        recipe["config"]["clip_rewards"] = dice.pick(True, 0.5)
    if algorithm == "DQN":
        recipe["config"].update(dueling=dice.chance(0.6), noisy=False, num_atoms=dice.pick(1, 1, 4))
    recipe["env_to_module"] = new_observation_connectors(dice, first["observation_space"], first["action_space"])
    recipe["module_to_env"] = []
    if dice.chance(0.2):
        scaling = {"normalize_actions": dice.chance(0.5), "clip_actions": dice.chance(0.5)}
        recipe["module_to_env"].append(["scale", scaling] if dice.chance(0.8) else ["own action", {}])
    recipe["connectors_given_as"] = dice.pick("function", "function", "closure", "partial")
    if dice.chance(0.1):
        recipe["own_code"] = dice.pick("runner that acts", "runner that logs", "container", "callbacks")
    return recipe


def draw_agents(dice, algorithm):
    """Each agent's spaces and policy. Agents that share a policy may still differ in their action bounds."""
    first = {"observation_space": observation_space(dice), "action_space": action_space(dice, algorithm)}
    if dice.chance(0.75):
        return {"agent": {**first, "policy": "default_policy"}}
    second = dict(first)
    if first["action_space"]["kind"] == "box" and "float" in first["action_space"]["dtype"] and dice.chance(0.5):
        second["action_space"] = {**first["action_space"], "low": -0.3, "high": 0.7}
    is_shared = dice.chance(0.5)
    return {
        "big": {**first, "policy": "shared" if is_shared else "policy_a"},
        "small": {**second, "policy": "shared" if is_shared else "policy_b"},
    }


def draw_recipe(release, stack, seed, frameworks):
    dice = Dice(release, stack, seed, frameworks)
    recipe = old_stack(dice, release) if stack == "old" else new_stack(dice, release)
    dict_types = ["plain", "plain", "ordered", "reversed"] if stack == "old" or release >= (2, 44) else ["ordered"]
    return {**recipe, "stack": stack, "seed": seed, "dict_type": dice.choice(dict_types)}
