"""Makes a `Policy` of a stored one and the user's code, and holds it to the user's own model."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError, VerificationError
from rlmodel_studio.exports.episodes import is_near_tie
from rlmodel_studio.exports.verification import Mismatch, largest_error
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.lowering.values import NotLowered, roles_of
from rlmodel_studio.network.graph import FOREIGN
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.policy.bindings import Binding
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.policy.build import build
from rlmodel_studio.policy.frames import StackFrames
from rlmodel_studio.policy.policy import Policy, Reference
from rlmodel_studio.policy.provenance import subject
from rlmodel_studio.policy.refusals import CodeNeeded, NoActor, NotRecognised, SpacesNeeded, Unsupported
from rlmodel_studio.policy.tensor_names import side_use
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.progress import Progress
from rlmodel_studio.rllib.architectures.model_spec import ModelSpec
from rlmodel_studio.rllib.architectures.spec import Custom, Feed
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.checkpoints.saved_code import SavedCode
from rlmodel_studio.rllib.custom_models.actor import InputMissing, model_fragment
from rlmodel_studio.rllib.custom_models.connectors import with_action_steps, with_traced_connectors
from rlmodel_studio.rllib.custom_models.process import raised, run_worker
from rlmodel_studio.rllib.custom_models.request import make_request
from rlmodel_studio.rllib.loading.load import OLDEST_THAT_BUILDS, assemble, load_policy
from rlmodel_studio.rllib.resolve.facts import Facts
from rlmodel_studio.rllib.resolve.specs import NEVER_BUILT_FROM_CODE, specs_around
from rlmodel_studio.rllib.upgraded.saved import has_module_file
from rlmodel_studio.spaces.model import MultiBinary, Space
from rlmodel_studio.spaces.structure import named_leaves
from rlmodel_studio.user_code.process import CodeFailed

Episode = dict[str, Array]
_OWN_CHOICE = "the model chooses its action in its own way, and only the deterministic action is traced"
_CRITIC_DIFFERS = "the critic's trace does not give the values that the model gave"
_FAMILIES: dict[str | None, Literal["actor_critic", "q", "soft", "direct"]] = {
    **dict.fromkeys(("DQN", "APEX", "R2D2", "SimpleQ"), "q"),
    **dict.fromkeys(("SAC", "CQL", "IQL", "TQC"), "soft"),
    **dict.fromkeys(("DDPG", "TD3", "APEX_DDPG"), "direct"),
}


def custom_policy(
    stored: RllibPolicy,
    source: str,
    code: UserCode,
    observation_space: Space | None = None,
    action_space: Space | None = None,
    assume: Mapping[str, str] | None = None,
    progress: Progress = lambda *_: None,
) -> Policy:
    """Runs the user's code, unless the policy is a built-in one and there is no other RLlib to hold it to.

    With no tensors, as from a config, the policy has the weights that the model starts with.
    """
    stored = with_traced_connectors(stored, subject(source, stored.id), code, observation_space, assume or {}, progress)
    load = partial(load_policy, stored, source, observation_space, action_space, assume)
    return with_action_steps(_before_action_steps(stored, code, load, progress), stored)


def _before_action_steps(
    stored: RllibPolicy, code: UserCode, load: Callable[..., Policy], progress: Progress
) -> Policy:
    built_in = None
    try:
        # A module file that the user gives may differ from the one in the checkpoint.
        built_in = None if code.defines_model and has_module_file(stored) else load()
    except CodeNeeded as error:
        if not code.defines_model and "ray.rllib." not in error.cause:
            raise
    except (NotRecognised, SpacesNeeded):
        pass
    if built_in and not (code.python and stored.tensors):
        return built_in
    if built_in and stored.algorithm in NEVER_BUILT_FROM_CODE:
        note = f"{stored.algorithm} cannot be run under another Python, so it was not compared with your own RLlib."
        return built_in.with_provenance(assumptions=(*built_in.assumptions, note))
    if built_in and any(choice.taken == "sampler" for choice in built_in.provenance.choices):
        cause = "your own RLlib is fed past actions and rewards as in its loss, and its sampler gave them a step later"
        next_step = ("Give ", remedies.assuming("history", "loss"), ", or go without ", remedies.PYTHON, ".")
        raise StudioError(built_in.subject, cause, next_step)
    return load(partial(_built, code, built_in, progress))


def initial_tensors(stored: RllibPolicy, source: str, code: UserCode) -> dict[str, Array]:
    """The tensors that a config's model starts with, by the names that its checkpoints will have."""
    assert stored.observation_space and stored.action_space
    try:
        spec = _outline(Facts(stored, stored.observation_space, stored.action_space, {}))
    except Unsupported as error:
        raise NotRecognised(source, str(error), "Correct the config or the spaces.") from None
    return dict(run_worker(code, make_request(stored, spec), source, lambda *_: None)["tensors"])


