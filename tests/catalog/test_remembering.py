"""Evaluations, answers and lineage, which the other commands leave with the library."""

import shutil
from pathlib import Path

import pytest

import rlmodel_studio as studio
from rlmodel_studio import StudioError, library
from rlmodel_studio.cli.main import main
from rlmodel_studio.exports import job
from rlmodel_studio.policy.refusals import SpacesNeeded
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.user_folders import library_folder
from rlmodel_studio.workflows.cataloguing.answers import keep_code
from rlmodel_studio.workflows.cataloguing.recording import record_training
from rlmodel_studio.workflows.library.export_view import export_views, find_source
from tests.cases import case
from tests.catalog.runs import GRIDS, copy_grid, listed, write_trial
from tests.files.test_remote import options  # noqa: F401

SPACES = ["--observation-space", "Box(5,)", "--action-space", "Discrete(3)"]


def export(path, out, *flags):
    return main(["export", str(path), "--format", "numpy", "--out", str(out), "--force", *map(str, flags)])


def test_evaluations_are_columns_and_choose_the_best(tmp_path):
    paths = copy_grid("1.13", tmp_path / "grid")
    with pytest.raises(StudioError, match="none of its checkpoints has been evaluated"):
        studio.open(tmp_path / "grid", best="evaluation")
    means = {path: studio.evaluate(path, episodes=2).mean for path in paths[2:5]}
    studio.evaluate(paths[3], episodes=1, seed=7)  # It has fewer episodes, so it does not stand for the model.
    ranked = sorted(means, key=means.get, reverse=True)
    assert [(Path(each.path), each.evaluation.mean) for each in library.list(sort="evaluation")] == [
        (path, means[path]) for path in ranked
    ]
    assert list(listed(f"evaluation>{means[ranked[1]]}")) == ranked[:1]
    assert studio.open(tmp_path / "grid", best="evaluation").path.startswith(str(ranked[0]))
    studio.evaluate(paths[0], episodes=1, sample=True)
    with pytest.raises(StudioError, match="do not compare: CartPole-v1, sampled; CartPole-v1"):
        studio.open(tmp_path / "grid", best="evaluation")


def test_of_a_ranking_only_the_winners_new_episodes_are_remembered():
    ranking = studio.rank(GRIDS["1.13"], episodes=2)
    assert [(each.path, [one.mean for one in each.evaluations]) for each in library.list()] == [
        (ranking.best, [ranking.evaluation.mean])
    ]


def test_answers_come_back_only_for_models_of_the_library(tmp_path, capsys):
    first, second = write_trial(tmp_path / "runs" / "a", [1, 2])
    [elsewhere] = write_trial(tmp_path / "other" / "b", [1])
    assert export(first, tmp_path / "out", *SPACES) == 0
    assert export(first, tmp_path / "out") == 2
    library.add(tmp_path / "runs", tmp_path / "other")
    capsys.readouterr()
    assert export(second, tmp_path / "out") == 0 and "the library remembers" in capsys.readouterr().err
    assert export(elsewhere, tmp_path / "out") == 2

    moved = shutil.move(first, tmp_path / "other" / "b" / "checkpoint_7")
    policy = studio.open(moved).policy()
    assert str(policy.action_space) == "Discrete(3)" and "remembers" in policy.assumptions[-1]
    library.label(moved, forget_answers=True)
    with pytest.raises(SpacesNeeded):
        studio.open(moved).policy()


def test_a_config_file_is_remembered_by_its_content(tmp_path):
    trial = case("ray1.13-ppo-tf-box-filter-free-log-std").checkpoint
    lone = shutil.copy(studio.open(trial).path, tmp_path / "checkpoint-1")
    config = shutil.copy(trial / "result.json", tmp_path / "config.json")
    library.label(lone, alias="lone")
    assert export("@lone", tmp_path / "out") == 2
    assert export("@lone", tmp_path / "out", "--config", config) == 0
    Path(config).unlink()
    assert export("@lone", tmp_path / "out") == 0


