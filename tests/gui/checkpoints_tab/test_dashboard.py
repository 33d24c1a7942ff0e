"""The charts, the table and the diagnosis of an experiment. Expected numbers are read from Tune's progress.csv."""

import csv
import io
import json
import shutil
import statistics
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, QPointF, Qt, QUrl
from PySide6.QtTest import QTest

from rlmodel_studio.gui.checkpoints_tab.charts.scales import Scale
from rlmodel_studio.gui.checkpoints_tab.columns import ColumnsDialog
from rlmodel_studio.gui.checkpoints_tab.remembered import RememberedChoices
from rlmodel_studio.gui.settings import WindowSettings
from tests.gui.driving import LEFT, click, click_row, shown_dialog
from tests.properties import examples
from tests.rllib.experiments.logs import NEW, OLD, logged, write_sweep, write_trial

OLD_TRIAL, NEW_TRIAL = min(OLD.glob("PPO*")), min(NEW.glob("PPO*"))
OLD_LEARNER = "info/learner/default_policy/learner_stats"
OF_PPO = ["return", "length", "entropy", "kl", "policy_loss", "value_loss", "explained_variance"]


def lines_of(tab, metric="return"):
    drawing = tab.curves.charts[metric].drawing
    return [line.curve.ys.tolist() for line in drawing.lines.values()] if drawing else []


def values(trial, metric):
    return list(logged(trial, metric).values())


def legend_of(tab):
    items = map(tab.curves.legend.topLevelItem, range(tab.curves.legend.topLevelItemCount()))
    return [(item.text(0), item.text(1)) for item in items]


def column_of(tab, header):
    return [row.cells[tab.tree.headers.index(header)] for row in tab.tree.trial_rows.values()]


def opened(studio, *paths):
    studio.drop(*paths)
    return studio.tab("Checkpoints")


def choose(box, text):
    box.setCurrentIndex(box.findText(text))
    box.activated.emit(box.currentIndex())


def run_action(menu, text):
    next(action for action in menu.actions() if action.text().startswith(text)).trigger()


def test_two_releases_share_their_charts_and_the_best_checkpoint_opens(studio):
    tab, old, new = opened(studio, OLD.parent), sorted(OLD.glob("PPO*")), sorted(NEW.glob("PPO*"))
    assert list(tab.curves.charts) == OF_PPO
    for metric, in_old, in_new in (
        ("return", "episode_reward_mean", "env_runners/episode_return_mean"),
        ("entropy", f"{OLD_LEARNER}/entropy", "learners/default_policy/entropy"),
        ("kl", f"{OLD_LEARNER}/kl", "learners/default_policy/mean_kl_loss"),
    ):
        expected = [values(trial, in_old) for trial in old] + [values(trial, in_new) for trial in new]
        # progress.csv has fewer digits of a float32.
        assert [pytest.approx(each, rel=1e-6) for each in expected] == lines_of(tab, metric)
    assert column_of(tab, "Name") == ["#0 lr=0.005", "#1 lr=0.0002", "#0 lr=0.0003", "#1 lr=0.003"]
    assert column_of(tab, "Status") == ["done"] * 4 and column_of(tab, "lr") == [0.005, 0.0002, 0.0003, 0.003]
    assert Path(studio.session.model.checkpoint.path).parent == OLD_TRIAL / "checkpoint_000009"
    assert [item.text(0) for item in tab.curves.legend.selectedItems()] == ["ray1.13-ppo-grid #0 lr=0.005"]
    assert tab.minimumSizeHint().width() <= 1180 and tab.minimumSizeHint().height() <= 520


@pytest.mark.slow
def test_a_point_on_a_curve_leads_to_its_checkpoint_its_weights_and_the_change_around_it(studio):
    tab, second = opened(studio, OLD), max(OLD.glob("PPO*"))
    chart = tab.curves.charts["return"]
    place = chart.place_of(7, logged(second, "episode_reward_mean")[7]).toPoint()
    QTest.mouseClick(chart, LEFT, pos=place)
    studio.settle()
    assert Path(studio.session.model.checkpoint.path).parent == second / "checkpoint_000006"
    assert [row.cells[0] for row in tab.tree.selected_rows()] == ["checkpoint_000006"]

    run_action(tab.curves.menu_at(chart, place), "Compare the checkpoints")
    studio.settle()
    assert (studio.session.baseline.checkpoint.iteration, studio.session.model.checkpoint.iteration) == (6, 9)
    assert studio.window.tabs.current_title == "Compare"
    for text, title in (("See its weights", "Weights"), ("Watch it play", "Play")):
        studio.show("Checkpoints")
        run_action(tab.curves.menu_at(chart, chart.place_of(2, 20).toPoint()), text)
        studio.settle()
        assert (studio.window.tabs.current_title, studio.session.model.checkpoint.iteration) == (title, 3)


