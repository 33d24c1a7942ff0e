"""One request: run the script until it would train, describe its config, build its module and take a sample."""

from __future__ import annotations

import json
import os
import traceback
import warnings
from typing import Any

from ....user_code.worker import lifetime
from ...custom_models.worker import guards
from . import describing, sampling, stopping


def main(folder: str) -> None:
    def begin(stage: str) -> None:
        answer["stage"] = stage
        with open(os.path.join(folder, "stage"), "w", encoding="ascii") as file:
            file.write(stage)

    warnings.simplefilter("ignore")
    with open(os.path.join(folder, "request.json"), encoding="utf-8") as file:
        request = json.load(file)
    lifetime.limit(request["seconds"], request["memory_bytes"])
    answer: dict[str, Any] = {}
    try:
        begin("rllib")
        guards.keep_ray_off()
        import ray.rllib

        answer["ray"] = ray.__version__
        begin("script")
        watch = stopping.Watch(request["root"])
        start = watch.run(request)
        if start:
            answer.update(describing.start_of_training(start), lines=watch.lines)
            begin("build")
            sampling.build_and_sample(start, answer, lambda: begin("sample"))
    except BaseException as error:  # sys.exit() too
        answer["failure"] = _failure(error, request["root"])
    with open(os.path.join(folder, "answer.json"), "w", encoding="utf-8") as file:
        json.dump(answer, file)
    os._exit(0)  # the user's threads and exit handlers must not hold up the check


def _failure(error: BaseException, root: str) -> dict[str, Any]:
    while error.__cause__ and not str(error):  # RLlib wraps an environment's error in one that says nothing
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)
    own = [[frame.filename, frame.lineno] for frame in frames if stopping.is_users(frame.filename, root)]
    kinds = [kind.__name__ for kind in type(error).__mro__]
    return {"kinds": kinds, "message": str(error)[:2000], "place": own[-1] if own else None}