def _outline(facts: Facts) -> ModelSpec:
    """The spec of everything around the model."""
    stored = facts.stored
    if stored.stack == "new" and stored.framework != "torch":
        raise Unsupported("a TensorFlow RLModule cannot be built from code")
    spec = next(specs_around(facts, [Custom(_FAMILIES.get(stored.algorithm, "actor_critic"))]))
    if stored.stack == "new":
        return spec
    # An old-stack model asks for its past frames itself.
    return replace(spec, steps=tuple(step for step in spec.steps if not isinstance(step, StackFrames)))


def _fresh(facts: Facts, stored: RllibPolicy) -> Facts:
    """The same attempt, with nothing noted or asked yet."""
    return Facts(stored, facts.observations, facts.actions, facts.chosen, facts.version)


def _with_classes_seen(stored: RllibPolicy, changes: Mapping[str, Any]) -> RllibPolicy:
    """The policy with what the user's file shows of the classes around its model, in place of their bare names."""
    classes = dict(stored.classes)
    for role in changes.keys() & classes.keys():
        only_saved = [name for name in classes[role].added if name not in changes[role]["added"]]
        classes[role] = SavedCode(classes[role].name, added=(*changes[role]["replacing"], *only_saved))
    config = dict(stored.config)
    for key in ("_rl_module_spec", "rl_module_spec") if "container module" in changes else ():
        if isinstance(config.get(key), dict):  # it names the same class once more
            config[key] = config[key] | {"multi_rl_module_class": None, "marl_module_class": None}
    return replace(stored, classes=classes, config=config)


def _built(code: UserCode, built_in: Policy | None, progress: Progress, facts: Facts, source: str) -> Policy:
    stored, name = facts.stored, subject(source, facts.stored.id)
    request = make_request(stored, _outline(_fresh(facts, stored)))
    try:
        answer = run_worker(code, request, name, progress)
    except CodeFailed as error:
        if not (stored.tensors and facts.before(*OLDEST_THAT_BUILDS)):
            raise
        warning = "Models are built under Ray 0.8.6 or later, and code for this earlier Ray may need changes for that. "
        raise CodeFailed(error.subject, error.cause, (warning, *error.advice)) from None
    if answer.get("no_actor"):
        raise NoActor(name)
    facts = _fresh(facts, _with_classes_seen(stored, answer["classes"]))
    spec = _outline(facts)
    progress(0.9, "Comparing with the model's own outputs")
    origin = f"your own model ({code.name}, under Ray {answer['ray']})"
    origin = origin if code.defines_model and not built_in else f"your own RLlib (Ray {answer['ray']})"
    for note in answer["notes"]:
        facts.note(note)
    if stored.tensors and facts.release_known and answer["ray"] != stored.release:
        facts.note(f"Ray {stored.release} wrote the checkpoint, and Ray {answer['ray']} built the model.")
    if stored.sampler_connectors and any(
        f["source"] in ("action", "reward") and len(f["shifts"]) > 1 for f in answer["feeds"]
    ):
        facts.note("Past actions and rewards are fed as in RLlib's loss; its sampler gave them a step later.")
    episodes = list(_episodes(request, answer, spec))
    fault = None
    for policy in _candidates(built_in, facts, source, spec, answer, code):
        try:
            return _held_to(policy, episodes, origin) if stored.tensors else policy
        except Mismatch as error:
            fault = fault or error
            if policy is built_in:
                facts.note(f"The studio's own reading differs from {origin}, so the network is traced from the latter.")
    cause, next_step = f"verification failed against {origin}: {fault}", "See the limits in docs/custom-models.md."
    if answer["graph"] and (reads := answer["graph"]["reads"]):
        next_step = f"Python reads a tensor's value in {reads[0]}, which a trace cannot follow. Use torch.where there."
    raise VerificationError(name, cause, next_step)


def _candidates(
    built_in: Policy | None, facts: Facts, source: str, spec: ModelSpec, answer: dict[str, Any], code: UserCode
) -> Iterator[Policy]:
    """The policies to try: our own reading, the traced model under our action head, and that under its own."""
    if built_in:
        assumptions = dict.fromkeys([*built_in.assumptions, *facts.assumptions])
        yield built_in.with_provenance(assumptions=tuple(assumptions))
    if answer["graph"] is None:
        raise raised(code, subject(source, facts.stored.id), "tracing the model", answer["trace_failure"])
    if reads := answer["graph"]["reads"]:
        cause = f"Python reads a value that depends on the observation, in {reads[0]}, and a trace cannot follow that"
        facts.choose("branch", cause, {"traced": "always do what the code did on the test observations"})
    if answer["reads_infos"]:
        cause = "the model's forward pass reads infos, which an export has no input for"
        facts.choose(
            "branch", cause, {"traced": "do as the code does without them; right if only the critic uses them"}
        )
    # The last way is for a critic that gives other values than its trace.
    for critic_fault in (answer["critic_fault"], _CRITIC_DIFFERS)[: 1 if answer["critic_fault"] else 2]:
        if not answer["own_actions"]:
            with contextlib.suppress(ValueError):  # the outputs are not those of a distribution that we know
                yield _traced(facts, source, spec, answer, critic_fault, with_actions=False)
        yield _traced(facts, source, spec, answer, critic_fault, with_actions=True)


