import errno
import shutil
import subprocess
import sys

import pytest

from rlmodel_studio.bundled import resource
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.scratch import scratch_folder


def test_a_full_disk_gets_its_cause_and_leaves_no_folder():
    expected = pytest.raises(StudioError, match=r"the export cannot be built there \(No space left on device\)")
    with expected, scratch_folder("export") as folder:
        (folder / "half").write_bytes(b"0")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert not folder.exists()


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


def test_a_disk_that_is_really_full_loses_nothing(tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("it needs a mount namespace")
    (disk := tmp_path / "disk").mkdir()
    arguments = disk, sys.executable, resource("samples", "cartpole"), tmp_path
    done = subprocess.run(["unshare", "-rm", "sh", "-c", FULL_DISK, "sh", *arguments], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["replacing: 2", "building: 2", "filler", "policy", "afterwards: 0"], done.stderr
    assert [("No space left on device" in line) for line in done.stderr.splitlines()] == [True, True]
    assert (tmp_path / "before").read_text() == (tmp_path / "after").read_text() != ""
