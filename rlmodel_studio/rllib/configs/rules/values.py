"""Values of the wrong type, or out of range."""

import math
import re
from typing import Any

from rlmodel_studio.rllib.configs.nodes import (
    UNKNOWN,
    Alternatives,
    ConfigTable,
    ConfigValue,
    Items,
    Scalar,
    is_known,
    options,
    plain,
)
from rlmodel_studio.rllib.configs.rules.review import Review, closest
from rlmodel_studio.rllib.configs.script.values import MAX_ITEMS, Instance
from rlmodel_studio.rllib.configs.settings import Given, Section
from rlmodel_studio.rllib.releases.tables import VARIES

_INF = math.inf
# Keys, the lowest and the highest value that make sense, and what happens beyond them.
_RANGES = [
    (r"gamma", 0, 1, "RLlib accepts it, and the returns that it learns from grow without bound or change sign"),
    (r"lambda_?|tau|prioritized_replay_beta", 0, 1, "RLlib accepts it, and trains on a meaningless mix"),
    (
        r"(actor_|critic_|alpha_)?lr",
        0,
        _INF,
        "the optimizer refuses it, or climbs the loss",
    ),
    (r"entropy_coeff", 0, _INF, "RLlib refuses it, or rewards the policy for not exploring"),
    (r"seed", 0, 2**32 - 1, "NumPy raises when it is seeded"),
    (r"metrics_num_episodes_for_smoothing", 0, _INF, "the metrics fail, or are not smoothed as written"),
    (r"capacity|buffer_size", 1, _INF, "the replay buffer can hold nothing"),
    (r"initial_alpha", 0, _INF, "its logarithm is not a number"),
    (r"(vf_)?clip_param|vf_loss_coeff|kl_coeff|kl_target|grad_clip", 0, _INF, "the loss or its gradient is then wrong"),
    (r"num_(env_runners|rollout_workers|workers|learners|gpus|[cg]pus_per_\w+)", 0, _INF, "Ray cannot place that"),
    (r"evaluation_(interval|num_workers|num_env_runners)", 0, _INF, "evaluation fails, or never runs"),
    (
        r"num_envs_per_\w+|num_epochs|num_sgd_iter|(sgd_)?minibatch_size|_?train_batch_size_per_learner|n_step|num_atoms"
        r"|rollout_fragment_length|evaluation_duration|lstm_cell_size|max_seq_len|attention_(dim|num_\w+|head_dim)",
        1,
        _INF,
        "training fails, or does not go as written",
    ),
]
# These are used as a count or an index, where Python refuses 4.0 as it does 4.5.
_COUNTS = re.compile(
    r"num_(env_runners|rollout_workers|workers|learners|envs_per_\w+|epochs|sgd_iter|atoms)|(sgd_)?minibatch_size"
    r"|lstm_cell_size|max_seq_len|evaluation_duration|seed|metrics_(num_episodes_for_smoothing|smoothing_episodes)"
)
# RLlib computes with these whatever else is set, so None will not do.
_NEVER_NONE = re.compile(
    r"gamma|lambda_?|clip_param|(entropy|vf_loss|kl)_coeff|kl_target|n_step|num_(epochs|sgd_iter|atoms|envs_per_\w+)|tau"
    r"|rollout_fragment_length|target_network_update_freq|initial_alpha|fcnet_hiddens|capacity"
)
_NEVER_NONE_ON_OLD_STACK = re.compile(
    r"train_batch_size|(sgd_)?minibatch_size|vf_clip_param|metrics_num_episodes_for_smoothing"
)
_REPLAYING = ("DQN", "SAC", "DDPG", "TD3", "SimpleQ")
_NUMBER_OR_AUTO = ("rollout_fragment_length", "evaluation_duration", "n_step")
_SCHEDULES = re.compile(r"\w*lr|entropy_coeff|epsilon|\w+_schedule")
_CHOICES = {
    "batch_mode": ("truncate_episodes", "complete_episodes"),
    "observation_filter": ("NoFilter", "MeanStdFilter", "ConcurrentMeanStdFilter"),
    "preprocessor_pref": ("deepmind", "rllib"),
    "evaluation_duration_unit": ("episodes", "timesteps"),
    "count_steps_by": ("env_steps", "agent_steps"),
    "grad_clip_by": ("value", "norm", "global_norm"),
    "td_error_loss_fn": ("huber", "mse"),
    "gym_env_vectorize_mode": ("sync", "async", "vector_entry_point", "SYNC", "ASYNC", "VECTOR_ENTRY_POINT"),
    "log_level": ("DEBUG", "INFO", "WARN", "WARNING", "ERROR", "CRITICAL", "FATAL"),
}
_SYNONYMS = {"pytorch": "torch", "tensorflow": "tf", "tfe": "tf2", "leaky_relu": "LeakyReLU", "none": "linear"}
_TF_ACTIVATIONS = (
    *("linear", "relu", "relu6", "crelu", "leaky_relu", "elu", "selu", "gelu", "swish", "silu"),
    *("tanh", "sigmoid", "softmax", "log_softmax", "softplus", "softsign"),
)
_TRUTHS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off", "none", "0"), False)
_NUMBER = re.compile(r"\s*[-+]?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
_ALSO_NUMBERS = re.compile(r"grad_clip|seed|evaluation_interval|horizon|\w*lr|\w*minibatch_size|_?train_batch_size\w*")


def check_values(review: Review) -> None:
    settings = review.settings
    scopes = [settings, *review.model_scopes(), *review.module_scopes()]
    scopes += [
        scope
        for name in ("optimization", "replay_buffer_config", "exploration_config")
        for scope in settings.sections(name)
    ]
    for scope in scopes:
        for key, given in scope.given.items():
            if key in scope.defaults and not (scope is settings and key in review.algorithm.retired):
                for node in options(given.entry.node):
                    if plain(node) != scope.default(key) or isinstance(plain(node), float):
                        _value(review, scope, given, node)


def _kinds(review: Review, scope: Section, key: str) -> set[str]:
    default = scope.defaults[key]
    if default == VARIES:
        owners = (review.release.algorithm(name).defaults for name in ("PPO", "DQN", "SAC", "IMPALA", "APPO"))
        default = next((own[key] for own in owners if own.get(key) is not None), None)
    kinds = set(review.algorithm.types.get(key, ())) if scope is review.settings else set()
    if default is not None and default != -1 and not str(default).startswith("<"):
        kinds.add(type(default).__name__)
    return kinds | ({"float"} if _ALSO_NUMBERS.fullmatch(key) else set())


def _value(review: Review, scope: Section, given: Given, node: ConfigValue) -> None:
    key, value = given.key, plain(node)
    kinds = _kinds(review, scope, key)
    is_numeric = bool(kinds & {"int", "float"})
    if isinstance(node, Items) and kinds == {"bool"}:
        message = f"`{given.name}` is a list or tuple, not a truth value; RLlib takes any that is not empty for true."
        meant = value[0] if is_known(value) and len(value) == 1 else UNKNOWN
        edits = review.edit.set_value(given.entry, meant, node) if meant is not UNKNOWN else None
        fix = f"Write {review.code(meant)}." if meant is not UNKNOWN else "To try each, use a grid_search."
        review.add("type", given, message, fix, edits)
    elif isinstance(node, Items):
        if _SCHEDULES.fullmatch(key) and not (is_numeric and [type(item) for item in node.items] == [Scalar]):
            _schedule(review, given, node)
        elif key.endswith("hiddens"):
            _sizes(review, given, node)
        elif (
            len(node.items) == 1
            and kinds
            and "dict" not in kinds
            and ("list" not in kinds or _SCHEDULES.fullmatch(key))
            and is_known(value)
            and "input" not in key
        ):
            _wrong(review, given, node, "a list or tuple where one value is expected", value[0])
        elif (
            kinds
            and (kinds <= {"int", "float", "bool"} or key in _NUMBER_OR_AUTO)
            and not _is_range_of_steps(review, key, node)
        ):
            _wrong(review, given, node, "a list where one value is expected", fix="To try each, use a grid_search.")
    elif isinstance(node, Instance) and key in ("env", "callbacks", "callbacks_class") and not node.of.find("__call__"):
        message = f"`{given.name}` is an instance, but RLlib makes its own from a class, and raises at the start."
        review.add("type", given, message, f"Give the class, {node.of.name}, without calling it.")
    elif not isinstance(node, Scalar):
        return
    elif value is None:
        if _needs_a_value(review, scope, key):
            _wrong(review, given, node, "None, where a value is needed", fix="Remove it, or give a value.")
    elif isinstance(value, str):
        _text(review, scope, given, node, kinds)
    elif key.endswith("hiddens") and not isinstance(value, bool):
        _wrong(review, given, node, "a number where a list of layer sizes is expected", [value])
    elif kinds == {"dict"} or (kinds == {"list"} and not is_numeric) or key.endswith("_schedule"):
        _wrong(review, given, node, f"{review.code(value)} where a {'dict' if 'dict' in kinds else 'list'} is expected")
    elif is_numeric and not isinstance(value, bool):
        _number(review, given, node)


def _is_range_of_steps(review: Review, key: str, node: Items) -> bool:
    """On the new stack, n_step may be a pair of bounds."""
    return key == "n_step" and review.settings.stack != "old" and (node.open or len(node.items) == 2)


def _needs_a_value(review: Review, scope: Section, key: str) -> bool:
    settings, name = review.settings, review.algorithm.name
    if settings.custom or settings.parent or settings.is_saved or scope.default(key) in (None, UNKNOWN):
        return False
    if key == "fcnet_hiddens":  # the old stack reads None as no layers
        return settings.stack == "new" and scope.value("conv_filters") is None
    if key == "lr":
        is_read = name not in ("SAC", "DDPG", "TD3") and not settings.changed("lr_schedule")
        return is_read and settings.stack == "old"
    if key == "metrics_num_episodes_for_smoothing" and review.release.number >= (2, 44):
        return True
    if key.endswith("minibatch_size") and name != "PPO":
        return False
    return bool(_NEVER_NONE.fullmatch(key) or (settings.stack == "old" and _NEVER_NONE_ON_OLD_STACK.fullmatch(key)))


def _is_count(review: Review, key: str) -> bool:
    if key.lstrip("_").startswith("train_batch_size") or key == "n_step":
        return review.algorithm.name in _REPLAYING and (key == "n_step" or review.settings.stack == "old")
    if key == "rollout_fragment_length":
        return review.release.number >= (2, 2)
    return bool(_COUNTS.fullmatch(key))


def _wrong(review: Review, given: Given, node: ConfigValue, what: str, meant: Any = UNKNOWN, fix: str = "") -> None:
    message = f"`{given.name}` is {what}; RLlib raises when it comes to use it."
    edits = review.edit.set_value(given.entry, meant, node) if meant is not UNKNOWN else None
    fix = f"Write {review.code(meant)}." if meant is not UNKNOWN else fix or "Give a value of that kind."
    review.add("type", given, message, fix, edits)


def _number_as_text(review: Review, given: Given, node: ConfigValue, whole: bool) -> bool:
    text = plain(node)
    if not isinstance(text, str) or not _NUMBER.fullmatch(text) or not math.isfinite(float(text.replace("_", ""))):
        return False
    number = float(text.replace("_", ""))
    meant = int(number) if whole and number.is_integer() else number
    unquoted = review.edit.language == "yaml" and node.span and review.edit.source[node.span][:1] not in "'\""
    if unquoted:
        message = f"YAML reads {text} as text, because a number needs a decimal point and a signed exponent"
    else:
        message = f"`{given.name}` is the text {review.code(text)}, not a number"
    edits = review.edit.set_value(given.entry, meant, node)
    fix, is_early_dqn = (
        f"Write {review.code(meant)}.",
        review.algorithm.name == "DQN" and review.release.number < (2, 0),
    )
    if given.key == "grad_clip" and is_early_dqn and review.settings.value("framework") == "torch":
        review.add("type", given, f"{message}; it works only because torch converts it.", fix, edits, "warning")
    else:
        review.add("type", given, f"{message}; RLlib then raises a TypeError.", fix, edits)
    return True


def _text(review: Review, scope: Section, given: Given, node: ConfigValue, kinds: set[str]) -> None:
    key, text = given.key, plain(node)
    if kinds & {"int", "float"} and _number_as_text(review, given, node, "float" not in kinds or "size" in key):
        return
    if choices := _choices(review, scope, key):
        if text not in choices and not (key.endswith("activation") and _any_case(review, text, choices)):
            by_case = {choice.lower(): choice for choice in choices}
            meant = _SYNONYMS.get(text.lower())
            meant = meant if meant in choices else by_case.get(closest(text, by_case, 0.7) or text.lower())
            meant = by_case.get(text.lower().replace("_", ""), by_case.get(text.lower(), meant))
            edits = review.edit.set_value(given.entry, meant, node) if meant else None
            common = [choice for choice in choices if len(choices) < 9 or choice.islower()]
            fix = f"Write {review.code(meant)}." if meant else f"Use one of {', '.join(common)}."
            effect = _effect_of_unknown(review, key)
            review.add(
                "value", given, f"{review.ray} does not know the {given.name} {text!r}, and {effect}.", fix, edits
            )
    elif kinds == {"bool"} and text.lower() in _TRUTHS:
        edits = review.edit.set_value(given.entry, _TRUTHS[text.lower()], node)
        message = f"`{given.name}` is the text {text!r}, not a truth value; RLlib takes any text for true."
        review.add("type", given, message, f"Write {review.code(_TRUTHS[text.lower()])}, without quotes.", edits)
    elif text == "None" and scope.default(key) is None and "str" not in kinds:
        _wrong(review, given, node, "the text 'None', not a missing value", None)
    elif key == "evaluation_config":
        _wrong(review, given, node, f"the text {text!r} where a dict is expected")
    elif text not in ("auto", "") and kinds and (kinds <= {"int", "float"} or key.endswith("hiddens")):
        _wrong(
            review, given, node, f"the text {text!r} where {'a list' if 'list' in kinds else 'a number'} is expected"
        )


def _effect_of_unknown(review: Review, key: str) -> str:
    if key == "preprocessor_pref" and review.release.number < (2, 3):
        return "takes it for 'rllib'"
    return "counts in timesteps" if key == "evaluation_duration_unit" else "raises"


def _choices(review: Review, scope: Section, key: str) -> tuple[str, ...]:
    number = review.release.number
    if key in ("framework", "framework_str"):
        retired = [name for name, gone_in in (("tfe", (2, 2)), ("auto", (1, 0))) if number < gone_in]
        return ("torch", "tf", "tf2", "jax", *retired)
    if key.endswith("activation") and scope is not review.settings and scope.value("custom_model") is None:
        framework, torch = review.settings.value("framework"), tuple(review.release.torch_activations or ())
        if framework in ("tf", "tf2", "tfe"):
            return _TF_ACTIVATIONS
        return torch if framework == "torch" or not torch else torch + _TF_ACTIVATIONS
    return _CHOICES.get(key, ()) if scope is review.settings else ()


def _any_case(review: Review, text: str, choices: tuple[str, ...]) -> bool:
    """Whether a name is taken in any case. Later releases lower a name's case before they look it up."""
    return "Relu" in (review.release.torch_activations or ()) and text.lower() in choices


def _number(review: Review, given: Given, node: ConfigValue) -> None:
    key, value = given.key, plain(node)
    is_bound = isinstance(given.entry.node, Alternatives) and len(given.entry.node.options) == 2
    for pattern, low, high, effect in _RANGES:
        if re.fullmatch(pattern, key) and not low <= value <= high:
            is_needed = review.algorithm.name == "PPO" and "minibatch" in key and review.settings.stack == "old"
            is_needed |= "fragment" in key and review.release.number >= (2, 2)
            if value in (0, -1) and low == 1 and re.search("fragment|minibatch|max_seq_len", key) and not is_needed:
                return  # some algorithms take these for "not used"
            allowed = f"between {low} and {high}" if high < _INF else f"at least {low}"
            review.add(
                "range",
                given,
                f"`{given.name}` is {value}, but must be {allowed}; {effect}.",
                f"Give a value {allowed}.",
            )
            return
    if key == "train_batch_size" and value <= 0 and review.algorithm.name in ("PPO", "DQN", "SAC", "IMPALA", "APPO"):
        review.add("range", given, f"`{given.name}` is {value}; there is nothing to train on.", "Give a positive size.")
    elif isinstance(value, float) and _is_count(review, key) and math.isfinite(value) and not is_bound:
        _wrong(review, given, node, f"{value}, where a whole number without a decimal point is expected", round(value))


def _sizes(review: Review, given: Given, node: Items) -> None:
    for item in (option for part in node.items for option in options(part)):
        size = plain(item)
        if _number_as_text(review, given, item, whole=True):
            continue
        if isinstance(item, Items):
            _wrong(review, given, node, "a list of lists", fix="Give one list of sizes, or a grid_search over lists.")
        elif isinstance(size, float) and math.isfinite(size):
            _wrong(review, given, item, f"a list with {size} in it, where whole numbers are expected", round(size))
        elif size == 0:
            message = f"`{given.name}` has a layer of no units, through which nothing of the observation passes."
            review.add("range", given, message, "Give positive whole numbers.")
        elif isinstance(size, str) or (isinstance(size, int) and size < 1):
            _wrong(review, given, item, f"a list with {size!r} in it", fix="Give positive whole numbers.")


def _schedule(review: Review, given: Given, node: Items) -> None:
    points = [point for point in node.items if isinstance(point, Items)]
    most = 2 if review.settings.stack == "new" else MAX_ITEMS  # the old stack looks at a point's first two alone
    if any(isinstance(point, Scalar | ConfigTable) for point in node.items) or any(
        not 2 <= len(p.items) <= most for p in points
    ):
        fix = "Write [[0, first value], [timestep, value], ...]; to try several values, use a grid_search."
        _wrong(review, given, node, "a list, but not of [timestep, value] pairs", fix=fix)
        return
    for point in points:
        for index, part in enumerate(point.items):
            _number_as_text(review, given, part, whole=index == 0)
    steps = [plain(point.items[0]) for point in points]
    if node.open or len(points) < len(node.items) or not all(isinstance(step, int | float) for step in steps):
        return
    if steps != sorted(steps):
        review.add("value", given, "The schedule's timesteps are not in order, and RLlib needs them so.", "Sort them.")
    elif review.settings.stack == "new" and not given.key.endswith("_schedule") and (len(steps) < 2 or steps[0] != 0):
        message = "A schedule needs two or more points, the first at timestep 0; RLlib raises at the start."
        review.add("value", given, message, "Begin it with [0, first value].")
