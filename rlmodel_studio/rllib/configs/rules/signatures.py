"""Functions and classes that RLlib will call in a way that they do not take."""

import ast
from dataclasses import replace
from typing import NamedTuple

from rlmodel_studio.rllib.configs.nodes import Code, ConfigValue, Entry, Items, Scalar, options
from rlmodel_studio.rllib.configs.rules.review import Review
from rlmodel_studio.rllib.configs.script.environments import Environment
from rlmodel_studio.rllib.configs.script.values import Class, Function, Instance, Made
from rlmodel_studio.rllib.configs.settings import Given

_EPISODE_HOOKS = ("on_episode_start", "on_episode_step", "on_episode_end")
_HOOKS = (*_EPISODE_HOOKS, "on_sample_end", "on_train_result", "on_postprocess_trajectory")
_HARMLESS_DECORATORS = {"override", "staticmethod"}


class Call(NamedTuple):
    """How RLlib calls something."""

    positional: int = 0
    keywords: tuple[str, ...] = ()
    perhaps: tuple[str, ...] = ()  # keywords that only some releases, or some of the callers, give


def check_signatures(review: Review) -> None:
    if not review.settings.parent and review.algorithm.name and not review.settings.custom:
        _environment(review)
        _mapping(review)
        _connectors(review)
        _callbacks(review)


def mismatch(function: Function, call: Call, is_method: bool = False) -> str | None:
    """Why the call would raise a TypeError, if it would."""
    if set(function.decorators) - _HARMLESS_DECORATORS:
        return None
    declared = function.definition.args
    ordered = [parameter.arg for parameter in declared.posonlyargs + declared.args]
    required = ordered[: len(ordered) - len(declared.defaults)]
    pairs = zip(declared.kwonlyargs, declared.kw_defaults, strict=True)
    required += [parameter.arg for parameter, default in pairs if default is None]
    filled = call.positional + bool(function.bound or (is_method and "staticmethod" not in function.decorators))
    if filled > len(ordered) and not declared.vararg:
        return "takes too few arguments"
    named = [*ordered[filled:], *(parameter.arg for parameter in declared.kwonlyargs)]
    if extra := [name for name in call.keywords if name not in named and not declared.kwarg]:
        return f"does not take `{extra[0]}`"
    missing = [name for name in required if name in named and name not in (*call.keywords, *call.perhaps)]
    return f"needs `{missing[0]}`, which it is not given" if missing else None


def _given(review: Review, name: str) -> list[tuple[Given, ConfigValue]]:
    given = review.settings.find(name)
    return [(given, node) for node in options(given.entry.node)] if given else []


def _at(given: Given, function: Function) -> Given:
    """The setting, placed at the definition of a function that is written elsewhere."""
    if isinstance(function.definition, ast.Lambda) or not function.name_span:
        return given
    return replace(given, entry=Entry(given.name, Scalar(None, span=function.name_span)))


def _environment(review: Review) -> None:
    for given, node in _given(review, "env"):
        if isinstance(node, Environment | Made) or (isinstance(node, Function) and not node.decorators):
            what = "a function" if isinstance(node, Function) else "an environment that is already made"
            fix = "Give its id or its class, or register a function under a name with tune.register_env."
            review.add(
                "type", given, f"`env` is {what}, and RLlib raises at the start on all but a name or a class.", fix
            )
        maker = review.settings.config.environment.maker or node
        start = maker.find("__init__") if isinstance(maker, Class) else maker if maker is not node else None
        if isinstance(start, Function) and (fault := mismatch(start, Call(1), isinstance(maker, Class))):
            what = f"{maker.name}.__init__" if isinstance(maker, Class) else "the registered function"
            message = f"RLlib makes the environment with one argument, env_config, and {what} {fault}; RLlib raises."
            review.add("signature", _at(given, start), message, "Let it take one argument, such as `config`.")


def _mapping_calls(review: Review) -> list[Call]:
    """The ways in which a release may call policy_mapping_fn. It has to take one of them."""
    number, settings = review.release.number, review.settings
    alone, with_worker = Call(1), Call(2, ("worker",))
    if settings.flags[1] is not False:
        return [Call(2)] if settings.flags[1] is True else [Call(2), with_worker]
    if number < (1, 10):
        return [alone] if number < (1, 5) else [Call(2), alone]
    has_fallback = number < (2, 3) or settings.value("enable_connectors") is False
    return [with_worker, *([alone] if has_fallback else [])]


