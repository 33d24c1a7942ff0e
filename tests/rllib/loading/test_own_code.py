"""Whatever was saved around the network is modelled, or listed as harmless, or stops the export by name."""

import functools
import pickle
from dataclasses import replace

import numpy as np
import pytest
from ray import cloudpickle

from rlmodel_studio.files.pickles import load_pickle
from rlmodel_studio.files.records import Record
from rlmodel_studio.policy.refusals import ChoiceNeeded
from rlmodel_studio.rllib.checkpoints.connector_function import connectors_in_function
from rlmodel_studio.rllib.checkpoints.connectors import saved_connector
from rlmodel_studio.rllib.checkpoints.model import Connector
from rlmodel_studio.rllib.checkpoints.plain import plain
from rlmodel_studio.rllib.checkpoints.saved_code import SavedCode, saved_code
from rlmodel_studio.rllib.loading.load import load_policy
from tests.cases import TOLERANCE, case, observations

OLD, NEW = case("ray2.9-ppo-torch-cartpole-trained"), case("ray2.61-ppo-torch-continuous-meanstd")
RUNNER = Record("ray.rllib.env.single_agent_env_runner.SingleAgentEnvRunner")
RAYS_FILTER = Record("ray.rllib.connectors.env_to_module.mean_std_filter.MeanStdFilter")


def with_config(found, **settings):
    stored = found.stored()
    return replace(stored, config=stored.config | plain(settings))


def subclass(base, *methods):
    return Record("__main__.Mine", state=({"__module__": "__main__", **dict.fromkeys(methods)}, {}), bases=(base,))


@pytest.mark.parametrize(
    ("found", "settings", "named"),
    [
        (NEW, {"env_runner_cls": Record("mine.Runner")}, "env runner class mine.Runner"),
        (NEW, {"env_runner_cls": Record("mine.SingleAgentEnvRunner")}, "mine.SingleAgentEnvRunner"),
        (NEW, {"env_runner_cls": Record("ray.rllib.env.FutureRunner")}, "FutureRunner"),
        (NEW, {"env_runner_cls": subclass(RUNNER, "get_metrics", "sample")}, r"with its own sample\)"),
        (NEW, {"env_runner_cls": subclass(Record("mine.Base"), "get_metrics")}, "derived from mine.Base"),
        (NEW, {"a_future_hook": Record("mine.hook")}, "a_future_hook"),
        (OLD, {"sample_collector": "<class 'mine.Collector'>"}, "sample collector class mine.Collector"),
        (OLD, {"exploration_config": {"type": "mine.Explorer"}}, "exploration class mine.Explorer"),
        (OLD, {"exploration_config": {"type": "Curiosity", "sub_exploration": {"type": "Odd"}}}, "class Odd"),
    ],
)
def test_code_that_may_act_stops_the_run_by_name_until_it_is_called_harmless(found, settings, named):
    stored = with_config(found, **settings)
    with pytest.raises(ChoiceNeeded, match=named):
        load_policy(stored, "here").agent()
    policy = load_policy(stored, "here", assume={"own-code": "harmless"})
    actions = [policy.agent().act(observation) for observation in observations(found, policy.observation_space)]
    np.testing.assert_allclose(actions, found.episode["action"], TOLERANCE, TOLERANCE)


@pytest.mark.parametrize(
    ("found", "settings"),
    [
        (NEW, {"env_runner_cls": subclass(RUNNER, "get_metrics")}),
        (NEW, {"callbacks_class": Record("mine.Callbacks"), "env_config": {"scorer": Record("mine.score")}}),
        (NEW, {"_learner_class": Record("mine.Learner"), "exploration_config": {"type": "mine.NeverRead"}}),
        (OLD, {"exploration_config": {"type": "ray.rllib.utils.exploration.soft_q.SoftQ"}}),
    ],
)
def test_code_that_only_learns_or_reports_stops_nothing(found, settings):
    assert load_policy(with_config(found, **settings), "here").provenance.choices == ()


@pytest.mark.parametrize(
    ("role", "code", "named"),
    [
        ("policy", saved_code("mine.PPOTorchPolicy"), "policy class mine.PPOTorchPolicy"),
        (
            "policy",
            SavedCode("PPOTorchPolicy", ("ray.Policy",), ("loss_fn", "action_sampler_fn")),
            "own action_sampler",
        ),
        ("filter", saved_code("mine.MeanStdFilter"), "filter class mine.MeanStdFilter"),
        ("container module", saved_code("ray.rllib.examples.Shared"), "container module class"),
    ],
)
def test_a_saved_class_is_not_taken_for_rays_by_its_name(role, code, named):
    with pytest.raises(ChoiceNeeded, match=named):
        load_policy(replace(OLD.stored(), classes={role: code}), "here").agent()


def test_a_parameter_that_we_have_not_heard_of_stops_a_known_connector():
    connector = saved_connector(RAYS_FILTER, (), {"multi_agent": False, "whiten": True, "unset": None})
    with pytest.raises(ChoiceNeeded, match=r"MeanStdFilter\(whiten=True\)"):
        load_policy(replace(NEW.stored(), observation_connectors=(connector,)), "here").agent()


def test_an_unknown_action_connector_stops_a_dqn_too():
    stored = replace(case("ray2.61-dqn-torch-dueling-double").stored(), action_connectors=(Connector("mine.Halve"),))
    with pytest.raises(ChoiceNeeded, match=r"mine\.Halve"):
        load_policy(stored, "here").agent()


def found_in(function):
    return [connector.name for connector in connectors_in_function(load_pickle(cloudpickle.dumps(function)))]


def test_a_connector_function_gives_its_connectors_in_order_wherever_it_takes_them_from():
    first, second = pickle.Pickler, pickle.PickleError
    names = ["_pickle.Pickler", "_pickle.PickleError"]

    def imports_inside(env):
        from mine import Shrink
        from ray.rllib.connectors.env_to_module import MeanStdFilter

        return [MeanStdFilter(), Shrink()]

    assert found_in(lambda env: [first(), second(), first()]) == [*names, names[0]]
    assert found_in(lambda env, a=first, *, b=second: [b(), a()]) == names[::-1]
    assert found_in(functools.partial(lambda env, a, b: [a(), b()], b=second, a=first)) == names
    assert found_in(lambda env: [kind() for kind in (first, second)]) == names
    assert [name.split()[0] for name in found_in(imports_inside)] == ["MeanStdFilter", "mine", "Shrink"]
