"""One request: run the user's file, and trace each copy of their feature extractor."""

from __future__ import annotations

from typing import Any

from ...user_code.worker.absent import Absences
from ...user_code.worker.serving import Begin, serve
from ...user_code.worker.user_file import UserFile


def main(folder: str) -> None:
    serve(folder, _answer)


def _answer(request: dict[str, Any], begin: Begin, absences: Absences) -> dict[str, Any]:
    begin("torch")
    from .extractors import traced_extractor
    from .library import prepare_library, until_training

    prepare_library()
    begin("file")
    absences.watch_imports()
    user = UserFile(request["path"], request["source"].tobytes(), request["chosen"], until_training)
    absences.is_strict = True
    begin("model")
    return {"notes": [], "extractors": {place: traced_extractor(request, user, place) for place in request["places"]}}
