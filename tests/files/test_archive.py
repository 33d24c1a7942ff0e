"""Tar archives as people make them: compressed, large, and with links."""

import gzip
import io
import os
import random
import shutil
import tarfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files import streams
from rlmodel_studio.files.addresses import open_source
from rlmodel_studio.files.archive import open_archive
from rlmodel_studio.files.source import LocalSource, Source
from rlmodel_studio.rllib.experiments.report import trials_report
from rlmodel_studio.rllib.experiments.scan import find_trials
from tests.cases import case
from tests.properties import examples

EXPERIMENT = Path(__file__).parents[1] / "experiments" / "ray2.61-ppo-grid"
CARTPOLE = case("ray2.9-ppo-torch-cartpole-trained")


class Metered(Source):
    """A file that is no LocalSource, as in a bucket, and that counts the bytes that are read from it."""

    name, parent, __truediv__, is_file, is_dir, children = "archive", None, None, None, None, None

    def __init__(self, path):
        self._file, self.bytes_read = LocalSource(path), 0

    def size(self):
        return self._file.size()

    def _read(self, start, length):
        self.bytes_read += length
        return self._file.read(start, length)


def packed(path, members):
    """Each member is its bytes, or a link as its type and target."""
    with tarfile.open(path, "w:gz") as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
            else:
                member.type, member.linkname = content
                tar.addfile(member)
    return path


@pytest.mark.parametrize("kind", ["gztar", "bztar", "xztar"])
def test_a_compressed_experiment_is_read_once_and_reads_as_on_disk(tmp_path, kind):
    archive = Metered(shutil.make_archive(tmp_path / "run", kind, EXPERIMENT.parent, EXPERIMENT.name))
    inside = open_archive(archive) / EXPERIMENT.name
    report = str(trials_report(find_trials(inside)))
    assert report == str(trials_report(find_trials(open_source(EXPERIMENT)))).replace(str(EXPERIMENT), str(inside))
    assert archive.bytes_read < archive.size() + 1000


@pytest.mark.slow
def test_members_read_in_any_order_past_what_memory_keeps(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_IN_MEMORY_BYTES", 1000)
    sizes, noise = [0, 1, 512, 70_000, 1_500_000] * 4, random.Random(0)
    members = {str(number): noise.randbytes(size) for number, size in enumerate(sizes)}
    archive = packed(tmp_path / "run.tgz", members.items())

    @examples(10)
    @given(st.permutations(list(members)), st.data())
    def read(names, data):
        top = open_source(archive)
        for name in names:
            start = data.draw(st.integers(0, len(members[name])))
            assert (top / name).read(start) == members[name][start:]

    read()


def test_a_checkpoint_of_hard_links_opens(tmp_path):
    first = shutil.copytree(CARTPOLE.checkpoint, tmp_path / "trial/checkpoint_000001")
    shutil.copytree(first, tmp_path / "trial/checkpoint_000002", copy_function=os.link)
    archive = shutil.make_archive(tmp_path / "run", "gztar", tmp_path, "trial")
    with tarfile.open(archive) as tar:
        assert tar.getmember("trial/checkpoint_000002/algorithm_state.pkl").islnk()
    checkpoint = studio.open(archive)
    assert checkpoint.path.endswith("checkpoint_000002")
    agent = studio.open(checkpoint.path).policy().agent()
    assert list(map(agent.act, CARTPOLE.episode["obs"])) == CARTPOLE.episode["action"].tolist()


def test_only_links_to_a_file_in_the_archive_count(tmp_path):
    (tmp_path / "outside").write_text("mine")
    members = [
        ("./blobs/data", b"data"),
        ("./blobs/data", (tarfile.LNKTYPE, "./blobs/data")),
        ("run/hard", (tarfile.LNKTYPE, "blobs/data")),
        ("run/soft", (tarfile.SYMTYPE, "../blobs/data")),
        ("run/chain", (tarfile.SYMTYPE, "soft")),
        ("run/loop", (tarfile.SYMTYPE, "loop")),
        ("run/above", (tarfile.SYMTYPE, "../../outside")),
        ("run/absolute", (tarfile.LNKTYPE, str(tmp_path / "outside"))),
    ]
    run = open_source(packed(tmp_path / "run.tgz", members)) / "run"
    assert {file.name: file.read() for file in run.children()} == dict.fromkeys(["hard", "soft", "chain"], b"data")


def test_links_count_towards_the_limit(tmp_path):
    members = [("data", bytes(2**20)), *((str(number), (tarfile.LNKTYPE, "data")) for number in range(300))]
    with pytest.raises(StudioError, match="expands more than"):
        open_source(packed(tmp_path / "run.tgz", members))


def test_a_flipped_bit_in_a_members_data_is_noticed(tmp_path):
    data = random.Random(0).randbytes(3_000_000)  # which gzip stores as it is, so only its checksum tells
    content = bytearray(packed(tmp_path / "run.tgz", [("weights", data)]).read_bytes())
    content[content.index(data[100_000:100_016])] ^= 1
    (tmp_path / "run.tgz").write_bytes(content)
    with pytest.raises(StudioError, match=r"damaged.*CRC"):
        open_source(tmp_path / "run.tgz")


def test_a_compressed_file_that_is_no_tar_is_named(tmp_path):
    (tmp_path / "notes.gz").write_bytes(gzip.compress(b"hello" * 1000))
    with pytest.raises(StudioError, match="compressed and not a tar"):
        open_source(tmp_path / "notes.gz")
