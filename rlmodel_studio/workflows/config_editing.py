"""All that an editor shows about a config's text: findings, effective values, networks and completions."""

from dataclasses import dataclass, field

from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.remedies import Remedy
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.config_reports import asking, checkpoint_release, source_report
from rlmodel_studio.rllib.configs.check import default_release
from rlmodel_studio.rllib.configs.completion import Completion, completions, typed
from rlmodel_studio.rllib.configs.effective import EffectiveValue, effective_values
from rlmodel_studio.rllib.configs.findings import Finding
from rlmodel_studio.rllib.configs.literals import literal
from rlmodel_studio.rllib.configs.nodes import GivenEnvironment, Scalar, is_known, plain
from rlmodel_studio.rllib.configs.report import Report
from rlmodel_studio.rllib.configs.settings import ReleaseConfig
from rlmodel_studio.rllib.configs.silencing import silencing
from rlmodel_studio.rllib.configs.source import ConfigSyntaxError, Edit
from rlmodel_studio.rllib.configs.strictness import strictly
from rlmodel_studio.rllib.configs.writing import Draft, from_saved, template
from rlmodel_studio.workflows.check import CheckOptions, Run, check
from rlmodel_studio.workflows.config_files import ConfigText, TypedEnvironment, on_disk
from rlmodel_studio.workflows.summary import LayerTable, report_tables

_MOST_NETWORKS = 20


@dataclass(frozen=True)
class ShownValue:
    """One setting as it takes effect, beside its default, both written in the config's own language."""

    name: str
    text: str
    default: str
    differs: bool
    line: int | None  # that gives it, if any does
    children: list["ShownValue"]


@dataclass
class ConfigAnalysis:
    """What was found in one version of a text. Only the first four are there if the text could not be checked."""

    source: ConfigText
    findings: list[Finding] = field(default_factory=list)
    verdict: str = ""
    error: StudioError | None = None  # why it could not be checked
    silencers: dict[Finding, list[Edit]] = field(default_factory=dict)
    release: str = ""
    settings: ReleaseConfig | None = None  # of the chosen config, if the text holds any
    config_names: list[str] = field(default_factory=list)
    values: list[ShownValue] = field(default_factory=list)
    networks: dict[str, LayerTable | StudioError] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    report: Report | None = None

    @property
    def remedies(self) -> list[Remedy]:
        """The ways to check more that the verdict names."""
        notes = self.report.advice if self.report else ()
        return [piece for note in notes for piece in note if isinstance(piece, Remedy)]

    def completions(self, before: str) -> tuple[str, list[Completion]]:
        """The word that is being typed at the end of `before`, and the keys that may take its place."""
        if self.settings is None:
            return "", []
        return typed(before), completions(before, self.source.language, self.settings)


def analyse(
    source: ConfigText,
    release: str | None,
    config_index: int,
    environment: TypedEnvironment,
    algorithm: str | None = None,
    is_strict: bool = False,
) -> ConfigAnalysis:
    """Checks a text, and works out the values and networks of one of the configs in it."""
    answers, mistyped = Answers(), None
    try:
        answers = environment.answers()
    except StudioError as error:  # a space that is only half typed
        mistyped = error
    try:
        report = source_report(source, asking(release, algorithm, GivenEnvironment.of(answers)))
    except ConfigSyntaxError as error:
        return ConfigAnalysis(source, [_syntax_finding(source, error)], error=error)
    except StudioError as error:
        return ConfigAnalysis(source, error=error)
    analysis = _analysis(source, strictly(report) if is_strict else report, config_index, answers)
    if mistyped:
        analysis.networks, analysis.assumptions = dict.fromkeys(analysis.networks, mistyped), []
    return analysis


def analyse_by_running(source: ConfigText, algorithm: str | None, run: Run) -> ConfigAnalysis:
    """Runs a file up to where it would train, provided that it holds the text which the user has seen."""
    saved = on_disk(source)
    if saved is None or saved.text != source.text:
        raise StudioError(source.name, "the file is not as the editor shows it", "Save it first.")
    return _analysis(source, check(source.path, None, CheckOptions(algorithm, run=run)), 0, Answers())


def _analysis(source: ConfigText, report: Report, config_index: int, answers: Answers) -> ConfigAnalysis:
    verdict = " ".join([f"{report.verdict}.", *report.notes_in("window")])
    analysis = ConfigAnalysis(source, report.findings, verdict, release=report.release, report=report)
    analysis.silencers = {finding: silencing(source, finding) for finding in report.findings}
    if not report.settings:
        return analysis
    for number, each in enumerate(report.settings, 1):
        analysis.config_names.append(each.config.name or f"{each.config.algorithm or 'Config'} {number}")
    index = min(max(config_index, 0), len(report.settings) - 1)
    analysis.settings, text = report.settings[index], report.project.text if report.project else source
    analysis.values = [_shown_value(text, value) for value in effective_values(analysis.settings)]
    analysis.networks, analysis.assumptions = report_tables(
        report, index, source.name, None, answers, most_policies=_MOST_NETWORKS
    )
    return analysis


def _syntax_finding(source: ConfigText, error: ConfigSyntaxError) -> Finding:
    line_start = source.line_starts[min(error.line, len(source.line_starts)) - 1]
    message = f"{error.cause[0].upper()}{error.cause[1:]}."
    return Finding("syntax", error.line, "error", message, "Correct the line.", "syntax", source.line_span(line_start))


def _shown_value(source: ConfigText, value: EffectiveValue) -> ShownValue:
    default = literal(value.default, source.language) if is_known(value.default) else "depends on the algorithm"
    text, line = default, None
    if value.given:
        node, place = value.given.entry.node, value.given.entry.place
        line = source.line(place.whole.start) if place and source.is_own(place.whole.start) else None
        if is_known(plain(node)):
            text = literal(plain(node), source.language)
        elif place and not isinstance(node, Scalar):
            text = " ".join(source[place.value].split())
        else:
            text = "?"
    children = [_shown_value(source, child) for child in value.children]
    return ShownValue(value.name, text, default, value.differs, line, children)


def new_draft(algorithm: str, release: str | None) -> Draft:
    """A config to start from, for that release or else the installed one."""
    return template(algorithm, release or default_release())


def checkpoint_draft(checkpoint: Checkpoint, policy_id: str) -> tuple[Draft, TypedEnvironment]:
    """A policy's config, and the spaces that its network takes."""
    stored = checkpoint.policies[policy_id]
    release = checkpoint_release(checkpoint) or default_release()
    config = {"env": checkpoint.env} | (stored.config or checkpoint.config)
    draft = from_saved(config, stored.model_config, checkpoint.algorithm, release)
    observations = stored.observation_space
    if isinstance(stored, RllibPolicy) and stored.stack == "new":
        observations = stored.model_space or observations
    return draft, TypedEnvironment("", str(observations or ""), str(stored.action_space or ""))
