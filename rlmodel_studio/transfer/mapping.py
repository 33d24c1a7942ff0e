"""Which source layer goes into each target layer. A mapping can be changed, saved, and turned into tensors."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.transfer.blocks import Block, Net, converted, fits
from rlmodel_studio.transfer.carrying import carried
from rlmodel_studio.transfer.matching import LayerMatch, proposed
from rlmodel_studio.transfer.returning import as_returning

FILE_NAME = "weights-mapping.json"
FORMAT, VERSION = "rlmodel-studio weights mapping", 1
_MAX_FILE_BYTES = 2**22
_MOST_NAMES_LISTED = 12


class Ambiguous(StudioError):
    """More than one mapping fits, so the user has to say which."""


@dataclass(frozen=True)
class Mapping:
    """Which layer of the source each layer of the target takes."""

    source: Net
    target: Net
    rows: dict[str, LayerMatch]  # by target layer

    @classmethod
    def propose(cls, source: Net, target: Net) -> "Mapping":
        source = carried(as_returning(source, target), target)
        return cls(source, target, proposed(source, target, {}))

    @classmethod
    def read(cls, source: Net, target: Net, path: Path) -> "Mapping":
        """The mapping that a file holds. A layer that it does not name is left alone."""
        source = carried(as_returning(source, target), target)
        mapping = cls(source, target, dict.fromkeys(target.blocks, LayerMatch(reason="saved")))
        try:
            for name, chosen in _saved_layers(path).items():
                if chosen is not None:
                    mapping = mapping.choose(name, chosen, "saved")
        except StudioError as error:
            if error.subject == str(LocalSource(path)):
                raise
            raise StudioError(path, f"it does not suit {error.subject}: {error.cause}", error.advice) from error
        return mapping

    def to_json(self) -> bytes:
        layers = {name: row.source for name, row in self.rows.items()}
        return (json.dumps({"format": FORMAT, "version": VERSION, "layers": layers}, indent=2) + "\n").encode()

    def choose(self, target: str, source: str | None, reason: str = "chosen") -> "Mapping":
        """Changes one row; None skips it. An answer to a question also lets the proposal go on from there."""
        block = _named(self.target, target)
        if source is not None and not fits(chosen := _named(self.source, source), block):
            cause = f"{source} ({chosen.about}) does not fit {target} ({block.about})"
            options = ", ".join(self.choices(target)[:_MOST_NAMES_LISTED])
            raise StudioError(self.source.subject, cause, f"These fit: {options}." if options else "Skip that layer.")
        rows = self.rows | {target: LayerMatch(source, reason)}
        if self.rows[target].options:
            rows = proposed(self.source, self.target, {name: row for name, row in rows.items() if row.reason})
        return replace(self, rows=rows)

    def choices(self, target: str) -> list[str]:
        return [name for name, block in self.source.blocks.items() if fits(block, self.target.blocks[target])]

    def backbone_only(self) -> "Mapping":
        heads = {name: LayerMatch(reason="chosen") for name, block in self.target.blocks.items() if block.is_head}
        return replace(self, rows=self.rows | heads)

    def copied_to_critic(self) -> "Mapping":
        """The mapping with the critic filled in.

        The critic's hidden layers get what the actor's get, where they fit and have no source of their own.
        """
        rows = proposed(self.source, self.target, {n: row for n, row in self.rows.items() if row.source}, True)
        return replace(self, rows={name: row if row.source else self.rows[name] for name, row in rows.items()})

    @property
    def pairs(self) -> list[tuple[Block, Block]]:
        """Source and target of each layer that is loaded."""
        return [(self.source.blocks[row.source], self.target.blocks[n]) for n, row in self.rows.items() if row.source]

    @property
    def unused(self) -> list[Block]:
        used = {row.source for row in self.rows.values()}
        return [block for name, block in self.source.blocks.items() if name not in used]

    def frozen(self, patterns: Sequence[str]) -> list[Block]:
        """The loaded layers that these name: by either side's name, by its start up to a dot, or with `*`."""
        found: dict[str, Block] = {}
        for pattern in patterns:
            named = {
                target.name: target
                for source, target in self.pairs
                if any(fnmatchcase(n, pattern) or f"{n}.".startswith(f"{pattern}.") for n in (source.name, target.name))
            }
            if not named:
                names = ", ".join(dict.fromkeys(source.name for source, _ in self.pairs))
                cause = f"no layer that is loaded is called {pattern!r}, so it cannot be frozen"
                raise StudioError(self.source.subject, cause, f"Choose from: {names}.")
            found |= named
        return list(found.values())

    def check(self) -> None:
        """Raises while a question is open or nothing is loaded."""
        if questions := [f"{name} could take {' or '.join(r.options)}" for name, r in self.rows.items() if r.options]:
            next_step = ("Choose with ", remedies.MAPPING, ", or give a saved mapping.")
            raise Ambiguous(self.source.subject, f"the match is ambiguous: {'; '.join(questions)}", next_step)
        if not self.pairs:
            cause = (
                f"none of its layers ({_listed(self.source)}) is matched with one of "
                f"{self.target.subject} ({_listed(self.target)})"
            )
            raise StudioError(self.source.subject, cause, "Give the target the source's layer sizes, or map by hand.")

    def tensors(self) -> dict[str, Array]:
        """The new value of each target tensor, as it is stored; target networks and second names included."""
        self.check()
        tensors = {}
        for source, target in self.pairs:
            for part, value in converted(self.source, source, target).items():
                binding = target.bindings[part]
                with np.errstate(over="ignore"):
                    stored = np.array(binding.to_stored(value), self.target.tensors[binding.stored].dtype, order="C")
                if not np.isfinite(stored).all():
                    cause = f"{source.name} holds NaN, infinite or too large values"
                    raise StudioError(self.source.subject, cause, "Use an earlier save of it, or skip that layer.")
                tensors[binding.stored] = stored
        return tensors | {
            name: tensors[original] for name, original in self.target.copies.items() if original in tensors
        }


