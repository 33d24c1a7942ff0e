"""Run by an old Ray's own Python: a two-trial Tune search from a checkpoint. Prints how far each trial's weights are
from the given ones, as its first iteration starts, after it, and after the second.

Usage: old_ray_search.py CHECKPOINT WEIGHTS.npz CONFIG_JSON RESULTS_FOLDER [MODEL.py]
If CHECKPOINT does not exist, one is trained at another rate instead, and its path is printed.
"""

import json
import os
import runpy
import sys

import numpy as np
import ray
from ray import tune
from ray.tune.registry import get_trainable_cls

checkpoint, weights_file, config, results = sys.argv[1:5]
due, config = dict(np.load(weights_file)), json.loads(config)


def distance(trainer):
    if getattr(trainer, "learner_group", None):
        weights = trainer.learner_group.get_weights()["default_policy"]
    else:
        weights = trainer.get_policy().get_weights()
    weights = weights if isinstance(weights, dict) else {str(at): value for at, value in enumerate(weights)}
    return max(float(np.abs(np.asarray(weights[name]) - value).max()) for name, value in due.items())


class Watched(get_trainable_cls("PPO")):
    def train(self):
        distances = [distance(self)]
        for _ in range(2):
            result = super().train()
            distances.append(distance(self))
        return dict(result, distances=distances, done=True)


where = {"_node_ip_address": "127.0.0.1", "include_dashboard": False}
if ray.__version__.startswith("0."):
    where = {"node_ip_address": "127.0.0.1", "include_webui": False, "redis_max_memory": 10**8}
ray.init(num_cpus=1, object_store_memory=10**8, **where)
for model in sys.argv[5:]:
    runpy.run_path(model, run_name="__main__")
if not os.path.exists(checkpoint):
    trainer = get_trainable_cls("PPO")(config=dict(config, lr=1e-4))
    trainer.train()
    saved = trainer.save(checkpoint)
    print("RESULT", json.dumps({"checkpoint": saved if isinstance(saved, str) else checkpoint}))
    sys.exit()
config["lr"] = tune.grid_search([0.0, 0.01])
folder = {"local_dir" if ray.__version__.startswith("0.") else "storage_path": results}
analysis = tune.run(Watched, config=config, restore=checkpoint, verbose=0, **folder)
found = {str(trial.config["lr"]): trial.last_result["distances"] for trial in analysis.trials}
print("RESULT", json.dumps({"ray": ray.__version__, "trials": found}))
