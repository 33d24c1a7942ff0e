"""Runs a script, and ends it where it would begin to train."""

from __future__ import annotations

import functools
import importlib
import os
import runpy
import sys
from collections.abc import Callable
from typing import Any

from ....user_code.worker import OURS
from . import searches

_ALGORITHM_BASES = (("ray.rllib.algorithms.algorithm", "Algorithm"), ("ray.rllib.agents.trainer", "Trainer"))
_CONFIG_MODULE = "ray.rllib.algorithms.algorithm_config"


class Start(BaseException):
    """What the script was about to train. Raising it ends the script, past any `except Exception` of its own."""

    def __init__(self, trainable: Any, config: Any, place: list[Any] | None) -> None:
        self.trainable, self.config, self.place = trainable, config, place


def is_users(file: str, root: str) -> bool:
    return file.startswith(os.path.join(root, "")) and "site-packages" not in file and not file.startswith(OURS)


class Watch:
    """Stands in every way that starts a training, and notes the line that sets each key of a config object."""

    def __init__(self, root: str) -> None:
        self.root, self.is_stopping = root, True
        self.lines: dict[str, list[Any]] = {}
        homes = [(_module(module), name) for module, name in _ALGORITHM_BASES]
        self.algorithm: Any = next(getattr(module, name) for module, name in homes if module)
        self.config_class = getattr(_module(_CONFIG_MODULE), "AlgorithmConfig", None)
        self._stop_at(self.algorithm, "__init__", _of_algorithm)
        for module in filter(None, map(_module, ("ray.tune", "ray.tune.tune"))):
            self._stop_at(module, "run", _of_run)
            self._stop_at(module, "run_experiments", _of_experiments)
        if _module("ray.tune.tuner"):
            self._stop_at(sys.modules["ray.tune.tuner"].Tuner, "__init__", _of_tuner)
        if self.config_class:
            self._note_lines(self.config_class)

    def run(self, request: dict[str, Any]) -> Start | None:
        """The first training that the script starts, or else the config that it leaves. None if there is neither."""
        start: Start | None
        if "config" in request:  # of a YAML or JSON file
            start = Start(request["algorithm"], request["config"], None)
        else:
            sys.argv = [request["path"], *request["arguments"]]
            sys.path[:0] = [os.path.dirname(request["path"]), os.getcwd()]
            start = self._until_training(lambda: runpy.run_path(request["path"], run_name="__main__"))
        if start and start.trainable is None:
            start.trainable = request["algorithm"]
        start = start and self._of_rllib(start)
        self.is_stopping = False
        return start

    def _until_training(self, code: Callable[[], Any]) -> Start | None:
        try:
            names = code()
        except Start as start:
            return start
        names = names if isinstance(names, dict) else {}
        for value in [names.get("config"), *reversed(list(names.values()))]:
            if self.config_class and isinstance(value, self.config_class):
                return Start(value.algo_class, value, None)
        return Start(None, names["config"], None) if isinstance(names.get("config"), dict) else None

    def _of_rllib(self, start: Start) -> Start | None:
        """The start with an algorithm's class. A function that Tune would run is run in its turn."""
        if isinstance(start.trainable, str):
            start.trainable = importlib.import_module("ray.tune.registry").get_trainable_cls(start.trainable)
        if isinstance(start.trainable, type):
            return start if issubclass(start.trainable, self.algorithm) else None
        inner = self._until_training(lambda: start.trainable(searches.first_trial(start.config)))
        return inner and self._of_rllib(inner)

    def _stop_at(self, owner: Any, name: str, convert: Callable[..., tuple[Any, Any]]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def stop(*args: Any, **kwargs: Any) -> Any:
            if owner is self.algorithm and not self.is_stopping:  # subclasses hold on to this function
                return original(*args, **kwargs)
            trainable, config = convert(*args, **kwargs)
            raise Start(trainable, {} if config is None else config, self._users_line())

        setattr(owner, name, stop)

    def _note_lines(self, config_class: Any) -> None:
        original = config_class.__setattr__

        def set_and_note(config: Any, key: str, value: Any) -> None:
            is_change = self.is_stopping and sys._getframe(1).f_code.co_name != "__init__"
            place = self._users_line() if is_change and vars(config).get(key) is not value else None
            if place:
                self.lines[key] = place
            original(config, key, value)

        config_class.__setattr__ = set_and_note

    def _users_line(self) -> list[Any] | None:
        frame: Any = sys._getframe()
        while frame and not is_users(frame.f_code.co_filename, self.root):
            frame = frame.f_back
        return [frame.f_code.co_filename, frame.f_lineno] if frame else None


def _module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def _with_env(config: Any, env: Any) -> Any:
    if env is None:
        return config
    return config.environment(env) if hasattr(config, "environment") else dict(config or {}, env=env)


def _of_algorithm(algorithm: Any, config: Any = None, env: Any = None, *_: Any, **__: Any) -> tuple[Any, Any]:
    return type(algorithm), _with_env(config, env)


def _of_run(run_or_experiment: Any, *_: Any, config: Any = None, **__: Any) -> tuple[Any, Any]:
    is_experiment = isinstance(run_or_experiment, list) or hasattr(run_or_experiment, "spec")
    return _of_experiments(run_or_experiment) if is_experiment else (run_or_experiment, config)


def _of_tuner(_: Any, trainable: Any = None, *, param_space: Any = None, **__: Any) -> tuple[Any, Any]:
    return trainable, param_space


def _of_experiments(experiments: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
    several = experiments.values() if isinstance(experiments, dict) else experiments
    first = experiments if hasattr(experiments, "spec") else next(iter(several))
    spec = getattr(first, "spec", first)
    return spec["run"], _with_env(spec.get("config"), spec.get("env"))
