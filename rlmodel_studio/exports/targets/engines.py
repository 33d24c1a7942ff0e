"""What game engines have in common: an ONNX model of floats, with fixed names, and several actions in one output."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlmodel_studio.exports.options import ExportOptions
from rlmodel_studio.exports.targets.base import BrokenContract, Target
from rlmodel_studio.network.graph import Network
from rlmodel_studio.policy.actions import Part
from rlmodel_studio.policy.build import input_space, output_space
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.spaces.model import Box, Discrete, MultiDiscrete, Space, has_repeated
from rlmodel_studio.spaces.structure import NamedLeaf, leaves, named_leaves

FLOATS = "tensor(float)"  # as ONNX Runtime names the type


@dataclass(frozen=True)
class EngineAction:
    """One leaf of the action: some choices, which an engine calls branches, or else floats."""

    leaf: NamedLeaf
    part: Part  # its slice of `action_dist_inputs`
    branches: tuple[int, ...]

    @property
    def width(self) -> int:
        return math.prod(self.leaf.space.shape)

    def placed(self, start: int, width: int, **more: Any) -> dict[str, Any]:
        """The manifest's entry for these columns of an output."""
        place = {"start": start, "stop": start + width}
        return {"stands_for": self.leaf.name, "shape": list(self.leaf.space.shape), **place, **more}


class Engine(Target):
    """A game engine, which feeds the model by itself."""

    format = "onnx"

    def settled(self, options: ExportOptions) -> ExportOptions:
        return replace(super().settled(options), actor_only=True, float32=True)

    def observations(self, policy: Policy, network: Network, options: ExportOptions) -> list[NamedLeaf]:
        """Every leaf, read or not, since the engine feeds them all."""
        space = input_space(policy.blueprint, options.trace)
        if "prev_reward" in network.inputs:
            self.refuse(policy, "it reads the reward of the step before, which the engine does not give a model")
        if has_repeated(space):
            self.refuse(policy, "its observation has a Repeated part, and the engine's have a fixed size")
        return _in_own_order("obs", space)

    def actions(self, policy: Policy, options: ExportOptions) -> list[EngineAction]:
        parts = {part.leaf.name: part for part in policy.distribution_parts}
        found = []
        for leaf in _in_own_order("action", output_space(policy.blueprint, options.trace)):
            space, part = leaf.space, parts[leaf.name]
            if isinstance(space, Box) and space.dtype.kind == "f":
                found.append(EngineAction(leaf, part, ()))
                continue
            if not isinstance(space, Discrete | MultiDiscrete):
                self.refuse(policy, f"{leaf.name} is {space}, and the engine's actions are floats or choices")
            if policy.head.kind == "direct" or space != part.leaf.space:
                self.refuse(policy, f"{leaf.name} is chosen by your own code, and the engine works on its logits")
            found.append(EngineAction(leaf, part, part.categories))
        return found


def _in_own_order(prefix: str, space: Space) -> list[NamedLeaf]:
    """A Dict's leaves in the order in which it lists them, which is the engine's."""
    by_path = {leaf.path: leaf for leaf in named_leaves(prefix, space)}
    return [by_path[path] for path, _ in leaves(space, sort=False)]


def session_of(folder: Path) -> Any:
    from rlmodel_studio.exports.onnx_file import open_session

    return open_session(folder)


def require_port(ports: Iterable[Any], name: str, shape: list[int | None], kind: str = FLOATS) -> None:
    """Raises BrokenContract unless one of ONNX Runtime's inputs or outputs is this. None is a free batch axis."""
    found: Mapping[str, Any] = {port.name: port for port in ports}
    if name not in found:
        raise BrokenContract(f"the model has no {name}")
    sizes = [size if isinstance(size, int) else None for size in found[name].shape]
    if (found[name].type, sizes) != (kind, shape):
        raise BrokenContract(f"{name} is {found[name].type} of shape {sizes}, and not {kind} of shape {shape}")
