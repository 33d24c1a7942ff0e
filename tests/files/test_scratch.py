import errno
import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from rlmodel_studio.bundled import resource
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.scratch import scratch_folder

pytestmark = pytest.mark.slow


def test_a_full_disk_gets_its_cause_and_leaves_no_folder():
    expected = pytest.raises(StudioError, match=r"the export cannot be built there \(No space left on device\)")
    with expected, scratch_folder("export") as folder:
        (folder / "half").write_bytes(b"0")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert not folder.exists()


def test_a_killed_runs_folder_goes_at_the_next_run_and_a_living_ones_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    script = "import os\nfrom rlmodel_studio.files.scratch import *\nwith scratch_folder('export'): os._exit(0)"
    with scratch_folder("export") as living:
        subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)}, check=True)
        assert len(os.listdir(tmp_path)) == 2
        with scratch_folder("export") as another:
            assert set(tmp_path.iterdir()) == {living.parent, another.parent}
    assert not os.listdir(tmp_path)


def test_an_onnx_export_starts_no_telemetry(tmp_path):
    """ONNX Runtime's telemetry shows by the files that it keeps in the home and temporary folders."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rn", "true"], check=False).returncode:
        pytest.skip("it needs a network namespace, so that even a failure reaches nobody")
    (home := tmp_path / "home").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    export = ["-m", "rlmodel_studio", "export", resource("samples", "cartpole"), "--format", "onnx", "--out", "out"]
    for arguments in (export, ["out/example.py"]):
        places = {"HOME": str(home), "TMPDIR": str(home)}
        subprocess.run(
            ["unshare", "-rn", sys.executable, *arguments], cwd=tmp_path, env=environment | places, check=True
        )
    assert [file.name for file in home.rglob("*") if not file.is_dir()] == ["journal.jsonl"]  # the library's
    assert os.listdir(home) == [".local"]


# The disk is a file system of 100 kB that only this process sees. The sample's export fits on it once.
FULL_DISK = """
mount -t tmpfs -o size=100k none "$1" && cd "$1" || exit 99
export="$2 -m rlmodel_studio export $3 --format onnx --force --out"
$export policy > /dev/null && cksum policy/* > "$4/before"
cat /dev/zero > filler 2> /dev/null
$export policy; echo "replacing: $?"
truncate -s -4096 filler  # Python passes over a temporary folder that takes no file at all.
TMPDIR="$1" $export "$4/elsewhere"; echo "building: $?"
cksum policy/* > "$4/after"; ls -A
rm filler && $export "$4/elsewhere" > /dev/null; echo "afterwards: $?"
"""


@pytest.fixture
def disk(tmp_path):
    """A folder to mount a file system on."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("it needs a mount namespace")
    (tmp_path / "disk").mkdir()
    return tmp_path / "disk"


def on_small_disk(disk, size, script):
    """In the script, `studio` is the command, $SAMPLE a checkpoint and $DISK the mount point."""
    start = f'mount -t tmpfs -o size={size} none "$DISK" || exit 99; studio() {{ "$PYTHON" -m rlmodel_studio "$@"; }}'
    names = {"DISK": str(disk), "PYTHON": sys.executable, "SAMPLE": str(resource("samples", "cartpole"))}
    command = ["unshare", "-rm", "sh", "-c", f"{start}; {script}"]
    return subprocess.run(command, cwd=disk.parent, env=os.environ | names, capture_output=True, text=True)


def test_a_mount_point_is_written_into(disk):
    export = 'studio export "$SAMPLE" --out "$DISK" --force --format'
    done = on_small_disk(disk, "1m", f'{export} numpy >&2 && {export} onnx >&2 && ls "$DISK"')
    files = ["agent.py", "episode.npz", "example.py", "manifest.json", "model.onnx", "test_vectors.json"]
    assert done.stdout.split() == files, done.stderr


@pytest.mark.parametrize("words", ["export --format savedmodel", "export --format torch", "upgrade"])
def test_a_full_temporary_folder_gets_one_message_whichever_library_meets_it(disk, words):
    script = f'TMPDIR="$DISK" studio {words} "$SAMPLE" --out out > /dev/null; echo $?; find "$DISK" -name "rlmodel*"'
    done = on_small_disk(disk, "24k", script)
    assert done.stdout == "2\n" and not (disk.parent / "out").exists()
    assert [("No space left on device" in line) for line in done.stderr.splitlines()] == [True], done.stderr


def test_a_disk_that_is_really_full_loses_nothing(disk, tmp_path):
    arguments = disk, sys.executable, resource("samples", "cartpole"), tmp_path
    done = subprocess.run(["unshare", "-rm", "sh", "-c", FULL_DISK, "sh", *arguments], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["replacing: 2", "building: 2", "filler", "policy", "afterwards: 0"], done.stderr
    assert [("No space left on device" in line) for line in done.stderr.splitlines()] == [True, True]
    assert (tmp_path / "before").read_text() == (tmp_path / "after").read_text() != ""
