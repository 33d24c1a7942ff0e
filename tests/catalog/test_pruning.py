"""Pruning. The trash is that of the test's own home folder."""

import errno
import json
import os
import pickle
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio import StudioError, library
from rlmodel_studio.rllib.checkpoints.own_files import foreign_files
from rlmodel_studio.user_folders import library_folder
from rlmodel_studio.workflows.library import pruning
from tests.cases import ALL
from tests.catalog.runs import contents, copy_grid, killed_at, listed, run_json, start, write_trial, write_weights
from tests.properties import examples

SPACES = {"observation_space": "Box(5,)", "action_space": "Discrete(3)"}


def prune(folder, best, last, **options):
    return library.prune(folder, keep_best=best, keep_last=last, yes=True, delete=True, **options)


def left(paths):
    """The iterations of the checkpoints that are still there."""
    return [iteration for iteration, path in enumerate(paths, 1) if path.exists()]


def test_without_yes_it_is_only_a_preview(tmp_path, capsys):
    paths, before = write_trial(tmp_path / "a", [1, 9, 2, 3]), contents(tmp_path)
    status, data = run_json(capsys, "library", "prune", tmp_path, "--keep-best", 1, "--keep-last", 1, "--delete")
    assert status == 0 and not data["done"] and contents(tmp_path) == before
    assert [each["path"] for each in data["remove"]] == [str(paths[0]), str(paths[2])]
    assert data["bytes"] == sum(file.stat().st_size for path in (paths[0], paths[2]) for file in path.iterdir())
    assert [each["reasons"] for each in data["keep"]] == [["among the best"], ["among the last"]]


@pytest.mark.slow
@pytest.mark.parametrize("release", ["1.13", "2.61"])
def test_a_real_experiments_checkpoints_go_to_the_trash_whole(release, tmp_path):
    paths, home = copy_grid(release, tmp_path / "grid"), tmp_path / "home"
    home.mkdir()
    before, going = contents(tmp_path / "grid"), [*paths[:2], *paths[3:5]]  # In each trial the last is the best.
    own = os.environ | {"HOME": str(home), "XDG_DATA_HOME": str(home / "data")}
    process = start("library", "prune", tmp_path / "grid", "--keep-best", 1, "--keep-last", 0, "--yes", env=own)
    assert "Moved 4 checkpoints to the trash" in process.communicate()[0]
    is_going = {path: any(map(path.is_relative_to, going)) for path in before}
    assert contents(tmp_path / "grid") == {path: data for path, data in before.items() if not is_going[path]}
    trashed = contents(home / "data" / "Trash" / "files").values()
    assert sorted(map(repr, trashed)) == sorted(repr(data) for path, data in before.items() if is_going[path])


