"""Usage: python __main__.py FOLDER. Answers the requests on standard input, until that closes. FOLDER is scratch."""

import importlib
import os
import sys
import types

# Under a name of its own and off the path, so that no module of ours hides one of the user's.
HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
sys.dont_write_bytecode = True
package = sys.modules["_rlmodel"] = types.ModuleType("_rlmodel")
package.__path__ = [os.path.dirname(os.path.dirname(os.path.dirname(HERE)))]
requests, relay = os.pipe()
importlib.import_module("_rlmodel.user_code.worker.lifetime").end_with_parent(sys.argv[1], relay)
answers = os.dup(1)
os.dup2(2, 1)  # what the user's code prints goes to the log
importlib.import_module("_rlmodel.rllib.environments.worker.serve").main(requests, answers)
