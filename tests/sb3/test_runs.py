"""A run's curves, and its agents in the workflows that RLlib's checkpoints have."""

import csv
import json
import re
import shutil

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.rllib.experiments.results import read_results
from rlmodel_studio.rllib.experiments.scan import find_trials
from tests.cases import case as rllib_case
from tests.exports.helpers import agent_of
from tests.sb3.cases import RUN, case

LOGGED = [row for row in csv.DictReader((RUN / "PPO_1/progress.csv").open()) if row["rollout/ep_rew_mean"]]
RETURN_AT = {int(row["time/total_timesteps"]): float(row["rollout/ep_rew_mean"]) for row in LOGGED}
MASKED = case("sb2.9-maskableppo-discrete")
MASKED_ENV = """
import gymnasium as gym
import numpy as np

class Doors(gym.Env):
    observation_space, action_space = gym.spaces.Box(-20, 20, (5,)), gym.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.np_random.normal(size=5).astype("f"), {}

    def action_masks(self):
        return [door == self.time % 4 for door in range(4)]

    def step(self, action):
        is_allowed, self.time = self.action_masks()[action], self.time + 1
        return self.np_random.normal(size=5).astype("f"), float(is_allowed), self.time == 20, False, {}
"""


def run_without(folder, *patterns):
    return shutil.copytree(RUN, folder / "run", ignore=shutil.ignore_patterns(*patterns))


@pytest.mark.parametrize(
    "left_out", [(), ("*monitor.csv",), ("*monitor.csv", "progress.csv"), ("PPO_1",)], ids=lambda names: "-".join(names)
)
def test_each_kind_of_log_gives_the_return_that_the_logger_wrote(tmp_path, left_out):
    [trial] = find_trials(LocalSource(run_without(tmp_path, *left_out)))
    assert [saved.iteration for saved in trial.checkpoints] == [6144, 12288, 16384]
    found = [trial.stats_at(saved).episode_return for saved in trial.checkpoints]
    assert found == pytest.approx([RETURN_AT[steps] for steps in (6144, 12288, 16384)], rel=1e-6)
    assert (trial.status.state, trial.hyperparameters["n_steps"]) == ("done", 512)


def test_the_learners_numbers_have_the_common_names():
    results, row = read_results(LocalSource(RUN)), LOGGED[2]
    found = [results.value(name, int(row["time/total_timesteps"])) for name in ("kl", "entropy", "train/clip_fraction")]
    assert found == [
        float(row["train/approx_kl"]),
        -float(row["train/entropy_loss"]),
        float(row["train/clip_fraction"]),
    ]
    evaluations = np.load(RUN / "evaluations.npz")
    assert results.curve("evaluation_return", "steps") == (
        evaluations["timesteps"].tolist(),
        pytest.approx(evaluations["results"].mean(axis=1)),
    )


def test_a_folder_of_tensorboard_alone_is_a_trial(tmp_path):
    shutil.copytree(RUN / "PPO_1", tmp_path / "tb" / "PPO_1", ignore=shutil.ignore_patterns("*.csv"))
    [trial] = find_trials(LocalSource(tmp_path))
    assert trial.stats_at().episode_return == pytest.approx(RETURN_AT[16384])


