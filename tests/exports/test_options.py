import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from rlmodel_studio import StudioError
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.network.graph import next_state
from rlmodel_studio.rllib.loading.load import load_policy
from rlmodel_studio.spaces.model import Dict
from tests.cases import BUILT_IN, TOLERANCE, case
from tests.conformance import LOADERS, replay
from tests.exports.helpers import export

pytestmark = pytest.mark.slow

DRAWS = 20_000
UNLIKELY = 1e-6


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


@pytest.mark.parametrize("form", FORMATS)
def test_sampled_actions_follow_the_distribution_that_rllib_gave(tmp_path, form):
    """A Tuple of Discrete(3), a 2-D Box and MultiDiscrete."""
    found = case("ray2.9-ppo-torch-tuple-action")
    policy, episode = found.policy(), found.episode
    step = LOADERS[form](export(policy, tmp_path, form, sample=True))
    inputs = {"obs": np.repeat(episode["obs"][:1], DRAWS, axis=0)}
    drawn = {name: np.array(value) for name, value in step(inputs).items()}
    assert not np.array_equal(drawn["action_0"], step(inputs)["action_0"])

    choice, box, multi = policy.action_space.parts
    logits, mean, log_std, *groups = np.split(
        episode["action_dist_inputs"][0].astype(float), np.cumsum([choice.n, 2, 2, *multi.sizes[:-1]])
    )
    for values, group in zip([drawn["action_0"], *drawn["action_2"].T], [logits, *groups], strict=True):
        assert (
            stats.chisquare(np.bincount(values, minlength=len(group)), special.softmax(group) * DRAWS).pvalue > UNLIKELY
        )
    for values, *normal in zip(
        (2 * (drawn["action_1"] - box.low) / (box.high - box.low) - 1).T, mean, np.exp(log_std), strict=True
    ):
        shares = np.diff([0, *stats.norm(*normal).cdf([-0.9, -0.3, 0.3, 0.9]), 1])
        assert (
            stats.chisquare(
                np.bincount(np.digitize(values, [-0.9, -0.3, 0.3, 0.9]), minlength=5), shares * DRAWS
            ).pvalue
            > UNLIKELY
        )
    assert stats.chi2_contingency(stats.contingency.crosstab(*drawn["action_2"].T[:2]).count).pvalue > UNLIKELY


@pytest.mark.parametrize("name", ["ray1.13-sac-torch-pendulum", "ray2.61-sac-torch-pendulum"])
def test_sacs_samples_are_squashed(tmp_path, name):
    episode = case(name).episode
    step = LOADERS["onnx"](export(case(name).policy(), tmp_path, "onnx", sample=True))
    actions = step({"obs": np.repeat(episode["obs"][:1], DRAWS, axis=0)})["action"][:, 0]
    mean, log_std = episode["action_dist_inputs"][0]
    assert (
        stats.kstest(
            actions, lambda a: stats.norm(mean, np.exp(log_std)).cdf(np.arctanh(np.clip(a / 2, -0.9999999, 0.9999999)))
        ).pvalue
        > UNLIKELY
    )


def test_a_sampled_policy_that_remembers_its_action_verifies(tmp_path):
    folder = export(case("ray1.13-ppo-tf-multiagent-lstm", "policy_agent").policy(), tmp_path, "onnx", sample=True)
    assert "the distribution of action" in manifest(folder)["verification"]["outputs"]


@pytest.mark.parametrize("name", ["ray1.13-dqn-tf-dueling", "ray1.13-td3-tf-pendulum"])
def test_a_policy_without_a_distribution_cannot_be_sampled(tmp_path, name):
    with pytest.raises(StudioError, match="no action distribution"):
        export(case(name).policy(), tmp_path, "numpy", sample=True)


def reads_its_action(case):
    """Ray 0.8.6 takes the option and ignores it."""
    return case.facts["ray"] != "0.8.6" and any(name.startswith("prev_action") for name in case.episode)


def was_never_clipped(case):
    """RLlib remembers an action as it was before clipping, which the environment's action cannot show."""
    policy, episode = case.policy(), case.episode
    return policy.head.finish == () or np.abs(episode["action_dist_inputs"]).max() < 1


@pytest.mark.parametrize("case", [c for c in BUILT_IN if reads_its_action(c) and was_never_clipped(c)], ids=str)
def test_the_previous_action_as_an_input_gives_rllibs_answers(tmp_path, case):
    folder = export(case.policy(), tmp_path, "onnx", feed_prev_action=True)
    inputs = manifest(folder)["inputs"]
    assert any(name.startswith("prev_action") for name in inputs)
    assert (
        replay(LOADERS["onnx"](folder), inputs, dict(np.load(folder / "initial_state.npz")), case.episode, [0, 2])
        is None
    )


def test_a_fed_action_overrides_the_policys_own(tmp_path):
    found = case("ray2.61-ppo-torch-lstm-prev-action")
    folder, episode = export(found.policy(), tmp_path, "numpy", feed_prev_action=True), found.episode
    step, inputs = LOADERS["numpy"](folder), {"obs": episode["obs"][:1], "prev_reward": [0], "prev_action": [0]}
    state = next_state(step(inputs | dict(np.load(folder / "initial_state.npz"))))
    assert len({step(inputs | state | {"prev_action": [action]})["value"].item() for action in range(3)}) == 3


def test_the_actor_alone_drops_the_critic_and_its_state(tmp_path):
    found = case("ray2.61-ppo-torch-lstm-prev-action")
    folder = export(found.policy(), tmp_path, "numpy", actor_only=True)
    assert list(manifest(folder)["outputs"]) == [
        "action",
        "action_dist_inputs",
        "state_out_0",
        "state_out_1",
        "state_out_2",
    ]
    assert not [name for name in np.load(folder / "weights.npz") if name.startswith(("critic", "value"))]
    episode = {name: array for name, array in found.episode.items() if name != "value"}
    assert (
        replay(
            LOADERS["numpy"](folder),
            manifest(folder)["inputs"],
            dict(np.load(folder / "initial_state.npz")),
            episode,
            [0],
        )
        is None
    )


def test_the_bare_network_takes_filtered_input_and_gives_the_raw_action(tmp_path):
    found = case("ray2.9-ppo-torch-policy-only")
    [seen], episode = found.stored().filter.stats, found.episode
    step = LOADERS["numpy"](export(found.policy(), tmp_path, "numpy", bare=True))
    outputs = step({"obs": (episode["obs"] - seen.mean) / (seen.deviation + 1e-6)})
    np.testing.assert_allclose(outputs["action"], episode["action_dist_inputs"][:, :2], TOLERANCE, TOLERANCE)


@pytest.mark.parametrize("case", BUILT_IN[::3], ids=str)
def test_every_option_at_once(tmp_path, case):
    policy = case.policy()
    can_sample = policy.can_sample
    folder = export(policy, tmp_path, "onnx", sample=can_sample, feed_prev_action=True, actor_only=True, bare=True)
    assert "value" not in manifest(folder)["outputs"]


@pytest.mark.parametrize("form", FORMATS)
def test_keys_of_any_spelling_stay_text(tmp_path, form):
    found = case("ray2.61-ppo-torch-dict-flatten")
    stored = found.stored()
    odd = {f'{key} é"""\nimport os #': part for key, part in stored.observation_space.parts.items()}
    policy = load_policy(replace(stored, id="a'\nb", observation_space=Dict(odd)), "here")
    written = manifest(export(policy, tmp_path, form))
    assert {path[0] for path in written["keys"].values()} == set(odd)
    assert all(name.isascii() and name.isidentifier() for name in written["inputs"])
