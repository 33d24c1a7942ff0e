"""From a stored policy to a `Policy`: resolve, build, bind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from rlmodel_studio.checkpoint.model import StoredPolicy
from rlmodel_studio.checkpoint.policy_state import FLAT_VECTOR
from rlmodel_studio.errors import StudioError
from rlmodel_studio.network.graph import Network
from rlmodel_studio.network.tracing import ShapeError
from rlmodel_studio.policy.binding import Binding, bind
from rlmodel_studio.policy.build import build
from rlmodel_studio.policy.flat_vector import split_vector
from rlmodel_studio.policy.implied_spaces import implied_spaces
from rlmodel_studio.policy.policy import Policy, subject
from rlmodel_studio.policy.refusals import (
    BoundsNeeded,
    CodeMissing,
    CodeNeeded,
    Misfit,
    NotRecognised,
    SpacesNeeded,
    Unsupported,
)
from rlmodel_studio.policy.resolve.facts import Facts
from rlmodel_studio.policy.resolve.specs import candidate_specs
from rlmodel_studio.policy.spec import ModelSpec, Module, SoftActorCritic, TraceOptions
from rlmodel_studio.policy.summary import layers_from_names
from rlmodel_studio.spaces.model import Space

_GIVE_SPACES = (
    "Give --observation-space and --action-space as print(env.observation_space) shows them, "
    "and a Box action as Box(low, high, shape)."
)
_STILL_OPENS = (
    "Its config and tensors can still be inspected, and with --python EXE your own Ray builds it "
    "(docs/custom-models.md)."
)
GIVE_CODE = (
    "Give the file that defines it with --code FILE, which runs that file. If it was written for another Ray than "
    "the studio's, add --python EXE, the interpreter that has that Ray."
)


def load_policy(
    stored: StoredPolicy,
    source: str,
    observation_space: Space | None = None,
    action_space: Space | None = None,
    assume: Mapping[str, str] | None = None,
    builder: Callable[[Facts, str], Policy] | None = None,
) -> Policy:
    """The two spaces replace the stored ones. With no tensors, as from a config, the policy has only its layers."""
    name = subject(source, stored.id)
    if stored.missing:
        raise NotRecognised(name, stored.missing, "Open a complete copy, or choose another policy with --policy.")
    observations, actions = observation_space or stored.observation_space, action_space or stored.action_space
    if observations is None or actions is None:
        cause = "this checkpoint does not store the environment's spaces, and its environment is not a well-known one"
        raise _spaces_needed(name, cause, stored, observations, actions)
    try:
        return (builder or _first_that_binds)(Facts(stored, observations, actions, assume or {}), source)
    except CodeMissing as error:
        raise CodeNeeded(name, str(error), GIVE_CODE) from None
    except BoundsNeeded:
        cause = f"the bounds of the action space {actions} are not known, and actions are scaled or clipped to them"
        raise _spaces_needed(name, cause, stored, observations, actions) from None
    except (Unsupported, ShapeError) as error:
        if isinstance(error, Misfit) and (observation_space or action_space or stored.model_space is None):
            cause = f"the spaces {observations} and {actions} do not fit the weights: {error}"
            raise _spaces_needed(name, cause, stored, None, None) from error
        next_step = _STILL_OPENS if stored.tensors else "Correct the config or the spaces."
        raise NotRecognised(name, f"the network cannot be rebuilt: {error}", next_step) from error


def _first_that_binds(facts: Facts, source: str) -> Policy:
    errors: list[Exception] = []
    for spec in candidate_specs(facts):
        try:
            return _bound(spec, facts.stored, source)
        except (Unsupported, ShapeError) as error:
            errors.append(error)
            if not facts.stored.tensors:
                break
    raise errors[0]


def _bound(spec: ModelSpec, stored: StoredPolicy, source: str) -> Policy:
    network, names = build(spec, TraceOptions())
    if FLAT_VECTOR in stored.tensors:
        policy = assemble(stored, source, spec, network, [Binding(FLAT_VECTOR, None, "same", "live")])
        return replace(policy, weights=split_vector(spec, network, stored))
    match spec.architecture:
        case SoftActorCritic(critics=0) | Module(family="soft", critics=0):
            idle_critics = True
        case _:
            idle_critics = False
    return assemble(stored, source, spec, network, bind(network, names, stored, idle_critics) if stored.tensors else ())


def assemble(
    stored: StoredPolicy, source: str, spec: ModelSpec, network: Network, bindings: Sequence[Binding]
) -> Policy:
    """Unused tensors that have no place in the network are listed after its layers."""
    own = [binding for binding in bindings if binding.use in ("live", "unused")]
    idle = layers_from_names({b.stored: stored.tensors[b.stored] for b in own if b.use == "unused" and not b.role})
    return Policy(
        id=stored.id,
        source=source,
        release=stored.release,
        algorithm=stored.algorithm,
        spec=spec,
        network=network,
        layers=(*network.layers, *(replace(layer, unused=True) for layer in idle)),
        weights={b.role: b.to_ours(stored.tensors[b.stored]) for b in own if b.role},
        bindings=tuple(bindings),
    )


def _spaces_needed(
    name: str, cause: str, stored: StoredPolicy, observations: Space | None, actions: Space | None
) -> StudioError:
    implied = implied_spaces(stored)
    texts = (str(observations or implied[0]), str(actions or implied[1]))
    hint = (
        f' The weights suggest "{texts[0]}" and "{texts[1]}".' if all(texts) and not (observations and actions) else ""
    )
    error = SpacesNeeded(name, cause, _GIVE_SPACES + hint)
    error.observation_space, error.action_space = texts
    return error
