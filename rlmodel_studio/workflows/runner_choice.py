"""Chooses where a workflow's jobs run."""

from rlmodel_studio.workflows.runners import InProcess, JobRunner


def runner_at(address: str | None) -> JobRunner:
    """The cluster at this address, or else this process."""
    if not address:
        return InProcess()
    from rlmodel_studio.workflows.on_ray import OnRay

    return OnRay(address)
