"""The pane beside the table: the selected model's labels, and all else that the library knows of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFrame

from rlmodel_studio.gui.library_tab.facts_view import Fact, FactsView
from rlmodel_studio.gui.library_tab.label_form import LabelForm
from rlmodel_studio.gui.library_tab.model_table import RELATIONS, day
from rlmodel_studio.gui.widgets.basics import button, column, row
from rlmodel_studio.gui.widgets.space_words import written_space_words
from rlmodel_studio.gui.widgets.wording import counted, release_fact, short_path
from rlmodel_studio.workflows.library.browsing import short_title

if TYPE_CHECKING:
    from rlmodel_studio.catalog.records import AliasMove, Entry, PastEvaluation, Relative

_MOST_LISTED = 20


class Details(QFrame):
    def __init__(self, open_model: Callable[[], object], report: Callable[[], object]) -> None:
        super().__init__()
        self.setObjectName("card")
        self.labels, self.facts = LabelForm(), FactsView("What is known of the selected model")
        self.facts.setPlaceholderText("Select a model to label it.")
        self.open, self.report = button("Open", open_model, primary=True), button("Report…", report)
        column(self.labels, self.facts, row(None, self.report, self.open), on=self, margin=12, grow=self.facts)
        self.show_entry(None, [], False)

    def show_entry(self, entry: Entry | None, moves: Sequence[AliasMove], is_saving: bool) -> None:
        self.labels.show_entry(entry, is_saving)
        self.labels.setVisible(entry is not None)
        self.facts.show_sections(_sections(entry, moves) if entry else {})
        for each in (self.open, self.report):
            each.setEnabled(entry is not None and not entry.missing)


def _sections(entry: Entry, moves: Sequence[AliasMove]) -> dict[str, list[Fact]]:
    own_aliases = {move.alias for move in moves if move.id and move.id == entry.id}
    history = [move for move in reversed(moves) if move.alias in own_aliases]
    facts = entry.facts
    return {
        "Evaluations": [_evaluation(each) for each in entry.evaluations[:_MOST_LISTED]],
        "Lineage": [
            *(_relative("Made from", each) for each in entry.sources),
            *(_relative(RELATIONS[each.relation], each) for each in entry.derived[:_MOST_LISTED]),
        ],
        "History of its aliases": [_move(move, entry) for move in history[:_MOST_LISTED]],
        "The same weights": [Fact("Also at", short_path(path), path) for path in entry.duplicates[:_MOST_LISTED]],
        entry.kind.capitalize(): [
            Fact("Missing", "Nothing is at its path now. Its labels come back with it." if entry.missing else None),
            Fact(*release_fact(facts.library, facts.release_number, None)),
            Fact("Steps", entry.steps),
            Fact("Observations", written_space_words(facts.observation_space)),
            Fact("Actions", written_space_words(facts.action_space)),
            Fact("Path", short_path(entry.path)),
            Fact("Id", entry.id and entry.id[:16]),
        ],
    }


def _evaluation(each: PastEvaluation) -> Fact:
    text = f"{each.mean:.5g} ± {each.std:.3g} over {counted(each.episodes, 'episode')} of {each.setting}"
    return Fact(day(each.at), f"{text}, as an unproven rebuild" if each.unproven else text)


def _relative(name: str, each: Relative) -> Fact:
    remarks = ", ".join(filter(None, (each.detail, "missing" if each.missing else "")))
    text = short_title(each.path) if each.path else "a model that is gone"
    return Fact(name, f"{text} ({remarks})" if remarks else text, None if each.missing else each.path)


def _move(move: AliasMove, entry: Entry) -> Fact:
    if move.id is None:
        return Fact(day(move.at), f"@{move.alias} was taken off")
    target = "this model" if move.id == entry.id else short_title(move.path) if move.path else move.id[:16]
    return Fact(day(move.at), f"@{move.alias} went to {target}")
