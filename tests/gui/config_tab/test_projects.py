"""The Config tab on a project: other files, remedies as buttons, a folder, SARIF, and a run."""

import json

import pytest
from PySide6.QtWidgets import QStyle, QStyleOptionComboBox

from rlmodel_studio.gui.config_tab.folder_dialog import FolderDialog
from rlmodel_studio.gui.config_tab.run_dialog import RunDialog
from rlmodel_studio.gui.config_tab.tab import ConfigTab

TRAIN = "from ray import tune\nfrom base import CONFIG\ntune.run('PPO', config=CONFIG)\n"
BASE = "import sys\nCONFIG = {'env': 'CartPole-v1', 'lr': sum([1, -2]),\n    'gama': 0.9}\nopen('ran', 'w').close()\n"


@pytest.fixture
def tab(studio, qtbot, tmp_path):
    (tmp_path / "base.py").write_text(BASE)
    (tmp_path / "train.py").write_text(TRAIN)
    tab = studio.window.tabs.of_kind(ConfigTab)
    studio.window.tabs.turn_to("Config")
    editor = tab.editor
    tab.settle = lambda: qtbot.waitUntil(lambda: bool(editor.analysis and not editor.background.tasks), timeout=30_000)
    editor.open_file(tmp_path / "train.py")
    tab.settle()
    return tab


def press(remedies, text):
    next(button for button in remedies.buttons if button.text() == text).click()


def test_a_finding_in_another_file_is_not_marked_here_and_leads_there(tab):
    editor = tab.editor
    assert [list(row.cells) for row in editor.findings.table.rows] == [["error", "base.py:3", "gama"]]
    assert not editor.editor.findings and editor.findings.fix_button.isHidden()
    editor.findings.open_button.click()
    assert editor.source.path.name == "base.py" and editor.editor.line == 3


def test_the_algorithm_the_environment_and_strict_change_the_findings(tab):
    editor = tab.editor
    assert editor.network.table.rows[1].cells[4].number == 4 * 256
    editor.network.algorithm_choice.setCurrentText("DQN")
    editor.network.fields[0].setText("Pendulum-v1")
    editor.strict.click()
    tab.settle()
    assert sorted(finding.rule for finding in editor.analysis.findings) == ["network", "unchecked", "unknown"]
    assert "--" not in editor.findings.status.text()


def test_the_release_box_has_room_for_the_release_that_was_found(tab, tmp_path):
    (tmp_path / "requirements.txt").write_text("ray==1.13.0")
    tab.editor.open_file(tmp_path / "train.py")
    tab.settle()
    box, option = tab.editor.release, QStyleOptionComboBox()
    box.initStyleOption(option)
    field = QStyle.SubControl.SC_ComboBoxEditField
    room = box.style().subControlRect(QStyle.ComplexControl.CC_ComboBox, option, field, box).width()
    assert box.currentText() == "1.13.0 (automatic)" and room > box.fontMetrics().horizontalAdvance(box.currentText())


def test_a_folders_findings_open_their_files_and_are_saved_as_sarif(tab, qtbot, tmp_path, save_to):
    tab.editor.folder_chosen.emit(tmp_path)
    dialog = tab.findChild(FolderDialog)
    qtbot.waitUntil(dialog.save_button.isEnabled, timeout=30_000)
    assert [row.cells[1:3] for row in dialog.table.rows] == [("base.py", 3)]
    log = save_to("findings.sarif")
    dialog.save_button.click()
    assert [result["ruleId"] for result in json.loads(log.read_text())["runs"][0]["results"]] == ["unknown"]
    dialog.table.select(dialog.table.rows[0])
    dialog.table.activated.emit(dialog.table.currentIndex())
    assert tab.editor.source.path.name == "base.py"
    dialog.reject()


def test_a_file_that_has_changed_since_the_question_is_not_run(tab, qtbot, tmp_path):
    press(tab.editor.findings.remedies, "Run the script…")
    dialog = tab.findChild(RunDialog)
    assert "with your permissions" in dialog.status.text()
    (tmp_path / "train.py").write_text(TRAIN + "print()\n")
    dialog.ok.click()
    qtbot.waitUntil(lambda: "not as the editor shows it" in dialog.status.text(), timeout=30_000)
    assert not (tmp_path / "ran").exists()
    dialog.reject()


@pytest.mark.slow
def test_a_run_shows_the_live_findings(tab, qtbot, tmp_path):
    press(tab.editor.findings.remedies, "Run the script…")
    assert not (tmp_path / "ran").exists()
    tab.findChild(RunDialog).ok.click()
    qtbot.waitUntil(lambda: tab.editor.analysis.report.was_run, timeout=240_000)
    assert [(finding.key, finding.line) for finding in tab.editor.analysis.findings] == [("lr", 2), ("gama", 3)]
