"""The C++ files that put a model into firmware, where there is no file to load."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlmodel_studio.exports.ports import state_outputs
from rlmodel_studio.files.arrays import Array

_HEADER = """\
// A trained policy for TFLite Micro. manifest.json describes its inputs and outputs.
#ifndef POLICY_MODEL_H
#define POLICY_MODEL_H

#include <cstddef>
#include <cstdint>

namespace policy {{

extern const unsigned char model[];  // for tflite::GetModel
constexpr std::size_t arena_bytes = {arena_bytes};  // arena_used_bytes() tells how much of it your build needs
constexpr unsigned operator_count = {operator_count};

// Gives a tflite::MicroMutableOpResolver<operator_count> all that the model uses.
template <typename Resolver>
void add_operators(Resolver& resolver) {{
{additions}
}}

// The indices for interpreter.input() and interpreter.output().
enum Input {{
{inputs}
}};
enum Output {{
{outputs}
}};
{states}
}}  // namespace policy

#endif
"""
_STATE_NOTE = """
// What each state is at the start of an episode. Keep the state in arrays of your own, and copy it in before each
// Invoke() and out after it: in the arena, an input may share its bytes with an output.
"""
_METHODS = {"BATCH_MATMUL": "BatchMatMul", "CONV_2D": "Conv2D", "DEPTHWISE_CONV_2D": "DepthwiseConv2D"}
_C_TYPES = {"float32": "float", "int32": "std::int32_t"}
_BYTES_IN_A_LINE = 24


def header(manifest: dict[str, Any], operators: list[str], arena_bytes: int) -> str:
    def indices(side: str) -> str:
        ports = manifest[f"{side}s"].items()
        return "\n".join(f"  {side}_{name} = {x['index']},  // {x['dtype']} {x['shape']}" for name, x in ports)

    states = [f"extern {_state_array(name, manifest)};\n" for name in state_outputs(manifest["outputs"])]
    methods = (_METHODS.get(name) or name.title().replace("_", "") for name in operators)
    return _HEADER.format(
        arena_bytes=arena_bytes,
        operator_count=len(operators),
        additions="\n".join(f"  resolver.Add{method}();" for method in methods),
        inputs=indices("input"),
        outputs=indices("output"),
        states=_STATE_NOTE + "".join(states) if states else "",
    )


def write_data(file: Path, content: bytes, manifest: dict[str, Any], first_step: Mapping[str, Array]) -> None:
    with file.open("w", encoding="utf-8") as text:
        text.write('#include "policy_model.h"\n\nnamespace policy {\n\nalignas(16) const unsigned char model[] = {\n')
        for start in range(0, len(content), _BYTES_IN_A_LINE):
            text.write(f"  {','.join(map(str, content[start : start + _BYTES_IN_A_LINE]))},\n")
        text.write("};\n")
        for name in state_outputs(manifest["outputs"]):
            first = first_step[name]
            suffix = "f" if first.dtype.kind == "f" else ""
            values = ", ".join(f"{value!r}{suffix}" for value in first.ravel().tolist()) if first.any() else "0"
            text.write(f"\n{_state_array(name, manifest)} = {{\n{textwrap.indent(textwrap.fill(values), '  ')}\n}};\n")
        text.write("\n}  // namespace policy\n")


def _state_array(name: str, manifest: dict[str, Any]) -> str:
    port = manifest["inputs"][name]
    return f"const {_C_TYPES[port['dtype']]} initial_{name}[{' * '.join(map(str, port['shape'][1:] or [1]))}]"
