"""Top-level names that reach no setting: misspelt, renamed, removed, or in the wrong place."""

from typing import Any

from rlmodel_studio.rllib.configs.findings import Severity
from rlmodel_studio.rllib.configs.nodes import ConfigTable, Entry, EntryPlace, Scalar, plain
from rlmodel_studio.rllib.configs.rewrite import Edits, combined
from rlmodel_studio.rllib.configs.rules.misplaced_model import report_misplaced_model
from rlmodel_studio.rllib.configs.rules.review import Review, closest
from rlmodel_studio.rllib.configs.settings import MULTI_AGENT_KEYS, NO_KEY, NO_SETTER, Given
from rlmodel_studio.rllib.configs.source import Edit, Span
from rlmodel_studio.rllib.releases.renames import REMOVED, family, model_family
from rlmodel_studio.rllib.releases.tables import IGNORED, RAISES, key_history

_TUNE_KEYS = {
    *("run", "name", "stop", "num_samples", "restore", "max_failures", "resources_per_trial", "verbose"),
    *("checkpoint_freq", "checkpoint_at_end", "checkpoint_config", "keep_checkpoints_num", "local_dir", "storage_path"),
}
# What other libraries, and the papers, call RLlib's settings.
_ELSEWHERE = {
    **dict.fromkeys(("learning_rate", "stepsize"), "lr"),
    **dict.fromkeys(("discount", "discount_factor"), "gamma"),
    **dict.fromkeys(("gae_lambda", "lam"), "lambda"),
    **dict.fromkeys(("clip_range", "clip_ratio", "clip_eps"), "clip_param"),
    **dict.fromkeys(("n_epochs", "epochs"), "num_epochs"),
    **dict.fromkeys(("vf_coef", "vf_coeff"), "vf_loss_coeff"),
    "ent_coef": "entropy_coeff",
    "max_grad_norm": "grad_clip",
    "batch_size": "train_batch_size",
    "target_kl": "kl_target",
    "num_envs": "num_envs_per_env_runner",
    "env_name": "env",
    "exploration": "explore",
}
# Read by Tune's loggers, from the trial's config.
_FOR_LOGGERS = ("wandb", "mlflow")


def check_names(review: Review) -> None:
    settings = review.settings
    reported_calls = set()
    for given in settings.strays:
        if review.is_swamped and given.key == NO_KEY and not settings.custom:
            message = f"`{given.name}` is not a setting of {review.who}; {_consequence(review, given)}."
            review.add("unknown", given, message, "Correct it, or remove it.")
        elif given.key != NO_SETTER:
            if not report_misplaced_model(review, given):
                _stray(review, given)
        elif not settings.custom and (given.entry.way, _call(given)) not in reported_calls:
            reported_calls.add((given.entry.way, _call(given)))
            _no_setter(review, given)
    if not settings.parent:
        _outside_config(review)
        _missing_algorithm(review)


def _call(given: Given) -> object:
    return given.entry.place.call if given.entry.place else None


def _consequence(review: Review, given: Given) -> str:
    """What RLlib does with a name that it has no use for."""
    entry = given.entry
    if entry.by_setter and given.key == NO_KEY and "**" not in (review.algorithm.setters.get(entry.way) or {}):
        return "the call raises a TypeError"
    in_multi_agent = given.path.endswith(f"multiagent.{given.name}")
    if given.key == NO_KEY and review.release.strict and entry.way == "dict" and not review.settings.parent:
        raises = not in_multi_agent or review.release.number >= (1, 13)
        return "RLlib raises at the start" if raises else "RLlib drops it without a word"
    if given.key == RAISES or (
        given.name.startswith("evaluation_") and given.key == NO_KEY and _is_late(review, entry)
    ):
        return "RLlib raises at the start"
    return "RLlib drops it without a word" if in_multi_agent else "RLlib stores it and never reads it"


def _is_late(review: Review, entry: Entry) -> bool:
    """Whether a key is one that `.evaluation()` will refuse.

    A dict's `evaluation_*` keys are passed to `.evaluation()`, which in late releases takes no unknown ones.
    """
    return entry.way == "dict" and "**" not in (review.algorithm.setters.get("evaluation") or {"**": ""})


