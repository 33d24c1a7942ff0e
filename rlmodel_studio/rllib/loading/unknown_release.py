"""Builds a policy whose release was not saved: as each possible release would, and asks only if they disagree."""

from collections.abc import Callable, Mapping

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.network.graph import Network, Node
from rlmodel_studio.network.tracing import ShapeError
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.provenance import Choice
from rlmodel_studio.policy.refusals import BoundsNeeded, Garbled, Unsupported
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy, Version
from rlmodel_studio.rllib.resolve.releases import possible_versions, version_of, version_text

_TOLERANCE = 1e-4  # between two constants, as between an export and its reference


def in_any_release(stored: RllibPolicy, assume: Mapping[str, str], build: Callable[[Version], Policy]) -> Policy:
    versions = possible_versions(stored)
    if version_of(stored.release):
        return build(versions[0])
    cause = f"the Ray release {f'is the nightly build {stored.release}' if stored.release else 'was not saved'}"
    if "release" in assume:
        return _as_told(assume["release"], cause, build)
    groups, garbling = _alike(versions, build)
    policy, first = groups[0]
    if len(groups) == 1 and not garbling:
        return _noted(policy, f"{_sentence(cause)}; it is taken to act like {_stretch(first)}.")
    if policy.provenance.open_choices:  # their answers may settle it
        return policy
    stretches = [members for _, members in groups] + ([garbling] if garbling else [])
    options = {version_text(members[0]): f"it acts like {_stretch(members)}" for members in stretches}
    choice = Choice("release", f"{cause}, and the possible ones act differently here", options, free_form="X.Y")
    return policy.with_provenance(choices=(*policy.provenance.choices, choice))


def _as_told(release: str, cause: str, build: Callable[[Version], Policy]) -> Policy:
    version = version_of(release)
    if version is None:
        raise StudioError(
            f"The answer release={release}", "this is not a Ray release", "Give one such as 1.8 or 2.9.3."
        )
    policy = _noted(build(version), f"{_sentence(cause)}. Assumed release={release}.")
    choice = Choice("release", cause, {release: f"Ray {release} wrote it"}, taken=release, free_form="X.Y")
    return policy.with_provenance(choices=(*policy.provenance.choices, choice))


def _alike(
    versions: list[Version], build: Callable[[Version], Policy]
) -> tuple[list[tuple[Policy, list[Version]]], list[Version]]:
    """Each different policy, with the releases that give it; and the releases that garbled its actions.

    A release that cannot have written the files is in neither.
    """
    garbling: list[Version] = []
    groups: list[tuple[Policy, list[Version]]] = []
    errors: list[Exception] = []
    for version in versions:
        try:
            policy = build(version)
        except (Unsupported, ShapeError, BoundsNeeded, StudioError) as error:
            errors.append(error)
            if isinstance(error, Garbled):
                garbling.append(version)
            continue
        for position, (other, members) in enumerate(groups):
            if _act_alike(policy.network, other.network):
                groups[position] = _with_doubts_of(other, policy), [*members, version]
                break
        else:
            groups.append((policy, [version]))
    # A release that only lacks the bounds is still possible.
    lacking = [error for error in errors if isinstance(error, BoundsNeeded)]
    if lacking or not groups:
        raise (lacking or errors)[0]
    return groups, garbling


def _with_doubts_of(policy: Policy, other: Policy) -> Policy:
    """The policy with the questions and notes that only the other's release raises."""
    asked = {choice.key for choice in policy.provenance.choices}
    more = [choice for choice in other.provenance.choices if choice.key not in asked]
    assumptions = tuple(dict.fromkeys([*policy.assumptions, *other.assumptions]))
    return policy.with_provenance(choices=(*policy.provenance.choices, *more), assumptions=assumptions)


def _act_alike(one: Network, other: Network) -> bool:
    if len(one.nodes) != len(other.nodes) or one.outputs.keys() != other.outputs.keys():
        return False
    return all(map(_is_same_node, one.nodes, other.nodes))


def _is_same_node(one: Node, other: Node) -> bool:
    if (one.op, one.inputs, one.shape, one.dtype) != (other.op, other.inputs, other.shape, other.dtype):
        return False
    if one.op == "constant":
        return bool(np.allclose(one.settings["value"], other.settings["value"], _TOLERANCE, 0, equal_nan=True))
    return one.settings == other.settings


def _noted(policy: Policy, note: str) -> Policy:
    return policy.with_provenance(assumptions=(note, *policy.assumptions))


def _stretch(versions: list[Version]) -> str:
    first, last = version_text(min(versions)), version_text(max(versions))
    return f"Ray {first}" if first == last else f"Ray {first} to {last}"


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]
