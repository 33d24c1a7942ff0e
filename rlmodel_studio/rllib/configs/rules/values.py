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
from rlmodel_studio.rllib.configs.script.values import Instance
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
        "the config passes validation; the optimizer then raises or climbs the loss",
    ),
    (r"entropy_coeff", 0, _INF, "RLlib raises at the start"),
    (r"(vf_)?clip_param|vf_loss_coeff|kl_coeff|kl_target|grad_clip", 0, _INF, "the loss or its gradient is then wrong"),
    (r"num_(env_runners|rollout_workers|workers|learners|gpus|[cg]pus_per_\w+)", 0, _INF, "RLlib or Ray raises"),
    (r"evaluation_(interval|num_workers|num_env_runners)", 0, _INF, "RLlib raises or never evaluates"),
    (
        r"num_envs_per_\w+|num_epochs|num_sgd_iter|(sgd_)?minibatch_size|_?train_batch_size_per_learner|n_step|num_atoms"
        r"|rollout_fragment_length|evaluation_duration|lstm_cell_size|max_seq_len|attention_(dim|num_\w+|head_dim)",
        1,
        _INF,
        "RLlib raises, or trains on nothing",
    ),
]
# These are used as a count or an index, where Python refuses 4.0 as it does 4.5.
_COUNTS = re.compile(
    r"num_(env_runners|rollout_workers|workers|learners|envs_per_\w+|epochs|sgd_iter|atoms)|(sgd_)?minibatch_size"
    r"|lstm_cell_size|max_seq_len|evaluation_duration|seed"
)
_SCHEDULES = re.compile(r"\w*lr|entropy_coeff|epsilon|\w+_schedule")
_CHOICES = {
    "batch_mode": ("truncate_episodes", "complete_episodes"),
    "observation_filter": ("NoFilter", "MeanStdFilter", "ConcurrentMeanStdFilter"),
    "preprocessor_pref": ("deepmind", "rllib"),
    "evaluation_duration_unit": ("episodes", "timesteps"),
    "count_steps_by": ("env_steps", "agent_steps"),
    "grad_clip_by": ("value", "norm", "global_norm"),
    "td_error_loss_fn": ("huber", "mse"),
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
    if default is not None and not str(default).startswith("<"):
        kinds.add(type(default).__name__)
    return kinds | ({"float"} if _ALSO_NUMBERS.fullmatch(key) else set())


def _value(review: Review, scope: Section, given: Given, node: ConfigValue) -> None:
    key, value = given.key, plain(node)
    kinds = _kinds(review, scope, key)
    is_numeric = bool(kinds & {"int", "float"})
    if isinstance(node, Items):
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
        elif kinds and kinds <= {"int", "float", "bool"} and key != "n_step":
            _wrong(review, given, node, "a list where one value is expected", fix="To try each, use a grid_search.")
    elif isinstance(node, Instance) and key in ("env", "callbacks", "callbacks_class") and not node.of.find("__call__"):
        message = f"`{given.name}` is an instance, but RLlib makes its own from a class, and raises at the start."
        review.add("type", given, message, f"Give the class, {node.of.name}, without calling it.")
    elif not isinstance(node, Scalar) or value is None:
        return
    elif isinstance(value, str):
        _text(review, scope, given, node, kinds)
    elif key.endswith("hiddens") and not isinstance(value, bool):
        _wrong(review, given, node, "a number where a list of layer sizes is expected", [value])
    elif kinds == {"dict"} or (kinds == {"list"} and not is_numeric) or key.endswith("_schedule"):
        _wrong(review, given, node, f"{review.code(value)} where a {'dict' if 'dict' in kinds else 'list'} is expected")
    elif is_numeric and not isinstance(value, bool):
        _number(review, given, node)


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
    review.add("type", given, f"{message}; RLlib then raises a TypeError.", f"Write {review.code(meant)}.", edits)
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
            review.add("value", given, f"{review.ray} does not know the {given.name} {text!r}, and raises.", fix, edits)
    elif kinds == {"bool"} and text.lower() in _TRUTHS:
        edits = review.edit.set_value(given.entry, _TRUTHS[text.lower()], node)
        message = f"`{given.name}` is the text {text!r}, not a truth value; RLlib takes any text for true."
        review.add("type", given, message, f"Write {review.code(_TRUTHS[text.lower()])}, without quotes.", edits)
    elif text == "None" and scope.default(key) is None and "str" not in kinds:
        _wrong(review, given, node, "the text 'None', not a missing value", None)
    elif text not in ("auto", "") and kinds and (kinds <= {"int", "float"} or key.endswith("hiddens")):
        _wrong(
            review, given, node, f"the text {text!r} where {'a list' if 'list' in kinds else 'a number'} is expected"
        )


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
            if value in (0, -1) and low == 1 and re.search("fragment|minibatch|max_seq_len", key):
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
    elif isinstance(value, float) and _COUNTS.fullmatch(key) and math.isfinite(value) and not is_bound:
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
        elif isinstance(size, str) or (isinstance(size, int) and size < 1):
            _wrong(review, given, item, f"a list with {size!r} in it", fix="Give positive whole numbers.")


def _schedule(review: Review, given: Given, node: Items) -> None:
    points = [point for point in node.items if isinstance(point, Items)]
    if any(isinstance(point, Scalar | ConfigTable) for point in node.items) or any(len(p.items) != 2 for p in points):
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
