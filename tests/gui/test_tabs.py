"""What the tabs show and do without the worker."""

import csv
import io
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from rlmodel_studio.gui.layers_tab.layout import lay_out
from rlmodel_studio.gui.widgets.plot import Plot
from rlmodel_studio.gui.widgets.rows import FormattedNumber, Row, as_csv
from rlmodel_studio.gui.widgets.table import RowTable
from tests.cases import CORPUS, case
from tests.gui.driving import click, click_in_scene, click_row, export_dialog

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
OLD_TRIAL = min(EXPERIMENTS.glob("ray1.13-ppo-grid/PPO*"))
DEFAULTS = case("ray0.8-ppo-tf-cartpole-defaults")


def lines_of(plot):
    return [item.getData()[1].tolist() for item in plot.item.items if type(item).__name__ == "PlotCurveItem"]


def saved_table(table, save_to):
    path = save_to("table.csv")
    table.save_csv()
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8"))))


def test_two_selected_checkpoints_are_compared(studio):
    studio.drop(OLD_TRIAL.parent)
    tab = studio.tab("Checkpoints")
    first, second = tab.tree.rows[0].children
    click_row(tab.tree, first)
    click_row(tab.tree, second, Qt.KeyboardModifier.ControlModifier)
    click(tab.compare)
    studio.settle()
    compare = studio.tab("Compare")
    assert compare.isVisible() and [row.cells for row in compare.settings.rows] == [
        [key, "0.005", "0.0002"] for key in ("evaluation_config/lr", "lr")
    ]
    assert [row.cells[2] for row in compare.tensors.rows] == ["changed"] * 12


def test_a_layer_is_selected_in_the_tree_the_graph_and_the_weights_at_once(studio):
    studio.drop(DEFAULTS.checkpoint)
    layers = studio.show("Layers")
    assert sum(row.cells[3] for row in layers.tree.rows) == 134_915
    click_in_scene(layers.graph, layers.graph.center_of("fc_value_2"))
    (selected,) = layers.tree.selected_rows()
    share = FormattedNumber("48.8%", 65_792 / 134_915)
    assert selected.cells == [
        "fc_value_2",
        "Dense · tanh",
        "(None, 256)",
        65_792,
        share,
        65_536,
        "fc_value_1",
        "fcnet_hiddens",
    ]
    click_row(layers.tree, layers.tree.find_row(lambda name: name == "fc_out"))
    assert layers.graph.selected == "fc_out"

    weights = studio.show("Weights")
    assert weights.table.selected_rows()[0].value.name == "default_policy/fc_out/kernel"
    click_row(weights.table, weights.table.find_row(lambda weight: weight.name.endswith("fc_1/bias")))
    assert (layers.graph.selected, layers.tree.selected_rows()[0].value) == ("fc_1", "fc_1")


def test_layers_are_searched_copied_and_saved(studio, save_to):
    studio.drop(DEFAULTS.checkpoint)
    layers = studio.show("Layers")
    QTest.keyClicks(layers.search, "value parameters>1000")
    assert [row.value for row in layers.tree.rows if layers.tree.is_shown(row)] == ["fc_value_1", "fc_value_2"]
    layers.copy_text()
    assert "Total parameters: 134,915" in QApplication.clipboard().text()
    layers.copy_markdown()
    assert "| fc_out | Dense | (None, 2) | 514 | 0.4% | 512 | fc_2 |" in QApplication.clipboard().text()

    svg = save_to("graph.svg")
    layers.graph.save()
    assert "fc_value_2" in "".join(ElementTree.parse(svg).getroot().itertext())
    png = save_to("graph.png")
    layers.graph.save()
    with Image.open(png) as picture:
        painted = {color for _, color in picture.getcolors(2**24)}
    assert {(0x2F, 0x6F, 0xDE), (0xC9, 0x66, 0x1A)} <= painted  # The policy's and the value's branch.


