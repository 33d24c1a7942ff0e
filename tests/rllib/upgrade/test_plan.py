"""What is decided before RLlib is loaded: the module, the config's keys, and what is carried."""

import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import open_source
from rlmodel_studio.files.data import read_data
from rlmodel_studio.rllib.checkpoints.plain import Opaque
from rlmodel_studio.rllib.releases.tables import releases_near
from rlmodel_studio.rllib.upgrade.options import Options, UserFile, setting_value
from rlmodel_studio.rllib.upgrade.plan import plan_upgrade
from tests.cases import case, copy_of
from tests.properties import examples
from tests.rllib.upgrade.upgrading import planned

CARTPOLE, TEAM = "ray2.9-ppo-torch-cartpole-trained", "ray2.34-ppo-torch-multi-agent"


def fates(plan, kind):
    return {change.key: change.detail for change in plan.report.changes if change.kind == kind}


def needs(plan):
    return [need.key for need in plan.report.needs]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("ray0.8-ppo-tf-lstm", "hard sigmoid"),
        ("ray2.3-ppo-torch-attention", "attention"),
        ("ray1.13-ppo-tf-tuple-complex", "ComplexInputNetwork"),
        ("ray1.13-sac-torch-pendulum", "tanh"),
        ("ray2.40-dqn-torch-distributional", "Q-values"),
        ("ray1.13-ppo-tf-vision", "uint8"),
        *[(name, "") for name in (CARTPOLE, "ray2.9-ppo-tf2-lstm", "ray1.13-dqn-tf-dueling", "ray2.20-ppo-torch-cnn")],
    ],
)
def test_a_module_file_is_written_only_where_the_default_module_differs(name, reason):
    plan = planned(name)
    assert reason in plan.report.policies["default_policy"].reason
    assert ("upgraded_module" in plan.sources) == bool(reason)


@pytest.mark.parametrize("name", [CARTPOLE, TEAM, "ray0.8-ppo-tf-cartpole-defaults", "ray1.13-sac-torch-pendulum"])
def test_every_key_that_today_lacks_is_in_the_report(name):
    checkpoint, plan = studio.open(case(name).checkpoint), planned(name)
    today = releases_near(plan.report.to_release)[0].algorithm(checkpoint.algorithm).defaults
    listed = {change.key for change in plan.report.changes}
    saved = {key for key, value in checkpoint.config.items() if value != -1} - {"multiagent"}
    assert {key for key in saved - listed if not {key, f"{key}_", f"_{key}"} & today.keys()} == set()


def test_keys_are_renamed_and_the_old_training_defaults_are_kept():
    plan = planned("ray0.8-ppo-tf-cartpole-defaults", {"num_sgd_iter": 7, "lambda": 0.9})
    assert fates(plan, "renamed")["num_sgd_iter"] == "num_epochs"
    assert {"monitor", "soft_horizon"} <= fates(plan, "dropped").keys()
    assert fates(plan, "defaulted")["sample_timeout_s"] == "60.0"
    assert all(text in plan.config for text in ("num_epochs=7", "lambda_=0.9", "rollout_fragment_length=200"))


def test_schedules_exploration_and_the_buffer_take_their_new_form():
    exploration = {"type": "EpsilonGreedy", "initial_epsilon": 0.9, "final_epsilon": 0.1, "epsilon_timesteps": 500}
    old = {"lr_schedule": [[0, 0.01], [100, 0.001]], "exploration_config": exploration, "buffer_size": 777}
    config = planned("ray0.8-dqn-tf-two-hiddens", old | {"prioritized_replay": False}).config
    assert "lr=[[0, 0.01], [100, 0.001]]" in config
    assert "epsilon=[[0, 0.9], [500, 0.1]]" in config
    assert '"type": "EpisodeReplayBuffer"' in config and '"capacity": 777' in config


