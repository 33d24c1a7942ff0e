import errno
import os
from pathlib import Path

import pytest

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.output import TargetExists, write_folder


def is_ours(folder):
    return (folder / "ours").exists()


@pytest.fixture
def earlier(tmp_path):
    write_folder(tmp_path / "out", {"ours": b"old", "deep/file": b"old"}, False, is_ours)
    return tmp_path / "out"


def test_an_earlier_output_is_replaced_only_on_request(earlier):
    with pytest.raises(TargetExists):
        write_folder(earlier, {"ours": b"new"}, False, is_ours)
    write_folder(earlier, {"ours": b"new"}, True, is_ours)
    assert {path.name: path.read_bytes() for path in earlier.iterdir()} == {"ours": b"new"}
    assert os.listdir(earlier.parent) == ["out"]


def test_a_folder_of_the_users_is_never_replaced(tmp_path):
    (tmp_path / "thesis.tex").write_text("x")
    with pytest.raises(StudioError, match="never replaced"):
        write_folder(tmp_path, {"ours": b""}, True, is_ours)
    assert os.listdir(tmp_path) == ["thesis.tex"]


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("stage", ["writing", "renaming"])
def test_a_fault_leaves_the_old_content(earlier, monkeypatch, fault, stage):
    rename = Path.rename

    def fail(*args):
        if stage == "renaming" and not args[0].name.endswith(".new"):
            return rename(*args)
        raise fault

    monkeypatch.setattr(*((os, "fsync") if stage == "writing" else (Path, "rename")), fail)
    with pytest.raises(StudioError if isinstance(fault, OSError) else KeyboardInterrupt):
        write_folder(earlier, {"ours": b"new"}, True, is_ours)
    assert (earlier / "ours").read_bytes() == (earlier / "deep/file").read_bytes() == b"old"
    assert os.listdir(earlier.parent) == ["out"]
