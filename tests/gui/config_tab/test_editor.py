import shutil
from pathlib import Path

import pytest
import yaml
from PySide6.QtCore import Qt
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QMessageBox

import rlmodel_studio
from rlmodel_studio.gui.config_tab.config_editor import ConfigEditor
from tests.rllib.configs.checking import SAMPLES

Button = QMessageBox.StandardButton
CHECKPOINT = Path(__file__).parents[2] / "corpus" / "ray2.61-ppo-torch-cnn" / "checkpoint"


@pytest.fixture
def tab(qtbot):
    tab = ConfigEditor()
    qtbot.addWidget(tab)
    tab.resize(1200, 700)
    tab.show()
    tab.settle = lambda: qtbot.waitUntil(
        lambda: not tab.background.tasks and bool(tab.analysis) and tab.analysis.source.text == tab.editor.text(),
        timeout=30_000,
    )
    yield tab
    tab.background.close()


@pytest.fixture
def answer(monkeypatch):
    asked = []

    def with_button(button):
        monkeypatch.setattr(QMessageBox, "warning", lambda *arguments: asked.append(arguments[2]) or button)
        return asked

    return with_button


def opened(tab, folder, name, ray="2.9"):
    path = Path(shutil.copy(SAMPLES / name, folder))
    tab.release.setCurrentText(ray)
    tab.open_file(path)
    tab.settle()
    return path


def type_at_end(qtbot, tab, text):
    tab.editor.moveCursor(QTextCursor.MoveOperation.End)
    qtbot.keyClicks(tab.editor, text)


def test_a_fix_is_one_click_updates_the_network_and_is_one_undo(tab, qtbot, tmp_path):
    path = opened(tab, tmp_path, "memory_task.yaml")
    for field, text in zip(tab.network.fields[1:], ("Box(-1, 1, (2,))", "Discrete(2)"), strict=True):
        qtbot.keyClicks(field, text)
    qtbot.waitUntil(lambda: bool(tab.network.total.text()))
    assert [row.cells[1] for row in tab.findings.table.rows] == [12, 13]
    qtbot.mouseClick(tab.findings.fix_button, Qt.MouseButton.LeftButton)
    tab.settle()
    assert not tab.findings.table.rows and "(None, 96)" in [row.cells[2] for row in tab.network.table.rows]
    tab.editor.undo()
    assert tab.editor.text() == path.read_text() and not tab.is_modified


def test_fixes_and_silencing_land_right_after_wide_characters(tab, qtbot, tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text("# 😀😀\u00a0\nenv: CartPole-v1\ngama: 0.9\nlr: -1\n", "utf-16", newline="\r\n")
    tab.open_file(path)
    for button in (tab.findings.fix_button, tab.findings.silence_button):
        tab.settle()
        qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
    assert tab.save()
    text = "# 😀😀\u00a0\r\nenv: CartPole-v1\r\ngamma: 0.9\r\nlr: -1  # rlmodel-studio: ignore[range]\r\n"
    assert path.read_bytes() == text.encode("utf-16")


def test_findings_follow_typing_and_completion_gives_the_default(tab, qtbot, tmp_path):
    opened(tab, tmp_path, "valley_impala.yaml", "0.8")
    type_at_end(qtbot, tab, "        gam")
    qtbot.keyClick(tab.editor.completer.popup(), Qt.Key.Key_Return)
    assert tab.editor.text().endswith("        gamma: 0.99")
    qtbot.keyClicks(tab.editor, "7")
    tab.settle()
    assert [(finding.key, finding.line) for finding in tab.analysis.findings] == [("gamma", 15)]
    qtbot.keyClicks(tab.editor, ": [")
    tab.settle()
    assert [(finding.key, finding.line) for finding in tab.analysis.findings] == [("syntax", 15)]
    assert tab.network.table.rows


def test_effective_values_mark_what_differs_and_can_be_searched(tab, qtbot, tmp_path):
    opened(tab, tmp_path, "lake_dqn.py")
    tab.side.setCurrentWidget(tab.values)
    changed = {row.cells[0]: list(row.cells[1:]) for row in tab.values.table.rows if row.color}
    assert changed.keys() == {"env", "env_config", "gamma", "lr", "train_batch_size"}
    assert changed["gamma"] == ["0.9", "0.99"]
    qtbot.keyClicks(tab.values.search, "lstm_cell")
    assert [row.cells[0] for row in tab.values.table.rows if tab.values.table.is_shown(row)] == ["model"]


def test_a_change_on_disk_is_loaded_or_else_asked_about(tab, qtbot, tmp_path, answer):
    path = opened(tab, tmp_path, "lake_dqn.py")
    path.write_text("# theirs\n")
    qtbot.waitUntil(lambda: tab.editor.text() == "# theirs\n")
    type_at_end(qtbot, tab, "# mine")
    path.write_text("# theirs again\n")
    qtbot.waitUntil(tab.banner.isVisible)
    asked = answer(Button.Cancel)
    assert not tab.save() and "changed on disk" in asked[0] and path.read_text() == "# theirs again\n"
    answer(Button.Save)
    assert tab.save() and path.read_text() == "# theirs\n# mine"


def test_unsaved_work_is_never_replaced_without_a_question(tab, qtbot, tmp_path, answer):
    path = opened(tab, tmp_path, "lake_dqn.py")
    assert tab.confirm_close()
    type_at_end(qtbot, tab, "# mine")
    answer(Button.Cancel)
    tab.show_checkpoint(rlmodel_studio.open(CHECKPOINT).saved, "default_policy")
    tab.open_file(SAMPLES / "hill_climb.py")
    tab.new_config()
    tab.settle()
    assert not tab.confirm_close() and tab.editor.text().endswith("# mine")
    answer(Button.Save)
    assert tab.confirm_close() and path.read_text().endswith("# mine")


def test_a_checkpoints_config_is_saved_as_yaml_or_as_a_script(tab, save_to):
    checkpoint = rlmodel_studio.open(CHECKPOINT)
    tab.show_checkpoint(checkpoint.saved, "default_policy")
    tab.settle()
    assert tab.network.total.text() == f"{checkpoint.policy().parameters:,} parameters"
    as_yaml = save_to("a.yaml")
    assert tab.save_as() and yaml.safe_load(as_yaml.read_text())["ppo"]["run"] == "PPO"
    as_script = save_to("a.py")
    assert tab.save_as() and "conv_filters" in as_script.read_text() and not tab.is_modified
    assert rlmodel_studio.check(as_script) == []


def test_new_starts_from_a_clean_template_for_the_chosen_release(tab):
    tab.release.setCurrentText("1.13")
    tab.new_config("DQN")
    tab.settle()
    assert 'tune.run("DQN"' in tab.editor.text() and not tab.analysis.findings and tab.network.table.rows