def test_a_gpu_cluster_keeps_its_resources_or_moves_to_a_laptop_with_the_same_batch():
    cluster = {"num_gpus": 4, "num_workers": 30, "num_rollout_workers": 30, "num_gpus_per_worker": 0.25}
    kept, moved = planned(CARTPOLE, cluster), planned(CARTPOLE, cluster, local=True)
    for text in ("num_learners=4", "num_gpus_per_learner=1", "num_env_runners=30", "train_batch_size_per_learner=500"):
        assert text in kept.config
    assert "gpu" not in moved.config and "num_learners" not in moved.config
    assert "num_env_runners=0" in moved.config and "train_batch_size_per_learner=2000" in moved.config
    assert any("GPUs" in note for note in kept.report.notes) and not moved.report.notes


def test_a_policy_keeps_its_own_settings():
    checkpoint = studio.open(case("ray1.13-ppo-tf-multiagent-lstm").checkpoint)
    checkpoint.policies["policy_opponent"].config["lr"] = 0.125
    plan = plan_upgrade(checkpoint, {name: checkpoint.policy(name) for name in checkpoint.policies}, Options())
    assert '"policy_opponent": {"lr": 0.125' in plan.config


def test_code_is_asked_for_and_then_taken_from_the_users_file(tmp_path):
    lost = {"callbacks_class": Opaque("mine.Callbacks"), "env_config": {"size": 3, "scorer": Opaque("<function>")}}
    assert sorted(needs(planned(TEAM, lost))) == ["callbacks_class", "env", "env_config", "policy_mapping_fn"]
    (file := tmp_path / "mine.py").write_text(
        "raise SystemExit('planning must not run this')\nfrom mine import Callbacks as callbacks_class\n"
        "env_config = {}\nclass env: ...\ndef policy_mapping_fn(agent, episode): ...\n"
    )
    plan = planned(TEAM, lost, code=UserFile.read(file))
    assert needs(plan) == []
    assert "policy_mapping_fn=user_code.policy_mapping_fn" in plan.config
    assert "[upgraded_callbacks.ShareRestoredState, *force_list(user_code.callbacks_class)]" in plan.config


def test_a_text_that_rllib_would_import_is_not_carried():
    plan = planned(CARTPOLE, {"callbacks": "os.system", "callbacks_class": "os.system"})
    assert "os.system" not in plan.config and needs(plan) == ["callbacks_class"]


@examples(20)
@given(st.lists(st.sampled_from([*"\"'\\\n{}é#\u2028", "if __name__ "]), min_size=1, max_size=12).map("".join))
def test_text_from_the_file_stays_text(text):
    config, seen = planned(CARTPOLE, {"env": text, "env_config": {text: text}}).config, []

    class Recorder:
        def __getattr__(self, name):
            return lambda **arguments: seen.append(arguments) or self

    namespace = {"PPOConfig": Recorder, "upgraded_callbacks": Recorder(), "__name__": "config"}
    exec(config[config.index("config = (") :], namespace)
    assert {"env": text, "env_config": {text: text}} in seen


def test_agents_go_by_what_was_given_then_by_spaces_then_by_name():
    def mapping(name, **options):
        namespace = {}
        exec(planned(name, **options).sources["upgraded_mapping"], namespace)
        return namespace["policy_mapping_fn"]

    assert list(map(mapping(TEAM), ("scout_0", "pilot_0", "scout_9"))) == ["scout", "pilot", "scout"]
    assert mapping(TEAM, agents={"red_*": "pilot"})("red_3") == "pilot"
    assert mapping("ray1.13-ppo-tf-multiagent-lstm")("opponent") == "policy_opponent"
    with pytest.raises(KeyError, match="--agent"):
        mapping(TEAM)("stranger")
    with pytest.raises(StudioError, match="no such policy"):
        mapping(TEAM, agents={"a": "nobody"})


def test_a_retired_environment_gives_way_to_its_successor():
    plan = planned("ray0.8-ppo-tf-pendulum-filter")
    assert 'env="Pendulum-v1"' in plan.config and needs(plan) == []


