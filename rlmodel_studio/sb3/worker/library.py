"""Stable-Baselines3 as a user's file meets it: the installed one, which may not train, or else a few of its names."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
import types
from typing import Any, Iterator

import torch

from ...user_code.worker.lifetime import TrainingStarts

_PACKAGE = "stable_baselines3"


class BaseFeaturesExtractor(torch.nn.Module):  # type: ignore[misc]
    """The members that an extractor gets from Stable-Baselines3's base class."""

    def __init__(self, observation_space: Any, features_dim: int = 0) -> None:
        super().__init__()
        self._observation_space, self._features_dim = observation_space, features_dim

    @property
    def features_dim(self) -> int:
        return self._features_dim


def prepare_library() -> None:
    if importlib.util.find_spec(_PACKAGE):
        algorithm = importlib.import_module(_PACKAGE + ".common.base_class").BaseAlgorithm
        algorithm.__init__ = algorithm.load = _stop
        return
    # Any other name of it is absent, like that of any module that is not installed.
    names = (_PACKAGE, _PACKAGE + ".common", _PACKAGE + ".common.torch_layers")
    for name in names:
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = []
        parent, _, own = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], own, sys.modules[name])
    vars(sys.modules[names[-1]])["BaseFeaturesExtractor"] = BaseFeaturesExtractor


def _stop(*args: Any, **kwargs: Any) -> None:
    raise TrainingStarts


@contextlib.contextmanager
def until_training() -> Iterator[None]:
    with contextlib.suppress(TrainingStarts):
        yield
