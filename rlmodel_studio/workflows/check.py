"""Checks configs. It loads NumPy only to read a checkpoint, or to build a network with more than dense layers."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.rllib.configs.kinds import is_config_file

if TYPE_CHECKING:
    from rlmodel_studio.rllib.configs.check import Question
    from rlmodel_studio.rllib.configs.findings import Finding
    from rlmodel_studio.rllib.configs.report import Report

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Run:
    """The user's consent to run a script up to where it would train."""

    arguments: str | Sequence[str] = ()  # of the script; a text is split as a shell would
    python: AnyPath | None = None
    progress: Progress = no_progress

    @classmethod
    def of(
        cls, is_wanted: bool, arguments: str | Sequence[str], python: AnyPath | None, progress: Progress = no_progress
    ) -> "Run | None":
        """The consent, if it is given. What only a run could use is refused without it."""
        if is_wanted is True:  # the text "no" is true as well
            return cls(arguments, python, progress)
        if arguments or python:
            what = "arguments are" if arguments else "another Python is"
            raise StudioError("the config", f"{what} only for a script that is run", ("Add ", remedies.RUN, "."))
        return None

    @property
    def argument_list(self) -> tuple[str, ...]:
        try:
            return tuple(shlex.split(self.arguments) if isinstance(self.arguments, str) else map(str, self.arguments))
        except ValueError as error:
            raise StudioError(repr(self.arguments), "a quote in it is not closed", "Close it.") from error


@dataclass(frozen=True)
class CheckOptions:
    """What the user says beside the config. Each part wins over what the config says."""

    algorithm: str | None = None
    env: str | None = None
    observation_space: object = None  # a space, or its text
    action_space: object = None
    is_strict: bool = False  # what could not be checked is a finding too
    run: Run | None = None


@dataclass(frozen=True)
class Checked:
    """The outcome for several files."""

    reports: dict[str, "Report"] = field(default_factory=dict)  # by path
    failures: list[StudioError] = field(default_factory=list)  # of the files that cannot be read
    skipped: int = 0  # files that were looked at and hold no config

    @property
    def findings(self) -> list["Finding"]:
        """Each once, and with its file. Several scripts may lead to the same one."""
        found = (replace(one, file=one.file or path) for path, each in self.reports.items() for one in each.findings)
        return list({(os.path.abspath(one.file or ""), one.line, one.key): one for one in found}.values())

    @property
    def verdict(self) -> str:
        if not self.reports:
            return "Nothing was checked. No RLlib config was found in these files."
        found, files = len(self.findings), len(self.reports)
        unseen = sum(report.checked_nothing for report in self.reports.values())
        said = f"{found} finding{'s' * (found != 1)}. Checked {files} file{'s' * (files != 1)}"
        return f"{said}; in {unseen} of them no value could be known." if unseen else f"{said}."

    def sarif(self) -> dict[str, Any]:
        from importlib.metadata import version

        from rlmodel_studio.rllib.configs.sarif import sarif

        failures = (failure.message_in("command line") for failure in self.failures)
        notes = (
            " ".join([f"{path}: {one.verdict}.", *one.notes_in("command line")]) for path, one in self.reports.items()
        )
        return sarif(self.findings, failures, notes, version("rlmodel-studio"))


def is_config(path: AnyPath) -> bool:
    """Whether a path names a config, for those who take either a config or a checkpoint."""
    return "://" not in os.fspath(path) and is_config_file(Path(path))


def is_project(path: AnyPath) -> bool:
    """Whether a path names a folder with scripts or config files to check, and not a checkpoint or a trial."""
    from rlmodel_studio.rllib.configs.folders import config_files, is_project_folder, is_script_or_config

    folder = Path(path).expanduser()
    return is_project_folder(folder) and (
        any(folder.glob("*.py")) or any(map(is_script_or_config, config_files(folder)))
    )


def refuse_config_options(algorithm: str | None, run: Run | None) -> None:
    if algorithm or run:
        cause = "it has no script to run" if run else "it names its algorithm itself"
        raise StudioError("the checkpoint", cause, "Leave that out, or give a config file.")


def question_of(release: str | None, options: CheckOptions) -> "Question":
    from rlmodel_studio.rllib.config_reports import asking
    from rlmodel_studio.rllib.configs.nodes import GivenEnvironment

    environment = GivenEnvironment(options.env)
    if options.observation_space is not None or options.action_space is not None:
        from rlmodel_studio.spaces.from_gym import as_space

        given = options.observation_space, options.action_space
        environment = GivenEnvironment(options.env, *(None if one is None else str(as_space(one)) for one in given))
    return asking(release, options.algorithm, environment)


