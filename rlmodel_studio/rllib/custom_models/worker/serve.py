"""One request: run the user's file, build the model, load its weights, play the test episodes, and trace a step."""

from __future__ import annotations

from typing import Any

from ....user_code.worker.absent import Absences
from ....user_code.worker.serving import Begin, failure, serve
from . import guards


def main(folder: str) -> None:
    serve(folder, _answer)


def _answer(request: dict[str, Any], begin: Begin, absences: Absences) -> dict[str, Any]:
    begin("rllib")
    guards.keep_ray_off()
    import ray.rllib

    from .unpickling import unpickled
    from .user_file import UserModule, allow_preprocessors

    begin("file")
    allow_preprocessors()
    absences.watch_imports()
    user = UserModule(request["path"], request["source"].tobytes(), request["chosen"])
    if request["pickled"]:
        begin("pickle")
        user.names.update(unpickled(request["pickled"], user.names, absences))
    absences.is_strict = True
    begin("model")
    from .answering import answer_for

    return dict(answer_for(request, user, begin, failure), ray=ray.__version__)
