"""What may be written and removed, and what is left after a fault at any moment."""

import errno
import itertools
import json
import os
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.listing import LIST_FILE
from rlmodel_studio.files.output import Output, OutputKind, TargetExists
from rlmodel_studio.files.staging import WORK_FOLDER, TargetBusy
from tests.files.folders import snapshot

KIND = OutputKind("export", lambda folder: {})
OLD = {"same": b"same", "model": b"old", "deep/er/part": b"old", "gone/part": b"old"}
NEW = {"same": b"same", "model": b"new", "deep/er/part": b"new", "fresh/part": b"new"}
posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX links, modes or signals")


def write(folder, files, force=False):
    Output(folder, KIND, force).write(files)
    return folder


def files_in(folder):
    return {name: data for name, data in snapshot(folder).items() if data is not None and name != LIST_FILE}


@pytest.fixture
def earlier(tmp_path):
    return write(tmp_path / "out", OLD)


def assert_refused(folder, message, files=NEW):
    before = snapshot(folder.parent)
    with pytest.raises(StudioError, match=message) as refusal:
        write(folder, files, force=True)
    assert not isinstance(refusal.value, TargetExists)
    assert snapshot(folder.parent) == before


def test_the_list_holds_each_files_hash(tmp_path):
    write(tmp_path / "out", {"a/b": b"abc"})
    known = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"  # from FIPS 180-2
    assert json.loads((tmp_path / "out" / LIST_FILE).read_text())["sha256"] == {"a/b": known}


def test_an_earlier_output_is_replaced_only_on_request(earlier, tmp_path):
    with pytest.raises(TargetExists):
        write(earlier, NEW)
    assert snapshot(write(earlier, NEW, force=True)) == snapshot(write(tmp_path / "fresh", NEW))
    assert sorted(os.listdir(tmp_path)) == ["fresh", "out"]


def test_the_users_files_stay_where_they_are(earlier):
    own = {"notes.txt": b"mine", ".git/HEAD": b"mine", "gone/mine": b"mine", "deep/er/mine": b"mine"}
    for name, data in own.items():
        (earlier / name).parent.mkdir(exist_ok=True)
        (earlier / name).write_bytes(data)
    (earlier / "empty").mkdir()
    assert files_in(write(earlier, NEW, force=True)) == NEW | own
    assert (earlier / "empty").is_dir()


@pytest.mark.parametrize("name", ["model", "gone/part"])
def test_a_changed_file_stops_it_by_name(earlier, name):
    (earlier / name).write_bytes(b"OLD")
    assert_refused(earlier, f"{name} changed")


@pytest.mark.parametrize("name", ["fresh", "fresh/part", "fresh/part/inner"])
def test_a_file_of_the_users_is_not_written_over(earlier, name):
    (earlier / name).parent.mkdir(parents=True, exist_ok=True)
    (earlier / name).write_bytes(b"mine")
    assert_refused(earlier, "fresh(/part)? would be written over")


def test_a_folder_or_file_of_the_users_is_never_replaced(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/thesis.tex").write_text("x")
    assert_refused(tmp_path / "own", r"holds thesis\.tex.*never replaced")
    for place in ("thesis.tex", "thesis.tex/out"):
        with pytest.raises(StudioError, match="is a file, which is never replaced"):
            write(tmp_path / "own" / place, NEW, force=True)


def test_one_kind_does_not_replace_another(tmp_path):
    Output(tmp_path / "out", OutputKind("upgrade", lambda folder: {}), False).write(OLD)
    assert_refused(tmp_path / "out", "holds an upgrade")


def test_an_output_with_files_deleted_can_be_written_again(earlier):
    (earlier / "model").unlink()
    assert files_in(write(earlier, NEW, force=True)) == NEW
    for name in NEW:
        (earlier / name).unlink()
    assert files_in(write(earlier, OLD)) == OLD


def test_a_replaced_module_loses_its_bytecode(tmp_path):
    def imported():
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
        os.utime(tmp_path / "policy.py", (0, 0))
        command = [sys.executable, "-c", "import policy; print(policy.N)"]
        return int(subprocess.check_output(command, cwd=tmp_path, env=environment))

    write(tmp_path, {"policy.py": b"N = 1"})
    assert imported() == 1
    write(tmp_path, {"policy.py": b"N = 2"}, force=True)
    assert imported() == 2


@posix_only
def test_an_existing_folder_stays_the_same_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "private").mkdir(0o700)
    (folder / "lost+found").mkdir()
    monkeypatch.chdir(folder)
    before = folder.stat()
    for files, force in ((OLD, False), (NEW, True)):
        write(".", files, force)
        assert files_in(Path()) == files
        assert (folder.stat().st_ino, folder.stat().st_mode) == (before.st_ino, before.st_mode)