@dataclass(frozen=True)
class Choices:
    """What the user says of a mapping, before its target is known."""

    saved: Path | None = None
    layers: tuple[tuple[str, str | None], ...] = ()  # a target layer, and its source or None
    backbone: bool = False
    copy_to_critic: bool = False

    def apply(self, source: Net, target: Net) -> Mapping:
        mapping = Mapping.read(source, target, self.saved) if self.saved else Mapping.propose(source, target)
        mapping = mapping.backbone_only() if self.backbone else mapping
        for name, chosen in self.layers:
            mapping = mapping.choose(name, chosen)
        return mapping.copied_to_critic() if self.copy_to_critic else mapping


def is_mapping_file(path: Path) -> bool:
    try:
        return _saved_layers(path) is not None
    except StudioError:
        return False


def _saved_layers(path: Path) -> dict[str, str | None]:
    file = LocalSource(path)
    try:
        saved = json.loads(file.read(0, _MAX_FILE_BYTES))
    except (ValueError, RecursionError):
        saved = None
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise StudioError(str(file), "this is not a saved mapping", f"Give the {FILE_NAME} of an earlier import.")
    if saved.get("version") != VERSION:
        cause = f"it has format version {saved.get('version')}, and this program reads version {VERSION}"
        raise StudioError(str(file), cause, "Update RLModel Studio.")
    layers = saved.get("layers")
    if not isinstance(layers, dict) or not all(isinstance(value, str | None) for value in layers.values()):
        raise StudioError(str(file), "its layers are not laid out as a mapping's", "Give each a source's name or null.")
    return layers


def _named(net: Net, name: str) -> Block:
    if name not in net.blocks:
        raise StudioError(net.subject, f"it has no layer {name!r}", f"Its layers are: {', '.join(net.blocks)}.")
    return net.blocks[name]


def _listed(net: Net) -> str:
    about = [block.about.partition(",")[0] for block in net.blocks.values()]
    if len(about) > _MOST_NAMES_LISTED:
        about = [*about[:_MOST_NAMES_LISTED], "..."]
    return "; ".join(about)
