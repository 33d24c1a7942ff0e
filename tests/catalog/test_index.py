"""Indexing and searching."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio import StudioError, library
from rlmodel_studio.catalog import database
from rlmodel_studio.catalog.terms import terms_of
from rlmodel_studio.gui.widgets.rows import Row, row_filter
from rlmodel_studio.user_folders import library_folder
from rlmodel_studio.workflows.cataloguing import scanning
from tests.cases import ALL
from tests.catalog.runs import contents, copy_grid, listed, run_json, start, write_trial, write_weights
from tests.properties import examples


def logged_rows(checkpoint):
    rows = map(json.loads, (checkpoint.parent / "result.json").read_text().splitlines())
    return {row["training_iteration"]: row for row in rows}


def test_an_experiment_is_listed_as_tune_logged_it_and_nothing_is_written_into_it(tmp_path, capsys):
    checkpoints = copy_grid("1.13", tmp_path / "grid")
    before = contents(tmp_path)
    assert run_json(capsys, "library", "add", tmp_path)[1] == {"folders": [{"path": str(tmp_path), "models": 6}]}
    status, data = run_json(capsys, "library", "list")
    assert status == 0 and contents(tmp_path) == before
    assert [model["path"] for model in data["models"]] == list(map(str, checkpoints))
    assert len({model["id"] for model in data["models"]} - {None}) == 6
    for model, checkpoint in zip(data["models"], checkpoints, strict=True):
        row = logged_rows(checkpoint)[int(checkpoint.name[-6:])]
        assert (model["return"], model["steps"]) == (row["episode_reward_mean"], row["timesteps_total"])
        assert model["bytes"] == sum(file.stat().st_size for file in checkpoint.iterdir())
        assert [model[key] for key in ("name", "tags", "aliases", "note")] == [None, [], [], None]
        assert [model[key] for key in ("algorithm", "env", "release")] == ["PPO", "CartPole-v1", "1.13.0"]


def test_a_search_of_unchanged_folders_imports_no_reader(tmp_path):
    library.add(write_trial(tmp_path / "a", [1])[0].parent)
    before = "import atexit; atexit.register(lambda: print('numpy' in sys.modules))"
    assert start("library", "list", before=before).communicate()[0].endswith(f"{tmp_path / 'a'}\nFalse\n")


def test_listing_makes_no_catalogue(capsys):
    assert run_json(capsys, "library", "list") == (0, {"models": [], "folders": []})
    assert not library_folder().exists()


@pytest.mark.slow
def test_every_layout_is_found_once_under_the_path_that_a_label_gets():
    cases = ALL[::9]
    library.add(*(found.checkpoint.parent for found in cases))
    models = listed()
    for found in cases:
        [path] = [path for path in models if path.is_relative_to(found.checkpoint)]
        assert library.label(found.checkpoint).path == str(path)
    assert len(models) == len(listed()) == len(cases)


def test_changes_show_without_adding_again_and_only_they_are_read(tmp_path, monkeypatch):
    first = write_trial(tmp_path / "a", [1, 2])
    library.add(tmp_path)
    second, stored, store = write_trial(tmp_path / "b", [3]), [], scanning.index.store_runs
    monkeypatch.setattr(scanning.index, "store_runs", lambda tables, runs: (stored.extend(runs), store(tables, runs)))
    assert list(listed()) == first + second
    assert [run.path for run, _ in stored] == [str(tmp_path / "b")]
    shutil.rmtree(first[0])
    assert [model.missing for model in listed().values()] == [True, False, False]


def test_a_checkpoint_appears_once_it_is_complete(tmp_path):
    [first] = write_trial(tmp_path / "a", [1])
    (second := tmp_path / "a" / "checkpoint_2").mkdir()
    library.add(tmp_path)
    assert list(listed()) == [first]
    write_weights(second / "checkpoint-2", "late")
    assert list(listed()) == [first, second]


def test_a_vanished_folder_is_missing_and_comes_back(tmp_path, capsys):
    paths = write_trial(tmp_path / "disk" / "a", [1, 2])
    library.add(tmp_path / "disk")
    library.label(paths[0], name="kept")
    (tmp_path / "disk").rename(tmp_path / "unplugged")
    data = run_json(capsys, "library", "list")[1]
    assert [(model["name"], model["missing"]) for model in data["models"]] == [("kept", True), (None, True)]
    assert data["folders"] == [{"path": str(tmp_path / "disk"), "missing": True}]
    (tmp_path / "unplugged").rename(tmp_path / "disk")
    assert [model.missing for model in library.list()] == [False, False]


def test_forgetting_keeps_what_is_labelled(tmp_path):
    paths = write_trial(tmp_path / "a", [1, 2, 3])
    library.add(tmp_path)
    library.label(paths[0], tags="keep")
    shutil.rmtree(paths[2])
    library.forget(missing=True)
    assert list(listed()) == paths[:2]
    library.forget(tmp_path)
    assert [(path, model.tags) for path, model in listed().items()] == [(paths[0], ["keep"])]
    with pytest.raises(StudioError, match="not a folder of the library"):
        library.forget(tmp_path)


def test_duplicates_are_shown_and_a_lost_one_is_missing(tmp_path):
    paths = write_trial(tmp_path / "a", [1, 2])
    copy = shutil.copytree(paths[0], tmp_path / "kept" / "my copy")
    library.add(tmp_path)
    assert {path: model.duplicates for path, model in listed("duplicate=yes").items()} == {
        paths[0]: (str(copy),),
        copy: (str(paths[0]),),
    }
    shutil.rmtree(copy)
    assert listed()[copy].missing and not listed()[paths[0]].duplicates


def test_a_large_library_hashes_only_what_it_must(tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "_MOST_SPARE_HASHES", 0)
    write_trial(tmp_path / "a", [1, 2, 3, 4])
    library.add(tmp_path)
    assert sum(model.id is None for model in library.list()) >= 3
    library.add(tmp_path, hash=True)
    assert len({model.id for model in library.list()} - {None}) == 4


def test_archives_odd_names_links_and_overlapping_folders(tmp_path):
    odd = tmp_path / "runs" / os.fsdecode(b"caf\xe9 100%_'x")
    paths = write_trial(odd / "a", [1])
    (odd / "loop").symlink_to(tmp_path / "runs")
    write_trial(tmp_path / "packed" / "b", [2])
    archive = shutil.make_archive(tmp_path / "old", "zip", tmp_path / "packed")
    assert list(library.add(tmp_path / "runs", odd, archive).values()) == [1, 1, 1]
    inner = Path(archive, "b", "checkpoint_1")
    assert list(listed()) == [inner, *paths] and list(listed("100%_'x")) == paths
    library.label(inner, alias="zipped")
    library.label(paths[0], alias="odd")
    assert studio.open("@zipped").path.startswith(str(inner)) and studio.open("@odd").path.startswith(str(paths[0]))
    os.unlink(archive)
    assert listed()[inner].missing


def test_a_path_that_is_not_there_adds_nothing(tmp_path):
    with pytest.raises(StudioError, match="no such file or folder"):
        library.add(tmp_path, tmp_path / "absent")
    assert not database.exists()


@pytest.mark.slow
def test_queries(tmp_path):
    old, new = copy_grid("1.13", tmp_path / "old"), copy_grid("2.61", tmp_path / "new")
    tiny = write_trial(tmp_path / "tiny", [5, None], model={"fcnet_hiddens": [11, 7], "use_lstm": False})
    library.add(tmp_path)
    library.label(old[0], name="First try", tags=["Baseline", "two words"], note="Café", star=True, alias="prod")
    everything = {*old, *new, *tiny}
    expected = {
        "algorithm=ppo": {*old, *new},
        "env=CartPole-v1 release=2.61": new,
        "release>=1.9 release<2.10": old,
        "space=Discrete(2) obs=(4,)": {*old, *new},
        "action_space=Box": [],
        "lr=0.005": old[:3],
        "lr >= 3e-3": [*old[:3], *new[3:]],
        "env=tiny-v0 fcnet_hiddens=[11,7]": tiny,
        "env=tiny-v0 model.use_lstm=false": tiny,
        "return>50": [each for each in old if logged_rows(each)[int(each.name[-6:])]["episode_reward_mean"] > 50],
        "score<6": tiny[:1],
        "return>many": [],
        "iteration=9": [old[2], old[5]],
        **dict.fromkeys(("tag=baseline", 'tag="two words"', "first CAFÉ", "@prod", "star=yes"), old[:1]),
        "tag!=baseline": everything - {old[0]},
        "star=no": everything - {old[0]},
        "tag=base": [],
        "'; DROP TABLE places; --": [],
        "%": [],
        "": everything,
    }
    assert {query: set(listed(query)) for query in expected} == {query: set(each) for query, each in expected.items()}
    assert Path(library.list(sort="return", limit=1)[0].path) == old[2]


def test_trials_that_differ_in_their_environment_do_not_share_facts(tmp_path):
    write_trial(tmp_path / "PG_a", [1], env="CartPole-v1", lr=1)
    write_trial(tmp_path / "PG_b", [1], env="Acrobot-v1", lr=2)
    write_trial(tmp_path / "PG_c", [1], env="Acrobot-v1", lr=3)
    library.add(tmp_path)
    assert [model.facts.action_space for model in library.list()] == ["Discrete(2)", "Discrete(3)", "Discrete(3)"]
    assert [len(library.list(f"lr={lr}")) for lr in (1, 2, 3)] == [1, 1, 1]


@examples(150)
@given(st.text("returnPPO12.<>=! ", max_size=16), st.sampled_from([1.0, 2.0, 12.0]))
def test_a_query_means_what_it_means_in_the_filter_of_a_table(query, value):
    query = query.replace("r", " return ", 1)
    row = Row(["ppo", value])
    ours = [term.holds_for(value) if term.name == "return" else term.text in row.words for term in terms_of(query)]
    assert all(ours) == row_filter(query, ["Name", "Return"])(row)


@examples(40)
@given(st.text(max_size=30) | st.text('tag=id<>!"kind size nan 1e999 space release', max_size=30))
def test_any_text_is_a_query(query):
    assert library.list(query) == []
