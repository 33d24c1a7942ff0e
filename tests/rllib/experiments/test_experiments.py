"""Tune experiments. Expected values are read from Tune's own logs with other readers than ours."""

import json
import math
import os
import shutil
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import open_source
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.rllib.checkpoints.read import read_checkpoint
from rlmodel_studio.rllib.experiments import scan
from rlmodel_studio.rllib.experiments.best import best_checkpoint
from rlmodel_studio.rllib.experiments.hyperparameters import DifferingKeys, read_hyperparameters
from rlmodel_studio.rllib.experiments.report import trials_report
from rlmodel_studio.rllib.experiments.results import read_results
from rlmodel_studio.rllib.experiments.saved import read_saved_checkpoint
from rlmodel_studio.rllib.experiments.scan import TrialScanner, find_trials
from rlmodel_studio.rllib.experiments.trial_folders import trial_around
from tests.properties import damaged, examples
from tests.rllib.experiments.logs import EXPERIMENTS, NEW, OLD, logged

GRIDS = [
    (OLD, "episode_reward_mean", [0.005, 0.0002], [3, 6, 9], 600),
    (NEW, "env_runners/episode_return_mean", [0.0003, 0.003], [2, 4, 6], 256),
]


@pytest.fixture
def trial(tmp_path):
    return Path(shutil.copytree(min(NEW.glob("PPO*")), tmp_path / "run" / "trial"))


@pytest.mark.parametrize(("folder", "metric", "rates", "iterations", "batch"), GRIDS, ids=["1.13", "2.61"])
def test_trials_hyperparameters_curves_and_best(folder, metric, rates, iterations, batch):
    trials, paths = find_trials(LocalSource(folder)), sorted(folder.glob("PPO*"))
    report = trials_report(trials)
    assert [found["path"] for found in report["trials"]] == list(map(str, paths))
    assert [found["hyperparameters"] for found in report["trials"]] == [{"lr": rate} for rate in rates]
    scores = {}
    for path, found in zip(paths, report["trials"], strict=True):
        returns = logged(path, metric)
        assert read_results(LocalSource(path)).curve(metric) == (list(returns), list(returns.values()))
        expected = [
            {
                "path": str(saved),
                "iteration": iteration,
                "steps": iteration * batch,
                "return": returns[iteration],
                "bytes": sum(file.stat().st_size for file in saved.rglob("*") if file.is_file()),
                "complete": True,
            }
            for saved, iteration in zip(sorted(path.glob("checkpoint_*")), iterations, strict=True)
        ]
        assert found["checkpoints"] == expected
        scores |= {saved["path"]: saved["return"] for saved in expected}
    for name in ("return", metric, "episode_reward_mean", "episode_return_mean"):
        assert str(best_checkpoint(trials, name, "").checkpoint.source) == max(scores, key=scores.get)
    assert str(best_checkpoint(trials, f"min:{metric}", "").checkpoint.source) == min(scores, key=scores.get)
    assert report["best"]["return"] == max(scores.values())


def test_a_results_folder_and_an_archive_of_it_hold_every_experiment(tmp_path):
    for source in (LocalSource(EXPERIMENTS), open_source(shutil.make_archive(tmp_path / "all", "zip", EXPERIMENTS))):
        found = [
            (trial.experiment.name, [saved.iteration for saved in trial.checkpoints]) for trial in find_trials(source)
        ]
        assert found == [(OLD.name, [3, 6, 9])] * 2 + [(NEW.name, [2, 4, 6])] * 2


@pytest.mark.slow
def test_the_quick_look_gives_the_iteration_that_a_full_read_gives():
    cases = sorted((EXPERIMENTS.parent / "corpus").glob("ray*/checkpoint"))
    folders = [LocalSource(next(case.glob("checkpoint_*"), case)) for case in cases]
    assert len(folders) > 30
    for folder in folders:
        for saved in (read_saved_checkpoint(folder, is_newest=True), read_saved_checkpoint(folder, is_newest=False)):
            assert (saved.iteration, saved.is_complete) == (read_checkpoint(folder).iteration, True), str(folder)


