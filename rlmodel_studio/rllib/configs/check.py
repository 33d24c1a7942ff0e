"""Checks configs against a Ray release."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from rlmodel_studio.errors import Advice
from rlmodel_studio.remedies import RELEASE
from rlmodel_studio.rllib.configs.findings import Finding
from rlmodel_studio.rllib.configs.nodes import Config, GivenEnvironment
from rlmodel_studio.rllib.configs.project import MOST_FILES, Project
from rlmodel_studio.rllib.configs.project_release import project_release
from rlmodel_studio.rllib.configs.readings import Readings, defaults_text, read_all
from rlmodel_studio.rllib.configs.report import Report
from rlmodel_studio.rllib.configs.rules.conflicts import check_conflicts
from rlmodel_studio.rllib.configs.rules.duplicates import check_duplicates
from rlmodel_studio.rllib.configs.rules.environments import check_environment
from rlmodel_studio.rllib.configs.rules.images import check_images
from rlmodel_studio.rllib.configs.rules.names import check_names
from rlmodel_studio.rllib.configs.rules.rejected import check_rejected
from rlmodel_studio.rllib.configs.rules.review import Review
from rlmodel_studio.rllib.configs.rules.sections import check_sections
from rlmodel_studio.rllib.configs.rules.signatures import check_signatures
from rlmodel_studio.rllib.configs.rules.spaces import check_spaces
from rlmodel_studio.rllib.configs.rules.stacks import check_stack
from rlmodel_studio.rllib.configs.rules.switches import check_switches
from rlmodel_studio.rllib.configs.rules.values import check_values
from rlmodel_studio.rllib.configs.settings import ReleaseConfig
from rlmodel_studio.rllib.configs.silencing import without_silenced
from rlmodel_studio.rllib.configs.source import ConfigText
from rlmodel_studio.rllib.configs.trials import trials
from rlmodel_studio.rllib.configs.wrapper_statistics import statistics_findings
from rlmodel_studio.rllib.releases.tables import Release, full_version, installed_release, release_names, releases_near

Rule = Callable[[Review], None]

# Those that look at several settings together, so that a trial of a search can fail where the others do not.
_JOINT_RULES = (check_stack, check_conflicts, check_rejected, check_environment, check_spaces, check_images)
_RULES = (
    *(check_names, check_duplicates, check_sections, check_stack, check_values, check_switches, check_signatures),
    *_JOINT_RULES[1:],
)
_ABOUT_NAMES = ("unknown", "renamed", "removed", "misplaced")
_LAST_OF_THEIR_KIND = ("2.35", "2.9", "1.13")  # before the new stack, the env runners, and the config classes
_PINNED = re.compile(r"#.*\brlmodel-studio: *ray *=* *(\d+\.\d+(?:\.\d+)?)")


@dataclass(frozen=True)
class Question:
    """What the user adds to a config when they have it checked. Each part wins over what the config says."""

    release: str | None = None
    algorithm: str | None = None
    environment: GivenEnvironment = GivenEnvironment()  # noqa: RUF009 - it is frozen
    more_rules: tuple[Rule, ...] = ()  # they run if the others find no error

    def about(self, configs: list[Config]) -> list[Config]:
        return [replace(one, algorithm=self.algorithm or one.algorithm, given=self.environment) for one in configs]


def pinned_release(source: ConfigText) -> str | None:
    found = _PINNED.search(source.text)
    return found[1] if found else None


def default_release() -> str:
    return installed_release() or release_names()[-1]


def check_source(source: ConfigText, release: str | None = None) -> Report:
    return check_project(Project(source), Question(release))


def check_project(project: Project, question: Question) -> Report:
    """Checks a file, in each of its readings, with the files of its project that it leads to."""
    readings = read_all(project)
    release, notes, remarks = question.release or pinned_release(project.main), [], list[Advice]()
    is_installed, older = False, None
    if release is None:
        release, reason = _release_of(project, question.about(readings.certain))
        notes += [f"Ray {release} is taken because {reason}."] if reason else []
        is_installed = not reason
    found = _agreed(release, lambda table: _in_all_readings(readings, question, table, project.text))
    findings = _in_order([*found, *statistics_findings(project.main)])
    shown = without_silenced(project.text, findings)
    if is_installed and any(finding.rule in ("renamed", "removed", "stack") for finding in shown):
        older = _older_release_that_fits(project, question.about(readings.certain), release)
        fits = f"It has no error in Ray {older}. If it is for that or another" if older else "If it is for an"
        remarks.append((f"{fits} older Ray, name the release with ", RELEASE, "."))
    settings = [ReleaseConfig(config, releases_near(release)[0]) for config in question.about(readings.usual.configs)]
    notes += _reading_notes(project, readings, settings)
    return Report(
        shown, release, settings, len(findings) - len(shown), remarks, project, readings=notes, older_release=older
    )


def check_configs(configs: list[Config], question: Question, source: ConfigText | None = None) -> Report:
    """Checks configs that are already in memory. `source` is the text that their places lie in."""
    release, configs = question.release or default_release(), question.about(configs)
    findings = _agreed(release, lambda table: _findings(configs, table, source, question.more_rules))
    return Report(_in_order(findings), release, [ReleaseConfig(one, releases_near(release)[0]) for one in configs])


def _release_of(project: Project, configs: list[Config]) -> tuple[str, str]:
    """The release that a project is for, and why, unless that is simply the installed one."""
    installed = default_release()
    evidence = project_release(project, installed)
    if evidence is None or evidence.exact:
        return (evidence.exact, evidence.reason) if evidence and evidence.exact else (installed, "")
    # Ray 2 kept `ray.rllib.agents` for a while only to warn of it.
    is_before_2 = "ray.rllib.agents" in evidence.reason
    errors: dict[str, int] = {}
    for name in sorted(evidence.allowed, key=lambda name: is_before_2 and full_version(name) >= (2,)):
        table = releases_near(name)[0]
        if all(config.algorithm in (None, *table.algorithm_names) for config in configs):
            errors[name] = sum(finding.severity == "error" for finding in _findings(configs, table, project.text))
            if not errors[name]:
                break
    best = min(errors, key=errors.__getitem__, default=evidence.allowed[0])
    return best, evidence.reason + (", and it fits that one best" if best != next(iter(errors), best) else "")


def _older_release_that_fits(project: Project, configs: list[Config], installed: str) -> str | None:
    for name in _LAST_OF_THEIR_KIND:
        if full_version(name) < full_version(installed):
            findings = _findings(configs, releases_near(name)[0], project.text)
            if not any(finding.severity == "error" for finding in findings):
                return name
    return None


def _reading_notes(project: Project, readings: Readings, settings: list[ReleaseConfig]) -> Iterator[str]:
    for name in dict.fromkeys(one.algorithm.name for one in settings if one.is_told_by_keys):
        yield f"No algorithm is named, and only {name} has all of these keys."
    paths = (file.path for _, file in project.text.others if file.path not in project.unparsed)
    if names := [path.name for path in paths if path and path.stem != "__init__"]:
        yield f"It was read with {', '.join(names[:3])}{f' and {len(names) - 3} more files' if names[3:] else ''}."
    for path, line in list(project.unparsed.items())[:3]:
        yield f"{path.name} has a syntax error on line {line}, so it was not followed."
    if project.is_cut_short:
        yield f"Its project has more to read than {MOST_FILES} files or 1 MB, and the rest was left."
    if readings.usual.defaults:
        yield f"Values are read with {defaults_text(readings.usual)}."


def _agreed(release: str, findings_in: Callable[[Release], list[Finding]]) -> list[Finding]:
    """The findings in a release's table, or those that the tables before and after it agree on."""
    findings, *others = map(findings_in, releases_near(release))
    for other in others:
        places = {(finding.key, finding.line) for finding in other}
        findings = [finding for finding in findings if (finding.key, finding.line) in places]
    return findings