def test_the_graph_layout_puts_layers_below_their_inputs_and_apart():
    rng = np.random.default_rng(0)
    for _ in range(30):
        inputs = {str(n): [str(i) for i in rng.integers(n, size=rng.integers(3))] if n else [] for n in range(25)}
        places = lay_out(inputs, dict.fromkeys(inputs, 100)).places
        assert all(places[source][1] < places[name][1] for name in inputs for source in inputs[name])
        assert all(
            a == b or places[a][1] != places[b][1] or abs(places[a][0] - places[b][0]) > 100
            for a in inputs
            for b in inputs
        )


@pytest.mark.parametrize(
    ("name", "order"), [("ray1.13-ppo-tf-vision", (3, 2, 0, 1)), ("ray2.61-ppo-torch-cnn", (0, 1, 2, 3))]
)
def test_weights_show_numpys_numbers_as_table_histogram_heat_map_and_tiles(studio, save_to, name, order):
    studio.drop(case(name).checkpoint)
    tab = studio.show("Weights")
    tensor = tab.table.selected_rows()[0].value.tensor
    values = tensor.astype(np.float64)
    first = saved_table(tab.table, save_to)[0]
    assert [float(first[key]) for key in ("Mean", "Std", "Max")] == pytest.approx(
        [values.mean(), values.std(), values.max()]
    )
    tab.views.histogram.bins.setValue(7)
    click(tab.views.histogram.log_scale)
    studio.settle()
    np.testing.assert_array_equal(tab.views.histogram.histogram.counts, np.histogram(values, 7)[0])

    tab.views.setCurrentIndex(1)
    studio.settle()
    assert tab.views.heat_map.describe(1.5, 1.5) == f"[1, 0, 0, 1] = {tensor[1, 0, 0, 1]:.6g}"
    tab.views.setCurrentIndex(2)
    studio.settle()
    assert (
        tab.views.tiles.describe(1.5, 0.5)
        == f"filter 0, channel 0, row 0, column 1 = {tensor.transpose(order)[0, 0, 0, 1]:.6g}"
    )
    picture = save_to("tiles.png")
    tab.views.tiles.save()
    with Image.open(picture) as saved:
        assert len(saved.getcolors(2**24)) > 30


def test_a_trials_weights_are_followed_over_time(studio):
    studio.drop(OLD_TRIAL / "checkpoint_000006")
    tab = studio.show("Weights")
    tab.views.setCurrentIndex(3)
    assert len(lines_of(tab.views.history.ridges)) == 3
    assert lines_of(tab.views.history.norm)[0][1] == pytest.approx(
        np.linalg.norm(tab.table.selected_rows()[0].value.tensor)
    )
    assert "layers that never changed" in tab.health.toPlainText()


def test_the_export_dialog_asks_for_missing_spaces(studio):
    lstm = case("ray0.8-ppo-tf-lstm")
    studio.drop(lstm.checkpoint)
    dialog = export_dialog(studio.window)
    questions = dialog.form.questions
    assert questions.isVisible() and not dialog.ok.isEnabled()
    assert (questions.observations.text(), questions.actions_space.text()) == ("", "")
    assert f"({lstm.episode['obs'].shape[1]},)" in questions.observation_readings.text()
    guess = lstm.about_policy["observation_space"]
    questions.actions_space.setText(lstm.about_policy["action_space"])
    for text, complaint in (("Box(", "Box("), ("Box(-1, 1, (99,))", "do not fit")):
        questions.observations.setText(text)
        click(questions.confirm)
        studio.settle()
        assert complaint in questions.cause.text() and not dialog.ok.isEnabled()
    questions.observations.setText(guess)
    click(questions.confirm)
    studio.settle()
    assert dialog.ok.isEnabled() and not questions.isVisible()
    assert "LSTM" in [layer.type for layer in studio.session.model.layers]