@pytest.mark.parametrize(
    "saved_again",
    [
        lambda text: text.replace("\r\n", "\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: re.sub(r"(?m)^([^#,]+),(.+),([\w.]+)", r"\3,\1,\2", text).encode(),
        lambda text: text.encode() + b"\n\n",
        lambda text: text.encode() + b"500.0,50",
    ],
)
def test_a_monitor_file_that_was_saved_again_or_is_being_written_reads_the_same(tmp_path, saved_again):
    run = run_without(tmp_path, "PPO_1")
    (run / "0.monitor.csv").write_bytes(saved_again((RUN / "0.monitor.csv").read_bytes().decode()))
    results = read_results(LocalSource(run))
    assert (results.value("return", 12288), results.flaw) == (pytest.approx(RETURN_AT[12288]), "")


@settings(max_examples=60)
@given(
    st.sampled_from(["0.monitor.csv", "evaluations.npz", "PPO_1/progress.csv"]), st.floats(0, 1), st.binary(max_size=8)
)
def test_a_damaged_log_never_stops_the_listing(tmp_path_factory, name, place, garbage):
    file = run_without(tmp_path_factory.mktemp("logs"), "rl_model*") / name
    content = file.read_bytes()
    at = int(place * len(content))
    file.write_bytes(content[:at] + garbage + content[at + 3 :])
    [trial] = find_trials(LocalSource(file.parents[name.count("/")]))
    assert [saved.iteration for saved in trial.checkpoints] == [16384]


def test_a_log_is_not_put_beside_the_agents_of_other_runs(tmp_path):
    run = run_without(tmp_path)
    shutil.copy(case("sb2.9-ppo-discrete").agent, run / "other.zip")
    [trial] = find_trials(LocalSource(run))
    assert [saved.iteration for saved in trial.checkpoints] == [None] * 4


def test_the_best_agent_is_found_among_runs(tmp_path, capsys):
    shutil.copytree(RUN, tmp_path / "ppo" / "CartPole-v1_1")
    shutil.copytree(RUN, tmp_path / "ppo" / "CartPole-v1_2", ignore=shutil.ignore_patterns("*.zip"))
    assert studio.open(tmp_path, best="min:return").timesteps == 6144
    assert main(["inspect", str(tmp_path), "--json"]) == 0
    assert [len(trial["checkpoints"]) for trial in json.loads(capsys.readouterr().out)["trials"]] == [3, 0]


def test_it_earns_what_predict_earned():
    assert studio.evaluate(RUN, episodes=5).returns == json.loads((RUN / "returns.json").read_text())


@pytest.mark.slow
def test_it_is_compared_with_an_rllib_policy():
    compared = studio.compare(RUN, rllib_case("ray2.61-ppo-torch-cartpole-trained").checkpoint, episodes=2)
    assert 0 < compared.behaviour.measures()["agreement"] < 1
    assert compared.returns.old.returns == [500, 500]
    [gamma] = [each for each in compared.config if each.key == "gamma"]
    assert (gamma.old, gamma.new) == (0.99, 0.98)


def test_health_follows_its_weights_through_the_run():
    report = studio.weights(RUN)
    assert "action_net.weight" in report.statistics
    assert report.findings == []


def test_the_library_has_each_agent_with_its_return_and_keeps_an_alias(tmp_path):
    run = run_without(tmp_path)
    studio.library.add(tmp_path)
    listed = studio.library.list("stable-baselines3 release>=2.9")
    assert sorted((each.steps, round(each.score, 2)) for each in listed) == [
        (steps, round(RETURN_AT[steps], 2)) for steps in (6144, 12288, 16384)
    ]
    assert studio.library.list("ray>=2") == []
    studio.library.label(run, alias="pole")
    shutil.move(run, tmp_path / "moved")
    assert "vecnormalize.pkl" in studio.open("@pole").policy().assumptions[0]


def test_a_wrapper_whose_code_is_missing_stops_the_play(tmp_path):
    run = run_without(tmp_path)
    (run / "CartPole-v1/config.yml").write_text("normalize: true\nenv_wrapper: rl_zoo3.wrappers.MaskVelocityWrapper\n")
    with pytest.raises(StudioError, match="trained behind MaskVelocityWrapper"):
        studio.evaluate(run)
    assert "MaskVelocityWrapper" in studio.evaluate(run, env="CartPole-v1", episodes=1).notes[0]


@pytest.fixture
def doors():
    names = {}
    exec(MASKED_ENV, names)
    gymnasium.register("Doors-v0", names["Doors"])
    gymnasium.register("Open-v0", type("Open", (names["Doors"],), {"action_masks": property(lambda self: self.none)}))
    yield
    del gymnasium.registry["Doors-v0"], gymnasium.registry["Open-v0"]


@pytest.mark.slow
def test_a_masked_agent_gets_the_environments_mask(doors, tmp_path):
    assert studio.evaluate(MASKED.agent, env="Doors-v0", episodes=2).returns == [20, 20]
    disturbed = studio.robustness(MASKED.agent, env="Doors-v0", episodes=2, noise=[1], delay=[], freeze=["obs[0]"])
    assert disturbed.noise[1].mean == 20
    studio.export(MASKED.agent, tmp_path / "out", "onnx")
    assert studio.evaluate(tmp_path / "out", env="Doors-v0", episodes=1).returns == [20]
    assert studio.compare(MASKED.agent, tmp_path / "out", env="Doors-v0", episodes=1).failures == []
    with pytest.raises(StudioError, match=r"no method action_masks\(\)"):
        studio.evaluate(MASKED.agent, env="Open-v0")


@pytest.mark.slow
def test_a_masked_agent_gets_the_mask_of_the_users_file(tmp_path):
    (tmp_path / "doors.py").write_text(MASKED_ENV)
    assert studio.evaluate(MASKED.agent, env=f"{tmp_path}/doors.py:Doors", episodes=1).returns == [20]


@pytest.mark.thorough
def test_a_wrapper_that_the_zoo_names_is_folded_in_from_the_users_file(tmp_path):
    run = run_without(tmp_path)
    (run / "CartPole-v1/config.yml").write_text("normalize: true\nenv_wrapper: my.Mirrored\n")
    (tmp_path / "my.py").write_text(
        "import gymnasium as gym\n"
        "class Mirrored(gym.ObservationWrapper):\n"
        "    def observation(self, seen): return -seen\n"
        "def make(): return Mirrored(gym.make('CartPole-v1'))\n"
    )
    report = studio.export(run, tmp_path / "out", "numpy", fold_wrappers=True, env=f"{tmp_path}/my.py:make")
    assert ([each.name for each in report.wrappers.held], list(report.wrappers.left_to_caller)) == (["Mirrored"], [])
    leaning = np.float32([0, 0, 0.1, 1])
    assert (studio.open(RUN).policy().agent().act(leaning), agent_of(tmp_path / "out").act(leaning)) == (1, 0)
