"""Everything that the tab shows about a text, worked out off the GUI thread."""

from dataclasses import dataclass, field

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.config_reports import checkpoint_release, source_report
from rlmodel_studio.rllib.configs.check import default_release, silencing
from rlmodel_studio.rllib.configs.effective import Value, effective_values
from rlmodel_studio.rllib.configs.findings import Finding
from rlmodel_studio.rllib.configs.literals import literal
from rlmodel_studio.rllib.configs.nodes import Scalar, is_known, plain
from rlmodel_studio.rllib.configs.settings import Settings
from rlmodel_studio.rllib.configs.source import ConfigSyntaxError, Edit, Source, Span
from rlmodel_studio.rllib.configs.writing import Draft, from_saved
from rlmodel_studio.rllib.loading import from_config

_MAX_NETWORKS = 20


@dataclass
class Analysis:
    source: Source
    findings: list[Finding]
    status: str
    silencers: dict[Finding, list[Edit]] = field(default_factory=dict)
    settings: Settings | None = None  # None while the text does not parse
    release: str = ""
    config_names: list[str] = field(default_factory=list)
    values: list[Row] = field(default_factory=list)
    networks: dict[str, Policy | StudioError] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)


def analyse(source: Source, release: str | None, config_index: int, given: tuple[str, str, str]) -> Analysis:
    try:
        report = source_report(source, release)
    except ConfigSyntaxError as error:
        span = source.line_span(source.line_starts[min(error.line, len(source.line_starts)) - 1])
        message = f"{error.cause[0].upper()}{error.cause[1:]}."
        finding = Finding("syntax", error.line, "error", message, "Correct the line.", "syntax", Span(*span))
        return Analysis(
            source, [finding], "The text does not parse, so the other panes show the last version that did."
        )
    except StudioError as error:
        return Analysis(source, [], f"Not checked: {error.cause}. {error.next_step}")
    analysis = Analysis(
        source, report.findings, " ".join([f"{report.verdict}.", *report.notes]), release=report.release
    )
    analysis.silencers = {finding: silencing(source, finding) for finding in report.findings}
    if report.settings:
        settings = analysis.settings = report.settings[min(max(config_index, 0), len(report.settings) - 1)]
        configs = enumerate((one.config for one in report.settings), 1)
        analysis.config_names = [
            config.name or f"{config.algorithm or 'Config'} {number}" for number, config in configs
        ]
        analysis.values = [_row(source, value) for value in effective_values(settings)]
        analysis.assumptions = from_config.assumptions(settings)
        environment = from_config.Environment(*(text.strip() or None for text in given))
        for name in from_config.policy_ids(settings)[:_MAX_NETWORKS]:
            try:
                analysis.networks[name] = from_config.config_policy(settings, name, report.release, "", environment)
            except StudioError as error:
                analysis.networks[name] = error
    return analysis


def _row(source: Source, value: Value) -> Row:
    """Its `value` is the line that gives the setting, if any does."""
    default = literal(value.default, source.language) if is_known(value.default) else "depends on the algorithm"
    text, place = default, value.given.entry.place if value.given else None
    if value.given:
        node = value.given.entry.node
        written = " ".join(source[place.value].split()) if place and not isinstance(node, Scalar) else "?"
        text = literal(plain(node), source.language) if is_known(plain(node)) else written
    cells = [value.name, "", ""] if value.children else [value.name, text[:200], default[:200] if value.differs else ""]
    return Row(
        cells,
        source.line(place.whole.start) if place else None,
        [_row(source, child) for child in value.children],
        is_dim=not value.differs,
        color=colors().link if value.differs else None,
    )


def checkpoint_draft(checkpoint: Checkpoint, policy_id: str) -> tuple[Draft, tuple[str, str]]:
    """A policy's config, and the spaces that its network takes."""
    stored = checkpoint.policies[policy_id]
    release = checkpoint_release(checkpoint) or default_release()
    config = {"env": checkpoint.env} | (stored.config or checkpoint.config)
    draft = from_saved(config, stored.model_config, checkpoint.algorithm, release)
    observations = stored.observation_space
    if isinstance(stored, RllibPolicy) and stored.stack == "new":
        observations = stored.model_space or observations
    return draft, (str(observations or ""), str(stored.action_space or ""))