def _mapping(review: Review) -> None:
    calls = _mapping_calls(review)
    for given, node in _given(review, "policy_mapping_fn"):
        if (
            isinstance(node, Scalar)
            and isinstance(node.value, str)
            and "." not in node.value
            and not review.settings.is_saved
        ):
            message = "policy_mapping_fn is a text, not a function; RLlib raises when it maps the first agent."
            review.add("type", given, message, f"Write `lambda agent_id, *args, **kwargs: {node.value!r}`.")
        elif isinstance(node, Function) and all(faults := [mismatch(node, call) for call in calls]):
            written = ", ".join(
                ["agent_id", "episode"][: calls[0].positional] + [f"{k}=..." for k in calls[0].keywords]
            )
            message = f"{review.ray} calls policy_mapping_fn({written}), and this one {faults[0]}; RLlib raises."
            review.add("signature", given, message, "Give it the parameters `agent_id, *args, **kwargs`.")


def _connectors(review: Review) -> None:
    is_late = review.release.number >= (2, 48)
    calls = {
        "env_to_module_connector": [Call(3), Call(1)]
        if is_late
        else [Call(1), Call(3)][: 1 + (review.release.number > (2, 44))],
        "module_to_env_connector": [Call(2), Call(1)],
        "learner_connector": [Call(2)],
    }
    for name, ways in calls.items() if review.settings.flags[1] is True else ():
        for given, node in _given(review, name):
            if isinstance(node, Made | Items) or (isinstance(node, Instance) and _is_connector(node.of)):
                message = f"`{name}` must be a function that makes the connectors; on these, RLlib raises a TypeError."
                place, edits = given.entry.place, None
                if place and review.edit.language == "python" and node is given.entry.node:
                    edits = review.edit.prefix(given.entry, "lambda *args, **kwargs: ")
                review.add("type", given, message, "Put `lambda *args, **kwargs:` before it.", edits)
            elif isinstance(node, Function) and all(faults := [mismatch(node, call) for call in ways]):
                count = ways[0].positional
                message = f"{review.ray} calls `{name}` with {count} argument{'s' * (count > 1)}, and it {faults[0]}"
                review.add("signature", given, f"{message}; RLlib raises.", "Give it the parameters `*args, **kwargs`.")


def _is_connector(kind: Class) -> bool:
    return any(type(base) is Code and ".connectors." in base.name for base in kind.ancestors())


def _hook_call(review: Review, hook: str) -> Call | None:
    number, runner = review.release.number, review.settings.flags[1]
    logger = ("metrics_logger",)
    if hook == "on_train_result":
        owners = ("trainer",) * (number <= (2, 0)) + ("algorithm",) * (number >= (2, 0))
        return Call(0, (*owners, "result", *logger * (number >= (2, 40))), logger * (number >= (2, 20)))
    if runner is True and hook in _EPISODE_HOOKS:
        later = (*logger, "env", "rl_module")
        return Call(
            0, ("episode", "env_runner", "env_index", *later * (number >= (2, 40))), (*later, "prev_episode_chunks")
        )
    if runner is True:
        return Call(0, ("env_runner", "samples"), logger) if hook == "on_sample_end" else None
    if runner is not False:
        return None
    if hook in _EPISODE_HOOKS:
        policies = ("policies",) * (hook != "on_episode_step" or number >= (1, 10))
        return Call(
            0, ("worker", "base_env", *policies, "episode", *("env_index",) * (number >= (1, 0))), ("env_index",)
        )
    batches = ("episode", "agent_id", "policy_id", "policies", "postprocessed_batch", "original_batches")
    return Call(0, ("worker", *(("samples",) if hook == "on_sample_end" else batches)))


def _callbacks(review: Review) -> None:
    found: list[tuple[Given, str, ConfigValue | None, bool]] = []
    for given, node in _given(review, "callbacks"):
        for kind in node.items if isinstance(node, Items) else [node]:
            found += [(given, hook, kind.find(hook), True) for hook in _HOOKS] if isinstance(kind, Class) else []
    for hook in _HOOKS:
        for given, node in _given(review, f"callbacks_{hook}"):
            if review.settings.flags[1] is False and getattr(node, "value", True) is not None:
                message = f"The old API stack takes no function as `{hook}`; RLlib raises at the start."
                review.add("stack", given, message, "Make it a method of a callbacks class.")
            found.append((given, hook, node, False))
    for given, hook, function, is_method in found:
        call = _hook_call(review, hook)
        if call and isinstance(function, Function) and (fault := mismatch(function, call, is_method)):
            message = f"{review.ray} calls {hook} with {', '.join(call.keywords)}, and this one {fault}; RLlib raises."
            fix = "Name only parameters from that list, and end them with `**kwargs`."
            review.add("signature", _at(given, function), message, fix)
