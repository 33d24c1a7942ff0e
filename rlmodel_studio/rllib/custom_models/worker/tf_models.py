"""One step of a TensorFlow Policy, built in graph mode, and its graph as plain data."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from . import building, feeds, tf_trace
from .messages import Refusal
from .user_file import UserModule


class PolicyModel:
    """A TensorFlow ModelV2, built as its policy would build it."""

    def __init__(self, request: dict[str, Any], user: UserModule, space: Any) -> None:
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
        read = {op.name for op in tf_trace.needed(list(self.outputs.values()))}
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
        for op in tf_trace.needed(list(self.outputs.values())):
            if op.type == "Placeholder" and op.name not in fed:
                raise Refusal(
                    f"the model reads {op.name}, which an export has no input for", "Take it from the observation."
                )

    def run(self, inputs: list[Any]) -> Any:
        return self.session.run(self.outputs, {**self.fixed, **dict(zip(self.placeholders, inputs))})

    def tensors(self) -> Any:
        return self.session.run({name: self.variables[name] for name in self.own})

    def parameters(self) -> list[str]:
        return self.own

    def trace(self, inputs: list[Any]) -> dict[str, Any]:
        graph = tf_trace.trace(self.session, self.outputs, dict(zip(self.placeholders, inputs)), self.fixed)
        weights = {name: self.variables[name].op.outputs[0].name for name in self.own}
        return dict(graph, weights=weights, layers=_keras_layers(self.policy.model, set()))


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