def _stray(review: Review, given: Given) -> None:
    settings, algorithm, name = review.settings, review.algorithm, given.name
    config = settings.config
    custom = settings.custom
    outcome = _consequence(review, given)
    if name in _FOR_LOGGERS or (custom and f"self.{name}" in config.names_read):
        return
    if given.key == IGNORED and (plain(given.entry.node) is None or settings.is_saved):
        return
    if given.entry.way in ("attribute", "item") and name in algorithm.setters and name not in algorithm.defaults:
        _hidden_method(review, given)
    elif target := _successor(review, name):
        if not (custom and given.key == NO_KEY and given.entry.by_setter):
            _elsewhere(review, given, target, outcome)
    elif name == "num_cpus" and not custom:
        each = review.algorithm.spelling(settings.key("num_cpus_per_env_runner"), "dict")
        fix = f"Give it to ray.init for all of Ray, or use {each} for each sampling process."
        review.add("misplaced", given, f"`num_cpus` is not a setting of {review.who}; {outcome}.", fix)
    elif name in ("use_pytorch", "eager"):
        framework = "torch" if name == "use_pytorch" else "tf2"
        on = plain(given.entry.node) is True and not settings.find("framework")
        edits = review.edit.move(settings, {"framework": review.edit.new(framework)}, (given.entry,)) if on else None
        fix = f"Use {review.how_to_set('framework', review.code(framework))}."
        review.add("renamed", given, f"{review.ray} no longer has `{name}`; {outcome}.", fix, edits)
    elif (home := _home_in_model(review, name)) and not custom:
        message = f"`{name}` is read only inside `{home.split('.')[0]}`; here {outcome}{_stays(review, home)}."
        edits = review.edit.move(settings, {home: review.edit.piece(given.entry)}, (given.entry,))
        fix = f"Move it: {review.how_to_set(home)}."
        review.add("misplaced", given, message, fix, edits, _severity(review, given, home, outcome))
    elif (meant := _meant(review, given)) and not (custom and name in key_history()):
        _misspelt(review, given, meant, outcome)
    elif not custom and (name not in config.names_read or "raises" in outcome):
        _unknown(review, given, outcome)


def _successor(review: Review, name: str) -> str | None:
    """The key, or the key inside one, that this release has for the setting."""
    if name in MULTI_AGENT_KEYS or name == "policy_graphs":
        return "policies" if name == "policy_graphs" else name if name in review.settings.defaults else None
    if key := review.algorithm.key(name):
        return key
    if "model_config" in family(name):
        return "model"
    for path in family(name):
        outer, _, inner = path.partition(".")
        if outer == "model" and inner:
            return _home_in_model(review, inner)
        if inner and inner in (review.settings.section(outer).defaults | review.settings.section(outer).given):
            return path
    return None


def _home_in_model(review: Review, name: str) -> str | None:
    settings = review.settings
    outer, known = ("model", settings.model_defaults)
    if settings.reads_model_config:
        outer, known = "model_config", settings.module_defaults
    return next((f"{outer}.{key}" for key in (name, *model_family(name)) if key in known), None)


def _in_effect(review: Review, path: str) -> list[Any]:
    """The values that a key, or a key inside one, has without the entry that was meant to set it."""
    settings, (outer, _, inner) = review.settings, path.partition(".")
    if inner:
        defaults = {"model": settings.model_defaults, "model_config": settings.module_defaults}.get(outer)
        return settings.section(outer, defaults).values(inner)
    return settings.values(path) if not settings.find(path) else []


def _stays(review: Review, path: str) -> str:
    values = _in_effect(review, path)
    simple = len(values) == 1 and values[0] not in (None, {}) and not str(values[0]).startswith("<")
    name = path.partition(".")[2] or review.algorithm.spelling(review.settings.key(path), "dict")
    return f", so {name} stays {review.code(values[0])}" if simple else ""


def _severity(review: Review, given: Given, path: str, outcome: str) -> Severity:
    """A lost setting is only a warning if the value in effect is the same."""
    is_same = _in_effect(review, path) == [plain(given.entry.node)]
    return "warning" if is_same and "raises" not in outcome else "error"


def _with_effect(review: Review, outcome: str, path: str) -> str:
    return outcome if "raises" in outcome else outcome + _stays(review, path)


