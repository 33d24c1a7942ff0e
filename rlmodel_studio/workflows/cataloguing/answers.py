"""Keeps the user's answers about a policy, and gives them back. Consent to run code is never among them."""

import hashlib
import json
from contextlib import suppress
from typing import Any, NamedTuple

from rlmodel_studio.catalog import database, memory
from rlmodel_studio.catalog.events import Answered, AnswersForgotten, Topic
from rlmodel_studio.catalog.tables import Tables
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.answers import Answers, SuppliedConfig
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.policy.user_code import UserCode, read_source
from rlmodel_studio.rllib.experiments.trial_folders import trial_around
from rlmodel_studio.spaces.model import Space
from rlmodel_studio.spaces.text import parse_space
from rlmodel_studio.workflows.cataloguing.identity import identify_checkpoint
from rlmodel_studio.workflows.cataloguing.recording import noting
from rlmodel_studio.workflows.cataloguing.states import digest_of


class CodeFile(NamedTuple):
    """The file from which a model was last built."""

    path: str  # with `:CLASS`, if one was chosen
    has_changed: bool


class Recalled(NamedTuple):
    """All that is remembered of one policy. The files in it are suggestions, which the user must allow each time."""

    answers: Answers
    code: CodeFile | None
    environment: dict[str, Any] | None  # the window's form


def keep(checkpoint: Checkpoint, policy_id: str, topic: Topic, value: dict[str, Any]) -> None:
    with noting() as events:
        seen, plain = identify_checkpoint(checkpoint).seen(), json.loads(json.dumps(value))
        events += [seen, Answered(seen.id, policy_id, topic, _shapes(checkpoint), _scope(checkpoint), plain)]


def recall(checkpoint: Checkpoint, policy_id: str, only_in_library: bool = False) -> Recalled:
    """What was last said of these weights or of their experiment. If the catalogue cannot be read, that is nothing."""

    def find(tables: Tables) -> dict[str, dict[str, Any]]:
        said = memory.answers(tables, policy_id, _shapes(checkpoint))
        if not said:
            return {}
        model, scope = identify_checkpoint(checkpoint), _scope(checkpoint)
        if only_in_library and not memory.is_in_library(tables, model.path, model.id):
            return {}
        return {each.topic: each.value for each in said if each.id == model.id or (scope and each.scope == scope)}

    values: dict[str, dict[str, Any]] = {}
    with suppress(Exception):  # Whatever state the catalogue is in, the checkpoint must open.
        values = database.glance(find) if database.exists() else {}
    return Recalled(_answers(values.get("policy", {})), _code_file(values.get("code", {})), values.get("environment"))


def forgetting(checkpoint: Checkpoint) -> AnswersForgotten:
    """The event after which nothing is recalled for this checkpoint."""
    return AnswersForgotten(identify_checkpoint(checkpoint).id, tuple(filter(None, [_scope(checkpoint)])))


def keep_answers(model: Model, config: SuppliedConfig | None = None) -> None:
    """Keeps a model's answers. Of an environment it keeps the spaces, since making it runs code."""
    answers, stored = model.answers, model.stored
    spaces = answers.observation_space, answers.action_space
    if stored.spaces_from not in (None, model.saved_checkpoint.env) or (answers.env and stored.spaces_from):
        spaces = spaces[0] or stored.observation_space, spaces[1] or stored.action_space
    config = answers.config or config
    value = {
        "spaces": [_exact_text(space) for space in spaces],
        "assume": dict(answers.assume),
        "config": config and vars(config),
    }
    keep(model.saved_checkpoint, stored.id, "policy", value)


def _answers(value: dict[str, Any]) -> Answers:
    with suppress(StudioError, LookupError, TypeError, ValueError):
        observations, actions = (parse_space(text) if text else None for text in value["spaces"])
        config = SuppliedConfig(**value["config"]) if value["config"] else None
        return Answers(observations, actions, dict(value["assume"]), config)
    return Answers()


def keep_code(checkpoint: Checkpoint, policy_id: str, code: UserCode) -> None:
    if code.path:
        digest = hashlib.sha256(code.source).hexdigest()
        keep(checkpoint, policy_id, "code", {"path": code.path, "class": code.class_name, "sha256": digest})


def _code_file(value: dict[str, Any]) -> CodeFile | None:
    with suppress(StudioError, LookupError, TypeError):
        has_changed = hashlib.sha256(read_source(value["path"], "model")).hexdigest() != value["sha256"]
        return CodeFile(":".join(filter(None, (value["path"], value["class"]))), has_changed)
    return None


def _exact_text(space: Space | None) -> str | None:
    """The text of a space, unless that leaves something out, as it does of many different bounds."""
    with suppress(StudioError):
        if space and parse_space(str(space)) == space:
            return str(space)
    return None


def _shapes(checkpoint: Checkpoint) -> str:
    tensors = [tensor for stored in checkpoint.policies.values() for tensor in stored.tensors.values()]
    return digest_of(sorted(tensor.shape for tensor in tensors))


def _scope(checkpoint: Checkpoint) -> str:
    """What else an answer holds for: the experiment's checkpoints of the same algorithm and environment."""
    trial = trial_around(checkpoint.source)
    if not (trial and checkpoint.env):
        return ""
    options = sorted(checkpoint.env_options.items(), key=str)
    return digest_of([str(trial.parent), checkpoint.env, options, checkpoint.algorithm, checkpoint.release])
