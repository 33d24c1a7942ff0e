"""Reading logs: common names, event files, and large logs. Expected values come from json, csv and the writers."""

import math
import shutil
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlmodel_studio.exports.protobuf import message
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.rllib.checkpoints.tf_bundle import checksum
from rlmodel_studio.rllib.experiments import log_files, results
from rlmodel_studio.rllib.experiments.best import best_checkpoint
from rlmodel_studio.rllib.experiments.findings import diagnose
from rlmodel_studio.rllib.experiments.metric_names import common_name
from rlmodel_studio.rllib.experiments.results import read_results
from rlmodel_studio.rllib.experiments.scan import TrialScanner, find_trials
from rlmodel_studio.workflows.curves import default_metrics
from tests.properties import damaged, examples
from tests.rllib.experiments.logs import NEW, OLD, logged, write_trial


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("info/entropy", "entropy"),
        ("info/learner/policy_entropy", "entropy"),
        ("info/default/entropy", "entropy"),
        ("info/learner/default_policy/entropy", "entropy"),
        ("info/learner/learner_stats/entropy", "entropy"),
        ("info/learner/red/learner_stats/kl", "kl@red"),
        ("learners/red/mean_kl_loss", "kl@red"),
        ("sampler_results/policy_reward_mean/red", "return@red"),
        ("env_runners/module_episode_returns_mean/red", "return@red"),
        ("evaluation/env_runners/episode_return_mean", "evaluation_return"),
        ("learners/__all_modules__/total_loss", None),
        ("info/learner/red/custom_metrics/entropy", None),
        ("custom_metrics/entropy", None),
    ],
)
def test_common_names(name, expected):
    assert common_name(name) == (expected or name)


def test_a_name_of_one_release_reads_the_same_metric_of_another():
    old, new = min(OLD.glob("PPO*")), min(NEW.glob("PPO*"))
    in_old, in_new = "info/learner/default_policy/learner_stats/entropy", "learners/default_policy/entropy"
    for trial, own, other in ((old, in_old, in_new), (new, in_new, in_old)):
        expected = logged(trial, own)
        assert read_results(LocalSource(trial), True).curve(other)[1] == pytest.approx(list(expected.values()))
        best = best_checkpoint(find_trials(LocalSource(trial)), "min:entropy", "")
        assert best.value == pytest.approx(expected[best.checkpoint.iteration])


@pytest.mark.parametrize("release", ["ray1.13", "ray2.61"])
def test_each_algorithm_has_its_own_default_charts(diagnosed, release):
    for algorithm, expected in (("dqn", {"q_mean", "td_error"}), ("sac", {"policy_loss", "q_loss", "q_mean", "alpha"})):
        found = default_metrics(find_trials(LocalSource(diagnosed[f"{release}/sound-{algorithm}-1"])), [""])
        assert found[:2] == ["return", "length"] and expected <= set(found) and "kl" not in found


@pytest.mark.parametrize("release", ["ray1.13", "ray2.61"])
def test_tunes_event_file_alone_gives_what_its_csv_holds(diagnosed, tmp_path, release):
    real = diagnosed[f"{release}/sound-ppo-1"]
    shutil.copy(next(real.glob("events.*")), tmp_path)
    (trial,) = find_trials(LocalSource(tmp_path))
    names = [name for name in trial.summary.names if common_name(name) in ("return", "entropy", "kl", "steps")]
    assert len(names) >= 4 and (trial.status.state, trial.summary.flaw) == ("done", "")
    for name in [*names, "time_total_s"]:
        expected = logged(real, name)
        assert trial.summary.curve(name) == (list(expected), pytest.approx(list(expected.values()), rel=1e-6))
    assert diagnose(trial).not_checked == ["NaN (Tune leaves it out of event files)"]


def write_events(file, rows, as_tensor=False):
    """Rows of a step and its scalars, in the layout of TensorBoard's event.proto."""
    with file.open("wb") as stream:
        for step, scalars in rows:
            for tag, value in scalars.items():
                number = struct.pack("<f", value)
                content = message((8, message((1, 1), (4, number)))) if as_tensor else b"\x15" + number
                summary = message((1, message((1, tag)) + content))
                event = b"\x09" + struct.pack("<d", 1e9) + message(*[(2, step)] * bool(step), (5, summary))
                length = struct.pack("<Q", len(event))
                stream.write(length + checksum(length) + event + checksum(event))


def tune_rows(first_step, returns, episodes_before=0):
    def row(count, value):
        numbers = {"timesteps_total": 0, "iterations_since_restore": count, "episode_reward_mean": value}
        numbers |= {"episodes_this_iter": 1, "episodes_total": episodes_before + count}
        return {f"ray/tune/{name}": number for name, number in numbers.items()}

    return [(first_step + 100 * index, row(index + 1, value)) for index, value in enumerate(returns)]


