"""What Ray rejects when it builds a config's network or calls its functions, and what a network costs."""

import pytest

import rlmodel_studio as studio
from rlmodel_studio.rllib.config_reports import asking, source_report
from rlmodel_studio.rllib.configs.nodes import GivenEnvironment
from rlmodel_studio.rllib.configs.source import ConfigText
from tests.rllib.configs.checking import chain, fixed, keys, script, tuned, under_tune

VECTOR, CHOICE = "Box(-1, 1, (4,))", "Discrete(2)"
HOOK = "class Watch(DefaultCallbacks):\n    def {}:\n        pass\nPPOConfig().callbacks(Watch)"


def report_on(source, ray="2.61", observations=VECTOR, actions=CHOICE, algorithm=None):
    return source_report(source, asking(ray, algorithm, GivenEnvironment(None, observations, actions)))


def errors(source, *arguments, **keywords):
    return [one.rule for one in report_on(source, *arguments, **keywords).findings if one.severity == "error"]


@pytest.mark.parametrize("space", ["Discrete(5)", "Box(0, 1, (3, 4))", f"Dict('a': {VECTOR})", f"Tuple({VECTOR})"])
def test_only_the_new_stack_needs_a_flattening_connector_and_the_fix_adds_it(space):
    assert errors(chain(""), "2.9", space) == []
    (finding,) = report_on(chain(""), "2.61", space).findings
    assert finding.rule == "network" and "FlattenObservations" in finding.fix
    assert errors(chain(".env_runners(env_to_module_connector=lambda *a: FlattenObservations())"), "2.61", space) == []


def test_the_flattening_fix_can_be_applied():
    source = fixed(script('config = PPOConfig().environment("FrozenLake-v1")'), "2.61")
    assert "import FlattenObservations" in source.text and keys(source, "2.61") == []


@pytest.mark.parametrize(
    ("algorithm", "actions", "found"),
    [
        ("DQN", "Box(-1, 1, (2,))", ["network"]),
        ("DQN", "MultiDiscrete([2 3])", ["network"]),
        ("DDPG", CHOICE, ["network"]),
        ("SAC", CHOICE, []),
        ("PPO", "MultiDiscrete([2 3])", []),
        ("PPO", "Box(-1, 1, (2, 2))", ["network"]),
    ],
)
def test_an_algorithm_needs_its_kind_of_actions(algorithm, actions, found):
    source = ConfigText("env: mine\nframework: torch", "yaml")
    assert errors(source, "1.13", VECTOR, actions, algorithm) == found


@pytest.mark.parametrize(
    ("ray", "source", "rule"),
    [
        ("2.61", chain(".rl_module(model_config={'fcnet_kernel_initializer': 'he_normal'})"), "value"),
        ("2.61", chain(".rl_module(model_config={'free_log_std': True})"), "network"),
        ("2.61", chain(".training(n_step=(1,))", "DQN"), "type"),
        ("2.61", chain(".env_runners(env_to_module_connector=lambda: None)"), "signature"),
        ("2.61", chain(".multi_agent(policies={'a'}, policy_mapping_fn=lambda agent: 'a')"), "signature"),
        ("2.61", script(HOOK.format("on_episode_end(self, episode)")), "signature"),
        ("2.61", script(HOOK.format("on_train_result(self, *, trainer, result, **kwargs)")), "signature"),
        ("2.61", script("class E:\n    def __init__(self): ...\nPPOConfig().environment(E)"), "signature"),
        ("2.10", tuned("vtrace: false", "IMPALA"), "value"),
        ("1.13", under_tune("'Q_model': {'conv_filters': [[4, [4, 4]]]}", "SAC"), "type"),
        ("2.0", tuned("lr_schedule: [[0, 0.1], [9, 0.01]]", "SimpleQ"), "unread"),
    ],
)
def test_what_ray_rejects_or_never_reads_is_an_error(ray, source, rule):
    assert errors(source, ray) == [rule]


@pytest.mark.parametrize(
    ("ray", "source"),
    [
        ("2.61", chain(".training(n_step=(1, 5))", "DQN")),
        ("2.61", script(HOOK.format("on_episode_end(self, *, episode, **kwargs)"))),
        ("1.13", under_tune("'multiagent': {'policies': {'a'}, 'policy_mapping_fn': lambda agent: 'a'}")),
        ("2.9", tuned("vtrace: false", "IMPALA")),
        ("2.7", tuned("actor_lr: 0.1\ntwin_q: false", "CRR")),
    ],
)
def test_the_same_is_no_error_where_ray_takes_it(ray, source):
    assert errors(source, ray) == []


@pytest.mark.parametrize(("ray", "says_so"), [("2.40", False), ("2.44", True)])
def test_raising_is_claimed_only_of_a_release_that_does(ray, says_so):
    (finding,) = report_on(chain(".training(lr_schedule=[[0, 0.1], [9, 0.01]])"), ray).findings
    assert ("raises" in finding.message) == says_so


def test_the_cost_of_each_layer_is_shown_and_the_dear_one_is_named(project):
    path = project({"a.yaml": "run: PPO\nconfig:\n  env: mine\n  framework: torch"})
    image = {"observation_space": "Box(0, 1, (84, 84, 4))", "action_space": CHOICE}
    summary = studio.summary(path, ray="2.61", **image)
    last = 11 * 11 * 256 * (11 * 11 * 32)  # positions, channels, and the kernel over its input's channels
    whole = 21 * 21 * 16 * (8 * 8 * 4) + 11 * 11 * 32 * (4 * 4 * 16) + last + 11 * 11 * 256 * 1.5  # of one tower
    assert "Multiply-adds" in str(summary) and f"{last:,}" in str(summary)
    assert f"cnn.7, with its copy, takes {last / whole:.0%} of a step" in " ".join(summary.notes)
    assert not any("% of a step" in note for note in studio.summary(path, ray="2.9", **image).notes)


def test_a_network_that_was_not_built_is_said_to_be_so():
    report = source_report(script("PPOConfig().environment('mine')"), asking("2.61"))
    assert "the network was not checked; use --env, or --run" in " ".join(report.notes_in("command line"))


def test_a_policy_of_the_users_own_class_is_not_drawn_as_the_default(project):
    lines = """
        from ray import tune
        from ray.rllib.agents.ppo import PPOTFPolicy
        from bots import Greedy
        kinds = {"plain": None, "named": PPOTFPolicy, "bot": Greedy}
        policies = {name: (kind, None, None, {}) for name, kind in kinds.items()}
        tune.run("PPO", config={"env": "CartPole-v1", "multiagent": {"policies": policies, "policy_mapping_fn": f}})
    """
    summary = studio.summary(project({"train.py": lines}), ray="1.13")
    assert list(summary.policies) == ["plain", "named"] and "bot has a class of its own" in " ".join(summary.notes)


def test_a_custom_model_is_not_drawn_as_the_new_stacks_default(project):
    path = project({"train.py": chain(".training(model={'custom_model': 'mine'})").text})
    with pytest.raises(studio.StudioError, match="custom model"):
        studio.summary(path, ray="2.61")


def test_an_atari_screen_needs_filters_on_the_new_stack_which_does_not_shrink_it():
    source = script("PPOConfig().environment('ALE/Pong-v5')")
    assert [one.severity for one in source_report(source, asking("2.61")).findings] == ["error"]
    assert source_report(source, asking("2.9")).findings == []
