"""Settings that exist, but that this API stack or this algorithm refuses or never reads."""

import re
from typing import Any

from rlmodel_studio.rllib.configs.findings import Severity
from rlmodel_studio.rllib.configs.nodes import UNKNOWN, ConfigTable, Entry, Items, is_known, options, plain
from rlmodel_studio.rllib.configs.rewrite import Edits, Piece, combined
from rlmodel_studio.rllib.configs.rules.misplaced_model import advice_for_custom_model, as_model_config, can_switch
from rlmodel_studio.rllib.configs.rules.review import Review
from rlmodel_studio.rllib.configs.settings import MODULE_FLAG, RUNNER_FLAG, Given
from rlmodel_studio.rllib.configs.source import Edit

_REMOVE = "Remove it."
_OWN_LEARNER = "Choose the optimizer in a custom Learner, in configure_optimizers_for_module."
_IN_CONNECTOR = "Prepare observations in an env_to_module_connector."
# What to do instead, by the algorithms that it is about (None: all) and the key.
_UNREAD_BY_NEW_RUNNERS = {
    None: {"observation_fn": _IN_CONNECTOR, "sample_collector": _REMOVE, "compress_observations": _REMOVE},
}
_UNREAD_BY_NEW_LEARNERS: dict[tuple[str, ...] | None, dict[str, str]] = {
    None: {"optimizer": _OWN_LEARNER},
    ("DQN",): {"adam_epsilon": _OWN_LEARNER, "before_learn_on_batch": "Change the batch in a learner_connector."},
    ("IMPALA", "APPO"): dict.fromkeys(("opt_type", "decay", "momentum"), _OWN_LEARNER),
    ("SAC", "CQL"): {"optimization": "Give actor_lr, critic_lr and alpha_lr."},
}
_UNREAD_BY_OLD = {
    "rl_module_spec": "Give the network as `model`",
    "learner_class": "Subclass the Policy",
    "learner_connector": "Change the batch in the callback on_postprocess_trajectory",
    "env_to_module_connector": "Use observation_filter, or wrap the environment",
    "module_to_env_connector": "Wrap the environment",
    "num_gpus_per_learner": "Give num_gpus",
    "num_learners": "Give num_gpus",
    "actor_lr": "Give actor_learning_rate in `optimization`",
    "critic_lr": "Give critic_learning_rate in `optimization`",
    "alpha_lr": "Give entropy_learning_rate in `optimization`",
}
_SAC_SIZES = ("fcnet_hiddens", "fcnet_activation", "post_fcnet_hiddens", "post_fcnet_activation")
# Where one of these is never read, the training is not the one that is written.
_SHAPES_TRAINING = re.compile(r"\w*lr|\w+_schedule|grad_clip|n_step|gamma|lambda_?|\w+_coeff|\w*hiddens")


def check_stack(review: Review) -> None:
    settings = review.settings
    if settings.custom:
        return
    for key in review.release.unread:
        if key not in review.algorithm.retired and (given := _set(review, key)):
            message = f"{review.ray} accepts `{given.name}`, but no code in it reads the value."
            review.add("unread", given, message, _REMOVE, review.edit.remove(given.entry), "warning")
    if settings.stack == "new":
        _new_stack(review)
    elif settings.stack == "old":
        _old_stack(review)
    _flags(review)
    _never_read(review)


def _never_read(review: Review) -> None:
    """Settings that this algorithm takes over from another, whose code alone reads them."""
    settings = review.settings
    for key in review.release.never_read_by(review.algorithm.name) if not settings.is_saved else ():
        given = _set(review, key)
        if given and is_known(plain(given.entry.node)) and key not in settings.config.names_read:
            message = f"{review.who} of {review.ray} accepts `{given.name}` and never reads it."
            severity: Severity = "error" if _SHAPES_TRAINING.fullmatch(key) else "warning"
            review.add("unread", given, message, _REMOVE, review.edit.remove(given.entry), severity)


def _set(review: Review, name: str) -> Given | None:
    """The entry at this level, if it surely runs and is not the default."""
    given = review.settings.changed(name)
    return given if given and given.entry.certain and given in review.settings.given.values() else None


