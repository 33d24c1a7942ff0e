"""The files around a script: its own modules, and the data that it loads. They are read, and never imported."""

import ast
import sys
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.configs.data_files import read_json, read_yaml
from rlmodel_studio.rllib.configs.nodes import ConfigTable, ConfigValue, Entry, deep_copy, is_too_large, walk
from rlmodel_studio.rllib.configs.source import ConfigSyntaxError, ConfigText, Span, read_source

MOST_FILES, _MOST_CHARACTERS = 60, 1_000_000
_MOST_LEVELS = 6
_ROOT_MARKS = (".git", "pyproject.toml", "setup.py", "setup.cfg")
# A project may hold a copy of one of these. What they do is known here by name.
_LIBRARIES = {"ray", "gym", "gymnasium", "numpy", "torch", "tensorflow", "pettingzoo", "supersuit", "yaml"}


class Project:
    """A file, with those of its project that have been read so far."""

    def __init__(self, source: ConfigText) -> None:
        self.main = source
        self.text = source  # and after it the text of each other file, so that one offset tells a place in any
        self.folder = source.path.absolute().parent if source.path else None
        self.is_cut_short = False
        self.unparsed: dict[Path, int] = {}  # files with a syntax error, and its line
        self._trees: dict[Path, ast.Module | None] = {}
        self._data: dict[Path, ConfigValue | None] = {}

    @cached_property
    def folders(self) -> list[Path]:
        """The file's folder, and those above it up to the top of its repository or package."""
        if self.folder is None:
            return []
        above = [self.folder, *self.folder.parents][:_MOST_LEVELS]
        for marks in (_ROOT_MARKS[:1], _ROOT_MARKS[1:], ("requirements.txt",)):
            for level, folder in enumerate(above):
                if folder != Path.home() and any(_exists(folder / mark) for mark in marks):
                    return above[: level + 1]
        outside_packages = next((n for n, folder in enumerate(above) if not _exists(folder / "__init__.py")), 0)
        return above[: outside_packages + 1]

    @cached_property
    def _import_folders(self) -> list[Path]:
        """Where a script's imports may lie. A folder with a setup file is taken to be installed."""
        found = [*self.folders, *(folder / "src" for folder in self.folders)]
        for folder in self.folders:
            with suppress(OSError):
                found += [file.parent for mark in _ROOT_MARKS[1:3] for file in sorted(folder.glob(f"*/{mark}"))]
        return list(dict.fromkeys(found))

    @cached_property
    def tree(self) -> ast.Module:
        try:
            return _parsed(self.main.text)
        except (SyntaxError, ValueError) as error:
            line, problem = getattr(error, "lineno", None) or 1, getattr(error, "msg", str(error))
            raise self.main.syntax_error(line, problem) from error

    @property
    def trees(self) -> list[ast.Module]:
        return [self.tree, *filter(None, self._trees.values())]

    def find_module(self, name: str, package: Path | None = None) -> Path | None:
        """The file of a top-level module, or of one in `package`; the folder of a package with no __init__.py."""
        if package is None and (name in _LIBRARIES or name in sys.stdlib_module_names):
            return None
        folders = [package] if package else self._import_folders
        files = (file for folder in folders for file in (folder / name / "__init__.py", folder / f"{name}.py"))
        bare = (folder / name for folder in folders if _exists(folder / name) and (folder / name).is_dir())
        return next(filter(self._is_own_file, files), None) or next(bare, None)

    def module_tree(self, path: Path) -> ast.Module | None:
        """A module's syntax, whose lines count through `text`. None if it cannot be read."""
        if path not in self._trees:
            self._trees[path] = None
            lines_before = len(self.text.line_starts)
            if source := self._take(path):
                try:
                    self._trees[path] = _parsed("\n" * lines_before + source.text)
                except (SyntaxError, ValueError) as error:
                    self.unparsed[path] = (getattr(error, "lineno", None) or lines_before + 1) - lines_before
        return self._trees[path]

    def data(self, name: str) -> ConfigValue | None:
        """What a YAML or JSON file of the project holds. None if it cannot be read."""
        path = next(filter(self._is_own_file, (folder / name for folder in self.folders)), None)
        if path is None or path.suffix.lower() not in (".yaml", ".yml", ".json"):
            return None
        if path not in self._data:
            self._data[path] = None
            start = len(self.text.text) + 1
            if source := self._take(path):
                documents = self._documents(path, source)
                if len(documents) == 1 and not is_too_large(*documents):
                    self._data[path] = _shifted(documents[0], start)
        found = self._data[path]
        return found and deep_copy(found)

    def _documents(self, path: Path, source: ConfigText) -> list[ConfigValue]:
        try:
            return read_yaml(source) if source.language == "yaml" else read_json(source)
        except StudioError as error:
            if isinstance(error, ConfigSyntaxError):
                self.unparsed[path] = error.line
            return []

    def _is_own_file(self, path: Path) -> bool:
        try:
            return path.is_file() and path.resolve().is_relative_to(self.folders[-1].resolve())
        except (OSError, ValueError):
            return False

    def _take(self, path: Path) -> ConfigText | None:
        if len(self.text.others) >= MOST_FILES or len(self.text.text) > len(self.main.text) + _MOST_CHARACTERS:
            self.is_cut_short = True
            return None
        try:
            source = read_source(path)
        except StudioError:
            return None
        others = (*self.text.others, (len(self.text.text) + 1, source))
        self.text = replace(self.text, text=f"{self.text.text}\n{source.text}", others=others)
        return source


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False


def _parsed(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # about the script's escapes, which are not our concern
        return ast.parse(text)


def _shifted(document: ConfigValue, by: int) -> ConfigValue:
    """The document, with its places moved to where its text stands among the project's."""

    def moved(span: Span) -> Span:
        return Span(span.start + by, span.end + by)

    def moved_entry(entry: Entry) -> Entry:
        if not (place := entry.place):
            return entry
        spans = moved(place.whole), place.key and moved(place.key), moved(place.value)
        return replace(entry, place=replace(place, whole=spans[0], key=spans[1], value=spans[2], siblings=[]))

    for node in walk(document):
        node.span = node.span and moved(node.span)
        if isinstance(node, ConfigTable):
            node.entries = [moved_entry(entry) for entry in node.live()]
    return document
