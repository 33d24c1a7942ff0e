import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rlmodel_studio.cli.main import main
from tests.cases import case
from tests.conformance import first_mismatch

pytestmark = pytest.mark.ray

# A cluster gets a network namespace with loopback alone, and every process of it ends with the first.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
CAN_ISOLATE = shutil.which("unshare") and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0


@pytest.mark.skipif(not CAN_ISOLATE, reason="needs Linux user namespaces")
def test_batches_run_by_address_on_two_nodes_that_cannot_see_the_clients_files(tmp_path):
    team, trained = case("ray2.61-ppo-torch-multi-agent"), case("ray2.61-ppo-torch-cartpole-trained")
    shutil.copytree(team.checkpoint, tmp_path / "team")
    for number in range(2):
        shutil.copytree(trained.checkpoint, tmp_path / "trial" / f"checkpoint_00000{number}")
    (tmp_path / "trial" / "params.json").write_text("{}")
    commands = [
        ["export", f"{tmp_path}/team", "--out", f"{tmp_path}/out", "--format", "onnx"],
        ["evaluate", f"{tmp_path}/trial", "--all", "--episodes", "2"],
    ]
    script = Path(__file__).with_name("two_nodes.py")
    printed = subprocess.check_output([*ISOLATED, sys.executable, script, tmp_path, json.dumps(commands)], text=True)
    facts = json.loads(printed.splitlines()[-1])
    assert (facts["nodes"], facts["workers see"]) == (2, [])
    for name in team.facts["policies"]:
        assert first_mismatch(tmp_path / "out" / name, "onnx", case(team.folder.name, name).episode) is None
    # Its writer recorded 500 in each of eight episodes.
    assert [row["mean_return"] for row in facts["results"][1]["checkpoints"]] == [500, 500]


def test_the_address_local_never_starts_an_unguarded_ray(capsys):
    assert main(["evaluate", str(case("ray2.61-ppo-torch-defaults").checkpoint), "--address", "local"]) == 2
    assert "not a cluster's address" in capsys.readouterr().err


BESIDE = """
import json, os, subprocess, sys
from rlmodel_studio.jobs.embedded import private_ray
with private_ray(num_cpus=1):
    import ray
    mine = ray.remote(type("Mine", (), {"pid": lambda self: os.getpid()})).remote()
    before = ray.get(mine.pid.remote())
    command = [sys.executable, "-m", "rlmodel_studio", "evaluate", sys.argv[1], "--all", "--episodes", "1", "--json"]
    environment = os.environ | {"RAY_ADDRESS": ray.get_runtime_context().gcs_address}
    studios = [subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) for _ in range(2)]
    returns = [json.loads(studio.communicate()[0])["checkpoints"][0]["mean_return"] for studio in studios]
    print(json.dumps([returns, len(ray._private.state.jobs()), ray.get(mine.pid.remote()) == before]))
"""


def test_two_studios_run_at_once_and_leave_the_users_own_ray_alone(tmp_path):
    shutil.copytree(case("ray2.61-ppo-torch-cartpole-trained").checkpoint, tmp_path / "checkpoint_000000")
    (tmp_path / "params.json").write_text("{}")
    printed = subprocess.check_output([sys.executable, "-c", BESIDE, tmp_path], text=True)
    returns, jobs_on_the_users_ray, its_actor_lives = json.loads(printed.splitlines()[-1])
    assert (returns, jobs_on_the_users_ray, its_actor_lives) == ([500, 500], 1, True)