def test_the_home_folder_is_expanded(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    write("~/out", NEW)
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("address", ["s3://bucket/out", "gs://bucket/out", "s3://KEY:hush/hush@bucket/out"])
@pytest.mark.parametrize("form", [str, Path, os.path.abspath])
def test_a_bucket_is_refused_and_makes_no_folder(tmp_path, monkeypatch, address, form):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StudioError, match="only to a local folder") as refusal:
        write(form(address), NEW)
    assert "hush" not in str(refusal.value) and not os.listdir(tmp_path)


@posix_only
def test_a_link_to_the_folder_is_followed_and_stays_a_link(earlier, tmp_path):
    (tmp_path / "latest").symlink_to(earlier)
    write(tmp_path / "latest", NEW, force=True)
    assert (tmp_path / "latest").is_symlink() and files_in(earlier) == NEW


@posix_only
@pytest.mark.parametrize("name", ["model", "deep", "deep/er", LIST_FILE])
def test_nothing_is_removed_through_a_link(earlier, tmp_path, name):
    (earlier / name).rename(tmp_path / "moved")
    (earlier / name).symlink_to(tmp_path / "moved")
    assert_refused(earlier, "changed|damaged")


@posix_only
@pytest.mark.parametrize("name", ["fresh", WORK_FOLDER])
def test_nothing_is_written_through_a_link(earlier, tmp_path, name):
    (tmp_path / "elsewhere/old").mkdir(parents=True)
    (earlier / name).symlink_to(tmp_path / "elsewhere")
    assert_refused(earlier, "written over|is a link")


@pytest.mark.parametrize("name", ["../victim", "deep/../../victim", "{tmp_path}/victim", "", ".", "deep//er", "a\0"])
def test_no_path_leads_out_of_the_folder(earlier, tmp_path, name):
    name = name.format(tmp_path=tmp_path)
    (tmp_path / "victim").write_bytes(b"old")
    assert_refused(earlier, "no path inside", {name: b"new"})
    listed = json.loads((earlier / LIST_FILE).read_text())
    listed["sha256"][name] = listed["sha256"]["model"]
    (earlier / LIST_FILE).write_text(json.dumps(listed))
    assert_refused(earlier, "outside its folder")


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "damaged"), ("[]", "damaged"), ('{"format": "rlmodel-studio output", "format_version": 2}', "later release")],
)
def test_a_list_that_cannot_be_read_removes_nothing(earlier, text, message):
    (earlier / LIST_FILE).write_text(text)
    assert_refused(earlier, message)


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("start", ["absent", "empty", "earlier"])
def test_of_two_runs_that_began_together_the_later_is_refused(tmp_path, start, force):
    out = tmp_path / "out"
    if start != "absent":
        out.mkdir()
    if start == "earlier":
        write(out, NEW)
    first, second = (Output(out, KIND, force or start == "earlier") for _ in range(2))
    first.write(NEW)
    with pytest.raises(TargetBusy):
        second.write(OLD)
    assert files_in(tmp_path) == {f"out/{name}": data for name, data in snapshot(out).items() if data is not None}
    assert files_in(out) == NEW


@pytest.mark.parametrize("has_locks", [True, pytest.param(False, marks=posix_only)])
@pytest.mark.parametrize("exists", [False, True])
def test_a_writer_at_work_is_not_disturbed(tmp_path, monkeypatch, exists, has_locks):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    if not has_locks:
        monkeypatch.setattr("fcntl.flock", unsupported)
    out, fsync, refusals = tmp_path / "out", os.fsync, []
    if exists:
        out.mkdir()
    rival = Output(out, KIND, True)

    def interfere(descriptor):
        for attempt in (lambda: rival.write(OLD), lambda: Output(out, KIND, True)):
            with pytest.raises(TargetBusy) as refusal:
                attempt()
            refusals.append(refusal)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", interfere)
    assert files_in(write(out, NEW)) == NEW and refusals


