"""The layer tables of a checkpoint, a weight file or a config."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.network.tracing import ShapeError
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.provenance import Choice
from rlmodel_studio.policy.refusals import NotRecognised, SpacesNeeded, Unsupported
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.policy.summary import summary_data, summary_text
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.remedies import RUN, FrontEnd
from rlmodel_studio.spaces.text import parse_space
from rlmodel_studio.workflows.check import CheckOptions, Run, check
from rlmodel_studio.workflows.loading import chosen_ids, load_model, load_policy, unused_answers

if TYPE_CHECKING:
    from rlmodel_studio.rllib.configs.report import Report
    from rlmodel_studio.rllib.configs.settings import ReleaseConfig

_MOST_POLICIES = 200


@dataclass(frozen=True)
class LayerTable:
    """One policy's layers, with the choices that they depend on."""

    layers: tuple[Layer, ...]
    choices: tuple[Choice, ...] = ()

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def has_cost(self) -> bool:
        """Whether the multiply-adds are known. They are not for layers that are only listed."""
        return any(layer.multiply_adds for layer in self.layers)


@dataclass(frozen=True)
class Summary:
    """A table for each policy. `str()` prints them."""

    policies: dict[str, LayerTable]
    remarks: list[tuple[str, StudioError | None]] = field(default_factory=list)  # each with the error behind it
    warnings: list[str] = field(default_factory=list)
    shows_cost: bool = False  # in the text; the data always has it

    @property
    def notes(self) -> list[str]:
        return self.notes_in("library")

    def notes_in(self, front_end: FrontEnd) -> list[str]:
        return [f"{text} {error.message_in(front_end)}" if error else text for text, error in self.remarks]

    def data(self) -> dict[str, Any]:
        return {"policies": {name: summary_data(table.layers, table.choices) for name, table in self.policies.items()}}

    def __str__(self) -> str:
        return "\n\n".join(
            summary_text(f"Policy: {name}", table.layers, table.choices, self.shows_cost and table.has_cost)
            for name, table in self.policies.items()
        )


def checkpoint_summary(
    checkpoint: Checkpoint, policy_id: str | None, answers: Answers, code: UserCode | None = None
) -> Summary:
    """The tables of a checkpoint. A policy that cannot be rebuilt is listed by the names of its tensors."""
    models = [load_model(checkpoint, name, answers, code) for name in chosen_ids(checkpoint, policy_id)]
    tables = {model.stored.id: LayerTable(model.layers, model.choices) for model in models}
    if checkpoint.kind == "weights":
        return Summary(tables, [("this is a weight file, not a policy.", None)])
    summary = Summary(tables, warnings=unused_answers(models))
    has_weights = any(model.stored.tensors for model in models)
    for model in models:
        if isinstance(refusal := model.outcome, StudioError):
            was_asked_for = answers.observation_space or answers.action_space or (code and model.stored.tensors)
            if was_asked_for or not has_weights or not isinstance(refusal, NotRecognised | SpacesNeeded):
                raise refusal
            summary.remarks.append(("the layers are listed from the names of the tensors.", refusal))
    return summary


def config_summary(
    config: object,
    release: str | None,
    policy_id: str | None,
    answers: Answers,
    code: UserCode | None = None,
    algorithm: str | None = None,
    run: Run | None = None,
) -> Summary:
    """The tables of the networks that a config file, a dict or an AlgorithmConfig would build."""
    name = os.fspath(config) if isinstance(config, str | os.PathLike) else "The config"
    report = check(
        config, release, CheckOptions(algorithm, answers.env, answers.observation_space, answers.action_space, run=run)
    )
    errors = [finding for finding in report.findings if finding.severity == "error"]
    if run and not report.built:
        said = f"{errors[0].message} {errors[0].fix}" if errors else " ".join(report.notes[-1:])
        raise StudioError(name, "the run did not get as far as a network", said)
    if not report.settings:
        raise StudioError(
            name, "no RLlib config was found in it", ("Give the file that sets the config, or use ", RUN, ".")
        )
    tables, notes = report_tables(report, 0, name, policy_id, answers, code)
    if len(report.settings) > 1:
        notes.append(f"It holds {len(report.settings)} configs, and this is the first.")
    if report.findings:
        notes.append(f"`check` finds {report.verdict}, so this may not be the network you meant.")
    summary, refusals = Summary({}, [(note, None) for note in (*report.readings, *notes)], shows_cost=True), []
    for each_id, table in tables.items():
        if isinstance(table, LayerTable):
            summary.policies[each_id] = table
        elif isinstance(table, NotRecognised | SpacesNeeded):
            refusals.append(table)
            summary.remarks.append((f"the policy {each_id} is left out.", table))
        else:
            raise table
    if not summary.policies and report.older_release:
        summary = config_summary(config, report.older_release, policy_id, answers, code, algorithm)
        note = f"It has errors in Ray {report.release} and none in {report.older_release}, so it is drawn for that one."
        return replace(summary, remarks=[(note, None), *summary.remarks])
    if not summary.policies:
        raise refusals[0]
    return summary