def test_without_a_trash_it_refuses_unless_told_to_delete(tmp_path, capsys, monkeypatch):
    def no_trash(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr("send2trash.send2trash", no_trash)
    paths, command = (
        write_trial(tmp_path / "a", [1, 2]),
        ("library", "prune", tmp_path, "--keep-best", 0, "--keep-last", 1),
    )
    library.add(tmp_path)
    status, data = run_json(capsys, *command, "--yes")
    assert status == 2 and "--delete" in data["error"]["next_step"] and left(paths) == [1, 2]
    assert run_json(capsys, *command, "--yes", "--delete")[0] == 0 and left(paths) == [2]
    assert list(listed()) == paths[1:]


def test_all_that_ray_writes_is_known_as_its_own():
    for found in ALL:
        folder = next(found.checkpoint.glob("checkpoint_*"), found.checkpoint)
        names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
        assert set(foreign_files(names)) <= {"params.json", "params.pkl", "result.json", "progress.csv"}, folder


@pytest.mark.parametrize("name", ["notes.txt", "backup/state.pkl", "policies/a/model/model.pt", "checkpoint-1.bak"])
def test_a_checkpoint_with_a_file_of_the_users_stays_whole(name, tmp_path):
    paths = write_trial(tmp_path / "a", [1, 2, 3])
    (paths[0] / name).parent.mkdir(parents=True, exist_ok=True)
    (paths[0] / name).write_text("mine")
    before = contents(paths[0])
    prune(tmp_path, 0, 1)
    assert left(paths) == [1, 3] and contents(paths[0]) == before


def test_loose_files_go_with_their_metadata_and_the_logs_stay(tmp_path):
    write_trial(tmp_path / "a", [1, 9, 2, 3], is_loose=True)
    (tmp_path / "a" / "checkpoint-1.txt").touch()
    prune(tmp_path, 1, 1)
    kept = {f"checkpoint-{number}{suffix}" for number in (2, 4) for suffix in ("", ".tune_metadata")}
    assert set(os.listdir(tmp_path / "a")) == kept | {"params.json", "result.json", "checkpoint-1.txt"}


def test_no_link_is_followed_and_none_is_left_dangling(tmp_path):
    outside = write_trial(tmp_path / "outside" / "o", [1, 2, 3])
    paths = write_trial(tmp_path / "runs" / "a", [1, 2, 3, 4, 5])
    (tmp_path / "runs" / "linked trial").symlink_to(tmp_path / "outside" / "o")
    (tmp_path / "runs" / "a" / "checkpoint_9").symlink_to(outside[0])
    (tmp_path / "runs" / "a" / "favourite").symlink_to("checkpoint_2")
    (paths[2] / "checkpoint-3").unlink()
    (paths[2] / "checkpoint-3").symlink_to(outside[2] / "checkpoint-3")
    before = contents(tmp_path / "outside")
    prune(tmp_path / "runs", 0, 1)
    assert left(paths) == [2, 3, 5] and contents(tmp_path / "outside") == before
    assert (tmp_path / "runs" / "a" / "checkpoint_9").is_symlink()


def test_a_damaged_or_unfinished_checkpoint_takes_no_sound_ones_place(tmp_path):
    paths = write_trial(tmp_path / "a", [1, 8, 9, 2, 3, 4], is_done=False)
    for path in (paths[2], paths[4]):
        next(path.glob("checkpoint-?")).write_bytes(pickle.dumps("something else"))
    (paths[5] / "checkpoint-6").write_bytes(b"")
    prune(tmp_path, 1, 1)
    assert left(paths) == [2, 3, 4, 5, 6]


def test_a_running_trial_keeps_its_newest_and_the_order_is_by_number(tmp_path):
    running, done = (write_trial(tmp_path / str(is_done), range(11), is_done) for is_done in (False, True))
    prune(tmp_path, 0, 0)
    assert (left(running), left(done)) == ([11], [])


def test_metrics(tmp_path):
    paths = write_trial(tmp_path / "a", [3, None, 9, 9, 1])

    def kept(metric):
        return [each.iteration for each in library.prune(tmp_path, keep_best=1, keep_last=0, metric=metric).keep]

    assert [kept(metric) for metric in ("return", "min:return", "min:loss", "loss")] == [[2, 4], [2, 5], [1], [5]]
    assert kept("evaluation") == [1, 2, 3, 4, 5]
    with pytest.raises(StudioError, match="no trial has logged a metric 'los'"):
        prune(tmp_path, 1, 0, metric="los")
    assert left(paths) == [1, 2, 3, 4, 5]


def test_folders_that_a_script_named(tmp_path):
    def save(name, iteration):
        (folder := tmp_path / name).mkdir()
        write_weights(folder / f"checkpoint-{iteration}", name)
        return folder

    series = [save(f"iter_{iteration}", iteration) for iteration in (5, 10, 100)]
    others = [save("seed_1", 7), save("seed_2", 7), save("best_model", 3)]
    prune(tmp_path, 0, 1)
    assert left(series) == [3] and left(others) == [1, 2, 3]


def test_what_changes_after_the_preview_is_spared(tmp_path):
    paths = write_trial(tmp_path / "a", [1, 2, 3, 4, 5, 6])
    plan = pruning.plan(tmp_path, pruning.Rule(0, 1))
    library.label(paths[0], star=True)
    write_weights(paths[1] / "checkpoint-2", "saved over")
    (paths[2] / "notes.txt").touch()
    shutil.rmtree(paths[5])  # So the fifth is now the last.
    pruned = pruning.carry_out(plan, for_good=True)
    assert left(paths) == [1, 2, 3, 5] and len(pruned.spared) == 4


def test_a_label_given_while_it_runs_protects(tmp_path):
    paths = write_trial(tmp_path / "a", [1, 2, 3, 4])

    def progress(fraction, message):
        if message == "Removing checkpoint_2":
            library.label(paths[2], tags="late")

    prune(tmp_path, 0, 1, progress=progress)
    assert left(paths) == [3, 4]


def test_an_export_protects_its_checkpoint_even_after_a_move(tmp_path):
    paths = write_trial(tmp_path / "here" / "a", [1, 2, 3])
    studio.export(studio.open(paths[0]).policy(**SPACES), tmp_path / "export", "numpy")
    (tmp_path / "here").rename(tmp_path / "there")
    prune(tmp_path / "there", 0, 1)
    assert sorted(path.name for path in (tmp_path / "there" / "a").glob("checkpoint_*")) == [
        "checkpoint_1",
        "checkpoint_3",
    ]


def test_an_export_that_the_library_never_saw_protects_its_checkpoint_too(tmp_path):
    paths = copy_grid("1.13", tmp_path / "grid")
    studio.export(paths[3], tmp_path / "grid" / "export", "numpy")
    shutil.rmtree(library_folder())
    prune(tmp_path, 0, 1)
    assert left(paths) == [3, 4, 6]


def test_a_changed_byte_in_the_catalogue_costs_no_protection(tmp_path):
    paths = write_trial(tmp_path / "a", [1, 2, 3])
    model_id, file = library.label(paths[0], star=True).id.encode(), library_folder() / "catalog.sqlite"
    file.write_bytes(file.read_bytes().replace(model_id, model_id[::-1]))
    prune(tmp_path, 0, 1)
    assert left(paths) == [1, 3]


@pytest.mark.parametrize("inner", ["a/checkpoint_1", "a/result.json", "absent", "empty"])
def test_only_a_folder_of_checkpoints_is_pruned(inner, tmp_path):
    paths = write_trial(tmp_path / "a", [1, 2])
    (tmp_path / "empty").mkdir()
    with pytest.raises(StudioError):
        prune(tmp_path / inner, 0, 0)
    with pytest.raises(StudioError, match="whole numbers"):
        prune(tmp_path, -1, 0)
    assert left(paths) == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("moment", "flags"), [(("os", "unlink", 3), ["--delete"]), (("os", "rename", 2), [])], ids=["delete", "trash"]
)
def test_sigkill_in_the_middle_of_a_prune_loses_no_label_and_no_kept_checkpoint(moment, flags, tmp_path):
    paths = write_trial(tmp_path / "a", [1, 2, 3, 9, 4, 5, 6])
    library.add(tmp_path)
    library.label(paths[1], name="kept", alias="production")
    before = {path: contents(path) for path in paths}
    command = "library", "prune", tmp_path, "--keep-best", 1, "--keep-last", 1, "--yes", *flags
    assert start(*command, before=killed_at(*moment)).wait() == -signal.SIGKILL
    assert left(paths) == [2, 4, 5, 6, 7]
    assert all(contents(path) == before[path] for path in paths if path.exists())
    assert listed("@production")[paths[1]].name == "kept"
    prune(tmp_path, 1, 1)
    assert set(os.listdir(tmp_path / "a")) == {"params.json", "result.json", *(f"checkpoint_{n}" for n in (2, 4, 7))}


