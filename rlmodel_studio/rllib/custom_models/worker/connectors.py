"""Traces the user's connectors, or their preprocessor, and gives what the real ones do to real arrays."""

from __future__ import annotations

import gc
import importlib
import inspect
import os
import traceback
from typing import Any

import numpy as np

from ....user_code.worker.messages import Refusal
from . import purity
from .building import spaces
from .callers import is_users_file
from .connector_building import is_same
from .feeds import flatten, nest
from .one_step import ACTIONS
from .recorded import lifted, made
from .stages import Stage, Values, examples_of, ordered, plain
from .stand_ins import standing_in
from .tape import Tape, Untraceable
from .user_file import UserModule

_EXAMPLES_IN_REVERSE = 8
# The user's code calls these to flatten and to encode.
_HELPER_MODULES = ("ray.rllib.utils.numpy", "ray.rllib.utils.spaces.space_utils", spaces.__name__ + ".utils")


def trace_pipeline(pipeline: dict[str, Any], user: UserModule) -> list[dict[str, Any]]:
    """A result for each connector, as far as the first that has a `fault`. That of one of RLlib's is empty."""
    results: list[dict[str, Any]] = []
    try:
        stage, examples = None, examples_of(pipeline)
        for _ in pipeline["connectors"]:
            stage = Stage(pipeline, user, stage)
            result, examples = _follow(stage, examples) if stage.is_own else ({}, list(map(stage.run, examples)))
            results.append(result)
    except (Untraceable, Refusal) as reason:
        results.append({"fault": reason.args[0], "is_absent": isinstance(reason, Refusal)})
    except Exception as error:
        results.append({"fault": f"it raises {_described(error)}", "raises": True})
    return results


def _described(error: Exception) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
    where = f", in line {frames[-1].lineno} of {os.path.basename(frames[-1].filename)}" if frames else ""
    said = str(error).strip().partition("\n")[0][:160]
    return f"{type(error).__name__} ({said}){where}"


def _follow(stage: Stage, examples: list[Values]) -> tuple[dict[str, Any], list[Values]]:
    """The trace of the user's connector with what it has to be held to, and the connector's outputs."""
    agent, at_start = stage.agent, purity.snapshot(stage.real)
    outputs = [stage.run(examples[0])]
    settled = purity.snapshot(stage.real)  # a first call may fill a cache
    outputs += map(stage.run, examples[1:])
    _require_unchanged(dict(settled, **{purity.RANDOM: at_start[purity.RANDOM]}), purity.snapshot(stage.real))
    graph = _trace(stage, examples[0], agent, seed=1)
    if not is_same(graph, _trace(stage, examples[1], agent, seed=2)):
        raise Untraceable("it does something else each time that it is made or called, as with random numbers")
    if any(node["op"] == "other agent" for node in graph["nodes"]):
        raise Untraceable("it reads what other agents observe or do")
    others = (other for other in stage.pipeline["candidates"] if other != agent)
    reversed_outputs = [stage.run(values, is_reversed=True)[agent] for values in examples[:_EXAMPLES_IN_REVERSE]]
    return {
        "graph": graph,
        "space": _output_space(outputs[0][agent], None if stage.kind == ACTIONS else stage.declared),
        "inputs": _columns([values[agent] for values in examples]),
        "outputs": _columns([values[agent] for values in outputs]),
        "unsaved": stage.unsaved,
        "written_to": stage.written_to,
        "differs_by_agent": any(not _traces_alike(stage, examples[0], other, graph) for other in others),
        "differs_by_order": not is_same(reversed_outputs, [x[agent] for x in outputs[:_EXAMPLES_IN_REVERSE]]),
    }, outputs


def _traces_alike(stage: Stage, values: Values, agent: Any, graph: dict[str, Any]) -> bool:
    try:
        return is_same(graph, _trace(stage, values, agent, seed=1))
    except Untraceable:
        return False


