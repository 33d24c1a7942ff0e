"""What a designer would check: size, focus, contrast, names and wording."""

import pytest
from PySide6.QtCore import QSize, Qt, QUrl
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QCheckBox, QSlider, QWidget

from rlmodel_studio.bundled import manual_folder, resource
from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui import theme
from rlmodel_studio.gui.manual import ManualDialog
from rlmodel_studio.gui.widgets.plot import Plot
from rlmodel_studio.gui.widgets.space_words import space_lines
from rlmodel_studio.jobs.messages import Done, Failed
from rlmodel_studio.spaces.text import parse_space
from rlmodel_studio.workflows.shared_ray import Submitted
from tests.cases import CORPUS
from tests.gui.driving import export_dialog, trigger
from tests.rllib.experiments.logs import NEW, unpack_diagnosed

SAMPLE = resource("samples", "cartpole")
OLD = CORPUS / "ray0.8-ppo-tf-cartpole-defaults" / "checkpoint"


@pytest.fixture
def dark():
    theme.apply_theme("Dark")
    yield
    theme.apply_theme("Light")


@pytest.mark.parametrize("last", [SAMPLE, CORPUS / "ray0.8-ppo-tf-custom-keras" / "checkpoint"])
def test_the_window_fits_a_small_screen_with_the_jobs_open(studio, last):
    studio.drop(OLD, last)
    studio.window.jobs.show()
    for title in studio.window.tabs.by_title:
        studio.show(title)
    needed = studio.window.minimumSizeHint()
    assert needed.boundedTo(QSize(1280, 680)) == needed


@pytest.mark.slow
def test_every_tab_stop_shows_that_it_has_the_focus(studio, qtbot):
    studio.drop(OLD, SAMPLE)
    window, unmarked, count = studio.window, [], 0
    window.activateWindow()
    qtbot.waitUntil(window.isActiveWindow)
    for title in window.tabs.by_title:
        studio.show(title)
        qtbot.waitUntil(lambda: not studio.tab("Config").editor.background.tasks)
        for stop in window.findChildren(QWidget):
            if stop.isVisible() and stop.isEnabled() and stop.focusPolicy() & Qt.FocusPolicy.TabFocus:
                if stop.focusProxy():
                    continue
                window.setFocus()
                before = stop.grab().toImage()
                stop.setFocus(Qt.FocusReason.TabFocusReason)
                count += 1
                if stop.grab().toImage() == before:
                    unmarked.append((title, type(stop).__name__, stop.accessibleName()))
    assert count > 50 and not unmarked


@pytest.mark.parametrize("make", [QCheckBox, lambda: QSlider(Qt.Orientation.Horizontal)])
def test_an_unchecked_box_and_a_slider_stand_out_in_the_dark(qtbot, dark, make):
    qtbot.addWidget(widget := make())
    image = widget.grab().toImage()
    lightest = max(image.pixelColor(x, y).lightness() for x in range(image.width()) for y in range(image.height()))
    assert lightest > QApplication.palette().window().color().lightness() + 80


def test_an_axis_that_counts_has_no_fractions_and_nothing_below_zero(qtbot):
    qtbot.addWidget(plot := Plot("Iterations"))
    plot.count_along_x()
    for low, high, wanted in ((-5, 3.2, {0, 1, 2, 3}), (0.8, 2.1, {1, 2})):
        levels = plot.item.getAxis("bottom").tickValues(low, high, 900)
        assert {round(tick, 6) for _, ticks in levels for tick in ticks} == wanted


def test_a_tensor_has_the_same_name_and_shape_in_compare_as_in_weights(studio):
    studio.drop(OLD, SAMPLE)
    in_weights = {(row.cells[0], row.cells[1].text) for row in studio.show("Weights").table.rows if not row.is_dim}
    in_compare = {(row.cells[0], row.cells[1].rpartition(" ")[2]) for row in studio.show("Compare").tensors.rows}
    assert in_weights and in_weights <= in_compare


def test_the_overview_gives_the_return_the_hyperparameters_and_plain_spaces(studio):
    [trial] = (CORPUS.parent / "experiments" / "ray1.13-ppo-grid").glob("*00000*")
    studio.drop(trial / "checkpoint_000009")
    text = studio.tab("Checkpoints").overview.facts.toPlainText()
    assert "64.892 in training" in text and "lr = 0.005" in text and "one of 2 choices" in text and "Box(" not in text


