import json

import pytest

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.errors import VerificationError
from rlmodel_studio.rllib.upgrade.job import run_upgrade
from tests.cases import case, copy_of
from tests.rllib.upgrade.upgrading import planned

CARTPOLE = "ray2.9-ppo-torch-cartpole-trained"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_it_reports_writes_and_replaces_only_its_own(tmp_path, capsys):
    source, out = copy_of(CARTPOLE, tmp_path), tmp_path / "new"
    before, command = contents(source), ["upgrade", str(source), "--out", str(out)]

    assert main([*command, "--dry-run"]) == 0
    assert "sgd_minibatch_size: minibatch_size" in capsys.readouterr().out and not out.exists()

    assert main([*command, "--json", "--set", "lr=1e-5"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads((out / "upgrade_report.json").read_text()) | {"folder": str(out)}
    assert printed["largest_error"] < 1e-4 and contents(source) == before
    upgraded = studio.open(out)
    assert (upgraded.iteration, upgraded.timesteps, upgraded.config["lr"]) == (19, 38_000, 1e-5)
    episode = case(CARTPOLE).episode
    assert list(map(upgraded.policy().agent().act, episode["obs"])) == episode["action"].tolist()

    assert main(command) == 2
    assert "--force" in capsys.readouterr().err
    (out / "config.py").write_text("mine")
    assert main([*command, "--force"]) == 2
    assert "never replaced" in capsys.readouterr().err


def test_only_a_dry_run_needs_no_folder(capsys):
    command = ["upgrade", str(case(CARTPOLE).checkpoint)]
    assert main([*command, "--dry-run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["folder"] is None
    assert main(command) == 2
    assert "--out DIR" in capsys.readouterr().err


def test_an_address_in_a_bucket_is_refused(capsys):
    assert main(["upgrade", str(case(CARTPOLE).checkpoint), "--out", "s3://bucket/new"]) == 2
    assert "only to a local folder" in capsys.readouterr().err


@pytest.mark.parametrize("place", [".", "inside", ".."])
def test_it_never_writes_in_or_over_the_source(tmp_path, capsys, place):
    source = copy_of(CARTPOLE, tmp_path)
    assert main(["upgrade", str(source), "--out", str(source / place), "--force"]) == 2
    assert "overlaps the source" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "reason"),
    [("ray1.13-td3-tf-pendulum", "no longer has TD3"), ("ray2.9-ppo-torch-custom-action-mask", "custom model")],
)
def test_a_refusal_is_one_message(tmp_path, capsys, name, reason):
    assert main(["upgrade", str(case(name).checkpoint), "--out", str(tmp_path / "new")]) == 2
    error = capsys.readouterr().err
    assert reason in error and error.count("\n") == 1 and "--code" not in error


@pytest.mark.parametrize(
    ("option", "reason"), [("--set=train_batch_size=4k", "is text"), ("--agent=red=blue", "single agent")]
)
def test_an_option_that_would_do_nothing_is_refused(tmp_path, capsys, option, reason):
    assert main(["upgrade", str(case(CARTPOLE).checkpoint), "--out", str(tmp_path), "--dry-run", option]) == 2
    assert reason in capsys.readouterr().err


@pytest.mark.slow
def test_weights_in_the_wrong_place_fail_the_check():
    plan = planned(CARTPOLE)
    tensors = plan.policies["default_policy"].numbers.tensors
    actor, critic = (f"encoder.{part}_encoder.net.mlp.2.weight" for part in ("actor", "critic"))
    tensors[actor], tensors[critic] = tensors[critic], tensors[actor]
    with pytest.raises(VerificationError, match="differs from the source"):
        run_upgrade(plan)
