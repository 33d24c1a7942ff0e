"""Usage: python __main__.py FOLDER. Reads request.json in FOLDER, and writes answer.json beside it."""

import importlib
import os
import sys
import types

# Under names of their own and off the path, so that no module of ours hides one of the user's.
HERE = os.path.dirname(os.path.abspath(__file__))
SHARED = os.path.join(os.path.dirname(os.path.dirname(HERE)), "custom_models", "worker")
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
sys.dont_write_bytecode = True
for name, folder in (("_rlmodel_worker", SHARED), ("_rlmodel_script_run", HERE)):
    package = sys.modules[name] = types.ModuleType(name)
    package.__path__ = [folder]
guards = importlib.import_module("_rlmodel_worker.guards")
guards.end_with_parent(sys.argv[1])
importlib.import_module("_rlmodel_script_run.serve").main(sys.argv[1], guards)
