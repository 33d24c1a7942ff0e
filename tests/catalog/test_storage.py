"""A catalogue that is locked, read-only, damaged, newer or busy, and processes that are killed."""

import os
import shutil
import signal
import sqlite3
import time
import warnings
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio import StudioError, library
from rlmodel_studio.catalog import database, journal
from rlmodel_studio.catalog.database import catalog_file
from rlmodel_studio.catalog.journal import journal_file
from rlmodel_studio.cli.main import main
from rlmodel_studio.user_folders import library_folder
from tests.catalog.runs import copy_grid, killed_at, listed, start, write_trial
from tests.properties import damaged, examples

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.1)
    paths = write_trial(tmp_path / "runs" / "a", [1, 2, 3])
    library.add(tmp_path / "runs")
    library.label(paths[0], name="first", tags="kept", alias="production")
    return paths


@contextmanager
def locked(how="EXCLUSIVE"):
    with closing(sqlite3.connect(catalog_file(), isolation_level=None)) as connection:
        connection.execute(f"BEGIN {how}")
        yield


def test_other_commands_work_and_are_remembered_while_it_is_locked(paths, tmp_path):
    checkpoint = copy_grid("1.13", tmp_path / "grid")[0]
    with locked():
        mean = studio.evaluate(checkpoint, episodes=1).mean
        assert studio.open("@production").path.startswith(str(paths[0]))
        for refused in (library.list, lambda: library.label(paths[1], name="refused")):
            with pytest.raises(StudioError, match="keeps it locked"):
                refused()
        with pytest.raises(StudioError, match="keeps it locked"):
            library.prune(tmp_path / "runs", keep_best=0, keep_last=0, yes=True, delete=True)
    assert listed()[checkpoint].evaluation.mean == mean and listed()[paths[1]].name is None


def test_a_search_does_not_wait_for_a_writer(paths, tmp_path):
    later = write_trial(tmp_path / "runs" / "b", [4])
    with locked("IMMEDIATE"):
        assert list(listed()) == paths + later


def test_a_read_only_catalogue_is_searched_and_not_changed(paths, tmp_path, monkeypatch):
    connect = sqlite3.connect  # File modes do not hold for root.

    def read_only(file, **options):
        is_catalogue = file == catalog_file()
        return connect(f"{file.as_uri()}?mode=ro", uri=True, **options) if is_catalogue else connect(file, **options)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    later, before = (
        write_trial(tmp_path / "runs" / "b", [4]),
        (catalog_file().read_bytes(), journal_file().read_bytes()),
    )
    assert list(listed()) == paths + later and studio.open("@production").path.startswith(str(paths[0]))
    with pytest.raises(StudioError, match="cannot be written"):
        library.label(paths[1], name="refused")
    assert (catalog_file().read_bytes(), journal_file().read_bytes()) == before


def test_other_commands_work_where_no_data_folder_can_be_made(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    checkpoint = copy_grid("1.13", tmp_path / "grid")[0]
    assert main(["evaluate", str(checkpoint), "--episodes", "1"]) == 0
    assert main(["report", str(checkpoint), "--episodes", "0", "--out", str(tmp_path / "report.html")]) == 0
    assert main(["library", "label", str(checkpoint), "--name", "x"]) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + bytes(len(data) - 4096),
        lambda data: data.replace(b"CREATE TABLE tags", b"CREATE TABLE t@gs"),
        lambda data: data.replace(b"CREATE TABLE tags", b"CREATE TAB\xff\xfe tags"),
    ],
    ids=["text", "cut", "zeros", "schema", "bytes"],
)
def test_a_damaged_catalogue_is_set_aside_and_all_comes_back(damage, paths):
    before, broken = library.list(), damage(catalog_file().read_bytes())
    for count in (1, 2):
        catalog_file().write_bytes(broken)
        with pytest.warns(UserWarning, match="came back from the backup"):
            assert library.list() == before
        assert [file.read_bytes() for file in library_folder().glob("catalog-damaged-*.sqlite")] == [broken] * count


def test_a_lost_backup_is_written_again(paths):
    journal_file().unlink()
    library.label(paths[1], name="second")
    library.label(paths[0], name="renamed")
    before = library.list()
    catalog_file().unlink()
    assert library.list() == before and [model.name for model in before] == ["renamed", "second", None]


