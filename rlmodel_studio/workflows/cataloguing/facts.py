"""A run's algorithm, release, spaces and config. They take an open checkpoint, so like trials share one."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from rlmodel_studio.catalog.records import Facts, Run, SettingValue, Sighting
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.reader import Place
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.rllib.checkpoints.identify import algorithm_from_names
from rlmodel_studio.rllib.checkpoints.locate import CONSTRUCTOR
from rlmodel_studio.rllib.experiments.hyperparameters import comparable
from rlmodel_studio.rllib.experiments.log_files import flatten
from rlmodel_studio.workflows.reading import read_place

Settings = Mapping[str, SettingValue]
Samples = dict[object, tuple[Facts, Settings]]  # what one scan has read, by all that decides the facts

_DECIDES_FACTS = re.compile(r"env(_config.*)?|.*_space.*|multiagent.*|policies.*|framework.*")
_RAY_VERSION = re.compile(rb'"ray_version": *"[^"]*"')
_LONGEST_SPACE = 300
_MOST_TRIES = 3


def facts_of(source: Source) -> tuple[Checkpoint, tuple[Facts, Settings]]:
    """The checkpoint at a place, with its facts and its flat config."""
    checkpoint = read_place(Place(source))
    policies = checkpoint.policies.values()
    spaces = [
        "; ".join(dict.fromkeys(str(space)[:_LONGEST_SPACE] for space in each if space)) or None
        for each in ([stored.observation_space for stored in policies], [stored.action_space for stored in policies])
    ]
    settings = {key: comparable(value) for key, value in flatten(_with_text_keys(checkpoint.config)).items()}
    release = Facts.release_text(checkpoint.library, checkpoint.release)
    return checkpoint, (Facts(checkpoint.algorithm, checkpoint.env, release, *spaces), settings)


def described(
    folder: Source, checkpoints: Sequence[Source], models: Sequence[Sighting], params: Settings, samples: Samples
) -> Run:
    """A run with its facts. `params` are its trial's hyperparameters, if it has them."""
    kin = _kin(folder, checkpoints[-1], params) if checkpoints else None
    for source in () if kin in samples else reversed(checkpoints[-_MOST_TRIES:]):
        with suppress(StudioError):
            facts, settings = facts_of(source)[1]
            samples[kin] = facts, {**settings, **params}
            break
    env = params.get("env")
    unread = Facts(algorithm_from_names([folder.name]), env if isinstance(env, str) else None)
    facts, shared = samples.get(kin, (unread, {}))
    own = {key: value for key, value in params.items() if key not in shared or shared[key] != value}
    return Run(str(folder), models, facts, shared, own)


def _kin(folder: Source, checkpoint: Source, params: Settings) -> object:
    """A value that is equal for runs whose facts are equal, and whose configs differ only in their `params`."""
    header, constructor = checkpoint / "rllib_checkpoint.json", checkpoint / CONSTRUCTOR
    with suppress(StudioError):
        release = tuple(_RAY_VERSION.findall(header.read(0, 2**16))) if header.is_file() else ()
        if params:
            deciding = tuple(params[key] for key in filter(_DECIDES_FACTS.fullmatch, params))
            return str(folder.parent), algorithm_from_names([folder.name]), release, tuple(params), deciding
        if constructor.is_file():  # It holds the whole config.
            return str(folder.parent), release, hashlib.sha256(constructor.read()).digest()
    return str(folder)


def _with_text_keys(tree: Mapping[object, object] | Mapping[str, object]) -> dict[str, object]:
    return {str(key): _with_text_keys(value) if isinstance(value, dict) else value for key, value in tree.items()}
