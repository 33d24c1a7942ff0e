"""An export's inputs and outputs as its manifest describes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rlmodel_studio.network.graph import Network, Port, is_batched, state_output_name

Described = dict[str, dict[str, Any]]  # by the name of an input or output

# By the start of the usual name. The first that fits counts.
_ROLES = {
    "obs": "observation",
    "prev_reward": "reward",
    "prev_action": "previous_action",
    "state_": "state",
    "noise_": "noise",
    "action": "action",
    "valid": "valid",
}


@dataclass(frozen=True)
class Interface:
    """The network that an export's files hold, and how its ports relate to the usual ones."""

    network: Network
    wiring: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # more keys for a port's manifest entry
    notes: tuple[str, ...] = ()  # what the user must know of these ports
    batch_size: int | None = None  # if it is fixed

    @property
    def has_parts(self) -> bool:
        """Whether an output holds several actions, as a game engine's does."""
        return any("parts" in entry for entry in self.wiring.values())

    def described(self) -> dict[str, Described]:
        """The manifest's `inputs` and `outputs`."""
        network = self.network
        inputs = {name: self._entry(name, port) for name, port in network.inputs.items()}
        outputs = {name: self._entry(name, port) for name, port in network.outputs.items()}
        for name in network.initial_state:
            outputs[network.state_output(name)]["feeds"] = name
        return {"inputs": inputs, "outputs": outputs}

    def _entry(self, name: str, port: Port) -> dict[str, Any]:
        wiring = self.wiring.get(name, {})
        shape = [self.batch_size, *port.shape[1:]] if is_batched(port.shape) else list(port.shape)
        role = role_of(wiring.get("stands_for", name))
        return {"shape": shape, "dtype": port.dtype.name, "meaning": port.meaning, "role": role, **wiring}


def role_of(usual_name: str) -> str:
    if usual_name == "action_dist_inputs":
        return "extra"
    return next((role for start, role in _ROLES.items() if usual_name.startswith(start)), "extra")


def add_roles(inputs: Described, outputs: Described) -> None:
    """Completes the ports of a manifest of version 1, where the names told everything."""
    for name, port in (inputs | outputs).items():
        port["role"] = role_of(name)
    for name in with_role(inputs, "state"):
        outputs[state_output_name(name)]["feeds"] = name


def with_role(ports: Described, role: str) -> list[str]:
    return [name for name, port in ports.items() if port["role"] == role]


def state_outputs(outputs: Described) -> dict[str, str]:
    """The output that feeds each state input."""
    return {port["feeds"]: name for name, port in outputs.items() if "feeds" in port}


def usual_names(ports: Described) -> dict[str, str]:
    """The name that each port has in an export without a target or new names."""
    return {name: port.get("stands_for", name) for name, port in ports.items()}