def test_the_charts_share_a_cursor_and_a_range_and_take_a_log_scale_and_smoothing(studio, save_to):
    tab = opened(studio, OLD)
    chart, returns = tab.curves.charts["return"], logged(OLD_TRIAL, "episode_reward_mean")
    chart.pointed.emit(chart.spot_at(chart.place_of(4.2, returns[4])))
    assert legend_of(tab)[0] == ("#0 lr=0.005", f"{returns[4]:.4g}")
    assert "at iteration 4. A click opens checkpoint_000003" in tab.curves.readout.text()

    QTest.mousePress(chart, LEFT, pos=chart.place_of(3, returns[3]).toPoint())
    QTest.mouseRelease(chart, LEFT, pos=chart.place_of(6, returns[3]).toPoint())
    studio.settle()
    for each in tab.curves.charts.values():
        assert (each.drawing.x.low, each.drawing.x.high) == pytest.approx((3, 6), abs=0.1)
    click(tab.curves.show_all)
    tab.curves.smoothing.setValue(60)
    run_action(tab.curves.menu_at(chart, QPoint(80, 80)), "Log scale")
    studio.settle()
    assert lines_of(tab)[0] == pytest.approx(pandas.Series(returns).ewm(alpha=0.4).mean().tolist())
    low, middle, high = (chart.place_of(1, value).y() for value in (20, 40, 80))
    assert (chart.drawing.x.low, chart.drawing.x.high) == (1, 9) and low - middle == pytest.approx(middle - high)

    table = save_to("return.csv")
    run_action(tab.curves.menu_at(chart, QPoint(80, 80)), "Save numbers")
    assert [float(row["return"]) for row in csv.DictReader(io.StringIO(table.read_text()))][:9] == list(
        returns.values()
    )
    picture = save_to("return.svg")
    run_action(tab.curves.menu_at(chart, QPoint(80, 80)), "Save picture")
    assert "#1 lr=0.0002" in "".join(ElementTree.parse(picture).getroot().itertext())


def test_a_searched_metric_is_pinned_for_good_and_the_box_keeps_no_text(studio):
    tab, metric = opened(studio, OLD_TRIAL), "timers/learn_time_ms"
    box = tab.curves.metric_box
    QTest.keyClicks(box, "entrpy")
    QTest.keyClick(box, Qt.Key.Key_Return)
    assert box.text() == "" and "The closest are: " in tab.curves.readout.text()
    QTest.keyClicks(box, "learn_time")
    QTest.keyClick(box, Qt.Key.Key_Return)
    studio.settle()
    assert box.text() == "" and lines_of(tab, metric) == [values(OLD_TRIAL, metric)]
    tab.best.menu().actions()[1].trigger()
    studio.settle()
    assert studio.session.model.checkpoint.iteration == min((3, 6, 9), key=logged(OLD_TRIAL, metric).get)

    tab.curves.charts["length"].removed.emit()
    assert list(tab.curves.charts) == [name for name in [*OF_PPO, metric] if name != "length"]
    assert RememberedChoices(studio.session.settings, "charts/pinned").switched_on() == [metric]


@pytest.mark.parametrize("stored", ["[", "[1]", '{"a": 1, "b": true}'])
def test_stored_choices_that_are_damaged_are_passed_over(tmp_path, stored):
    settings = WindowSettings(tmp_path / "window.ini")
    settings.set("charts/pinned", stored)
    assert RememberedChoices(settings, "charts/pinned").switched_on() == ["b"] * ("true" in stored)


def test_each_policy_has_its_charts(studio, tmp_path):
    learners = {"red": {"entropy": 0.5}, "<b>blue": {"entropy": 0.25}, "__all_modules__": {"total_loss": 1.0}}
    write_trial(tmp_path / "a", [{"env_runners": {"episode_return_mean": 1.0}, "learners": learners}] * 2)
    tab = opened(studio, tmp_path)
    assert list(tab.curves.charts) == ["return", "entropy@<b>blue", "entropy@red"]
    choose(tab.curves.policy, "red")
    studio.settle()
    assert list(tab.curves.charts) == ["return", "entropy@red"] and lines_of(tab, "entropy@red") == [[0.5, 0.5]]


