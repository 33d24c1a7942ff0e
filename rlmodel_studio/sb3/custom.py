"""Traces the user's feature extractor, and holds the trace to the extractor's own outputs."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rlmodel_studio.errors import VerificationError
from rlmodel_studio.exports.episodes import draw
from rlmodel_studio.exports.verification import Mismatch, compare, floor_for
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.records import Record
from rlmodel_studio.lowering.lower import lower
from rlmodel_studio.lowering.values import NotLowered, roles_of
from rlmodel_studio.network.graph import FLOAT, FOREIGN, Fragment
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.network.tracing import Tracer
from rlmodel_studio.policy.refusals import Unsupported
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.progress import Progress
from rlmodel_studio.sb3.model import TITLE, Sb3Policy
from rlmodel_studio.sb3.networks import CRITICS_EXTRACTOR, EXTRACTORS, AgentSpec
from rlmodel_studio.sb3.preprocessing import is_image
from rlmodel_studio.sb3.towers import Extraction, Part
from rlmodel_studio.spaces.model import Box, Dict, Discrete, MultiDiscrete, Space
from rlmodel_studio.spaces.structure import NamedLeaf
from rlmodel_studio.user_code.process import Worker, run_worker

_WORKER = Worker("sb3.worker.serve", TITLE, builds_pythons=False)
_TEST_INPUTS = 8
_MOST_VALUES, _DEEPEST = 10_000, 8  # in the extractor's arguments


class Traced(NamedTuple):
    """An agent's blueprint with the user's extractors in it."""

    spec: AgentSpec
    roles: dict[str, str]  # of their parameters, by stored name
    notes: list[str]


def with_traced_extractors(
    spec: AgentSpec, stored: Sb3Policy, saved: Space, path: str, code: UserCode, progress: Progress
) -> Traced:
    random, parts = np.random.default_rng(0), spec.extraction.parts
    inputs = [[_test_input(part, spec.extraction, random) for part in parts] for _ in range(_TEST_INPUTS)]
    places = [EXTRACTORS[spec.family], *(() if spec.shares_extractor else (CRITICS_EXTRACTOR,))]
    request = {
        "framework": "torch",
        "name": stored.own_extractor,
        "arguments": _as_data(stored.options.get("features_extractor_kwargs") or {}, [_MOST_VALUES]),
        "space": _described(saved),
        "keys": [part.key for part in parts] if isinstance(saved, Dict) else None,
        "inputs": inputs,
        "places": places,
        "tensors": {name: x for name, x in stored.tensors.items() if name.startswith(tuple(places))},
    }
    answer = run_worker(_WORKER, code, request, path, progress)
    roles = roles_of([name for each in answer["extractors"].values() for name in each["parameters"]])
    weights = {role: stored.tensors[name].astype(FLOAT) for name, role in roles.items()}
    fragments = {}
    for place, extractor in answer["extractors"].items():
        fragments[place] = _lowered(extractor["graph"], inputs[0], request["tensors"], roles)
        try:
            _hold(fragments[place], weights, inputs, np.concatenate(extractor["features"]))
        except Mismatch as error:
            cause = f"verification failed against your own {stored.own_extractor}: {error}"
            raise VerificationError(path, cause, "See the limits in docs/custom-models.md.") from None
    note = f"The feature extractor is traced from {code.name}, and gave its outputs on {_TEST_INPUTS} test inputs."
    return Traced(replace(spec, extraction=replace(spec.extraction, traced=fragments)), roles, [note, *answer["notes"]])


def _test_input(part: Part, extraction: Extraction, random: np.random.Generator) -> Array:
    """A batch of one, as `preprocess_obs` gives it to an extractor."""
    leaf = part.leaf
    if isinstance(leaf, Discrete | MultiDiscrete):
        sizes = (leaf.n,) if isinstance(leaf, Discrete) else leaf.sizes
        return np.concatenate([np.arange(size) == random.integers(size) for size in sizes])[None].astype(FLOAT)
    drawn = draw(NamedLeaf("obs", (), leaf), None, random).astype(FLOAT)
    return drawn / 255 if extraction.scales_images and is_image(leaf) else drawn


def _described(space: Any) -> dict[str, Any]:
    if isinstance(space, Dict):
        return {"kind": "Dict", "parts": [(key, _described(part)) for key, part in space.parts.items()]}
    if isinstance(space, Box):
        return {"kind": "Box", "low": space.low, "high": space.high}
    if isinstance(space, MultiDiscrete):
        return {"kind": "MultiDiscrete", "size": np.reshape(space.sizes, space.shape)}
    if isinstance(space, Discrete):
        return {"kind": "Discrete", "size": space.n}
    return {"kind": "MultiBinary", "size": space.shape[0] if len(space.shape) == 1 else space.shape}


def _as_data(value: Any, budget: list[int], depth: int = 0) -> Any:
    """An argument as JSON and arrays, with a name for each class or function. `budget` counts the values down."""
    budget[0] -= 1
    if budget[0] < 0 or depth > _DEEPEST:
        raise Unsupported(f"its features_extractor_kwargs have more than {_MOST_VALUES:,} values or {_DEEPEST} levels")
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bool | int | float | str | np.ndarray | None):
        return value
    if isinstance(value, dict) and all(isinstance(key, str) and not key.startswith("$") for key in value):
        return {key: _as_data(item, budget, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_as_data(item, budget, depth + 1) for item in value]
        return {"$tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, Record) and value.args is None:
        return {"$name": value.name}
    kind = value.short_name if isinstance(value, Record) else type(value).__name__
    raise Unsupported(f"its features_extractor_kwargs hold a {kind}, which is not data")


def _lowered(graph: dict[str, Any], leaves: list[Array], tensors: Any, roles: dict[str, str]) -> Fragment:
    if graph["reads"]:
        cause = f"Python reads a value that depends on the observation, in {graph['reads'][0]}"
        raise Unsupported(f"{cause}, and a trace cannot follow that")
    try:
        fragment = lower(graph, [{"shape": x.shape, "dtype": "float32"} for x in leaves], tensors, roles, False)
    except NotLowered as error:
        raise Unsupported(f"its feature extractor's operator {error} cannot be carried over") from None
    if foreign := next((node for node in fragment.nodes if node.op == FOREIGN), None):
        raise Unsupported(f"its feature extractor's operator {foreign.settings['name']} cannot be carried over")
    return fragment


def _hold(fragment: Fragment, weights: dict[str, Array], inputs: list[list[Array]], due: Array) -> None:
    """Raises Mismatch unless the fragment gives these features."""
    tracer, batches = Tracer(), {f"obs_{at}": np.concatenate(rows) for at, rows in enumerate(zip(*inputs, strict=True))}
    given = [tracer.input(name, batch.shape[1:], FLOAT, "") for name, batch in batches.items()]
    network = tracer.finish({"features": (tracer.graft(fragment, dict(enumerate(given)))["features"].flatten(), "")})
    due = due.reshape(len(inputs), -1)
    compare("features", NumpyRun(network, weights)(batches)["features"], due, floor_for(due), np.arange(len(due)))
