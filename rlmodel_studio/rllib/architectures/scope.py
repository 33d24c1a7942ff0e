"""Names for the layers of an architecture, as RLlib's frameworks give them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rlmodel_studio.network.graph import Label
from rlmodel_studio.policy.blueprint import LayerNames
from rlmodel_studio.policy.history import Past


@dataclass(frozen=True)
class Scope:
    """A place in a model. torch names a layer by its attribute path; Keras by a name that it numbers if repeated."""

    torch: bool
    past: Past
    names: LayerNames
    path: str = ""
    role: str = ""
    by_path: bool = False  # Keras layers go by their path too

    def label(self, role: str, keras: str, torch: str, config_key: str | None = None) -> Label:
        label = Label(self.path + torch if self.torch or self.by_path else keras, self.role + role, config_key)
        self.names.stored[label.role] = label.name
        self.names.order.append(label.role)
        return label

    def inside(self, role: str, torch: str) -> "Scope":
        return replace(self, path=f"{self.path}{torch}.", role=f"{self.role}{role}/")

    def norm_epsilon(self) -> float:
        """Each framework's default for layer normalisation."""
        return 1e-5 if self.torch else 1e-3

    def listed_last(self, roles: Sequence[str]) -> None:
        """Moves these layers, in this order, to the end of a nameless list."""
        self.names.order[:] = [role for role in self.names.order if role not in roles] + list(roles)

    def listed_by_depth(self, *chains: Sequence[Label | None]) -> None:
        """Puts these layers in the order of a nameless Keras list.

        Keras lists a model's layers farthest from an output first, the first output's before the second's.

        Each chain runs from the input to one output; None stands for a layer without weights.
        """
        depths: dict[str, int] = {}
        for chain in chains:
            for depth, label in enumerate(reversed(chain)):
                if label:
                    depths[label.role] = max(depth, depths.get(label.role, 0))
        self.listed_last(sorted(depths, key=lambda role: -depths[role]))
