"""Scores an export's own files over seeded episodes."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlmodel_studio import remedies
from rlmodel_studio.analysis import evaluation as scoring
from rlmodel_studio.analysis.evaluation import Evaluation
from rlmodel_studio.environments.choice import EnvChoice
from rlmodel_studio.environments.game import Environment
from rlmodel_studio.environments.installed import Installed
from rlmodel_studio.environments.team import Team
from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.folders import exported_policy, policy_folders
from rlmodel_studio.exports.formats import format_named
from rlmodel_studio.exports.isolation import with_eager_tensorflow
from rlmodel_studio.exports.shipped import Shipped
from rlmodel_studio.jobs.job import Job, name_of
from rlmodel_studio.policy.user_code import AUTO
from rlmodel_studio.policy.wrapping import Wrapping
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.rllib.environments.hosted import Hosted
from rlmodel_studio.rllib.environments.resolve import environment_for
from rlmodel_studio.workflows.cataloguing.aliases import resolved
from rlmodel_studio.workflows.cataloguing.recording import record_export_evaluation
from rlmodel_studio.workflows.evaluate import Episodes, judged
from rlmodel_studio.workflows.opening import AnyPath
from rlmodel_studio.workflows.runners import InProcess, JobRunner, results
from rlmodel_studio.workflows.wrappers import less_held


@dataclass(frozen=True)
class Export:
    """An export's folder, whose files the user has allowed to run."""

    path: str
    policies: dict[str, Shipped]
    lead: str | None  # the id of the policy that is looked at

    @property
    def title(self) -> str:
        return Path(self.path).name

    @property
    def format(self) -> str:
        return self._first.format

    @property
    def samples(self) -> bool:
        return self._first.samples

    @property
    def wrappers(self) -> Wrapping:
        return self._first.wrappers

    @property
    def _first(self) -> Shipped:
        return next(iter(self.policies.values()))

    def policy_id(self, wanted: str | None) -> str:
        """The wanted policy's id, or that of the only one."""
        if wanted in self.policies or (wanted is None and len(self.policies) == 1):
            return wanted or self._first.id
        cause = "it holds several policies" if wanted is None else f"it has no policy {wanted!r}"
        raise StudioError(self.path, cause, f"Choose one of: {', '.join(self.policies)}.")

    def team(self, choice: EnvChoice) -> Team:
        return _team(self.path, self.policies, self.lead, {key: str(name) for key, name in choice.agents.items()})

    def environment(self, choice: EnvChoice) -> Environment:
        if choice.code.python == AUTO:
            next_step = ("Give the interpreter itself with ", remedies.PYTHON, ".")
            raise StudioError(self.path, "a Python is built for a checkpoint, and this is an export", next_step)
        if not choice.names_one:
            raise StudioError(
                self.path, "an export does not name its environment", ("Give it with ", remedies.ENV, ".")
            )
        note = "An export holds no env_config, so the environment had its defaults."
        environment = less_held(environment_for(None, choice), self.wrappers)
        assert isinstance(environment, Installed | Hosted)
        return environment if choice.config else replace(environment, notes=(*environment.notes, note))

    def require_sampling(self) -> None:
        if not self.samples:
            next_step = "Leave sampling off, or export it again with it."
            raise StudioError(self.path, "it was exported without sampling", next_step)


class NeedsConsent(StudioError):
    """Loading the export would run a program, and the user has not allowed that."""


def is_export(path: AnyPath) -> bool:
    return bool(_folders(path))


def open_export(path: AnyPath, policy_id: str | None, may_run_code: bool) -> Export:
    """Reads the manifests. Nothing is loaded until it plays."""
    policies = {each.id: each for each in map(Shipped, _folders(path))}
    if not may_run_code and (program := next(filter(None, (each.program for each in policies.values())), None)):
        next_step = ("If you made this export, or trust who did, give ", remedies.CODE_IN_CHECKPOINT, ".")
        cause = f"loading its {program} can run any code, and the studio did not write that here"
        raise NeedsConsent(path, cause, next_step)
    return Export(os.fspath(path), policies, policy_id)


def evaluate_export(
    path: AnyPath, policy_id: str | None, episodes: Episodes, may_run_code: bool, progress: Progress = no_progress
) -> Evaluation:
    """The returns of the shipped files. They run in this process, since a cluster does not have them."""
    export = open_export(path, policy_id, may_run_code)
    if episodes.sample:
        export.require_sampling()
    team, environment = export.team(episodes.env), export.environment(episodes.env)
    evaluation = judged(play_export(export, team, environment, episodes, InProcess(), progress), episodes)
    record_export_evaluation(path, policy_id, evaluation, episodes.env)
    return evaluation


def play_export(
    export: Export, team: Team, environment: Environment, episodes: Episodes, runner: JobRunner, progress: Progress
) -> Evaluation:
    """The export's evaluation, by a runner on this machine."""
    arguments = [export.format], scoring.evaluate, team, environment, episodes.count, episodes.seed, export.samples
    job = Job(f"Evaluate {export.title}", name_of(in_own_runtimes), lambda: arguments)
    found: Evaluation = results(runner, [job], progress)[0]
    notes = [f"The export ran in {format_named(export.format).runtime}."]
    if export.samples:
        notes.append("Its runtime draws the actions, so the seeds do not repeat these returns.")
    return replace(found, notes=[*found.notes, *notes])


def in_own_runtimes(formats: list[str], function: Callable[..., Any], *arguments: Any, progress: Progress) -> Any:
    """Calls the function where exports of these formats can run."""
    needy = next((name for name in formats if "tensorflow" in format_named(name).packages), None)
    if needy is None:
        return function(*arguments, progress)
    return with_eager_tensorflow(needy, function, *arguments, progress=progress)


def _folders(path: AnyPath) -> list[Path]:
    folder = Path(os.path.expanduser(resolved(path)))
    return [folder] if exported_policy(folder) is not None else policy_folders(folder)


def _team(path: AnyPath, policies: dict[str, Shipped], policy_id: str | None, agents: dict[str, str]) -> Team:
    choices = f"Choose one of: {', '.join(policies)}."
    for name in (policy_id, *agents.values()):
        if name is not None and name not in policies:
            raise StudioError(path, f"it has no policy {name!r}", choices)
    if policy_id is None and len(policies) > 1:
        lack = StudioError(path, "it holds several policies, and the environment has one agent", choices)
        return Team(dict(policies), lack, agents)
    return Team(dict(policies), policy_id or next(iter(policies)), agents)