def _flags(review: Review) -> None:
    settings = review.settings
    module, runner = settings.flags
    hybrid_is_gone = review.release.number >= (2, 38)
    given = _set(review, MODULE_FLAG) or _set(review, RUNNER_FLAG)
    if given and ((module, runner) == (False, True) or (hybrid_is_gone and (module, runner) == (True, False))):
        other = RUNNER_FLAG if given.key == MODULE_FLAG else MODULE_FLAG
        value, partner = plain(given.entry.node), settings.find(other)
        edit = review.edit
        edits = edit.set_value(partner.entry, value) if partner else edit.beside(given.entry, {other: edit.new(value)})
        message = "The two API stack flags differ, and RLlib raises at the start."
        review.add("conflict", given, message, f"Set {other} to {value} as well.", edits)
    kind = settings.section("replay_buffer_config").value("type")
    at = settings.section("replay_buffer_config").find("type") or _set(review, RUNNER_FLAG) or given
    if (
        at
        and isinstance(kind, str)
        and kind.strip("<>") in review.release.buffers
        and runner in (True, False)
        and (
            review.algorithm.name in ("DQN", "SAC")
            and review.release.number >= (2, 24)
            and runner != ("Episode" in kind)
        )
    ):
        meant = "PrioritizedEpisodeReplayBuffer" if runner else "MultiAgentPrioritizedReplayBuffer"
        meant = meant if "Prioritized" in kind else meant.replace("Prioritized", "")
        message = f"{kind.strip('<>')} does not work on the {'new' if runner else 'old'} API stack; RLlib raises."
        edits = review.edit.set_value(at.entry, meant) if at.name == "type" and runner else None
        review.add("conflict", at, message, f"Give replay_buffer_config the type {meant}.", edits)


def _new_stack(review: Review) -> None:
    settings, edit = review.settings, review.edit
    _model_on_new_stack(review)
    for name in ("lr", "entropy_coeff"):
        if given := _set(review, f"{name}_schedule"):
            fixed = settings.given.get(name)
            edits = combined(edit.rename(given.entry, name), edit.remove(fixed.entry) if fixed else [])
            if (review.release.number >= (2, 7) and plain(given.entry.node) is not UNKNOWN) or _is_list(given):
                effect = (
                    "RLlib raises at the start" if _refuses_schedule(review, name) else "nothing follows the schedule"
                )
                message = f"The new API stack does not use `{given.name}`; {effect}."
                instead = (
                    f", in place of its present value {review.code(plain(fixed.entry.node))}"
                    if fixed and is_known(plain(fixed.entry.node))
                    else ""
                )
                review.add("stack", given, message, f"Give the same list to `{name}`{instead}.", edits)
    exploration = _set(review, "exploration_config")
    if (
        exploration
        and isinstance(exploration.entry.node, ConfigTable)
        and exploration.entry.node.entries
        and not _reset(review)
    ):
        fix = "Remove it, and give the schedule as `epsilon`." if review.algorithm.name == "DQN" else _REMOVE
        message = "The new API stack explores inside the RLModule; with exploration_config, RLlib raises at the start."
        review.add("stack", exploration, message, fix, edit.remove(exploration.entry) if fix == _REMOVE else None)
    framework = _set(review, "framework")
    if framework and (value := plain(framework.entry.node)) in ("tf", "tf2")[: 1 + (review.release.number >= (2, 40))]:
        message = f"The new API stack does not run with framework {value} in {review.ray}; RLlib raises at the start."
        fix = f"Use torch, or {review.how_to_use_old_stack}."
        review.add("stack", framework, message, fix, edit.set_value(framework.entry, "torch"))
    _algorithm_on_new_stack(review)
    _report_unread(review, _UNREAD_BY_NEW_LEARNERS)
    if settings.flags[1] is True and not settings.changed("env_runner_cls"):
        _report_unread(review, _UNREAD_BY_NEW_RUNNERS)
        _filter(review)
    total, each = _set(review, "train_batch_size"), settings.values("train_batch_size_per_learner")
    if total and review.release.number >= (2, 40) and each and None not in each:
        message = f"train_batch_size is not read while train_batch_size_per_learner is set, and that is {each[0]}."
        if settings.find("train_batch_size_per_learner"):
            review.add("unread", total, message, _REMOVE, edit.remove(total.entry), "warning")
        else:
            edits = edit.rename(total.entry, "train_batch_size_per_learner")
            review.add("unread", total, message, "Write train_batch_size_per_learner.", edits)
    _unread_by_default_module(review)
    gpus = _set(review, "num_gpus")
    if gpus and _positive(gpus) and review.release.number >= (2, 40) and not settings.find("num_gpus_per_learner"):
        message = "The new API stack does not place the Learner by num_gpus, so training runs on the CPU."
        edits = edit.move(settings, {"num_gpus_per_learner": edit.piece(gpus.entry)}, (gpus.entry,))
        edits = edits if plain(gpus.entry.node) <= 1 else None
        review.add("unread", gpus, message, f"Use {review.how_to_set('num_gpus_per_learner', '1')}.", edits)


