"""Opening things in the window, good and bad."""

import pickle
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QGuiApplication
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractScrollArea,
    QAbstractSlider,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QHeaderView,
    QLineEdit,
    QWidget,
)

from rlmodel_studio.bundled import resource
from rlmodel_studio.gui import theme
from rlmodel_studio.gui.crash import CrashReporter
from rlmodel_studio.gui.tab import REGISTERED, Tab, register
from tests.cases import ALL, case
from tests.gui.driving import click, drop, trigger
from tests.gui.fixtures import Studio, main_window

SAMPLE = resource("samples", "cartpole")
EXPERIMENT = Path(__file__).parents[1] / "experiments" / "ray2.61-ppo-grid"


def test_the_empty_window_offers_the_sample(studio):
    window = studio.window
    assert studio.tab("Checkpoints").welcome.isVisible() and not window.header.export_button.isEnabled()
    click(studio.tab("Checkpoints").welcome.buttons[1])
    studio.settle()
    assert not studio.tab("Checkpoints").welcome.isVisible() and window.header.export_button.isEnabled()
    overview = studio.tab("Checkpoints").overview
    assert overview.title.text() == "PPO on CartPole-v1" and overview.state.text().startswith("Ready to export")
    assert all(fact in overview.facts.toPlainText() for fact in ("2.61.0", "2,531", "one of 2 choices"))


def test_any_file_of_a_checkpoint_opens_it_even_dropped_on_a_text_field(studio):
    studio.drop(SAMPLE)
    search = studio.show("Layers").search
    studio.drop(case("ray2.9-ppo-torch-cartpole-trained").checkpoint / "rllib_checkpoint.json", onto=search)
    assert (studio.session.model.checkpoint.release, search.text()) == ("2.9.3", "")


def test_the_last_of_two_quick_drops_wins(studio):
    drop(studio.window, case("ray1.13-ppo-tf-vision").checkpoint)
    studio.drop(SAMPLE)
    assert studio.session.model.checkpoint.path == str(SAMPLE)


def truncated(folder):
    copy = shutil.copytree(SAMPLE, folder / "cut")
    weights = copy / "learner_group/learner/rl_module/default_policy/module_state.pkl"
    weights.write_bytes(weights.read_bytes()[:3000])
    return copy, "module_state.pkl: the file is damaged or incomplete"


def empty(folder):
    return folder, "this folder is empty"


def another_kind(folder):
    (folder / "<b>cat.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(100))
    return folder / "<b>cat.png", "<b>cat.png: this is another kind of file"


@pytest.mark.parametrize("make", [truncated, empty, another_kind])
def test_bad_input_gets_one_message_and_the_window_lives_on(studio, tmp_path, make):
    studio.drop(SAMPLE)
    errors, banner, opened = [], studio.window.banner, studio.session.model
    studio.session.failed.connect(errors.append)
    path, cause = make(tmp_path)
    studio.drop(path)
    assert len(errors) == 1 and errors[0].next_step
    assert banner.isVisible() and cause in banner.message.text()
    assert banner.message.textFormat() == Qt.TextFormat.PlainText
    assert studio.session.model is opened
    studio.drop(case("ray2.20-ppo-torch-cartpole").checkpoint)
    assert not banner.isVisible() and studio.session.model.checkpoint.release == "2.20.0"


def test_a_pickle_that_would_run_a_command_does_not(studio, tmp_path):
    class Command:
        def __reduce__(self):
            return subprocess.call, ([sys.executable, "-c", f"open({str(tmp_path / 'ran')!r}, 'w')"],)

    copy = shutil.copytree(SAMPLE, tmp_path / "checkpoint")
    (copy / "algorithm_state.pkl").write_bytes(pickle.dumps({"training_iteration": 77, "extra": Command()}))
    studio.drop(copy)
    assert studio.session.model.checkpoint.iteration == 77
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "names", [[str(found) for found in ALL[start::40]] for start in (0, 7)], ids=["some", "others"]
)
def test_every_tab_shows_checkpoints_of_many_kinds(studio, names):
    window = studio.window
    for found in (found for found in ALL if str(found) in names):
        studio.drop(found.checkpoint)
        studio.session.choose_policy(found.policy_id)
        for title in window.tabs.by_title:
            studio.show(title)
        assert len(window.tabs.by_title["Layers"].tree.rows) == len(studio.session.model.layers) > 0, found
        assert {row.value.name for row in window.tabs.by_title["Weights"].table.rows} == set(found.stored().tensors), (
            found
        )


def test_a_checkpoint_that_is_not_recognised_still_shows_its_tensors(studio):
    studio.drop(case("ray0.8-ppo-tf-custom-keras").checkpoint)
    assert "custom model" in studio.tab("Checkpoints").overview.state.text()
    assert studio.show("Layers").tree.rows
    assert studio.show("Weights").views.histogram.histogram.counts.sum() > 0
    assert "your code" in studio.show("Play").pages.advice.text()


def test_layout_theme_and_recent_files_are_remembered(qtbot, tmp_path):
    with main_window(tmp_path) as window:
        drop(window, SAMPLE)
        qtbot.waitUntil(lambda: window.session.model is not None)
        window.tabs.turn_to("Layers")
        window.findChild(QWidget, "layers").setSizes([300, 900])
        share = window.tabs.by_title["Layers"].graph.width() / window.width()
        window.commands.choose_theme("Dark")
        assert window.close()
    theme.apply_theme("Light")
    with main_window(tmp_path) as window:
        assert theme.colors() == theme.DARK
        recent = next(action.menu() for action in window.findChildren(QAction) if action.text() == "Open &recent")
        recent.aboutToShow.emit()
        recent.actions()[0].trigger()
        qtbot.waitUntil(lambda: window.session.model is not None)
        window.tabs.turn_to("Layers")
        assert window.tabs.by_title["Layers"].graph.width() / window.width() == pytest.approx(share, abs=0.02)


