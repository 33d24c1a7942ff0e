"""The policy classes that are modelled, and the algorithms that use them."""

from typing import Any, Literal

from rlmodel_studio.files.records import Record
from rlmodel_studio.policy.refusals import Unsupported

Family = Literal["actor_critic", "soft", "direct", "q", "quantile", "search"]

# By the module of the policy's class.
_MODULES: dict[str, tuple[Family, str]] = {
    "stable_baselines3.common.policies": ("actor_critic", "A2C"),
    "sb3_contrib.common.recurrent.policies": ("actor_critic", "RecurrentPPO"),
    "sb3_contrib.common.maskable.policies": ("actor_critic", "MaskablePPO"),
    "stable_baselines3.sac.policies": ("soft", "SAC"),
    "sb3_contrib.tqc.policies": ("soft", "TQC"),
    "stable_baselines3.td3.policies": ("direct", "TD3"),
    "stable_baselines3.dqn.policies": ("q", "DQN"),
    "sb3_contrib.qrdqn.policies": ("quantile", "QR-DQN"),
    "sb3_contrib.ars.policies": ("search", "ARS"),
}
_SAME_NAME = "tanh relu sigmoid elu selu gelu relu6 leakyrelu prelu softplus softsign mish logsigmoid tanhshrink"
_ACTIVATIONS = {name: name for name in (*_SAME_NAME.split(), "hardtanh", "hardsigmoid", "hardswish")}
_ACTIVATIONS |= {"silu": "swish", "celu": "elu", "identity": "linear"}


def family_of(class_name: str) -> Family:
    module, _, name = class_name.rpartition(".")
    if module in _MODULES:
        return _MODULES[module][0]
    if module.startswith(("sb3_contrib.", "sbx.", "stable_baselines3.")):
        raise Unsupported(f"its policy is a {name} of {module.removesuffix('.policies')}, which is not modelled")
    raise Unsupported(f"its policy is a class of your own, {name}, and only a feature extractor can be")


def algorithm_of(class_name: str, data: dict[str, Any]) -> str | None:
    """The algorithm. Its name is not saved, so those that share a policy are told by their settings."""
    module = class_name.rpartition(".")[0]
    usual = _MODULES[module][1] if module in _MODULES else "CrossQ" if ".crossq." in class_name else None
    if usual in ("A2C", None) and "cg_max_steps" in data:
        return "TRPO"
    if usual in ("A2C", None) and "clip_range" in data:
        return "PPO"
    is_ddpg = usual == "TD3" and data.get("policy_delay") == 1 and data.get("target_noise_clip") == 0
    return "DDPG" if is_ddpg else usual


def activation_of(options: dict[Any, Any], family: Family) -> str:
    given = options.get("activation_fn")
    if given is None:
        return "tanh" if family == "actor_critic" else "relu"
    is_torch_class = isinstance(given, Record) and given.args is None and given.name.startswith("torch.nn.modules.")
    if is_torch_class and given.short_name.lower() in _ACTIVATIONS:
        return _ACTIVATIONS[given.short_name.lower()]
    raise Unsupported(
        f"its activation_fn is {given.name if isinstance(given, Record) else given}, which is not modelled"
    )
