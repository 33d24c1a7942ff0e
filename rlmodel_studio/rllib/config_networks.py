"""Builds the network of a config that is being checked, to find what cannot be built and what is dear."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rlmodel_studio import remedies
from rlmodel_studio.errors import Advice, StudioError
from rlmodel_studio.remedies import RUN
from rlmodel_studio.rllib.configs.environment import space_texts
from rlmodel_studio.rllib.configs.outline import outline
from rlmodel_studio.rllib.configs.report import Report
from rlmodel_studio.rllib.configs.rules.review import Review
from rlmodel_studio.rllib.configs.rules.spaces import default_policies
from rlmodel_studio.rllib.configs.settings import ReleaseConfig
from rlmodel_studio.rllib.configs.trials import first_trial

if TYPE_CHECKING:
    from rlmodel_studio.network.graph import Layer

_DEAR_SHARE, _DEAR_MULTIPLY_ADDS = 0.75, 5_000_000
_MODEL_HOMES = ("model_config", "policy_model_config", "q_model_config", "model")
# With a vector in, the other rules cover all that can go wrong with these.
_PLAIN_SETTINGS = {
    *("fcnet_activation", "vf_share_layers", "post_fcnet_hiddens", "post_fcnet_activation", "head_fcnet_hiddens"),
    *("head_fcnet_activation", "use_lstm", "lstm_cell_size", "max_seq_len", "fcnet_hiddens"),
}


def check_network(review: Review) -> None:
    """Reports a default network that cannot be built."""
    for policy_id, settings in default_policies(review.settings) if review.algorithm.name else ():
        if _needs_building(review.settings, policy_id, settings):
            built = _built(review.settings, policy_id)
            if isinstance(built, str):
                whose = "The network" if policy_id == "default_policy" else f"The network of {policy_id}"
                message = f"{whose} cannot be built: {built}."
                review.add("network", review.anchor(*_MODEL_HOMES), message, "Correct the model, or the spaces.")
                return


def network_remarks(report: Report) -> Iterator[Advice]:
    """Says so if the first config's network was not built, and points out a dear layer if it was."""
    if not report.settings or any(finding.severity == "error" for finding in report.findings):
        return
    top = report.settings[0]
    top = ReleaseConfig(first_trial(top.config), top.release)
    policies = list(default_policies(top))
    is_script = bool(report.project and report.project.main.language == "python")
    if not policies and is_script and not top.open:
        yield "Its network is not surely RLlib's own, so it was not built; ", RUN, " builds it."
    for policy_id, settings in policies:
        if not all(space_texts(top, policy_id)):
            ways: Advice = (remedies.ENV, ", or ", RUN) if is_script else (remedies.ENV, ", or ", remedies.SPACES)
            yield "The spaces are not surely known, so the network was not checked; use ", *ways, "."
            return
        built = _built(top, policy_id) if _needs_building(top, policy_id, settings) else None
        if isinstance(built, tuple) and (note := dear_layer(built)):
            yield (note,)
            return


def dear_layer(layers: Sequence["Layer"]) -> str | None:
    """A sentence on the one layer that takes most of a large network's step, if there is one."""
    total = sum(layer.multiply_adds for layer in layers)
    dearest = max(layers, key=lambda layer: layer.multiply_adds, default=None)
    if dearest is None or dearest.multiply_adds < _DEAR_MULTIPLY_ADDS:
        return None
    # The actor and the critic each have a copy of an encoder.
    copies = sum(_is_copy(layer, dearest) for layer in layers)
    if (share := copies * dearest.multiply_adds / total) < _DEAR_SHARE:
        return None
    who = f"{dearest.name}, with its {'copy' if copies == 2 else 'copies'}," if copies > 1 else dearest.name
    note = f"The layer {who} takes {share:.0%} of a step's {total:,} multiply-adds."
    if dearest.type == "Conv2D" and dearest.output_shape and dearest.output_shape[0] > 1:
        size = "x".join(map(str, dearest.output_shape[:2]))
        note += f" It computes {size} positions; a smaller kernel or a larger stride makes another, cheaper network."
    return note


def _is_copy(layer: "Layer", of: "Layer") -> bool:
    """Whether a layer is this one, or does its work in another tower."""
    is_alike = (layer.multiply_adds, layer.output_shape) == (of.multiply_adds, of.output_shape)
    return is_alike and layer.name.rpartition(".")[2] == of.name.rpartition(".")[2]


def _needs_building(top: ReleaseConfig, policy_id: str, settings: ReleaseConfig) -> bool:
    """Whether building can show anything. For dense layers on a vector it cannot, which spares the import of NumPy."""
    observations, actions = map(outline, space_texts(top, policy_id))
    if observations is None or actions is None:
        return False
    scopes = [scope for home in _MODEL_HOMES if settings.find(home) for scope in settings.sections(home)]
    is_plain = all(scope.given.keys() <= _PLAIN_SETTINGS and scope.value("fcnet_hiddens") != [] for scope in scopes)
    return not (is_plain and observations.rank == 1 and actions.kind in ("Discrete", "Box"))


def _built(top: ReleaseConfig, policy_id: str) -> "tuple[Layer, ...] | str | None":
    """The layers; or why RLlib cannot build them; or None if that cannot be told."""
    from rlmodel_studio.network.tracing import ShapeError
    from rlmodel_studio.rllib.loading.from_config import config_policy

    try:
        return tuple(config_policy(top, policy_id, top.release.made_from, "the config", top.config.given).layers)
    except StudioError as error:
        return str(error.__cause__) if isinstance(error.__cause__, ShapeError) else None
