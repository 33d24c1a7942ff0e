"""Configs as people write them for many releases. Each faulty one lists its keys and a part of its fixed text."""

import pytest

from rlmodel_studio.rllib.configs.check import check_source
from tests.rllib.configs.checking import chain, fixed, keys, script, tuned, under_tune

OLD = ".api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)"
RECURRENT = ".rl_module(model_config=DefaultModelConfig(use_lstm=True))"
FAULTY = [
    ("2.61", under_tune('"gama": 0.9'), "gama", '"gamma": 0.9'),
    ("2.61", under_tune('"gamma": 7, "lr": -1'), "gamma lr", None),
    ("2.61", under_tune('"gamma": tune.uniform(0.9, 1.1)'), "gamma", None),
    ("2.61", under_tune('"num_sgd_iter": 4'), "num_sgd_iter", '"num_epochs": 4'),
    ("2.61", under_tune('"num_envs_per_worker": 4'), "num_envs_per_worker", '"num_envs_per_env_runner": 4'),
    ("2.61", under_tune('"model_config": {"fcnet_hiddens": [8]}'), "model_config", '"_model_config"'),
    ("2.61", under_tune('"fcnet_hiddens": [8]'), "fcnet_hiddens", '"_model_config": {"fcnet_hiddens": [8]}'),
    ("2.61", under_tune('"stop": {"training_iteration": 1}'), "stop", None),
    ("2.61", under_tune('"learning_rate": 0.1'), "learning_rate", '"lr": 0.1'),
    ("2.61", chain(".rollouts(num_rollout_workers=2)"), "rollouts", ".env_runners(num_env_runners=2)"),
    ("2.61", chain(".trainig(lr=0.1)"), "trainig", ".training(lr=0.1)"),
    ("2.61", chain(".training(sgd_minibatch_size=64)"), "sgd_minibatch_size", "(minibatch_size=64)"),
    ("2.61", chain(".training(num_env_runners=2)"), "num_env_runners", '"CartPole-v1").env_runners(num_env_runners=2)'),
    ("2.61", chain(".training(lr=0.1, fcnet_hiddens=[8])"), "fcnet_hiddens", '(lr=0.1).rl_module(model_config={"fc'),
    ("2.61", chain(".training(lr=0.1, lr_schedule=[[0, 0.1], [9, 0.0]])"), "lr_schedule", "(lr=[[0, 0.1], [9, 0.0]])"),
    ("2.61", chain(".training(lr=[[100, 0.1], [900, 0.0]])"), "lr", None),
    ("2.61", chain(".training(lr=[1e-3, 1e-4])"), "lr", None),
    ("2.61", chain('.training(model={"custom_model": "mine"})'), "model.custom_model", "and_learner=False"),
    (
        "2.61",
        chain('.training(model={"post_fcnet_hiddens": [8]})'),
        "model",
        'model_config={"head_fcnet_hiddens": [8]}',
    ),
    ("2.61", chain('.framework("tf2")'), "framework", '.framework("torch")'),
    ("2.61", chain('.framework("pytorch")'), "framework", '.framework("torch")'),
    ("2.61", chain(".resources(num_gpus=1)"), "num_gpus", ".learners(num_gpus_per_learner=1)"),
    ("2.61", chain(".api_stack(enable_rl_module_and_learner=False)"), "enable_rl_module_and_learner", "v2=False"),
    ("2.61", chain(OLD + '.rl_module(model_config={"use_lstm": True})'), "model_config", '.training(model={"use_l'),
    ("2.61", chain(OLD + ".training(lr=[[0, 0.1], [9, 0.0]])"), "lr", "lr_schedule=[[0"),
    (
        "2.61",
        chain(".rl_module(model_config=DefaultModelConfig(fcnet_hidden=[8]))"),
        "model_config.fcnet_hidden",
        "ns=",
    ),
    (
        "2.61",
        chain('.rl_module(model_config={"lstm_cell_size": 8})'),
        "model_config.lstm_cell_size",
        '"use_lstm": True',
    ),
    ("2.61", chain('.rl_module(model_config={"use_attention": True})'), "model_config.use_attention", None),
    ("2.61", chain('.rl_module(model_config={"fcnet_activation": "rellu"})'), "model_config.fcnet_activation", None),
    ("2.61", chain('.rl_module(model_config={"fcnet_hiddens": 64})'), "model_config.fcnet_hiddens", "[64]"),
    ("2.61", chain(".env_runners(rollout_fragment_length=1500)"), "rollout_fragment_length", '="auto"'),
    ("2.61", chain('.env_runners(exploration_config={"type": "Curiosity"})'), "exploration_config", ".env_runners()"),
    ("2.61", chain(".evaluation(evaluation_parallel_to_training=True)"), "evaluation_parallel_to_training", "ners=1"),
    ("2.61", chain(".training(lr=3e-4)", "SAC"), "lr", "actor_lr=3e-4, critic_lr=3e-4, alpha_lr=3e-4"),
    ("2.61", chain(".training(hiddens=[32])", "DQN"), "hiddens", '{"head_fcnet_hiddens": [32]}'),
    ("2.61", chain(".training(v_max=100.0)", "DQN"), "v_max", "num_atoms=51"),
    ("2.61", chain(".training(clip_param=0.1)", "DQN"), "clip_param", ".training()"),
    ("2.61", chain('.training(replay_buffer_config={"capacty": 9})', "DQN"), "replay_buffer_config.capacty", "city"),
    ("2.61", under_tune('"lr": 0.1', "A3C"), "run", None),
    ("2.61", chain(".training(train_batch_size=64)", "SAC"), "train_batch_size", "train_batch_size_per_learner=64"),
    (
        "2.61",
        under_tune('"num_workers": 1, "num_env_runners": 4'),
        "num_env_runners",
        '"CartPole-v1", "num_env_runners"',
    ),
    (
        "2.61",
        chain(".rl_module(model_config=dict(use_lstm=True, max_seq_len=8, lstm_use_prev_action=True))"),
        "model_config.lstm_use_prev_action",
        None,
    ),
    ("2.9", chain('.rl_module(model_config={"use_lstm": True})'), "model_config", '.training(model={"use_lstm"'),
    ("2.9", script("class Mine:\n    pass\nPPOConfig().callbacks(Mine())"), "callbacks_class", None),
    ("2.9", script('config = PPOConfig()\nconfig["multiagent"] = {"policies": {"a"}}'), "multiagent", None),
    ("2.40", chain(".training(train_batch_size=100)"), "train_batch_size", None),
    ("2.20", chain(".training(num_epochs=3)"), "num_epochs", "num_sgd_iter=3"),
    ("2.9", chain(".env_runners(num_env_runners=2)"), "env_runners", ".rollouts(num_rollout_workers=2)"),
    ("2.9", under_tune('"num_env_runners": 2'), "num_env_runners", '"num_rollout_workers": 2'),
    ("2.9", under_tune('"horizon": 200'), "horizon", None),
    ("2.9", under_tune('"vf_share_layers": True'), "vf_share_layers", '"model": {"vf_share_layers": True}'),
    ("2.9", under_tune('"model": {"lr": 0.1, "use_lstm": True}'), "model.lr", '{"use_lstm": True}, "lr": 0.1}'),
    ("2.9", under_tune('"model": {"use_lstm": True, "use_attention": True}'), "model.use_attention", None),
    ("2.9", under_tune('"model": {"custom_model_config": {"a": 1}}'), "model.custom_model_config", None),
    ("2.9", under_tune('"model": {"use_lstm": "False"}'), "model.use_lstm", '"use_lstm": False'),
    ("2.9", under_tune('"model": {"conv_filters": [[8, [2, 2], 1]]}'), "model.conv_filters", None),
    ("2.9", under_tune('"custom_model": "mine"'), "custom_model", '"model": {"custom_model": "mine"}'),
    ("2.9", under_tune('"multiagent": {"lr": 0.1}'), "multiagent.lr", '{}, "lr": 0.1}'),
    ("2.9", under_tune('"evaluation_config": {"explor": False}'), "evaluation_config.explor", '"explore"'),
    ("2.9", under_tune('"buffer_size": 9', "DQN"), "buffer_size", '"replay_buffer_config": {"capacity": 9}'),
    (
        "2.9",
        under_tune('"exploration_config": {"epsilon_timestep": 9}', "DQN"),
        "exploration_config.epsilon_timestep",
        "steps",
    ),
    ("2.9", under_tune('"lr": 0.01', "SAC"), "lr", None),
    ("2.9", chain('.multi_agent(model={"custom_model": "m"})'), "multiagent.model", '.training(model={"custom_model"'),
    (
        "2.9",
        chain('.multi_agent(policies={"a", "bee"}, policy_mapping_fn=lambda i, *_, **k: "a" if i else "be")'),
        "multiagent.policy_mapping_fn",
        'else "bee"',
    ),
    (
        "2.9",
        chain('.multi_agent(policies={"a": PolicySpec(config={"gama": 0.5})})'),
        "multiagent.policies.a.gama",
        '"gamma"',
    ),
    ("2.9", script("config = PPOConfig()\nconfig.lr = (0.1,)"), "lr", "lr = 0.1"),
    ("2.9", script('config = PPOConfig()\nconfig.model["fcnet_hidens"] = [8]'), "model.fcnet_hidens", "hiddens"),
    ("2.3", under_tune('"learning_starts": 9', "DQN"), "learning_starts", "num_steps_sampled_before_learning_starts"),
    (
        "2.3",
        under_tune('"timesteps_per_iteration": 9'),
        "timesteps_per_iteration",
        "min_sample_timesteps_per_iteration",
    ),
    ("1.13", under_tune('"policies": {"a"}'), "policies", '"multiagent": {"policies": {"a"}}'),
    ("1.13", under_tune('"use_pytorch": True'), "use_pytorch", '"framework": "torch"'),
    ("1.13", under_tune('"model": {"custom_model": "m", "custom_options": {}}'), "model.custom_options", "_config"),
    ("1.13", under_tune('"sgd_minibatch_size": 5000'), "sgd_minibatch_size", ": 4000"),
    ("1.13", under_tune('"use_gae": False'), "use_gae", "complete_episodes"),
    ("1.13", under_tune('"num_workers": 2.0'), "num_workers", '"num_workers": 2}'),
    ("1.13", under_tune('"batch_mode": "complete_episode"'), "batch_mode", "complete_episodes"),
    ("1.13", tuned("train_batch_size: 1e4"), "train_batch_size", "train_batch_size: 10000"),
    ("1.13", tuned("lr:\n    grid_search: [1e-5, 0.1]"), "lr", "[1.0e-05, 0.1]"),
    ("1.13", tuned("lr_schedule: [[0, 5e-4], [1000, 0.0]]"), "lr_schedule", "[[0, 0.0005]"),
    ("1.13", tuned("grad_clip: None"), "grad_clip", "grad_clip: null"),
    ("1.13", tuned("lr: 0.1\ngamma: 0.9\nlr: 0.2"), "lr", "config:\n        gamma: 0.9\n        lr: 0.2"),
    ("1.13", tuned("model:\nfcnet_hiddens: [8]"), "fcnet_hiddens", None),
    (
        "1.13",
        tuned("model:\n    dim: 42\n    conv_filters: [[8, 4, 2], [8, 4, 1]]", env="PongNoFrameskip-v4"),
        "model.conv_filters",
        "[21, 21]",
    ),
    ("0.8", under_tune('"model": {"vf_share_layers": True}'), "model.vf_share_layers", '{}, "vf_share_layers": True'),
    ("0.8", under_tune('"multiagent": {"model": {"use_lstm": True}}'), "multiagent.model", '{}, "model": {"use_lstm"'),
    ("2.15", under_tune('"gama": 0.9'), "gama", '"gamma"'),
    ("2.61", chain('.rl_module(model_config={"use_lstm": True})'), "model_config.use_lstm", '"max_seq_len": 20'),
    (
        "2.40",
        chain('.rl_module(rl_module_spec=RLModuleSpec(model_config={"use_lstm": True}))'),
        "rl_module_spec.model_config.use_lstm",
        '"max_seq_len": 20',
    ),
    (
        "2.61",
        chain('.multi_agent(policies={"a"}, policy_mapping_fn=lambda *_, **k: "a").build_algo().train()'),
        "multiagent.policies",
        None,
    ),
    ("2.61", chain(RECURRENT, "DQN"), "model_config.use_lstm", None),
]
CORRECT = [
    ("2.61", chain(RECURRENT)),
    ("2.61", chain(RECURRENT + '.training(replay_buffer_config={"type": "EpisodeReplayBuffer"})', "DQN")),
    (
        "2.61",
        chain(
            '.rl_module(model_config={"max_seq_len": 4}, rl_module_spec=RLModuleSpec(model_config={"use_lstm": True}))'
        ),
    ),
    ("2.9", under_tune('"policies": {"default_policy": PolicySpec(Scripted, config={"patience": 3})}')),
    ("2.61", script("config = PPOConfig()\nprint(config.model_config, config.exploration_config)")),
    (
        "2.61",
        script(
            "from mine import LSTM, SIZE\nPPOConfig().rl_module(model_config={'use_lstm': LSTM, 'max_seq_len': SIZE})"
        ),
    ),
    ("2.61", under_tune('"num_workers": 2, "lambda": 0.9, "framework": "torch", "env_config": {"gama": 7}')),
    ("2.61", under_tune('"enable_rl_module_and_learner": False, "model": {"use_lstm": True}')),
    (
        "2.61",
        chain(".training(num_sgd_iter=3, grad_clip=0.5, grad_clip_by='norm').learners(num_cpus_per_learner='auto')"),
    ),
    ("2.61", chain(".training(train_batch_size=tune.randint(128, 999), gamma=tune.uniform(0.9, 1))")),
    ("2.61", chain(".training(lr=args.lr, minibatch_size=args.size, train_batch_size=64, **extra)")),
    ("2.61", chain(".training(n_step=(1, 3), epsilon=[(0, 1.0), (9, 0.1)])", "DQN")),
    ("2.61", chain(".training(actor_lr=1e-4, target_entropy=-1.0, n_step=(2, 5), lr=None)", "SAC")),
    ("2.61", chain('.rl_module(rl_module_spec=RLModuleSpec(module_class=Mine), model_config={"width": 8})')),
    (
        "2.61",
        chain('.rl_module(model_config={"fcnet_activation": "LeakyReLU", "use_lstm": args.lstm, "max_seq_len": 5})'),
    ),
    ("2.61", chain('.api_stack(args.new, args.new).training(model={"use_lstm": True})')),
    ("2.61", chain(".evaluation(evaluation_interval=1, evaluation_config=PPOConfig.overrides(explore=False))")),
    (
        "2.61",
        script('config = PPOConfig().training(model={"use_lstm": True})\nfrom mine import finish\nfinish(config)'),
    ),
    (
        "2.61",
        script("base = PPOConfig().training(minibatch_size=8000)\nbase.copy().training(train_batch_size=9000).build()"),
    ),
    ("2.61", script("c = PPOConfig()\nif hasattr(c, 'env_runners'):\n    c.env_runners()\nelse:\n    c.rollouts(x=1)")),
    ("2.61", script("c = PPOConfig() if a else DQNConfig()\nif a:\n    c.training(clip_param=0.1)\nc.build()")),
    ("2.61", script("class Mine(PPOConfig):\n    pass\nconfig = Mine().training(own_coeff=2, lr=0.1)")),
    ("2.61", script("from trl import PPOConfig\nconfig = PPOConfig(gama=1)\nconfig.mini_batch = 2")),
    (
        "2.61",
        script('def train(config):\n    print(config["width"])\ntune.Tuner(train, param_space={"width": 1, "lr": 1})'),
    ),
    ("2.61", script('loader = {"num_workers": 4, "lr": -1, "batch_size": 8}')),
    ("2.20", chain(".rollouts(num_rollout_workers=2).training(sgd_minibatch_size=64, model={'use_lstm': True})")),
    ("2.15", chain(".rollouts(num_rollout_workers=2).env_runners(num_envs_per_worker=2)")),
    ("2.9", under_tune('"model": {"custom_model": "m", "own_key": 1, "lstm_cell_size": 8}, "num_gpus": 0.5')),
    ("2.9", under_tune('"framework": "tf2", "model": {"fcnet_activation": "leaky_relu"}, "clip_rewards": 2.0')),
    ("2.9", under_tune('"policies": {"a", "b"}, "policy_mapping_fn": mapping, "policies_to_train": ["a"]')),
    ("2.9", under_tune('"model": tune.grid_search([{"use_lstm": True, "lstm_cell_size": 8}, {"fcnet_hiddens": []}])')),
    ("2.9", script('ON = False\nconfig = PPOConfig().training(model={"use_lstm": ON, "lstm_cell_size": 8})')),
    ("2.9", script('base = {"lr": 0.1, "gamma": None}\ntune.run("PPO", config={**base, "lr": 0.2, "gamma": 0.9})')),
    ("2.9", script('c = {"env": "x", "lr": 0.1, "rounds": 3}\nn = c.pop("rounds")\ntune.run("PPO", config=c)')),
    (
        "2.9",
        script('m = {"lstm_cell_size": 8}\nif args.lstm:\n    m["use_lstm"] = True\nPPOConfig().training(model=m)'),
    ),
    ("2.3", under_tune('"replay_buffer_config": {"type": "MultiAgentReplayBuffer", "capacity": 9}', "DQN")),
    ("1.13", under_tune('"buffer_size": 9, "learning_starts": 9, "timesteps_per_iteration": 9', "DQN")),
    ("1.13", under_tune('"evaluation_interval": 1, "evaluation_num_episodes": 3')),
    ("1.13", under_tune('"Q_model": {"fcnet_hiddens": [8]}, "optimization": {"actor_learning_rate": 0.1}', "SAC")),
    (
        "1.13",
        script("from ray.rllib.agents import ppo\nc = ppo.DEFAULT_CONFIG.copy()\nc['lambda'] = 0.9\nppo.PPOTrainer(c)"),
    ),
    (
        "1.13",
        script("from ray.rllib.agents.ppo import PPOConfig\nPPOConfig().training(lambda_=0.9).framework('torch')"),
    ),
    (
        "1.13",
        tuned(
            "exploration_config:\n    type: OrnsteinUhlenbeckNoise\n    ou_theta: 0.1\nactor_lr: 0.1",
            "DDPG",
            "Pendulum-v1",
        ),
    ),
    ("0.8", under_tune('"sample_batch_size": 50, "use_pytorch": True, "vf_share_layers": True')),
]


