"""Stores the kernels of a LiteRT file in float16 or int8, wherever their values are exactly such numbers.

The converter transposes kernels and folds factors into them, so the small numbers are found again from the file itself.
"""

import copy
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from rlmodel_studio.files.arrays import Array

_OPS, _TYPES = schema.BuiltinOperator, schema.TensorType
_OUTPUT_AXES = {_OPS.FULLY_CONNECTED: 0, _OPS.CONV_2D: 0, _OPS.DEPTHWISE_CONV_2D: 3}  # of each operator's kernel
_TYPE_OF = {"float32": _TYPES.FLOAT32, "float16": _TYPES.FLOAT16, "int8": _TYPES.INT8}
_DEQUANTIZE_VERSIONS = {"int8": 2, "float16": 3}
_NEARLY_WHOLE = 1e-4  # float32's rounding of a number up to 127, a few times over
_LEAST_SAVING = 256  # bytes; the operators that widen a kernel take about as many


def shrink_file(file: Path, precision: str) -> None:
    model = flatbuffer_utils.convert_bytearray_to_object(file.read_bytes())
    graph = _Graph(model, precision)
    graph.shrink()
    file.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))


class _Graph:
    """The model's first graph, which is the step, as it is being changed."""

    def __init__(self, model: Any, precision: str) -> None:
        self._model, self._graph, self._precision = model, model.subgraphs[0], precision
        self._widened: dict[int, tuple[int, Array | None]] = {}  # each kernel's new tensor and scale, by its old one
        self._operators: list[Any] = []

    def shrink(self) -> None:
        for operator in self._graph.operators:
            code = self._model.operatorCodes[operator.opcodeIndex]
            axis = _OUTPUT_AXES.get(max(code.builtinCode, code.deprecatedBuiltinCode))
            if axis is None or not self._shrink_product(operator, axis):
                self._operators.append(operator)
        self._graph.operators = self._operators
        self._empty_unused_buffers()

    def _shrink_product(self, operator: Any, axis: int) -> bool:
        """Adds the operator with its kernel widened before it and its scale applied after it, if that can be done."""
        x, kernel, *rest = map(int, operator.inputs)
        has_bias = bool(rest) and rest[0] >= 0
        bias = self._constant(rest[0]) if has_bias else np.zeros(1, np.float32)
        if bias is None or not (kernel in self._widened or self._widen(kernel, axis)):
            return False
        wide, scale = self._widened[kernel]
        if scale is None:
            operator.inputs = [x, wide, *rest]
            self._operators.append(operator)
            return True
        # A scale for each output in the kernel's own quantization would take 12 bytes, and not 4.
        with np.errstate(over="ignore"):
            unscaled_bias = bias / scale
        if not np.isfinite(unscaled_bias).all():
            return False
        operator.inputs = [x, wide, *([self._add_constant(unscaled_bias)] if has_bias else rest)]
        [result], options = operator.outputs, schema.MulOptionsT()
        operator.outputs = [self._add_like(result)]
        options.fusedActivationFunction = operator.builtinOptions.fusedActivationFunction
        operator.builtinOptions.fusedActivationFunction = schema.ActivationFunctionType.NONE
        self._operators.append(operator)
        scaling = self._add_operator(_OPS.MUL, 1, [*operator.outputs, self._add_constant(scale)], result)
        scaling.builtinOptionsType, scaling.builtinOptions = schema.BuiltinOptions.MulOptions, options
        return True

    def _widen(self, kernel: int, axis: int) -> bool:
        """Stores the kernel small, and adds the operator that widens it. False if it is not worth it or not exact."""
        values = self._constant(kernel)
        if values is None or values.nbytes // 2 < _LEAST_SAVING:
            return False
        found = _as_int8(values, axis) if self._precision == "int8" else _as_float16(values)
        if found is None:
            return False
        numbers, scale = found
        small, wide = self._add_constant(numbers), self._add_like(kernel)
        if scale is not None:
            quantization = self._graph.tensors[small].quantization = schema.QuantizationParametersT()
            quantization.scale, quantization.zeroPoint = [1.0], [0]
        self._add_operator(_OPS.DEQUANTIZE, _DEQUANTIZE_VERSIONS[self._precision], [small], wide)
        self._widened[kernel] = wide, scale
        return True

    def _constant(self, index: int) -> Array | None:
        tensor = self._graph.tensors[index]
        data = self._model.buffers[tensor.buffer].data
        if data is None or not len(data) or tensor.type != _TYPES.FLOAT32:
            return None
        return np.frombuffer(bytes(data), np.float32).reshape(tensor.shape)

    def _add_constant(self, array: Array) -> int:
        buffer, tensor = schema.BufferT(), schema.TensorT()
        buffer.data = np.frombuffer(array.tobytes(), np.uint8)
        tensor.shape, tensor.type, tensor.buffer = array.shape, _TYPE_OF[array.dtype.name], len(self._model.buffers)
        self._model.buffers.append(buffer)
        return self._add(tensor)

    def _add_like(self, index: int) -> int:
        """A computed tensor of the same shape and type."""
        tensor = copy.copy(self._graph.tensors[index])
        tensor.buffer = 0  # the empty one
        return self._add(tensor)

    def _add(self, tensor: Any) -> int:
        tensor.name = f"t{len(self._graph.tensors)}"
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def _add_operator(self, kind: int, version: int, inputs: list[int], output: int) -> Any:
        codes = self._model.operatorCodes
        known = [(code.builtinCode, code.version) for code in codes]
        if (kind, version) not in known:
            codes.append(code := schema.OperatorCodeT())
            code.builtinCode, code.deprecatedBuiltinCode, code.version = kind, kind, version
            known.append((kind, version))
        operator = schema.OperatorT()
        operator.opcodeIndex, operator.inputs, operator.outputs = known.index((kind, version)), inputs, [output]
        self._operators.append(operator)
        return operator

    def _empty_unused_buffers(self) -> None:
        """Takes the data from the tensors that nothing reads any more. They stay, so that no index changes."""
        read = {int(index) for operator in self._operators for index in operator.inputs} | set(self._graph.outputs)
        freed = set()
        for index, tensor in enumerate(self._graph.tensors):
            if index not in read and self._constant(index) is not None:
                freed.add(tensor.buffer)
                tensor.buffer, tensor.shape, tensor.name = 0, [0], ""
        for buffer in freed - {tensor.buffer for graph in self._model.subgraphs for tensor in graph.tensors}:
            self._model.buffers[buffer].data = None


def _as_float16(values: Array) -> tuple[Array, None] | None:
    with np.errstate(over="ignore"):
        numbers = values.astype(np.float16)
    return (numbers, None) if np.array_equal(numbers, values) else None


def _as_int8(values: Array, axis: int) -> tuple[Array, Array] | None:
    """Whole numbers, and the scale of each output. An output's largest weight is 127 times that, or a little less."""
    by_output = np.moveaxis(values, axis, 0)
    numbers, scales = np.zeros(by_output.shape, np.int8), np.ones(len(by_output), np.float32)
    for output, weights in enumerate(by_output):
        if not weights.any():
            continue
        shares = weights.astype(np.float64) / np.abs(weights).max()
        is_whole = (np.abs(shares * top - np.rint(shares * top)).max() < _NEARLY_WHOLE for top in range(127, 0, -1))
        top = next((127 - lower for lower, found in enumerate(is_whole) if found), None)
        if top is None:
            return None
        numbers[output], scales[output] = np.rint(shares * top), np.abs(weights).max() / top
    return np.moveaxis(numbers, 0, axis), scales
