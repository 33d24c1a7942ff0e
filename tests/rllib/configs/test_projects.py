"""A script is read with its project, and never run."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

import rlmodel_studio as studio
from rlmodel_studio.rllib.configs.project_release import _satisfies
from rlmodel_studio.workflows.check import check

PPO = "from ray.rllib.algorithms.ppo import PPOConfig\n"
TUNE = "from ray import tune\n"
YARD = """
import gymnasium as gym

class Yard(gym.Env):
    def __init__(self, config=None, size=5):
        size = (config or {}).get("size", size)
        self.observation_space = gym.spaces.Box(-1.0, 1.0, (size,))
        self.action_space = gym.spaces.Discrete(3)
"""


def default_ppo(observations, logits):
    """The parameters of two towers of 256 by 256, one with the logits and one with the value."""
    return 2 * ((observations + 1) * 256 + 257 * 256) + 257 * (logits + 1)


def parameters(path, **arguments):
    return [table.parameters for table in studio.summary(path, **arguments).policies.values()]


def places(path, **arguments):
    return [(one.key, one.file and Path(one.file).name, one.line) for one in studio.check(path, **arguments)]


@pytest.mark.parametrize(
    "statement",
    [
        "from settings.base import make",
        "from settings.base import *",
        "from settings import make",
        "import settings.base as base; make = base.make",
    ],
)
def test_a_finding_in_an_imported_module_names_its_file_and_has_no_edit(project, statement):
    path = project(
        {
            "train.py": f"{TUNE}{statement}\ntune.run('PPO', config=make())",
            "settings/__init__.py": "from .base import make",
            "settings/base.py": "def make():\n    return {'env': 'CartPole-v1',\n        'gama': 0.9}",
        }
    )
    assert places(path, ray="1.13") == [("gama", "base.py", 3)]
    assert not studio.check(path, ray="1.13")[0].edits


@pytest.mark.parametrize(
    ("name", "text", "loading"),
    [
        ("c.yaml", "env: CartPole-v1\ngama: 0.9", "import yaml\nwith open('c.yaml') as f:\n    c = yaml.safe_load(f)"),
        (
            "c.json",
            '{"env": "CartPole-v1",\n"gama": 0.9}',
            "import json, pathlib\nc = json.loads((pathlib.Path(__file__).parent / 'c.json').read_text())",
        ),
    ],
)
def test_a_file_that_the_script_loads_is_checked(project, name, text, loading):
    path = project({"train.py": f"{TUNE}{loading}\ntune.run('PPO', config=c)", name: text})
    assert places(path, ray="1.13") == [("gama", name, 2)]


@pytest.mark.parametrize(
    "lines",
    [
        "from envs import Yard\nPPOConfig().environment(Yard, env_config={'size': 7})",
        "from envs import Yard\ntune.register_env('yard', lambda c: Yard(size=7))\nPPOConfig().environment('yard')",
        "import gymnasium\ngymnasium.register('Y', 'envs:Yard', kwargs={'size': 7})\nPPOConfig().environment('Y')",
    ],
)
def test_the_spaces_come_from_the_projects_class(project, lines):
    assert parameters(project({"train.py": PPO + TUNE + lines, "envs.py": YARD})) == [default_ppo(7, 3)]


@pytest.mark.parametrize(
    ("made", "observations", "logits"),
    [
        ("gym.make('Hopper-v2')", 11, 6),
        ("gym.make('LunarLander-v2', continuous=True)", 8, 4),
        ("gym.make('Breakout-ram-v4').unwrapped", None, None),
        ("gym.wrappers.TimeLimit(gym.make('BipedalWalker-v3'), 50)", 24, 8),
        ("gym.make('Hopper-v4', exclude_current_positions_from_observation=False)", None, None),
        ("ParallelPettingZooEnv(simple_spread_v3.parallel_env())", 18, 5),
        ("ParallelPettingZooEnv(simple_spread_v3.parallel_env(N=5))", None, None),
    ],
)
def test_a_known_family_gives_its_spaces_unless_an_argument_may_change_them(project, made, observations, logits):
    imports = "import gymnasium as gym\nfrom pettingzoo.mpe import simple_spread_v3\n"
    imports += "from ray.rllib.env import ParallelPettingZooEnv\n"
    lines = f"tune.register_env('e', lambda c: {made})\nPPOConfig().environment('e')"
    path = project({"train.py": PPO + TUNE + imports + lines})
    if observations:
        assert parameters(path, ray="2.9") == [default_ppo(observations, logits)]
    else:
        with pytest.raises(studio.StudioError, match="spaces"):
            studio.summary(path, ray="2.9")


def test_an_error_that_only_an_arguments_default_brings_says_so(project):
    lines = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--gamma', type=float, default=9)\n"
    report = check(project({"train.py": f"{PPO}{lines}PPOConfig().training(gamma=p.parse_args().gamma)"}))
    assert [one.key for one in report.findings] == ["gamma"]
    assert "defaults of its arguments" in report.findings[0].message
    assert "Values are read with the defaults of its arguments." in report.notes


def test_a_conflict_in_one_arm_names_the_condition(project):
    lines = "import sys\nsize = 32 if sys.argv[1:] else 4000\nPPOConfig().training(train_batch_size_per_learner=size)"
    (finding,) = studio.check(project({"train.py": PPO + lines}))
    assert finding.rule == "conflict" and "when `sys.argv[1:]` (line 3) is true" in finding.message


@pytest.mark.parametrize("test", ["isinstance(c, {}Config)", "type(c) is {}Config"])
@pytest.mark.parametrize(("algorithm", "found"), [("DQN", []), ("PPO", [("dueling", None, 5)])])
def test_only_the_arm_for_the_configs_own_class_is_judged(project, test, algorithm, found):
    lines = f"c = PPOConfig()\nif {test.format(algorithm)}:\n    c.training(dueling=True)"
    assert places(project({"train.py": f"{PPO}from ray.rllib.algorithms.dqn import DQNConfig\n{lines}"})) == found


def test_a_conflict_in_one_trial_names_its_value(project):
    path = project({"a.yaml": "t:\n  run: PPO\n  config:\n    env: {grid_search: [CartPole-v1, FrozenLake-v1]}"})
    (finding,) = studio.check(path, ray="2.61")
    assert finding.rule == "network" and "trial with env='FrozenLake-v1'" in finding.message


REQUIREMENTS = "# pinned\nnumpy\nray[rllib]==2.9.3  # the last with that API\n"


@pytest.mark.parametrize(
    ("name", "text", "release"),
    [
        ("requirements.txt", REQUIREMENTS, "2.9.3"),
        ("requirements.txt", REQUIREMENTS.replace("\n", "\r\n").encode("utf-16"), "2.9.3"),
        ("requirements.txt", "ray[rllib]==2.9.3\r".encode("utf-8-sig"), "2.9.3"),
        ("requirements.txt", "Ray [tune, rllib] >= 2.0, < 2.8", "2.7"),
        ("pyproject.toml", '[project]\ndependencies = ["xarray==1.2", "ray[rllib]~=2.20.0"]', "2.20"),
        ("pyproject.toml", '[tool.poetry.dependencies]\nray = {extras = ["rllib"], version = "^1.6"}', "1.13"),
        ("uv.lock", '[[package]]\nname = "ray"\nversion = "2.40.0"\n', "2.40.0"),
        ("Pipfile.lock", '{"default": {"ray": {"hashes": [], "version": "==1.2.0"}}}', "1.2.0"),
        ("environment.yml", "dependencies:\n  - pip:\n    - ray==0.8.4", "0.8.4"),
        ("setup.py", "setup(install_requires=['ray[rllib]==2.3.1'])", "2.3.1"),
    ],
)
def test_the_release_comes_from_what_the_project_requires(project, name, text, release):
    path = project({"scripts/train.py": f"{TUNE}tune.run('PPO', config={{'env': 'CartPole-v1'}})", name: text})
    report = check(path)
    assert report.release == release and any(name in note for note in report.notes)
    assert check(path, "2.5").release == "2.5"


@given(
    st.sampled_from([(1, 13, 0), (2, 0, 0), (2, 9, 0), (2, 40, 0)]),
    st.sampled_from(["<", "<=", ">", ">=", "==", "!=", "~="]),
    st.sampled_from(["1.13.0", "2.0.0", "2.8.0", "2.9.0", "2.10.0", "3.0.0"]),
)
def test_a_bound_is_read_as_pip_reads_it(version, sign, bound):
    assert _satisfies(version, sign + bound) == (".".join(map(str, version)) in SpecifierSet(sign + bound))


def test_the_release_comes_from_an_import_that_todays_ray_lacks(project):
    report = check(project({"train.py": "from ray.rllib.agents.ppo import PPOTrainer\nPPOTrainer({'horizon': 9})"}))
    assert report.release == "1.13" and not report.findings and "ray.rllib.agents.ppo" in " ".join(report.notes)


def test_an_older_release_without_the_errors_is_named(project):
    report = check(project({"train.py": PPO + "PPOConfig().rollouts(num_rollout_workers=2)"}))
    assert report.findings and "It has no error in Ray 2." in " ".join(report.notes)


def test_a_network_that_only_an_older_release_builds_is_drawn_for_that_one(project):
    path = project({"train.py": PPO + "PPOConfig().environment('FrozenLake-v1').rollouts(num_rollout_workers=2)"})
    assert parameters(path) == [default_ppo(16, 4)] and "so it is drawn for that one" in studio.summary(path).notes[0]
    with pytest.raises(studio.StudioError, match="cannot be built"):
        studio.summary(path, ray="2.61")


def test_keys_that_only_one_algorithm_has_name_it(project):
    report = check(project({"a.yaml": "env: Pendulum-v1\nframework: torch\ndueling: true\nnum_atoms: 5"}), "1.13")
    assert "only DQN has all of these keys" in " ".join(report.notes)
    assert [one.rule for one in report.findings] == ["network"]


def test_a_module_that_does_not_parse_is_named(project):
    path = project(
        {"train.py": f"{PPO}from envs import Yard\nPPOConfig().environment(Yard)", "envs.py": "x = 1\ny = (]"}
    )
    assert "envs.py has a syntax error on line 2, so it was not followed." in check(path).notes


def test_a_loaded_file_that_does_not_parse_is_named(project):
    lines = "import yaml\ntune.run('PPO', config=yaml.safe_load(open('c.yaml')))"
    report = check(project({"train.py": TUNE + lines, "c.yaml": "env: a\nlr: b: c"}))
    assert report.verdict == "Nothing was checked" and "c.yaml has a syntax error on line 2" in " ".join(report.notes)


def test_modules_that_import_each_other_and_files_outside_the_project_are_left(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "c.yaml"
    outside.write_text("gama: 1")
    lines = f"import a, yaml\ntune.run('PPO', config={{'lr': a.b.RATE, **yaml.safe_load(open({str(outside)!r}))}})"
    path = project({"train.py": TUNE + lines, "a.py": "import b", "b.py": "import a\nRATE = -1"})
    assert places(path, ray="1.13") == [("lr", None, 3)]


WATCH = """
import sys
ran = []
sys.addaudithook(lambda event, parts: ran.append(parts[0].co_filename) if event == "exec" else None)
from rlmodel_studio.cli.main import main
statuses = [main(arguments) for arguments in (["check", "train.py"], ["check", "."], ["summary", "train.py"])]
assert statuses == [0, 0, 0], statuses
assert not {"ray", "gymnasium", "envs", "train"} & sys.modules.keys()
assert any("rlmodel_studio" in name for name in ran) and not any(name.endswith(("envs.py", "train.py")) for name in ran)
"""


def test_without_run_no_file_of_the_user_is_imported(project, tmp_path):
    trace = "open('ran', 'w').close()\n"
    lines = "from envs import Yard\nPPOConfig().environment(Yard).build()"
    project({"train.py": trace + PPO + lines, "envs.py": trace + YARD})
    done = subprocess.run([sys.executable, "-c", WATCH], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert f"{default_ppo(5, 3):,}" in done.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == [".git", "envs.py", "train.py"]