def check(config: object, release: str | None = None, options: CheckOptions | None = None) -> "Report":
    """The findings in a config file, a checkpoint's config, a dict or an AlgorithmConfig.

    Nothing in a file is run, unless the options say so.
    """
    from rlmodel_studio.rllib.config_reports import config_report, require_known
    from rlmodel_studio.rllib.configs.strictness import strictly

    options = options or CheckOptions()
    question = question_of(release, options)
    require_known(question.environment)
    if isinstance(config, str) and config.startswith("@"):
        from rlmodel_studio.workflows.cataloguing.aliases import resolved

        config = resolved(config)
    report = _run_report(config, question, options.run) if options.run else config_report(config, question)
    return strictly(report) if options.is_strict else report


def findings(config: object, release: str | None, options: CheckOptions) -> list["Finding"]:
    """What `check` finds; for a project's folder, in all its files. A file that cannot be read raises."""
    if not (isinstance(config, str | os.PathLike) and is_project(config)):
        return check(config, release, options).findings
    checked = check_several([config], release, options)
    if checked.failures:
        raise checked.failures[0]
    if not checked.reports:
        raise StudioError(config, "no RLlib config was found in it", "Give the file that sets the config.")
    return checked.findings


def _run_report(config: object, question: "Question", run: Run) -> "Report":
    from rlmodel_studio.rllib.configs.nodes import GivenEnvironment
    from rlmodel_studio.rllib.configs.project import Project
    from rlmodel_studio.rllib.configs.source import read_source
    from rlmodel_studio.rllib.script_run.process import Consent
    from rlmodel_studio.rllib.script_run.report import run_report

    if not (isinstance(config, str | os.PathLike) and is_config(config)):
        subject = config if isinstance(config, str | os.PathLike) else "the config"
        raise StudioError(subject, "only a script, or a YAML or JSON file, can be run", "Name that file.")
    if question.environment != GivenEnvironment():
        raise StudioError(config, "a run takes the spaces of the real environment", "Give no environment or spaces.")
    project = Project(read_source(Path(config).expanduser()))
    if project.main.language == "python":
        _ = project.tree  # a syntax error is told at once
    python = None if run.python is None else os.fspath(run.python)
    return run_report(project, question, Consent(run.argument_list, python, run.progress))


def check_several(
    paths: Sequence[AnyPath], release: str | None, options: CheckOptions, skips_others: bool = False
) -> Checked:
    """Checks files and folders. What holds no config is left out if a folder brought it, or with `skips_others`."""
    from rlmodel_studio.rllib.config_reports import require_known
    from rlmodel_studio.rllib.configs.document import NoConfig
    from rlmodel_studio.rllib.configs.source import ConfigSyntaxError

    require_known(question_of(release, options).environment)
    files, skipped = _files(paths, options, skips_others)
    reports: dict[str, Report] = {}
    failures, loaded = [], set()
    for path in sorted(files, key=lambda path: not path.endswith(".py")):
        may_be_skipped = files[path]
        if may_be_skipped and not path.endswith(".py") and os.path.abspath(path) in loaded:
            continue  # it has been checked as the script uses it
        try:
            report = check(path, release, options)
        except StudioError as error:
            is_other_data = isinstance(error, NoConfig | ConfigSyntaxError) and not path.endswith(".py")
            failures += [] if may_be_skipped and is_other_data else [error]
            skipped += may_be_skipped and is_other_data
            continue
        if may_be_skipped and not report.settings:
            skipped += 1
        else:
            reports[path] = report
            loaded |= (
                {os.path.abspath(file.name) for _, file in report.project.text.others} if report.project else set()
            )
    return Checked(reports, failures, skipped)


def _files(paths: Sequence[AnyPath], options: CheckOptions, skips_others: bool) -> tuple[dict[str, bool], int]:
    """The files to check, each with whether it may hold no config; and how many were ruled out at a glance."""
    from rlmodel_studio.rllib.configs.folders import config_files, may_hold_a_config

    files, skipped = dict[str, bool](), 0
    for path in paths:
        if is_project(path):
            if options.run:
                raise StudioError(path, "a folder's scripts are not run all together", "Name each file to run.")
            files |= {str(file): True for file in config_files(Path(path).expanduser()) if str(file) not in files}
        elif skips_others and os.path.isfile(path) and not may_hold_a_config(Path(path)):
            skipped += 1
        else:
            files[os.fspath(path)] = skips_others
    return files, skipped
