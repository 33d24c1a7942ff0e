"""Makes a `Policy` of a stored agent: every slot gets a tensor and every tensor a place, or it is refused."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import FLOAT, Layer, Network, ShapeError
from rlmodel_studio.policy.actions import ActionHead, is_bounded
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.bindings import Binding, Layout, Use
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.policy.build import build
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.provenance import Provenance
from rlmodel_studio.policy.refusals import CodeNeeded, NotRecognised, SpacesNeeded, Unsupported
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.progress import Progress
from rlmodel_studio.sb3.families import Family, activation_of, family_of
from rlmodel_studio.sb3.model import TITLE, Sb3Policy
from rlmodel_studio.sb3.networks import AgentSpec
from rlmodel_studio.sb3.preprocessing import Preprocessing
from rlmodel_studio.sb3.steps import Bits
from rlmodel_studio.sb3.towers import Extraction, Part
from rlmodel_studio.spaces.model import (
    OBSERVATION,
    Box,
    Dict,
    Discrete,
    Leaf,
    Masked,
    MultiBinary,
    MultiDiscrete,
    OtherSpace,
    Space,
    encoded_size,
)

_TARGET = re.compile(r"^(\w+)_target\.")
_SECOND_NAME = re.compile(r"^(?:pi_|vf_|critic\.)features_extractor\.")
_LAYOUTS: dict[int, Layout] = {2: "transposed", 4: "channels_first"}
_NO_DISTRIBUTION = "ARS has no action distribution to sample from; it explores by changing its weights"


def load_policy(stored: Sb3Policy, path: str, answers: Answers, code: UserCode | None, progress: Progress) -> Policy:
    try:
        return _policy(stored, path, answers, code, progress)
    except (Unsupported, ShapeError) as error:
        next_step = f"Export it with {TITLE} itself; docs/stable-baselines3.md lists what is read."
        raise NotRecognised(path, str(error), next_step) from None


def _policy(stored: Sb3Policy, path: str, answers: Answers, code: UserCode | None, progress: Progress) -> Policy:
    family = family_of(stored.class_name)
    saved, actions = _spaces(stored, path, answers)
    before = Preprocessing(stored, path, answers.assume, saved, (OBSERVATION,) if stored.is_masked else ())
    before.work_back()
    spec, notes, custom_roles = _spec(stored, family, saved, actions, before), before.assumptions, dict[str, str]()
    if stored.own_extractor:
        if code is None or code.path is None:
            cause = f"its feature extractor is your own {stored.own_extractor}"
            raise CodeNeeded(path, cause, ("Give the file that defines it with ", remedies.CODE, "."))
        from rlmodel_studio.sb3.custom import with_traced_extractors

        spec, custom_roles, more = with_traced_extractors(spec, stored, saved, path, code, progress)
        notes += more
    if family == "actor_critic" and before.normalizer and before.normalizer.scales_rewards:
        notes.append("Rewards were normalised in training, so the value is not on the scale of the environment's.")
    if spec.uses_sde:
        notes.append("gSDE's noise is smooth over steps. A sampled action has its deviation, but is drawn afresh.")
    provenance = Provenance(
        source=path,
        release=stored.release,
        algorithm=stored.algorithm,
        library=TITLE,
        assumptions=tuple(notes),
        choices=tuple(before.choices),
        left_to_caller=tuple(f"the observation after {wrapper}" for wrapper in before.left),
        wrappers=before.wrapping,
        ran_code=stored.own_extractor is not None,
    )
    network, names = build(spec, TraceOptions(), provenance.input_meaning)
    stored_names = names.stored | {role: name for name, role in custom_roles.items()}
    bindings = _bindings(network, stored_names, stored.tensors, spec)
    own = [binding for binding in bindings if binding.role and binding.use in ("live", "unused")]
    return Policy(
        id=stored.id,
        blueprint=spec,
        network=network,
        weights={str(each.role): each.to_ours(stored.tensors[each.stored]).astype(FLOAT, copy=False) for each in own},
        bindings=tuple(bindings),
        provenance=provenance,
        idle_layers=_idle_layers(bindings, stored.tensors),
    )


def _spaces(stored: Sb3Policy, path: str, answers: Answers) -> tuple[Space, Leaf]:
    """The saved spaces. The user's stand in for one that was left out, or that is of a class of their own."""
    observations, actions = (
        given if given and (own is None or isinstance(own, OtherSpace)) else own
        for own, given in (
            (stored.observation_space, answers.observation_space),
            (stored.action_space, answers.action_space),
        )
    )
    if observations is None or actions is None or OtherSpace in (type(observations), type(actions)):
        raise SpacesNeeded(path, "its spaces are not saved as gym's own", ("Give them with ", remedies.SPACES, "."))
    parts = observations.parts.values() if isinstance(observations, Dict) else [observations]
    if not (parts and all(isinstance(part, Leaf) for part in parts) and isinstance(actions, Leaf)):
        raise Unsupported(f"{TITLE} has no policy for the spaces {observations} and {actions}")
    return observations, actions