def test_a_metric_is_found_by_its_ending_or_refused_with_advice():
    trials = find_trials(LocalSource(OLD))
    assert (
        best_checkpoint(trials, "cur_kl_coeff", "").metric == "info/learner/default_policy/learner_stats/cur_kl_coeff"
    )
    with pytest.raises(StudioError, match=r"no trial has logged a metric 'entrpy'.*learner_stats/entropy"):
        best_checkpoint(trials, "entrpy", "run")
    with pytest.raises(StudioError, match="several metrics end in"):
        best_checkpoint(trials, "mean_inference_ms", "run")


def test_a_running_trial_is_followed_and_half_written_parts_do_no_harm(trial, tmp_path):
    log, last = trial / "result.json", trial / "checkpoint_000002"
    whole = log.read_bytes()
    finished = shutil.move(last, tmp_path / "finished")
    log.write_bytes(whole[:-500])
    scanner = TrialScanner(LocalSource(trial.parent))
    assert [(found.stats_at().iteration, len(found.checkpoints)) for found in scanner.scan()] == [(5, 2)]
    assert list(scanner.scan()) == []

    log.write_bytes(whole)
    shutil.copytree(finished, last)
    (last / "algorithm_state.pkl").write_bytes((finished / "algorithm_state.pkl").read_bytes()[:4000])
    (writing,) = scanner.scan()
    assert [saved.is_complete for saved in writing.checkpoints] == [True, True, False]
    assert best_checkpoint([writing], "training_iteration", "").value == 4

    shutil.copy(finished / "algorithm_state.pkl", last)
    assert [saved.iteration for found in scanner.scan() for saved in found.complete_checkpoints] == [2, 4, 6]
    shutil.rmtree(trial)
    assert (list(scanner.scan()), scanner.trials) == ([], {})


def test_trials_that_a_child_reads_ahead_are_the_same_unless_they_changed_since(trial, monkeypatch):
    for number in range(44):
        shutil.copytree(trial, trial.with_name(f"copy{number:02}"), copy_function=os.link)
    monkeypatch.setattr(time, "time", lambda: 2e9)
    expected = trials_report(find_trials(LocalSource(trial.parent)))
    monkeypatch.setattr(scan, "MANY_TRIALS", 2)
    ahead, read_here, read_trial = scan.ReadAhead(), [], scan.read_trial
    monkeypatch.setattr(scan, "ReadAhead", lambda: ahead)
    monkeypatch.setattr(scan, "read_trial", lambda *given: read_here.append(given[0].source.name) or read_trial(*given))
    scanning, deadline = TrialScanner(LocalSource(trial.parent)).scan(), time.monotonic() + 120
    found = [next(scanning), next(scanning)]
    while len(ahead._read) < 40 and time.monotonic() < deadline:
        time.sleep(0.05)
    (trial / "progress.csv").unlink()
    assert trials_report([*found, *scanning]) == expected
    assert read_here == [*(f"copy{number:02}" for number in range(5)), "trial"]


def test_a_link_loop_finds_each_trial_once(trial):
    (trial.parent / "loop").symlink_to(trial.parent)
    assert len(find_trials(LocalSource(trial.parent))) == 1


def test_any_part_of_a_checkpoint_leads_to_its_trial(trial):
    assert str(trial_around(LocalSource(trial / "checkpoint_000001/learner_group/learner/state.pkl"))) == str(trial)
    assert trial_around(LocalSource(trial.parent)) is None


def test_a_resumed_trial_keeps_the_later_try_and_a_late_metric_is_kept(tmp_path):
    rows = [
        (1, {}),
        (2, {"episode_reward_mean": 5}),
        (3, {"episode_reward_mean": math.nan}),
        (2, {"episode_reward_mean": 7}),
    ]
    lines = (json.dumps({"training_iteration": iteration, **row}) for iteration, row in rows)
    (tmp_path / "result.json").write_text("\n".join(lines))
    assert read_results(LocalSource(tmp_path)).curve("return") == ([2], [7])


@pytest.mark.parametrize(
    "text",
    [
        "training_iteration,episode_reward_mean\n1,1.5\n2,2.5\n3,3",
        "training_iteration,episode_reward_mean\r\n1,1.5\r\n\r\n2,2.5\r\n3\r\n",
        "\ufefftraining_iteration,episode_reward_mean\n1,1.5\ntraining_iteration,episode_reward_mean\n2,2.5\n",
    ],
    ids=["cut in a number", "windows", "names twice"],
)
def test_progress_csv_serves_where_there_is_no_result_json(tmp_path, text):
    (tmp_path / "progress.csv").write_bytes(text.encode())
    assert read_results(LocalSource(tmp_path)).curve("return") == ([1, 2], [1.5, 2.5])


