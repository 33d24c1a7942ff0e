"""Brings the index up to date. It reads only the runs that have changed, and hashes only what it must."""

import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath

from rlmodel_studio.catalog import index
from rlmodel_studio.catalog.records import Folder, Run
from rlmodel_studio.catalog.tables import Tables
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import open_file, open_source
from rlmodel_studio.files.source import LocalSource, Source, descend
from rlmodel_studio.progress import Progress, part_of
from rlmodel_studio.rllib.checkpoints.locate import MAX_DEPTH, NEVER_TRIALS
from rlmodel_studio.workflows.cataloguing.facts import Samples
from rlmodel_studio.workflows.cataloguing.finders import FINDERS, Found, read_whole
from rlmodel_studio.workflows.cataloguing.identity import identify, source_at
from rlmodel_studio.workflows.cataloguing.states import digest_of, state_of
from rlmodel_studio.workflows.cataloguing.surveys import survey

# Of the models of which nothing is remembered, a scan hashes a few: apparent duplicates first, and then the newest.
_MOST_SPARE_HASHES, _MOST_SPARE_BYTES = 64, 2**28
_SPARE_SECONDS = 0.1  # after a scan that the user did not ask for
_SETTLING_SECONDS = 3  # A model that is younger may be getting more files.
_STORE_SECONDS = 0.5  # between transactions, so that others get their turn, and a stopped scan keeps its work


def scan(tables: Tables, due: list[Folder], in_full: Mapping[str, str | None], progress: Progress) -> None:
    """Scans these folders, and then hashes the models that look like known ones, and a few others."""
    samples: Samples = {}
    for number, folder in enumerate(due):
        # A lone model may have been found by now, in an added folder.
        if folder.is_added or not index.is_in_a_run(tables, folder.path):
            opened = folder._replace(address=in_full.get(folder.path) or folder.address)
            _Scan(tables, opened, samples, folder.path in in_full).run(part_of(progress, number, len(due)))
    hash_places(tables, index.unhashed_but_known(tables), progress)
    if due:
        is_first = any(folder.path in in_full or (folder.is_added and folder.stamp is None) for folder in due)
        hash_places(tables, _worth_hashing(tables), progress, math.inf if is_first else _SPARE_SECONDS)
        index.follow_moves(tables)


def _worth_hashing(tables: Tables) -> list[index.Place]:
    """All that have no id, in a small library. In a large one, a few would be of no use unless they are duplicates."""
    unhashed = index.unhashed(tables, _MOST_SPARE_HASHES + 1)
    chosen, size = [], 0
    for place, own_size, has_twin in unhashed:
        is_wanted = has_twin or len(unhashed) <= _MOST_SPARE_HASHES
        if (
            is_wanted and size + own_size <= _MOST_SPARE_BYTES and "://" not in place.path
        ):  # Nobody asked for a download.
            chosen.append(place)
            size += own_size
    return chosen


def hash_places(tables: Tables, places: list[index.Place], progress: Progress, seconds: float = math.inf) -> None:
    """Gives these places their ids, for as long as `seconds` last. One that cannot be read stays without."""
    began = stored_at = time.monotonic()
    hashed = []
    for number, place in enumerate(places):
        if time.monotonic() - began > seconds:
            break
        progress(number / len(places), "Hashing weights")
        with suppress(StudioError):
            source = source_at(index.address_of(tables, place.path), place.kind)
            if survey(source).stamp == place.stamp:
                hashed.append(place._replace(id=identify(source).id))
        if time.monotonic() - stored_at > _STORE_SECONDS:
            index.store_ids(tables, hashed)
            hashed, stored_at = [], time.monotonic()
    index.store_ids(tables, hashed)