def _refuses_schedule(review: Review, name: str) -> bool:
    """Whether the new stack raises on this setting's old `_schedule`, rather than ignoring it."""
    refusing = ("PPO", "APPO", "IMPALA", *(("DQN",) if name == "lr" else ()))
    return review.algorithm.name in refusing and review.release.number >= ((2, 44) if name == "lr" else (2, 7))


def _unread_by_default_module(review: Review) -> None:
    settings = review.settings
    for scope in review.module_scopes() if review.release.module and not settings.changed("rl_module_spec") else ():
        for name in ("lstm_use_prev_action", "lstm_use_prev_reward"):
            given = scope.changed(name) if scope.value(name) is scope.value("use_lstm") is True else None
            if given and settings.value("env_to_module_connector") is None:
                message = f"The default RLModule does not read `{name}`; its LSTM gets the observation alone."
                fix = "Add PrevActionsPrevRewards and FlattenObservations to env_to_module_connector."
                review.add("unread", given, message, fix)
        given = scope.changed("head_fcnet_use_layernorm")
        if given and review.algorithm.name in ("DQN", "SAC") and given.name in scope.defaults:
            message = f"The heads of {review.who} are built without layer norm, whatever this says."
            review.add("unread", given, message, _REMOVE, review.edit.remove(given.entry), "warning")


def _is_list(given: Given) -> bool:
    return any(
        isinstance(option, Items) and (len(option.items) > 1 or any(isinstance(item, Items) for item in option.items))
        for option in options(given.entry.node)
    )


def _positive(given: Given) -> bool:
    value = plain(given.entry.node)
    return isinstance(value, int | float) and value > 0


def _reset(review: Review) -> bool:
    """Whether a setter has undone this setting.

    Turning the new stack on by a setter empties an exploration_config that was set before.
    """
    entries, flag = review.settings.table.entries, review.settings.find(MODULE_FLAG)
    given = review.settings.given["exploration_config"]
    return bool(
        flag
        and flag.entry in entries
        and entries.index(flag.entry) > entries.index(given.entry)
        and flag.entry.by_setter
    )


def _report_unread(review: Review, table: dict[Any, dict[str, str]]) -> None:
    if review.settings.changed("learner_class"):
        return
    for algorithms, advice in table.items():
        for name, fix in advice.items() if algorithms is None or review.algorithm.name in algorithms else ():
            if name == "optimization" and not review.algorithm.key("actor_lr"):
                continue
            if (given := _set(review, name)) and plain(given.entry.node) is not UNKNOWN:
                message = f"`{given.name}` belongs to the old API stack; the new one accepts it and never reads it."
                edits = review.edit.remove(given.entry) if fix == _REMOVE else None
                review.add("unread", given, message, fix, edits, "warning" if fix == _REMOVE else "error")


def _model_on_new_stack(review: Review) -> None:
    settings, edit = review.settings, review.edit
    model = settings.given.get("model")
    scopes = settings.sections("model", settings.model_defaults)
    changed = [name for scope in scopes for name in scope.given if scope.changed(name) and not name.startswith("_")]
    if not model or not model.entry.certain or not changed:
        return
    if custom := scopes[0].changed("custom_model") or scopes[0].changed("custom_model_config"):
        switch = {key: edit.new(False) for key in review.old_stack_switch}
        edits = edit.put(settings, switch) if can_switch(review) else None
        message = "The new API stack does not run a custom_model; RLlib raises at the start."
        advice = advice_for_custom_model(review)
        review.add("stack", custom, message, f"{advice[0].upper()}{advice[1:]}.", edits)
    elif settings.has_model_config and review.algorithm.name != "DreamerV3":
        was_old = any(entry.key == MODULE_FLAG and plain(entry.node) is False for entry in settings.table.entries)
        if (scopes[0].is_dump and changed == ["vf_share_layers"]) or was_old or "model" in settings.config.names_read:
            return  # a saved config's own default, or settings that the script has its own use for
        kept = "the one in model_config" if settings.changed("model_config") else "the default network"
        message = f"The new API stack, which this config runs on, does not read `model`, so {kept} would train."
        fix = f"Give these settings as {review.how_to_set('model_config', '{...}')}, or {review.how_to_use_old_stack}."
        review.add("unread", model, message, fix, as_model_config(review, model))


