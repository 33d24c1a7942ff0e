"""One step of a TensorFlow Policy, built in graph mode, and its graph as plain data."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ....user_code.worker.messages import Refusal
from . import building, feeds, lookups, tf_trace
from .critics import CRITICS_TENSOR, Critic
from .user_file import UserModule


class PolicyModel:
    """A TensorFlow ModelV2, built as its policy would build it."""

    reads_infos = False

    def __init__(self, request: dict[str, Any], user: UserModule, space: Any) -> None:
        tf.enable_control_flow_v2()  # a loop is then one operator with a body, which can be unrolled
        self.critic = Critic(request["has_value"])
        self.classes = building.build_policy(request, user, self.critic, functools.partial(self._build, request, space))
        distribution = getattr(self.policy.dist_class, "func", self.policy.dist_class)
        self.own_actions = not distribution.__module__.startswith("ray.rllib.")

    def _build(self, request: dict[str, Any], space: Any, kind: Any, config: dict[str, Any]) -> Any:
        named = [name for name in request["tensors"] if "/" in name]
        self.session = tf.Session(graph=tf.Graph(), config=tf.ConfigProto(device_count={"GPU": 0}))
        with self.session.graph.as_default(), self.session.as_default():
            scope = tf.variable_scope(named[0].partition("/")[0] if named else "default_policy")
            with scope, lookups.noting_misses() as missed:
                self.policy = policy = kind(space, building.make_space(request["actions"]), config)
            self.critic.drop_if_bypassed(policy.model)
            for key in filter(lookups.is_from_training, missed):
                self.critic.drop(f"the model looks for {key}, which an export has no input for")
            self.outputs = {f"state_{i}": state for i, state in enumerate(policy._state_outputs)}
            self.outputs["dist_inputs"] = policy._dist_inputs
            action = policy.dist_class(policy._dist_inputs, policy.model).deterministic_sample()
            self.outputs.update({f"action_{i}": part for i, part in enumerate(feeds.flatten(action))})
            self._find_feeds()
            for name in self._unfed(list(self.outputs.values())):
                cause = f"the model reads {name}, which an export has no input for"
                raise Refusal(cause, "Take it from the observation.")
            self._add_value(policy.extra_compute_action_fetches().get("vf_preds"))
            self._load(request, is_list=bool(request["tensors"]) and not named)
        return policy

    def _add_value(self, value: Any) -> None:
        if value is None:
            return
        for name in self._unfed([value]) if self.critic.is_kept else ():
            self.critic.drop_for_input(name)
        if self.critic.is_kept:
            self.outputs["value"] = value

    def _unfed(self, tensors: list[Any]) -> list[str]:
        """The placeholders behind these tensors that an export has no input for."""
        fed = {placeholder.op.name for placeholder in [*self.placeholders, *self.fixed]}
        found = [op.name for op in tf_trace.needed(tensors) if op.type == "Placeholder" and op.name not in fed]
        return [name.partition("/")[2] or name for name in found]

    def _load(self, request: dict[str, Any], is_list: bool) -> None:
        own = list({variable.op.name: variable for variable in self.policy.model.variables()}.values())
        read = {op.name for op in tf_trace.needed(list(self.outputs.values()))}
        every = {variable.op.name: variable for variable in [*tf.global_variables(), *own]}
        saved = dict(self.policy._variables.variables) if getattr(self.policy, "_variables", None) else every
        self.own = [str(i) if is_list else variable.op.name for i, variable in enumerate(own)]
        self.variables = dict(zip(self.own, own))  # eager TensorFlow saves a list, in the model's order
        unlisted = {name: every[name] for name in read & set(every) - {variable.op.name for variable in own}}
        self.own += sorted(unlisted)
        self.variables.update(unlisted)
        # A critic that makes its layers when the loss first calls it has not made them.
        unmade = [name for name in request["tensors"] if name not in every and name not in request["spare"]]
        self.idle = [name for name in unmade if self.critic.fault and CRITICS_TENSOR.search(name.partition("/")[2])]
        if request["tensors"]:
            self.variables.update({name: saved[name] for name in request["tensors"] if name in saved})
            building.check_weights({name: v.shape.as_list() for name, v in self.variables.items()}, request, self.idle)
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

    def run(self, inputs: list[Any]) -> Any:
        given = {**self.fixed, **dict(zip(self.placeholders, inputs))}
        if "value" in self.outputs:
            try:
                count = np.size(self.session.run(self.outputs["value"], given))
                if count != 1:
                    self.critic.drop(f"value_function gives {count} numbers for one observation")
            except tf.errors.OpError as error:
                self.critic.drop_for_error("value_function", error)
            if not self.critic.is_kept:
                del self.outputs["value"]
        return self.session.run(self.outputs, given)

    def tensors(self) -> Any:
        return self.session.run({name: self.variables[name] for name in self.own})

    def parameters(self) -> list[str]:
        return [*self.own, *self.idle]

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
