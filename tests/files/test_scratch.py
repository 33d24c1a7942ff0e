import errno

import pytest

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.scratch import scratch_folder


def test_a_full_disk_gets_its_cause_and_leaves_no_folder():
    expected = pytest.raises(StudioError, match=r"the export cannot be built there \(No space left on device\)")
    with expected, scratch_folder("export") as folder:
        (folder / "half").write_bytes(b"0")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert not folder.exists()