def test_a_filter_takes_any_setting_or_metric_and_says_when_it_names_none(studio):
    tab = opened(studio, OLD)
    last_entropy = values(OLD_TRIAL, f"{OLD_LEARNER}/entropy")[-1]
    for query, count, note in (
        ("lr > 1e-3", 1, ""),
        ("lr>", 2, ""),
        ("bd6d7_00001", 1, ""),
        ("num_sgd_iter=6 status=done", 2, ""),
        (f"entropy<{last_entropy + 1e-6}", 1, ""),
        ("cur_lr>0.001", 1, ""),
        ("num_sgd_iter=7", 0, "No trial matches"),
        ("retrun>50", 2, "Perhaps you mean: return"),
    ):
        tab.filter.setText(query)
        studio.settle()
        assert (len(tab.tree.shown_trials()), len(lines_of(tab))) == (count, count), query
        assert tab.filter_note.isVisible() == bool(note) and note in tab.filter_note.text(), query


def test_columns_are_chosen(studio):
    tab = opened(studio, OLD)
    click(tab.choose_columns)
    dialog = shown_dialog(studio.window, ColumnsDialog)
    for name, state in (("episodes_total", Qt.CheckState.Checked), ("Steps", Qt.CheckState.Unchecked)):
        (item,) = dialog.list.findItems(name, Qt.MatchFlag.MatchExactly)
        item.setCheckState(state)
    studio.settle()
    trials = sorted(OLD.glob("PPO*"))
    assert column_of(tab, "episodes_total") == [values(trial, "episodes_total")[-1] for trial in trials]
    assert column_of(tab, "Best") == [max(values(trial, "episode_reward_mean")) for trial in trials]
    first = tab.tree.trial_rows[str(OLD_TRIAL)].children[0]
    assert first.cells[tab.tree.headers.index("episodes_total")] == logged(OLD_TRIAL, "episodes_total")[3]
    assert tab.tree.isColumnHidden(tab.tree.headers.index("Steps"))


@pytest.mark.slow
def test_a_running_experiment_updates_by_itself(studio, qtbot, tmp_path):
    trial = shutil.copytree(OLD_TRIAL, tmp_path / "run" / "a", ignore=shutil.ignore_patterns("checkpoint_000009"))
    (trial / "result.json").write_bytes((OLD_TRIAL / "result.json").read_bytes()[:-200])
    tab = opened(studio, trial.parent)
    assert [len(line) for line in lines_of(tab)] == [8] and column_of(tab, "Status") == ["stopped"]

    shutil.copytree(OLD_TRIAL, trial, dirs_exist_ok=True)
    shutil.rmtree(trial / "checkpoint_000003")
    shutil.copytree(max(OLD.glob("PPO*")), tmp_path / "run" / "b")
    qtbot.waitUntil(lambda: [len(line) for line in lines_of(tab)] == [9, 9], timeout=30_000)
    assert [row.cells[0] for row in tab.tree.trial_rows[str(trial)].children] == [
        "checkpoint_000006",
        "checkpoint_000009",
    ]
    assert column_of(tab, "Name") == ["a lr=0.005", "b lr=0.0002"] and column_of(tab, "Status") == ["done"] * 2
    assert [row.cells[0] for row in tab.tree.selected_rows()] == ["checkpoint_000006"]


def test_a_sweep_shows_the_best_rate_over_its_seeds_in_every_view(studio, tmp_path):
    finals = write_sweep(tmp_path)
    tab, means = opened(studio, tmp_path), {lr: statistics.mean(each) for lr, each in finals.items()}
    ranked = sorted(means, key=means.get, reverse=True)
    assert legend_of(tab) == [(f"lr={lr}", f"{means[lr]:.4g}") for lr in ranked]
    line = tab.curves.charts["return"].drawing.lines[f"lr={ranked[0]}"].curve
    assert (line.band[0][-1], line.band[1][-1]) == (min(finals[ranked[0]]), max(finals[ranked[0]]))

    tab.views.turn_to("Groups")
    assert [row.cells[1:4] for row in tab.views.groups.table.rows] == [
        [3, pytest.approx(means[lr]), pytest.approx(statistics.stdev(finals[lr]))] for lr in ranked
    ]
    tab.views.turn_to("Scatter")
    plot = tab.views.scatter.plot
    xs, ys = plot.places()
    QTest.mouseClick(plot, LEFT, pos=QPointF(xs[ys.argmin()], ys.min()).toPoint())
    (selected,) = tab.tree.selected_rows()
    assert selected.cells[tab.tree.headers.index("Return")] == max(max(each) for each in finals.values())

    tab.views.turn_to("Parallel")
    plot = tab.views.parallel.plot
    assert [each.title for each in plot.dimensions] == ["lr", "seed", "Return, last"]
    xs, ys = plot.places()
    QTest.mousePress(plot, LEFT, pos=QPoint(int(xs[0]), int(ys[0, 0]) + 9))
    QTest.mouseMove(plot, QPoint(int(xs[0]), int(ys[0, 0]) - 9))
    QTest.mouseRelease(plot, LEFT, pos=QPoint(int(xs[0]), int(ys[0, 0]) - 9))
    assert plot.picked().tolist() == [True] * 3 + [False] * 6
    for title in tab.views.by_title:
        tab.views.turn_to(title)
        assert not tab.grab().isNull()


