"""Rebuilds the policies of a checkpoint, with the user's answers and, if they allow it, their code."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.provenance import subject, unused_assumptions
from rlmodel_studio.policy.refusals import NotRecognised
from rlmodel_studio.policy.stored import Checkpoint, StoredPolicy
from rlmodel_studio.policy.user_code import PythonNotBuilt, UserCode
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.workflows.opening import AnyPath, completed, read_config, titles_of
from rlmodel_studio.workflows.readers import reader_named

if TYPE_CHECKING:
    from rlmodel_studio.workflows.cataloguing.answers import CodeFile

LoadModel = Callable[[Checkpoint, str], Model]  # takes a checkpoint and the id of one of its policies
RECALLED = "The answers are those that the library remembers from an earlier time."


def load_policy(
    stored: StoredPolicy, path: str, answers: Answers, code: UserCode | None, progress: Progress = no_progress
) -> Policy:
    load = partial(reader_named(stored.reader_name).load, stored, path, answers, progress=progress)
    if code is None:
        return load(None)
    from rlmodel_studio.workflows.checkpoint_code import with_pickled_code

    code = with_pickled_code(code, stored, path)
    with contextlib.suppress(PythonNotBuilt):  # so that no other question has to wait for a download
        return load(code)
    from rlmodel_studio.workflows.pythons import with_built_python

    return load(with_built_python(code, stored, answers))


def load_model(
    checkpoint: Checkpoint, policy_id: str, answers: Answers | None = None, code: UserCode | None = None
) -> Model:
    """The model of one policy. A refusal is not raised, but becomes its outcome.

    Answers that make it run are remembered. A model of the user's library gets them back when it is given none.
    """
    answers = answers or Answers()
    model = model_as_answered(checkpoint, policy_id, answers, code)
    is_answered, has_questions = answers != Answers(), model.obstacle is not None or bool(model.choices)
    if not (is_answered or has_questions or code):
        return model
    from rlmodel_studio.workflows.cataloguing import answers as memory

    if not is_answered and has_questions:
        recalled = memory.recall(checkpoint, policy_id, only_in_library=True).answers
        if recalled != answers:
            model = model_as_recalled(checkpoint, policy_id, recalled, code)
    if is_answered and model.obstacle is None:
        memory.keep_answers(model)
    if code and model.policy and model.policy.is_from_code:
        memory.keep_code(checkpoint, policy_id, code)
    return model


def keep_with_config(model: Model, config: AnyPath | None) -> None:
    """Remembers the answers of a model whose checkpoint was opened with a config file, or with an environment."""
    from rlmodel_studio.workflows.cataloguing.answers import keep_answers

    keep_answers(model, None if config is None else read_config(config))


def last_code_file(model: Model) -> "CodeFile | None":
    """The file of the user's that built this model before."""
    from rlmodel_studio.workflows.cataloguing.answers import recall

    return recall(model.saved_checkpoint, model.stored.id).code


def model_as_recalled(checkpoint: Checkpoint, policy_id: str, answers: Answers, code: UserCode | None = None) -> Model:
    """The model with remembered answers. Its assumptions say that they are."""
    model = model_as_answered(checkpoint, policy_id, answers, code)
    if not model.policy:
        return model
    return replace(
        model, outcome=model.policy.with_provenance(assumptions=(*model.policy.provenance.assumptions, RECALLED))
    )


def model_as_answered(checkpoint: Checkpoint, policy_id: str, answers: Answers, code: UserCode | None = None) -> Model:
    """The model with just these answers."""
    whole = checkpoint
    outcome: Policy | StudioError
    try:
        whole = completed(checkpoint, answers.config, answers.env)
        _require_any_weights(whole, policy_id)
        outcome = load_policy(whole.policies[policy_id], checkpoint.path, answers, code)
        outcome = outcome.with_provenance(training=whole.training)
    except StudioError as error:
        outcome = error
    [title] = titles_of([checkpoint.source])
    return Model(whole, whole.policies[policy_id], answers, outcome, as_saved=checkpoint, given_title=title)


def _require_any_weights(checkpoint: Checkpoint, policy_id: str) -> None:
    """Refuses where no policy has weights. A reader sees one policy at a time, and would advise choosing another."""
    cause = checkpoint.policies[policy_id].missing
    if cause and all(stored.missing for stored in checkpoint.policies.values()):
        raise NotRecognised(subject(checkpoint.path, policy_id), cause, "Open a complete copy.")


def answered(model: Model, answers: Answers) -> Model:
    """The model with other answers. One that the user's code built is kept if they only confirm how it was built."""
    policy = model.policy
    if policy and policy.is_from_code and replace(answers, assume={}) == replace(model.answers, assume={}):
        choices = policy.provenance.choices
        built_with = {choice.key: choice.in_use for choice in choices}
        if model.answers.assume.items() <= answers.assume.items() <= built_with.items():
            confirmed = tuple(replace(choice, taken=answers.assume.get(choice.key, choice.taken)) for choice in choices)
            return replace(model, answers=answers, outcome=policy.with_provenance(choices=confirmed))
    return model_as_answered(model.saved_checkpoint, model.stored.id, answers)


def chosen_ids(checkpoint: Checkpoint, policy_id: str | None) -> list[str]:
    """The one policy that is asked for, or else all."""
    return list(checkpoint.policies) if policy_id is None else [checkpoint.policy_id(policy_id)]


def unused_answers(models: Iterable[Model]) -> list[str]:
    """A warning for each choice that was answered, and that none of these policies asked for."""
    built = [model for model in models if model.policy]
    assume = {key: value for model in built for key, value in model.answers.assume.items()}
    return unused_assumptions(assume, [choice for model in built for choice in model.choices])
