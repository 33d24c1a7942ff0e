"""Builds an old-stack Policy or an RLModule from plain data, under whichever Ray is installed."""

from __future__ import annotations

import copy
import importlib
import inspect
import re
from collections import OrderedDict
from typing import Any, Callable, Sequence

import ray
from ray.rllib.utils.spaces.repeated import Repeated

from ....user_code.worker.messages import Refusal
from . import own_classes
from .critics import Critic
from .user_file import UserModule

RAY = tuple(int(part) for part in ray.__version__.split(".")[:2])
spaces = importlib.import_module("gymnasium" if RAY >= (2, 3) else "gym").spaces
# For an algorithm that this Ray lacks, one with the same network.
_STAND_INS = {"APEX": "DQN", "R2D2": "DQN", "CQL": "SAC", "TD3": "DDPG", "APEX_DDPG": "DDPG"}
_PLAIN_POLICY = {
    **dict.fromkeys(("num_gpus", "num_workers", "num_env_runners", "worker_index"), 0),
    **dict.fromkeys(("explore", "eager", "eager_tracing", "_enable_rl_module_api", "_enable_learner_api"), False),
    **dict.fromkeys(("_enable_new_api_stack", "enable_rl_module_and_learner", "_fake_gpus"), False),
    "enable_env_runner_and_connector_v2": False,
    "simple_optimizer": True,
}


def make_space(data: dict[str, Any]) -> Any:
    kind = data["$space"]
    if kind == "Dict":
        return spaces.Dict(OrderedDict((key, make_space(part)) for key, part in data["parts"]))
    if kind == "Tuple":
        return spaces.Tuple([make_space(part) for part in data["parts"]])
    if kind == "Repeated":
        return Repeated(make_space(data["child"]), data["max_len"])
    return getattr(spaces, kind)(**data["arguments"])


def revived(value: Any, user: UserModule) -> Any:
    """A config with its spaces, classes and functions put back."""
    if isinstance(value, list):
        return [revived(item, user) for item in value]
    if not isinstance(value, dict):
        return value
    if "$space" in value:
        return make_space(value)
    if _is_object(value):
        return user.value(value["$object"])
    # An initializer's work is overwritten by the weights.
    return {
        key: None if "initializer" in key and _is_object(item) else revived(item, user) for key, item in value.items()
    }


def _is_object(value: Any) -> bool:
    return isinstance(value, dict) and "$object" in value


def build_policy(
    request: dict[str, Any], user: UserModule, critic: Critic, build: Callable[[Any, dict[str, Any]], Any]
) -> dict[str, Any]:
    """Calls `build` with a Policy class and a config until it gives a policy. Gives what a user's class changes.

    A loss may need other agents, or names that only the training script has. The actor needs no loss.
    """
    algorithm = _algorithm(request["algorithm"])
    defaults = algorithm.get_default_config() if hasattr(algorithm, "get_default_config") else algorithm._default_config
    config = _config(request, user, defaults, critic)
    attempts = [(_default_policy(algorithm, defaults, config), config)]
    own = _own_policy(request, user)
    if own:
        attempts.insert(0, (own, {**request["config"], **config}))  # it may have settings of its own
    errors: list[Exception] = []
    for kind, settings in attempts:
        for has_loss in (True, False):
            if not has_loss:
                kind._initialize_loss_from_dummy_batch = kind._initialize_loss = lambda *args, **kwargs: None
            critic.fault = None
            try:
                policy = build(kind, {key: copy.copy(x) if isinstance(x, dict) else x for key, x in settings.items()})
                return {"policy": own_classes.changes(kind, policy)} if kind is own else {}
            except Exception as error:
                errors.append(error)
                if isinstance(errors[0], Refusal):
                    raise
    raise errors[0]


def _own_policy(request: dict[str, Any], user: UserModule) -> Any:
    from ray.rllib.policy.policy import Policy

    name = re.sub(r"(_eager|_traced)+$", "", request["class_name"].rpartition(".")[2])
    kinds = [kind for kind in user.names.values() if isinstance(kind, type) and issubclass(kind, Policy)]
    return next((kind for kind in kinds if kind.__name__ == name and own_classes.is_own_policy(kind)), None)


def _config(request: dict[str, Any], user: UserModule, defaults: Any, critic: Critic) -> dict[str, Any]:
    """The algorithm's default config with the checkpoint's network in it."""
    framework = "torch" if request["framework"] == "torch" else "tf"
    config: dict[str, Any] = copy.deepcopy(defaults if isinstance(defaults, dict) else defaults.to_dict())
    for key, value in request["config"].items():
        if "model" in key and isinstance(value, dict) and isinstance(config.get(key), dict):
            # SAC's two, as Ray 2.x names them, may have replaced their defaults.
            is_replaced = key.endswith("_model_config") and request["config_is_whole"]
            config[key] = dict({} if is_replaced else config[key], **_with_classes(value, user, critic))
        elif key in config:
            config[key] = value
    config.update(_PLAIN_POLICY, framework=framework, use_pytorch=framework == "torch")
    if not config.get("exploration_config"):  # the new stack's default
        config["exploration_config"] = {"type": "EpsilonGreedy" if request["family"] == "q" else "StochasticSampling"}
    return config


