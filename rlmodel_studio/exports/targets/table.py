"""The targets by name."""

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.targets.base import Target

TARGETS: dict[str, Target] = {}


def target_named(name: object) -> Target:
    """That target, or for None the plain export."""
    if name is None:
        return Target()
    if not isinstance(name, str) or name not in TARGETS:
        raise StudioError(f"target {name!r}", "there is no such target", f"Use one of: {', '.join(TARGETS)}.")
    return TARGETS[name]
