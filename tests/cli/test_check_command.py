"""`check` on several files, as SARIF, strictly, and as a pre-commit hook."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.rllib.configs.rules import review

PPO = "from ray.rllib.algorithms.ppo import PPOConfig\n"
FILES = {
    "clean.py": f"{PPO}PPOConfig().environment('CartPole-v1')\n",
    "sweeps/my run.yaml": "t:\n  run: PPO\n  config:\n    gama: 0.9\n",
    "plot.py": "import matplotlib\n",
    "compose.yaml": "services:\n  web:\n    env: prod\n    image: x\n    ports: [1]\n",
    ".venv/lib/other.py": f"{PPO}PPOConfig().training(gama=1)\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return lambda *arguments: (main(["check", *arguments]), "".join(capsys.readouterr()))


def test_a_folder_has_its_configs_checked_and_nothing_else(run):
    status, text = run(".", "--json")
    assert status == 1 and sorted(json.loads(text)["files"]) == ["clean.py", "sweeps/my run.yaml"]
    assert [(one.file, one.line) for one in studio.check(".")] == [("sweeps/my run.yaml", 4)]


def test_a_folder_around_a_checkpoint_still_stands_for_it(run):
    shutil.copytree(Path(__file__).parents[1] / "corpus" / "ray0.8-ppo-tf-cartpole-defaults" / "checkpoint", "kept/run")
    Path("kept/notes.json").write_text('{"env": "lab", "owner": "me", "tags": [], "room": 4}')
    assert json.loads(run("kept", "--json")[1])["ray"].startswith("0.8")


def test_one_unreadable_file_among_several_does_not_hide_the_findings_of_the_others(run):
    Path("broken.py").write_text("import ray.rllib\nx = (")
    status, text = run("broken.py", "sweeps/my run.yaml", "clean.py")
    assert status == 2 and "my run.yaml:4: error: gama" in text and "broken.py" in text and "Checked 2 files" in text


def test_sarif_places_each_finding(run):
    status, text = run(".", "--sarif")
    log = json.loads(text)
    ((result,), rules) = log["runs"][0]["results"], log["runs"][0]["tool"]["driver"]["rules"]
    assert status == 1 and log["version"] == "2.1.0" and result["level"] == "error"
    assert result["ruleId"] in [rule["id"] for rule in rules]
    place = {"artifactLocation": {"uri": "sweeps/my%20run.yaml"}, "region": {"startLine": 4}}
    assert result["locations"] == [{"physicalLocation": place}]


@pytest.mark.parametrize(
    ("lines", "start"),
    [
        ("print(1)", "Nothing was checked"),
        ("import elsewhere\nPPOConfig().update_from_dict(elsewhere.load())", "Nothing was checked"),
        ("import elsewhere\nPPOConfig().training(gamma=0.9, lr=elsewhere.rate())", "No findings"),
    ],
)
def test_strict_fails_on_what_was_not_seen(run, lines, start):
    Path("a.py").write_text(PPO + lines)
    status, text = run("a.py")
    assert status == 0 and text.startswith(start)
    status, text = run("a.py", "--strict")
    assert status == 1 and "[unchecked]" in text
    assert run("clean.py", "--strict")[0] == 0


def test_the_hook_passes_over_other_files_and_fails_on_a_finding(run):
    (hook,) = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    program, command, *flags = shlex.split(hook["entry"])
    assert (program, command) == ("rlmodel-studio", "check")
    assert run(*flags, "plot.py", "compose.yaml", "clean.py")[0] == 0
    assert run(*flags, "plot.py", "sweeps/my run.yaml")[0] == 1


def test_flags_give_the_algorithm_and_the_spaces(run):
    Path("a.yaml").write_text("env: mine\nframework: torch\n")
    assert run("a.yaml", "--algorithm", "DQN", "--env", "CartPole-v1")[0] == 0
    assert "DQN needs a Discrete" in run("a.yaml", "--algorithm", "DQN", "--env", "Pendulum-v1")[1]
    assert "FlattenObservations" in run("a.yaml", "--algorithm", "PPO", "--observation-space", "Discrete(4)")[1]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["clean.py", "--algorithm", "PPPO"], "no such algorithm"),
        (["clean.py", "--env", "Mine-v0"], "spaces are not known"),
        (["clean.py", "--args=-x"], "Add --run"),
        (["clean.py", "--run", "--args='"], "quote"),
        (["clean.py", "--run", "--env", "CartPole-v1"], "real environment"),
        ([".", "--run"], "Name each file"),
    ],
)
def test_flags_that_cannot_be_used_are_refused(run, arguments, said):
    status, text = run(*arguments)
    assert status == 2 and said in text


def test_the_search_for_near_misses_does_not_grow_with_the_unknown_keys(run, monkeypatch):
    searches = []
    monkeypatch.setattr(review.difflib, "get_close_matches", lambda name, *_: searches.append(name) or [])
    Path("a.json").write_text(json.dumps({"run": "PPO", "config": {f"key_{n}": n for n in range(1000)}}))
    assert len(studio.check("a.json")) == 1000 and 0 < len(searches) <= 300