def _filter(review: Review) -> None:
    given = _set(review, "observation_filter")
    if not given or plain(given.entry.node) is UNKNOWN or not review.algorithm.key("env_to_module_connector"):
        return
    if review.settings.changed("env_to_module_connector"):
        message = "The new API stack does not read observation_filter; only env_to_module_connector can normalise."
        review.add(
            "unread", given, message, "Remove it, and see that env_to_module_connector includes a MeanStdFilter."
        )
    else:
        message = "The new API stack adds no filter for observation_filter, so observations are not normalised."
        review.add("unread", given, message, *connector_fix(review, "MeanStdFilter", given.entry))


def connector_fix(review: Review, connector: str, *replaced: Entry) -> tuple[str, Edits]:
    """How to give one of RLlib's connectors as env_to_module_connector, with its import."""
    settings, edit, module = review.settings, review.edit, "ray.rllib.connectors.env_to_module"
    made = f"lambda *args, **kwargs: {connector}({'multi_agent=True' if settings.changed('policies') else ''})"
    fix = f"Use {review.how_to_set('env_to_module_connector', made)}, from {module}."
    found = re.search(r"^(from|import) ray\b", edit.source.text, re.MULTILINE) if edit.language == "python" else None
    if not found:
        return fix, None
    line = [Edit(found.start(), found.start(), f"from {module} import {connector}\n")]
    return fix, combined(edit.move(settings, {"env_to_module_connector": Piece(made)}, replaced), line)


def _algorithm_on_new_stack(review: Review) -> None:
    settings, edit, name = review.settings, review.edit, review.algorithm.name
    if name == "SAC" and review.algorithm.key("actor_lr") and (given := _set(review, "lr")):
        piece = edit.piece(given.entry)
        edits = edit.move(settings, dict.fromkeys(("actor_lr", "critic_lr", "alpha_lr"), piece), (given.entry,))
        message = "SAC has three learning rates on the new API stack; with `lr`, RLlib raises at the start."
        if plain(given.entry.node) is not UNKNOWN or len(options(given.entry.node)) > 1:
            review.add("stack", given, message, "Give actor_lr, critic_lr and alpha_lr.", edits)
    if review.release.module is None:
        return
    if name == "DQN" and (given := _set(review, "hiddens")):
        edits = edit.move(settings, {"model_config.head_fcnet_hiddens": edit.piece(given.entry)}, (given.entry,))
        fix = f"Use {review.how_to_set('model_config.head_fcnet_hiddens')}."
        review.add("unread", given, "The new API stack does not size DQN's heads by `hiddens`.", fix, edits)
    if review.release.number >= (2, 44) and settings.value("noisy") is True and (given := _set(review, "noisy")):
        message = f"The new API stack of {review.ray} has no noisy layers, so ordinary ones would train."
        review.add("unread", given, message, _REMOVE, edit.remove(given.entry))
    for key in ("policy_model_config", "q_model_config") if name in ("SAC", "CQL") else ():
        scope = settings.section(key)
        if (given := _set(review, key)) and any(map(scope.changed, scope.given)):
            message = f"The new API stack does not read `{key}`; the networks are sized by model_config."
            review.add("unread", given, message, f"Use {review.how_to_set('model_config', '{...}')}.")


