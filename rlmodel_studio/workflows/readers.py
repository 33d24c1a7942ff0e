"""The readers that the studio has. A new framework is one more entry here."""

from collections.abc import Iterator
from typing import Any

from rlmodel_studio.policy.reader import Reader
from rlmodel_studio.rllib.reader import RllibReader


def readers() -> Iterator[Reader[Any, Any]]:
    """Each reader, in the order in which they are tried. A later one is imported only when its turn comes."""
    yield RllibReader()
    from rlmodel_studio.sb3.reader import Sb3Reader

    yield Sb3Reader()
    from rlmodel_studio.transfer.weight_files import WeightFileReader

    yield WeightFileReader()


def reader_named(name: str) -> Reader[Any, Any]:
    return next(reader for reader in readers() if reader.name == name)
