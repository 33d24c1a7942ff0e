"""An agent of Stable-Baselines3 in the window."""

import shutil

import numpy as np
from PySide6.QtWidgets import QFileDialog, QPushButton

import rlmodel_studio
from rlmodel_studio.gui.answers.dialog import AnswersDialog
from rlmodel_studio.gui.transfer.mapping_dialog import MappingDialog
from tests.cases import case as rllib_case
from tests.gui.driving import click, shown_dialog
from tests.gui.test_remedies import shown_text
from tests.sb3.cases import RUN, case
from tests.sb3.test_as_source import MOVED


def visible_buttons(widget, text):
    return [each for each in widget.findChildren(QPushButton) if each.isVisible() and each.text() == text]


def test_a_run_is_never_taken_for_rays(studio):
    studio.drop(RUN)
    assert "Stable-Baselines3 2.9" in shown_text(studio.window)
    assert "Ray" not in shown_text(studio.window)
    studio.show("Config")
    assert studio.tab("Config").editor.source is None
    assert "This is an agent of Stable-Baselines3" in shown_text(studio.window)


def test_a_missing_normalizer_is_picked_from_the_disk(studio, tmp_path, monkeypatch):
    found = case("sb2.9-ppo-box-normalized")
    studio.drop(shutil.copy(found.agent, tmp_path))
    [answer] = visible_buttons(studio.window, "Answer this…")
    click(answer)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(found.folder / "statistics.pkl"), ""))
    [browse] = visible_buttons(shown_dialog(studio.window, AnswersDialog), "Browse…")
    click(browse)
    studio.settle()
    assert "statistics.pkl" in studio.session.model.runnable().assumptions[0]


def test_an_import_asks_for_the_normalizer_and_then_gives_predicts_answers(studio, tmp_path):
    found = MOVED
    studio.drop(rllib_case("ray2.2-ppo-torch-filter").checkpoint)
    studio.window.commands.import_weights()
    dialog = shown_dialog(studio.window, MappingDialog)
    assert not dialog.normalizer.isVisible()
    dialog.file.set(shutil.copy(found.agent, tmp_path))
    studio.settle()
    assert dialog.normalizer.isVisible() and not dialog.ok.isEnabled()
    dialog.normalizer.set(str(found.folder / "statistics.pkl"))
    dialog.out.set(str(tmp_path / "out"))
    studio.settle()
    click(dialog.ok)
    studio.settle()
    agent = rlmodel_studio.open(tmp_path / "out").policy().agent()
    np.testing.assert_allclose([agent.act(obs) for obs in found.episode["obs"]], found.episode["action"], atol=1e-4)