def _old_stack(review: Review) -> None:
    settings, edit = review.settings, review.edit
    switch = f"switch the new stack on with {settings.key(MODULE_FLAG)}"
    for name, advice in _UNREAD_BY_OLD.items():
        given = _set(review, name) if review.algorithm.key(MODULE_FLAG) and review.algorithm.key(name) else None
        if given and not (name.endswith("_lr") and review.algorithm.name not in ("SAC", "CQL")):
            if (name.endswith("connector") and settings.flags[1] is not False) or _is_maybe_off(given):
                continue
            message = (
                f"`{given.name}` belongs to the new API stack; this config runs on the old one, which never reads it."
            )
            review.add("unread", given, message, f"{advice}, or {switch}.")
    if (
        settings.has_model_config
        and (given := _set(review, "model_config"))
        and isinstance(given.entry.node, ConfigTable)
    ):
        table, known = given.entry.node, settings.model_defaults
        portable = not table.maker and all(entry.key in known for entry in table.entries)
        edits = edit.move(settings, {"model": edit.piece(given.entry)}, (given.entry,)) if portable else None
        message = f"This config runs on the old API stack, which does not read `{given.name}`, so it shapes no network."
        review.add("unread", given, message, f"Use {review.how_to_set('model', '{...}')}, or {switch}.", edits)
    for name in ("lr", "entropy_coeff"):
        if (
            (given := _set(review, name))
            and _is_list(given)
            and review.algorithm.key(f"{name}_schedule")
            and review.algorithm.name not in ("SAC", "DDPG", "TD3")
        ):
            message = f"On the old API stack `{name}` must be a number; RLlib raises when it gets a schedule."
            edits = None if settings.find(f"{name}_schedule") else edit.rename(given.entry, f"{name}_schedule")
            review.add("stack", given, message, f"Give the list to `{name}_schedule`.", edits)
    _algorithm_on_old_stack(review)


def _is_maybe_off(given: Given) -> bool:
    return any(plain(option) in (None, 0) for option in options(given.entry.node)) or (
        given.key.startswith("num_") and plain(given.entry.node) is UNKNOWN
    )


def _algorithm_on_old_stack(review: Review) -> None:
    settings, edit, name = review.settings, review.edit, review.algorithm.name
    model = settings.section("model", settings.model_defaults)
    is_default_model = model.value("custom_model") is None
    rates = {"SAC": "actor_learning_rate and critic_learning_rate in `optimization`"}
    rates |= dict.fromkeys(("DDPG", "TD3"), "actor_lr and critic_lr")
    if name in rates and (given := _set(review, "lr")) and not settings.is_saved:
        review.add("unread", given, f"{name} accepts `lr` and never reads it.", f"Give {rates[name]}.")
    homes: tuple[str, ...] = ()
    if name in ("SAC", "CQL") and review.release.number >= (1, 2):
        homes = tuple(settings.key(key) for key in ("policy_model_config", "q_model_config"))
    for size in _SAC_SIZES if is_default_model else ():
        if not (given := model.changed(size)):
            continue
        if homes and not any(settings.section(home).find(size) for home in homes):
            message = (
                f"{name} sizes its networks by {' and '.join(homes)}, not by `model`, so they keep their defaults."
            )
            moved = _whole_or_part(settings.given.get("model"), given)
            edits = edit.move(settings, {f"{home}.{size}": edit.piece(given.entry) for home in homes}, moved)
            review.add("unread", given, message, f"Put {size} in {' and '.join(homes)}.", edits)
        elif name in ("DDPG", "TD3") and settings.value("use_state_preprocessor") is False:
            message = f"{name} builds no layers from `model` unless use_state_preprocessor is on."
            review.add("unread", given, message, "Give actor_hiddens and critic_hiddens.")
    filters = model.changed("conv_filters") if is_default_model and review.release.number < (2, 8) else None
    if filters and homes and not any(settings.section(home).find("conv_filters") for home in homes):
        message = f"{name} of {review.ray} reads conv_filters in {' and '.join(homes)}, and never in `model`."
        moved = _whole_or_part(settings.given.get("model"), filters)
        edits = edit.move(settings, {f"{home}.conv_filters": edit.piece(filters.entry) for home in homes}, moved)
        review.add("unread", filters, message, f"Put conv_filters in {' and '.join(homes)}.", edits)
    is_overwritten = name == "PPO" and review.release.number < (1, 2) and not (model.is_dump or settings.open)
    shared = model.find("vf_share_layers") if is_overwritten else None
    if shared and plain(shared.entry.node) not in (UNKNOWN, *settings.values("vf_share_layers")):
        edits = edit.move(settings, {"vf_share_layers": edit.piece(shared.entry)}, (shared.entry,))
        message = f"In {review.ray}, PPO overwrites this with the top-level vf_share_layers."
        review.add("unread", shared, message, "Move it to the top level.", edits)


def _whole_or_part(outer: Given | None, inner: Given) -> tuple[Any, ...]:
    """What to remove when `inner` moves: the dict around it too, if nothing else is in it."""
    alone = outer and isinstance(outer.entry.node, ConfigTable) and outer.entry.node.entries == [inner.entry]
    return (outer.entry,) if outer and alone else (inner.entry,)
