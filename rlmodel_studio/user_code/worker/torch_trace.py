"""Records one step as a list of ATen operators. The TorchScript tracer is the one that torch 1.5 to 2.x all have."""

from __future__ import annotations

import contextlib
import inspect
import linecache
import os
import re
from typing import Any, Callable, Iterator

import numpy as np
import torch

_READERS = ("__bool__", "__int__", "__float__", "__index__", "item", "tolist", "numpy")
_READ_FOR_THE_USER = ("__array__", "unbatch_all")  # the latter cuts Repeated values to their lengths
_DTYPES = {"Bool": "bool", "Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32", "Long": "int64"}
_LIBRARIES = re.compile(r"[/\\](torch|ray|numpy|tree)[/\\]")
_ONLY_CHECKS = re.compile(r"\s*(assert\b|print\(|(if .*:\s*)(raise\b|print\(|logger\.|logging\.|warnings\.))")


def trace(model: Any, step: Callable[[list[Any]], dict[str, Any]], inputs: list[Any]) -> dict[str, Any]:
    names: list[str] = []
    reads: list[str] = []

    class Step(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *given: Any) -> tuple[Any, ...]:
            with _noting_reads(given, reads):
                outputs = step([value.clone() for value in given])
            names.extend(outputs)
            return tuple(torch.as_tensor(value) for value in outputs.values())

    if hasattr(torch.backends, "mha"):  # its fused kernels are single, opaque operators
        torch.backends.mha.set_fastpath_enabled(False)
    whole, modules = Step(), dict(model.named_modules())
    del modules[""]
    with contextlib.ExitStack() as scopes:
        for name, module in modules.items():
            _open_scope_in(module, name, scopes)
        graph, _ = torch.jit._get_trace_graph(whole, tuple(torch.from_numpy(value) for value in inputs))
    weights = [name[len("model.") :] for name in torch.jit._unique_state_dict(whole, keep_vars=True)]
    sources = [value.unique() for value in graph.inputs()]
    return {
        "inputs": sources[: len(inputs)],
        "weights": dict(zip(weights, sources[len(inputs) :])),
        "nodes": [_node(node) for node in graph.nodes()],
        "outputs": dict(zip(names, _results(graph))),
        "layers": {name: type(module).__name__ for name, module in modules.items()},
        "reads": reads,
    }


def _open_scope_in(module: Any, name: str, undoing: contextlib.ExitStack) -> None:
    """Makes a module name its operators while it runs.

    Not with hooks, which a call of `forward` itself, or of a ModelV2, goes around.
    """
    if isinstance(module, torch.jit.ScriptModule):
        return
    forward = module.forward

    def scoped(*args: Any, **kwargs: Any) -> Any:
        state = torch._C._get_tracing_state()
        state.push_scope(name)
        try:
            return forward(*args, **kwargs)
        finally:
            state.pop_scope()

    module.forward = scoped
    undoing.callback(setattr, module, "forward", forward)


def _results(graph: Any) -> list[int]:
    values = list(graph.outputs())
    is_packed = values[0].node().kind() == "prim::TupleConstruct"
    return [value.unique() for value in (values[0].node().inputs() if is_packed else values)]


def _node(node: Any) -> dict[str, Any]:
    data = {
        "op": node.pyname() if node.kind() == "prim::PythonOp" else node.kind(),
        "scope": node.scopeName().rpartition("/")[2],
        "inputs": [value.unique() for value in node.inputs()],
        "outputs": [value.unique() for value in node.outputs()],
        "types": [_type(value.type()) for value in node.outputs()],
    }
    if node.kind().startswith("aten::"):
        data["schema"] = node.schema() if hasattr(node, "schema") else ""
    if node.kind() == "prim::Constant":
        value = node.output().toIValue()
        value = value.detach().numpy() if torch.is_tensor(value) else value
        data["value"] = value if isinstance(value, (bool, int, float, str, list, np.ndarray)) else None
    return data


def _type(kind: Any) -> tuple[list[int], str] | None:
    if kind.kind() != "TensorType" or kind.scalarType() is None:
        return None
    return kind.sizes(), _DTYPES.get(kind.scalarType(), "complex64" if "Complex" in kind.scalarType() else "float32")


@contextlib.contextmanager
def _noting_reads(inputs: tuple[Any, ...], reads: list[str]) -> Iterator[None]:
    """Notes where Python reads a value that depends on the inputs. A trace holds only the course that it took then."""
    sources = {torch._C._get_value_trace(value).unique() for value in inputs}

    def noting(read: Any) -> Any:
        def noted(tensor: Any, *args: Any, **kwargs: Any) -> Any:
            caller = inspect.stack(0)[1]
            if not _LIBRARIES.search(caller.filename) or caller.function in _READ_FOR_THE_USER:
                caller = next(f for f in inspect.stack(0)[1:] if not _LIBRARIES.search(f.filename))
                lines = "".join(linecache.getline(caller.filename, caller.lineno + ahead) for ahead in (0, 1))
                if not _ONLY_CHECKS.match(lines) and _depends(torch._C._get_value_trace(tensor), sources):
                    reads.append(f"line {caller.lineno} of {os.path.basename(caller.filename)}")
            return read(tensor, *args, **kwargs)

        return noted

    originals = {name: getattr(torch.Tensor, name) for name in _READERS}
    for name, read in originals.items():
        setattr(torch.Tensor, name, noting(read))
    try:
        yield
    finally:
        for name, read in originals.items():
            setattr(torch.Tensor, name, read)


def _depends(value: Any, sources: set[int]) -> bool:
    pending, seen = [value], set()
    while pending:
        value = pending.pop()
        if value.unique() not in seen and value.node().kind() not in ("aten::size", "aten::numel"):
            seen.add(value.unique())
            pending.extend(value.node().inputs())
    return bool(seen & sources)
