"""The config editor: which text is open, and saving it.

`workflows.config_editing` is slow to import, so it is imported on a background thread, when it is first needed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QFileSystemWatcher, QTimer, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QMessageBox, QSizePolicy, QTabWidget, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.config_tab.find_bar import FindBar
from rlmodel_studio.gui.config_tab.findings_pane import MOST_FINDINGS, FindingsPane
from rlmodel_studio.gui.config_tab.network_pane import NetworkPane
from rlmodel_studio.gui.config_tab.sarif_file import SAVE_SARIF, save_sarif
from rlmodel_studio.gui.config_tab.text_edit import ConfigTextEdit
from rlmodel_studio.gui.config_tab.values_pane import ValuesPane
from rlmodel_studio.gui.pacing.background import BackgroundTasks
from rlmodel_studio.gui.widgets import basics
from rlmodel_studio.gui.widgets.notices import Banner, ContentOrNotice, RemedyActions
from rlmodel_studio.gui.widgets.saving import ask_path
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.remedies import ENV, RELEASE, RUN, SPACES
from rlmodel_studio.workflows.check import Checked
from rlmodel_studio.workflows.config_files import (
    SUFFIXES,
    ConfigText,
    TypedEnvironment,
    known_releases,
    language_of,
    on_disk,
    open_config,
    save_config,
)

if TYPE_CHECKING:
    from rlmodel_studio.rllib.configs.completion import Completion
    from rlmodel_studio.rllib.configs.findings import Finding
    from rlmodel_studio.rllib.configs.kinds import Language
    from rlmodel_studio.rllib.configs.source import Edit
    from rlmodel_studio.rllib.configs.writing import Draft
    from rlmodel_studio.workflows.config_editing import ConfigAnalysis

Button = QMessageBox.StandardButton
_PAUSE_MS = 200  # in typing, before the text is checked
_KINDS: dict[Language, tuple[str, str]] = {
    "python": ("py", "Python script"),
    "yaml": ("yaml", "YAML"),
    "json": ("json", "JSON"),
}
_TEMPLATES = [(algorithm, kind) for kind in _KINDS if kind != "json" for algorithm in ("PPO", "DQN", "SAC")]
_NO_CONFIG = ("No config is open", "Drop a script, a YAML file or params.json here, or choose New.")


class ConfigEditor(QWidget):
    """A config's text, with its findings below it, and its network and effective values beside it."""

    run_wanted = Signal()
    folder_chosen = Signal(Path)

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.source: ConfigText | None = None  # as it was last read or saved
        self.analysis: ConfigAnalysis | None = None
        self._last_parsed: ConfigAnalysis | None = None  # of the last text that parsed
        self._draft: Draft | None = None  # behind a text that was generated, which can be saved in either language
        self._checkpoint: tuple[Checkpoint, str, str] | None = None
        self._title, self._is_from_checkpoint = "", False
        self.background = BackgroundTasks(self)
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self._check)
        self._watcher = QFileSystemWatcher(self)
        self._watcher.fileChanged.connect(self._notice_change)
        self._build()
        self.background.failed.connect(self.banner.show_error)
        self.editor.document().contentsChanged.connect(self._edited)
        self.editor.cursorPositionChanged.connect(lambda: self.findings.follow(self.editor.line))
        shortcuts: dict[str, Callable[[], object]] = {
            "Ctrl+N": self.new_config,
            "Ctrl+S": self.save,
            "Ctrl+Shift+S": self.save_as,
            "Ctrl+.": self.findings.fix,
            "Ctrl+F": self.find_bar.ask,
            "F3": self.find_bar.find_next,
            "Shift+F3": self.find_bar.find_previous,
        }
        for keys, pressed in shortcuts.items():
            basics.add_shortcut(self, keys, pressed)
        self._show_state()

    def _build(self) -> None:
        self.banner, self.editor = Banner(), ConfigTextEdit(self._completions)
        self.find_bar = FindBar(self.editor)
        self.find_button = basics.tool_button("Find (Ctrl+F)", "search", self.find_bar.ask)
        actions = self._remedy_actions()
        self.findings = FindingsPane(self.visit, self._apply, actions)
        self.network, self.values = NetworkPane(self._pause.start, actions), ValuesPane(self._go_to)
        self.side = QTabWidget()
        self.side.addTab(self.network, "Network")
        self.side.addTab(self.values, "Effective values")
        templates = {f"{name}, {_KINDS[kind][1]}": partial(self.new_config, name, kind) for name, kind in _TEMPLATES}
        self.save_button = basics.tool_button("Save", "save", self.save, show_name=True)
        self.save_as_button = basics.tool_button("Save as…", "save", self.save_as, show_name=True)
        self.back_button = basics.button("Checkpoint's config", self._return_to_checkpoint)
        self.name = basics.label()
        self.name.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.config_choice = basics.combo("Config", chosen=self._check)
        self.release = basics.combo("Ray release", ["Automatic", *known_releases()], self._check)
        self.release.setToolTip("The Ray release that will run this config")
        # The first entry comes to name a release, and a box does not grow when an entry's text changes.
        self.release.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.release.setMinimumContentsLength(len("2.61.0 (automatic)"))
        self.strict = QCheckBox("Strict")
        self.strict.setToolTip("Report also each value that cannot be known by reading")
        self.strict.clicked.connect(self._check)
        ways = {RUN.button: self.run_wanted.emit, "Check a folder…": self._ask_folder, SAVE_SARIF: self._save_sarif}
        self.more = basics.menu_button("Check", "play", ways)
        new = basics.menu_button("New", "copy", templates)
        opening = basics.tool_button("Open config…", "open", self._ask_open, show_name=True)
        files = new, opening, self.save_button, self.save_as_button, self.more, self.find_button
        choices = self.back_button, self.config_choice, basics.label("Ray"), self.release, self.strict
        toolbar = basics.row(*files, self.name, *choices, grow=self.name)
        text = basics.panel(self.find_bar, self.editor)
        left = basics.splitter("config-text", (text, 7), (self.findings, 3), vertical=True)
        panes = basics.splitter("config-panes", (left, 6), (self.side, 5))
        self.content = ContentOrNotice(panes, *_NO_CONFIG)
        basics.column(toolbar, self.banner, self.content, on=self, margin=8, grow=self.content)

    def _remedy_actions(self) -> RemedyActions:
        def focus_field(index: int) -> None:
            self.side.setCurrentWidget(self.network)
            self.network.fields[index].setFocus()

        return {
            RUN.name: lambda _: self.run_wanted.emit(),
            RELEASE.name: lambda _: self.release.showPopup(),
            ENV.name: lambda _: focus_field(0),
            SPACES.name: lambda _: focus_field(1),
        }

    @property
    def is_modified(self) -> bool:
        return self.source is not None and self.editor.text() != self.source.text

    def show_checkpoint(self, checkpoint: Checkpoint, policy_id: str, title: str = "the checkpoint") -> None:
        """Shows what one policy's config changes from the defaults, unless that would replace unsaved work."""
        self._checkpoint = checkpoint, policy_id, title
        if self.is_modified or "open" in self.background.tasks:
            self._show_state()
            return

        def write_out(_: object) -> tuple[Draft, TypedEnvironment]:
            from rlmodel_studio.workflows.config_editing import checkpoint_draft

            return checkpoint_draft(checkpoint, policy_id)

        def show(found: tuple[Draft, TypedEnvironment]) -> None:
            draft, environment = found
            if not self.is_modified:
                self._show_draft(draft, "yaml", f"From {title}: {policy_id}", environment)
                self._is_from_checkpoint = True
                self._show_state()

        self.background.run("draft", "", write_out, show)

    def forget_checkpoint(self) -> None:
        """Closes the config of a checkpoint that is no longer open. A file, or unsaved work, stays."""
        self._checkpoint = None
        self.background.cancel("draft")
        if self.source and self._is_from_checkpoint and not self.is_modified:
            self.source, self._title, self._is_from_checkpoint = None, "", False
            self.content.show_notice(*_NO_CONFIG)
        self._show_state()

    def _return_to_checkpoint(self) -> None:
        if self._checkpoint and self.confirm_close():
            self.source = None
            self.show_checkpoint(*self._checkpoint)

    def new_config(self, algorithm: str = "PPO", language: Language = "python") -> None:
        def make(_: object) -> Draft:
            from rlmodel_studio.workflows.config_editing import new_draft

            return new_draft(algorithm, release)

        if self.confirm_close():
            release = self.chosen_release
            self.background.cancel("draft")
            self.background.run("open", "", make, lambda draft: self._show_draft(draft, language, "New config"))

    def open_file(self, path: Path) -> None:
        if self.confirm_close():
            try:
                self._show(open_config(path), path.name)
            except StudioError as error:
                self.banner.show_error(error)

    def _ask_open(self) -> None:
        kinds = f"Configs ({' '.join(f'*{suffix}' for suffix in SUFFIXES)})"
        if path := QFileDialog.getOpenFileName(self, "Open a config", "", kinds)[0]:
            self.open_file(Path(path))

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Check a folder"):
            self.folder_chosen.emit(Path(folder))

    def _save_sarif(self) -> None:
        if self.analysis and self.analysis.report:
            save_sarif(self, Checked({self.analysis.source.name: self.analysis.report}))

    def visit(self, finding: Finding) -> None:
        """Puts the cursor on a finding's line, in its own file."""
        if finding.file and not self._holds(finding.file):
            self.open_file(Path(finding.file))
        if finding.line and (not finding.file or self._holds(finding.file)):
            self._go_to(finding.line)

    def _holds(self, file: str) -> bool:
        return bool(self.source and self.source.path == Path(file).absolute())

    def _show_draft(
        self, draft: Draft, language: Language, title: str, environment: TypedEnvironment | None = None
    ) -> None:
        self._show(ConfigText(draft.text(language), language), title, environment)
        self._draft = draft

    def _show(self, source: ConfigText, title: str, environment: TypedEnvironment | None = None) -> None:
        for task in ("open", "draft"):
            self.background.cancel(task)
        self._draft = self._last_parsed = self.analysis = None
        self._remember(source, title)
        self.editor.load(source.text, source.language == "yaml")
        self.network.set_environment(environment or TypedEnvironment())
        self.network.algorithm_choice.setCurrentIndex(0)
        self.network.show_networks({}, [])
        self.values.show_values([])
        self.config_choice.clear()
        self.content.show_content()
        self._check()

    def _remember(self, source: ConfigText, title: str) -> None:
        self.source, self._title, self._is_from_checkpoint = source, title, False
        self.banner.hide()
        if self._watcher.files():
            self._watcher.removePaths(self._watcher.files())
        if source.path:
            self._watcher.addPath(str(source.path))
        self._show_state()

    def _show_state(self) -> None:
        self.name.setText(self._title + (" (not saved)" if self.is_modified else ""))
        self.name.setToolTip(basics.tooltip(str(self.source.path or "") if self.source else ""))
        self.save_button.setEnabled(self.source is not None and (self.is_modified or not self.source.path))
        self.save_as_button.setEnabled(self.source is not None)
        self.find_button.setEnabled(self.source is not None)
        running, _, saving = self.more.menu().actions()
        running.setEnabled(self.source is not None)
        saving.setEnabled(bool(self.analysis and self.analysis.report))
        self.back_button.setVisible(bool(self._checkpoint) and (self.is_modified or not self._is_from_checkpoint))
        self.config_choice.setVisible(self.config_choice.count() > 1)

    @property
    def chosen_release(self) -> str | None:
        return self.release.currentText() if self.release.currentIndex() else None

    def _edited(self) -> None:
        self._show_state()
        self._pause.start()

    def _check(self) -> None:
        self._pause.stop()
        if self.source is None:
            return
        source, environment = replace(self.source, text=self.editor.text()), self.network.environment
        release, config_index = self.chosen_release, self.config_choice.currentIndex()
        algorithm, is_strict = self.network.algorithm, self.strict.isChecked()

        def work(_: object) -> ConfigAnalysis:
            from rlmodel_studio.workflows.config_editing import analyse

            return analyse(source, release, config_index, environment, algorithm, is_strict)

        self.background.run("check", "", work, self._show_analysis)

    def show_run(self, analysis: ConfigAnalysis) -> None:
        """Shows what a run has found, until the next change is checked by reading."""
        self._pause.stop()
        self.background.cancel("check")
        self._show_analysis(analysis)

    def _show_analysis(self, analysis: ConfigAnalysis) -> None:
        if analysis.source.text != self.editor.text():
            return  # its offsets are stale, and the next check is on its way
        own = [finding for finding in analysis.findings[:MOST_FINDINGS] if not finding.file]
        if not self.analysis and own and self.editor.line == 1:
            self.editor.go_to(own[0].line or 1)
        self.analysis = analysis
        self.editor.mark(own)
        self.findings.show_analysis(analysis, self.editor.line)
        if analysis.release:
            self._last_parsed, chosen = analysis, self.config_choice.currentIndex()
            self.release.setItemText(0, "Automatic" if self.chosen_release else f"{analysis.release} (automatic)")
            self.config_choice.clear()
            self.config_choice.addItems(analysis.config_names)
            self.config_choice.setCurrentIndex(min(max(chosen, 0), len(analysis.config_names) - 1))
            self.network.show_networks(analysis.networks, analysis.assumptions)
            self.values.show_values(analysis.values)
        self._show_state()

    def _completions(self, before: str) -> tuple[str, list[Completion]]:
        return self._last_parsed.completions(before) if self._last_parsed else ("", [])

    def _go_to(self, line: int) -> None:
        self.editor.go_to(line)
        self.editor.setFocus()

    def _apply(self, edits: Sequence[Edit]) -> None:
        if self.analysis and self.analysis.source.text == self.editor.text():
            self.editor.apply(edits)
            self.editor.setFocus()  # so that Ctrl+Z undoes it
            self._check()

    def _notice_change(self, path: str) -> None:
        if Path(path).exists():
            self._watcher.addPath(path)  # an editor that saves by renaming leaves a new file to watch
        if self.source is None:
            return
        current = on_disk(self.source)
        if current and current.text == self.source.text:
            return
        if current and not self.is_modified:
            line, self.source = self.editor.line, current
            self.editor.replace_all(current.text)
            self.editor.go_to(line)
        else:
            cause = "it has changed on disk" if current else "it can no longer be read"
            self.banner.show_error(
                StudioError(path, cause, "Your text is kept here; Save asks before replacing a change.")
            )

    def save(self) -> bool:
        """Saves the text, and returns whether it is now on disk."""
        if not (self.source and self.source.path):
            return self.save_as()
        current = on_disk(self.source)
        if current and current.text != self.source.text:
            question = "The file has changed on disk since it was opened. Replace that version with yours?"
            if self._ask(question, Button.Save | Button.Cancel) != Button.Save:
                return False
        return self._write(replace(self.source, text=self.editor.text()), self.source.path)

    def save_as(self) -> bool:
        if not self.source:
            return False
        draft = self._current_draft()
        languages: list[Language] = [self.source.language, "yaml", "python"] if draft else [self.source.language]
        name = self.source.path.stem if self.source.path else "config"
        path = ask_path(self, name, dict(_KINDS[language] for language in languages))
        if not path:
            return False
        language = language_of(path)
        if language == self.source.language:
            return self._write(replace(self.source, text=self.editor.text()), path)
        if not (draft and language and language in languages):
            next_step = f"Give it the suffix .{_KINDS[self.source.language][0]}."
            self.banner.show_error(StudioError(path, "this text cannot be saved in another language", next_step))
            return False
        converted = ConfigText(draft.text(language), language)
        if saved := self._write(converted, path):
            self.editor.load(converted.text, language == "yaml")
        return saved

    def _current_draft(self) -> Draft | None:
        """The draft behind a generated text, until that is edited. It can be written in either language."""
        unchanged = self._draft and self.source and self._draft.text(self.source.language) == self.editor.text()
        return self._draft if unchanged else None

    def _write(self, source: ConfigText, path: Path) -> bool:
        try:
            saved = save_config(source, path)
        except StudioError as error:
            self.banner.show_error(error)
            return False
        self._remember(saved, path.name)
        return True

    def confirm_close(self) -> bool:
        """Whether the text may go: false if the user chose to keep unsaved work open."""
        if not self.is_modified:
            return True
        answer = self._ask("The config has changes that are not saved.", Button.Save | Button.Discard | Button.Cancel)
        return self.save() if answer == Button.Save else answer == Button.Discard

    def _ask(self, question: str, buttons: Button) -> Button:
        return QMessageBox.warning(self, "Config", question, buttons, Button.Cancel)