def _in_all_readings(readings: Readings, question: Question, table: Release, text: ConfigText) -> list[Finding]:
    found = _findings(question.about(readings.certain), table, text, question.more_rules)
    for clause, configs in readings.cases:
        more = _findings(question.about(configs), table, text, question.more_rules)
        found += _new_errors(found, more, f"This is {clause}.")
    return found


def _findings(
    configs: list[Config], table: Release, source: ConfigText | None, last_rules: Sequence[Rule] = ()
) -> list[Finding]:
    found: dict[object, Finding] = {}
    for config in configs:
        own = _reviewed(ReleaseConfig(config, table), source, _RULES, last_rules)
        for trial, values in trials(config):
            more = _reviewed(ReleaseConfig(trial, table), source, _JOINT_RULES, last_rules)
            own += _new_errors(
                own, more, f"This is in the search's trial with {', '.join(values[:4]) or 'that value'}."
            )
        for finding in own:  # configs share entries, and one entry gets one finding
            found.setdefault(_place(finding), finding)
    return list(found.values())


def _reviewed(
    top: ReleaseConfig, source: ConfigText | None, rules: Sequence[Rule], last_rules: Sequence[Rule]
) -> list[Finding]:
    reviews = [Review(settings, source) for settings in (top, *top.overrides.values())]
    for review in reviews:
        for rule in rules:
            rule(review)
    if not any(finding.severity == "error" for review in reviews for finding in review.findings):
        for rule in last_rules:
            rule(reviews[0])
    # Where one entry has several findings, an error goes before a warning.
    return sorted((one for review in reviews for one in review.findings), key=lambda one: one.severity != "error")


def _new_errors(known: list[Finding], more: list[Finding], when: str) -> list[Finding]:
    """The errors that show only in one case, each saying which. A fix of a value might not suit the other cases."""
    places = set(map(_place, known))
    fresh = {_place(one): one for one in reversed(more) if one.severity == "error" and _place(one) not in places}
    return [
        replace(one, message=f"{one.message} {when}", edits=one.edits if one.rule in _ABOUT_NAMES else ())
        for one in fresh.values()
    ]


def _place(finding: Finding) -> object:
    return finding.span or finding.key


def _in_order(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.span or (0, 0))