def _rewritten(review: Review, given: Given, path: str) -> tuple[str, Edits]:
    """How to make the entry set `path`."""
    settings, algorithm, entry = review.settings, review.algorithm, given.entry
    if path in settings.given:
        return f"Remove it: `{settings.given[path].name}` is set as well.", review.edit.remove(entry)
    inside = given.path.endswith(f"multiagent.{given.name}") and not entry.by_setter
    if inside and path in MULTI_AGENT_KEYS:
        return f"Write {path}.", review.edit.rename(entry, path)
    if path in MULTI_AGENT_KEYS and review.release.strict and not entry.by_setter:
        path = f"multiagent.{path}"
    elif "." not in path and not inside:
        if entry.by_setter:
            setter = algorithm.setter(path)
            name = setter[1] if setter and setter[0] == entry.way else None
        else:
            name = algorithm.spelling(path, "dict" if entry.way == "dict" else "attribute")
            name = "lambda_" if name == "lambda" and entry.place and entry.place.syntax == "keyword" else name
        if name:
            return f"Write {name}.", review.edit.rename(entry, name)
    edits = review.edit.move(settings, {path: review.edit.piece(entry)}, (entry,))
    return f"Move it{' to the top level' if inside else ''}: {review.how_to_set(path)}.", edits


def _elsewhere(review: Review, given: Given, target: str, outcome: str) -> None:
    name, entry = given.name, given.entry
    fix, edits = _rewritten(review, given, target)
    severity, outcome = _severity(review, given, target, outcome), _with_effect(review, outcome, target)
    setter = review.algorithm.setter(target)
    if given.path.endswith(f"multiagent.{name}") and target not in MULTI_AGENT_KEYS:
        rule, problem = "misplaced", f"`{name}` is not a multi-agent setting;"
    elif name == target and not entry.by_setter:
        rule, problem = "misplaced", f"`{name}` is read only inside `multiagent`; here"
    elif entry.by_setter and setter and setter[1] == name:
        rule, problem = "misplaced", f"`{name}` belongs to .{setter[0]}(), not to .{entry.way}();"
    else:
        rule, problem = "renamed", f"{review.ray} takes this setting under another name;"
    review.add(rule, given, f"{problem} {outcome}.", fix, edits, severity)


def _hidden_method(review: Review, given: Given) -> None:
    name, place = given.name, given.entry.place
    takes_value = bool(review.algorithm.positional.get(name)) and not isinstance(given.entry.node, ConfigTable)
    edits = None
    if takes_value and place and place.owner:
        edits = [Edit(*place.whole, f"{review.edit.source[place.owner]}.{name}({review.edit.source[place.value]})")]
    message = f"`{name}` is a method of the config; assigning to it hides the method and sets nothing"
    effect = _stays(review, name) if review.algorithm.key(name) else ""
    value = review.code(given.entry.node.value) if isinstance(given.entry.node, Scalar) else "..."
    review.add("misplaced", given, f"{message}{effect}.", f"Call `config.{name}({value})`.", edits)


def _meant(review: Review, given: Given) -> str | None:
    algorithm, name = review.algorithm, given.name
    if name in _ELSEWHERE and not review.settings.custom:
        return algorithm.key(_ELSEWHERE[name])
    if name in key_history() or family(name) or name in _TUNE_KEYS or name in REMOVED:
        return None
    names = {*review.settings.defaults, *key_history(), "multiagent", "model_config"}
    cutoff = 0.9 if review.settings.custom or name in review.settings.config.names_read else 0.78
    meant = closest(name, (known for known in names if known == "multiagent" or _successor(review, known)), cutoff)
    return meant and (_successor(review, meant) or meant)


def _misspelt(review: Review, given: Given, meant: str, outcome: str) -> None:
    fix, edits = _rewritten(review, given, meant)
    message = f"`{given.name}` is not a setting of {review.who}; {_with_effect(review, outcome, meant)}."
    review.add("unknown", given, message, fix, edits, _severity(review, given, meant, outcome))


