"""Plays an exported policy in the environment's own structures. It needs NumPy and the format's runtime alone.

    agent = Agent()                    # or Agent(batch_size=8), for a vector environment
    agent.reset()                      # when an episode starts; agent.reset(rows) for some rows of a batch
    action = agent.act(observation)    # ready for env.step

manifest.json says which input and output is which.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np


class Runner:
    """Keeps a policy's memory between steps, for one environment or for a batch of them.

    After a step, `outputs` holds every output of the model, and `noise` the random numbers that it was given.
    """

    def __init__(self, folder: Path, step: Callable[..., Any], batch_size: int | None, seed: int | None) -> None:
        self.manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
        self.batch_size = batch_size
        self.outputs: dict[str, Any] = {}
        self.noise: dict[str, Any] = {}
        self._inputs, self._rows = self.manifest["inputs"], 1 if batch_size is None else batch_size
        self._step, self._random = for_any_batch(step, self._inputs), np.random.default_rng(seed)
        self._initial: dict[str, Any] = {}
        if self._with_role("state"):
            with np.load(folder / "initial_state.npz") as file:
                self._initial = dict(file)
        self.state = {name: np.repeat(row, self._rows, axis=0) for name, row in self._initial.items()}
        self._has_acted = np.zeros(self._rows, bool)
        self._last_actions: dict[str, Any] = {}

    def reset(self, rows: Any = None) -> None:
        """Starts a new episode in all rows, or in those given as indices or as a mask such as `terminated`."""
        chosen = np.arange(self._rows) if rows is None else np.atleast_1d(rows)
        if chosen.size:
            self._has_acted[chosen] = False
            for name, row in self._initial.items():
                self.state[name][chosen] = row

    def act(
        self, observation: Any, reward: Any = None, previous_action: Any = None, noise: Mapping[str, Any] | None = None
    ) -> Any:
        """The action for `env.step`. A batch is a list of observations, or arrays as a vector environment gives them.

        `reward` is that of the step before, for a policy that reads it. `previous_action` is the one that the
        environment got, if you overrode the policy's. `noise` replays the draws that `self.noise` once held.
        """
        spaces = self.manifest["spaces"]
        values = self._batch(spaces["observation"], observation)
        if self._with_role("reward"):
            values["prev_reward"] = self._reward(reward)
        if self._with_role("previous_action"):
            given = self._last_actions if previous_action is None else self._batch(spaces["action"], previous_action)
            values.update({f"prev_{name}": value for name, value in given.items()})
        elif previous_action is not None and self._initial:
            raise ValueError("previous_action: this export cannot be told; export it with --feed-prev-action")
        if not any(port["role"] == "valid" for port in self.manifest["outputs"].values()):
            for name, value in values.items():
                if value.dtype.kind == "f" and np.isnan(value).any():
                    raise ValueError(f"{name} holds NaN, for which the policy has no action")
        self.noise = {name: self._noise(name, port, noise) for name, port in self._with_role("noise").items()}

        inputs = {**to_ports(self._inputs, values, self._rows), **self.noise, **self.state}
        self.outputs = {name: np.array(value) for name, value in self._step(inputs).items()}
        for name, port in self.manifest["outputs"].items():
            if port["role"] == "state":
                self.state[port["feeds"]] = self.outputs[name].copy()
        self._has_acted[:] = True
        self._last_actions = from_ports(self.manifest["outputs"], self.outputs)
        if self.batch_size is None:
            return nested(spaces["action"], self._last_actions, 0)
        if isinstance(observation, list):
            return [nested(spaces["action"], self._last_actions, row) for row in range(self._rows)]
        return nested(spaces["action"], self._last_actions, None)

    @property
    def valid(self) -> Any:
        """Whether the last step's input was finite: a bool, or one for each row. It needs an export with --valid."""
        if "valid" not in self._last_actions:
            raise ValueError("valid: it is known after a step, and only in an export made with --valid")
        valid = self._last_actions["valid"].astype(bool)
        return bool(valid[0]) if self.batch_size is None else valid

    def _with_role(self, role: str) -> dict[str, Any]:
        return {name: port for name, port in self._inputs.items() if port["role"] == role}

    def _batch(self, space: Any, value: Any) -> dict[str, Any]:
        """An array for each leaf, with the batch axis first."""
        if self.batch_size is not None and not isinstance(value, list):
            return leaves(space, value, (self._rows,))
        rows = [value] if self.batch_size is None else value
        if len(rows) != self._rows:
            raise ValueError(f"the list has {len(rows)} entries, and the batch has {self._rows} rows")
        return _stacked([leaves(space, row) for row in rows])

    def _reward(self, reward: Any) -> Any:
        if reward is None and self._has_acted.any():
            raise ValueError("this policy reads the reward of the step before: call act(observation, reward)")
        rewards = np.asarray(0 if reward is None else reward, np.float32).reshape(-1)
        return np.where(self._has_acted, np.broadcast_to(rewards, self._rows), np.float32(0))

    def _noise(self, name: str, port: Any, given: Mapping[str, Any] | None) -> Any:
        shape = (self._rows, *port["shape"][1:])
        if given is None:
            return draw_noise(port["distribution"], shape, self._random)
        return np.asarray(given[name], np.float32).reshape(shape)


def draw_noise(distribution: str, shape: tuple[int, ...], random: Any) -> Any:
    return random.random(shape, np.float32) if distribution == "uniform" else random.standard_normal(shape, np.float32)


