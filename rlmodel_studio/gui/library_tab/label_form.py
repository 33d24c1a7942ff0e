"""The fields for a model's labels. What is typed is saved as soon as the user goes on to something else."""

from __future__ import annotations

import csv
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QWidget

from rlmodel_studio.gui.widgets.basics import form, line_edit, row
from rlmodel_studio.workflows.library.labelling import Changes

if TYPE_CHECKING:
    from rlmodel_studio.catalog.records import Entry

_PAUSE_MS = 1500  # in the typing of a note, after which it is saved


class LabelForm(QWidget):
    """Name, star, aliases, tags and note of one entry."""

    edited = Signal(object, object)  # The Entry, and the Changes to save.

    def __init__(self) -> None:
        super().__init__()
        self._entry: Entry | None = None
        self.name, self.star = line_edit("Name", "What you call it"), QCheckBox("Star")
        self.aliases, self.tags = line_edit("Aliases", "Such as production"), line_edit("Tags", "With commas between")
        self.note = QPlainTextEdit(tabChangesFocus=True, placeholderText="What you want to remember of it")
        self.note.setAccessibleName("Note")
        self.note.setFixedHeight(64)
        form(self, {"Name": row(self.name, self.star), "Aliases": self.aliases, "Tags": self.tags, "Note": self.note})
        self._saved = self._typed()
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self.commit)
        self.note.textChanged.connect(self._pause.start)
        self.star.clicked.connect(self.commit)
        for field in (self.name, self.aliases, self.tags):
            field.editingFinished.connect(self.commit)

    def show_entry(self, entry: Entry | None, is_saving: bool) -> None:
        """Shows an entry's labels. Those of the one that is shown stay while they are being typed or saved."""
        is_same = entry is not None and self._entry is not None and entry.path == self._entry.path
        if is_same and (is_saving or self._typed() != self._saved):
            return
        self.commit()
        self._entry = entry
        if entry:
            texts = entry.labels.name, ", ".join(entry.aliases), ", ".join(map(_quoted, entry.tags))
            for field, text in zip((self.name, self.aliases, self.tags), texts, strict=True):
                if text != field.text():
                    field.setText(text)
                    field.setCursorPosition(0)
            if entry.labels.note != self.note.toPlainText():
                self.note.setPlainText(entry.labels.note)
            self.star.setChecked(entry.star)
        self._saved = self._typed()

    def commit(self) -> None:
        before, now = self._saved, self._typed()
        if self._entry and now != before:
            self._saved = now
            changes = Changes(
                name=None if now.name == before.name else now.name,
                note=None if now.note == before.note else now.note,
                star=None if now.star == before.star else now.star,
                tags=[tag for tag in now.tags if tag not in before.tags],
                aliases=[alias for alias in now.aliases if alias not in before.aliases],
                dropped_tags=[tag for tag in before.tags if tag not in now.tags],
                dropped_aliases=[alias for alias in before.aliases if alias not in now.aliases],
            )
            self.edited.emit(self._entry, changes)

    def mark_unsaved(self, entry: Entry) -> None:
        """Keeps what was typed after a save has failed, so that the next one tries it again."""
        if self._entry and self._entry.path == entry.path:
            self._saved = Changes(entry.labels.name, entry.labels.note, entry.star, entry.tags, entry.aliases)

    def _typed(self) -> Changes:
        aliases = [alias.removeprefix("@") for alias in self.aliases.text().replace(",", " ").split()]
        tags = [tag.strip() for tag in next(csv.reader([self.tags.text()], skipinitialspace=True)) if tag.strip()]
        return Changes(self.name.text().strip(), self.note.toPlainText(), self.star.isChecked(), tags, aliases)


def _quoted(tag: str) -> str:
    return '"{}"'.format(tag.replace('"', '""')) if "," in tag or '"' in tag else tag
