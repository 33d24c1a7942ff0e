"""One step of a TensorFlow Policy, built in graph mode, and its graph as plain data."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph

from . import building, feeds
from .messages import Refusal
from .user_file import UserFile


class PolicyModel:
    def __init__(self, request: dict[str, Any], user: UserFile, space: Any) -> None:
        kind, config = building.policy_and_config(request, user, "tf")
        named = [name for name in request["tensors"] if "/" in name]
        tf.enable_control_flow_v2()  # a loop is then one operator with a body, which can be unrolled
        self.session = tf.Session(graph=tf.Graph(), config=tf.ConfigProto(device_count={"GPU": 0}))
        with self.session.graph.as_default(), self.session.as_default():
            with tf.variable_scope(named[0].partition("/")[0] if named else "default_policy"):
                self.policy = policy = kind(space, building.make_space(request["actions"]), config)
            self.outputs = {f"state_{i}": state for i, state in enumerate(policy._state_outputs)}
            self.outputs["dist_inputs"] = policy._dist_inputs
            fetches = policy.extra_compute_action_fetches()
            if request["has_value"] and "vf_preds" in fetches:
                self.outputs["value"] = fetches["vf_preds"]
            action = policy.dist_class(policy._dist_inputs, policy.model).deterministic_sample()
            self.outputs.update({f"action_{i}": part for i, part in enumerate(feeds.flatten(action))})
            self._load(request, is_list=bool(request["tensors"]) and not named)
            self._find_feeds()
        self.own_actions = not getattr(policy.dist_class, "func", policy.dist_class).__module__.startswith("ray.rllib.")

    def _load(self, request: dict[str, Any], is_list: bool) -> None:
        own = list({variable.op.name: variable for variable in self.policy.model.variables()}.values())
        saved = dict(self.policy._variables.variables)
        read = {op.name for op in _needed(list(self.outputs.values()))}
        every = {variable.op.name: variable for variable in [*tf.global_variables(), *own]}
        self.own = [str(i) if is_list else variable.op.name for i, variable in enumerate(own)]
        self.variables = dict(zip(self.own, own))  # eager TensorFlow saves a list, in the model's order
        unlisted = {name: every[name] for name in read & set(every) - {variable.op.name for variable in own}}
        self.own += sorted(unlisted)
        self.variables.update(unlisted)
        if request["tensors"]:
            self.variables.update({name: saved[name] for name in request["tensors"] if name in saved})
            building.check_weights({name: v.shape.as_list() for name, v in self.variables.items()}, request)
            for name in self.own:
                self.variables[name].load(request["tensors"][name], self.session)

    def _find_feeds(self) -> None:
        policy = self.policy
        given = dict(
            dict.items(policy._input_dict) if isinstance(policy._input_dict, dict) else policy._input_dict.items()
        )
        given.update(
            obs=policy._obs_input, prev_actions=policy._prev_action_input, prev_rewards=policy._prev_reward_input
        )
        given.update({f"state_in_{i}": state for i, state in enumerate(policy._state_inputs)})
        initial = [self.session.run(v) if tf.is_tensor(v) else np.asarray(v) for v in policy.get_initial_state()]
        pairs = [
            (dict(one, dtype=placeholder.dtype.name), placeholder)
            for key, group in feeds.policy_feeds(policy, initial).items()
            for one, placeholder in zip(group, feeds.flatten(given.get(key)))
            if placeholder is not None
        ]
        self.feeds, self.placeholders = [one for one, _ in pairs], [placeholder for _, placeholder in pairs]
        self.fixed = {} if policy._seq_lens is None else {policy._seq_lens: np.ones(1, np.int32)}
        fed = {placeholder.op.name for placeholder in [*self.placeholders, *self.fixed]}
        for op in _needed(list(self.outputs.values())):
            if op.type == "Placeholder" and op.name not in fed:
                raise Refusal(
                    f"the model reads {op.name}, which an export has no input for", "Take it from the observation."
                )

    def _given(self, inputs: list[Any]) -> dict[Any, Any]:
        return {**self.fixed, **dict(zip(self.placeholders, inputs))}

    def run(self, inputs: list[Any]) -> Any:
        return self.session.run(self.outputs, self._given(inputs))

    def tensors(self) -> Any:
        return self.session.run({name: self.variables[name] for name in self.own})

    def parameters(self) -> list[str]:
        return self.own

    def trace(self, inputs: list[Any]) -> dict[str, Any]:
        graph, ops = self.session.graph, _needed(list(self.outputs.values()))
        library = {function.signature.name: function for function in graph.as_graph_def().library.function}
        functions: dict[str, Any] = {}

        def listed(op: Any) -> dict[str, Any]:
            for attribute in op.node_def.attr.values():
                name = attribute.func.name
                if name in library and name not in functions:
                    with graph.as_default():
                        body = function_def_to_graph(library[name])
                    functions[name] = {
                        "inputs": [tensor.name for tensor in body.inputs],
                        "outputs": [tensor.name for tensor in body.outputs],
                        "nodes": [listed(inner) for inner in _needed(body.outputs)],
                    }
            return {
                "op": op.type,
                "name": op.name,
                "inputs": [tensor.name for tensor in op.inputs],
                "outputs": [tensor.name for tensor in op.outputs],
                "attributes": {key: _attribute(op, key) for key in op.node_def.attr if not key.startswith("_")},
            }

        plain = [
            tensor
            for op in ops
            for tensor in op.outputs
            if tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool or tensor.dtype.is_complex
        ]
        types = {}
        with contextlib.suppress(tf.errors.OpError, ValueError):  # only an operator that we lack needs its type
            values = self.session.run(plain, self._given(inputs))
            types = {t.name: (list(np.shape(value)), t.dtype.base_dtype.name) for t, value in zip(plain, values)}
        return {
            "inputs": [placeholder.name for placeholder in self.placeholders],
            "fixed": {placeholder.name: value for placeholder, value in self.fixed.items()},
            "weights": {name: self.variables[name].op.outputs[0].name for name in self.own},
            "nodes": [listed(op) for op in ops],
            "functions": functions,
            "outputs": {name: tensor.name for name, tensor in self.outputs.items()},
            "types": types,
            "layers": _keras_layers(self.policy.model, set()),
            "reads": [],
        }


def _needed(tensors: list[Any]) -> list[Any]:
    """The operators behind these tensors, each after its inputs, and otherwise in the order of their making."""
    ordered, seen, pending = [], set(), [tensor.op for tensor in tensors]
    while pending:
        op = pending.pop()
        if op.name not in seen:
            seen.add(op.name)
            pending.extend(tensor.op for tensor in op.inputs)
    placed: set[str] = set()
    for root in (op for op in tensors[0].graph.get_operations() if op.name in seen) if tensors else ():
        pending = [root]
        while pending:  # a gradient gives an older loop new inputs
            waiting = [tensor.op for tensor in pending[-1].inputs if tensor.op.name not in placed]
            if any(op in pending for op in waiting):
                raise Refusal("the model has a TensorFlow 1 loop", "Build it when the model is built, not on import.")
            pending.extend(waiting[:1])
            if not waiting:
                op = pending.pop()
                ordered += [] if op.name in placed else [op]
                placed.add(op.name)
    return ordered


def _attribute(op: Any, key: str) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [plain(item) for item in value]
        if hasattr(value, "tensor_shape"):
            array = tf.make_ndarray(value)
            return None if array.dtype.kind == "O" else array
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return value if isinstance(value, (bool, int, float)) else getattr(value, "name", None)

    return plain(op.get_attr(key))


def _keras_layers(holder: Any, seen: set[int]) -> dict[str, str]:
    """The type of each Keras layer, by name, that a model holds directly or through other models."""
    if id(holder) in seen:
        return {}
    seen.add(id(holder))
    is_layer = hasattr(holder, "trainable_weights") and hasattr(holder, "get_config")
    parts = (
        getattr(holder, "layers", ()) if is_layer else vars(holder).values() if hasattr(holder, "model_config") else ()
    )
    parts = holder.values() if isinstance(holder, dict) else holder if isinstance(holder, (list, tuple)) else parts
    found = {holder.name: type(holder).__name__} if is_layer and not parts else {}
    for part in list(parts):
        found.update(_keras_layers(part, seen))
    return found
