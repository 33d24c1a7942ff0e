"""Lays a translated network out as policy.h and policy.c."""

import re
from collections.abc import Iterator, Sequence
from textwrap import indent

from rlmodel_studio.exports.c.functions import functions_for
from rlmodel_studio.exports.c.interface import Field, scratch_name
from rlmodel_studio.exports.c.names import comment
from rlmodel_studio.exports.c.program import Statement
from rlmodel_studio.exports.c.scratch import ScratchPlan
from rlmodel_studio.exports.c.table import SEED
from rlmodel_studio.exports.c.translation import Translation
from rlmodel_studio.exports.c.values import Buffer, c_type, literals
from rlmodel_studio.files.arrays import Array

_HEADER = """\
/* One step of a trained policy, written by RLModel Studio. It uses no heap, no library and no mutable global. */
#ifndef {guard}_H_INCLUDED
#define {guard}_H_INCLUDED

#include <stdbool.h>
#include <stdint.h>

/* The weights and the code, roughly, when compiled for size for a 32-bit Arm. */
#define {guard}_FLASH_BYTES {flash}

#ifdef __cplusplus
extern "C" {{
#endif

typedef struct {{
{inputs}
}} {prefix}_inputs;

typedef struct {{
{outputs}
}} {prefix}_outputs;

/* All that a step changes. Each agent needs its own, and each may be in another thread. */
typedef struct {{
{state}
}} {prefix}_state;
{seed}
/* Call this at the start of each episode. */
void {prefix}_reset({prefix}_state *state);

/* Takes one observation, and gives the action. The three structs must not overlap. */
void {prefix}_step({prefix}_state *state, const {prefix}_inputs *in, {prefix}_outputs *out);

#ifdef __cplusplus
}}
#endif

#endif
"""
_SEED = """
/* Call this once, unless the state starts as zeros. A reset keeps the seed, so that episodes differ. */
void {prefix}_seed({prefix}_state *state, uint64_t seed);
"""
_PREAMBLE = """\
/* One step of a trained policy, written by RLModel Studio; policy.h has its inputs and outputs.
 * For speed, compile with -O3 -march=native -ffp-contract=fast. Never use -ffast-math, which changes the numbers.
 */
#include "policy.h"

/* These only make it faster. */
#if defined(__GNUC__) && !defined(__OPTIMIZE_SIZE__)
#define ALIGNED __attribute__((aligned(64)))
#define APART __attribute__((noinline))
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#else
#define ALIGNED
#define APART
#define PREFETCH(address) (void)0
#endif
#if defined(__AVX512F__) && defined(__GNUC__) && __GNUC__ >= 8 && !defined(__clang__)
#pragma GCC target("prefer-vector-width=512")
#endif
#if defined(__clang__) && !defined(__OPTIMIZE_SIZE__)
#define UNROLL(times) _Pragma("unroll")
#elif defined(__GNUC__) && __GNUC__ >= 8 && !defined(__OPTIMIZE_SIZE__)
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(times) PRAGMA(GCC unroll times)
#else
#define UNROLL(times)
#endif
#if defined(__GNUC__) || defined(_MSC_VER)
#define RESTRICT __restrict
#else
#define RESTRICT
#endif"""
_NUMBERS_IN_A_LINE = {1: 20, 2: 16, 4: 7, 8: 4}  # by the size of one
_CODE_PER_STATEMENT = 18  # bytes of Thumb code; the tests hold the estimate to a compiler's figure


def header_text(translation: Translation, prefix: str) -> str:
    interface, sizes = translation.interface, translation.scratch.sizes
    state = [f"{c_type(dtype)} {scratch_name(dtype)}[{size}];" for dtype, size in sizes.items()]
    state += [field.declaration() for field in interface.memory]
    state += [f"uint64_t {SEED};"] if translation.samples else []
    code = "\n".join(_code(translation, prefix))
    statements = code.count(";") - code.count("for (")  # the head of a loop counts once
    flash = sum(buffer.size * buffer.dtype.itemsize for buffer in constants_of(translation))
    return _HEADER.format(
        prefix=prefix,
        guard=prefix.upper(),
        flash=flash + _CODE_PER_STATEMENT * statements,
        inputs=_members(_declarations(interface.inputs)),
        outputs=_members(_declarations(interface.outputs)),
        state=_members(state),
        seed=_SEED.format(prefix=prefix) if translation.samples else "",
    )


