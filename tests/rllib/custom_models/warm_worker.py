"""Serves the worker's requests from forks of one process that has imported RLlib, which is most of a request's time."""

import atexit
import contextlib
import os
import subprocess
import sys
from functools import cache
from unittest import mock

from rlmodel_studio.user_code import process, worker

_SERVER = """\
import importlib, os, sys, types
sys.dont_write_bytecode = True
package = sys.modules["_rlmodel"] = types.ModuleType("_rlmodel")
package.__path__ = [sys.argv[1]]
serve = importlib.import_module("_rlmodel.rllib.custom_models.worker.serve")
serve.guards.keep_ray_off()
import ray.rllib.algorithms.ppo, torch._dynamo
served = os.fdopen(int(sys.argv[2]), "w")
for line in sys.stdin:
    child = os.fork()
    if not child:
        serve.main(line.strip())
    os.waitpid(child, 0)
    print("served", file=served, flush=True)
"""


@cache
def _server():
    ours, theirs = os.pipe()
    command = [sys.executable, "-c", _SERVER, worker.OURS, str(theirs)]
    variables = os.environ | {"RLLIB_TEST_NO_TF_IMPORT": "1", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "-1"}
    server = subprocess.Popen(command, stdin=subprocess.PIPE, env=variables, text=True, pass_fds=[theirs])
    os.close(theirs)
    served = os.fdopen(ours)
    atexit.register(lambda: (server.stdin.close(), server.wait(), served.close()))
    return server, served


@contextlib.contextmanager
def warm_worker():
    """Inside the block, a torch request for this interpreter goes to the warm process."""
    run_cold = process._run

    def run(code, framework, folder, *others):
        if code.python or framework != "torch" or not hasattr(os, "fork"):
            return run_cold(code, framework, folder, *others)
        server, served = _server()
        print(folder, file=server.stdin, flush=True)
        assert served.readline(), "the warm worker has ended"
        return 0, process._STAGES[(folder / "stage").read_text()][1], ""

    with mock.patch.object(process, "_run", run):
        yield
