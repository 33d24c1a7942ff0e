"""The names inside `model`, `model_config`, `exploration_config` and `replay_buffer_config`."""

from collections.abc import Collection

from rlmodel_studio.rllib.configs.nodes import UNKNOWN, plain
from rlmodel_studio.rllib.configs.rules.review import Review, closest
from rlmodel_studio.rllib.configs.settings import Given, Section
from rlmodel_studio.rllib.releases.renames import family, model_family

# Algorithms, connectors and catalogs read these from a model config without declaring them.
_UNDECLARED_MODULE_KEYS = {
    *("double_q", "dueling", "epsilon", "num_atoms", "noisy", "std_init", "v_min", "v_max", "twin_q", "n_critics"),
    *("n_quantiles", "hidden_layer_use_bias", "output_layer_use_bias", "_inference_only"),
}
# Algorithms read these from replay_buffer_config, whatever the type of buffer.
_UNDECLARED_BUFFER_KEYS = {
    *("type", "_enable_replay_buffer_api", "prioritized_replay"),
    *("worker_side_prioritization", "no_local_replay_buffer"),
    *("replay_batch_size", "replay_sequence_length", "replay_mode", "storage_unit", "learning_starts"),
    *("replay_buffer_shards_colocated_with_driver", "metrics_num_episodes_for_smoothing"),
}
_BOTH = ("lstm_use_prev_action", "lstm_use_prev_reward")
EARLY_SAC = {"hidden_layer_sizes": "fcnet_hiddens", "hidden_activation": "fcnet_activation"}
_SILENT = "RLlib stores it and never reads it"


def check_sections(review: Review) -> None:
    settings = review.settings
    _early_sac(review)
    if not (settings.stack == "new" and settings.has_model_config):  # there the whole of `model` is reported
        for scope in review.model_scopes():
            _model(review, scope, own_keys=scope.value("custom_model") is not None or settings.custom)
    if settings.stack != "old":
        for scope in review.module_scopes():
            _model(review, scope, own_keys=False, extra=_UNDECLARED_MODULE_KEYS)
    if not settings.parent:
        _typed(review, "exploration_config", review.release.explorations, {"type"})
        _typed(review, "replay_buffer_config", review.release.buffers, _UNDECLARED_BUFFER_KEYS)


def _model(review: Review, scope: Section, own_keys: bool, extra: Collection[str] = ()) -> None:
    """Checks the keys of a `model` dict. `own_keys`: a custom model gets the whole dict, and may read more from it."""
    settings, edit, known = review.settings, review.edit, scope.defaults
    is_class = scope.maker == "DefaultModelConfig"
    outcome = "the call raises a TypeError" if is_class else _SILENT
    for name, given in scope.given.items():
        retired = known.get(name) == -1 and review.release.number >= (2, 2) and plain(given.entry.node) != -1
        is_undeclared = (name in extra and not is_class) or name == "uses_new_env_runners"
        if (
            (name in known and not retired)
            or name.isdigit()
            or is_undeclared
            or (scope.is_dump and name in review.release.model)
        ):
            continue
        if review.is_swamped and not own_keys:
            review.add("unknown", given, f"`{name}` is not a setting of the model; {outcome}.", "Correct or remove it.")
            continue
        renamed = next((key for key in model_family(name) if known.get(key, -1) != -1), None)
        meant = closest(name, known, 0.9 if own_keys or name in settings.config.names_read else 0.78)
        place = given.path.split(".")[-2]
        if name == "lstm_use_prev_action_reward" and _BOTH[0] in known:
            piece = edit.piece(given.entry)
            edits = edit.instead(given.entry, dict.fromkeys(_BOTH, piece)) if piece else None
            message = f"{review.ray} has split this setting in two, and does not read it."
            review.add("renamed", given, message, f"Write {' and '.join(_BOTH)}.", edits)
        elif name in _BOTH:
            message = f"{review.ray} has one setting for both the previous action and the reward; {outcome}."
            review.add("renamed", given, message, "Write lstm_use_prev_action_reward.")
        elif renamed:
            message = f"`{place}` takes this setting under another name; {outcome}{_stays(review, scope, renamed)}."
            _rename(review, "renamed", scope, given, renamed, message)
        elif name in review.release.model and extra and not own_keys:
            message = f"`{name}` is a setting of the old API stack, which the default RLModule lacks; {outcome}."
            fix = f"Write a custom RLModule, or {review.how_to_use_old_stack} and give it in `model`."
            review.add("unread", given, message, fix)
        elif meant and name not in (review.release.module or ()):
            message = f"`{name}` is not a setting of `{place}`; {outcome}{_stays(review, scope, meant)}."
            _rename(review, "unknown", scope, given, meant, message)
        elif own_keys or (name in settings.config.names_read and not is_class):
            continue
        elif key := review.algorithm.key(name) or ("multiagent" if name == "multiagent" else None):
            edits = edit.move(settings, {key: edit.piece(given.entry)}, (given.entry,))
            message = f"`{name}` is a top-level setting; inside `{place}`, {outcome}."
            review.add("misplaced", given, message, f"Move it out: {review.how_to_set(key)}.", edits)
        else:
            message = f"`{name}` is not a setting of `{place}` in {review.ray}; {outcome}."
            review.add("unknown", given, message, "Remove it.", edit.remove(given.entry))


