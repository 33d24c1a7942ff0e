"""Policies that draw in ways of their own: DreamerV3, MADDPG, and SAC with a beta distribution."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from rlmodel_studio.errors import VerificationError
from rlmodel_studio.exports.episodes import make_episode
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.exports.reverify import verify_export
from rlmodel_studio.network.graph import next_state
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.policy.blueprint import TraceOptions
from tests.cases import case
from tests.conformance import LOADERS, first_mismatch, replay
from tests.exports.helpers import export

UNLIKELY = 1e-7
DREAMER = case("ray2.61-dreamerv3-torch-box")
BETA = case("ray2.9-sac-torch-beta")
WITH_DRAWS = [
    DREAMER,
    case("ray2.61-dreamerv3-torch-discrete"),
    case("ray2.9-dreamerv3-tf2-box"),
    case("ray1.13-maddpg-tf-team", "policy_scout"),
    case("ray2.3-maddpg-tf-local-critic", "policy_pilot"),
]


def assert_draws_as_rllib(step, initial, found):
    """RLlib's draws are of the episode's first steps, before any unsquashing."""
    expected = np.load(found.folder / "draws.npz")[found.policy_id]
    count = expected.shape[1]
    state = {name: np.repeat(row, count, axis=0) for name, row in initial.items()}
    for obs, due in zip(found.episode["obs"], expected, strict=False):
        outputs = step({"obs": np.repeat(obs[None], count, axis=0), **state})
        state = {name: np.asarray(rows).copy() for name, rows in next_state(outputs).items()}
        got = np.asarray(outputs["action"]).reshape(count, -1)
        assert stats.ks_2samp(got, due.reshape(count, -1), method="asymp").pvalue.min() > UNLIKELY


def assert_draws_from_beta(step, count):
    episode, space = BETA.episode, BETA.stored().action_space
    actions = np.asarray(step({"obs": np.repeat(episode["obs"][:1], count, axis=0)})["action"])
    shares = (actions - space.low) / (space.high - space.low) * 2 - 1
    alphas, betas = np.split(np.logaddexp(episode["action_dist_inputs"][0], 0) + 1, 2)
    for column, alpha, beta in zip(shares.T, alphas, betas, strict=True):
        assert stats.kstest(column, stats.beta(alpha, beta).cdf).pvalue > UNLIKELY


@pytest.mark.parametrize("found", WITH_DRAWS, ids=str)
def test_sampling_draws_as_rllibs_exploration_does(found):
    policy = found.policy()
    network = policy.trace(TraceOptions(sample=True, bare=True))
    assert_draws_as_rllib(NumpyRun(network, policy.weights, seed=0), network.initial_state, found)


def test_a_beta_action_is_drawn_from_its_distribution():
    policy = BETA.policy()
    assert_draws_from_beta(NumpyRun(policy.trace(TraceOptions(sample=True)), policy.weights, seed=0), 100_000)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_draws_the_latent_state_and_the_beta_action(tmp_path, form):
    folder = export(DREAMER.policy(), tmp_path / "dreamer", form, sample=True, bare=True)
    assert_draws_as_rllib(LOADERS[form](folder), dict(np.load(folder / "initial_state.npz")), DREAMER)
    assert_draws_from_beta(LOADERS[form](export(BETA.policy(), tmp_path / "beta", form, sample=True)), 20_000)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["savedmodel", "litert", "torch"])  # the other two play every case
@pytest.mark.parametrize("found", [*WITH_DRAWS[1:4], case("ray2.61-iql-torch-box")], ids=str)
def test_each_algorithm_gives_rllibs_answers_in_the_slow_formats(tmp_path, found, form):
    assert first_mismatch(export(found.policy(), tmp_path, form), form, found.episode) is None


def test_a_sampled_dreamer_is_held_to_its_state_and_to_the_distribution_of_the_rest(tmp_path):
    folder = export(DREAMER.policy(), tmp_path, "numpy", sample=True)
    compared = json.loads((folder / "manifest.json").read_text())["verification"]["outputs"]
    assert {"state_out_0", "the distribution of action", "the distribution of action_dist_inputs"} <= set(compared)
    weights = dict(np.load(folder / "weights.npz"))
    [name] = [name for name in weights if name.startswith("posterior") and "latent" in name and "bias" in name]
    np.savez(folder / "weights.npz", **(weights | {name: weights[name] + np.float32([9, 0, 0] * 3)}))
    with pytest.raises(VerificationError):
        verify_export(folder, None)


def test_dreamer_can_be_fed_its_previous_action(tmp_path):
    folder, episode = export(DREAMER.policy(), tmp_path, "numpy", feed_prev_action=True), DREAMER.episode
    episode["prev_action"] = np.roll(episode["action"], 1, axis=0)
    inputs = json.loads((folder / "manifest.json").read_text())["inputs"]
    assert "prev_action" in inputs
    assert replay(LOADERS["numpy"](folder), inputs, dict(np.load(folder / "initial_state.npz")), episode, [0]) is None


def test_test_vectors_avoid_a_latent_state_that_rounding_could_decide():
    policy, options = DREAMER.policy(), TraceOptions()

    def first_logits(policy):
        obs = make_episode(policy, policy.network, options)["obs"][:1]
        layers = NumpyRun(policy.network, policy.weights).with_layers({"obs": obs, **policy.network.initial_state})[1]
        return next(layers[layer.name][0] for layer in policy.layers if layer.role == "posterior/latent")

    bias = policy.weights["posterior/latent/bias"].copy()
    bias[:3] += np.float32([1, 1, 0]) - first_logits(policy)[:3]
    logits = first_logits(replace(policy, weights=policy.weights | {"posterior/latent/bias": bias}))
    assert np.diff(np.sort(logits[:3]))[-1] > 1e-4