def leaves(space: Any, value: Any, batch: tuple[int, ...] = ()) -> dict[str, Any]:
    """The arrays in a value of one of the manifest's `spaces`, by name. What does not fit the space is refused."""
    kind = space["type"]
    if kind == "Repeated":
        if batch or len(value) > space["max_len"]:
            raise ValueError(
                f"{space['length']}: give each observation on its own, with up to {space['max_len']} items"
            )
        items = [leaves(space["item"], item) for item in value]
        padding = [_blank(space["item"])] * (space["max_len"] - len(items))
        return {space["length"]: np.array(len(items)), **_stacked(items + padding)}
    if "parts" not in space:
        return {space["name"]: _checked(space, value, batch)} if "name" in space else {}
    if kind == "Dict" and not (isinstance(value, Mapping) and set(value) == set(space["keys"])):
        raise ValueError(f"the policy takes a dict with the keys {space['keys']}")
    if kind == "Tuple" and not (isinstance(value, (tuple, list)) and len(value) == len(space["parts"])):
        raise ValueError(f"the policy takes a tuple of {len(space['parts'])}")
    found = {}
    for position, part in enumerate(space["parts"]):
        found.update(leaves(part, value[space["keys"][position] if kind == "Dict" else position], batch))
    return found


def _checked(leaf: Any, value: Any, batch: tuple[int, ...]) -> Any:
    given, shape = np.asarray(value), (*batch, *leaf["shape"])
    if given.dtype.kind not in "biuf" or given.shape != shape:
        raise ValueError(f"{leaf['name']} is {given.dtype} of shape {given.shape}; the policy takes shape {shape}")
    with np.errstate(all="ignore"):
        array = given.astype(leaf["dtype"])
    fits = array.dtype.kind == "f" or np.array_equal(array, given)
    if fits and leaf["type"] != "Box":
        fits = ((array >= leaf["low"]) & (array <= leaf["high"])).all()
    if not fits:
        raise ValueError(f"{leaf['name']} holds values that are not in its {leaf['type']} space of {leaf['dtype']}")
    return array


def _blank(space: Any) -> dict[str, Any]:
    """What pads a list. The policy does not read it."""
    if space["type"] == "Repeated":
        return leaves(space, [])
    if "name" in space:
        return {space["name"]: np.zeros(space["shape"], space["dtype"])}
    return {name: value for part in space.get("parts", ()) for name, value in _blank(part).items()}


def _stacked(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def nested(space: Any, values: Mapping[str, Any], row: int | None) -> Any:
    """A value of the space from an array for each leaf: one row of them, or all."""
    if "parts" in space:
        parts = [nested(part, values, row) for part in space["parts"]]
        return {key: parts[at] for at, key in enumerate(space["keys"])} if space["type"] == "Dict" else tuple(parts)
    batch = values[space["name"]].astype(space["dtype"])
    if row is None:
        return batch
    return int(batch[row]) if space["type"] == "Discrete" else batch[row]


def to_ports(inputs: Mapping[str, Any], values: Mapping[str, Any], rows: int) -> dict[str, Any]:
    """The model's inputs, but for state and noise, from values under their usual names, such as `obs`."""
    given = {}
    for name, port in inputs.items():
        if port["role"] in ("state", "noise"):
            continue
        shape, usual_name = (rows, *port["shape"][1:]), port.get("stands_for", name)
        if "fill" in port or (port["role"] == "previous_action" and usual_name not in values):
            value = np.full(shape, port.get("fill", 0))
        else:
            value = values[usual_name]
        if port.get("channels_first"):
            value = value.transpose(0, 3, 1, 2)
        if "divided_by" in port:
            value = value / port["divided_by"]
        given[name] = np.ascontiguousarray(value, port["dtype"]).reshape(shape)
    return given


def from_ports(outputs: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """The model's outputs under their usual names, such as `action`. A game engine has several actions in one."""
    found = {port.get("stands_for", name): values[name] for name, port in outputs.items() if name in values}
    for name, port in outputs.items():
        for part in port.get("parts", ()):
            value = values[name][:, part["start"] : part["stop"]]
            if "logits" in part:
                groups = np.split(value, np.cumsum(part["logits"])[:-1], axis=1)
                value = np.stack([group.argmax(1) for group in groups], axis=1)
            if "scale" in part:
                value = value * np.array(part["scale"], np.float32) + np.array(part["offset"], np.float32)
            found[part["stands_for"]] = value.reshape(-1, *part["shape"])
    return found


def for_any_batch(step: Callable[..., Any], inputs: Mapping[str, Any]) -> Callable[..., Any]:
    """The step itself, or a loop over the rows for a model whose batch is fixed at one."""
    if all(port["shape"][0] is None for port in inputs.values()):
        return step

    def row_by_row(batch: Mapping[str, Any]) -> dict[str, Any]:
        rows = []
        for row in range(len(next(iter(batch.values())))):
            outputs = step({name: value[row : row + 1] for name, value in batch.items()})
            rows.append({name: np.array(value[0]) for name, value in outputs.items()})
        return _stacked(rows)

    return row_by_row


# The model. `step` takes and gives a dict of arrays, named as in manifest.json, with the batch as their first axis.
FOLDER = Path(__file__).resolve().parent
HERE = FOLDER

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # by default, ONNX Runtime reports its use to Microsoft
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1  # the fastest for one observation at a time; remove it for large batches
session = onnxruntime.InferenceSession(str(HERE / "model.onnx"), options, ["CPUExecutionProvider"])
output_names = [output.name for output in session.get_outputs()]


def step(inputs):
    return dict(zip(output_names, session.run(output_names, inputs)))


class Agent(Runner):
    """The policy in this folder. `seed` is for an export that takes its noise as an input."""

    def __init__(self, batch_size=None, seed=None):
        super().__init__(FOLDER, step, batch_size, seed)