@pytest.mark.parametrize(
    ("space", "lines"),
    [
        ("Box(-1, 1, (3,), float32)", ["3 numbers from -1 to 1"]),
        ("Box(0, 255, (84, 84, 4), uint8)", ["84×84×4 uint8 numbers from 0 to 255"]),
        ("Box(-inf, inf, (1,), float32)", ["1 number, unbounded"]),
        ("Tuple(Discrete(3), MultiBinary(2))", ["0: one of 3 choices", "1: 2 bits"]),
    ],
)
def test_a_space_in_words(space, lines):
    assert space_lines(parse_space(space)) == lines


def test_a_typed_environment_stays_with_its_experiment(studio):
    studio.drop(SAMPLE)
    field = studio.show("Play").controls.env
    QTest.keyClicks(field, "Acrobot-v1")
    studio.drop(OLD)
    assert studio.show("Play") and field.text() == ""


def test_a_message_leads_with_a_name_and_has_no_backticks(studio):
    path = "/data/team/experiments/2026/ray_results/PPO_run/checkpoint_000003"
    studio.session.failed.emit(StudioError(path, "it names no `env`", "Set it."))
    assert studio.window.banner.message.text() == "…/PPO_run/checkpoint_000003: it names no “env”. Set it."
    assert path in studio.window.banner.message.toolTip()


def test_jobs_counts_a_failure_as_one_and_stays_closed_once_closed(studio):
    jobs, announce = studio.window.jobs, studio.session.worker.announce
    announce(Submitted(1, "First"))
    announce(Failed(1, StudioError("First", "it broke", "Try again.")))
    assert jobs.isVisible() and jobs.count.text() == "1 failed"
    jobs.close()
    announce(Submitted(2, "Second"))
    announce(Done(2, None))
    assert not jobs.isVisible() and jobs.count.text() == "1 done"


def test_find_in_the_config_goes_from_match_to_match_and_wraps(studio, tmp_path):
    (tmp_path / "a.yaml").write_text("lr: 1\ngamma: 2\nactor_LR: 3\n")
    studio.drop(tmp_path / "a.yaml")
    editor = studio.tab("Config").editor
    editor.editor.go_to(1)
    editor.find_button.click()
    QTest.keyClicks(editor.find_bar.field, "lr")
    lines = [editor.editor.line]
    for _ in range(2):
        QTest.keyClick(editor.find_bar.field, Qt.Key.Key_Return)
        lines.append(editor.editor.line)
    assert lines == [1, 3, 1] and editor.find_bar.count.text() == "2 matches"
    QTest.keyClicks(editor.find_bar.field, "x")
    assert editor.find_bar.count.text() == "Not found"


def test_help_has_the_whole_manual_with_working_links_and_a_search(studio):
    trigger(studio.window, "&Manual")
    manual = studio.window.findChild(ManualDialog)
    assert manual.pages.count() == len(list(manual_folder().glob("*.md")))
    manual.follow(QUrl("upgrade.md#what-is-refused"))
    assert "What is refused" in manual.page.toPlainText() and manual.page.verticalScrollBar().value() > 0
    manual.search.setText("--min-return")
    assert manual.page.textCursor().selectedText() == "--min-return"


def test_a_checkpoint_is_called_after_its_trial_everywhere(studio):
    checkpoint = min(NEW.glob("*00001*/checkpoint_000001"))
    title = "ray2.61-ppo-grid #1 lr=0.003 · checkpoint_000001"
    studio.drop(checkpoint)
    assert studio.window.windowTitle().startswith(title)
    assert studio.window.header.name.text().endswith("#1 lr=0.003 · checkpoint_000001")
    assert export_dialog(studio.window).windowTitle() == f"Export {title}"


@pytest.mark.slow
def test_dead_units_are_found_unasked_and_an_unplayed_policy_is_never_green(studio, tmp_path):
    studio.drop(unpack_diagnosed(tmp_path)["ray2.61/dead-units"] / "checkpoint_000005")
    health = studio.show("Weights").health
    assert "dead-units" in [finding.kind for finding in health.findings]
    studio.drop(OLD)
    studio.show("Weights")
    assert "Nothing wrong" not in health.toPlainText() and "drawn from its space" in health.toPlainText()


def test_a_filter_that_leaves_no_row_says_so(studio):
    studio.drop(SAMPLE)
    table = studio.show("Weights").table
    pictures = []
    for query in ("nothing>1", "no such tensor"):
        table.filter(query)
        pictures.append(table.viewport().grab().toImage())
    assert pictures[0] != pictures[1]  # Two blank tables would look the same.
