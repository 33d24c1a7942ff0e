"""All that an editor shows about a config's text: findings, effective values, networks and completions."""

from dataclasses import dataclass, field

from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.config_reports import checkpoint_release, source_report
from rlmodel_studio.rllib.configs.check import default_release, silencing
from rlmodel_studio.rllib.configs.completion import Completion, completions, typed
from rlmodel_studio.rllib.configs.effective import EffectiveValue, effective_values
from rlmodel_studio.rllib.configs.findings import Finding
from rlmodel_studio.rllib.configs.literals import literal
from rlmodel_studio.rllib.configs.nodes import Scalar, is_known, plain
from rlmodel_studio.rllib.configs.settings import ReleaseConfig
from rlmodel_studio.rllib.configs.source import ConfigSyntaxError, Edit
from rlmodel_studio.rllib.configs.writing import Draft, from_saved, template
from rlmodel_studio.rllib.loading import from_config
from rlmodel_studio.workflows.config_files import ConfigText, TypedEnvironment
from rlmodel_studio.workflows.summary import LayerTable, config_tables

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

    def completions(self, before: str) -> tuple[str, list[Completion]]:
        """The word that is being typed at the end of `before`, and the keys that may take its place."""
        if self.settings is None:
            return "", []
        return typed(before), completions(before, self.source.language, self.settings)


def analyse(
    source: ConfigText, release: str | None, config_index: int, environment: TypedEnvironment
) -> ConfigAnalysis:
    """Checks a text, and works out the values and networks of one of the configs in it."""
    try:
        report = source_report(source, release)
    except ConfigSyntaxError as error:
        return ConfigAnalysis(source, [_syntax_finding(source, error)], error=error)
    except StudioError as error:
        return ConfigAnalysis(source, error=error)
    analysis = ConfigAnalysis(source, report.findings, " ".join([f"{report.verdict}.", *report.notes]))
    analysis.release = report.release
    analysis.silencers = {finding: silencing(source, finding) for finding in report.findings}
    if not report.settings:
        return analysis
    for number, each in enumerate(report.settings, 1):
        analysis.config_names.append(each.config.name or f"{each.config.algorithm or 'Config'} {number}")
    settings = analysis.settings = report.settings[min(max(config_index, 0), len(report.settings) - 1)]
    analysis.values = [_shown_value(source, value) for value in effective_values(settings)]
    analysis.assumptions = from_config.assumptions(settings)
    ids = from_config.policy_ids(settings)[:_MOST_NETWORKS]
    try:
        analysis.networks = config_tables(settings, report.release, source.name, ids, environment.answers())
    except StudioError as error:  # a space that is only half typed
        analysis.networks = dict.fromkeys(ids, error)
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
        line = source.line(place.whole.start) if place else None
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