def source_pieces(translation: Translation, prefix: str) -> Iterator[str]:
    """The text of policy.c, with the code first and the weights after it, where they are in no reader's way."""
    *functions, reset, step = _code(translation, prefix)
    constants = constants_of(translation)
    yield "\n\n".join([_PREAMBLE, *functions]) + "\n\n"
    if constants:
        members = "".join(f"    ALIGNED {c_type(each.dtype)} {_member(each)}[{each.size}];\n" for each in constants)
        yield f"/* The numbers are at the end of this file. */\ntypedef struct {{\n{members}}} all_weights;\n"
        yield "static inline const all_weights *weights(void);\n\n"
    yield f"{reset}\n\n{step}\n"
    if constants:
        yield "\nstatic const all_weights trained = {\n"
        for buffer in constants:
            assert buffer.data is not None
            yield f"{{ {comment(_member(buffer))}\n"
            yield from number_lines(buffer.data)
            yield "},\n"
        yield "};\n\nstatic inline const all_weights *weights(void)\n{\n    return &trained;\n}\n"


def number_lines(array: Array) -> Iterator[str]:
    flat, count = array.ravel(), _NUMBERS_IN_A_LINE[array.itemsize]
    for first in range(0, flat.size, count * 4096):
        numbers = literals(flat[first : first + count * 4096])
        yield "".join(f"    {', '.join(numbers[at : at + count])},\n" for at in range(0, len(numbers), count))


def constants_of(translation: Translation) -> list[Buffer]:
    statements = [*translation.reset, *translation.step]
    return list(dict.fromkeys(buffer for each in statements for buffer in each.sources if buffer.kind == "constant"))


def _member(constant: Buffer) -> str:
    return constant.name.removeprefix("w->")


def _declarations(fields: Sequence[Field]) -> list[str]:
    return [field.declaration() for field in fields]


def _members(lines: Sequence[str]) -> str:
    return indent("\n".join(lines or ["uint8_t unused;"]), "    ")


def _code(translation: Translation, prefix: str) -> list[str]:
    """Every function, with those that the header declares last."""
    state = f"{prefix}_state *"
    ports = f"const {prefix}_inputs *RESTRICT in, {prefix}_outputs *RESTRICT out"
    own = list(translation.functions)
    if translation.samples:
        own.append(f"void {prefix}_seed({state}state, uint64_t seed)\n{{\n    state->{SEED} = seed;\n}}")
    own.append(f"void {prefix}_reset({state}state)\n{_body(translation.reset, translation.scratch, ['state'])}")
    step = _body(translation.step, translation.scratch, ["state", "in", "out"])
    own.append(f"void {prefix}_step({state}RESTRICT state, {ports})\n{step}")
    return [*functions_for("\n".join(own)), *own]


def _body(statements: Sequence[Statement], plan: ScratchPlan, parameters: Sequence[str]) -> str:
    lines: list[str] = []
    declared: set[Buffer] = set()
    layer = ""
    for statement in statements:
        if statement.layer and statement.layer != layer:
            layer = statement.layer
            lines += [""] * bool(lines) + [comment(layer)]
        for buffer in (*statement.sources, statement.target):
            if buffer.kind == "scratch" and buffer not in declared:
                declared.add(buffer)
                lines.append(_pointer(buffer, plan))
        lines += statement.lines
    code = "\n".join(line for line in lines if not line.startswith("/*"))
    unused = [f"(void){name};" for name in parameters if not re.search(rf"\b{name}->", code)]
    weights = ["const all_weights *w = weights();", ""] if re.search(r"\bw->", code) else []
    return "{\n" + indent("\n".join(unused + weights + lines), "    ") + "\n}"


def _pointer(buffer: Buffer, plan: ScratchPlan) -> str:
    offset = f" + {plan.offsets[buffer]}" if plan.offsets[buffer] else ""
    return f"{c_type(buffer.dtype)} *{buffer.name} = state->{scratch_name(buffer.dtype)}{offset};"
