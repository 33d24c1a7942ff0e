"""Usage: python __main__.py FOLDER. Reads the request in FOLDER, and writes the answer beside it."""

import importlib
import os
import sys
import types

# Under a name of its own and off the path, so that no module of ours hides one of the user's.
HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
sys.dont_write_bytecode = True
package = sys.modules["_rlmodel_worker"] = types.ModuleType("_rlmodel_worker")
package.__path__ = [HERE]
importlib.import_module("_rlmodel_worker.guards").end_with_parent(sys.argv[1])
importlib.import_module("_rlmodel_worker.serve").main(sys.argv[1])