def _named(cases):
    return [pytest.param(*case, id=f"{case[0]} {case[1].text.split('PolicySpec', 1)[-1][-110:]}") for case in cases]


@pytest.mark.parametrize(("ray", "source", "faults", "part"), _named(FAULTY))
def test_a_fault_is_found_and_its_fix_leaves_none(ray, source, faults, part):
    assert keys(source, ray) == faults.split()
    after = fixed(source, ray)
    if part or after != source:
        assert keys(after, ray) == []
        assert (part or "") in after.text


@pytest.mark.parametrize(("ray", "source"), _named(CORRECT))
def test_a_correct_config_raises_nothing(ray, source):
    assert check_source(source, ray).findings == []


@pytest.mark.parametrize(
    "body",
    [
        'def make(size):\n    return {"gama": size}\ndef main():\n    tune.run("PPO", config=make(1))',
        "class Run:\n    def __init__(self):\n        self.c = dict(gama=1)\n"
        '    def go(self):\n        tune.run("PPO", config=self.c)',
        'for rate in [0.1, 0.2]:\n    c = {"lr": rate}\n    c.update(gama=1)\n'
        '    tune.run("PPO", config=copy.deepcopy(c))',
        'config = PPOConfig().to_dict()\nconfig["gama"] = 1\ntune.Tuner("PPO", param_space=config)',
        'config = PPOConfig().update_from_dict({"lr": 0.1} | {"gama": 1})',
        'tune.run_experiments({"a": {"run": "PPO", "config": {"gama": 1}}})',
        'from ray.rllib.agents.ppo import PPOTrainer as T\nT(env="CartPole-v1", config={"gama": 1})',
        'def train(config):\n    PPOConfig().training(**config).build()\ntune.run(train, config={"gama": 1})',
        'CONFIG = {"env": "CartPole-v1", "num_workers": 1, "gama": 1}',
        'tune.run(parse().algorithm, config={"env": "x", "framework": "torch", "gama": 1})',
    ],
)
def test_a_fault_is_followed_through_the_script(body):
    assert keys(script(body), "2.9") == ["gama"]


