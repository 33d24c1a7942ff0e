"""The status of trials, their names and their groups."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
from hypothesis import given

from rlmodel_studio.cli.main import main
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.rllib.experiments.naming import checkpoint_titles, trial_name_at, trial_names
from rlmodel_studio.rllib.experiments.report import trials_report
from rlmodel_studio.rllib.experiments.scan import TrialScanner, find_trials, trial_status
from tests.properties import damaged, examples
from tests.rllib.experiments.logs import NEW, write_sweep, write_trial

FAILURE = "Failure # 1 (occurred at 2026-01-01_10-00-00)\n\x1b[36mray::PPO.train()\x1b[39m\nKeyError: 'obs'\n"


def states_in(folder):
    return [trial.status.state for trial in find_trials(LocalSource(folder))]


def write_state(folder, *records):
    pairs = [[json.dumps(record), "{}"] for record in records]
    (folder / "experiment_state-2026.json").write_text(json.dumps({"trial_data": pairs, "x": float("-inf")}))


def test_real_trials_are_done_or_failed_with_or_without_tunes_state(diagnosed, tmp_path):
    for name, folder in diagnosed.items():
        expected = "failed" if name.endswith(("crash", "nan-reward")) else "done"
        alone = shutil.copytree(folder, tmp_path / name, ignore=shutil.ignore_patterns("checkpoint_*"))
        assert states_in(folder.parent) == states_in(alone) == [expected], name


@pytest.mark.parametrize(
    ("noted", "age", "gap", "more", "expected"),
    [
        (None, 5, 1, {}, "running"),
        (None, 3600, 1, {}, "stopped"),
        (None, 3600, 1800, {}, "running"),
        (None, 5, 1, {"done": True}, "done"),
        ("RUNNING", 5, 1, {}, "running"),
        ("RUNNING", 3600, 1, {}, "stopped"),
        ("RUNNING", 3600, 1, {"done": True}, "done"),
        ("PAUSED", 5, 1, {}, "pending"),
        ("ERROR", 5, 1, {}, "failed"),
        ("TERMINATED", 5, 1, {}, "done"),
    ],
)
def test_the_state_follows_from_tunes_note_and_the_last_row(tmp_path, noted, age, gap, more, expected):
    write_trial(tmp_path / "a", [{"timestamp": time.time() - age - gap * back} | more for back in (2, 1, 0)])
    if noted:
        write_state(tmp_path, {"status": noted, "relative_logdir": "a"})
    (found,) = trials_report(find_trials(LocalSource(tmp_path)))["trials"]
    assert (found["status"], found["seconds_since_last_row"]) == (expected, pytest.approx(age, abs=30))


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [({"training_iteration": 3}, "done"), ({"training_iteration": 9}, "stopped"), ({"own": 1}, "done")],
)
def test_a_trial_that_a_scheduler_cut_short_is_stopped(tmp_path, criterion, expected):
    write_trial(tmp_path / "a", [{"done": True}] * 3)
    write_state(tmp_path, {"status": "TERMINATED", "relative_logdir": "a", "stopping_criterion": criterion})
    assert states_in(tmp_path) == [expected]


@pytest.mark.skipif(os.name != "posix", reason="only there is the process looked for")
def test_a_killed_trial_of_this_machine_is_stopped_within_seconds(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    for pid, expected in ((ended.pid, "stopped"), (os.getpid(), "running")):
        write_trial(tmp_path, [{"timestamp": time.time() - 60, "pid": pid, "hostname": socket.gethostname()}] * 2)
        assert trial_status(LocalSource(tmp_path)).state == expected


@pytest.mark.parametrize(("date", "expected"), [("2026-01-01_09-59-59", "failed"), ("2026-01-01_10-05-00", "done")])
def test_an_error_counts_unless_the_trial_went_on_after_it(tmp_path, date, expected):
    write_trial(tmp_path, [{"date": date, "done": expected == "done"}])
    (tmp_path / "error.txt").write_text(FAILURE)
    status = trial_status(LocalSource(tmp_path))
    assert (status.state, status.error) == (expected, "ray::PPO.train()\nKeyError: 'obs'")


def test_trials_without_a_row_are_listed_and_followed(tmp_path, monkeypatch):
    names = [f"PPO_x_abcde_{number:05}_{number}" for number in range(3)]
    (write_trial(tmp_path / names[0], [], lr=0.1) / "error.txt").write_text(FAILURE)
    (tmp_path / names[1]).mkdir()
    write_state(
        tmp_path,
        {"status": "RUNNING", "trial_id": "1", "relative_logdir": names[1], "evaluated_params": {"lr": 0.2}},
        {"status": "PENDING", "trial_id": "2", "relative_logdir": names[2], "evaluated_params": {"lr": 0.3}},
        {"status": "ERROR", "trial_id": "3", "relative_logdir": "deleted"},
    )
    scanner = TrialScanner(LocalSource(tmp_path))
    found = trials_report(list(scanner.scan()))["trials"]
    assert [(each["label"], each["status"]) for each in found] == [
        ("#0 lr=0.1", "failed"),
        ("#1 lr=0.2", "running"),
        ("#2 lr=0.3", "pending"),
    ]
    assert list(scanner.scan()) == []
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert [trial.status.state for trial in scanner.scan()] == ["stopped"]


def test_a_damaged_state_never_hides_a_trial(tmp_path):
    write_trial(tmp_path / "a", [{"done": True}])
    write_state(tmp_path, {"status": "TERMINATED", "logdir": "C:\\runs\\a", "stopping_criterion": {"done": 1}})
    file = tmp_path / "experiment_state-2026.json"

    @examples(60)
    @given(damaged(file.read_bytes(), most_changes=3))
    def read(content):
        file.write_bytes(content)
        assert states_in(tmp_path)[:1] == ["done"]

    read()


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("PPO_CartPole-v1_5eca9_00047_47_lr=0.0000_2026-12-25_11-50-24", "#47 lr=2.5e-05"),
        ("PPO_my_env_1a2b3c4d_12_gamma=0.9,lr=0.0000_2026-12-25_11-50-24", "#12 gamma=0.9 lr=2.5e-05"),
        ("DQN_Pong-v4_3_lr=0.0000_2018-08-27_06-15-57MfzKHP", "#3 lr=2.5e-05"),
        ("PPO_env_2_0_2020-03-01_13-16-10aypsg6tg", "#0"),
        ("my run", "my run"),
    ],
)
def test_a_trial_is_named_by_its_number_and_its_exact_settings(tmp_path, folder, expected):
    write_trial(tmp_path / folder, [{}], gamma=0.9, lr=2.5e-5, evaluation_config={"lr": 2.5e-5})
    assert trial_name_at(LocalSource(tmp_path / folder)) == expected


def test_no_two_trials_have_one_name(tmp_path):
    for experiment in ("a/PPO", "b/PPO"):
        for run in ("abcde", "12345"):
            write_trial(tmp_path / experiment / f"PPO_x_{run}_00000_0", [{}])
    assert list(trial_names(find_trials(LocalSource(tmp_path))).values()) == [
        f"{above}/PPO #0 ({run})" for above in "ab" for run in ("12345", "abcde")
    ]


def test_the_return_is_the_last_one_that_is_a_number(tmp_path):
    write_trial(tmp_path, [{"episode_reward_mean": value} for value in (3, 7, 5, float("nan"))])
    (found,) = trials_report(find_trials(LocalSource(tmp_path)))["trials"]
    assert (found["iteration"], found["return"], found["best_return"], found["findings"]) == (4, 5, 7, [])


def test_inspect_compares_groups_over_their_seeds(tmp_path, capsys):
    finals = write_sweep(tmp_path)
    assert main(["inspect", str(tmp_path), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["trials"][1]["label"] == "#1 lr=1e-05 seed=1"
    assert [(each["hyperparameters"], each["return"]) for each in report["groups"]] == [
        ({"lr": lr}, pytest.approx(sum(finals[lr]) / 3)) for lr in (0.001, 0.01, 1e-05)
    ]
    assert main(["inspect", str(tmp_path), "--group-by", "seed"]) == 0
    assert "\nseed=2 " in capsys.readouterr().out
    assert main(["inspect", str(NEW), "--group-by", "gama"]) != 0
    assert "Perhaps you mean: gamma" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (
            "grid/PPO_env_5eca9_00047_47_lr=0.0000_2026-12-25_11-50-24/checkpoint_5",
            "grid #47 lr=2.5e-05 · checkpoint_5",
        ),
        ("grid/PPO_env_2_0_2020-03-01_13-16-10aypsg6tg/checkpoint_5/checkpoint-5", "grid #0 · checkpoint_5"),
        ("models/best/model", "best/model"),
    ],
)
def test_a_checkpoint_is_named_after_its_experiment_and_trial(tmp_path, path, expected):
    write_trial(tmp_path.joinpath(*path.split("/")[:2]), [{}], lr=2.5e-5)
    assert checkpoint_titles([LocalSource(tmp_path / path)]) == [expected]
