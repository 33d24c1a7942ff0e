"""Outputs that release 0.1.0 wrote, which list no hashes, are still replaced, and the user's files among them stay."""

import json
import os
import shutil
from pathlib import Path

import pytest

import rlmodel_studio as studio
from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.folders import EXPORT
from rlmodel_studio.files.listing import LIST_FILE
from rlmodel_studio.files.output import Output, TargetExists
from rlmodel_studio.rllib.pretrained.earlier_imports import IMPORT
from rlmodel_studio.rllib.upgrade.job import UPGRADE
from tests.cases import CORPUS, case
from tests.files.folders import snapshot

SAMPLES = Path(__file__).parent / "samples" / "0.1.0"
KINDS = {"export": EXPORT, "import": IMPORT, "upgrade": UPGRADE}
ONE_FILE_OF = {
    "export": "example.py",
    "export-several": "scout/model.onnx",
    "import-config": "line.txt",
    "import-single-file": "checkpoint_1/checkpoint-1",
    "import-policy-folders": "policies/default_policy/policy_state.pkl",
    "import-component-tree": "learner_group/learner/state.pkl",
    "upgrade": "config.py",
}
each_sample = pytest.mark.parametrize("name", ONE_FILE_OF)


def copied(name, tmp_path):
    """With today's date on every file, as if it had just been written."""
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(SAMPLES / name, tmp_path / "out", ignore=ignore, copy_function=shutil.copyfile)


def replace(folder, name, force=True):
    Output(folder, KINDS[name.partition("-")[0]], force).write({"new": b"new"})


@each_sample
def test_it_is_replaced_whole_and_only_on_request(name, tmp_path):
    out = copied(name, tmp_path)
    with pytest.raises(TargetExists):
        replace(out, name, force=False)
    replace(out, name)
    assert sorted(os.listdir(out)) == [LIST_FILE, "new"]


@each_sample
def test_the_users_files_in_it_stay(name, tmp_path):
    out = copied(name, tmp_path)
    shutil.copytree(CORPUS / "ray2.61-ppo-torch-cartpole-trained/checkpoint", out / "trained-on")
    trained = snapshot(out / "trained-on")
    own = ["notes.txt", ".git/HEAD", str(Path(ONE_FILE_OF[name]).with_name("mine.pkl"))]
    for path in own:
        (out / path).parent.mkdir(exist_ok=True)
        (out / path).write_text("mine")
    replace(out, name)
    assert [(out / path).read_text() for path in own] == ["mine"] * 3
    assert snapshot(out / "trained-on") == trained and not (out / ONE_FILE_OF[name]).exists()


@each_sample
def test_a_file_that_was_saved_again_later_stops_it(name, tmp_path):
    file = copied(name, tmp_path) / ONE_FILE_OF[name]
    os.utime(file, (0, file.stat().st_mtime + 600))
    with pytest.raises(StudioError, match=f"{ONE_FILE_OF[name]} changed"):
        replace(tmp_path / "out", name)


@pytest.mark.parametrize(("name", "marker"), [("export", "manifest.json"), ("upgrade", "upgrade_report.json")])
def test_a_listed_path_outside_the_folder_removes_nothing(name, marker, tmp_path):
    file = copied(name, tmp_path) / marker
    (tmp_path / "victim").write_text("mine")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"files": ["../victim"]}))
    with pytest.raises(StudioError, match="not a file inside"):
        replace(tmp_path / "out", name)
    assert (tmp_path / "victim").exists()


def test_exports_that_were_made_one_by_one_are_not_one_output(tmp_path):
    for month in ("jan", "feb"):
        shutil.copytree(SAMPLES / "export", tmp_path / month)
    with pytest.raises(StudioError, match="holds feb, jan"):
        replace(tmp_path, "export")


def test_a_saved_mapping_does_not_make_a_folder_an_import(tmp_path):
    shutil.copy(SAMPLES / "import-config/weights-mapping.json", tmp_path)
    for name in ("params.json", "metadata.json", "line.txt"):
        (tmp_path / name).write_text("{}")
    with pytest.raises(StudioError, match="never replaced"):
        replace(tmp_path, "import")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_import_is_repeated_over_one_whose_source_had_files_of_its_own(tmp_path):
    source = shutil.copytree(case("ray2.61-ppo-torch-cartpole-trained").checkpoint, tmp_path / "source")
    out = copied("import-component-tree", tmp_path)
    for folder in (source, out):
        (folder / "README.md").write_text("A model card")
    studio.import_weights(source, source, out, force=True)
    assert snapshot(out) == snapshot(studio.import_weights(source, source, tmp_path / "fresh"))