def report_tables(
    report: "Report",
    index: int,
    name: str,
    policy_id: str | None,
    answers: Answers,
    code: UserCode | None = None,
    most_policies: int = _MOST_POLICIES,
) -> tuple[dict[str, LayerTable | StudioError], list[str]]:
    """The table of each policy of one of a report's configs, or why it has none; and what was assumed for them."""
    from rlmodel_studio.rllib.config_networks import dear_layer
    from rlmodel_studio.rllib.loading import from_config

    def tables_of(settings: "ReleaseConfig") -> dict[str, LayerTable | StudioError]:
        ids = [policy_id] if policy_id else from_config.policy_ids(settings)[:most_policies]
        return config_tables(settings, report.release, name, ids, answers, code)

    settings = report.settings[index]
    tables = _live_tables(report, name, policy_id) or tables_of(settings)
    notes = from_config.assumptions(settings)
    is_left_open = all(map(_is_for_lack_of_knowledge, tables.values())) and not report.was_run
    for other, note in _with_conditions_decided(report, index) if is_left_open else ():
        if not all(map(_is_for_lack_of_knowledge, (others := tables_of(other)).values())):
            tables, notes = others, [note, *from_config.assumptions(other)]
            break
    if not policy_id and len(from_config.policy_ids(settings)) > most_policies:
        notes.append(f"These are the first {most_policies} of its policies.")
    dear = (dear_layer(table.layers) for table in tables.values() if isinstance(table, LayerTable))
    notes += list(dict.fromkeys(filter(None, dear)))
    return {each: _explained(table, report) for each, table in tables.items()}, notes


def _is_for_lack_of_knowledge(table: LayerTable | StudioError) -> bool:
    return isinstance(table, NotRecognised | SpacesNeeded) and not isinstance(table.__cause__, ShapeError)


def _with_conditions_decided(report: "Report", index: int) -> Iterator[tuple["ReleaseConfig", str]]:
    from rlmodel_studio.rllib.configs.readings import decided
    from rlmodel_studio.rllib.configs.settings import ReleaseConfig

    usual = report.settings[index]
    for configs, note in decided(report.project) if report.project else ():
        if configs:
            config = configs[min(index, len(configs) - 1)]
            yield (
                ReleaseConfig(replace(config, algorithm=usual.config.algorithm or config.algorithm), usual.release),
                note,
            )


def _explained(table: LayerTable | StudioError, report: "Report") -> LayerTable | StudioError:
    """A network that cannot be built, in the words of the finding that says how to mend it."""
    if isinstance(table, StudioError) and isinstance(table.__cause__, ShapeError | Unsupported):
        for finding in report.findings:
            if finding.severity == "error" and (finding.rule == "network" or "conv_filters" in finding.key):
                return NotRecognised(table.subject, "its network cannot be built", f"{finding.message} {finding.fix}")
    return table


def _live_tables(report: "Report", name: str, policy_id: str | None) -> dict[str, LayerTable | StudioError]:
    """The networks that a run has built: as the studio draws them if they are RLlib's own, or else as they list."""
    built = report.built
    if built and policy_id and policy_id not in built:
        raise StudioError(name, f"it has no policy {policy_id!r}", f"Choose one of: {', '.join(built)}.")
    tables: dict[str, LayerTable | StudioError] = {}
    for each in [policy_id] if built and policy_id else built:
        listed, texts = LayerTable(built[each].layers), built[each].spaces
        spaces = (parse_space(text) if text else None for text in (texts.observation_space, texts.action_space))
        drawn = config_tables(report.settings[0], report.release, name, [each], Answers(next(spaces), next(spaces)))[
            each
        ]
        tables[each] = drawn if isinstance(drawn, LayerTable) and drawn.parameters == listed.parameters else listed
    return tables


def config_tables(
    settings: "ReleaseConfig",
    release: str,
    name: str,
    ids: Iterable[str],
    answers: Answers,
    code: UserCode | None = None,
) -> dict[str, LayerTable | StudioError]:
    """The table of each of these policies of a checked config, or why it has none."""
    from rlmodel_studio.rllib.loading.from_config import GivenEnvironment, config_stored

    tables: dict[str, LayerTable | StudioError] = {}
    for policy_id in ids:
        try:
            stored = config_stored(settings, policy_id, release, name, GivenEnvironment.of(answers), code is None)
            tables[policy_id] = LayerTable(load_policy(stored, name, Answers(), code).layers)
        except StudioError as error:
            tables[policy_id] = error
    return tables
