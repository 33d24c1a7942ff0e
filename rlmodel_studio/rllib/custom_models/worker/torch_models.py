"""One step of a torch Policy or RLModule, as a function of a flat list of tensors."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
import torch

from . import building, feeds, torch_trace
from .messages import Refusal
from .user_file import UserModule


class _TorchModel:
    """A torch model that can take one step.

    `step` gives `dist_inputs`, `action_<i>`, `state_<i>` and perhaps `value`.
    """

    model: Any
    feeds: list[dict[str, Any]]
    own_actions = False  # whether the user's code, and not one of RLlib's distributions, chooses the action

    def step(self, inputs: list[Any]) -> dict[str, Any]:
        raise NotImplementedError

    def load(self, request: dict[str, Any]) -> None:
        if request["tensors"]:
            slots = self.model.state_dict()
            building.check_weights({name: tensor.shape for name, tensor in slots.items()}, request)
            self.model.load_state_dict({name: torch.from_numpy(request["tensors"][name]) for name in slots})
        torch.nn.Module.eval(self.model)

    def run(self, inputs: list[Any]) -> dict[str, Any]:
        with torch.no_grad():
            outputs = self.step([torch.from_numpy(value) for value in inputs])
        return {name: np.array(_array(value)) for name, value in outputs.items()}

    def trace(self, inputs: list[Any]) -> dict[str, Any]:
        return torch_trace.trace(self.model, self.step, inputs)

    def tensors(self) -> dict[str, Any]:
        return {name: _array(tensor) for name, tensor in self.model.state_dict().items()}

    def parameters(self) -> list[str]:
        return [name for name, _ in self.model.named_parameters()]


def _array(value: Any) -> Any:
    return value.detach().cpu().numpy() if torch.is_tensor(value) else np.asarray(value)


def _numbered(prefix: str, values: Any) -> dict[str, Any]:
    return {f"{prefix}_{i}": value for i, value in enumerate(feeds.flatten(values))}


class PolicyModel(_TorchModel):
    """A TorchModelV2, built as its policy would build it."""

    def __init__(self, request: dict[str, Any], user: UserModule, space: Any) -> None:
        kind, config = building.policy_and_config(request, user, "torch")
        self.policy = kind(space, building.make_space(request["actions"]), config)
        self.model, self.has_value = self.policy.model, request["has_value"]
        self.load(request)
        self.by_key = feeds.policy_feeds(self.policy, [_array(value) for value in self.model.get_initial_state()])
        self.feeds = [one for group in self.by_key.values() for one in group]

    def step(self, inputs: list[Any]) -> dict[str, Any]:
        given, space = iter(inputs), self.policy.observation_space
        batch = {
            key: feeds.nest(space, given) if group[0]["source"] == "obs" else next(given)
            for key, group in self.by_key.items()
        }
        state = [batch[f"state_in_{i}"] for i in range(sum(key.startswith("state_in_") for key in batch))]
        batch.update(is_training=False, seq_lens=torch.ones(1, dtype=torch.int32) if state else None)
        dist_inputs, dist_class, state = self._distribution(_input_dict(batch), state, batch["seq_lens"])
        outputs = dict(_numbered("state", state or []), dist_inputs=dist_inputs)
        if self.has_value:
            outputs["value"] = self.model.value_function()
        self.own_actions = not getattr(dist_class, "func", dist_class).__module__.startswith("ray.rllib.")
        action = dist_class(dist_inputs, self.model).deterministic_sample()
        return dict(outputs, **_numbered("action", getattr(action, "batches", action)))

    def _distribution(self, batch: Any, state: list[Any], seq_lens: Any) -> tuple[Any, Any, Any]:
        """The action distribution for these inputs.

        DQN, SAC and DDPG have a function of their own, whose arguments changed from release to release.
        """
        policy, function = self.policy, getattr(self.policy, "action_distribution_fn", None)
        is_method = inspect.ismethod(function)
        if function is None or (is_method and not _is_overridden(function)):
            dist_inputs, state = self.model(batch, state, seq_lens)
            return dist_inputs, policy.dist_class, state
        names = inspect.signature(function).parameters
        offered = {"input_dict": batch, "state_batches": state, "seq_lens": seq_lens}
        options = {name: value for name, value in offered.items() if name in names}
        options.update(explore=False, is_training=False)
        if is_method:
            return function(self.model, obs_batch=batch, **options)  # type: ignore[no-any-return]
        observations = [] if "input_dict" in names else [batch["obs"]]
        return function(policy, self.model, *observations, **options)  # type: ignore[no-any-return]


def _is_overridden(method: Any) -> bool:
    """Whether a module has its own version of a method.

    RLlib marks its own empty methods, and corrected the mark's spelling along the way.
    """
    return all(getattr(method, mark, True) for mark in ("__is_overriden__", "__is_overridden__"))


def _input_dict(batch: dict[str, Any]) -> Any:
    """The inputs as a ModelV2 takes them. Later releases give a SampleBatch, and models ask it `is_training`."""
    from ray.rllib.policy.sample_batch import SampleBatch

    if not hasattr(SampleBatch, "set_training"):
        return batch
    return SampleBatch({key: value for key, value in batch.items() if key != "is_training" and value is not None})


class ModuleModel(_TorchModel):
    """A torch RLModule."""

    def __init__(self, request: dict[str, Any], user: UserModule) -> None:
        self.has_value, self.is_q = request["has_value"], request["family"] == "q"
        try:
            self.model = building.make_module(request, user, inference_only=False)
            self.load(request)
        except Refusal as whole:  # a module that was saved from an EnvRunner lacks what only training needs
            self.model, self.has_value = building.make_module(request, user, inference_only=True), False
            try:
                self.load(request)
            except Refusal:
                raise whole from None
        self.space, self.initial = building.make_space(request["model_space"]), self.model.get_initial_state()
        states = [_array(value) for value in feeds.flatten(self.initial)]
        self.feeds = feeds.observation_feeds(self.space, (1,) if states else ())
        self.feeds += [
            feeds.feed("state", i, value.shape, value.dtype, initial=value) for i, value in enumerate(states)
        ]

    def _batch(self, inputs: list[Any]) -> dict[str, Any]:
        """A new one for each call, since modules change theirs."""
        given = (value.clone() for value in inputs)
        batch = {"obs": feeds.nest(self.space, given)}
        return dict(batch, state_in=feeds.nest(self.initial, given)) if feeds.flatten(self.initial) else batch

    def step(self, inputs: list[Any]) -> dict[str, Any]:
        module = self.model
        result = module.forward_inference(self._batch(inputs))
        outputs = _numbered("state", result["state_out"]) if feeds.flatten(self.initial) else {}
        dist_inputs, action = result.get("action_dist_inputs"), result.get("actions")
        self.own_actions = action is not None and not (self.is_q and type(module).__module__.startswith("ray."))
        if action is None:
            dist_class = module.get_inference_action_dist_cls()
            self.own_actions = not dist_class.__module__.startswith("ray.rllib.")
            action = dist_class.from_logits(dist_inputs.reshape(1, -1)).to_deterministic().sample()
        q_values = getattr(module, "compute_q_values", None) or getattr(module, "_qf", None)
        if self.is_q and q_values:
            dist_inputs = q_values(self._batch(inputs))["qf_preds"]
        elif dist_inputs is None:
            dist_inputs = torch.cat([part.reshape(1, -1).float() for part in feeds.flatten(action)], 1)
        values = getattr(module, "compute_values", None) or getattr(module, "_compute_values", None)
        if self.has_value and values:
            outputs["value"] = values(self._batch(inputs))
        return dict(outputs, dist_inputs=dist_inputs, **_numbered("action", action))
