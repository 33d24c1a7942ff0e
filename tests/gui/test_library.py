"""The Library tab, the open folders, and what a later window remembers."""

import shutil

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox

import rlmodel_studio
from rlmodel_studio import library, remedies
from rlmodel_studio.gui.custom_models.dialog import CodeDialog
from rlmodel_studio.gui.library_tab import page as page_module
from rlmodel_studio.gui.library_tab.prune_dialog import PruneDialog
from rlmodel_studio.gui.library_tab.report_dialog import ReportDialog
from rlmodel_studio.gui.remembered_environments import EnvForm
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.spaces.text import parse_space
from rlmodel_studio.workflows.remembering import store_code_file
from tests.cases import case
from tests.catalog.runs import copy_grid, listed, start, write_trial
from tests.gui.driving import click, click_row, shown_dialog, trigger
from tests.gui.fixtures import Studio, main_window


def library_page(studio):
    return studio.show("Library").page


def select(studio, page, path):
    click_row(page.table, page.table.find_row(lambda value: value.path == str(path)))
    studio.settle()


def test_a_folder_is_added_labelled_searched_and_opened(studio, qtbot, tmp_path, monkeypatch):
    paths, page = copy_grid("1.13", tmp_path / "grid"), library_page(studio)
    assert page.content.title.text() == "Your library is empty"
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    click(studio.tab("Library").chores.adding)
    studio.settle()
    select(studio, page, paths[1])
    form = page.details.labels
    qtbot.keyClicks(form.name, "<b>Mine</b>")
    qtbot.keyClicks(form.tags, 'a, "b, c"')
    qtbot.keyClicks(form.aliases, "@production")
    qtbot.keyClicks(form.note, "Typed, and never entered")
    select(studio, page, paths[2])
    assert tuple(listed()[paths[1]].labels) == (
        "<b>Mine</b>",
        "Typed, and never entered",
        False,
        ("a", "b, c"),
        ("production",),
    )
    assert form.name.text() == "" and not any(listed()[paths[2]].labels)

    qtbot.keyClicks(form.aliases, "a/b\r")
    studio.settle()
    assert page.notice.text().startswith("Not saved") and form.aliases.text() == "a/b"
    form.aliases.clear()

    page.search.setText("tag=a lr>0.001")
    studio.settle()
    assert [row.cells[0] for row in page.table.rows] == ["<b>Mine</b>"]
    select(studio, page, paths[1])
    shown = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: shown.append(url.toLocalFile()))
    trigger(page.table, "Copy path")
    trigger(page.table, "Show in folder")
    assert [QApplication.clipboard().text()] == shown == [str(paths[1])]
    click(page.details.open)
    studio.settle()
    assert studio.window.tabs.current_title == "Checkpoints" and studio.session.model.checkpoint.iteration == 6


def test_sorting_and_the_best_go_over_more_than_the_shown_rows(studio, tmp_path, monkeypatch):
    monkeypatch.setattr(page_module, "MOST_ROWS", 2)
    paths = copy_grid("1.13", tmp_path / "grid")
    library.add(tmp_path)
    means = {path: rlmodel_studio.evaluate(path, episodes=1).mean for path in (paths[1], paths[3])}
    page = library_page(studio)
    page.table.sortByColumn(page.table.headers.index("Return"), Qt.SortOrder.AscendingOrder)
    studio.settle()
    assert [row.value.path for row in page.table.rows] == [str(paths[3]), str(paths[4])]
    click(studio.tab("Library").chores.best)
    studio.settle()
    assert page.table.selected.path == str(max(means, key=means.get))
    assert "1 episode of CartPole-v1" in page.details.facts.toPlainText()


def test_an_export_opens_and_leads_back_to_its_checkpoint(studio, tmp_path):
    checkpoint = case("ray2.61-ppo-torch-multi-agent").checkpoint
    rlmodel_studio.export(checkpoint, tmp_path / "export", "numpy")
    studio.drop(tmp_path / "export")
    page = studio.tab("Library").export_page
    assert (
        page.isVisible()
        and page.state.text().startswith("Verified")
        and '"format": "numpy"' in page.manifest.toPlainText()
    )
    page.policy.setCurrentIndex(1)
    page.policy.activated.emit(1)
    click(page.source)
    studio.settle()
    model = studio.session.model
    assert (model.checkpoint.path, model.stored.id) == (str(checkpoint), page.policy.currentText())
    assert [row.cells[0] for row in page.layers.rows] == [layer.name for layer in model.layers]


def test_pruning_removes_what_it_has_shown(studio, tmp_path, monkeypatch):
    paths = write_trial(tmp_path / "a", [1, 9, 2, 3, 4])
    library.add(tmp_path)
    page = library_page(studio)
    click(studio.tab("Library").chores.pruning)
    dialog = shown_dialog(studio.window, PruneDialog)
    dialog.last.setValue(2)
    assert not dialog.ok.isEnabled()
    studio.settle()
    assert [row.cells[1] for row in dialog.table.rows[0].children] == ["remove", "keep", "remove", "keep", "keep"]
    dialog.for_good.setChecked(True)
    for answer in (QMessageBox.StandardButton.No, QMessageBox.StandardButton.Yes):
        assert all(path.exists() for path in paths)
        monkeypatch.setattr(QMessageBox, "question", lambda *_, answer=answer: answer)
        click(dialog.ok)
        studio.settle()
    assert [path.exists() for path in paths] == [False, True, False, True, True] and len(page.table.rows) == 3
    assert dialog.status.text().startswith("Deleted 2 checkpoints") and not dialog.ok.isEnabled()