MARKS = st.sampled_from([None, None, None, "name", "tag", "note", "star", "alias", "foreign", "link", "copy's label"])
TRIALS = st.fixed_dictionaries(
    {
        "checkpoints": st.lists(st.tuples(st.none() | st.integers(-2, 2), MARKS), min_size=1, max_size=6),
        "is_done": st.booleans(),
        "is_loose": st.booleans(),
    }
)


def mark(path, how, scratch):
    """Protects a checkpoint in one of the ways."""
    file = next(path.glob("checkpoint-?")) if path.is_dir() else path
    if how == "foreign" and path.is_dir():
        (path / "mine.json").write_text(json.dumps("mine"))
    elif how == "link":
        (path.parent / f"link to {path.name}").symlink_to(file)
    elif how in ("copy's label", "foreign"):
        library.label(shutil.copyfile(file, Path(tempfile.mkdtemp(dir=scratch)) / "checkpoint-1"), star=True)
    else:
        value = {"star": True, "alias": f"{path.parent.name}-{path.name}"}.get(how, "x")
        library.label(path, **{"tags" if how == "tag" else how: value})


@pytest.mark.slow
@examples(40)
@given(st.lists(TRIALS, min_size=1, max_size=2), st.integers(0, 2), st.integers(0, 2), st.booleans())
def test_pruning_removes_all_that_is_unprotected_and_nothing_else(trials, best, last, is_lowest_best):
    shutil.rmtree(library_folder(), ignore_errors=True)
    with tempfile.TemporaryDirectory() as name:
        runs, going = Path(name, "runs"), []
        for number, trial in enumerate(trials):
            scores, marks = zip(*trial["checkpoints"], strict=True)
            paths = write_trial(runs / f"t{number}", scores, trial["is_done"], trial["is_loose"])
            sign, places = -1 if is_lowest_best else 1, range(len(paths))
            ranked = sorted((at for at in places if scores[at] is not None), key=lambda at: (-sign * scores[at], -at))
            kept = {*ranked[:best], *places[::-1][: max(last, not trial["is_done"])]}
            kept |= {at for at in places if marks[at] or (best and scores[at] is None)}
            going += [paths[at] for at in places if at not in kept]
            for path, how in zip(paths, marks, strict=True):
                if how:
                    mark(path, how, name)
        before = contents(runs)
        prune(runs, best, last, metric="min:return" if is_lowest_best else "return")
        gone = {path for path in before for top in going if top in (path, path.parent, path.with_suffix(""))}
        assert contents(runs) == {path: data for path, data in before.items() if path not in gone}
