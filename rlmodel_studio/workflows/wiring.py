"""How a model's layers serve its outputs, for a picture of its network."""

from dataclasses import dataclass, field

from rlmodel_studio.analysis.branches import Branch, branches, output_sources
from rlmodel_studio.policy.model import Model


@dataclass(frozen=True)
class Wiring:
    """The branch of each layer, and the layer behind each output. Both are empty where the network is not known."""

    branches: dict[str, Branch] = field(default_factory=dict)
    output_sources: dict[str, str] = field(default_factory=dict)


def wiring_of(model: Model) -> Wiring:
    return Wiring(branches(model.policy), output_sources(model.policy)) if model.policy else Wiring()