def _require_unchanged(before: dict[str, Any], after: dict[str, Any]) -> None:
    changed = [name for name in after if after[name] != before.get(name)]
    if any(name == purity.RANDOM or _generators(after[name]) != _generators(before.get(name)) for name in changed):
        raise Untraceable("it draws random numbers")
    if changed:
        raise Untraceable(f"it keeps state, in {changed[0]}")


def _generators(mark: Any) -> list[Any]:
    if not isinstance(mark, (list, tuple)):
        return []
    return [mark] if mark[:1] == (purity.RANDOM,) else [found for part in mark for found in _generators(part)]


def _columns(values: list[Any]) -> list[Any]:
    return [np.stack(column) for column in zip(*map(flatten, values))]


def _trace(stage: Stage, values: Values, agent: Any, seed: int) -> dict[str, Any]:
    """The graph of one call of a new connector."""
    purity.reseed(seed)
    gc.freeze()  # a collection of all that RLlib has loaded would take most of the time
    tape, connector = Tape(), stage.build()
    with standing_in(tape, _namespaces(connector, stage.user), vars(connector)), np.errstate(all="ignore"):
        try:
            outputs = _recorded_call(stage, connector, tape, values, agent)
        except Exception as error:
            raise Untraceable(f"tracing it raises {_described(error)}") from None
    if _is_anything_kept(tape):
        gc.collect()  # the episode may have lain in a cycle
    if _is_anything_kept(tape):
        raise Untraceable("it keeps state: a value of one step is still held after the call")
    return tape.graph(outputs)


def _is_anything_kept(tape: Tape) -> bool:
    return any(array is not None and not array.is_fixed for array in (reference() for reference in tape.arrays))


def _recorded_call(stage: Stage, connector: Any, tape: Tape, values: Values, agent: Any) -> list[int]:
    """The node of each leaf of the agent's output."""
    given = {}
    for each, value in values.items():
        leaves = [made(tape, "input" if each == agent else "other agent", [], leaf) for leaf in flatten(value)]
        given[each] = ordered(nest(value, iter(leaves)), stage.pipeline["key_order"], False)
    result = plain(stage.call(connector, given)[agent], lambda leaf: lifted(tape, leaf))
    return [leaf.node() for leaf in flatten(result)]


def _namespaces(connector: Any, user: UserModule) -> list[dict[str, Any]]:
    """The globals of each module in which the user's code may compute."""
    kinds = [kind for kind in user.names.values() if type(kind) is type or inspect.isabstract(kind)]
    functions = [x for x in user.names.values() if inspect.isfunction(x)]
    functions += [x for kind in kinds for x in purity.users_functions(kind)]
    functions = [
        x for x in functions if is_users_file(x.__code__.co_filename) and "-packages" not in x.__code__.co_filename
    ]
    found = [x.__globals__ for x in [*functions, *purity.users_functions(type(connector))]]
    found += [vars(importlib.import_module(name)) for name in _HELPER_MODULES]
    return list({id(names): names for names in found}.values())


def _output_space(value: Any, declared: Any) -> dict[str, Any]:
    """The output's structure and dtypes as they are, and from the declared space what counts as discrete."""
    parts = getattr(declared, "spaces", None)
    if isinstance(value, dict):
        declared = parts if isinstance(parts, dict) else {}
        return {"keys": [(key, _output_space(value[key], declared.get(key))) for key in sorted(value)]}
    if isinstance(value, tuple):
        declared = parts if isinstance(parts, (list, tuple)) and len(parts) == len(value) else [None] * len(value)
        return {"items": list(map(_output_space, value, declared))}
    leaf = {"shape": list(value.shape), "dtype": value.dtype.name}
    if isinstance(declared, (spaces.Discrete, spaces.MultiDiscrete)):
        sizes = declared.n if isinstance(declared, spaces.Discrete) else declared.nvec
        leaf.update(sizes=np.array(sizes), start=np.array(getattr(declared, "start", 0)))
    return leaf
