"""Unity ML-Agents. The contract is that of its SentisModelParamLoader.cs, SentisModelInfo.cs and ApplierImpl.cs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rlmodel_studio.exports.options import ExportOptions
from rlmodel_studio.exports.ports import Interface
from rlmodel_studio.exports.targets.base import BrokenContract
from rlmodel_studio.exports.targets.engines import Engine, EngineAction, require_port, session_of
from rlmodel_studio.network.editing import Editor
from rlmodel_studio.network.graph import FLOAT, Network, Node
from rlmodel_studio.network.narrowing import in_floats
from rlmodel_studio.network.tracing import Tensor, concat
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.spaces.structure import NamedLeaf

_MODEL_VERSION = 3  # that of ML-Agents 2.0 and later
_RULED_OUT = float(np.finfo(FLOAT).min)


class Unity(Engine):
    """An input for each sensor, an action mask, one tensor of memory, and constants that describe the model."""

    title = "Unity ML-Agents"
    refused: ClassVar = {
        "noise_input": "Unity feeds only observations, masks and memory",
        "feed_prev_action": "Unity feeds only observations, masks and memory",
        "valid": "Unity reads only the actions",
        "rename": "Unity finds inputs and outputs by fixed names",
        "precision": "Sentis quantises a model itself, once it is imported",
    }

    def trace_options(self, options: ExportOptions) -> TraceOptions:
        """The deterministic policy. A model for Unity has its actions even where it samples too."""
        return replace(options.trace, sample=False)

    def adapted(self, interface: Interface, policy: Policy, options: ExportOptions) -> Interface:
        network = in_floats(interface.network, {})
        model = _UnityModel(network, self.actions(policy, options))
        for leaf in self.observations(policy, network, options):
            if len(leaf.space.shape) > 3:
                self.refuse(policy, f"{leaf.name} has {len(leaf.space.shape)} axes, and a sensor has three at most")
            model.add_observation(leaf)
        model.add_memory()
        likeliest = drawn = model.run(network)
        if options.sample:
            sampling = in_floats(policy.trace(options.trace), {})
            if any(name.startswith("state_out_") for name in sampling.random_outputs):
                cause = "its memory follows its draws, so one model cannot give both sampled and deterministic actions"
                self.refuse(policy, cause)
            drawn = model.run(sampling)
        model.add_actions(drawn, likeliest, "sampled" if options.sample else "deterministic")
        notes = (*interface.notes, *model.notes)
        return replace(interface, network=model.finish(likeliest), wiring=model.wiring, notes=notes)

    def check(self, folder: Path, manifest: dict[str, Any]) -> str:
        session = session_of(folder)
        inputs, outputs = session.get_inputs(), session.get_outputs()
        # Unity learns what a model is in this way too: it runs it once on zeros.
        zeros = {port.name: np.zeros((1, *port.shape[1:]), FLOAT) for port in inputs}
        values = dict(zip((port.name for port in outputs), session.run(None, zeros), strict=True))
        for name in ("version_number", "memory_size"):
            require_port(outputs, name, [1])
        if values["version_number"][0] != _MODEL_VERSION:
            raise BrokenContract(f"its version_number is {values['version_number'][0]}")
        for number, port in enumerate(port for port in inputs if port.name.startswith("obs_")):
            require_port(inputs, f"obs_{number}", [None, *port.shape[1:]])
        if memory := int(values["memory_size"][0]):
            require_port(inputs, "recurrent_in", [None, 1, memory])
            require_port(outputs, "recurrent_out", [None, 1, memory])
        for prefix in ("", "deterministic_"):
            if (size := values.get("continuous_action_output_shape")) is not None:
                require_port(outputs, f"{prefix}continuous_actions", [None, int(size[0])])
            if (branches := values.get("discrete_action_output_shape")) is not None:
                require_port(outputs, f"{prefix}discrete_actions", [None, branches.size], "tensor(int64)")
                require_port(inputs, "action_masks", [None, int(branches.sum())])
        return (
            "Unity itself was not run. Only the contract of ML-Agents was checked, in ONNX Runtime: "
            "the names, types and shapes of the inputs and outputs, the constants, and the actions."
        )


class _UnityModel:
    """The network for Unity, while it is put together."""

    def __init__(self, network: Network, actions: list[EngineAction]) -> None:
        self.wiring: dict[str, dict[str, Any]] = {}
        self.notes: list[str] = []
        self._editor, self._network = Editor(), network
        self._floats = [action for action in actions if not action.branches]
        self._choices = [action for action in actions if action.branches]
        self._branches = [size for action in self._choices for size in action.branches]
        self._inputs: dict[str, Tensor] = {}  # by the policy's own names
        self._outputs: dict[str, tuple[Tensor, str]] = {}
        self._sensors = 0
        if self._branches:
            meaning = "1 for each choice that is allowed, branch after branch"
            self._mask = self._editor.input("action_masks", (sum(self._branches),), FLOAT, meaning)
            self.wiring["action_masks"] = {"role": "extra", "fill": 1}

    def add_observation(self, leaf: NamedLeaf) -> None:
        shape = leaf.space.shape
        is_mask = leaf.name.lower().endswith(("action_mask", "action_masks")) and shape == (sum(self._branches),)
        if is_mask and "fill" in self.wiring.get("action_masks", {}):
            self._inputs[leaf.name], self.wiring["action_masks"] = self._mask, {"stands_for": leaf.name}
            self.notes.append(f"{leaf.name} is taken from Unity's action masks, so it needs no sensor.")
            return
        name, self._sensors = f"obs_{self._sensors}", self._sensors + 1
        self.wiring[name] = {"stands_for": leaf.name}
        if len(shape) < 3:
            meaning = f"{leaf.name}, as the environment gives it"
            self._inputs[leaf.name] = self._editor.input(name, shape or (1,), FLOAT, meaning).reshape(*shape)
            return
        is_bytes = leaf.space.dtype == np.uint8
        meaning = f"{leaf.name} as an image with its channels first" + (", from 0 to 1" if is_bytes else "")
        image = self._editor.input(name, (shape[2], *shape[:2]), FLOAT, meaning).transpose(0, 2, 3, 1)
        self._inputs[leaf.name] = (image * 255.0 + 0.5).apply("floor") if is_bytes else image
        self.wiring[name] |= {"channels_first": True} | ({"divided_by": 255} if is_bytes else {})
        self.notes.append(f"{name} is {meaning}, as a camera sensor gives it.")

    def add_memory(self) -> None:
        """Unity starts an episode with zeros, so the tensor holds how far each state is from its first value."""
        states = self._network.initial_state
        if not states:
            return
        size = sum(first.size for first in states.values())
        memory = self._editor.input("recurrent_in", (1, size), FLOAT, "all that the policy remembers; zeros at first")
        self.wiring |= {"recurrent_in": {"stands_for": "state_in_0"}, "recurrent_out": {"stands_for": "state_out_0"}}
        start = 0
        for name, first in states.items():
            part = memory.flatten().slice(start, start + first.size).reshape(*first.shape[1:])
            self._inputs[name] = part + first[0] if first.any() else part
            start += first.size

    def run(self, network: Network) -> dict[str, Tensor]:
        """The policy's outputs. The mask goes onto the logits, so that an action which it remembers obeys it too."""
        logits = network.outputs["action_dist_inputs"].node

        def with_mask(index: int, node: Node, sources: Sequence[Tensor]) -> Tensor | None:
            return self._masked(self._editor.add(node, sources)) if index == logits and self._branches else None

        return self._editor.copy(network, self._inputs, with_mask)

    def _masked(self, logits: Tensor) -> Tensor:
        pieces, start = {}, 0
        for action in self._choices:
            own = logits.slice(action.part.start, action.part.stop)
            allowed, start = self._mask.slice(start, start + own.width), start + own.width
            pieces[action.part.start] = allowed.apply("where", own, self._editor.constant(_RULED_OUT))
        for action in self._floats:
            pieces[action.part.start] = logits.slice(action.part.start, action.part.stop)
        return concat([pieces[place] for place in sorted(pieces)])

    def add_actions(self, drawn: Mapping[str, Tensor], likeliest: Mapping[str, Tensor], how: str) -> None:
        for kind, actions, dtype in (("continuous", self._floats, FLOAT), ("discrete", self._choices, np.int64)):
            if not actions:
                continue
            names = ", ".join(action.leaf.name for action in actions)
            for prefix, outputs, word in (("", drawn, how), ("deterministic_", likeliest, "deterministic")):
                joined = concat([outputs[action.leaf.name].flatten() for action in actions]).cast(dtype)
                self._outputs[f"{prefix}{kind}_actions"] = joined, f"the {word} {names}"
            starts = np.cumsum([0, *(action.width for action in actions)]).tolist()
            parts = [action.placed(starts[at], action.width) for at, action in enumerate(actions)]
            self.wiring[f"{kind}_actions"] = {"role": "action", "parts": parts}
        if self._floats:
            size = sum(action.width for action in self._floats)
            self._add_constant("continuous_action_output_shape", [size], "how many continuous actions there are")
        if self._choices:
            self._add_constant("discrete_action_output_shape", [self._branches], "the size of each branch")

    def finish(self, outputs: Mapping[str, Tensor]) -> Network:
        states = self._network.initial_state
        size = sum(math.prod(first.shape) for first in states.values())
        self._add_constant("version_number", [_MODEL_VERSION], "the version of ML-Agents' model format")
        self._add_constant("memory_size", [size], "the width of recurrent_in")
        if not states:
            return self._editor.finish(self._outputs, {})
        changes = []
        for name, first in states.items():
            following = outputs[self._network.state_output(name)]
            changes.append((following - first[0] if first.any() else following).flatten())
        self._outputs["recurrent_out"] = concat(changes).reshape(1, size), "feed it back as recurrent_in"
        zeros = np.zeros((1, 1, size), FLOAT)
        return self._editor.finish(self._outputs, {"recurrent_in": zeros}, {"recurrent_in": "recurrent_out"})

    def _add_constant(self, name: str, value: Any, meaning: str) -> None:
        self._outputs[name] = self._editor.constant(value), meaning