@pytest.mark.parametrize("exists", [False, True])
def test_of_many_racing_writers_exactly_one_wins(tmp_path, exists):
    def race(output, number, barrier, winners):
        barrier.wait()
        try:
            output.write(dict.fromkeys(NEW, bytes([number])))
            winners.append(number)
        except TargetBusy:
            pass

    for attempt in range(30):
        out, barrier, winners = tmp_path / str(attempt) / "out", threading.Barrier(4), []
        (out if exists else out.parent).mkdir(parents=True)
        threads = [threading.Thread(target=race, args=(Output(out, KIND, True), n, barrier, winners)) for n in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert len(winners) == 1 and files_in(out) == dict.fromkeys(NEW, bytes(winners))
        assert not [name for name in snapshot(out.parent) if WORK_FOLDER in name]


CHANGES = ("mkdir", "rename", "rmdir", "unlink", "fsync")


def fail_at(step, fault, patch, names=CHANGES):
    """Calls `fault` in place of that change to the file system. The result tells how many changes came."""
    counter = itertools.count(1)

    def change(original, *arguments, **options):
        return fault() if next(counter) == step else original(*arguments, **options)

    for name in names:
        patch(os, name, partial(change, getattr(os, name)))
    return counter


def prepared(folder, start):
    """The target, and what `folder` holds before and after a write that goes well."""
    for copy in ("done", "tried"):
        out = folder / copy / "a/out"
        (out if start == "empty" else folder / copy).mkdir(parents=True)
        if start == "earlier":
            (write(out, OLD) / "notes.txt").write_text("mine")
    write(folder / "done/a/out", NEW, force=True)
    return out, snapshot(folder / "tried"), snapshot(folder / "done")


@pytest.mark.slow
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("start", ["absent", "empty", "earlier"])
def test_a_fault_at_any_step_leaves_the_old_content_and_no_litter(tmp_path, start, error):
    def fault():
        raise error

    for step in itertools.count(1):
        out, before, after = prepared(tmp_path / str(step), start)
        with pytest.MonkeyPatch.context() as patch:
            steps = fail_at(step, fault, patch.setattr, ("mkdir", "rename", "fsync"))
            try:
                write(out, NEW, force=True)
                due = after
            except (StudioError, KeyboardInterrupt):
                due = before
        assert snapshot(out.parents[1]) == due, step
        if next(steps) <= step:
            break
    assert step > 10


def killed_at(step, work):
    """Whether a copy of this process ended at that step of the work, with no cleaning."""
    if (child := os.fork()) == 0:
        try:
            fail_at(step, lambda: os._exit(9), setattr)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


@pytest.mark.slow
@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("start", ["absent", "empty", "earlier"])
def test_a_kill_at_any_step_never_mixes_and_the_next_run_recovers(tmp_path, start):
    for step in itertools.count(1):
        out, before, after = prepared(tmp_path / str(step), start)
        if not killed_at(step, lambda out=out: write(out, NEW, force=True)):
            break
        seen = {data for name, data in files_in(out).items() if WORK_FOLDER not in name}
        assert not {b"old", b"new"} <= seen, step
        for again in itertools.count(1, 3):  # the recovery is killed too, ever later
            if not killed_at(again, lambda out=out: Output(out, KIND, True)):
                break
        assert snapshot(out.parents[1]) | {"a": None} in (before | {"a": None}, after), step
    assert step > 10


@pytest.mark.slow
@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_recovery_keeps_what_the_user_wrote_after_the_kill(tmp_path):
    for step in itertools.count(1):
        out, _, _ = prepared(tmp_path / str(step), "earlier")
        if not killed_at(step, lambda out=out: write(out, NEW, force=True)):
            break
        (out / "model").write_bytes(b"mine")
        with pytest.raises(StudioError, match="model changed"):
            write(out, NEW, force=True)
        assert (out / "model").read_bytes() == b"mine"
