"""Starts a private Ray: loopback only, with a token, no dashboard and no contact with any outside address."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rlmodel_studio.errors import StudioError

_SETTINGS = {
    # Despite its name this counts on Linux too: without it Ray replaces 127.0.0.1 by the LAN address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    # Under `uv run`, Ray would otherwise copy the working folder and start every worker through uv.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_OBJECT_STORE_BYTES = 200 * 2**20  # Larger objects spill to the temporary folder.
_LONGEST_TEMP_PATH = 40  # Ray puts Unix sockets below it, and their paths end at 107 bytes.


def prepare_environment() -> None:
    """Sets what Ray reads as it is imported. Call it early in a process that imports Ray before `private_ray`."""
    if _is_prepared():
        return
    if "ray" in sys.modules:
        raise RuntimeError("Ray was imported before prepare_environment(), so it cannot be kept on loopback")
    os.environ.update(_SETTINGS, RAY_AUTH_TOKEN=secrets.token_hex(32))


def _is_prepared() -> bool:
    return _SETTINGS.items() <= os.environ.items() and "RAY_AUTH_TOKEN" in os.environ


def make_temp_folder() -> Path:
    """A new folder, readable by this user alone, whose path is short enough for Ray's sockets."""
    fits = len(os.fsencode(tempfile.gettempdir())) + len("/rlms-12345678") <= _LONGEST_TEMP_PATH
    return Path(tempfile.mkdtemp(prefix="rlms-", dir=None if fits or os.name == "nt" else "/tmp"))


def silence_api_server() -> None:
    """Keeps Ray from starting its API server.

    Even with the dashboard and statistics off, that server queries cloud metadata addresses. No setting stops it.
    """
    prepare_environment()
    import ray
    from ray._private.node import Node

    if not hasattr(Node, "start_api_server"):
        raise StudioError(
            f"Ray {ray.__version__}",
            "this release cannot be kept from contacting outside addresses",
            "Install the Ray release that packaging/constraints.txt names.",
        )
    Node.start_api_server = lambda *_, **__: None


@contextmanager
def private_ray(num_cpus: int | None = None, temp_folder: Path | None = None) -> Iterator[None]:
    """Runs a private Ray in this process for the length of the block, and then removes its temporary folder."""
    silence_api_server()
    import ray

    folder = temp_folder or make_temp_folder()
    try:
        ray.init(
            address="local",
            num_cpus=num_cpus,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            resources={"TPU": 0},  # Counting TPUs would ask a metadata address too.
            logging_level="ERROR",
            _node_ip_address="127.0.0.1",
            _temp_dir=str(folder),
        )
        yield
    finally:
        ray.shutdown()
        shutil.rmtree(folder, ignore_errors=True)


def has_lost_a_process() -> bool:
    """Whether one of the processes that `private_ray` started has died. Ray itself takes a minute to notice."""
    from ray._private import worker

    return bool(worker._global_node.dead_processes())