def _unknown(review: Review, given: Given, outcome: str) -> None:
    name, release = given.name, review.release
    remove = review.edit.remove(given.entry)
    owners = [other for other in release.algorithm_names if release.algorithm(other).key(name)]
    if name in _TUNE_KEYS:
        message = f"`{name}` is an option of Tune, not of the algorithm; here {outcome}."
        review.add("misplaced", given, message, "Give it to Tune, beside the config instead of inside it.")
    elif owners and review.algorithm.name and name not in REMOVED:
        owners.sort(key=lambda owner: owner not in ("PPO", "DQN", "SAC", "IMPALA"))
        message = f"`{name}` is a setting of {', '.join(owners[:3])}, not of {review.who}; {outcome}."
        review.add("unknown", given, message, "Remove it.", remove)
    elif name in REMOVED or given.key in (RAISES, IGNORED) or name in key_history():
        first = key_history().get(name, ["0.8"])[0]
        is_newer = tuple(map(int, first.split("."))) > release.number
        is_chosen_by_script = review.algorithm.name is None and review.settings.config.is_chosen_elsewhere
        if is_newer and is_chosen_by_script and "raises" not in outcome:
            return  # before it moved into RLlib, its algorithm may have been a contributed one
        when = f"it is in Ray {first}" if is_newer else "it was removed"
        advice = REMOVED.get(name, "Remove it.")
        edits = remove if advice.startswith("Remove") else None
        review.add("removed", given, f"{review.ray} has no `{name}` ({when}); {outcome}.", advice, edits)
    else:
        fix = "Remove it, or put it in env_config if it is meant for the environment."
        review.add("unknown", given, f"`{name}` is not a setting of {review.who}; {outcome}.", fix, remove)


def _no_setter(review: Review, given: Given) -> None:
    method, algorithm, place = given.entry.way, review.algorithm, given.entry.place
    if not algorithm.setters:
        message, fix, edits = (
            f"{review.ray} has no config class for {review.who}.",
            "Give the settings as a dict.",
            None,
        )
    else:
        keys = [
            (stray, _successor(review, stray.name)) for stray in review.settings.strays if _call(stray) == _call(given)
        ]
        setters = [(stray, algorithm.setter(key or "")) for stray, key in keys if stray.entry.way == method]
        methods = sorted({setter[0] for _, setter in setters if setter})
        meant = closest(method, (name for name, arguments in algorithm.setters.items() if arguments), 0.75)
        message = f"{review.ray} has no working .{method}(); the call raises."
        fix, edits = f"Use {' and '.join(f'.{name}()' for name in methods or [meant or 'training'])}.", None
        if len(methods) == 1 and place and place.call and all(setter for _, setter in setters):
            start = review.edit.source.text.index(method, place.call.start)
            renames = (review.edit.rename(s.entry, to[1]) for s, to in setters if to and to[1] != s.name)
            edits = combined([Edit(start, start + len(method), methods[0])], *renames)
            fix = f"Write .{methods[0]}({', '.join(f'{setter[1]}=...' for _, setter in setters if setter)})."
    if place and place.call:
        key = Span(place.call.start + 1, place.call.start + 1 + len(method))
        place = EntryPlace(place.syntax, place.call, key, place.value)
    review.add("renamed", Given(Entry(method, given.entry.node, place), method, method, NO_SETTER), message, fix, edits)


def _outside_config(review: Review) -> None:
    experiment = review.settings.config.experiment
    for entry in experiment.live() if experiment else ():
        name = entry.key
        if name not in ("env", "callbacks") and (review.algorithm.key(name) or name == "multiagent"):
            piece = review.edit.piece(entry)
            edits = review.edit.into(review.settings.table, {name: piece}) if piece else None
            message = f"`{name}` stands beside `config`, where Tune does not know it and raises at the start."
            edits = combined(edits, review.edit.remove(entry))
            review.add("misplaced", Given(entry, name, name, NO_KEY), message, "Move it into `config`.", edits)


def _missing_algorithm(review: Review) -> None:
    config = review.settings.config
    # Before 2.20 a table lacks an algorithm that needs an optional library, so only later absences are certain.
    if config.algorithm and review.algorithm.name is None and review.release.number >= (2, 20):
        message = f"{review.ray} has no {config.algorithm}, so RLlib raises before anything starts."
        given = Given(Entry("run", Scalar(config.algorithm, span=config.span)), "run", "run", NO_KEY)
        review.add("removed", given, message, "Use another algorithm, or check against the release that you run.")
