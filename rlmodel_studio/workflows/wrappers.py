"""Finds the wrappers that a policy trained behind, and folds them into it or lists them as left to the caller."""

import contextlib
from dataclasses import dataclass, field, replace

from rlmodel_studio import remedies
from rlmodel_studio.environments.choice import EnvChoice
from rlmodel_studio.environments.game import Environment
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource, Source
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.policy.wrapping import Wrapping
from rlmodel_studio.rllib.environments.chain import Chain
from rlmodel_studio.rllib.environments.hosted import Hosted
from rlmodel_studio.rllib.environments.resolve import is_installed
from rlmodel_studio.rllib.environments.saved_chain import SAVED_FILE as SAVED_FILE
from rlmodel_studio.rllib.environments.saved_chain import damaged, read_chain, saved_file
from rlmodel_studio.rllib.resolve.specs import ATARI_NOTE
from rlmodel_studio.rllib.wrappers.atari import atari_chain, require_opencv
from rlmodel_studio.rllib.wrappers.links import NotFolded, wrapping_of
from rlmodel_studio.rllib.wrappers.running import running_chain
from rlmodel_studio.workflows.env_python import with_python
from rlmodel_studio.workflows.export import Selection
from rlmodel_studio.workflows.opening import open_checkpoint


@dataclass(frozen=True)
class Folding:
    """What the user asks of the wrappers."""

    wanted: bool | None = None  # None folds those that were saved with the checkpoint, if they can be
    env: EnvChoice = field(default_factory=EnvChoice)


def live_wrappers(algorithm: object) -> bytes:
    """The content of SAVED_FILE, for an algorithm that is training."""
    from rlmodel_studio.rllib.wrappers.live import chain_file

    return chain_file(algorithm)


def has_saved_wrappers(checkpoint: Checkpoint) -> bool:
    return saved_file(checkpoint.source) is not None


def needs_environment(checkpoint: Checkpoint, policy: Policy) -> bool:
    """Whether folding has to run an environment, because the checkpoint does not tell its wrappers."""
    return not has_saved_wrappers(checkpoint) and atari_chain(checkpoint, policy) is None


def checkpoint_of(policy: Policy, folding: Folding) -> Checkpoint | None:
    """The checkpoint that a policy came from, read again only if it has something to tell."""
    if folding.wanted or folding.env.names_one:
        return open_checkpoint(policy.source)
    with contextlib.suppress(StudioError):  # a policy outlives its files
        if ATARI_NOTE in policy.assumptions or "://" in policy.source or saved_file(LocalSource(policy.source)):
            return open_checkpoint(policy.source)
    return None


def with_wrappers(selection: Selection, checkpoint: Checkpoint | None, folding: Folding, is_bare: bool) -> Selection:
    """The selection with each policy's wrappers folded in, or else listed as far as they are known."""
    if checkpoint is None:
        return selection
    if is_bare and folding.wanted:
        raise StudioError(checkpoint.path, "a bare network holds no wrappers", "Ask for one or the other.")
    folding = replace(folding, wanted=False) if is_bare else folding
    file, policies, warnings = saved_file(checkpoint.source), [], list(selection.warnings)
    for policy in selection.policies:
        try:
            policies.append(_wrapped(policy, checkpoint, file, folding))
        except NotFolded as error:
            if folding.wanted:
                raise
            warnings.append(f"The export holds no wrappers: {error.cause}.")
            with contextlib.suppress(NotFolded):
                policy = _wrapped(policy, checkpoint, file, Folding(wanted=False))
            policies.append(policy)
    return replace(selection, policies=policies, warnings=warnings)


def _wrapped(policy: Policy, checkpoint: Checkpoint, file: Source | None, folding: Folding) -> Policy:
    saved = read_chain(file) if file else None
    folds = saved is not None if folding.wanted is None else folding.wanted
    if saved is None or folding.env.names_one:
        return _with_chain(policy, _chain(policy, checkpoint, saved, folding.env, folds), folds)
    try:
        return _with_chain(policy, saved, folds)
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration) as error:
        assert file is not None
        raise damaged(file) from error


def _with_chain(policy: Policy, chain: Chain | None, folds: bool) -> Policy:
    if chain is None:
        return policy
    from rlmodel_studio.rllib.wrappers.fold import folded, require_fit

    own, names = policy.provenance.wrappers, {link["name"] for link in chain.links}
    lacking = tuple(wrapper for wrapper in own.left_to_caller if wrapper.name not in names)
    if folds and own.left_to_caller:  # Its own files list them, as those of RL Zoo do.
        if lacking:
            cause = f"it trained behind {lacking[0].name}, which the environment lacks"
            raise NotFolded(policy.subject, cause, "Give the file that makes the environment as in training.")
        policy = policy.with_provenance(left_to_caller=())
    if folds:
        policy = folded(policy, chain)
    else:
        require_fit(policy, chain)
        policy = policy.with_provenance(wrappers=wrapping_of(chain, policy, is_folded=False))
    found = policy.provenance.wrappers
    whole = replace(found, held=(*found.held, *own.held), left_to_caller=(*found.left_to_caller, *lacking))
    return policy.with_provenance(wrappers=whole)


def _chain(policy: Policy, checkpoint: Checkpoint, saved: Chain | None, choice: EnvChoice, folds: bool) -> Chain | None:
    """The chain of the environment that is named, or of an Atari game. None if nothing tells it."""
    is_users = bool(choice.code.path or choice.module)
    recipe = None if is_users else atari_chain(checkpoint, policy)
    if not (folds or is_users):
        return recipe or saved
    if not (recipe or choice.names_one):
        next_step = ("Give the file that makes the wrapped environment, with ", remedies.ENV, ".")
        raise NotFolded(policy.subject, "the checkpoint does not say which wrappers it trained behind", next_step)
    can_run = recipe is None or choice.code.python or is_installed(checkpoint.env)
    try:
        chain = running_chain(checkpoint, with_python(choice, checkpoint), saved, folds) if can_run else recipe
    except StudioError as error:
        if folds:
            raise
        # It would only have been listed, and the export does not depend on that.
        raise NotFolded(error.subject, f"the environment could not be made ({error.cause})", "") from error
    if chain is None and folds:
        cause = "its environment has several agents, and wrappers are folded in only for one"
        raise NotFolded(policy.subject, cause, "Export without folding the wrappers, and run them yourself.")
    if chain and folds:
        require_opencv(policy, chain)
    return chain


def less_held(environment: Environment, wrappers: Wrapping) -> Environment:
    """The environment for an export to play in. A wrapper that the export holds must not act a second time."""
    if not (wrappers.held and isinstance(environment, Hosted)):
        return environment
    names = tuple(wrapper.name for wrapper in wrappers.held)
    notes = [f"The export holds {', '.join(names)}, so the environment ran without."]
    if wrappers.left_to_caller:
        left = ", ".join(wrapper.name for wrapper in wrappers.left_to_caller)
        notes.append(f"It leaves {left} to the caller, which acted only if the environment has them.")
    return replace(environment, held=names, notes=(*environment.notes, *notes))
