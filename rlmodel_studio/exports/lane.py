"""An export as a job for the Ray runner."""

from collections.abc import Callable
from typing import Any

from rlmodel_studio.exports.formats import format_named
from rlmodel_studio.exports.job import Bundle
from rlmodel_studio.jobs.messages import ActorPool
from rlmodel_studio.jobs.runner import Job
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.rllib.architectures.spec import TraceOptions

# An actor of its own: Ray reuses task workers, and one that has imported RLlib cannot write a SavedModel.
EXPORT_LANE = ActorPool("export", "rlmodel_studio.exports.job:warm_up")


def export_job(
    policy: Policy, format_name: str, options: TraceOptions, finish: Callable[[Bundle], Any] = lambda bundle: bundle
) -> Job:
    title = f"Export {policy.id} as {format_named(format_name).title}"
    return Job(
        title, "rlmodel_studio.exports.job:build_export", lambda: (policy, format_name, options), finish, EXPORT_LANE
    )
