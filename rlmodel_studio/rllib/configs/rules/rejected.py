"""Values of the right type that an algorithm, or a stack, refuses all the same."""

from rlmodel_studio.rllib.configs.rules.review import Review, closest

_RAISES = "RLlib raises at the start"
_TORCH_INITIALIZERS = (
    *("uniform_", "normal_", "trunc_normal_", "constant_", "ones_", "zeros_", "eye_", "dirac_", "orthogonal_"),
    *("xavier_uniform_", "xavier_normal_", "kaiming_uniform_", "kaiming_normal_", "sparse_"),
)
_KERAS_NAMES = {"he_": "kaiming_", "glorot_": "xavier_"}
# Settings of APPO that the new stack refuses unless they are at their defaults.
_OLD_APPO = ("minibatch_buffer_size", "replay_proportion", "num_multi_gpu_tower_stacks", "learner_queue_size")
_ALWAYS_VTRACE, _STRICT_APPO = (2, 10), (2, 40)  # the first releases
_DICT_WITHOUT_DEFAULTS = (2, 38)  # Before it, a model_config dict was laid over the defaults.
_PRIORITIES_RAISE_ON_SEQUENCES = (2, 61)  # the first release in which that was seen


def check_rejected(review: Review) -> None:
    if review.settings.custom:
        return
    _memory(review)
    if review.settings.stack == "new" and review.settings.value("framework") == "torch":
        _initializers(review)
    if not review.settings.parent:
        _sequences(review)
        _impala(review)
        _others(review)


def _initializers(review: Review) -> None:
    for scope in review.module_scopes():
        for key, given in scope.given.items():
            name = scope.value(key) if key.endswith("_initializer") and key in scope.defaults else None
            if not isinstance(name, str) or name.startswith("<") or name.lower() in _TORCH_INITIALIZERS:
                continue
            is_used = key.startswith("fcnet") or (key.startswith("lstm") and scope.value("use_lstm") is True)
            spelt = name.lower()
            for keras, torch in _KERAS_NAMES.items():
                spelt = spelt.replace(keras, torch) if spelt.startswith(keras) else spelt
            meant = spelt if spelt in _TORCH_INITIALIZERS else closest(spelt, _TORCH_INITIALIZERS)
            fix = f"Write {review.code(meant)}." if meant else f"Use one of {', '.join(_TORCH_INITIALIZERS)}."
            effect = "RLlib raises when it builds the network" if is_used else "no such layer can be built with it"
            message = (
                f"An initializer is named as one of torch.nn.init's that end in `_`, and {name!r} is not; {effect}."
            )
            edits = review.edit.set_value(given.entry, meant) if meant else None
            review.add("value", given, message, fix, edits, "error" if is_used else "warning")


def _memory(review: Review) -> None:
    settings, name = review.settings, review.algorithm.name
    if settings.stack == "new" and name == "SAC":
        scopes, fix = review.module_scopes(), "Use PPO, or stack observations in an env_to_module_connector."
    elif settings.stack == "old" and name in ("DQN", "SAC") and review.release.number >= (1, 0):
        scopes, fix = review.model_scopes()[name == "SAC" :], "Use PPO, or stack observations in the environment."
    else:
        return
    for scope in scopes:
        if (
            (given := scope.find("use_lstm"))
            and scope.value("use_lstm") is True
            and scope.value("custom_model") is None
        ):
            message = f"{name} cannot train with use_lstm on the {settings.stack} API stack; RLlib raises."
            review.add("conflict", given, message, fix)


def _sequences(review: Review) -> None:
    """What the default RLModule needs beside use_lstm."""
    settings, name, number = review.settings, review.algorithm.name, review.release.number
    if settings.stack != "new" or name == "SAC" or settings.changed("algorithm_config_overrides_per_module"):
        return
    for scope in review.module_scopes():
        given = scope.find("use_lstm")
        if not given or scope.value("use_lstm") is not True:
            continue
        lacks_length = not (scope.open or scope.find("max_seq_len") or scope.maker == "DefaultModelConfig")
        if lacks_length and number >= _DICT_WITHOUT_DEFAULTS:
            usual = scope.default("max_seq_len")
            message = "An LSTM needs max_seq_len, for which a dict has no default; RLlib raises at the first update."
            edits = review.edit.beside(given.entry, {"max_seq_len": review.edit.new(usual)})
            review.add("conflict", given, message, f"Add max_seq_len. DefaultModelConfig has {usual}.", edits)
        buffer = settings.section("replay_buffer_config").value("type") if name == "DQN" else None
        if isinstance(buffer, str) and "PrioritizedEpisode" in buffer and number >= _PRIORITIES_RAISE_ON_SEQUENCES:
            message = "A prioritized replay buffer cannot take an LSTM's sequences; RLlib raises at the first update."
            fix = "Give replay_buffer_config the type EpisodeReplayBuffer, which draws all steps alike."
            review.add("conflict", given, message, fix)


def _impala(review: Review) -> None:
    settings, name, number = review.settings, review.algorithm.name, review.release.number
    given = settings.find("vtrace")
    if name in ("IMPALA", "APPO") and given and settings.value("vtrace") is False and number >= _ALWAYS_VTRACE:
        message = f"{name} of {review.ray} always corrects with V-trace; with vtrace off, {_RAISES}."
        review.add("value", given, message, "Remove it, which turns V-trace on.", review.edit.remove(given.entry))
    for key in _OLD_APPO if name == "APPO" and settings.stack == "new" and number >= _STRICT_APPO else ():
        if (given := settings.changed(key)) and isinstance(settings.value(key), int | float):
            message = f"APPO does not take `{key}` on the new API stack; {_RAISES}."
            review.add("stack", given, message, "Remove it.", review.edit.remove(given.entry))


def _others(review: Review) -> None:
    settings, value = review.settings, review.settings.value
    if review.algorithm.name == "SAC" and (given := settings.find("grad_clip")) and value("grad_clip") == 0:
        message = f"SAC does not take a grad_clip of 0; {_RAISES}."
        review.add("range", given, message, "Write None for no clipping.", review.edit.set_value(given.entry, None))
    exploration = settings.section("exploration_config")
    if review.algorithm.name == "DQN" and settings.stack == "old" and exploration.value("type") == "ParameterNoise":
        given = exploration.find("type")
        if given and value("batch_mode") == "truncate_episodes" and review.release.number >= (2, 3):
            message = f"ParameterNoise changes the weights between episodes, so it needs whole ones; {_RAISES}."
            review.add("conflict", given, message, "Set batch_mode to complete_episodes.")
    preprocessor = settings.section("model", settings.model_defaults).changed("custom_preprocessor")
    if (
        preprocessor
        and isinstance(getattr(preprocessor.entry.node, "value", None), str)
        and review.release.number >= (2, 3)
    ):
        message = f"{review.ray} no longer runs a custom_preprocessor; {_RAISES}."
        review.add("removed", preprocessor, message, "Prepare the observation in a wrapper of the environment.")