def _algorithm(name: str) -> Any:
    from ray.tune.registry import get_trainable_cls

    try:
        return get_trainable_cls(name)
    except Exception:  # each release has an error of its own for an unknown name
        return get_trainable_cls(_STAND_INS.get(name, "PPO"))


def _default_policy(algorithm: Any, defaults: Any, config: dict[str, Any]) -> Any:
    choose = getattr(algorithm, "get_default_policy_class", None)
    if inspect.ismethod(choose) and isinstance(defaults, dict):
        return choose(config)
    if inspect.ismethod(choose):
        vars(defaults).update(_PLAIN_POLICY, framework_str=config["framework"])
        return choose(defaults)
    built = getattr(algorithm, "_init", None)  # up to Ray 1.8 the choice is hidden in `build_trainer`'s closure
    hidden = inspect.getclosurevars(built).nonlocals if built else {}
    if "get_policy_class" in hidden:
        chosen = hidden["get_policy_class"] and hidden["get_policy_class"](config)
        return chosen or getattr(algorithm, "_policy_class", None) or algorithm._policy
    return algorithm.get_default_policy_class(algorithm.__new__(algorithm), config)


def _with_classes(model: dict[str, Any], user: UserModule, critic: Critic) -> dict[str, Any]:
    """Registers each custom class under a name of ours, since RLlib would import a dotted name."""
    from ray.rllib.models.action_dist import ActionDistribution
    from ray.rllib.models.modelv2 import ModelV2
    from ray.tune.registry import RLLIB_ACTION_DIST, RLLIB_MODEL, _global_registry

    result: dict[str, Any] = dict(revived(model, user), custom_preprocessor=None)
    for key, category, base, what in (
        ("custom_model", RLLIB_MODEL, ModelV2, "model"),
        ("custom_action_dist", RLLIB_ACTION_DIST, ActionDistribution, "action distribution"),
    ):
        if model.get(key):
            name = str(model[key].get("$object") if isinstance(model[key], dict) else model[key])
            registered = _global_registry.get(category, name) if _global_registry.contains(category, name) else None
            found = user.find(name, base, what, registered)
            if critic.is_expected and isinstance(found, type) and issubclass(found, ModelV2):
                critic.guard(found)
            result[key] = f"custom_{id(found)}"
            _global_registry.register(category, result[key], found)
    return result


def make_module(request: dict[str, Any], user: UserModule, inference_only: bool) -> Any:
    from ray.rllib.core.models.catalog import Catalog
    from ray.rllib.core.rl_module import rl_module

    kind = user.find(request["class_name"], rl_module.RLModule, "RLModule")
    catalog = user.find(request["catalog_name"], Catalog, "catalog") if request["catalog_name"] else None
    model = revived(request["model_config"], user)
    shared = {"observation_space": make_space(request["model_space"]), "action_space": make_space(request["actions"])}
    if "model_config" in inspect.signature(rl_module.RLModule.__init__).parameters:
        spec = rl_module.RLModuleSpec(kind, model_config=model, catalog_class=catalog, **shared)
        spec.inference_only = inference_only
        return spec.build()
    config = rl_module.RLModuleConfig(model_config_dict=model, catalog_class=catalog, **shared)
    config.inference_only = config.model_config_dict["_inference_only"] = inference_only
    return kind(config)


def container_changes(request: dict[str, Any], user: UserModule) -> dict[str, Any]:
    """What the user's MultiRLModule changes, if the file has it."""
    kind = user.names.get(request["container_name"].rpartition(".")[2])
    is_own = isinstance(kind, type) and own_classes.is_users(kind)
    return {"container module": own_classes.changes(kind)} if is_own and kind else {}


def check_weights(slots: dict[str, Any], request: dict[str, Any], idle: Sequence[str] = ()) -> None:
    """Every slot, given with its shape, is filled, and every tensor but those that only training reads has a slot."""
    tensors = request["tensors"]
    faults = [f"it has {name}, which the checkpoint lacks" for name in slots if name not in tensors]
    faults += [
        f"its {name} has shape {tuple(shape)}, and the checkpoint's {tensors[name].shape}"
        for name, shape in slots.items()
        if name in tensors and tuple(shape) != tensors[name].shape
    ]
    placed = {*slots, *request["spare"], *idle}
    faults += [f"it has no place for {name}" for name in tensors if name not in placed]
    if faults:
        more = f" (and {len(faults) - 3} more)" if len(faults) > 3 else ""
        raise Refusal(
            f"the model does not fit the weights: {'; '.join(faults[:3])}{more}",
            "Give the code as it was when the checkpoint was written, and the same spaces.",
        )