class _Scan:
    """One pass over one folder of the library."""

    def __init__(self, tables: Tables, folder: Folder, samples: Samples, in_full: bool) -> None:
        self._tables, self._folder, self._samples = tables, folder, samples
        self._stamps = {} if in_full else index.run_stamps(tables, folder.path)
        self._states: dict[str, object] = {}  # Of the watched paths, each taken before it was read.
        self._visited: set[str] = set()
        self._is_settled = True  # If not, the next look scans again, whatever the dates say.

    def run(self, progress: Progress) -> None:
        path, root, runs = self._folder.path, None, []
        # An archive is watched in place of a path inside it.
        self._watch([path, *(str(above) for above in PurePath(path).parents if os.path.isfile(above))])
        try:
            root = open_source(self._folder.address)
            runs = list(self._runs(root, progress))
            is_missing = not (root.is_dir() or root.is_file())
        except StudioError as error:
            self._tables.warnings.append(f"{error.subject}: {error.cause}. Its models are shown as missing.")
            is_missing = True
        self._store(runs, progress)
        others = index.places_outside(self._tables, path, {str(found.source) for found, _ in runs})
        gone = others if root is None or is_missing else [each for each in others if not _exists(descend(root, each))]
        stamp = digest_of(self._states.values()) if self._is_settled else "unsettled"
        scanned = self._folder._replace(is_missing=is_missing, watched=list(self._states), stamp=stamp)
        index.finish_scan(self._tables, scanned, gone)

    def _runs(self, root: Source, progress: Progress) -> Iterator[tuple[Found, str]]:
        """Each run below the root with its stamp. A root that no finder knows may itself be some reader's model."""
        is_empty = True
        for each in self._walk(root, MAX_DEPTH + 1, progress):
            is_empty = False
            yield each
        if is_empty and not self._stamps.keys() - {str(root)}:
            source = file if (file := open_file(self._folder.address)).is_file() else root
            if source.is_file() or not self._folder.is_added:
                yield (
                    Found(source, [], [], lambda samples: read_whole(source, samples)),
                    digest_of(self._states.values()),
                )

    def _walk(self, folder: Source, depth: int, progress: Progress) -> Iterator[tuple[Found, str]]:
        if depth < 0 or folder.identity in self._visited:  # Links may form a loop.
            return
        self._visited.add(folder.identity)
        progress(0, f"Looking in {folder.name}")
        own_state = self._watch([str(folder)])
        entries, claimed = folder.children(), set[str]()
        for finder in FINDERS:
            for found in finder(folder, entries):
                claimed.update(found.claimed)
                states = self._watch(map(str, found.watched))
                yield found, digest_of([own_state, states]) if isinstance(folder, LocalSource) else ""
        for entry in entries:
            if entry.name not in claimed and not entry.name.startswith(NEVER_TRIALS) and entry.is_dir():
                try:
                    yield from self._walk(entry, depth - 1, progress)
                except StudioError as error:
                    self._tables.warnings.append(f"{error.subject} is left out: {error.cause}.")

    def _watch(self, paths: Iterable[str]) -> list[object]:
        return [self._states.setdefault(path, state_of(path)) for path in paths]

    def _store(self, runs: list[tuple[Found, str]], progress: Progress) -> None:
        changed = [(found, stamp) for found, stamp in runs if not stamp or stamp != self._stamps.get(str(found.source))]
        batch: list[tuple[Run, str]] = []
        stored_at = time.monotonic()
        for number, (found, stamp) in enumerate(changed):
            progress(number / len(changed), f"Reading {found.source.name}")
            try:
                run = found.read(self._samples)
                ages = [abs(time.time() - (model.survey.modified or 0)) for model in run.models]
                is_settled = run.is_settled and min(ages, default=math.inf) > _SETTLING_SECONDS
                self._is_settled &= is_settled
                batch.append((run, stamp if stamp and is_settled else "unsettled"))
            except StudioError:  # It is gone, or no longer a model.
                batch.append((Run(str(found.source), []), "unread"))
            if time.monotonic() - stored_at > _STORE_SECONDS or number == len(changed) - 1:
                index.store_runs(self._tables, batch)
                batch, stored_at = [], time.monotonic()


def _exists(source: Source) -> bool:
    with suppress(StudioError):
        return source.is_file() or bool(source.names())
    return False
