"""Findings, on real trials that were broken on purpose and on made-up curves for each rule's edges."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmodel_studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.rllib.experiments.findings import diagnose
from rlmodel_studio.rllib.experiments.scan import find_trials
from tests.properties import examples
from tests.rllib.experiments.logs import EXPERIMENTS, write_trial

# What follows from each fault that was planted. One of these must be found.
FITTING = {
    "ray1.13/broken-ppo-huge-reward": {"value-function"},
    "ray1.13/broken-ppo-no-trust-region": {"kl-spike", "entropy-collapse"},
    "ray1.13/broken-dqn-gamma-above-one": {"q-values"},
    "ray1.13/broken-dqn-blind": {"return-flat"},
    "ray1.13/broken-sac-nan-reward": {"not-finite", "failed"},
    "ray1.13/broken-sac-huge-lr": {"return-flat", "return-collapse"},
    "ray2.61/broken-ppo-huge-lr": {"entropy-collapse", "kl-spike"},
    "ray2.61/broken-ppo-lr-jumps": {"return-collapse"},
    "ray2.61/broken-ppo-no-value-loss": {"value-function"},
    "ray2.61/broken-dqn-tiny-lr": {"return-flat"},
    "ray2.61/broken-dqn-crash": {"failed"},
    "ray2.61/broken-sac-reversed-motors": {"return-collapse"},
}
SOUND = [
    f"ray{release}/sound-{name}-{n}" for release in ("1.13", "2.61") for name in ("ppo", "dqn", "sac") for n in (1, 2)
]
RISING = list(np.linspace(20, 200, 40))


def diagnosis_of(folder):
    (trial,) = find_trials(LocalSource(folder))
    return diagnose(trial)


def kinds_in(folder):
    return {finding.kind for finding in diagnosis_of(folder).findings}


def made_up(folder, returns, first=1, spread=40, **learner):
    rows = [
        {
            "training_iteration": first + row,
            "episode_reward_mean": value,
            "episode_reward_min": value - spread / 2,
            "episode_reward_max": value + spread / 2,
            "episode_len_mean": 10,
            "learners": {"default_policy": {name: values[row] for name, values in learner.items()}},
        }
        for row, value in enumerate(returns)
    ]
    return write_trial(folder, rows)


@pytest.mark.parametrize("name", FITTING)
def test_a_broken_trial_gets_a_fitting_finding(diagnosed, name):
    assert kinds_in(diagnosed[name]) & FITTING[name]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_trial_learned_and_gets_no_finding(diagnosed, name):
    rows = [json.loads(line) for line in (diagnosed[name] / "result.json").read_text().splitlines()]
    first, last = (
        row.get("episode_reward_mean") or row["env_runners"]["episode_return_mean"] for row in (rows[0], rows[-1])
    )
    assert last > (2.5 * first if first > 0 else 0.6 * first)
    assert kinds_in(diagnosed[name]) == set()


def test_a_short_run_is_not_judged_and_says_so():
    diagnoses = list(map(diagnose, find_trials(LocalSource(EXPERIMENTS))))
    assert [each.findings for each in diagnoses] == [[]] * 4
    assert all("the explained variance (it needs 10 iterations)" in each.not_checked for each in diagnoses)


def test_inspect_gives_the_status_the_findings_and_the_last_good_checkpoint(diagnosed, capsys):
    jumps, crash = diagnosed["ray2.61/broken-ppo-lr-jumps"], diagnosed["ray2.61/broken-dqn-crash"]
    assert main(["inspect", str(jumps), "--json"]) == 0
    (trial,) = json.loads(capsys.readouterr().out)["trials"]
    # The rate jumped at step 11,000 of batches of 600, and iteration 20 still played at 500. It saved every fifth.
    assert trial["status"] == "done" and trial["findings"][0]["kind"] == "return-collapse"
    assert {each["last_good_checkpoint"] for each in trial["findings"]} == {str(jumps / "checkpoint_000003")}
    assert main(["inspect", str(crash.parent)]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "#0 failed" in text and "crashed after iteration 12: ConnectionError: the simulator closed" in text


def test_the_dead_units_of_a_high_rate_are_found_without_its_environment(diagnosed):
    report = rlmodel_studio.weights(rlmodel_studio.open(diagnosed["ray2.61/dead-units"]))
    dead = [finding for finding in report.findings if finding.kind == "dead-units"]
    assert dead and all("drawn from its space" in finding.message for finding in dead)
    assert any(reason.startswith("dead units in play") for reason in report.not_checked)


@pytest.mark.parametrize(
    ("returns", "first", "expected"),
    [
        (RISING, 1, set()),
        (RISING + [140] * 10, 1, set()),
        (RISING + [25] * 10, 1, {"return-collapse"}),
        (RISING + [25] * 10 + [190] * 10, 1, set()),
        ([20, 21] * 20, 1, {"return-flat"}),
        ([20, 21] * 4, 1, set()),
        ([200, 201] * 20, 100, set()),
        ([200] * 20 + [20] * 20, 100, {"return-collapse"}),
        ([math.nan] * 5 + RISING, 1, {"not-finite"}),
    ],
    ids=["rises", "sags", "falls", "recovers", "flat", "young", "restored", "restored and falls", "NaN reward"],
)
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-4, -1), (1e5, -1e9)])
def test_the_return_is_judged_alike_on_every_scale(tmp_path, returns, first, expected, scale, shift):
    assert kinds_in(made_up(tmp_path, [value * scale + shift for value in returns], first, 40 * scale)) == expected


@pytest.mark.parametrize(
    ("learner", "expected"),
    [
        ({"entropy": [0.69] * 20 + [0.001] * 20}, {"entropy-collapse"}),
        ({"entropy": list(np.linspace(0.69, 0.001, 40))}, set()),
        ({"entropy": [2.8] * 20 + [-9.0] * 20}, {"entropy-collapse"}),
        ({"entropy": list(np.linspace(2.8, -1, 40))}, set()),
        ({"kl": [0.01] * 20 + [3.0] + [0.01] * 19}, {"kl-spike"}),
        ({"kl": [0.01] * 20 + [0.08] + [0.01] * 19}, set()),
        ({"total_loss": [1.0] * 39 + [math.nan]}, {"not-finite"}),
        ({"total_loss": [1.0] * 30 + ["null"] * 10}, {"not-finite"}),
        ({"total_loss": [1.0] * 20 + [math.inf] + [1.0] * 19}, {"not-finite"}),
        ({"total_loss": [math.nan] * 40}, {"not-finite"}),
        ({"total_loss": [math.nan] * 10 + [1.0] * 30}, set()),
        ({"total_loss": [1.0, math.nan] * 20}, set()),
        ({"vf_explained_var": [0.0] * 40, "vf_loss": [10.0] * 40}, {"value-function"}),
        ({"vf_explained_var": [0.0] * 40, "vf_loss": [9.5, 9.8] * 20}, set()),
        ({"qf_mean": list(np.geomspace(1, 1e7, 40))}, {"q-values"}),
        ({"qf_mean": [900.0] * 40}, set()),
    ],
)
def test_the_learners_numbers_beside_a_return_that_rises(tmp_path, learner, expected):
    assert kinds_in(made_up(tmp_path, RISING, spread=200, **learner)) == expected


def test_a_contest_is_not_faulted_for_its_flat_sum_and_a_finding_names_its_policy(tmp_path):
    rows = [
        {
            "episode_reward_mean": 0.0,
            "policy_reward_mean": {"red": step, "blue": -step},
            "info": {"learner": {"red": {"learner_stats": {"kl": 0.01}}, "blue": {"learner_stats": {"kl": 5.0}}}},
        }
        for step in range(20)
    ]
    assert [each.title for each in diagnosis_of(write_trial(tmp_path, rows)).findings] == ["KL spiked (blue)"]


@examples(60)
@given(st.lists(st.lists(st.floats() | st.none(), min_size=7, max_size=7), min_size=1, max_size=14))
def test_any_numbers_get_a_diagnosis_in_words(tmp_path_factory, table):
    names = ("entropy", "kl", "vf_loss", "vf_explained_var", "qf_mean")
    rows = [
        {"episode_reward_mean": row[0], "timestamp": row[1], "learners": {"p": dict(zip(names, row[2:], strict=True))}}
        for row in table
    ]
    found = diagnosis_of(write_trial(tmp_path_factory.mktemp("trial"), rows))
    assert found.findings or found.passed or found.not_checked
    assert all(each.message.endswith(".") for each in found.findings)