def test_nothing_is_pruned_right_after_labels_may_have_been_lost(paths, tmp_path):
    journal_file().unlink()
    catalog_file().write_bytes(b"damaged" * 100)
    with pytest.raises(StudioError, match="labels that protect checkpoints may be lost"):
        library.prune(tmp_path / "runs", keep_best=0, keep_last=1, yes=True, delete=True)
    assert all(path.exists() for path in paths)


def test_a_line_that_a_crash_cut_short_costs_no_other(paths):
    with journal_file().open("ab") as stream:
        stream.write(b'{"format_version": 1, "event": "lab')
    library.label(paths[1], name="second")
    catalog_file().unlink()
    assert [model.name for model in library.list()] == ["first", "second", None]


def test_a_later_releases_catalogue_is_left_alone(paths, tmp_path):
    with closing(sqlite3.connect(catalog_file())) as connection:
        connection.execute("PRAGMA user_version = 2")
    before = catalog_file().read_bytes()
    with pytest.raises(StudioError, match="a later release wrote it"):
        library.list()
    assert main(["summary", str(paths[1])]) == 0 and catalog_file().read_bytes() == before


@pytest.mark.parametrize("files", [["catalog-1.sql", "journal-1.jsonl"], ["catalog-1.sql"], ["journal-1.jsonl"]])
def test_version_1_opens_whole(files, tmp_path):
    library_folder().mkdir(parents=True)
    if "catalog-1.sql" in files:
        with closing(sqlite3.connect(catalog_file())) as connection:
            connection.executescript((SAMPLES / "catalog-1.sql").read_text("utf-8"))
    if "journal-1.jsonl" in files:
        shutil.copy(SAMPLES / "journal-1.jsonl", journal_file())
    first, second = write_trial(tmp_path / "sample", [1, 2])
    library.add(tmp_path)
    model = listed()[first]
    assert (model.name, model.note, model.star, model.tags) == ("Première", "Two\nlines", True, ["no", "1.10"])
    assert [(each.setting, each.mean, each.episodes) for each in model.evaluations] == [("Tiny-v0", 12.5, 10)]
    assert [(each.relation, each.detail, each.missing) for each in model.derived] == [("export", "numpy", True)]
    assert [move.id for move in library.history("production")] == [listed()[second].id, model.id]
    assert str(studio.open("@production").policy().action_space) == "Discrete(3)"


@examples(150)
@given(st.data())
def test_a_damaged_journal_loses_only_the_damaged_lines(data):
    whole = (SAMPLES / "journal-1.jsonl").read_bytes()
    try:
        events, _ = journal.events_in(data.draw(damaged(whole, 1)))
    except StudioError as error:
        assert "a later release" in error.cause
    else:
        assert len(set(map(repr, events)) & set(map(repr, journal.events_in(whole)[0]))) >= whole.count(b"}\n") - 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "moment",
    [
        ("rlmodel_studio.catalog.index", "_store_settings", 5),  # inside a transaction
        ("rlmodel_studio.catalog.index", "store_runs", 1),
        ("rlmodel_studio.catalog.journal", "append", 1),  # between the journal and the tables
    ],
    ids=lambda moment: moment[1],
)
def test_sigkill_in_the_middle_of_an_index_loses_no_label(moment, paths, tmp_path):
    more = [path for number in range(6) for path in write_trial(tmp_path / "runs" / f"b{number}", [1, 2], lr=number)]
    assert start("library", "add", tmp_path / "runs", before=killed_at(*moment)).wait() == -signal.SIGKILL
    with warnings.catch_warnings(action="error"):
        models = listed()
    assert list(models) == paths + more and not any(model.missing for model in models.values())
    assert (models[paths[0]].name, models[paths[0]].aliases) == ("first", ["production"])


@pytest.mark.thorough
def test_sigkill_at_any_moment_of_an_index(paths, tmp_path):
    more = [
        path for number in range(300) for path in write_trial(tmp_path / "runs" / f"b{number:03}", [1, 2], lr=number)
    ]
    for step in range(20):
        before = os.stat(journal_file()).st_size
        process = start("library", "add", tmp_path / "runs", "--hash")
        while os.stat(journal_file()).st_size == before:
            time.sleep(0.002)
        time.sleep(step * 0.04)
        process.kill()
        process.wait()
        assert list(listed("@production first tag=kept")) == paths[:1]
    assert list(listed()) == paths + more
