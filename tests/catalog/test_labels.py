"""Labels, aliases, and the file of labels."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio import StudioError, library
from rlmodel_studio.catalog import labels_file
from rlmodel_studio.catalog.labels_file import LabelledModel
from rlmodel_studio.catalog.records import Labels
from rlmodel_studio.cli.main import main
from rlmodel_studio.user_folders import library_folder
from rlmodel_studio.workflows.cataloguing import scanning
from tests.cases import case
from tests.catalog.runs import copy_grid, listed, run_json, write_trial, write_weights
from tests.properties import damaged, examples

SAMPLE = Path(__file__).parent / "samples" / "labels-1.yaml"


@pytest.mark.parametrize("release", ["1.13", "2.61"])
def test_labels_survive_a_move_a_rename_and_a_copy(release, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(scanning, "_MOST_SPARE_HASHES", 0)
    checkpoint = copy_grid(release, tmp_path / "here")[1]
    library.add(tmp_path / "here")
    flags = "--name", "Champion", "--tag", "a", "--tag", "b", "--alias", "production", "--note", "It works"
    before = run_json(capsys, "library", "label", checkpoint, *flags)[1]
    moved = shutil.move(tmp_path / "here", tmp_path / "there") / checkpoint.relative_to(tmp_path / "here")
    library.add(tmp_path / "there")
    [after] = run_json(capsys, "library", "list", "champion")[1]["models"]
    assert after == before | {"path": str(moved)} and len(library.list()) == 6
    assert [after[key] for key in ("name", "tags", "aliases", "note")] == [
        "Champion",
        ["a", "b"],
        ["production"],
        "It works",
    ]

    renamed = moved.rename(tmp_path / "there" / "the one")
    (renamed / "episode.mp4").write_bytes(bytes(500_000))
    assert Path(studio.open("@production").path).is_relative_to(renamed)
    copy = shutil.copytree(renamed, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    assert library.label(copy).name == "Champion"


def test_the_id_is_the_sha256_of_the_tensors_and_a_filter_is_part_of_it(tmp_path):
    [path] = write_trial(tmp_path / "a", [1])
    digest = hashlib.sha256()
    for name, tensor in sorted(studio.open(path).stored().tensors.items()):
        digest.update(f"'default_policy/{name}' float32 {list(tensor.shape)}\n".encode() + tensor.tobytes())
    assert library.label(path).id == digest.hexdigest()

    trial = shutil.copytree(case("ray0.8-ppo-tf-pendulum-filter").checkpoint, tmp_path / "filtered")
    checkpoint, before = studio.open(trial), library.label(trial).id
    mean = checkpoint.stored().filters[None].stats[0].mean
    Path(checkpoint.path).write_bytes(Path(checkpoint.path).read_bytes().replace(mean.tobytes(), (mean + 1).tobytes()))
    assert library.label(trial).id != before


def test_one_policys_folder_stands_for_its_checkpoint():
    whole = case("ray2.61-ppo-torch-multi-agent").checkpoint
    part = min(path for path in (whole / "learner_group/learner/rl_module").iterdir() if path.is_dir())
    assert library.label(part, alias="team") == library.label(whole)
    assert list(studio.open(f"@team/{part.relative_to(whole)}").policies) == [part.name]


def test_an_export_of_several_policies_takes_an_alias(tmp_path):
    studio.export(case("ray2.61-ppo-torch-multi-agent").checkpoint, tmp_path / "a" / "export", "numpy")
    library.label(tmp_path / "a" / "export", alias="team")
    assert studio.verify("@team").folder == tmp_path / "a" / "export"
    assert [model.missing for model in library.list("@team")] == [False]


def test_lone_files_in_one_folder_are_told_apart(tmp_path):
    files = {
        "a.pkl": next(case("ray2.9-ppo-torch-policy-only").checkpoint.rglob("policy_state.pkl")),
        "b.pkl": next(case("ray2.3-simpleq-torch-dense").checkpoint.rglob("policy_state.pkl")),
    }
    for name, file in files.items():
        shutil.copy(file, tmp_path / name)
    for name in files:
        assert library.label(tmp_path / name, alias=name).path == str(tmp_path / name)
    for name, file in files.items():
        assert list(studio.open(f"@{name}").stored().tensors) == list(studio.open(file).stored().tensors)


def test_an_alias_is_on_one_model_and_has_a_history(tmp_path, capsys):
    first, second = write_trial(tmp_path / "a", [1, 2])
    ids = [library.label(path, alias="@production").id for path in (first, second, second)]
    assert {path: model.aliases for path, model in listed().items()} == {first: [], second: ["production"]}
    with pytest.raises(StudioError, match="does not have the alias"):
        library.label(first, unalias="production", name="never")
    library.label("@production", unalias="production")
    history = run_json(capsys, "library", "history", "production")[1]["history"]
    assert [(move["id"], move["path"]) for move in history] == [
        (ids[0], str(first)),
        (ids[1], str(second)),
        (None, None),
    ]
    assert not library.list("never")
    with pytest.raises(StudioError, match="no model has this alias"):
        studio.open("@production")


def test_labels_are_changed_one_by_one_and_cleared(tmp_path):
    [path] = write_trial(tmp_path / "a", [1])
    library.label(path, name="x", tags=["a", "b", "a"], note="line\nline", star=True)
    assert library.label(path, untag="a", tags="c").labels == Labels("x", "line\nline", True, ("b", "c"), ())
    assert library.label(path, name="", note="", star=False, untag=["b", "c"]).labels == Labels()


@pytest.mark.parametrize(
    "labels", [{"alias": "a/b"}, {"alias": ""}, {"tags": " "}, {"name": "a\nb"}, {"name": "x" * 201}]
)
def test_a_bad_label_changes_nothing(labels, tmp_path):
    [path] = write_trial(tmp_path / "a", [1])
    with pytest.raises(StudioError):
        library.label(path, note="lost", **labels)
    assert library.label(path).labels == Labels()


def test_an_alias_never_opens_other_weights(tmp_path):
    [path] = write_trial(tmp_path / "a", [1])
    library.label(path, alias="production", name="old")
    original = (path / "checkpoint-1").read_bytes()
    write_weights(path / "checkpoint-1", "trained on")
    with pytest.raises(StudioError, match="no longer at"):
        studio.open("@production")
    assert listed()[path].name is None
    (path / "checkpoint-1").write_bytes(original)
    assert studio.open("@production").path == str(path / "checkpoint-1")


def test_a_real_folder_with_such_a_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    library.label(write_trial(tmp_path / "a", [1])[0], alias="production")
    [real] = write_trial(tmp_path / "@production", [1])
    assert studio.open("@production").path.startswith(str(real))


@pytest.mark.slow
def test_an_alias_works_wherever_a_path_does(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, new = copy_grid("1.13", tmp_path / "grid")[:2]
    library.label(old, alias="old")
    library.label(new, alias="new")
    assert main(["export", "@new", "--format", "numpy", "--out", "export"]) == 0
    library.label("export", alias="shipped")
    commands = [
        *(f"{name} @new" for name in ("inspect", "summary", "check", "weights")),
        "evaluate @new --episodes 1",
        "compare @old @new --episodes 1",
        "robustness @new --episodes 1 --noise 0.1 --delay 1",
        "upgrade @new --dry-run",
        "import-weights @old --into @new --out imported",
        "report @new --out report.html --episodes 0",
        "verify @shipped",
        "evaluate @shipped --env CartPole-v1 --episodes 1",
        "compare @new @shipped --episodes 1",
    ]
    statuses = {command: main(command.split()) for command in commands}
    assert [command for command, status in statuses.items() if status == 2] == [], capsys.readouterr().err
    for name, tensor in studio.open(Path("@new")).stored().tensors.items():
        np.testing.assert_array_equal(tensor, studio.open(new).stored().tensors[name])


def test_labels_travel_as_a_file_and_find_their_models(tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "_MOST_SPARE_HASHES", 0)
    paths, file = write_trial(tmp_path / "runs" / "a", [1, 2]), tmp_path / "labels.yaml"
    given = library.label(paths[1], name="no", tags=["1.10", "a: b"], note="one\n  two\n", star=True, alias="best")
    assert library.export_labels(file) == 1
    text = file.read_text()
    assert library.export_labels(file) == 1 and file.read_text() == text and str(tmp_path) not in text
    shutil.rmtree(library_folder())
    with pytest.raises(StudioError, match="exists already"):  # It would lose what only the file has.
        library.export_labels(file)
    with pytest.warns(UserWarning, match="in no folder of the library yet"):
        library.import_labels(file)
    library.add(tmp_path / "runs")
    library.import_labels(file)
    assert listed()[paths[1]].labels == given.labels and len(library.history("best")) == 1
    library.export_labels(file)
    assert file.read_text() == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_labels_file_of_version_1(encoding, newline, tmp_path):
    (file := tmp_path / "labels.yaml").write_text(SAMPLE.read_text("utf-8"), encoding, newline=newline)
    library.add(write_trial(tmp_path / "sample", [1, 2])[0].parent)
    library.import_labels(file)
    assert [model.labels for model in library.list()] == [
        Labels("Première", "Two\nlines", True, ("1.10", "no"), ("production",)),
        Labels(),
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version: 1", "format_version: 2", "a later release"),
        ("rlmodel-studio labels", "other", "not a file of labels"),
        ("tags:", "tag:", "has the key 'tag'"),
        ("- production", "- a/b", "cannot be an alias"),
        ("name: Première", "name: [a]", "not text"),
        ("name: Première", "<<<<<<< HEAD", "not YAML at line"),
        ("name: Première", "name: a\n  name: b", "twice"),
    ],
)
def test_a_faulty_labels_file_imports_nothing(old, new, cause, tmp_path):
    (file := tmp_path / "labels.yaml").write_text(SAMPLE.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(StudioError, match=cause):
        library.import_labels(file)
    assert library.export_labels(tmp_path / "after.yaml") == 0


@examples(100)
@given(st.text(), st.text(), st.lists(st.text(), max_size=3))
def test_any_text_comes_back_from_the_file(name, note, tags):
    model = LabelledModel("1" * 64, Labels(name, note, False, tuple(sorted(tags)), ()))
    assert labels_file.from_bytes(labels_file.to_text([model]).encode(), "file") == [model]


@examples(100)
@given(st.data())
def test_a_damaged_labels_file_is_read_or_refused(data):
    try:
        models = labels_file.from_bytes(data.draw(damaged(SAMPLE.read_bytes(), 3)), "file")
    except StudioError as error:
        assert error.subject == "file"
    else:
        assert all(len(model.id) == 64 for model in models)