def _early_sac(review: Review) -> None:
    """SAC's two model dicts had names of their own until Ray 0.8.5, which keeps them only to refuse them."""
    for home in ("Q_model", "policy_model") if review.algorithm.name == "SAC" else ():
        for scope in review.settings.sections(home):
            for old, new in EARLY_SAC.items():
                if (given := scope.changed(old)) and scope.defaults.get(old) == -1:
                    message = f"{review.ray} takes this setting as {new}; RLlib raises at the start."
                    _rename(review, "renamed", scope, given, new, message)


def _stays(review: Review, scope: Section, name: str) -> str:
    value = scope.value(name)
    silent = scope.maker != "DefaultModelConfig" and value is not UNKNOWN and name not in scope.given
    return f", so {name} stays {review.code(value)}" if silent else ""


def _rename(review: Review, rule: str, scope: Section, given: Given, name: str, message: str) -> None:
    if name in scope.given:
        review.add(rule, given, message, f"Remove it: `{name}` is set as well.", review.edit.remove(given.entry))
    else:
        review.add(rule, given, message, f"Write {name}.", review.edit.rename(given.entry, name))


def _typed(review: Review, name: str, classes: dict[str, list[str]], undeclared: set[str]) -> None:
    """A dict that holds a class's name and the arguments of its constructor."""
    settings = review.settings
    if not settings.find(name) or not classes or (name == "exploration_config" and settings.stack == "new"):
        return
    for scope in settings.sections(name):
        kind, given_kind = scope.value("type"), scope.find("type")
        if not isinstance(kind, str) or scope.is_dump or settings.is_saved:
            continue
        kind = kind.strip("<>")
        if kind not in classes:
            if given_kind and "." not in kind and scope.value("type") == kind:
                meant = closest(kind, classes, 0.6) or next((k for k in classes if k.lower() == kind.lower()), None)
                fix, edits = f"Use one of {', '.join(sorted(classes))}.", None
                if meant:
                    fix, edits = f"Write {meant}.", review.edit.set_value(given_kind.entry, meant)
                review.add(
                    "value", given_kind, f"{review.ray} has no class {kind}; RLlib raises at the start.", fix, edits
                )
            continue
        known = {*classes[kind], *undeclared, *scope.defaults, *(["beta"] if "Episode" in kind else [])}
        if "Multi" in kind and "Episode" not in kind:  # passes what it does not know to the buffers inside it
            known |= {argument for other, arguments in classes.items() for argument in arguments if "Epi" not in other}
        if review.algorithm.key("num_steps_sampled_before_learning_starts"):
            known.discard("learning_starts")
        for given in scope.given.values():
            if given.name not in known:
                _unknown_argument(review, scope, given, kind, known, name)


def _unknown_argument(review: Review, scope: Section, given: Given, kind: str, known: set[str], section: str) -> None:
    name, edit = given.name, review.edit
    if review.is_swamped:
        review.add("unknown", given, f"{kind} does not take `{name}`.", "Correct or remove it.")
        return
    paths = family(f"{section}.{name}") or family(name)
    renamed = next((path.split(".")[1] for path in paths if "." in path and path.split(".")[1] in known), None)
    outcome = "RLlib raises at the start" if section == "exploration_config" else "it has no effect"
    message = f"{kind} does not take `{name}`; {outcome}."
    if meant := renamed or closest(name, known):
        _rename(review, "renamed" if renamed else "unknown", scope, given, meant, message)
    elif key := review.algorithm.key(name):
        edits = edit.move(review.settings, {key: edit.piece(given.entry)}, (given.entry,))
        review.add("misplaced", given, message, f"Move it out: {review.how_to_set(key)}.", edits)
    elif section == "exploration_config" or not any(name in arguments for arguments in review.release.buffers.values()):
        review.add("unknown", given, message, "Remove it.", edit.remove(given.entry))
