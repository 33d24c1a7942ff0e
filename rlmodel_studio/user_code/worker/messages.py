"""Requests and answers: JSON, with its arrays in an .npz file. Neither side ever unpickles what the other wrote."""

from __future__ import annotations

import json
import os
from typing import Any

import numpy as np


class Refusal(Exception):
    """A foreseen failure. Its arguments are the cause, and then the pieces of the next step.

    A piece such as "<code>" or "<python>" stands for that remedy, which the client words.
    """


def write(folder: str, name: str, message: Any) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> dict[str, str]:
        key = str(len(arrays))
        arrays[key] = np.asarray(value)
        return {"$array": key}

    text, path = json.dumps(message, default=set_aside), os.path.join(folder, name)
    np.savez(path + ".npz", **arrays)
    with open(path + ".part", "w", encoding="ascii") as file:
        file.write(text)
    os.replace(path + ".part", path + ".json")


def read(folder: str, name: str) -> Any:
    path = os.path.join(folder, name)
    with np.load(path + ".npz", allow_pickle=False) as arrays, open(path + ".json", encoding="ascii") as file:
        return json.load(file, object_hook=lambda found: arrays[found["$array"]] if "$array" in found else found)
