"""The window offers a rebuild where a model's code is lost, and never shows it as verified."""

from dataclasses import replace

from rlmodel_studio.exports.job import build_export, export_output, write_exports
from rlmodel_studio.exports.options import ExportOptions
from rlmodel_studio.gui.answers.dialog import AnswersDialog
from rlmodel_studio.gui.export_dialog.result import Exported, ResultPage
from rlmodel_studio.policy.refusals import CodeNeeded
from rlmodel_studio.workflows.export import Selection
from rlmodel_studio.workflows.loading import load_model
from rlmodel_studio.workflows.opening import open_checkpoint
from tests.gui.driving import click, shown_dialog
from tests.rllib.loading.lost_code import custom

KERAS = custom("keras-mlp")


def open_offer(studio):
    state = studio.tab("Checkpoints").overview.state
    click(next(each for each in state.remedies.buttons if each.text() == "Rebuild without code…"))
    return shown_dialog(studio.window, AnswersDialog)


def type_activation(studio, dialog, text):
    field = dialog.questions.free_answers["activation"]
    field.setText(text)
    field.editingFinished.emit()
    studio.settle()


def test_a_rebuild_is_chosen_from_the_overview_and_exports_as_unproven(studio, qtbot, tmp_path):
    studio.drop(KERAS.checkpoint)
    dialog = open_offer(studio)
    [models] = dialog.questions.choices
    assert models.currentIndex() < 0
    models.activated.emit(0)
    studio.settle()
    type_activation(studio, dialog, "rleu")
    assert dialog.isVisible() and "rleu" in dialog.questions.cause.text()
    type_activation(studio, dialog, "relu,elu")
    assert studio.tab("Checkpoints").overview.state.text().startswith("Unproven")

    policy, page = studio.session.model.runnable(), ResultPage()
    qtbot.addWidget(page)
    output = export_output(tmp_path / "out", False, policy.source)
    reports = write_exports({None: build_export(policy, ExportOptions("numpy"))}, output)
    page.show_outcomes({output.folder: Exported.of(Selection([policy]), reports)})
    assert "unproven" in page.headline.text() and "verified" not in page.headline.text()


def test_the_code_comes_before_the_spaces_and_the_spaces_before_the_offer(studio):
    studio.drop(KERAS.checkpoint)
    saved, stored = open_checkpoint(KERAS.checkpoint), KERAS.stored()
    bare = replace(stored, observation_space=None, action_space=None, model_space=None)
    studio.session.model = load_model(replace(saved, policies={stored.id: bare}), stored.id)
    studio.session.changed.emit()
    studio.settle()
    assert isinstance(studio.session.model.obstacle, CodeNeeded)
    questions = open_offer(studio).questions
    for observations, offered in (("Box(-2, 2, (4,))", 0), ("Box(-2, 2, (5,))", 1)):
        questions.observations.setText(observations)
        questions.actions_space.setText("Discrete(3)")
        click(questions.confirm)
        studio.settle()
        assert questions.isVisible() and len(questions.choices) == offered
