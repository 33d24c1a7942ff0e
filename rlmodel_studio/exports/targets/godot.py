"""Godot RL Agents. The contract is that of its plugin's ONNXInference.cs, ONNX_wrapper.gd and sync.gd."""

import math
import re
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rlmodel_studio.exports.options import ExportOptions
from rlmodel_studio.exports.ports import Interface
from rlmodel_studio.exports.targets.engines import Engine, EngineAction, require_port, session_of
from rlmodel_studio.network.editing import Editor
from rlmodel_studio.network.graph import FLOAT
from rlmodel_studio.network.narrowing import in_floats
from rlmodel_studio.network.tracing import Tensor, concat
from rlmodel_studio.policy.actions import is_bounded
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.spaces.model import Box
from rlmodel_studio.spaces.structure import NamedLeaf

_OWN_NAMES = ("state_ins", "state_outs", "output", "file", "allow_pickle")  # the plugin's, and numpy.savez's


class Godot(Engine):
    """One flat input for each key of the observation, and one output for all actions."""

    title = "Godot RL Agents"
    refused: ClassVar = {
        "noise_input": "the plugin feeds only observations",
        "sample": "the plugin draws discrete actions itself, where its deterministic inference is off",
        "feed_prev_action": "the plugin feeds only observations",
        "valid": "the plugin reads only the actions",
    }

    def adapted(self, interface: Interface, policy: Policy, options: ExportOptions) -> Interface:
        network, editor = in_floats(interface.network, {}), Editor()
        if network.initial_state:
            memory = network.inputs[next(iter(network.initial_state))].meaning
            self.refuse(policy, f"it has memory ({memory}), and the plugin never feeds a model's state back")
        if fixed := [name for name in options.rename if name in _OWN_NAMES]:
            self.refuse(policy, f"{fixed[0]} cannot be renamed: the plugin asks for it by that name")
        wiring: dict[str, dict[str, Any]] = {}
        inputs = {}
        for leaf in self.observations(policy, network, options):
            name, meaning = _input_name(leaf), f"the numbers of {leaf.name}, in row-major order"
            if name in wiring or name in _OWN_NAMES:
                self.refuse(policy, f"the key {name!r} of its observation cannot be the name of an input")
            x = editor.input(name, (math.prod(leaf.space.shape),), FLOAT, meaning)
            inputs[leaf.name], wiring[name] = x.reshape(*leaf.space.shape), {"stands_for": leaf.name}
        unused = editor.input("state_ins", (), FLOAT, "not read; the plugin always gives it")
        wiring["state_ins"], wiring["state_outs"] = {"role": "extra", "fill": 0}, {"role": "extra"}

        outputs, actions = editor.copy(network, inputs), self.actions(policy, options)
        has_choices = any(action.branches for action in actions)
        logits, parts, notes = outputs["action_dist_inputs"], [], list(interface.notes)
        columns: list[Tensor] = []
        for action in actions:
            start = sum(column.width for column in columns)
            if action.branches:
                columns.append(_with_positive_peaks(logits, action))
                parts.append(action.placed(start, columns[-1].width, logits=list(action.branches)))
                continue
            mean, scaling = self._within_one(outputs[action.leaf.name].flatten(), action, policy)
            columns += [mean, _log_deviations(logits, mean, action)] if has_choices else [mean]
            parts.append(action.placed(start, mean.width, **scaling))
            if scaling:
                notes.append(
                    f"The plugin clamps actions to ±1, so {action.leaf.name} is scaled into that range. In the game, "
                    f"multiply it by {scaling['scale']} and add {scaling['offset']}."
                )
        wiring["output"] = {"role": "action", "parts": parts}
        ports = {
            "output": (concat(columns), _meaning(actions, has_choices)),
            "state_outs": (unused, "a copy of state_ins"),
        }
        return replace(interface, network=editor.finish(ports, {}), wiring=wiring, notes=tuple(notes))

    def _within_one(self, x: Tensor, action: EngineAction, policy: Policy) -> tuple[Tensor, dict[str, list[float]]]:
        """The action in the range that the plugin passes on, and what undoes that if it had to be scaled."""
        box = action.leaf.space
        assert isinstance(box, Box)
        if not is_bounded(box):
            self.refuse(policy, f"{action.leaf.name} has no bounds, and the plugin clamps every action to ±1")
        if box.low.min() >= -1 and box.high.max() <= 1:
            return x, {}
        low, high = box.low.ravel().astype(FLOAT), box.high.ravel().astype(FLOAT)
        scale, offset = np.where(high > low, high / 2 - low / 2, 1), high / 2 + low / 2
        return (x - offset) / scale, {"scale": scale.tolist(), "offset": offset.tolist()}

    def check(self, folder: Path, manifest: dict[str, Any]) -> str:
        session = session_of(folder)
        for name, port in manifest["inputs"].items():
            require_port(session.get_inputs(), name, [None] if name == "state_ins" else [None, port["shape"][-1]])
        require_port(session.get_inputs(), "state_ins", [None])
        require_port(session.get_outputs(), "state_outs", [None])
        require_port(session.get_outputs(), "output", [None, manifest["outputs"]["output"]["shape"][-1]])
        return (
            "Godot itself was not run. Only its plugin's contract was checked, in ONNX Runtime: "
            "the names, types and shapes of the inputs and outputs, and the actions that the plugin takes from them."
        )


def _input_name(leaf: NamedLeaf) -> str:
    """The plugin names an input after its key in the dictionary that `get_obs` gives."""
    is_key = len(leaf.path) == 1 and isinstance(leaf.path[0], str) and re.fullmatch(r"[\w .-]+", leaf.path[0])
    return str(leaf.path[0]) if is_key else leaf.name


def _with_positive_peaks(logits: Tensor, action: EngineAction) -> Tensor:
    """The action's logits, with the largest of each branch at 1. Some releases of sync.gd start their search from 0."""
    ends = accumulate(action.branches, initial=action.part.start)
    branches = [logits.slice(start, stop) for start, stop in pairwise(ends)]
    return concat([branch - branch.reduce("max") + 1.0 for branch in branches])


def _log_deviations(logits: Tensor, mean: Tensor, action: EngineAction) -> Tensor:
    """The columns that the plugin expects after the means, and skips."""
    part = action.part
    has_them = not part.categories and part.stop - part.start == 2 * mean.width and part.stop <= logits.width
    return logits.slice(part.start + mean.width, part.stop) if has_them else mean * 0.0


def _meaning(actions: list[EngineAction], has_choices: bool) -> str:
    floats = "means, then log deviations," if has_choices else "means"
    described = (
        f"{' + '.join(map(str, action.branches))} logits of {action.leaf.name}"
        if action.branches
        else f"{action.width} {floats} of {action.leaf.name}"
        for action in actions
    )
    return "; ".join(described)
