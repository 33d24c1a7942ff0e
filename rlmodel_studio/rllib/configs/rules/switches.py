"""Options that have no effect without another."""

import re
from collections.abc import Callable
from typing import Any

from rlmodel_studio.rllib.configs.nodes import UNKNOWN, plain
from rlmodel_studio.rllib.configs.rules.review import Review
from rlmodel_studio.rllib.configs.settings import Section

# The options, the switches of which one must be on, and the value that turns the first on (None: the user's choice).
_MODEL_OPTIONS = [
    (r"lstm_\w+", ("use_lstm",), True),
    (r"attention_\w+", ("use_attention",), True),
    (r"max_seq_len", ("use_lstm", "use_attention"), True),
    (r"custom_model_config|custom_options", ("custom_model", "custom_preprocessor", "custom_action_dist"), None),
]
# The options, their switch, whether it is off, and the value that turns it on.
_OPTIONS: list[tuple[str, str, Callable[[Any], bool], Any]] = [
    (r"v_min|v_max", "num_atoms", lambda atoms: atoms == 1, 51),
    (r"sigma0", "noisy", lambda on: on is False, True),
    (r"kl_coeff|kl_target", "use_kl_loss", lambda on: on is False, True),
    (r"grad_clip_by", "grad_clip", lambda limit: limit is None, None),
    (r"lambda_?", "use_gae", lambda on: on is False, True),
    (r"decay|momentum", "opt_type", lambda kind: kind == "adam", "rmsprop"),
    (r"prioritized_replay_(alpha|beta|eps)", "prioritized_replay", lambda on: on is False, True),
    (r"target_noise(_clip)?", "smooth_target_policy", lambda on: on is False, True),
    (r"huber_threshold", "use_huber", lambda on: on is False, True),
    (r"evaluation_(duration|num_episodes|num_workers|num_env_runners)", "evaluation_interval", lambda n: not n, 1),
]


def check_switches(review: Review) -> None:
    settings = review.settings
    if settings.custom:
        return
    scopes = review.module_scopes() if settings.reads_model_config else review.model_scopes()
    for scope in scopes if settings.stack or not settings.has_model_config else review.module_scopes():
        if scope.value("custom_model") is None and not _policies_may_switch(review):
            _model_options(review, scope)
    if not settings.parent:
        _options(review)


def _policies_may_switch(review: Review) -> bool:
    """Whether a policy may turn the switch on.

    A policy may bring the switch, or a custom model, to options that are given for all.
    """
    settings = review.settings
    if settings.parent or settings.reads_model_config or not settings.changed("policies"):
        return False
    unknown = settings.policies is None or any(plain(spec) is UNKNOWN for spec in settings.policies.values() if spec)
    return unknown or any("model" in inner.given for inner in settings.overrides.values())


def _is_written_off(scope: Section, switch: str) -> bool:
    """A switch that comes from a variable is one that the user turns on and off."""
    given = scope.find(switch)
    return not given or not given.entry.place or given.entry.place.value.holds(given.entry.node.span)


def _model_options(review: Review, scope: Section) -> None:
    edit = review.edit
    for pattern, switches, on in _MODEL_OPTIONS:
        if not all(scope.value(switch) in (None, False) and _is_written_off(scope, switch) for switch in switches):
            continue
        switch, written = switches[0], scope.find(switches[0])
        for name, given in scope.given.items():
            if not re.fullmatch(pattern, name) or name not in scope.defaults or not given.entry.certain:
                continue
            value = plain(given.entry.node)
            shows_intent = name == "lstm_cell_size" and not (scope.is_dump or written)
            if (value not in (scope.default(name), -1, False, {}) or shows_intent) and switch in scope.defaults:
                fix, edits = f"Set {switch}, or remove `{name}`.", None
                if on is not None:
                    fix = f"Set {switch} to {review.code(on)}, or remove `{name}`."
                    edits = (
                        edit.set_value(written.entry, on)
                        if written
                        else edit.beside(given.entry, {switch: edit.new(on)})
                    )
                effect = "the network has no memory" if on else "the default network would train"
                review.add(
                    "inactive", given, f"`{name}` has no effect without {switch}; {effect}.", fix, edits, "warning"
                )


def _options(review: Review) -> None:
    settings, edit = review.settings, review.edit
    for pattern, switch, is_off, on in _OPTIONS:
        value, written = settings.value(switch), settings.find(switch)
        if not review.algorithm.key(switch) or value is UNKNOWN or not is_off(value):
            continue
        if not _is_written_off(settings, switch) or (switch == "use_gae" and settings.stack != "old"):
            continue
        if switch == "evaluation_interval" and (written or "evaluate" in settings.config.names_read):
            continue
        for key, given in settings.given.items():
            if re.fullmatch(pattern, key) and settings.changed(key) and plain(given.entry.node) not in (0, UNKNOWN):
                fix, edits = f"Set {switch}, or remove `{given.name}`.", None
                if on is not None:
                    fix = f"Set {switch} to {review.code(on)}, or remove `{given.name}`."
                    edits = edit.set_value(written.entry, on) if written else edit.put(settings, {switch: edit.new(on)})
                message = f"`{given.name}` has no effect while {switch} is {review.code(value)}."
                review.add("inactive", given, message, fix, edits, "warning")
