"""The layer tables of a checkpoint, a weight file or a config."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.provenance import Choice
from rlmodel_studio.policy.refusals import NotRecognised, SpacesNeeded
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.policy.summary import summary_data, summary_text
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.remedies import FrontEnd
from rlmodel_studio.workflows.check import check
from rlmodel_studio.workflows.loading import chosen_ids, load_model, load_policy, unused_answers

if TYPE_CHECKING:
    from rlmodel_studio.rllib.configs.settings import ReleaseConfig


@dataclass(frozen=True)
class LayerTable:
    """One policy's layers, with the choices that they depend on."""

    layers: tuple[Layer, ...]
    choices: tuple[Choice, ...] = ()

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)


@dataclass(frozen=True)
class Summary:
    """A table for each policy. `str()` prints them."""

    policies: dict[str, LayerTable]
    remarks: list[tuple[str, StudioError | None]] = field(default_factory=list)  # each with the error behind it
    warnings: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        return self.notes_in("library")

    def notes_in(self, front_end: FrontEnd) -> list[str]:
        return [f"{text} {error.message_in(front_end)}" if error else text for text, error in self.remarks]

    def data(self) -> dict[str, Any]:
        return {"policies": {name: summary_data(table.layers, table.choices) for name, table in self.policies.items()}}

    def __str__(self) -> str:
        tables = self.policies.items()
        return "\n\n".join(summary_text(f"Policy: {name}", table.layers, table.choices) for name, table in tables)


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
    config: object, release: str | None, policy_id: str | None, answers: Answers, code: UserCode | None = None
) -> Summary:
    """The tables of the networks that a config file, a dict or an AlgorithmConfig would build."""
    from rlmodel_studio.rllib.loading import from_config

    name = os.fspath(config) if isinstance(config, str | os.PathLike) else "The config"
    report = check(config, release)
    if not report.settings:
        raise StudioError(name, "no RLlib config was found in it", "Give the file that sets the config.")
    settings = report.settings[0]
    notes = from_config.assumptions(settings)
    if len(report.settings) > 1:
        notes.append(f"It holds {len(report.settings)} configs, and this is the first.")
    if report.findings:
        notes.append(f"`check` finds {report.verdict}, so this may not be the network you meant.")
    summary, refusals = Summary({}, [(note, None) for note in notes]), []
    ids = [policy_id] if policy_id else from_config.policy_ids(settings)
    for each_id, table in config_tables(settings, report.release, name, ids, answers, code).items():
        if isinstance(table, LayerTable):
            summary.policies[each_id] = table
        elif isinstance(table, NotRecognised | SpacesNeeded):
            refusals.append(table)
            summary.remarks.append((f"the policy {each_id} is left out.", table))
        else:
            raise table
    if not summary.policies:
        raise refusals[0]
    return summary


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
