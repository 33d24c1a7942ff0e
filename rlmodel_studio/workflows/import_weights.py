"""Puts pretrained weights into a copy of a checkpoint, or into the trials of a config."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.output import Output
from rlmodel_studio.files.weights.model import WeightFile
from rlmodel_studio.files.weights.read import FORMATS as WEIGHT_FORMATS
from rlmodel_studio.policy.answers import NORMALIZER, Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.refusals import ChoiceNeeded, CodeNeeded, NotRecognised
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.rllib.checkpoints.locate import NotACheckpoint
from rlmodel_studio.rllib.checkpoints.model import RllibCheckpoint, RllibPolicy
from rlmodel_studio.rllib.pretrained.nets import stored_net
from rlmodel_studio.rllib.pretrained.patch import Destination, import_output, write_copy
from rlmodel_studio.sb3.as_source import agent_net
from rlmodel_studio.sb3.model import Sb3Policy
from rlmodel_studio.transfer import review
from rlmodel_studio.transfer.blocks import Net
from rlmodel_studio.transfer.mapping import Choices, Mapping
from rlmodel_studio.transfer.nets import ChoosePolicy, file_net, policy_net, trained_policy_id
from rlmodel_studio.transfer.weight_files import StoredWeights, is_loose_weight_file, read_weight_file
from rlmodel_studio.workflows.cataloguing.aliases import resolved
from rlmodel_studio.workflows.cataloguing.recording import record_derivation
from rlmodel_studio.workflows.loading import load_model
from rlmodel_studio.workflows.opening import AnyPath, completed, place_of, read_place

__all__ = [
    "WEIGHT_FORMATS",
    "Choices",
    "ChoosePolicy",
    "Import",
    "Mapping",
    "into_checkpoint",
    "into_config",
    "read_source",
    "warm_start",
]


@dataclass(frozen=True)
class Import:
    """A mapping from the source's layers to the target's, ready to be looked at, changed and written."""

    mapping: Mapping
    destination: Destination | None = None  # None for a config

    def table(self) -> str:
        return review.table(self.mapping)

    def tally(self) -> str:
        return review.tally(self.mapping)

    def remark(self, target_layer: str) -> str:
        """Why that layer has the source that it has, and what is converted on the way."""
        return review.remark(self.mapping, target_layer)

    def with_mapping(self, mapping: Mapping) -> "Import":
        return replace(self, mapping=mapping)

    def with_choices(self, choices: Choices) -> "Import":
        """The import between the same two networks, matched afresh."""
        return self.with_mapping(choices.apply(self.mapping.source, self.mapping.target))

    def warnings(self) -> list[str]:
        return [*review.warnings(self.mapping), *self._notes()]

    def data(self) -> dict[str, Any]:
        return review.report(self.mapping, self._notes())

    def output(self, out: AnyPath, force: bool) -> Output:
        """The folder to write to. Raises now, before any work, if it will not do."""
        return import_output(out, force, self.mapping, self.destination.checkpoint.path if self.destination else "")

    def write_copy(self, output: Output) -> Path:
        """Writes the checkpoint's copy, and returns the path to restore from."""
        assert self.destination
        written = write_copy(self.destination, self.mapping, output)
        record_derivation("import", [self.mapping.source.path], written, "its weights")
        record_derivation("import", [self.destination.checkpoint.path], written, "all but the weights")
        return written

    def write_start(
        self,
        output: Output,
        file: str,
        freeze: Sequence[str],
        policy_id: str | None,
        from_policy: str | None,
        normalizer: str | None = None,
    ) -> str:
        """Saves the mapping for a config, and returns the line that puts the weights into its trials."""
        from rlmodel_studio.rllib.pretrained.for_config import write_start

        given = Answers().with_normalizer(normalizer).assume.get(NORMALIZER)
        return write_start(self.mapping, output, resolved(file), freeze, policy_id, from_policy, given)

    def _notes(self) -> list[str]:
        return self.destination.notes(self.mapping) if self.destination else []


