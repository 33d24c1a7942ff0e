"""Builds the user's feature extractor, loads its weights, runs it on the test inputs, and traces it."""

from __future__ import annotations

import importlib
import sys
from collections import OrderedDict
from typing import Any

import numpy as np
import torch

from ...user_code.worker.absent import used
from ...user_code.worker.messages import Refusal
from ...user_code.worker.torch_trace import trace
from ...user_code.worker.user_file import UserFile


def traced_extractor(request: dict[str, Any], user: UserFile, place: str) -> dict[str, Any]:
    """The extractor whose tensors are stored under `place`, such as `actor.features_extractor`."""
    kind = _users(user, user.chosen or request["name"], "feature extractor")
    extractor = kind(_space(request["space"]), **_with_classes(request["arguments"], user))
    model = extractor
    for name in reversed(place.split(".")):  # so that each layer has its stored name
        model, inner = torch.nn.Module(), model
        model.add_module(name, inner)
    _load(model, {name: x for name, x in request["tensors"].items() if name.startswith(place + ".")})
    model.eval()

    def step(leaves: list[Any]) -> dict[str, Any]:
        return {"features": extractor(dict(zip(request["keys"], leaves)) if request["keys"] else leaves[0])}

    with torch.no_grad():
        features = [step([torch.tensor(x) for x in leaves])["features"].numpy() for leaves in request["inputs"]]
        graph = trace(model, step, [np.array(x) for x in request["inputs"][0]])
    return {"graph": graph, "features": features, "parameters": [name for name, _ in model.named_parameters()]}


def _users(user: UserFile, name: str, what: str) -> Any:
    found = user.names.get(name)
    if not callable(found) or used(found):
        advice = "Give the file that does. If the extractor has another name now, give FILE:CLASS."
        raise used(found) or Refusal(f"the file does not define the {what} {name}", advice)
    return found


def _with_classes(value: Any, user: UserFile) -> Any:
    """An argument, with the class or function for each name of one. Only torch's layers are taken from elsewhere."""
    if isinstance(value, dict) and "$name" in value:
        short = value["$name"].rpartition(".")[2]
        is_torchs = value["$name"].startswith("torch.nn.modules.") and hasattr(torch.nn, short)
        return getattr(torch.nn, short) if is_torchs else _users(user, short, "argument")
    if isinstance(value, dict) and "$tuple" in value:
        return tuple(_with_classes(value["$tuple"], user))
    if isinstance(value, dict):
        return {key: _with_classes(item, user) for key, item in value.items()}
    return [_with_classes(item, user) for item in value] if isinstance(value, list) else value


def _space(described: dict[str, Any]) -> Any:
    """The saved space, of the package that the user's file has imported."""
    has_gym = "gym" in sys.modules and "gymnasium" not in sys.modules
    spaces = importlib.import_module("gym.spaces" if has_gym else "gymnasium.spaces")
    if described["kind"] == "Dict":
        return spaces.Dict(OrderedDict((key, _space(part)) for key, part in described["parts"]))
    if described["kind"] == "Box":
        return spaces.Box(described["low"], described["high"], dtype=described["low"].dtype)
    return getattr(spaces, described["kind"])(described["size"])


def _load(model: Any, tensors: dict[str, Any]) -> None:
    own = {name: tuple(x.shape) for name, x in model.state_dict().items()}
    for name in sorted(own.keys() | tensors.keys()):
        built, saved = own.get(name, "absent"), tensors[name].shape if name in tensors else "absent"
        if built != saved:
            cause = f"the tensor {name} is {built} in the code, and {saved} in the agent"
            raise Refusal(cause, "Give the code as it was when the agent trained.")
    model.load_state_dict({name: torch.tensor(x) for name, x in tensors.items()})
