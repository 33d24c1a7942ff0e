"""A command acts on what is selected, says which that is, and never falls back on what was open before."""

import shutil
import threading
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog

from rlmodel_studio.bundled import resource
from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.export_dialog.dialog import ExportDialog
from rlmodel_studio.gui.transfer.mapping_dialog import MappingDialog
from rlmodel_studio.workflows import opening
from tests.gui.driving import click, click_row, drop, export_dialog, trigger

pytestmark = pytest.mark.slow

EXPERIMENT = Path(__file__).parents[1] / "experiments" / "ray2.61-ppo-grid"
SAMPLE = resource("samples", "cartpole")
CONTROL = Qt.KeyboardModifier.ControlModifier
COMMANDS = ("&Export…", "&Upgrade to today's Ray…", "&Build from your code…")


@pytest.fixture
def rows(studio, tmp_path):
    """An experiment with `first` open, and the rows of its tree by what they hold."""
    run = shutil.copytree(EXPERIMENT, tmp_path / "run")
    trial, bare = sorted(run.glob("PPO*"))
    for checkpoint in bare.glob("checkpoint_*"):
        shutil.rmtree(checkpoint)
    first, damaged, last = sorted(trial.glob("checkpoint_*"))
    weights = damaged / "learner_group/learner/rl_module/default_policy/module_state.pkl"
    weights.write_bytes(weights.read_bytes()[:500])
    studio.drop(run)
    tree = studio.tab("Checkpoints").tree
    tree.expand_row(tree.trial_rows[str(trial)])
    found = {"first": first, "damaged": damaged, "last": last}
    found = {name: tree.row_holding(str(path)) for name, path in found.items()} | {"bare": tree.trial_rows[str(bare)]}
    select(studio, found["first"])
    assert studio.session.model.checkpoint.path == str(first)
    return found


def select(studio, *rows):
    for number, row in enumerate(rows):
        click_row(studio.tab("Checkpoints").tree, row, *([CONTROL] if number else []))
        studio.settle()


def path_of(row):
    return str(row.value.checkpoint.source)


def dialogs(window):
    return [dialog for dialog in window.findChildren(QDialog) if dialog.isVisible()]


@pytest.fixture
def slow_reading(studio, rows, monkeypatch):
    """Every checkpoint is read only once this event is set."""
    place_of, may_go_on = opening.place_of, threading.Event()
    monkeypatch.setattr(opening, "place_of", lambda path: may_go_on.wait() and place_of(path))
    yield may_go_on
    may_go_on.set()


@pytest.mark.parametrize("name", ["damaged", "bare"])
def test_a_row_that_gives_no_checkpoint_leaves_none_open(studio, rows, name, qtbot):
    window = studio.window
    editor = studio.show("Config").editor
    qtbot.waitUntil(lambda: "checkpoint_000000" in editor.name.text(), timeout=60_000)
    studio.show("Checkpoints")
    select(studio, rows[name])
    assert window.banner.isVisible() == (name == "damaged") and not window.header.export_button.isEnabled()
    assert (
        window.tabs.by_title["Checkpoints"].tree.selected_rows() == [rows[name]]
        and not window.tabs.by_title["Checkpoints"].overview.facts.toPlainText()
    )
    for command in COMMANDS:
        trigger(window, command)
    assert not dialogs(window)
    trigger(window, "&Import weights…")
    assert window.findChild(MappingDialog).into.text == ""
    for title in ("Layers", "Weights", "Play", "Compare"):
        notice = studio.show(title).pages.title
        assert notice.text() == "No checkpoint is open" and notice.isVisible()
    assert studio.show("Config").editor.content.title.isVisible()


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", ["last", "damaged"])
def test_a_command_given_while_a_row_opens_is_for_that_row(studio, rows, slow_reading, command, name):
    click_row(studio.tab("Checkpoints").tree, rows[name])
    trigger(studio.window, command)
    assert not dialogs(studio.window)
    slow_reading.set()
    studio.settle()
    titles = [dialog.windowTitle() for dialog in dialogs(studio.window)]
    assert ["checkpoint_000002" in title for title in titles] == ([True] if name == "last" else [])


@pytest.mark.parametrize("is_sound", [True, False])
def test_export_right_after_a_drop_is_for_what_was_dropped(studio, slow_reading, qtbot, tmp_path, is_sound):
    drop(studio.window, SAMPLE if is_sound else tmp_path / "absent")
    qtbot.waitUntil(lambda: studio.session.is_opening)
    click(studio.window.header.export_button)
    slow_reading.set()
    studio.settle()
    named = [Path(dialog.source_name.text()).expanduser() for dialog in dialogs(studio.window)]
    assert named == ([SAMPLE] if is_sound else [])


@pytest.mark.parametrize(("names", "listed"), [(["bare", "last"], ["last"]), (["damaged", "last"],) * 2])
def test_of_several_rows_the_dialog_names_those_that_it_exports(studio, rows, names, listed):
    select(studio, *(rows[name] for name in names))
    assert studio.session.model.checkpoint.path == path_of(rows["last"])
    named = export_dialog(studio.window).source_name.text().splitlines()
    assert [str(Path(line).expanduser()) for line in named] == [path_of(rows[name]) for name in listed]


def test_a_dialog_keeps_its_source_when_another_is_opened(studio, rows, tmp_path, monkeypatch):
    dialog, exported = export_dialog(studio.window), []
    source = studio.session.model.checkpoint.path
    select(studio, rows["last"])

    def refuse(selection, *_):
        exported.extend(selection.policies)
        raise StudioError("test", "it needs no Ray", "Stop here.")

    monkeypatch.setattr("rlmodel_studio.gui.export_dialog.dialog.export", refuse)
    click(dialog.ok)
    studio.settle()
    assert [policy.provenance.source for policy in exported] == [source] == [path_of(rows["first"])]
    assert studio.window.findChildren(ExportDialog) == [dialog]


def test_a_damaged_baseline_is_not_replaced_by_the_one_before(studio, rows):
    studio.session.set_baseline(studio.session.model)
    select(studio, rows["damaged"], rows["last"])
    click(studio.tab("Checkpoints").compare)
    studio.settle()
    assert studio.session.baseline is None and studio.window.banner.isVisible()


def test_an_import_does_not_write_the_path_that_was_typed_over(studio, tmp_path):
    dialog = MappingDialog(studio.window, studio.session, str(SAMPLE), str(SAMPLE))
    dialog.show()
    studio.settle()
    dialog.out.set(str(tmp_path / "out"))
    dialog.into.edit.setText(str(tmp_path / "absent"))
    dialog.ok.click()  # as on macOS, where a button takes no focus, and so ends no editing
    studio.settle()
    assert not (tmp_path / "out").exists() and "no such file" in dialog.content.advice.text()