def read_source(path: AnyPath, policy_id: str | None = None, normalizer: AnyPath | None = None) -> Net:
    """The weights to carry over: a weight file's, even one that lies in a checkpoint, or those of a policy."""
    place = place_of(path)
    try:
        checkpoint = read_weight_file(place.file) if is_loose_weight_file(place.file) else read_place(place)
    except NotACheckpoint:  # it may be a plain pickle of weights
        checkpoint = read_weight_file(place.file)
    try:
        stored = checkpoint.policies[trained_policy_id(checkpoint, None if checkpoint.kind == "weights" else policy_id)]
    except ChoosePolicy as error:
        error.is_of_source = True
        raise
    if normalizer is not None and not isinstance(stored, Sb3Policy):
        raise StudioError(checkpoint.path, "only a Stable-Baselines3 agent takes a normaliser", "Leave that out.")
    if isinstance(stored, Sb3Policy):
        net = _agents_net(load_model(checkpoint, stored.id, Answers().with_normalizer(normalizer)), stored)
    elif isinstance(stored, StoredWeights):
        net = stored.net
    elif isinstance(stored, RllibPolicy):
        net = stored_net(stored, checkpoint.path)
    else:
        net = policy_net(load_model(checkpoint, stored.id).built(), stored.tensors)
    return replace(net, path=checkpoint.path)


def _agents_net(model: Model, stored: Sb3Policy) -> Net:
    """An agent's layers. One that is not recognised goes by the names and shapes of its tensors."""
    if isinstance(model.outcome, NotRecognised):
        net = file_net(WeightFile("", stored.tensors), model.checkpoint.path)
        return replace(net, action_space=stored.action_space, filtered=bool(stored.normalizers.was_used))
    if isinstance(refusal := model.obstacle, ChoiceNeeded) and refusal.choice.key == NORMALIZER:
        next_step = ("Put the file beside the agent, or give it or `none` with ", remedies.SOURCE_NORMALIZER, ".")
        raise StudioError(refusal.subject, refusal.cause, next_step)
    return agent_net(model.runnable(), stored)


def into_checkpoint(
    source: Net, checkpoint: Checkpoint, policy_id: str | None, answers: Answers, choices: Choices
) -> Import:
    """The import into one policy of a checkpoint. The answers give its spaces, if it stores none."""
    if not isinstance(checkpoint, RllibCheckpoint):
        raise StudioError(checkpoint.path, "this is not an RLlib checkpoint", "Import into a checkpoint or a config.")
    stored = checkpoint.policies[trained_policy_id(checkpoint, policy_id)]
    whole = completed(checkpoint, answers.config, answers.env).policies[stored.id]
    assert isinstance(whole, RllibPolicy)
    target = stored_net(whole, checkpoint.path, answers.observation_space, answers.action_space)
    return Import(choices.apply(source, target), Destination.of(checkpoint, stored))


def into_config(
    source: Net, config: Path, policy_id: str | None, answers: Answers, choices: Choices, code: AnyPath | None = None
) -> Import:
    """The import into the network that a config builds. `code` is run only if that network is a custom one."""
    from rlmodel_studio.rllib.custom_models.configs import custom_config_net
    from rlmodel_studio.rllib.loading.from_config import GivenEnvironment
    from rlmodel_studio.rllib.pretrained.for_config import config_net

    environment = GivenEnvironment.of(answers)
    try:
        target = config_net(config, policy_id, environment)
    except CodeNeeded:
        if code is None:
            raise
        target = custom_config_net(config, policy_id, environment, UserCode.of(code, None))
    return Import(choices.apply(source, target))


def warm_start(
    config: object, source: Net, choices: Choices, freeze: Sequence[str], policy_id: str | None
) -> list[Import]:
    """Puts the weights into an AlgorithmConfig. It gives an import for each network that its search may build."""
    from rlmodel_studio.rllib.pretrained.warm_start import add_weights  # which imports RLlib

    return [Import(mapping) for mapping in add_weights(config, source, choices, freeze, policy_id).mappings]