def test_the_legend_holds_fifty_curves_and_leads_to_each(studio, tmp_path):
    for number in range(50):
        write_trial(tmp_path / f"PPO_x_abcde_{number:05}_{number}", [{"episode_reward_mean": number}] * 2, lr=number)
    tab = opened(studio, tmp_path)
    legend = tab.curves.legend
    assert len(lines_of(tab)) == 50 and len({row.color for row in tab.tree.trial_rows.values()}) == 50
    assert legend_of(tab) == [(f"#{number} lr={number}", str(number)) for number in range(50)]
    legend.itemClicked.emit(legend.topLevelItem(49), 0)
    assert [row.cells[0] for row in tab.tree.selected_rows()] == ["#49 lr=49"]
    assert legend.viewport().rect().contains(legend.visualItemRect(legend.selectedItems()[0]).center())


def test_a_failed_trial_shows_its_error_as_text_and_leads_to_its_last_good_checkpoint(studio, tmp_path):
    trial = shutil.copytree(OLD_TRIAL, tmp_path / "run" / "a")
    rows = [json.loads(line) | {"done": False} for line in (trial / "result.json").read_text().splitlines()]
    rows[6]["info"]["learner"]["default_policy"]["learner_stats"]["vf_loss"] = float("nan")
    (trial / "result.json").write_text("".join(f"{json.dumps(row)}\n" for row in rows) + "a note of mine\n")
    (trial / "error.txt").write_text("ValueError: <img src=x> is no action\n")
    tab = opened(studio, trial.parent)
    click_row(tab.tree, tab.tree.trial_rows[str(trial)])
    text = tab.diagnosis.toPlainText()
    assert column_of(tab, "Status") == ["failed"] and column_of(tab, "Findings") == ["Crashed, NaN or infinity"]
    assert "<img src=x> is no action" in text and "1 line of result.json" in text and "✓" not in text
    tab.diagnosis.anchorClicked.emit(QUrl("open/1"))
    studio.settle()
    assert studio.session.model.checkpoint.iteration == 6


def test_a_spike_survives_the_thinning_of_a_long_curve(studio, tmp_path):
    returns = np.random.default_rng(0).normal(size=5000)
    returns[[1234, 4998]] = 50, -50
    write_trial(tmp_path / "a", [{"episode_reward_mean": value} for value in returns])
    chart = opened(studio, tmp_path).curves.charts["return"]
    (line,) = chart.drawing.lines.values()
    heights = [chart.drawing.y.value(point.y()) for point in line.points]
    assert len(heights) < 2500 and (min(heights), max(heights)) == pytest.approx((-50, 50))


def test_an_axis_of_iterations_has_only_whole_ticks_from_zero():
    assert [text for _, text in Scale(-4.5, 2.2, 0, 900, is_count=True).ticks(40)] == ["0", "1", "2"]


@examples(200)
@given(st.lists(st.floats(-1e150, 1e150), min_size=2, max_size=2).map(sorted), st.booleans(), st.integers(30, 2000))
def test_every_tick_says_the_value_at_its_place(ends, is_log, length):
    scale = Scale.around(*ends, 0, length, is_log and ends[0] > 1e-300)
    for place, text in scale.ticks(30):
        for suffix, power in zip("kMGT", (3, 6, 9, 12), strict=True):
            text = text.replace(suffix, f"e{power}")
        assert scale.pixels(float(text)) == pytest.approx(place, abs=1) and -1 <= place <= length + 1
