"""The one way to write a folder of results. It decides what may be written and removed, and `staging` does it.

Replacing an output removes only the files that its list names, and only if all of them are unchanged. Anything else
in the folder stays, or the write is refused and names it.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from glob import escape
from pathlib import Path

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.listing import LIST_FILE, Listing, is_inside, is_unchanged, read_listing
from rlmodel_studio.files.staging import WORK_FOLDER, Content, hash_of, obstacle, overtaken, recover, staged

# What systems put into a folder by themselves. A folder with no more than these counts as empty.
_SYSTEM_ENTRIES = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", "__pycache__")
# A lone policy file gives as its checkpoint the folder that it happens to lie in. That folder has none of these.
_CHECKPOINT_MARKS = ("rllib_checkpoint.json", "class_and_ctor_args.pkl", "rl_module_metadata.json", "policies")
_MOST_NAMES_SHOWN = 3


class TargetExists(StudioError):
    """The target holds an earlier output of ours, which is replaced only on request."""


@dataclass(frozen=True)
class OutputKind:
    """A kind of output. One kind never replaces another."""

    name: str
    # The hashes of such an output in a folder that has no list file, as release 0.1.0 wrote them; empty if it is none.
    find_unlisted: Callable[[Path], dict[str, str]]


class Output:
    """A folder to write. Make it before the slow work: it raises at once what `write` would raise about the folder."""

    def __init__(
        self, address: str | os.PathLike[str], kind: OutputKind, force: bool, sources: Iterable[str] = ()
    ) -> None:
        """Checks the folder. `sources` are the addresses of what the output is made from, which is never written to."""
        self.folder = local_folder(address)
        self._target, self._kind, self._force = Path(os.path.realpath(self.folder)), kind, force
        self._sources = [Path(os.path.realpath(source)) for source in sources if source and "://" not in source]
        with self._reporting_faults():
            self._check_place()
            recover(self._target)
            self._list_seen = self._list_identity()
            self._old_files()

    def write(self, files: Mapping[str, Content]) -> None:
        """Writes all of these files, by relative path, or none."""
        files = {name: data for name, data in files.items() if name != LIST_FILE}  # a copied output has its own
        for name in files:
            if not is_inside(name) or name.startswith(WORK_FOLDER):
                cause = f"it would get a file named {name!r}, which is no path inside it"
                raise StudioError(self.folder, cause, "Rename that in the source; nothing was written.")
        listing = Listing(self._kind.name, {name: hash_of(files[name]) for name in sorted(files)})
        with self._reporting_faults(), staged(self._target) as stage:
            stage.fill({**files, LIST_FILE: listing.to_json()})
            if self._list_identity() not in (None, self._list_seen):
                raise overtaken(self.folder)
            old_files = self._old_files()
            stage.swap([*old_files, *self._already_written(listing, old_files)])

    def _check_place(self) -> None:
        for source in self._sources:
            if self._target == source or (self._target.is_relative_to(source) and _is_checkpoint_folder(source)):
                raise self._overlap(source)
        nearest = next(path for path in (self._target, *self._target.parents) if os.path.lexists(path))
        if not nearest.is_dir():
            cause = f"{'it' if nearest == self._target else nearest} is a file, which is never replaced"
            raise StudioError(self.folder, cause, "Choose a new or empty folder.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise StudioError(self.folder, f"you may not write in {nearest}", "Choose another folder.")

    def _list_identity(self) -> tuple[int, int] | None:
        """The list file's inode and date, which any other writer changes, even one that wrote the same bytes."""
        try:
            status = (self._target / LIST_FILE).lstat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns

    def _old_files(self) -> set[str]:
        """The files that a write removes. Raises if the folder is not ours to write."""
        entries = os.listdir(self._target) if self._target.exists() else []
        entries = [name for name in entries if name not in _SYSTEM_ENTRIES and not name.startswith(WORK_FOLDER)]
        if not entries:
            return set()
        listing = read_listing(self._target) or Listing(self._kind.name, self._kind.find_unlisted(self._target))
        present = {name for name in listing.hashes if os.path.lexists(self._target / name)}
        if LIST_FILE in entries and not present:  # emptied with `rm -r DIR/*`
            return {LIST_FILE}
        is_ours = bool(present) and listing.kind == self._kind.name
        for source in self._sources:
            holds_old_file = any((self._target / name).is_relative_to(source) for name in present)
            if source.is_relative_to(self._target) and (holds_old_file or not is_ours):
                raise self._overlap(source)
        if not present:
            held = _first_few(entries)
            cause = f"it holds {held}, which an {self._kind.name} did not write here, so it is never replaced"
            raise StudioError(self.folder, cause, "Choose a new or empty folder.")
        if not is_ours:
            cause = f"it holds an {listing.kind}, which is never replaced by an {self._kind.name}"
            raise StudioError(self.folder, cause, "Choose a new or empty folder.")
        if changed := [name for name in present if not is_unchanged(self._target, name, listing.hashes[name])]:
            cause = f"{_first_few(changed)} changed after the {listing.kind} there was written, so it is never replaced"
            raise StudioError(self.folder, cause, "Move away what was changed, or choose another folder.")
        if not self._force:
            replace_it = ("Replace it with ", remedies.FORCE, ", or choose another folder.")
            raise TargetExists(self.folder, f"it holds an earlier {listing.kind}", replace_it)
        return present | self._bytecode_of(present) | ({LIST_FILE} & set(entries))

    def _bytecode_of(self, names: Collection[str]) -> set[str]:
        """The bytecode of these modules, which Python would take for a new module of the same size and second."""
        found = set()
        for module in (self._target / name for name in names if name.endswith(".py")):
            cache = module.parent / "__pycache__"
            if not cache.is_symlink():
                found |= {path for path in cache.glob(f"{escape(module.stem)}.*.pyc") if path.is_file()}
        return {path.relative_to(self._target).as_posix() for path in found}

    def _already_written(self, listing: Listing, old_files: Collection[str]) -> list[str]:
        """Unlisted files that are already what would be written there. Raises for anything else that is in the way."""
        identical = []
        in_the_way = set()
        for name, new_hash in listing.hashes.items():
            found = obstacle(self._target, name)
            if found is None or found in old_files:
                continue
            if is_unchanged(self._target, name, new_hash):
                identical.append(name)
            else:
                in_the_way.add(found)
        if in_the_way:
            cause = f"{_first_few(in_the_way)} would be written over, and the earlier {listing.kind} did not write that"
            raise StudioError(self.folder, cause, "Move it away, or choose another folder; nothing was changed.")
        return identical

    def _overlap(self, source: Path) -> StudioError:
        cause = f"it overlaps the source {source}, which is never written to"
        return StudioError(self.folder, cause, "Choose a folder beside it.")

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"it cannot be written ({error.strerror or error})"
            next_step = "Free some space or choose another folder; nothing was changed."
            raise StudioError(self.folder, cause, next_step) from error


def local_folder(address: str | os.PathLike[str]) -> Path:
    """The absolute path that the user means. Raises for an address such as `s3://bucket/policy`."""
    folder = Path(os.path.expanduser(address)).absolute()
    # By now the address may have been through `Path`, which makes it `/current/folder/s3:/bucket/policy`.
    for path in (folder, *folder.parents):
        if re.fullmatch(r"[A-Za-z][A-Za-z0-9+]+:", path.name) and ("://" in os.fspath(address) or not path.is_dir()):
            next_step = "Write to a folder here, and upload that with your cloud's own tool."
            raise StudioError(f"{path.name}//...", "results are written only to a local folder", next_step)
    return folder


def _is_checkpoint_folder(folder: Path) -> bool:
    return any((folder / name).exists() for name in _CHECKPOINT_MARKS) or any(folder.glob("algorithm_state.*"))


def _first_few(names: Collection[str]) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(sorted(names)[:_MOST_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