@pytest.mark.parametrize("as_tensor", [False, True])
def test_a_resumed_trials_event_files_keep_the_later_try(tmp_path, as_tensor):
    write_events(tmp_path / "events.out.tfevents.1", tune_rows(100, [1, 2, 3, 4]), as_tensor)
    write_events(tmp_path / "events.out.tfevents.2", tune_rows(300, [30, 40, 50], 2), as_tensor)
    found = read_results(LocalSource(tmp_path))
    assert found.curve("return") == ([1, 2, 3, 4, 5], [1, 2, 30, 40, 50]) and found.value("steps", 5) == 500


def test_events_that_begin_after_a_restore_match_no_checkpoint(tmp_path):
    write_events(tmp_path / "events.out.tfevents.1", tune_rows(2**24 + 1, [30, 40], 700))
    found = read_results(LocalSource(tmp_path))
    assert found.curve("return", "steps") == ([2**24 + 1, 2**24 + 101], [30, 40])
    assert math.isnan(found.value("return", 1)) and "match no checkpoint" in found.flaw


def test_the_events_of_another_program_are_drawn_by_their_steps(tmp_path):
    write_events(tmp_path / "events.out.tfevents.1", [(0, {"loss": 3}), (10, {"loss": 2}), (0, {"lr": 0.5})])
    assert read_results(LocalSource(tmp_path)).curve("loss", "steps") == ([0, 10], [3, 2])
    assert default_metrics(find_trials(LocalSource(tmp_path)), []) == ["loss", "lr"]


def test_a_damaged_event_file_never_gives_a_wrong_number(tmp_path):
    file = tmp_path / "events.out.tfevents.1"
    write_events(file, tune_rows(100, [1, 2, 3, 4, 5, 6]))
    clean = file.read_bytes()

    @examples(100)
    @given(damaged(clean, most_changes=3), st.integers(0, 200))
    def read(content, bytes_lost):
        file.write_bytes(content[: len(content) - bytes_lost])
        found = read_results(LocalSource(tmp_path))
        steps, returns = found.curve("return", "steps")
        assert [step / 100 for step in steps] == returns
        assert found.is_renumbered or found.curve("return")[0] == found.curve("return")[1]

    read()


KEYS = st.sampled_from(["a", "b/c", "NaN", "é", 'q"', "Infinity x", "class"])
TREES = st.recursive(
    st.floats(max_value=1e300) | st.integers() | st.sampled_from([math.nan, math.inf, None, True, "x", [1.0]]),
    lambda below: st.dictionaries(KEYS, below, max_size=3),
)


def numbers_in(tree, prefix=""):
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from numbers_in(value, f"{prefix}{key}/")
        elif isinstance(value, int | float):
            yield prefix + key, float(value)


@examples(150)
@given(st.lists(st.dictionaries(KEYS, TREES, max_size=3), min_size=1, max_size=6))
def test_every_number_of_any_line_is_read_as_json_reads_it(tmp_path_factory, rows):
    found = read_results(LocalSource(write_trial(tmp_path_factory.mktemp("trial"), rows)))
    expected = [dict(numbers_in(row)) for row in rows]
    for name in set().union(*expected):
        np.testing.assert_array_equal(found.column(name), [row.get(name, math.nan) for row in expected], name)


@pytest.mark.parametrize("kind", ["result.json", "progress.csv"])
@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_a_log_reads_the_same_however_it_was_saved_and_cut_into_parts(tmp_path, monkeypatch, kind, encoding, ending):
    real = min(OLD.glob("PPO*"))
    (tmp_path / kind).write_text((real / kind).read_text(), encoding, newline=ending)
    monkeypatch.setattr(log_files, "CHUNK_BYTES", 1001)
    found, expected = read_results(LocalSource(tmp_path)), logged(real, "episode_reward_mean")
    assert (found.curve("return"), found.flaw) == ((list(expected), list(expected.values())), "")


def test_a_large_log_is_skimmed_then_read_whole_then_read_on(tmp_path, monkeypatch):
    def rows(count, sign=1):
        return [
            {"episode_reward_mean": sign * n, "info": {"kl": math.nan}, "pad": "x" * 500} for n in range(1, count + 1)
        ]

    monkeypatch.setattr(results, "LARGE_LOG_BYTES", 10_000)
    scanner = TrialScanner(LocalSource(write_trial(tmp_path, rows(1000))))
    (sketch,) = scanner.scan(skim=True)
    iterations, returns = sketch.summary.curve("return")
    assert iterations == returns and (returns[0], returns[-1]) == (1, 1000) and 20 < len(returns) < 40
    assert diagnose(sketch).not_checked == ["the log (it is still being read)"]
    assert [len(trial.summary) for trial in scanner.scan()] == [1000]

    lengths, read = [], LocalSource._read
    monkeypatch.setattr(LocalSource, "_read", lambda *given: lengths.append(given[2]) or read(*given))
    size = (write_trial(tmp_path, rows(1002)) / "result.json").stat().st_size
    (grown,) = scanner.scan()
    assert grown.summary.curve("return")[1] == list(range(1, 1003)) and sum(lengths) < size / 3
    assert grown.summary.logged_nan["kl"].all()

    write_trial(tmp_path, rows(1003, -1))
    assert [trial.summary.curve("return")[1] for trial in scanner.scan()] == [[-n for n in range(1, 1004)]]
