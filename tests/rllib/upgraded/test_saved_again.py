"""Checkpoints that Ray saved from an upgrade's config.py, and which hold its classes as bytecode."""

import shutil
from pathlib import Path

import pytest

import rlmodel_studio as studio
from rlmodel_studio.policy.refusals import CodeNeeded
from tests.cases import case
from tests.rllib.upgrade.test_corpus import named_outputs, request
from tests.rllib.upgrade.upgrading import in_child, planned, write_all
from tests.rllib.upgraded.reopening import differing, reopened, unpacked

pytestmark = pytest.mark.slow

LSTM, PENDULUM = "ray0.8-ppo-tf-lstm", "ray1.13-sac-torch-pendulum"
# Changes to the module file, and lines that config.py runs before it makes the config.
EDITS = {
    "activation": ("torch.tanh(self.actor_1", "F.elu(self.actor_1"),
    "sine": ("torch.tanh(self.a", "torch.sin(self.a"),
}
PATCHES = {
    "method": "upgraded_module.HardSigmoidLSTMCell.forward = upgraded_module.nn.LSTMCell.forward",
    "function": "old = upgraded_module.unroll\nupgraded_module.unroll = lambda network, batch: old(network, batch)",
    "value": "upgraded_module.UpgradedNetwork.initial_state['state_0'] += 1",
    "class": "class Cell(upgraded_module.nn.LSTMCell): ...\nupgraded_module.HardSigmoidLSTMCell = Cell",
    "deleted": "del upgraded_module.HardSigmoidLSTMCell.forward",
}


def rewrite(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The folder of the upgrades, and the episode that Ray plays with each checkpoint in its `later` folder."""
    folder = tmp_path_factory.mktemp("saved")
    plans = {name: planned(name, local=True) for name in (LSTM, PENDULUM)}
    assert write_all(plans, folder) == {}
    for name in (*EDITS, *PATCHES):
        shutil.copytree(folder / LSTM, folder / name)
    for name, edit in EDITS.items():
        rewrite(folder / name / "upgraded_module.py", *edit)
    for name, lines in PATCHES.items():
        rewrite(folder / name / "config.py", "config = (", f"{lines}\nconfig = (")
    unpacked(LSTM, folder / "samples").rename(folder / "first_format")

    _, agents, scripts = request(LSTM, plans[LSTM], folder)
    requests = {name: (folder / name, agents, scripts) for name in (*EDITS, *PATCHES, "first_format")}
    answers = in_child(["-I", str(Path(__file__).with_name("saving_again.py"))], requests, folder)
    actions, given = plans[LSTM].policies["default_policy"].spaces[1], {"obs": case(LSTM).episode["obs"]}
    return folder, {name: given | named_outputs(answer["default_policy"], actions) for name, answer in answers.items()}


def test_an_edit_that_is_understood_is_followed(saved):
    folder, episodes = saved
    policy = reopened(folder / "later/activation")
    assert differing(policy, episodes["activation"]) == []
    assert "action_dist_inputs" in differing(policy, case(LSTM).episode)


def test_an_edit_beside_the_upgrade_counts_only_when_the_file_is_given_as_code(saved):
    folder, episodes = saved
    checkpoint = studio.open(folder / "activation")
    assert differing(checkpoint.policy(), case(LSTM).episode) == []  # as for Algorithm.from_checkpoint
    assert differing(checkpoint.policy(code=folder / "activation/upgraded_module.py"), episodes["activation"]) == []


@pytest.mark.parametrize(
    ("name", "cause"), [("sine", "code at line"), ("first_format", "not in the checkpoint as text")]
)
def test_a_refusal_leads_to_the_module_file_as_code(saved, name, cause):
    folder, episodes = saved
    checkpoint = studio.open(folder / "later" / name)
    with pytest.raises(CodeNeeded, match=f"{cause}.*argument code"):
        checkpoint.policy()
    assert differing(checkpoint.policy(code=folder / name / "upgraded_module.py"), episodes[name]) == []


@pytest.mark.parametrize("name", PATCHES)
def test_a_class_that_other_code_changed_is_not_taken_for_its_text(saved, name):
    with pytest.raises(CodeNeeded, match="other code changed"):
        reopened(saved[0] / "later" / name)


def test_an_upgrade_plays_in_its_environment_as_its_source_does(saved):
    source, upgraded = (
        studio.evaluate(path, env="Pendulum-v1", episodes=1)
        for path in (case(PENDULUM).checkpoint, saved[0] / PENDULUM)
    )
    assert upgraded.returns == pytest.approx(source.returns, rel=1e-3)
