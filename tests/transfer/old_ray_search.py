"""Run by an old Ray's own Python: a two-trial Tune search from a checkpoint. Prints how far each trial's weights are
from the given ones, as its first iteration starts and after it.

Usage: old_ray_search.py CHECKPOINT WEIGHTS.npz CONFIG_JSON RESULTS_FOLDER [MODEL.py]
"""

import json
import runpy
import sys

import numpy as np
import ray
from ray import tune
from ray.tune.registry import get_trainable_cls

checkpoint, weights_file, config, results = sys.argv[1:5]
due = dict(np.load(weights_file))
is_ray_2 = ray.__version__.startswith("2.")


def distance(trainer):
    if getattr(trainer, "learner_group", None):
        weights = trainer.learner_group.get_weights()["default_policy"]
    else:
        weights = trainer.get_policy().get_weights()
    return max(float(np.abs(weights[name] - value).max()) for name, value in due.items())


class Watched(get_trainable_cls("PPO")):
    def train(self):
        at_start = distance(self)
        return dict(super().train(), at_start=at_start, at_end=distance(self), done=True)


where = {"_node_ip_address": "127.0.0.1", "include_dashboard": False}
if ray.__version__.startswith("0."):
    where = {"node_ip_address": "127.0.0.1", "include_webui": False, "redis_max_memory": 10**8}
ray.init(num_cpus=1, object_store_memory=10**8, **where)
for model in sys.argv[5:]:
    runpy.run_path(model, run_name="__main__")
config = dict(json.loads(config), lr=tune.grid_search([0.0, 0.01]))
folder = {"storage_path" if is_ray_2 and not ray.__version__.startswith("2.3.") else "local_dir": results}
analysis = tune.run(Watched, config=config, restore=checkpoint, verbose=0, **folder)
found = {str(t.config["lr"]): [t.last_result["at_start"], t.last_result["at_end"]] for t in analysis.trials}
print("RESULT", json.dumps({"ray": ray.__version__, "trials": found}))
