"""s3:// addresses, against an S3 server on loopback."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from pyarrow import fs

import rlmodel_studio as studio
from rlmodel_studio.bundled import resource
from rlmodel_studio.cli.main import main
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import open_source
from rlmodel_studio.files.remote import RemoteSource
from rlmodel_studio.rllib.checkpoints.read import read_checkpoint
from rlmodel_studio.rllib.experiments.best import best_checkpoint
from rlmodel_studio.rllib.experiments.report import trials_report
from rlmodel_studio.rllib.experiments.scan import find_trials
from tests.cases import case
from tests.files.folders import snapshot

pytestmark = pytest.mark.slow

EXPERIMENT = Path(__file__).parents[1] / "experiments" / "ray2.61-ppo-grid"
# Without these the AWS libraries ask a metadata address for credentials, or read the user's own.
ISOLATED = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}


@pytest.fixture(scope="module")
def options():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ISOLATED.items():
            patch.setenv(name, value)
        import boto3
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = f"127.0.0.1:{server.get_host_and_port()[1]}"
        client = boto3.client("s3", endpoint_url=f"http://{endpoint}")
        client.create_bucket(Bucket="runs")
        for file in filter(Path.is_file, EXPERIMENT.rglob("*")):
            key = f"my grid #1/{file.relative_to(EXPERIMENT).as_posix()}"
            client.put_object(Bucket="runs", Key=key, Body=file.read_bytes())
        yield f"?endpoint_override={endpoint}&scheme=http&region=us-east-1"
        server.stop()


def test_an_experiment_in_a_bucket_reads_as_it_does_on_disk(options):
    remote, local = find_trials(open_source(f"s3://runs/my grid #1/{options}")), find_trials(open_source(EXPERIMENT))
    on_disk = str(trials_report(local)).replace(str(EXPERIMENT), "s3://runs/my grid #1")
    assert str(trials_report(remote)) == on_disk.replace(EXPERIMENT.name, "my grid #1")

    fetched, stored = (
        read_checkpoint(best_checkpoint(trials, "return", "").checkpoint.source).policies["default_policy"].tensors
        for trials in (remote, local)
    )
    assert stored
    np.testing.assert_equal(fetched, stored)


@pytest.mark.parametrize("place", ["runs/nothing", "no-such-bucket/run"])
def test_a_wrong_address_gets_one_message(options, place):
    with pytest.raises(StudioError, match=f"s3://{place}: there is no such file or folder"):
        read_checkpoint(f"s3://{place}{options}")


def test_an_unknown_option_gets_one_message(options):
    with pytest.raises(StudioError, match=r"s3://runs: it cannot be reached.*colour"):
        open_source(f"s3://runs{options}&colour=blue")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_in_a_bucket_opens_and_is_imported_into(options, kind, tmp_path):
    found = case("ray2.9-ppo-torch-cartpole-trained")
    archive = Path(shutil.make_archive(tmp_path / "run", kind, found.folder, "checkpoint"))
    system, _ = fs.FileSystem.from_uri(f"s3://runs{options}")
    fs.copy_files(str(archive), f"runs/{archive.name}", destination_filesystem=system)
    for inner in ("", "/checkpoint"):
        address = f"s3://runs/{archive.name}{inner}{options}"
        agent = studio.open(address).policy().agent()
        assert list(map(agent.act, found.episode["obs"])) == found.episode["action"].tolist()
    fetched = studio.import_weights(found.checkpoint, address, tmp_path / "fetched")
    assert snapshot(fetched) == snapshot(studio.import_weights(found.checkpoint, found.checkpoint, tmp_path / "local"))


SECRETS = ["hush/hush+hush", "/hush//hush/", "hush?hush#hush", "hush@hush", "hush%2Fhush", "hush%hush"]


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_with_any_character_is_taken_whole(options, secret):
    source = open_source(f"s3://KEY:{secret}@runs/my grid #1{options}")
    assert str(source) == "s3://runs/my grid #1" and source.is_dir()
    settings = source._system.__reduce__()[1][0]
    assert (settings["access_key"], settings["secret_key"]) == ("KEY", secret.replace("%2F", "/"))


@pytest.mark.parametrize("secret", [*SECRETS, "hush@hush/hush"])
@pytest.mark.parametrize(
    "words",
    [
        "inspect ADDRESS",
        "inspect ADDRESS&colour=blue",
        "inspect . ADDRESS",
        "check ADDRESS",
        "verify ADDRESS",
        "import-weights SAMPLE --into ADDRESS --prove",
        "export SAMPLE --out ADDRESS",
    ],
)
def test_no_message_shows_a_part_of_the_secret(options, secret, words, capsys):
    names = {"ADDRESS": f"s3://KEY:{secret}@runs/nothing{options}", "SAMPLE": str(resource("samples", "cartpole"))}
    arguments = [re.sub("ADDRESS|SAMPLE", lambda found: names[found[0]], word) for word in words.split()]
    with suppress(SystemExit):
        main([*arguments, "--json"])
    out, err = capsys.readouterr()
    assert json.loads(out)["error"] and "hush" not in out + err


def test_folders_without_marker_objects_are_listed_on_gcs():
    """pyarrow's GcsFileSystem lists only objects, so it shows such a folder only through the files below it."""

    class Bucket:
        def get_file_info(self, what):
            if isinstance(what, str):
                return fs.FileInfo(what, fs.FileType.Directory)
            names = ["params.json", *["trial/checkpoint_1/state", "trial/result.json"] * what.recursive]
            return [fs.FileInfo(f"runs/grid/{name}", fs.FileType.File, size=1) for name in names]

    children = RemoteSource(Bucket(), "gs", "runs/grid").children()
    assert [(str(child), child.is_dir()) for child in children] == [
        ("gs://runs/grid/params.json", False),
        ("gs://runs/grid/trial", True),
    ]