def test_the_theme_follows_the_system(studio, monkeypatch):
    hints = QGuiApplication.styleHints()
    for scheme, colors in ((Qt.ColorScheme.Dark, theme.DARK), (Qt.ColorScheme.Light, theme.LIGHT)):
        monkeypatch.setattr(type(hints), "colorScheme", lambda _, scheme=scheme: scheme)
        hints.colorSchemeChanged.emit(scheme)
        assert theme.colors() == colors
        assert studio.tab("Weights").views.histogram.view.backgroundBrush().color().name() == colors.base


def test_every_control_has_a_name_and_is_reached_by_the_tab_key_from_the_top_down(studio):
    window = studio.window
    studio.drop(case("ray1.13-ppo-tf-vision").checkpoint)
    kinds = QAbstractButton | QAbstractScrollArea | QAbstractSlider | QAbstractSpinBox | QComboBox | QLineEdit
    for title in ("Checkpoints", "Layers", "Weights", "Play", "Compare"):
        tab = studio.show(title)
        chain, widget = [], window.nextInFocusChain()
        while widget is not window:
            is_stop = widget.focusPolicy() & Qt.FocusPolicy.TabFocus and not widget.focusProxy()
            if is_stop and widget.isVisible() and tab.isAncestorOf(widget) and not isinstance(widget, QHeaderView):
                chain.append(widget)
            widget = widget.nextInFocusChain()
        controls = [each for each in chain if isinstance(each, kinds)]
        assert controls or tab is window.tabs.by_title["Play"]
        assert [each for each in controls if not (each.accessibleName() or getattr(each, "text", str)())] == []
        places = [(each.accessibleName(), each.mapTo(window, each.rect().center())) for each in controls]
        for (before, a), (after, b) in pairwise(places):
            assert b.y() > a.y() + 5 or b.x() > a.x(), f"{after} is neither below {before} nor to its right"


def test_an_unforeseen_error_is_logged_and_can_be_copied(studio, qtbot, tmp_path):
    reporter = CrashReporter(studio.window, tmp_path / "logs" / "errors.log")
    reporter.handle(KeyError, KeyError("lost"), None)
    qtbot.waitUntil(reporter.dialog.isVisible)
    click(next(each for each in reporter.dialog.findChildren(QAbstractButton) if each.text() == "Copy report"))
    assert "KeyError: 'lost'" in QApplication.clipboard().text()
    assert "KeyError: 'lost'" in (tmp_path / "logs" / "errors.log").read_text()


LAUNCH = """
import sys
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from rlmodel_studio.gui import app, worker
from rlmodel_studio.gui.widgets.plot import Plot

worker.Worker.warm_up = lambda _: None
application = QApplication([])
window = app.launch(app.WindowSettings(sys.argv[1]))
print({"ray", "tensorflow", "torch", "pyarrow", "pyqtgraph"} & set(sys.modules))
window.commands.open([sys.argv[2]])
while QTest.qWait(20) or window.session.background.tasks or not window.session.model:
    pass
print(len(window.findChildren(sys.modules["pyqtgraph"].PlotWidget)) == len(window.findChildren(Plot)))
print(len(window.tabs.by_title["Checkpoints"].curves.charts["return"].drawing.lines))
"""


@pytest.mark.slow
def test_the_window_shows_with_no_heavy_library_and_gets_its_plots_afterwards(tmp_path):
    command = [sys.executable, "-c", LAUNCH, tmp_path / "settings.ini", EXPERIMENT]
    assert subprocess.check_output(command, text=True).split() == ["set()", "True", "2"]


def test_an_address_with_a_secret_is_not_remembered(studio):
    for address in ("s3://KEY:hush@runs/a", "s3://KEY:hush/hush@runs/a", "gs://anonymous@runs/a"):
        studio.session.settings.add_recent(address)
    assert studio.session.settings.recent() == ["gs://anonymous@runs/a"]


def test_settings_of_format_1_are_read_and_kept_beside_new_ones(qtbot, tmp_path):
    file = tmp_path / "settings.ini"
    file.write_text("[v1]\ntheme=Dark\nrecent=/runs/a, /runs/b\nexport\\format=onnx\n")
    with main_window(tmp_path) as window:
        settings = window.session.settings
        assert (settings.theme, settings.text("export/format")) == ("Dark", "onnx")
        settings.add_recent("/runs/c")
        qtbot.waitUntil(lambda: "recent=/runs/c, /runs/a, /runs/b\n" in file.read_text())
    assert "theme=Dark\n" in file.read_text()


def test_a_registered_tab_gets_its_place_its_menu_entry_and_the_open_model(qtbot, tmp_path):
    @register("Release", position=15)
    class ReleaseTab(Tab):
        def refresh(self):
            self.setToolTip(self.session.model.checkpoint.release)

    try:
        with main_window(tmp_path) as window:
            Studio(window, qtbot).drop(SAMPLE)
            trigger(window, "Release")
            assert window.tabs.currentIndex() == 1 and window.tabs.currentWidget().toolTip() == "2.61.0"
    finally:
        REGISTERED.pop()
