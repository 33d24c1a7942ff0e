"""Makes every trial of a config start from pretrained weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.pretrained.hooks import attach, loading_hooks
from rlmodel_studio.rllib.pretrained.nets import stored_net
from rlmodel_studio.rllib.pretrained.variants import SHAPING, built_policies, variants
from rlmodel_studio.transfer.blocks import Net
from rlmodel_studio.transfer.mapping import Choices, Mapping
from rlmodel_studio.transfer.nets import chosen_id

_SUBJECT = "The config"


@dataclass(frozen=True)
class Start:
    """The weights that have been put into a config."""

    policy_id: str
    mappings: list[Mapping]  # one for each network that the search may build
    plans: list[dict[str, Any]]  # the same, as the callbacks take them


def add_weights(config: Any, source: Net, choices: Choices, freeze: Sequence[str], policy_id: str | None) -> Start:
    """Matches now, so that a fault shows before any trial starts, and puts the values themselves into the config."""
    if not isinstance(config, AlgorithmConfig):
        next_step = "Make one first, as in PPOConfig().update_from_dict(config)."
        raise StudioError(_SUBJECT, f"it is a {type(config).__name__}, not an AlgorithmConfig", next_step)
    mappings, plans = list[Mapping](), list[dict[str, Any]]()
    for variant in variants(config, SHAPING):
        policies, is_filtered, filter_size = built_policies(variant)
        policy_id = chosen_id([name for name, stored in policies.items() if stored.tensors], policy_id, _SUBJECT)
        if freeze and policies[policy_id].framework != "torch":
            raise StudioError(_SUBJECT, "layers of a TensorFlow policy cannot be frozen", "Use torch, or freeze none.")
        target = stored_net(policies[policy_id], "the config")
        awaits = filter_size if source.filtered else None
        mapping = choices.apply(source, replace(target, filtered=is_filtered, filter_awaits=awaits))
        statistics = mapping.source.standardizer if mapping.source.suits_filter else None
        plan = {
            "shapes": {name: tensor.shape for name, tensor in mapping.target.tensors.items()},
            "tensors": mapping.tensors(),
            "statistics": statistics._asdict() if statistics else None,
            "frozen": [binding.stored for block in mapping.frozen(freeze) for binding in block.bindings.values()],
        }
        mappings.append(mapping)
        if all(plan["shapes"] != other["shapes"] for other in plans):
            plans.append(plan)
    assert policy_id is not None
    attach(config, loading_hooks(policy_id, plans))
    return Start(policy_id, mappings, plans)
