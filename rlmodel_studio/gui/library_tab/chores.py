"""The buttons above the library, and what they do."""

import os

from PySide6.QtWidgets import QFileDialog, QInputDialog

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.library_tab.page import LibraryPage
from rlmodel_studio.gui.library_tab.prune_dialog import PruneDialog
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import button, menu_button
from rlmodel_studio.gui.widgets.saving import ask_path
from rlmodel_studio.gui.widgets.wording import counted, short_path
from rlmodel_studio.workflows.cataloguing.best import best_evaluated
from rlmodel_studio.workflows.library import folders, sharing_labels


class Chores:
    """What is done to the library as a whole, or to the folder that is chosen in it."""

    def __init__(self, page: LibraryPage, session: Session) -> None:
        self._page, self._session = page, session
        self.adding = button("Add folder…", self._ask_folder)
        self.best = button("Best by evaluation", self._select_best)
        self.best.setToolTip("Select the listed model with the highest evaluated return")
        self.pruning = button("Prune…", self._prune)
        more = {
            "Add a bucket or an archive…": self._ask_address,
            "Read all folders again": self._rescan,
            "Open this folder": self._open_folder,
            "Report on this folder…": self._report_on_folder,
            "Forget this folder": self._forget_folder,
            "Forget what is missing": lambda: self._forget([], missing=True),
            "Export labels…": self._export_labels,
            "Import labels…": self._import_labels,
        }
        self.more = menu_button("More", "open", more)
        self.more.menu().aboutToShow.connect(self._enable_entries)
        for each in (self.adding, self.best, self.pruning, self.more):
            page.toolbar.addWidget(each)

    def add(self, address: str) -> None:
        def done(added: folders.Added) -> None:
            counts = [f"{short_path(path)} holds {counted(count, 'model')}." for path, count in added.counts.items()]
            self._page.say(counts, added.warnings)

        self._page.change("Indexing", lambda task: folders.add_folders([address], progress=task.progress), done)

    def _enable_entries(self) -> None:
        for action in self.more.menu().actions():
            action.setEnabled("this folder" not in action.text() or self._page.chosen_folder is not None)

    def _ask_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self._page, "Add a folder to the library"):
            self.add(path)

    def _ask_address(self) -> None:
        prompt = "An s3:// or gs:// address, or the path of an archive:".ljust(100)  # The spaces make the field wide.
        address, is_accepted = QInputDialog.getText(self._page, "Add to the library", prompt)
        if is_accepted and address.strip():
            self.add(address.strip())

    def _rescan(self) -> None:
        self._page.change(
            "Indexing", lambda task: folders.rescan(task.progress), lambda texts: self._page.say([], texts)
        )

    def _folder_address(self) -> str:
        return next(each.address for each in self._page.listing.folders if each.path == self._page.chosen_folder)

    def _open_folder(self) -> None:
        self._page.open_wanted.emit(self._folder_address())

    def _report_on_folder(self) -> None:
        self._page.report_wanted.emit(self._folder_address(), short_path(self._page.chosen_folder or ""))

    def _forget_folder(self) -> None:
        self._forget([self._folder_address()], missing=False)

    def _forget(self, addresses: list[str], missing: bool) -> None:
        def done(warnings: list[str]) -> None:
            self._page.say(["Forgotten. No file was touched, and every label stays."], warnings)

        self._page.change("Forgetting", lambda _: folders.forget_folders(addresses, missing), done)

    def _select_best(self) -> None:
        try:
            best = best_evaluated(self._page.listing.models, "The list")
        except StudioError as error:
            self._page.notice.show_error(error)
        else:
            self._page.notice.show_text("")
            self._page.go_to(best.path)

    def _prune(self) -> None:
        """Offers the chosen folder, or the selected model's trial, or the only folder that there is."""
        page, added = self._page, self._page.listing.folders
        trial = os.path.dirname(page.table.selected.path) if page.table.selected else ""
        folder = page.chosen_folder or (added[0].path if len(added) == 1 else trial)
        dialog = PruneDialog(page.window(), self._session, folder)
        dialog.pruned.connect(page.reload)
        dialog.show()

    def _export_labels(self) -> None:
        if file := ask_path(self._page, "labels", {"yaml": "YAML file"}):  # which has asked before a file is replaced
            self._page.change("Saving", lambda _: sharing_labels.export_labels(file, force=True), self._say_shared)

    def _import_labels(self) -> None:
        if file := QFileDialog.getOpenFileName(self._page, "Import labels", "", "YAML (*.yaml *.yml);;All files (*)")[
            0
        ]:
            self._page.change("Importing", lambda _: sharing_labels.import_labels(file), self._say_shared)

    def _say_shared(self, shared: sharing_labels.Shared) -> None:
        text = f"{short_path(str(shared.file))} has the labels of {counted(shared.count, 'model')}."
        self._page.say([text, *shared.notes[-3:]], shared.warnings)
