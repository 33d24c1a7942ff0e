"""Opens upgraded checkpoints, and holds them to recorded episodes."""

import shutil
from pathlib import Path

import numpy as np

import rlmodel_studio as studio
from rlmodel_studio.network.graph import next_state
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.policy.blueprint import TraceOptions
from tests.cases import TOLERANCE

# Upgrades of the corpus cases of these names, as the first release wrote them: their files have format version 1.
SAMPLES = Path(__file__).parent / "samples"


def unpacked(name, folder):
    shutil.unpack_archive(SAMPLES / f"{name}.tar.gz", folder, filter="data")
    return folder / name


def module_alone(name, folder):
    """The sample's module, moved away from the config and the connectors."""
    return (unpacked(name, folder) / "learner_group/learner/rl_module/default_policy").rename(folder / "module")


def reopened(folder, policy_id="default_policy", agent=None):
    """`agent` answers the one question that any multi-agent checkpoint may leave open."""
    checkpoint = studio.open(folder)
    policy = checkpoint.policy(policy_id)
    is_asked = any(choice.key == "agent" for choice in policy.provenance.open_choices)
    return checkpoint.policy(policy_id, assume={"agent": str(agent)}) if is_asked else policy


def outputs_over(policy, episode):
    """The policy's outputs for the episode's inputs, with time as the first axis."""
    network = policy.trace(TraceOptions())
    run, state, rows = NumpyRun(network, policy.weights), network.initial_state, []
    fed = {name: episode[name].astype(port.dtype) for name, port in network.inputs.items() if name not in state}
    for time in range(min(map(len, fed.values()))):
        rows.append(run({name: values[time : time + 1] for name, values in fed.items()} | state))
        state = next_state(rows[-1])
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def differing(policy, episode):
    """The names of the episode's outputs that the policy does not give."""
    found = outputs_over(policy, episode)
    due = [name for name in episode if not name.startswith(("obs", "prev_"))]
    due = [name for name in due if name != "value" or policy.algorithm != "BC"]  # today's BC has no critic
    return [
        name
        for name in due
        if name not in found
        or not np.allclose(found[name], np.reshape(episode[name], found[name].shape), TOLERANCE, TOLERANCE)
    ]
