"""Sets up what a job needs to play: the environment, and the policies of its agents."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace

from rlmodel_studio import remedies
from rlmodel_studio.environments.choice import EnvChoice, config_text, config_value, file_and_name, value_text
from rlmodel_studio.environments.game import Environment
from rlmodel_studio.environments.installed import Installed
from rlmodel_studio.environments.team import Entry, Team
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.rllib.environments import resolve
from rlmodel_studio.rllib.environments.hosted import Hosted
from rlmodel_studio.workflows.cataloguing.aliases import is_alias
from rlmodel_studio.workflows.env_python import with_python
from rlmodel_studio.workflows.loading import LoadModel, answered, load_model
from rlmodel_studio.workflows.opening import open_checkpoint

__all__ = [
    "EnvChoice",
    "config_text",
    "config_value",
    "environment_for",
    "file_and_name",
    "needs_choosing",
    "obstacle_to_playing",
    "shown_config",
    "team_for",
    "value_text",
]

_AGENT = "agent"  # the choice of whose filter and bounds a shared policy has


def environment_for(model: Model, choice: EnvChoice) -> Environment:
    """The chosen environment, for this model's checkpoint. A Python that the studio builds is built first."""
    choice = with_python(choice, model.checkpoint, model.stored, model.answers)
    environment = resolve.environment_for(model.checkpoint, choice)
    return _behind(environment, model.policy, choice) if model.policy else environment


def _behind(environment: Environment, policy: Policy, choice: EnvChoice) -> Environment:
    """The environment for a policy whose own files list its wrappers, as those of RL Zoo do."""
    assert isinstance(environment, Installed | Hosted)
    wrappers = policy.provenance.wrappers
    if left := ", ".join(wrapper.name for wrapper in wrappers.left_to_caller):
        if not choice.names_one:
            next_step = ("Give the file that makes the wrapped environment, with ", remedies.ENV, ".")
            raise StudioError(policy.subject, f"it trained behind {left}, whose code is not in its files", next_step)
        note = f"The policy trained behind {left}, which acted only if the environment has them."
        environment = replace(environment, notes=(*environment.notes, note))
    if isinstance(environment, Hosted):  # A wrapper that the policy holds must not act a second time.
        return replace(environment, held=tuple(wrapper.name for wrapper in wrappers.held))
    return environment


def obstacle_to_playing(model: Model) -> StudioError | None:
    """Why the policy cannot play. Whose filter it has is no question where each agent gets its own."""
    open_keys = [choice.key for choice in model.choices if choice.taken is None]
    return None if open_keys == [_AGENT] else model.obstacle


def needs_choosing(checkpoint: Checkpoint) -> bool:
    """Whether the studio lacks the checkpoint's environment, as far as that shows without importing anything."""
    return not resolve.is_installed(checkpoint.env)


def shown_config(checkpoint: Checkpoint, env: str, changes: Mapping[str, object]) -> dict[str, object]:
    """The config that the environment of this name would get. No file is read for it."""
    is_file = file_and_name(env)[0] is not None
    choice = EnvChoice(None if is_file else env.rpartition(":")[2] or None, config=changes)
    return resolve.config_for(checkpoint, choice)[0]


def team_for(
    model: Model, choice: EnvChoice, environment: Environment, load: LoadModel | None = None, leads: bool = True
) -> Team:
    """The model's policy, with the others of its checkpoint and the guests that the choice names.

    `load` gives those others. Unless the model `leads`, the user has chosen none of the policies.
    """
    checkpoint = model.saved_checkpoint
    if isinstance(environment, Installed):  # It has one agent.
        if not leads:
            with environment.open():  # A name that gymnasium lacks is the likelier fault.
                raise _no_lead(checkpoint)
        return replace(Team.of(model.runnable()), agents=dict.fromkeys(choice.agents, model.stored.id))
    load = load or _like(model)
    own = {name: model if name == model.stored.id else load(checkpoint, name) for name in checkpoint.policies}
    agents, guests, models = {}, dict[str, Entry](), dict(own)
    for pattern, wanted in choice.agents.items():
        name = f"{wanted.source}:{wanted.id}" if isinstance(wanted, Policy) else os.fspath(wanted)
        agents[pattern] = name
        if isinstance(wanted, Policy):
            guests[name] = wanted
        elif name not in own:
            models[name] = _guest(name, checkpoint, load)
            guests[name] = _entry(models[name])
    variants = {(name, agent): each for name, one in models.items() for agent, each in _by_agent(one).items()}
    team = Team({name: _entry(each) for name, each in own.items()}, model.stored.id, agents, guests, variants)
    if len(own) == 1 and not variants:
        model.runnable()  # before the user's code runs for nothing
    return team if leads else replace(team, lead=_no_lead(checkpoint))


def _like(model: Model) -> Callable[[Checkpoint, str], Model]:
    answers = Answers(config=model.answers.config)
    return lambda checkpoint, policy_id: load_model(checkpoint, policy_id, answers)


def _entry(model: Model) -> Entry:
    return model.obstacle or model.built()


def _no_lead(checkpoint: Checkpoint) -> StudioError:
    cause = "it holds several policies, and the environment has one agent"
    return StudioError(checkpoint.path, cause, f"Choose one of: {', '.join(checkpoint.policies)}.")


def _guest(text: str, host: Checkpoint, load: LoadModel) -> Model:
    """The policy at `PATH` or `PATH:ID`."""
    path, _, policy_id = text.rpartition(":")
    if _is_place(text) and not (_is_place(path) and "/" not in policy_id):
        path, policy_id = text, ""
    if not _is_place(path):
        next_step = f"Give one of {', '.join(host.policies)}, or another checkpoint as PATH or PATH:POLICY, with "
        raise StudioError(text, "this is neither a policy nor a checkpoint", (next_step, remedies.AGENT, "."))
    checkpoint = open_checkpoint(path)
    if not policy_id and len(checkpoint.policies) > 1:
        next_step = f"Put one after the path, as in {path}:{next(iter(checkpoint.policies))}."
        raise StudioError(path, f"it holds several policies ({', '.join(checkpoint.policies)})", next_step)
    return load(checkpoint, checkpoint.policy_id(policy_id or None))


def _is_place(path: str) -> bool:
    return "://" in path or is_alias(path) or os.path.exists(os.path.expanduser(path))


def _by_agent(model: Model) -> dict[str, Entry]:
    """The policy as each of its agents had it, where they differ. In their environment, nobody has to say whose."""
    choice = next((each for each in model.choices if each.key == _AGENT), None)
    answers = model.answers
    return {
        agent: _entry(answered(model, replace(answers, assume={**answers.assume, _AGENT: agent})))
        for agent in (choice.options if choice else ())
    }