@pytest.mark.parametrize("text", ['1,"1,200",0.5', "1;1.200;0,5", "1;1 200;0,5"])
def test_a_spreadsheets_thousands_marks_never_become_a_wrong_number(tmp_path, text):
    names = text[1].join(["training_iteration", "timesteps_total", "episode_reward_mean"])
    (tmp_path / "progress.csv").write_text(f"{names}\n{text}\n")
    results = read_results(LocalSource(tmp_path))
    assert math.isnan(results.value("steps", 1))
    assert ("1 line of progress.csv" in results.flaw) == (";" in text)


def test_a_damaged_line_is_reported_and_made_up_from_the_other_log(trial):
    metric, log = "env_runners/episode_return_mean", trial / "result.json"
    returns, lines = logged(trial, metric), log.read_text().splitlines(keepends=True)
    log.write_text("".join(lines)[:-50])
    assert read_results(LocalSource(trial)).flaw == ""  # It is still being written.

    log.write_text("".join([*lines[:2], lines[2].replace(":", ";", 1), "\n", *lines[3:]]))
    for summary_only in (False, True):
        results = read_results(LocalSource(trial), summary_only)
        assert results.curve("return") == (list(returns), list(returns.values()))
        assert "1 line of result.json" in results.flaw

    table = trial / "progress.csv"
    table.write_text(table.read_text().replace("training_iteration", "Iteration"))
    (found,) = trials_report(find_trials(LocalSource(trial)))["trials"]
    assert "1 line of result.json and 6 lines of progress.csv" in found["note"]


JSON_VALUES = st.one_of(st.floats(), st.integers(), st.sampled_from([10**30, None, True, "NaN", [1], {"a": 1}]))
LOGGED_ROWS = st.fixed_dictionaries(
    {"other": JSON_VALUES, "env_runners": st.fixed_dictionaries({"episode_return_mean": JSON_VALUES}) | JSON_VALUES}
)


@examples(100)
@given(drawn=st.lists(LOGGED_ROWS, min_size=1))
def test_the_quick_reader_of_a_summary_gives_what_json_gives(tmp_path_factory, drawn):
    folder = tmp_path_factory.mktemp("trial")
    rows = [row | {"training_iteration": iteration} for iteration, row in enumerate(drawn)]
    (folder / "result.json").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    results = read_results(LocalSource(folder), summary_only=True)
    for iteration, row in enumerate(rows):
        value = row["env_runners"].get("episode_return_mean") if isinstance(row["env_runners"], dict) else None
        expected = float(value) if type(value) in (int, float, bool) else math.nan
        assert results.value("return", iteration) == pytest.approx(expected, rel=0, abs=0, nan_ok=True)
    assert len(results.rows) == len(rows) and not results.flaw


def test_memory_addresses_and_nan_are_not_differences(tmp_path):
    differing = DifferingKeys()
    for address, hiddens in (("0x7f01", [8]), ("0x7f02", [8, 8])):
        params = {"fn": f"<function f at {address}>", "clip": math.nan, "model": {"fcnet_hiddens": hiddens}}
        (tmp_path / "params.json").write_text(json.dumps(params))
        differing.add(read_hyperparameters(LocalSource(tmp_path)))
    assert differing.keys == ["model/fcnet_hiddens"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["result.json", "progress.csv", "params.json", "checkpoint_000002/algorithm_state.pkl"]
)
def test_a_mutated_file_never_hides_the_trial(trial, name):
    if name == "progress.csv":
        (trial / "result.json").unlink()
    clean = (trial / name).read_bytes()

    @examples(40)
    @given(damaged(clean, most_changes=20, byte=st.sampled_from(b'\0\xff\r\n",{}[]e9')), st.integers(0, len(clean) - 1))
    def read(content, bytes_lost):
        (trial / name).write_bytes(content[: len(content) - bytes_lost])
        (found,) = trials_report(find_trials(LocalSource(trial)))["trials"]
        assert len(found["checkpoints"]) == 3
        assert read_results(LocalSource(trial)).rows == find_trials(LocalSource(trial))[0].summary.rows

    read()
