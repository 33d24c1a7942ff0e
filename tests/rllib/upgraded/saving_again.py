"""Builds upgrades in stock Ray in the ways that users do, and saves each again with the actions that it gives."""

import pickle
import runpy
import sys
from pathlib import Path

STOCK = runpy.run_path(str(Path(__file__).parents[1] / "upgrade/stock_ray.py"))
REPLAY = STOCK["REPLAY"]


def config_of(folder):
    """Runs config.py, which imports the files beside it."""
    for name in [name for name in sys.modules if name.startswith("upgraded_")]:
        del sys.modules[name]
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    try:
        return runpy.run_path(str(folder / "config.py"))["config"]
    finally:
        sys.path.remove(str(folder))


def save_again(folder, agents, scripts):
    config = config_of(folder)
    REPLAY["register_stand_in"](agents)
    algorithm = config.algo_class(config=REPLAY["in_one_process"](config.get_state()))
    algorithm.restore_from_path(str(folder))
    later = algorithm.save_to_path(str(folder.parent / "later" / folder.name))
    algorithm.stop()
    return REPLAY["replay"](Path(later), agents, {name: REPLAY["Script"](*script) for name, script in scripts.items()})


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    with REPLAY["without_cluster"]():
        answers = {name: save_again(*request) for name, request in pickle.loads(exchange.read_bytes()).items()}
    exchange.write_bytes(pickle.dumps(answers))
