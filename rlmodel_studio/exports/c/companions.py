"""Writes example.c and selftest.c, the two programs that come with a policy."""

from collections.abc import Iterator, Mapping

import numpy as np

from rlmodel_studio.exports.c.functions import functions_for
from rlmodel_studio.exports.c.interface import Field, Interface
from rlmodel_studio.exports.c.source import number_lines
from rlmodel_studio.exports.c.values import c_type
from rlmodel_studio.exports.episodes import MASKED, unmasked_size
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import state_output_name

_TOLERANCE, _ROUNDING = 1e-4, 1e-6  # as in the studio's own verification
_TEST_BYTES = 64 * 1024  # a self-test must fit beside the policy in a small device, so it may have fewer steps
_EXAMPLE = """\
/* Plays the policy for one short episode: cc -O2 example.c policy.c -o example && ./example */
#include <stdio.h>

#include "policy.h"

/* Put your sensors' or your simulator's values here. */
static void observe({prefix}_inputs *in)
{{
{observe}
}}

/* And send the action to your motors or your simulator here. */
static void act(const {prefix}_outputs *out)
{{
{act}
    printf("\\n");
}}

int main(void)
{{
    static {prefix}_state state; /* static, since these may be too large for a small stack */
    static {prefix}_inputs in;
    static {prefix}_outputs out;

{seed}    {prefix}_reset(&state);
    for (int step = 0; step < 10; step++) {{
        observe(&in);
        {prefix}_step(&state, &in, &out);
        printf("step %d:", step);
        act(&out);
    }}
    return 0;
}}
"""
_SELFTEST_HEAD = """\
/* Holds the compiled policy to {steps} steps of episode.npz: cc -O2 selftest.c policy.c -o selftest && ./selftest
 * On a device, define {guard}_SELFTEST_NO_MAIN and call {prefix}_selftest(), which needs no library.
 */
#include "policy.h"

/* Gives 0 if every output is right, and else the number of the first wrong step, counted from 1. */
#ifdef __cplusplus
extern "C"
#endif
int {prefix}_selftest(void);

"""
_IS_NEAR = f"""\
static inline bool is_near(float got, float due, float least)
{{
    const float allowed = least + {_TOLERANCE}f * (due < 0 ? -due : due);
    if (due < {-MASKED}f) /* an action that is ruled out */
        return got < {-MASKED}f;
    return got - due <= allowed && due - got <= allowed;
}}
"""
_SELFTEST_TAIL = """\
int {prefix}_selftest(void)
{{
    static {prefix}_state state;
    static {prefix}_inputs in;
    static {prefix}_outputs out;

    {prefix}_reset(&state);
    for (int step = 0; step < {steps}; step++) {{
{body}
    }}
    return 0;
}}

#ifndef {guard}_SELFTEST_NO_MAIN
#include <stdio.h>

int main(void)
{{
    const int wrong_step = {prefix}_selftest();
    if (wrong_step)
        printf("FAILED at step %d of {steps}\\n", wrong_step);
    else
        printf("passed: {steps} steps\\n");
    return wrong_step != 0;
}}
#endif
"""


def example_text(interface: Interface, prefix: str, samples: bool) -> str:
    observe = [line for field in interface.inputs for line in _each(field, f"{_element(field, 'in->')} = 0;")]
    act = []
    for field in interface.outputs:
        form, cast = ("%g", "double") if field.port.dtype.kind == "f" else ("%lld", "long long")
        act.append(f'printf(" {field.name}");')
        act += _each(field, f'printf(" {form}", ({cast}){_element(field, "out->", is_const=True)});')
    seed = f"    {prefix}_seed(&state, 1);\n" if samples else ""
    return _EXAMPLE.format(prefix=prefix, observe=_block(observe or ["(void)in;"], 1), act=_block(act, 1), seed=seed)


def selftest_pieces(interface: Interface, prefix: str, episode: Mapping[str, Array]) -> Iterator[str]:
    """The text of selftest.c. A sampled action is in no episode, so the memory that follows from it is given."""
    given = [(field, "in.") for field in interface.inputs]
    given += [(field, "state.") for field in interface.memory if field.port_name in episode]
    due = [(field, "out.", field.port_name) for field in interface.outputs]
    due += [(field, "state.", state_output_name(field.port_name)) for field in interface.memory]
    due = [(field, struct, name) for field, struct, name in due if name in episode]

    arrays: dict[str, Array] = {}
    lines = []
    for number, (field, struct) in enumerate(given):
        arrays[f"given_{number}"] = np.asarray(episode[field.port_name], field.port.dtype)
        lines += _each(field, f"{_element(field, struct)} = given_{number}[{_index(field)}];")
    lines.append(f"{prefix}_step(&state, &in, &out);")
    for number, (field, struct, name) in enumerate(due):
        got, expected = _element(field, struct), f"due_{number}[{_index(field)}]"
        if field.port.dtype.kind == "f":
            arrays[f"due_{number}"] = np.nan_to_num(np.asarray(episode[name], np.float32))
            got = f"from_half({got})" if field.port.dtype == np.float16 else f"(float){got}"
            is_wrong = f"!is_near({got}, {expected}, {_TOLERANCE + _ROUNDING * unmasked_size(episode[name]):.3e}f)"
        else:
            arrays[f"due_{number}"], is_wrong = np.asarray(episode[name], field.port.dtype), f"{got} != {expected}"
        lines += _each(field, f"if ({is_wrong})", "    return step + 1;")

    length = min(map(len, arrays.values()))
    steps = min(length, max(2, _TEST_BYTES * length // sum(array.nbytes for array in arrays.values())))
    names = {"prefix": prefix, "guard": prefix.upper(), "steps": steps}
    yield _SELFTEST_HEAD.format(**names)
    for name, array in arrays.items():
        yield f"static const {c_type(array.dtype)} {name}[{array[:steps].size}] = {{\n"
        yield from number_lines(array[:steps])
        yield "};\n\n"
    body = _block(lines, 2)
    yield from (f"{definition}\n\n" for definition in functions_for(body))
    yield f"{_IS_NEAR}\n" if "is_near(" in body else ""
    yield _SELFTEST_TAIL.format(body=body, **names)


def _element(field: Field, struct: str, is_const: bool = False) -> str:
    name = field.view(struct, is_const).buffer.name
    return name if len(field.port.shape) == 1 else f"{name}[i]"


def _index(field: Field) -> str:
    return "step" if len(field.port.shape) == 1 else f"step * {field.size} + i"


def _each(field: Field, *lines: str) -> list[str]:
    """The lines, in a loop over the field's elements unless it is one number."""
    if len(field.port.shape) == 1:
        return list(lines)
    return [f"for (int i = 0; i < {field.size}; i++)", *(f"    {line}" for line in lines)]


def _block(lines: list[str], depth: int) -> str:
    return "\n".join("    " * depth + line for line in lines)
