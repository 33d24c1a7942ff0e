"""The ways that an export's weights and files take, which depend on its size and on where the job runs."""

import os
import pickle
import tempfile
import weakref

import pytest

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.exports import job
from rlmodel_studio.exports.options import ExportOptions
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.workflows import export as workflow
from tests.cases import case
from tests.conformance import first_mismatch

FILTERED = case("ray1.13-ppo-tf-box-filter-free-log-std")


@pytest.mark.parametrize("front_end", ["command line", "library"])
def test_a_large_policy_is_exported_without_its_checkpoint_in_memory(tmp_path, monkeypatch, front_end):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    monkeypatch.setattr(workflow, "_LARGE", 1)
    opened, alive, select, verify_folder = [], [], workflow._training, job.verify_folder

    def note_checkpoint(checkpoint: Checkpoint, known):
        opened.append(weakref.ref(checkpoint))
        return select(checkpoint, known)

    def note_what_is_alive(*arguments):
        alive.extend(reference() for reference in opened)
        return verify_folder(*arguments)

    monkeypatch.setattr(workflow, "_training", note_checkpoint)
    monkeypatch.setattr(job, "verify_folder", note_what_is_alive)
    if front_end == "library":
        studio.export(FILTERED.checkpoint, tmp_path / "out", "onnx")
    else:
        assert main(["export", str(FILTERED.checkpoint), "--format", "onnx", "--out", str(tmp_path / "out")]) == 0
    assert alive == [None]
    assert first_mismatch(tmp_path / "out", "onnx", FILTERED.episode) is None
    assert not os.listdir(tmp_path / "temp")


def test_a_job_that_cannot_reach_the_clients_folder_sends_the_same_files_as_bytes(tmp_path):
    (tmp_path / "here").mkdir()
    near, far = (job.build_export(FILTERED.policy(), ExportOptions("onnx"), tmp_path / x) for x in ("here", "there"))
    assert not (tmp_path / "there").exists()
    assert len(pickle.dumps(near.files["model.onnx"])) < 500
    assert far.files["model.onnx"] == (tmp_path / "here/model.onnx").read_bytes()
    job.write_exports({None: pickle.loads(pickle.dumps(far))}, job.export_output(tmp_path / "out", False, ""))
    assert first_mismatch(tmp_path / "out", "onnx", FILTERED.episode) is None
