"""Usage: python __main__.py MODULE FOLDER. The module reads the request in FOLDER, and writes the answer beside it."""

import importlib
import os
import sys
import types

# Under a name of its own and off the path, so that no module of ours hides one of the user's.
HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
sys.dont_write_bytecode = True
package = sys.modules["_rlmodel"] = types.ModuleType("_rlmodel")
package.__path__ = [os.path.dirname(os.path.dirname(HERE))]
module, folder = sys.argv[1:]
importlib.import_module("_rlmodel.user_code.worker.lifetime").end_with_parent(folder)
importlib.import_module("_rlmodel." + module).main(folder)
