"""One step of a torch Policy or RLModule, as a function of a flat list of tensors."""

from __future__ import annotations

import functools
import inspect
import re
import traceback
from typing import Any

import numpy as np
import torch

from ....user_code.worker import torch_trace
from ....user_code.worker.messages import Refusal
from . import building, feeds, lookups
from .critics import Critic, NoActor
from .extra_inputs import ExtraInputs
from .user_file import UserModule


class _TorchModel:
    """A torch model that can take one step.

    `step` gives `dist_inputs`, `action_<i>`, `state_<i>` and perhaps `value`.
    """

    model: Any
    feeds: list[dict[str, Any]]
    critic: Critic
    classes: dict[str, Any]  # what the user's classes around the model change, by their role
    reads_infos = False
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
        """The graph. Where it is the critic that a trace cannot follow, the actor is traced alone."""
        trace = functools.partial(torch_trace.trace, self.model, self.step, inputs)
        if not self.critic.is_kept:
            return trace()
        try:
            whole = trace()
        except Exception as error:
            self.critic.drop(f"the critic cannot be traced ({type(error).__name__})")
            return trace()
        if not (whole["reads"] and self.critic.is_kept):
            return whole
        self.critic.is_expected = False
        actor = trace()
        self.critic.is_expected = True
        for place in (place for place in whole["reads"] if place not in actor["reads"]):
            self.critic.drop(f"Python reads a value of the critic's in {place}, and a trace cannot follow that")
        return whole if self.critic.is_kept else actor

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
        def build(kind: Any, config: dict[str, Any]) -> Any:
            self.policy = kind(space, building.make_space(request["actions"]), config)
            self.model = self.policy.model
            self.load(request)
            return self.policy

        self.critic = Critic(request["has_value"])
        self.classes = building.build_policy(request, user, self.critic, build)
        self.critic.fault = None  # that was about RLlib's dummy batch
        self.critic.drop_if_bypassed(self.model)
        self.extras = ExtraInputs(self.policy)
        self.by_key = feeds.policy_feeds(self.policy, [_array(value) for value in self.model.get_initial_state()])
        self.feeds = [one for group in self.by_key.values() for one in group]

    def run(self, inputs: list[Any]) -> dict[str, Any]:
        """Runs the step again whenever the model turns out to want an input that it was not given."""
        while True:
            try:
                outputs = super().run([*inputs, *self.extras.arrays.values()])
            except Exception as error:
                if not self._mends(error):
                    raise
                continue
            if not any(self.extras.offer(key, is_required=False) for key in self.missed):
                break
        for key in self.missed:
            if lookups.is_from_training(key):
                self.critic.drop(f"the model looks for {key}, which an export has no input for")
        return outputs

    def _mends(self, error: Exception) -> bool:
        if isinstance(error, KeyError) and error.args and self.extras.offer(error.args[0], is_required=True):
            return True
        if not self.reads_infos:
            return False
        if torch.is_tensor(self.extras.infos):
            raise Refusal("the model reads infos, which an export has no input for", "Take it from the observation.")
        self.extras.infos = torch.zeros(1)  # as in RLlib's dummy batch, which such a model has had to take
        return True

    def trace(self, inputs: list[Any]) -> dict[str, Any]:
        arrays = self.extras.arrays
        extras = [{"name": name, "shape": x.shape, "dtype": x.dtype.name} for name, x in arrays.items()]
        return dict(super().trace([*inputs, *arrays.values()]), extras=extras)

    def step(self, inputs: list[Any]) -> dict[str, Any]:
        given, space = iter(inputs), self.policy.observation_space
        batch = {
            key: feeds.nest(space, given) if group[0]["source"] == "obs" else next(given)
            for key, group in self.by_key.items()
        }
        state = [batch[f"state_in_{i}"] for i in range(sum(key.startswith("state_in_") for key in batch))]
        batch.update(is_training=False, seq_lens=torch.ones(1, dtype=torch.int32) if state else None)
        batch.update(zip(self.extras.arrays, given))
        if self.extras.infos is not None:
            batch[lookups.INFOS] = self.extras.infos
        with lookups.noting_misses() as self.missed:
            try:
                dist_inputs, dist_class, state = self._distribution(_input_dict(batch), state, batch["seq_lens"])
            finally:
                self.reads_infos |= self.extras.infos is not None and lookups.INFOS in self.missed
        if self.reads_infos:
            self.critic.drop_for_input(lookups.INFOS)
        outputs = dict(_numbered("state", state or []), dist_inputs=dist_inputs)
        outputs.update(self.critic.output("value_function", self.model.value_function))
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
        return lookups.Batch(batch)
    return SampleBatch({key: value for key, value in batch.items() if key != "is_training" and value is not None})


class ModuleModel(_TorchModel):
    """A torch RLModule."""

    def __init__(self, request: dict[str, Any], user: UserModule) -> None:
        self.critic, self.is_q = Critic(request["has_value"]), request["family"] == "q"
        self.classes = building.container_changes(request, user)
        try:
            self.model = building.make_module(request, user, inference_only=False)
            self.load(request)
        except Refusal as whole:  # a module that was saved from an EnvRunner lacks what only training needs
            self.model, self.critic = building.make_module(request, user, inference_only=True), Critic(False)
            try:
                self.load(request)
            except Refusal:
                raise whole from None
        self.critic.drop_if_bypassed(self.model)
        self.space, self.initial = building.make_space(request["model_space"]), self.model.get_initial_state()
        states = [_array(value) for value in feeds.flatten(self.initial)]
        self.feeds = feeds.observation_feeds(self.space, (1,) if states else ())
        self.feeds += [
            feeds.feed("state", i, value.shape, value.dtype, initial=value) for i, value in enumerate(states)
        ]

    def _batch(self, inputs: list[Any]) -> dict[str, Any]:
        """A new one for each call, since modules change theirs."""
        given = (value.clone() for value in inputs)
        batch = lookups.Batch(obs=feeds.nest(self.space, given))
        if feeds.flatten(self.initial):
            batch["state_in"] = feeds.nest(self.initial, given)
        return batch

    def step(self, inputs: list[Any]) -> dict[str, Any]:
        module = self.model
        try:
            result = module.forward_inference(self._batch(inputs))
        except NotImplementedError as error:
            if not re.fullmatch(r"_?forward(_inference)?", traceback.extract_tb(error.__traceback__)[-1].name):
                raise
            result = None
        if not (hasattr(result, "keys") and {"action_dist_inputs", "actions"} & set(result.keys())):
            raise NoActor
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
        if values:
            outputs.update(self.critic.output("compute_values", lambda: values(self._batch(inputs))))
        return dict(outputs, dist_inputs=dist_inputs, **_numbered("action", action))