def _spec(stored: Sb3Policy, family: Family, saved: Space, actions: Leaf, before: Preprocessing) -> AgentSpec:
    options = stored.options
    by_key: Mapping[Any, Any] = saved.parts if isinstance(saved, Dict) else {None: saved}
    paths = {key: () if key is None else (key,) for key in by_key}
    parts = [
        Part((*before.root, *paths[key]), key and str(key), leaf, paths[key] in before.channels_last)
        for key, leaf in by_key.items()
    ]
    chosen_in, bits = actions, tuple[Bits, ...]()
    if isinstance(actions, MultiBinary):
        chosen_in = MultiDiscrete.of([2] * encoded_size(actions))
        bits = (Bits(actions, as_floats=not stored.is_masked),)
    elif isinstance(actions, Box) and actions.dtype.kind != "f":
        chosen_in = Box.between(actions.low, actions.high, actions.shape, FLOAT)
        before.assumptions.append(f"Actions are floats, as `predict` gives them, though the space is {actions}.")
    if np.any(getattr(actions, "start", 0)) or np.any(getattr(actions, "starts", 0)):
        before.assumptions.append(f"Actions count from 0, as `predict` gives them, though the space is {actions}.")
    return AgentSpec(
        observation_space=Masked.of(before.space, encoded_size(chosen_in)) if stored.is_masked else before.space,
        steps=tuple(before.steps),
        action_space=chosen_in,
        head=_head(stored, family, chosen_in),
        action_steps=bits,
        family=family,
        shapes={name: tensor.shape for name, tensor in stored.tensors.items()},
        extraction=Extraction(tuple(parts), bool(options.get("normalize_images", True))),
        activation=activation_of(options, family),
        shares_extractor=family != "actor_critic" or bool(options.get("share_features_extractor", True)),
        shares_lstm=bool(options.get("shared_lstm")),
        has_bit_logits=bool(bits) and not stored.is_masked,
        uses_sde=any(np.ndim(stored.tensors.get(name, 0)) == 2 for name in ("log_std", "actor.log_std")),
        uses_expln=bool(options.get("use_expln")),
        noise_reads_features=options.get("sde_net_arch") == [],
        mean_limit=_number(options, "clip_mean", 2.0),
        normalizer=before.normalizer,
    )


def _number(options: dict[Any, Any], key: str, default: float) -> float:
    value = options.get(key, default)
    if not isinstance(value, int | float | np.number):
        raise Unsupported(f"its {key} is not a number")
    return float(value)


def _head(stored: Sb3Policy, family: Family, actions: Leaf) -> ActionHead:
    is_box = isinstance(actions, Box)
    fits = {"soft": is_box, "direct": is_box, "actor_critic": True, "search": is_box or isinstance(actions, Discrete)}
    if not fits.get(family, isinstance(actions, Discrete)):
        raise Unsupported(f"{stored.algorithm} has no policy for the action space {actions}")
    if family in ("q", "quantile"):
        return ActionHead("greedy")
    squashes = family in ("soft", "direct")
    if family == "search":
        squashes = bool(stored.options.get("squash_output", "Linear" not in stored.class_name))
    elif family == "actor_critic":
        squashes = bool(stored.options.get("squash_output"))
    head = ActionHead(finish=("unsquash" if squashes else "clip",) if is_box else ())
    if squashes and isinstance(actions, Box) and not is_bounded(actions):
        raise Unsupported(f"it scales its actions to {actions}, which has no bounds")
    if family == "search":
        return replace(head, kind="direct" if is_box else "distribution", no_sampling_reason=_NO_DISTRIBUTION)
    if family == "direct":
        return replace(head, kind="direct")
    # Early releases let PPO scale its actions without gSDE, and then nothing applied the tanh.
    has_tanh = squashes and (family == "soft" or stored.config.get("use_sde") is True)
    return replace(head, squash_mean=has_tanh, squash_sample=has_tanh)


def _bindings(network: Network, names: dict[str, str], tensors: dict[str, Array], spec: AgentSpec) -> list[Binding]:
    live = {node.settings["role"] for node in network.nodes if node.op == "weight"}
    bound: dict[str, Binding] = {}
    for role, shape in (slot for layer in network.layers for slot in layer.weights.items()):
        name = names[role]
        if name not in tensors:
            raise Unsupported(f"it lacks the tensor {name}")
        is_kernel = role.endswith("kernel") and not role.startswith("custom/")
        layout = _LAYOUTS.get(len(shape), "same") if is_kernel else "same"
        bound[name] = Binding(name, role, layout, "live" if role in live else "unused")
        if tensors[name].shape != (due := bound[name].stored_shape(shape)):
            raise Unsupported(f"its tensor {name} has the shape {tensors[name].shape}, where its spaces need {due}")
    return [bound.get(name) or _aside(name, bound, spec) for name in tensors]


def _aside(name: str, bound: dict[str, Binding], spec: AgentSpec) -> Binding:
    """The place of a tensor that is not on the way to an output."""
    if _TARGET.match(name):
        followed = bound.get(_TARGET.sub(r"\1.", name))
        return Binding(name, followed.role if followed else None, followed.layout if followed else "same", "target")
    use: Use
    if name.startswith("critic.") and spec.family in ("soft", "direct"):
        use = "unused"
    elif name.startswith(tuple(f"{each}." for each in spec.extraction.traced)):
        use = "constant"  # a buffer, or what the user's forward pass does not read
    elif _SECOND_NAME.match(name):
        use = "constant"
    else:
        raise Unsupported(f"its tensor {name} has no place in a {spec.family.replace('_', '-')} policy")
    return Binding(name, None, "same", use)


def _idle_layers(bindings: list[Binding], tensors: dict[str, Array]) -> tuple[Layer, ...]:
    """The Q networks, which only training reads."""
    groups: dict[str, dict[str, tuple[int, ...]]] = {}
    for name in (binding.stored for binding in bindings if binding.role is None and binding.use == "unused"):
        groups.setdefault(name.rpartition(".")[0], {})[name] = tensors[name].shape
    layers = []
    for name, weights in groups.items():
        kernel = weights.get(f"{name}.weight", ())
        kind = {2: "Dense", 4: "Conv2D"}.get(len(kernel), "Tensors")
        layers.append(Layer(name, kind, kernel[:1] if kind == "Dense" else None, weights=weights, unused=True))
    return tuple(layers)
