"""Which Ray releases can have written a policy. Without a saved release number, its layout and config narrow it."""

import re

from rlmodel_studio.rllib.checkpoints.identify import is_merged
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy, Version
from rlmodel_studio.rllib.checkpoints.policy_state import FLAT_VECTOR

NEWEST_KNOWN = (2, 61)
_FLAT_VECTOR_RELEASE = (0, 7, 3)  # those releases differ only in the vector's order, which is told by other means
# The first release of each stretch in which policies are built and run alike.
_STRETCHES: tuple[Version, ...] = (
    *((0, 8, 5), (0, 8, 6), (0, 8, 7), (1, 0), (1, 1), (1, 2), (1, 3), (1, 4), (1, 5), (1, 6), (1, 7), (1, 8)),
    *((1, 10), (1, 11), (1, 12), (1, 13), (2, 0), (2, 1), (2, 3), (2, 4), (2, 9), (2, 21), (2, 35), (2, 38)),
    *((2, 40), (2, 41), (2, 43), (2, 53), NEWEST_KNOWN),
)
# Keys that every merged config has from this release on, for as long as checkpoints were single files.
_FIRST_RELEASE_WITH = {
    "framework": (0, 8, 6),
    "create_env_on_driver": (1, 0),
    "sample_collector": (1, 2),
    "placement_strategy": (1, 3),
    "env_task_fn": (1, 4),
    "actions_in_input_normalized": (1, 5),
    "_tf_policy_handles_more_than_one_loss": (1, 7),
    "_disable_preprocessor_api": (1, 8),
    "_disable_action_flattening": (1, 10),
    "keep_per_episode_custom_metrics": (1, 12),
    "recreate_failed_workers": (1, 13),
}


def version_of(release: str | None) -> Version | None:
    """The numbers of a release such as `2.9.3`. A nightly build's say nothing about its code."""
    numbers = re.match(r"(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?", release or "")
    if numbers is None or "dev" in (release or ""):
        return None
    return tuple(int(number or 0) for number in numbers.groups())


def version_text(version: Version) -> str:
    return ".".join(map(str, version))


def possible_versions(stored: RllibPolicy) -> list[Version]:
    """One for each way in which the possible releases differ, the likeliest first."""
    if saved := version_of(stored.release):
        return [saved]
    if FLAT_VECTOR in stored.tensors:
        return [_FLAT_VECTOR_RELEASE]
    first, last = _module_era(stored) if stored.stack == "new" else stored.era
    versions = [version for version in _STRETCHES if first <= version <= last or version[:2] == last]
    versions = [version for version in versions if _fits_config(stored, version)] or versions
    likeliest = _likeliest(stored)
    return sorted(versions, key=lambda version: (version != likeliest, [-number for number in version]))


def _module_era(stored: RllibPolicy) -> tuple[Version, Version]:
    if ".default_" in stored.class_name:
        return (2, 41), NEWEST_KNOWN
    if "post_fcnet_hiddens" in stored.model_config:
        return (2, 4), (2, 35)
    return (2, 38), (2, 40) if stored.class_name.startswith("ray.") else NEWEST_KNOWN


def _fits_config(stored: RllibPolicy, version: Version) -> bool:
    if version >= (2, 0):
        return True
    return all(
        version >= first if key in stored.config else version < first or not is_merged(stored.config)
        for key, first in _FIRST_RELEASE_WITH.items()
    )


def _likeliest(stored: RllibPolicy) -> Version:
    if stored.stack == "new":
        return _module_era(stored)[1]
    if stored.sampler_connectors or "enable_connectors" in stored.config:
        return (2, 9)
    if stored.model_space is not None:
        return (1, 13)
    return (1, 4) if "use_attention" in stored.model_config else (0, 8, 6)
