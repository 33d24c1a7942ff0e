"""Every command that writes loses nothing, whatever is in the folder and however the run ends."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports import onnx_file
from tests.cases import case, copy_of
from tests.files.folders import snapshot

CARTPOLE = case("ray2.9-ppo-torch-cartpole-trained")
TEAM = case("ray2.34-ppo-torch-multi-agent")
CONFIG = """\
from ray.rllib.algorithms.ppo import PPOConfig
config = PPOConfig().environment("CartPole-v1").rl_module(model_config={"fcnet_hiddens": [32, 32]})
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's signals and limits")


@pytest.fixture(params=["export", "import into a checkpoint", "import into a config", "upgrade"])
def command(request, tmp_path):
    """The arguments before --out. The source is `checkpoint` in `tmp_path`."""
    source = str(copy_of(CARTPOLE.folder.name, tmp_path))
    (tmp_path / "ppo.py").write_text(CONFIG)
    return {
        "export": ["export", source, "--format", "numpy"],
        "import into a checkpoint": ["import-weights", source, "--into", str(CARTPOLE.checkpoint)],
        "import into a config": ["import-weights", source, "--into", str(tmp_path / "ppo.py")],
        "upgrade": ["upgrade", source],
    }[request.param]


@pytest.mark.slow
def test_it_writes_into_the_current_folder_and_again_beside_the_users_files(command, tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    inode = project.stat().st_ino
    assert main([*command, "--out", "."]) == 0
    written = set(snapshot(project))
    (project / ".git").mkdir()
    (project / ".git/HEAD").write_text("mine")
    assert main([*command, "--out", "."]) == 2
    assert main([*command, "--out", ".", "--force"]) == 0
    assert set(snapshot(project)) == written | {".git", ".git/HEAD"} and project.stat().st_ino == inode


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("checkpoint", "overlaps the source"),
        ("checkpoint/new/inside", "overlaps the source"),
        ("~/checkpoint/policies", "overlaps the source"),
        (".", "overlaps the source"),
        ("s3://bucket/out", "only to a local folder"),
    ],
)
def test_a_place_that_will_not_do_is_refused_untouched(command, place, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    before = snapshot(tmp_path)
    assert main([*command, "--out", place, "--force"]) == 2
    assert message in capsys.readouterr().err and snapshot(tmp_path) == before


def test_a_lone_policy_file_does_not_make_its_folder_a_checkpoint(tmp_path):
    file = shutil.copy(CARTPOLE.checkpoint / "policies/default_policy/policy_state.pkl", tmp_path)
    assert studio.export(studio.open(file).policy(), tmp_path / "out", "numpy").folder == tmp_path / "out"


def test_exports_that_were_made_one_by_one_are_not_replaced_together(tmp_path):
    for name, policy in ((name, studio.open(TEAM.checkpoint).policy(name)) for name in TEAM.facts["policies"]):
        studio.export(policy, tmp_path / name, "numpy")
    before = snapshot(tmp_path)
    assert main(["export", str(TEAM.checkpoint), "--format", "onnx", "--out", str(tmp_path), "--force"]) == 2
    assert snapshot(tmp_path) == before


def test_one_of_several_policies_is_replaced_by_itself(tmp_path):
    command = ["export", str(TEAM.checkpoint), "--force"]
    assert main([*command, "--format", "numpy", "--out", str(tmp_path)]) == 0
    assert main([*command, "--format", "onnx", "--out", str(tmp_path / "scout"), "--policy", "scout"]) == 0
    assert (tmp_path / "scout/model.onnx").exists() and not (tmp_path / "scout/policy.py").exists()


@pytest.mark.parametrize("stage", ["write", "load"])
def test_too_little_memory_is_no_failed_verification(stage, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(onnx_file, stage, lambda *_: bytes(2**62))
    assert main(["export", str(CARTPOLE.checkpoint), "--format", "onnx", "--out", str(tmp_path / "out")]) == 2
    assert "not enough memory" in capsys.readouterr().err
    with pytest.raises(StudioError, match="not enough memory") as error:
        studio.export(CARTPOLE.policy(), tmp_path / "out", "onnx")
    assert isinstance(error.value, MemoryError) and not os.listdir(tmp_path)


# The process sends itself SIGTERM at the chosen call of a function, which the export makes at that stage.
STOPPED = """
import os, signal, sys, numpy
import rlmodel_studio as studio
from rlmodel_studio.cli.main import main

front_end, stage, checkpoint, out = sys.argv[1:]
stages = {"building": (numpy, "savez", 2), "writing": (os, "fsync", 2), "swapping": (os, "rename", 9)}
owner, name, count = stages[stage]
original, calls = getattr(owner, name), []

def stop(*arguments, **options):
    calls.append(name)
    if len(calls) == count:
        signal.raise_signal(signal.SIGTERM)
    return original(*arguments, **options)

setattr(owner, name, stop)
if front_end == "library":
    studio.export(studio.open(checkpoint).policy(), out, "numpy", force=True)
else:
    sys.exit(main(["export", checkpoint, "--format", "numpy", "--out", out, "--force"]))
"""


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("stage", ["building", "writing", "swapping"])
@pytest.mark.parametrize("front_end", ["command", "library"])
def test_sigterm_leaves_the_old_export_and_no_litter(front_end, stage, tmp_path):
    studio.export(CARTPOLE.policy(), tmp_path / "out", "onnx")
    (tmp_path / "temp").mkdir()
    before = snapshot(tmp_path)
    done = subprocess.run(
        [sys.executable, "-c", STOPPED, front_end, stage, CARTPOLE.checkpoint, tmp_path / "out"],
        env=os.environ | {"TMPDIR": str(tmp_path / "temp")},
        capture_output=True,
        text=True,
    )
    due = (143, 1) if front_end == "command" else (-signal.SIGTERM, 0)
    assert (done.returncode, len(done.stderr.splitlines())) == due, done.stderr
    assert snapshot(tmp_path) == before


@pytest.mark.slow
@linux_only
def test_sigterm_ends_an_upgrades_child_and_its_files(tmp_path):
    import psutil

    environment = os.environ | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-m", "rlmodel_studio", "upgrade", CARTPOLE.checkpoint, "--out", tmp_path / "out"]
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while not (any(tmp_path.glob("rlmodel-scratch-*/files/*")) or process.poll() is not None):
            time.sleep(0.01)
        children = process.children()
        process.terminate()
        assert len(process.communicate()[1].splitlines()) == 1
    assert process.returncode == 143 and children and not any(child.is_running() for child in children)
    assert not os.listdir(tmp_path)


@linux_only
def test_a_full_standard_output_gets_one_message():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "rlmodel_studio", "summary", CARTPOLE.checkpoint, "--json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and ["No space left" in line for line in done.stderr.splitlines()] == [True]
