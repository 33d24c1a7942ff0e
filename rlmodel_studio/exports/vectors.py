"""An export's test vectors and initial state, under the names of its own ports, as NumPy files and as JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlmodel_studio.errors import VerificationError
from rlmodel_studio.exports.episodes import DRAWS, episode_on, make_episode
from rlmodel_studio.exports.options import ExportOptions
from rlmodel_studio.exports.ports import Interface, state_outputs, usual_names, with_role
from rlmodel_studio.exports.runner import from_ports, to_ports
from rlmodel_studio.exports.targets.table import target_named
from rlmodel_studio.exports.verification import ASSUMED_RUN, OWN_RUN, TOLERANCE, Mismatch, compare, floor_for
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network
from rlmodel_studio.policy.policy import Policy

_MOST_JSON_VALUES = 100_000  # an image policy gets fewer steps, but never fewer than two


def reference_episode(policy: Policy, traced: Network, options: ExportOptions) -> tuple[str, dict[str, Array]]:
    """Whose outputs they are, and the episode. The user's own model was run with none of the options."""
    trace, reference = target_named(options.target).trace_options(options), policy.reference
    if reference and not (trace.sample or trace.bare or any(name.startswith("prev_action") for name in traced.inputs)):
        ports = traced.inputs | traced.outputs
        return reference.source, {name: array for name, array in reference.episode.items() if name in ports}
    episode = make_episode(policy, traced, trace, options.float32)
    if reference:
        return f"{OWN_RUN}, which itself matches {reference.source}", episode
    return ASSUMED_RUN if policy.unproven else OWN_RUN, episode


def port_episode(policy: Policy, interface: Interface, reference: Mapping[str, Array]) -> dict[str, Array]:
    """The reference episode as the export's own inputs and outputs have it."""
    if interface.has_parts:
        return _engine_episode(policy, interface, reference)
    ports = interface.network.inputs | interface.network.outputs
    described = interface.described()
    episode = {}
    for name, usual in usual_names(described["inputs"] | described["outputs"]).items():
        for prefix in ("", DRAWS):
            if prefix + usual in reference:
                episode[prefix + name] = reference[prefix + usual].astype(ports[name].dtype, copy=False)
    for name in with_role(described["outputs"], "valid"):
        episode[name] = np.ones(len(next(iter(reference.values()))), ports[name].dtype)
    return episode


def _engine_episode(policy: Policy, interface: Interface, reference: Mapping[str, Array]) -> dict[str, Array]:
    """The episode of a network that has a game engine's ports, once its actions have proved to be the reference's."""
    described, steps = interface.described(), len(next(iter(reference.values())))
    unread = {
        usual: np.zeros((steps, *described["inputs"][name]["shape"][1:]))
        for name, usual in usual_names(described["inputs"]).items()
    }
    given = to_ports(described["inputs"], unread | dict(reference), steps)
    episode = episode_on(interface.network, policy.weights, given)
    likeliest = {name.removeprefix("deterministic_"): array for name, array in episode.items()}
    try:
        for name, action in from_ports(described["outputs"], likeliest).items():
            if name in reference and name.startswith("action"):
                compare(name, action, reference[name], floor_for(reference[name]), np.arange(steps))
    except Mismatch as error:
        raise VerificationError(policy.subject, f"verification failed: {error}", "Do not use this target.") from error
    return episode


def write_vectors(
    folder: Path, manifest: dict[str, Any], episode: Mapping[str, Array], initial_state: Mapping[str, Array]
) -> None:
    _write_arrays(folder / "episode.npz", episode)
    _write_json(folder / "test_vectors.json", _test_vectors(manifest, episode))
    if initial_state:
        _write_arrays(folder / "initial_state.npz", initial_state)
        _write_json(folder / "initial_state.json", {name: as_lists(row) for name, row in initial_state.items()})


def _test_vectors(manifest: dict[str, Any], episode: Mapping[str, Array]) -> dict[str, Any]:
    """The first steps, each a batch of one. A state that a step does not list is fed back from the step before."""
    sides = {side: [name for name in manifest[side] if name in episode] for side in ("inputs", "outputs")}
    arrays = [episode[name] for names in sides.values() for name in names]
    count = min(len(arrays[0]), max(2, _MOST_JSON_VALUES // sum(array[0].size for array in arrays)))
    steps = [
        {side: {name: as_lists(episode[name][time : time + 1]) for name in names} for side, names in sides.items()}
        for time in range(count)
    ]
    return {"tolerance": TOLERANCE, "feed_back": state_outputs(manifest["outputs"]), "steps": steps}


def as_lists(array: Array) -> Any:
    """Nested lists. JSON has no infinity, so a logit that a mask made infinite becomes the lowest finite number."""
    return (np.nan_to_num(array) if array.dtype.kind == "f" else array).tolist()


def _write_json(file: Path, data: Any) -> None:
    file.write_text(json.dumps(data, separators=(",", ":")) + "\n", encoding="utf-8")


def _write_arrays(file: Path, arrays: Mapping[str, Any]) -> None:
    np.savez(file, **arrays)
