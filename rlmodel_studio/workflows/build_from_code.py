"""Builds a policy from the user's code, as a job."""

from dataclasses import replace

from rlmodel_studio.jobs.job import Job, name_of
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.workflows.loading import load_policy
from rlmodel_studio.workflows.runners import JobRunner, results


def built_from_code(model: Model, code: UserCode, runner: JobRunner, progress: Progress = no_progress) -> Model:
    """The model with the policy that the user's code builds."""
    arguments = model.stored, model.checkpoint.path, model.answers, code
    job = Job(f"Build {model.stored.id} from {code.name}", name_of(load_policy), lambda: arguments)
    return replace(model, outcome=results(runner, [job], progress)[0])
