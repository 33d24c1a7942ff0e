"""The back end of the format `c`: it writes the files, and compiles them to verify them."""

import re
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.c import binding
from rlmodel_studio.exports.c.companions import example_text, selftest_pieces
from rlmodel_studio.exports.c.names import require_prefix
from rlmodel_studio.exports.c.source import header_text, source_pieces
from rlmodel_studio.exports.c.table import TABLE as TABLE
from rlmodel_studio.exports.c.translation import translate
from rlmodel_studio.exports.formats import PLAIN, Footprint, Step, WriteOptions
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network

MOST_WEIGHTS = 20_000_000  # a compiler takes some 150 bytes of memory for each
STACK_BYTES = 1024  # the tests hold this to a compiler's figure

EXAMPLE = """\
import runpy

# binding.py compiles policy.c, so this needs a C compiler too. example.c shows the same without Python.
step = runpy.run_path(str(HERE / "binding.py"))["CompiledPolicy"](HERE)
"""


def write(network: Network, weights: Mapping[str, Array], folder: Path, options: WriteOptions = PLAIN) -> None:
    require_prefix(options.prefix)
    count = sum(weights[node.settings["role"]].size for node in network.nodes if node.op == "weight")
    if count > MOST_WEIGHTS:
        cause = f"the policy has {count:,} weights, and a C file may hold {MOST_WEIGHTS:,}"
        raise StudioError("C", cause, "Export the actor alone, or choose ONNX.")
    translation, prefix = translate(network, weights), options.prefix
    _write(folder / "policy.h", [header_text(translation, prefix)])
    _write(folder / "policy.c", source_pieces(translation, prefix))
    _write(folder / "example.c", [example_text(translation.interface, prefix, translation.samples)])
    _write(folder / "binding.py", [files(__package__).joinpath("binding.py").read_text(encoding="utf-8")])
    if options.episode:
        _write(folder / "selftest.c", selftest_pieces(translation.interface, prefix, options.episode))


def _write(path: Path, pieces: Iterable[str]) -> None:
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(pieces)


def why_it_cannot_run() -> str | None:
    if binding.find_compiler() is None:
        return "no C compiler was found"
    try:
        binding.build_library({"probe.c": b"#include <stdint.h>\nint32_t probe(void) { return 0; }\n"})
    except (RuntimeError, OSError) as error:  # such as a cross compiler in CC
        return f"the C compiler builds nothing that runs here ({error})"
    return None


def load(folder: Path) -> Step:
    try:
        return binding.CompiledPolicy(folder)
    except (RuntimeError, OSError) as error:
        if reason := why_it_cannot_run():
            next_step = "Install GCC or Clang, or name one in the variable CC. Or build and run selftest.c elsewhere."
            raise StudioError(folder, f"it cannot be run here: {reason}", next_step) from error
        raise


def footprint(folder: Path) -> Footprint:
    """The weights and an estimate of the code, and the three structs with the stack."""
    header = (folder / "policy.h").read_text(encoding="ascii")
    [flash] = re.findall(r"^#define \w+_FLASH_BYTES (\d+)$", header, re.MULTILINE)
    _, structs = binding.read_header(header)
    return Footprint(int(flash), sum(struct.dtype.itemsize for struct in structs.values()) + STACK_BYTES)