def test_torch_moments_follow_their_weights_to_the_new_names():
    saved = read_data(open_source(case(CARTPOLE).checkpoint / "policies/default_policy/policy_state.pkl"))
    state = saved["_optimizer_variables"][0]["state"]
    moments = planned(CARTPOLE).policies["default_policy"].numbers.moments
    # The old model lists its logits, its hidden layers, and then its value branch.
    for number, name in (
        (0, "pi.net.mlp.0"),
        (4, "encoder.actor_encoder.net.mlp.2"),
        (8, "encoder.critic_encoder.net.mlp.2"),
    ):
        np.testing.assert_array_equal(moments[f"{name}.weight"].second, state[number]["exp_avg_sq"])
        assert moments[f"{name}.weight"].steps == 1216


def test_tensorflow_moments_and_targets_are_transposed_for_torch():
    name = "ray2.9-dqn-tf-two-hiddens"
    saved = read_data(open_source(case(name).checkpoint / "policies/default_policy/policy_state.pkl"))
    numbers, first = planned(name).policies["default_policy"].numbers, "encoder.net.mlp.0.weight"
    slot = saved["_optimizer_variables"]["default_policy/default_policy/fc_1/kernel/Adam"]
    np.testing.assert_array_equal(numbers.moments[first].first, slot.T)
    assert numbers.moments[first].steps == saved["num_grad_updates"]
    name = "ray1.13-dqn-tf-dueling"
    target = planned(name).policies["default_policy"].numbers.targets[first]
    np.testing.assert_array_equal(target, case(name).stored().tensors["default_policy/fc_1_1/kernel"].T)


@pytest.mark.parametrize(
    "name",
    [
        *("ray1.13-ppo-tf2-equal-sizes", "ray0.8-sac-torch-box", "ray1.13-appo-torch-swish", "ray2.20-ppo-torch-cnn"),
        *("ray2.3-ppo-torch-tuple-complex", "ray2.40-sac-torch-box", "ray2.48-dqn-torch-distributional"),
    ],
)
def test_every_layout_gives_its_optimizer_state(name):
    numbers = planned(name).policies["default_policy"].numbers
    assert numbers.moments.keys() == numbers.tensors.keys()


def test_a_damaged_optimizer_file_costs_only_the_optimizer(tmp_path):
    folder = copy_of("ray2.40-ppo-torch-cartpole", tmp_path)
    (folder / "learner_group/learner/state.pkl").write_bytes(pickle.dumps({})[:3])
    assert "starts afresh" in studio.upgrade(folder, None).policies["default_policy"].optimizer


def test_an_archive_gives_the_same_report(tmp_path):
    archive = shutil.make_archive(str(tmp_path / "run"), "zip", case(CARTPOLE).folder, "checkpoint")
    assert zipfile.is_zipfile(archive)
    assert studio.upgrade(archive, None) == studio.upgrade(case(CARTPOLE).checkpoint, None)


def test_the_report_is_json_with_a_version():
    data = json.loads(json.dumps(planned(CARTPOLE).report.data()))
    assert (data["format"], data["format_version"]) == ("rlmodel-studio-upgrade", 1)


@pytest.mark.parametrize("key", ["no_such_key", "model", "lr_schedule", "callbacks"])
def test_a_setting_that_would_do_nothing_or_break_the_policy_is_refused(key):
    with pytest.raises(StudioError, match="not a plain setting"):
        planned(CARTPOLE, settings={key: 1})


def test_values_on_the_command_line():
    texts = ("2", "1e-4", "true", "None", "CartPole-v1", "/data/x", "[[0, 1], [9, 2]]")
    assert list(map(setting_value, texts)) == [2, 1e-4, True, None, "CartPole-v1", "/data/x", [[0, 1], [9, 2]]]


@pytest.mark.parametrize(("function", "is_asked_for"), [(None, False), ("<function on_episode_end at 0x1>", True)])
def test_callbacks_that_were_a_dict_are_not_carried_as_data(function, is_asked_for):
    plan = planned("ray0.8.0-ppo-tf-dense", config={"callbacks": {"on_episode_end": function, "on_sample_end": None}})
    assert "on_sample_end" not in plan.config
    assert any(need.key == "callbacks_class" for need in plan.report.needs) == is_asked_for