def test_the_misplaced_model_moves_with_its_comments_and_nothing_else_changes():
    source = tuned(
        "multiagent:\n    policies: [a]  # one\n    model:\n        custom_model: net  # mine\n"
        "    custom_model_config:\n        width: 96\nlr: 0.1"
    )
    assert fixed(source, "2.9") == tuned(
        "multiagent:\n    policies: [a]  # one\nmodel:\n    custom_model: net  # mine\n"
        "    custom_model_config:\n        width: 96\nlr: 0.1"
    )


def test_on_the_new_stack_the_misplaced_model_says_that_moving_is_not_enough():
    for model, advice in (('{"custom_model": "net"}', "RLModuleSpec"), ('{"use_lstm": True}', "model_config")):
        (finding,) = check_source(under_tune(f'"multiagent": {{"model": {model}}}'), "2.61").findings
        assert finding.severity == "error"
        assert "default network would train" in finding.message and "not enough" in finding.message
        assert advice in finding.fix


@pytest.mark.parametrize(
    ("lines", "left"),
    [
        ("gama: 1  # rlmodel-studio: ignore\nlr: -1", ["lr"]),
        ("# rlmodel-studio: ignore[unknown]\ngama: 1\nlr: -1", ["lr"]),
        ("gama: 1  # rlmodel-studio: ignore[range]\nlr: -1", ["gama", "lr"]),
        ("gama: 1\nlr: -1\n# rlmodel-studio: ignore-file[lr, type]", ["gama"]),
    ],
)
def test_a_comment_silences(lines, left):
    assert keys(tuned(lines), "2.9") == left


def test_the_report_says_how_much_could_not_be_known():
    report = check_source(under_tune('"lr": args.lr, "gamma": 0.9, "seed": seed()'), "2.9")
    assert report.coverage == (4, 2)
    assert "2 of the values cannot be known" in " ".join(report.notes)