def test_the_open_model_is_labelled_and_reported_on(studio, qtbot, tmp_path, save_to):
    checkpoint = copy_grid("1.13", tmp_path / "grid")[0]
    studio.drop(checkpoint)
    studio.window.commands.label()
    studio.settle()
    qtbot.keyClicks(studio.tab("Library").page.details.labels.name, "From the window\r")
    studio.settle()
    studio.window.commands.report()
    dialog, file = shown_dialog(studio.window, ReportDialog), save_to("report.html")
    dialog.plays.setChecked(False)
    click(dialog.ok)
    studio.settle()
    assert "<h1>From the window</h1>" in file.read_text("utf-8")


def test_several_folders_stay_open_and_a_later_window_has_them(qtbot, tmp_path):
    first, second = copy_grid("1.13", tmp_path / "first"), write_trial(tmp_path / "second" / "a", [1, 2])

    def open_trials(window):
        return set(window.tabs.by_title["Checkpoints"].tree.trial_rows)

    with main_window(tmp_path) as window:
        studio = Studio(window, qtbot)
        for path in (tmp_path / "first", tmp_path / "second", first[1]):
            studio.drop(path)
        assert open_trials(window) == {str(path.parent) for path in first + second}
        window.close()
    assert list(listed()) == first + second
    with main_window(tmp_path) as window:
        window.session.reopen()
        Studio(window, qtbot).settle()
        assert open_trials(window) == {str(path.parent) for path in first + second}
        assert window.session.model.checkpoint.path.startswith(str(first[1])) and window.session.baseline is None
        window.session.close_folders(str(tmp_path / "first"))
        Studio(window, qtbot).settle()
        assert open_trials(window) == {str(second[0].parent)}


def test_a_later_window_has_the_answers_of_a_moved_model_but_no_consent(qtbot, tmp_path):
    [path] = write_trial(tmp_path / "here" / "a", [1])
    (file := tmp_path / "env.py").write_text("first = 1")
    with main_window(tmp_path) as window:
        studio, session = Studio(window, qtbot), window.session
        studio.drop(path)
        assert session.model.policy is None
        session.give_answers([(session.model, Answers(parse_space("Box(5,)"), parse_space("Discrete(3)")))])
        studio.settle()
        session.environments.keep(session.model.checkpoint, EnvForm(str(file)))
        session.environments.allow(EnvForm(str(file)).choice())
        store_code_file(session.model, str(file))
        window.close()
    shutil.move(tmp_path / "here", tmp_path / "there")
    file.write_text("second = 2")
    with main_window(tmp_path) as window:
        studio, session = Studio(window, qtbot), window.session
        studio.drop(tmp_path / "there" / "a" / path.name)
        form = session.environments.form_for(session.model.checkpoint)
        assert str(session.model.policy.action_space) == "Discrete(3)"
        assert form.env == str(file) and not session.environments.is_allowed(form.choice())
        session.remedy_wanted.emit(remedies.CODE, session.model)
        prompt = shown_dialog(window, CodeDialog)
        assert prompt.text.toPlainText() == "second = 2" and "has changed since it last ran" in prompt.status.text()
        assert not session.worker.unfinished


@pytest.mark.slow
def test_a_window_and_two_commands_write_at_once(studio, qtbot, tmp_path):
    paths = write_trial(tmp_path / "a", [1, 2, 3])
    library.label(paths[0], star=True)
    page = library_page(studio)
    select(studio, page, paths[0])
    # Each process runs the command twenty times, between indexing the folder.
    loop = """
from rlmodel_studio.cli.main import main
for number in range(20):
    assert main(["library", "label", {path!r}, "--tag", f"{name}{{number}}", "--alias", "contested"]) == 0
    assert main(["library", "add", {folder!r}]) == 0
"""
    processes = [
        start("library", "list", before=loop.format(path=str(path), name=name, folder=str(tmp_path)))
        for path, name in ((paths[0], "x"), (paths[1], "y"))
    ]
    typed = []
    while any(process.poll() is None for process in processes):
        typed.append(f"w{len(typed)}")
        page.details.labels.tags.end(False)
        qtbot.keyClicks(page.details.labels.tags, f", {typed[-1]}\r")
        studio.settle()
        assert not page.notice.text().startswith("Not saved")
    assert [process.communicate()[1].count("rlmodel-studio") + process.returncode for process in processes] == [0, 0]
    models = listed()
    assert set(models[paths[0]].tags) == {*typed, *(f"x{number}" for number in range(20))}
    assert set(models[paths[1]].tags) == {f"y{number}" for number in range(20)} and len(library.list("@contested")) == 1
    qtbot.waitUntil(lambda: {row.value for row in page.table.rows} == set(models.values()), timeout=20_000)
