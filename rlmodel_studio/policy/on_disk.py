"""A policy whose weights lie in files, so that a large one need not be held in memory beside a runtime's copy."""

import copy
import ctypes
import gc
import platform
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.policy.policy import Policy


class WeightsOnDisk(Mapping[str, Array]):
    """Weights that are read at each use. Pickled, they are only their paths, which mean nothing on another machine."""

    def __init__(self, weights: Mapping[str, Array], folder: Path) -> None:
        self._files = {role: folder / f"{number}.npy" for number, role in enumerate(weights)}
        for role, file in self._files.items():
            np.save(file, np.require(weights[role], requirements=["C_CONTIGUOUS"]))

    def __getitem__(self, role: str) -> Array:
        weight: Array = np.load(self._files[role])
        return weight

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def with_weights_on_disk(policy: Policy, folder: Path) -> Policy:
    """The same policy, which holds on to nothing of its checkpoint. `folder` is empty, and must outlive it."""
    # A filter's statistics are views of the checkpoint's bytes too, and the smallest view keeps them all.
    return replace(copy.deepcopy(replace(policy, weights={})), weights=WeightsOnDisk(policy.weights, folder))


def free_large_copies(policy: Policy) -> None:
    """Frees copies of a large policy's weights that only reference cycles still hold."""
    if isinstance(policy.weights, WeightsOnDisk):
        gc.collect()
        if platform.libc_ver()[0] == "glibc":  # which keeps what one thread freed, and takes more for the next
            ctypes.CDLL(None).malloc_trim(0)
