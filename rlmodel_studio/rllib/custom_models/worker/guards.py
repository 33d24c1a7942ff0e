"""Keeps the user's code from starting Ray, or starting to train."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
import threading
from typing import Any, Iterator

from ....user_code.worker.lifetime import TrainingStarts

_RAY_HOMES = ("ray", "ray.worker", "ray._private.worker")
_TRAINING = (
    ("ray.tune", "run"),
    ("ray.tune", "run_experiments"),
    ("ray.tune", "Tuner.__init__"),
    ("ray.tune", "Trainable.__init__"),
    ("ray.rllib.agents.trainer", "Trainer.__init__"),
    ("ray.rllib.algorithms.algorithm", "Algorithm.__init__"),
)
TRAINING_MODULES = {module for module, _ in _TRAINING}
_ALGORITHM_BASES = ("Trainable", "Trainer", "Algorithm")
_algorithms_allowed = threading.Event()


def keep_ray_off() -> None:
    """A default Ray listens on the network and queries cloud metadata addresses, and a model needs none."""
    import ray

    def refuse(*args: Any, **kwargs: Any) -> None:
        raise RuntimeError("RLModel Studio builds the model without a Ray cluster")

    for name in _RAY_HOMES:
        module = sys.modules.get(name)
        if module and "init" in vars(module):
            vars(module)["init"] = lambda *args, **kwargs: None
    # Every other way to start Ray, such as cluster_utils.Cluster, makes a Node.
    node = importlib.import_module("ray._private.node" if "ray._private.worker" in sys.modules else "ray.node")
    node.Node.__init__ = refuse
    for name in ("ray.services", "ray._private.services", "ray.util"):
        if name in sys.modules:  # it would ask the route to a public address
            vars(sys.modules[name])["get_node_ip_address"] = lambda *args, **kwargs: "127.0.0.1"
    ray.shutdown = lambda *args, **kwargs: None


def stop_training() -> None:
    """Makes every way to train, in the modules that are imported by now, raise TrainingStarts."""
    for module, path in _TRAINING:
        owner_name, _, name = path.rpartition(".")
        owner = getattr(sys.modules.get(module), owner_name, None) if owner_name else sys.modules.get(module)
        if owner is not None:
            setattr(owner, name, _stopping(getattr(owner, name, None), owner_name in _ALGORITHM_BASES))


def _stopping(original: Any, makes_algorithm: bool) -> Any:
    def stop(*args: Any, **kwargs: Any) -> Any:
        if makes_algorithm and _algorithms_allowed.is_set():
            return original(*args, **kwargs)
        raise TrainingStarts

    return functools.wraps(original)(stop) if makes_algorithm else stop


def allow_algorithms() -> None:
    """Lets an algorithm be made again, once the user's script has run. Ray stays off, and so does Tune."""
    _algorithms_allowed.set()  # Ray copies methods into subclasses, so putting the originals back would miss some


@contextlib.contextmanager
def until_training() -> Iterator[None]:
    stop_training()
    with contextlib.suppress(TrainingStarts):
        yield