def test_the_export_dialog_makes_no_choice_for_the_user(studio, tmp_path):
    # Without its config, nothing says which activation this network has.
    studio.drop(shutil.copy(OLD_TRIAL / "checkpoint_000003" / "checkpoint-3", tmp_path))
    dialog = export_dialog(studio.window)
    (choice,) = dialog.form.questions.choices
    assert choice.isVisible() and choice.currentIndex() == -1 and not dialog.ok.isEnabled()
    QTest.keyClick(choice, Qt.Key.Key_Down)
    studio.settle()
    assert dialog.ok.isEnabled() and studio.session.model.answers.assume == {"activation": "tanh"}
    click(dialog.form.forget)
    studio.settle()
    assert dialog.form.questions.choices[0].currentIndex() == -1 and not dialog.ok.isEnabled()


def test_the_export_dialog_takes_a_config_and_an_environment(studio, tmp_path):
    found = case("ray0.8-ppo-tf-cartpole-defaults")
    studio.drop(shutil.copytree(found.checkpoint / "checkpoint_1", tmp_path / "alone" / "checkpoint_1"))
    dialog = export_dialog(studio.window)
    questions = dialog.form.questions
    questions.env.setText("CartPole-v1")
    click(questions.confirm)
    studio.settle()
    assert "tanh?" in studio.session.model.policy.summary() and not dialog.ok.isEnabled()
    assert questions.config.isVisible()
    questions.give_config(str(found.checkpoint / "params.json"))
    studio.settle()
    assert dialog.ok.isEnabled() and studio.session.model.policy.parameters == found.about_policy["parameters"]
    click(dialog.form.forget)
    studio.settle()
    assert questions.env.isVisible() and not dialog.ok.isEnabled()


def test_the_export_dialog_takes_the_order_of_a_dicts_keys(studio):
    studio.drop(CORPUS.parent / "faults" / "action-ray2.61-ppo-torch-env-returns-ordered-dict" / "checkpoint")
    field = export_dialog(studio.window).form.questions.free_answers["dict-order"]
    QTest.keyClicks(field, "position,goal")
    field.editingFinished.emit()
    studio.settle()
    assert studio.session.model.policy.blueprint.steps[0].order == (("position",), ("goal",))


def test_csv_keeps_every_digit_and_no_formula():
    cells = ["=1+1", "a,b", -0.1234567891, FormattedNumber("2 kB", 2048), float("nan")]
    assert as_csv([cells]) == '\'=1+1,"a,b",-0.1234567891,2048,\r\n'


def test_a_long_line_keeps_its_spikes_and_shows_every_point_when_zoomed(qtbot):
    plot, values = Plot("Test"), np.random.default_rng(0).normal(size=20_000)
    qtbot.addWidget(plot)
    plot.add_line(np.arange(len(values)), values, "red")
    (shown,) = lines_of(plot)
    assert len(shown) < 700 and (min(shown), max(shown), shown[-1]) == (values.min(), values.max(), values[-1])
    plot.item.setXRange(5000, 5100)
    assert set(values[5000:5101]) <= set(lines_of(plot)[0])


def test_a_large_tree_gives_way_to_the_next_at_once_and_is_deleted_later(qtbot):
    table = RowTable("Test", ["Name"], is_tree=True)
    table.setSelectionMode(RowTable.SelectionMode.ExtendedSelection)
    qtbot.addWidget(table)
    table.set_rows([large := Row(["large"], children=[Row([str(n)]) for n in range(350)]), Row(["small"])])
    table.expand_row(large)
    table.set_rows(rows := [Row(["b"]), Row(["a"])])
    table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
    table.selectAll()
    assert table.selected_rows() == rows[::-1]
    qtbot.waitUntil(lambda: table.model().rowCount() == 2)
    assert [table.model().index(place, 0).data() for place in range(2)] == ["a", "b"]
    assert table.selected_rows() == rows[::-1]


def test_no_number_is_cut_however_far_down_it_stands(studio):
    table = RowTable("Test", ["Name", "N"], is_tree=True)
    table.set_rows([*(Row(["a", n]) for n in range(300)), Row(["a longer name", 123_456_789], color="red")])
    table.scrollToBottom()
    assert all(table.columnWidth(column) >= table.sizeHintForColumn(column) > 60 for column in (0, 1))
