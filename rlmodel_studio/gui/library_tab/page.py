"""The library's page: the search, the models that it finds, and the selected one."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.library_tab.details import Details
from rlmodel_studio.gui.library_tab.model_table import ModelTable, entry_row
from rlmodel_studio.gui.pacing.background import Task
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import add_action, column, combo, label, panel, row, search_box, splitter
from rlmodel_studio.gui.widgets.notices import ContentOrNotice, Notice
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.wording import counted, short_path
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.workflows.library import browsing, labelling
from rlmodel_studio.workflows.library.browsing import Entry, Listing

if TYPE_CHECKING:
    from rlmodel_studio.catalog.records import Relative

T = TypeVar("T")
MOST_ROWS = 200  # More would stall the window. Sorting and searching still go over all.
_WATCH_MS = 3000
_LISTING, _WATCHING = "library listing", "library watch"  # The tasks' keys.
_ALL_FOLDERS = "All folders"
_EMPTY = (
    "Your library is empty",
    "Add a folder such as ray_results, or open one. It is indexed where it is, and nothing is written into it.",
)


class LibraryPage(QWidget):
    """It follows the catalogue and the folders while it is visible."""

    open_wanted = Signal(str)  # An address.
    report_wanted = Signal(str, str)  # An address, and its title.

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._numbers = session, count()
        self.listing = Listing([], [], [], [], [])
        self._mark: object = None  # Of the library when it was last looked at.
        self._wanted_path: str | None = None  # To select once it is listed.
        self._fault = ""
        self._saves = 0  # That have not ended.
        hint = "Search: any text, or algorithm=PPO return>200 tag=baseline lr<0.001"
        self.search = search_box("Search the library", hint, lambda _: self.reload())
        self.folder = combo("Folder of the library", [_ALL_FOLDERS], self.reload)
        self.folder.setFixedWidth(190)
        self.toolbar = row(self.search, self.folder, grow=self.search)
        self.table, self.notice, self.count = ModelTable(), Notice(), label(tone="muted")
        self.details = Details(self._open_selected, self._report_on_selected)
        self.content = ContentOrNotice(
            splitter("library", (panel(self.table, self.count), 11), (self.details, 4)), *_EMPTY
        )
        column(self.toolbar, self.notice, self.content, on=self, grow=self.content)
        add_action(self.table, "Open", self._open_selected)
        add_action(self.table, "Forget its answers", self._forget_answers)
        self.table.chosen.connect(self._show_selected)
        self.table.activated.connect(self._open_selected)
        self.table.header().sortIndicatorChanged.connect(self._sort_all)
        self.details.labels.edited.connect(self._save)
        self.details.facts.followed.connect(self.go_to)
        self._watch = QTimer(self, interval=_WATCH_MS)
        self._watch.timeout.connect(self._look_for_changes)

    @property
    def chosen_folder(self) -> str | None:
        path: str | None = self.folder.currentData()
        return path

    def showEvent(self, event: QShowEvent) -> None:
        self._watch.start()
        self.reload()

    def hideEvent(self, event: QHideEvent) -> None:
        self._watch.stop()
        self.details.labels.commit()

    def reload(self) -> None:
        query, folder, order, wanted = self.search.text(), self.chosen_folder, self.table.order, self._wanted_path

        def read(task: Task) -> tuple[Listing, list[Row]]:
            found = browsing.listing(query, folder, task.progress)
            models = browsing.ordered(found.models, *order) if order else browsing.foremost_first(found.models)
            shown = models[:MOST_ROWS] + [each for each in models[MOST_ROWS:] if each.path == wanted]
            return found, [entry_row(entry) for entry in shown]

        self._session.background.run(_LISTING, "Reading the library", read, self._show_listing, self._show_fault)

    def go_to(self, path: str) -> None:
        """Selects the model at a path. A run, or anything else that is not one, is opened."""
        if found := self.table.find_row(lambda value: isinstance(value, Entry) and value.path == path):
            self.table.select(found)
            self._show_selected()
        elif any(entry.path == path for entry in self.listing.models):
            self._wanted_path = path
            self.reload()
        else:
            self._with_address(path, self.open_wanted.emit)

    def bring_in(self, checkpoint: Checkpoint) -> None:
        """Has the library know a checkpoint, and selects it."""

        def select(path: str) -> None:
            self._wanted_path = path
            self.folder.setCurrentIndex(0)
            self.search.clear()

        self.change("Hashing its weights", lambda _: labelling.enter(checkpoint), select)

    def change(self, message: str, work: Callable[[Task], T], done: Callable[[T], object]) -> None:
        """Does something to the library in the background, and then lists it again."""

        def finish(result: T) -> None:
            done(result)
            self.reload()

        self.notice.show_text("")
        self._session.background.run(f"library {next(self._numbers)}", message, work, finish, self.notice.show_error)

    def say(self, texts: list[str], warnings: list[str]) -> None:
        if texts or warnings:
            self.notice.show_text(" ".join([*texts, *warnings[:3]]), "warning" if warnings else "good")

    def _show_listing(self, found: tuple[Listing, list[Row]]) -> None:
        self.listing, rows = found
        if self.notice.text() == self._fault:
            self.notice.show_text("")
        self.say([], self.listing.warnings)
        if self._show_folders():
            self.reload()
            return
        is_unchanged = {row.value for row in rows} == {row.value for row in self.table.rows}
        if self._wanted_path or not is_unchanged:
            self.table.show_rows(rows, self._wanted_path)
        self._wanted_path, total = None, len(self.listing.models)
        more = (
            f", of which the first {len(rows):,} are shown. Search or sort for the others" if total > len(rows) else ""
        )
        self.count.setText(counted(total, "model") + more)
        if total or self.listing.folders or self.search.text():
            self.content.show_content()
        else:
            self.content.show_notice(*_EMPTY)
        self._show_selected()

    def _show_fault(self, error: StudioError) -> None:
        """Says why the library cannot be read, until it can be again."""
        self.notice.show_error(error)
        self._fault, self._mark = self.notice.text(), None

    def _show_folders(self) -> bool:
        """Lists the folders. Returns whether the chosen one is gone."""
        chosen = self.chosen_folder
        entries = [(_ALL_FOLDERS, None)] + [
            (f"{browsing.short_title(each.path)}{' (missing)' if each.is_missing else ''}", each.path)
            for each in self.listing.folders
        ]
        if entries != [(self.folder.itemText(at), self.folder.itemData(at)) for at in range(self.folder.count())]:
            self.folder.clear()
            for text, path in entries:
                self.folder.addItem(text, path)
            self.folder.setCurrentIndex(max(self.folder.findData(chosen), 0))
        return chosen != self.chosen_folder

    def _sort_all(self) -> None:
        if len(self.listing.models) > MOST_ROWS:
            self.reload()

    def _look_for_changes(self) -> None:
        def compare(version: browsing.Version) -> None:
            self.say([], version.warnings)
            if version.mark != self._mark:
                self._mark = version.mark
                self.reload()

        background = self._session.background
        if not any(key.startswith("library") for key in background.tasks):
            background.run(_WATCHING, "", lambda task: browsing.version(task.progress), compare, self._show_fault)

    def _show_selected(self) -> None:
        selected = self.table.selected
        entry = selected if isinstance(selected, Entry | None) else self._entry_of(selected)
        self.details.show_entry(entry, self.listing.alias_history, self._saves > 0)
        self.details.open.setEnabled(selected is not None and not selected.missing)

    def _entry_of(self, relative: Relative) -> Entry | None:
        return next((each for each in (*self.listing.nested, *self.listing.models) if each.path == relative.path), None)

    def _open_selected(self) -> None:
        if (selected := self.table.selected) and not selected.missing:
            self._with_address(selected.path, self.open_wanted.emit)

    def _report_on_selected(self) -> None:
        if selected := self.table.selected:
            title = (isinstance(selected, Entry) and selected.name) or short_path(selected.path)
            self._with_address(selected.path, lambda address: self.report_wanted.emit(address, title))

    def _with_address(self, path: str, use: Callable[[str], object]) -> None:
        self._session.background.run("library address", "", lambda _: browsing.address_of(path), use)

    def _forget_answers(self) -> None:
        if isinstance(selected := self.table.selected, Entry):
            self._session.loader.forget()
            self._save(selected, labelling.Changes(forget_answers=True))

    def _save(self, entry: Entry, changes: labelling.Changes) -> None:
        def done(relabelled: labelling.Relabelled) -> None:
            self._saves -= 1
            self.notice.show_text("")
            self.say(relabelled.notes, relabelled.warnings)
            self.reload()

        def fail(error: StudioError) -> None:
            self._saves -= 1
            self.details.labels.mark_unsaved(entry)
            self.notice.show_text(f"Not saved. {error.message_in('window')}", "bad")

        self._saves += 1
        saving = self._session.settings.in_turn(labelling.label_entry, entry, changes)
        self._session.background.run(f"library {next(self._numbers)}", "Saving", lambda _: saving.result(), done, fail)