def test_a_remembered_file_is_named_and_never_run(tmp_path, capsys):
    path, file = case("ray2.9-ppo-torch-custom-action-mask").checkpoint, tmp_path / "model.py"
    file.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    library.label(path, star=True)
    keep_code(studio.open(path).saved, "default_policy", UserCode.of(file, None))
    assert export(path, tmp_path / "out") == 2 and f"last built with --code {file}." in capsys.readouterr().err
    file.write_text(file.read_text() + " # changed")
    assert export(path, tmp_path / "out") == 2 and "which has changed since" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_export_stands_under_the_weights_that_it_read_and_not_those_saved_meanwhile(tmp_path, monkeypatch):
    first, second, *_ = copy_grid("2.61", tmp_path / "grid")
    kept, write = shutil.copytree(first, tmp_path / "grid" / "kept"), job.write_exports

    def write_while_training_saves(*arguments):
        shutil.copytree(second, first, dirs_exist_ok=True)
        return write(*arguments)

    monkeypatch.setattr(job, "write_exports", write_while_training_saves)
    assert main(["export", str(first), "--out", str(tmp_path / "out"), "--format", "numpy"]) == 0
    assert [Path(each.path) for each in library.label(kept).derived] == [tmp_path / "out"]
    assert not library.label(second).derived


def test_what_is_made_stands_under_its_source_wherever_both_go(tmp_path):
    paths = copy_grid("1.13", tmp_path / "here" / "grid")
    export(paths[0], tmp_path / "here" / "export")
    studio.import_weights(paths[0], paths[3], tmp_path / "here" / "imported", backbone=True)
    record_training(studio.open(paths[0]).saved, tmp_path / "further")
    [trained] = write_trial(tmp_path / "further" / "t", [1])
    library.add(tmp_path / "here")
    (there := tmp_path / "there").parent.joinpath("here").rename(there)
    library.add(there)
    models, source = listed(), there / paths[0].relative_to(tmp_path / "here")
    imported = there / "imported" / paths[3].name
    assert [(each.relation, Path(each.path), each.missing) for each in models[source].derived] == [
        ("export", there / "export", False),
        ("import", imported, False),
        ("training", tmp_path / "further", False),
    ]
    assert there / "export" not in models and list(listed("kind=export")) == [there / "export"]
    assert [Path(each.path) for each in models[trained].sources] == [source] and len(models[imported].sources) == 2
    assert export_views(there / "export")[0].checkpoint == str(source)


def test_an_export_from_elsewhere_finds_its_checkpoint_and_shows_a_changed_file(tmp_path):
    paths = copy_grid("1.13", tmp_path / "grid")
    export(paths[4], tmp_path / "export")
    shutil.rmtree(library_folder())
    [view] = export_views(tmp_path / "export")
    assert view.checkpoint is None and view.is_sound
    with pytest.raises(StudioError, match="no checkpoint in the library has its weights"):
        find_source(view)
    library.add(tmp_path / "grid")
    assert find_source(view).checkpoint == str(paths[4])
    (tmp_path / "export" / "policy.py").write_text("changed")
    [view] = export_views(tmp_path / "export")
    assert not view.is_sound and "policy.py" in view.verdict and view.checkpoint == str(paths[4])


@pytest.mark.slow
def test_a_bucket_is_indexed_and_its_secret_is_not_stored(options):  # noqa: F811
    library.add(f"s3://test:hidden-secret@runs/my grid #1{options}")
    best = library.list(sort="return")[0]
    assert len(library.list("algorithm=PPO lr>0")) == 6 and best.path.startswith("s3://runs/my grid #1/")
    library.label(best.path + options, alias="remote")
    assert studio.open("@remote").path == best.path
    local = GRIDS["2.61"] / best.path.removeprefix("s3://runs/my grid #1/")
    assert library.label(local).duplicates == (best.path,)
    assert not any(b"hidden-secret" in file.read_bytes() for file in library_folder().iterdir())
    with pytest.raises(StudioError, match="never pruned"):
        library.prune(f"s3://runs/my grid #1{options}", keep_best=0, keep_last=0, yes=True, delete=True)