def _traced(
    facts: Facts, source: str, spec: ModelSpec, answer: dict[str, Any], critic_fault: str | None, with_actions: bool
) -> Policy:
    stored = facts.stored
    tensors: dict[str, Array] = stored.tensors or answer["tensors"]
    roles = roles_of([name for name in answer["parameters"] if tensors[name].dtype.kind == "f"])
    try:
        fragment, critic_fault = model_fragment(answer, tensors, roles, critic_fault, with_actions)
    except NotLowered as error:
        next_step = "No format can hold it; docs/custom-models.md lists the operators that can be."
        raise StudioError(
            subject(source, stored.id), f"the operator {error} cannot be carried over", next_step
        ) from None
    except InputMissing as error:
        cause = f"the model reads {error}, which an export has no input for"
        raise StudioError(subject(source, stored.id), cause, "Take it from the observation.") from None
    feeds = tuple(Feed(f["source"], f["index"], tuple(f["shifts"]), f.get("initial")) for f in answer["feeds"])
    assert isinstance(spec.architecture, Custom)
    head, provenance = spec.head, facts.provenance(source)
    if critic_fault:
        note = f"The policy has no value output, because {critic_fault}."
        provenance = replace(provenance, assumptions=(*provenance.assumptions, note))
    if with_actions and head.kind != "greedy":
        head = replace(head, kind="direct", bits_are_floats=_gives_bits_as_floats(spec, answer))
        if spec.architecture.family == "actor_critic":
            head = replace(head, no_sampling_reason=_OWN_CHOICE)
    spec = replace(spec, architecture=replace(spec.architecture, fragment=fragment, feeds=feeds), head=head)
    network, _ = build(spec, TraceOptions(), provenance.input_meaning)
    live = {node.settings["role"] for node in network.nodes if node.op == "weight"}
    placed = {role for layer in network.layers for role in layer.weights}
    bindings = []
    for name in tensors:
        if roles.get(name) in placed:
            bindings.append(Binding(name, roles[name], "same", "live" if roles[name] in live else "unused"))
        else:
            bindings.append(Binding(name, None, "same", side_use(name) or ("unused" if name in roles else "constant")))
    return assemble(replace(stored, tensors=tensors), provenance, spec, network, bindings)


def _gives_bits_as_floats(spec: ModelSpec, answer: dict[str, Any]) -> bool:
    actions = zip(named_leaves("action", spec.action_space), answer["episodes"][0][0]["actions"], strict=True)
    return any(isinstance(leaf.space, MultiBinary) and given.dtype.kind == "f" for leaf, given in actions)


def _episodes(request: dict[str, Any], answer: dict[str, Any], spec: ModelSpec) -> Iterator[Episode]:
    """The model's episodes, laid out as an export's. Each ends before a step that rounding could decide."""
    observed, acted = named_leaves("obs", spec.observation_space), named_leaves("action", spec.action_space)
    has_value = all("value" in got for outputs in answer["episodes"] for got in outputs)
    for given, outputs in zip(request["episodes"], answer["episodes"], strict=True):
        rows, reward = list[dict[str, Any]](), 0.0
        for (leaves, next_reward), got in zip(given, outputs, strict=True):
            if not answer["own_actions"] and is_near_tie(got["dist_inputs"], spec) and rows:
                break
            row = {leaf.name: value for leaf, value in zip(observed, leaves, strict=True)}
            row |= {leaf.name: x for leaf, x in zip(acted, got["actions"], strict=True) if x is not None}
            row |= {"prev_reward": np.float32(reward), "action_dist_inputs": got["dist_inputs"]}
            row |= {"q_values": got["dist_inputs"]} | ({"value": got["value"][0]} if has_value else {})
            rows.append(row)
            reward = next_reward
        yield {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _held_to(policy: Policy, episodes: list[Episode], origin: str) -> Policy:
    """The policy with its reference episode.

    Raises Mismatch unless our run gives every episode. With a foreign operator, only the export is held.
    """
    network = policy.network
    ports = network.inputs | network.outputs
    episodes = [{name: x.astype(ports[name].dtype) for name, x in each.items() if name in ports} for each in episodes]
    if not any(node.op == FOREIGN for node in network.nodes):
        run = NumpyRun(network, policy.weights)
        for episode in episodes:
            largest_error(run, network, episode)
    return replace(policy, reference=Reference(origin, max(episodes, key=lambda each: len(each["action_dist_inputs"]))))
