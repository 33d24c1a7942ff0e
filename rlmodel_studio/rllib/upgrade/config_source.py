"""Writes config.py. The checkpoint's own config is made by running this text, so the two cannot disagree."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rlmodel_studio.rllib.configs.literals import Verbatim, literal
from rlmodel_studio.rllib.configs.writing import Draft
from rlmodel_studio.spaces.model import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

CONFIG_FILE = "config.py"
MASKING_MODULE = "ActionMaskingTorchRLModule"
_HEAD = '"""The config of the upgraded checkpoint in this folder. Run this file to resume under Tune."""\n'
_IMPORTS = {
    "np.array(": "import numpy as np",
    "spaces.": "from gymnasium import spaces",
    "MultiRLModuleSpec(": "from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec",
    "RLModuleSpec(": "from ray.rllib.core.rl_module.rl_module import RLModuleSpec",
    f"={MASKING_MODULE}": f"from ray.rllib.examples.rl_modules.classes.action_masking_rlm import {MASKING_MODULE}",
    "*force_list(": "from ray.rllib.utils import force_list",
}
_MAIN = """if __name__ == "__main__":
    folder = str(Path(__file__).resolve().parent)
    stop = {{"training_iteration": {last}}}
    tune.run(config.algo_class, config=config, restore=folder, stop=stop, checkpoint_at_end=True)
"""


def config_source(algorithm: str, release: str, values: dict[str, Any], files: Iterable[str], iteration: int) -> str:
    """The text of config.py. `files` are the modules beside it."""
    script = Draft(algorithm, release, values).text("python")
    found = re.fullmatch(r"(#.*?)\n(from .*?)\n\n(config = .*)\nif __name__ .*", script, re.DOTALL)
    assert found is not None
    marker, config_class, config = found.groups()
    names = sorted(files)
    imports = [line for use, line in _IMPORTS.items() if use in config]
    imports += ["from ray import cloudpickle, tune", config_class]
    imports.sort(key=lambda line: (line.startswith("from"), line))
    lines = [marker, _HEAD, "from pathlib import Path", "", *imports, ""]
    lines += [*(f"import {name}" for name in names), ""]
    lines += ["# By value, so that neither Ray's workers nor later checkpoints need these files."]
    lines += [*(f"cloudpickle.register_pickle_by_value({name})" for name in names), ""]
    return "\n".join([*lines, config, _MAIN.format(last=iteration + 10)])


def call(name: str, arguments: Mapping[str, Any], indent: int) -> Verbatim:
    """An argument a line, for a call that starts in a line with this indent."""
    lines = [f"{' ' * (indent + 4)}{key}={literal(value, 'python')},\n" for key, value in arguments.items()]
    return Verbatim(f"{name}(\n{''.join(lines)}{' ' * indent})")


def table(entries: Mapping[str, Any], indent: int) -> Verbatim:
    lines = [f"{' ' * (indent + 4)}{literal(key, 'python')}: {literal(v, 'python')},\n" for key, v in entries.items()]
    return Verbatim(f"{{\n{''.join(lines)}{' ' * indent}}}")


def space_source(space: Space) -> Verbatim:
    """The call that builds this space from gymnasium's `spaces`."""
    match space:
        case Box():
            low, high = (_bound(bound) for bound in (space.low, space.high))
            arguments = f'{low}, {high}, {space.shape}, "{space.dtype}"'
        case Discrete():
            arguments = f"{space.n}, start={space.start}" if space.start else f"{space.n}"
        case MultiDiscrete():
            sizes, starts = (np.reshape(values, space.shape).tolist() for values in (space.sizes, space.starts))
            arguments = f"{sizes}, start={starts}" if any(space.starts) else f"{sizes}"
        case MultiBinary():
            arguments = f"{space.shape[0] if len(space.shape) == 1 else list(space.shape)}"
        case Tuple():
            arguments = literal([space_source(part) for part in space.parts], "python")
        case _:
            assert isinstance(space, Dict)  # a policy with any other space is refused as it is loaded
            arguments = literal({key: space_source(part) for key, part in space.parts.items()}, "python")
    return Verbatim(f"spaces.{type(space).__name__}({arguments})")


def _bound(bound: Any) -> str:
    if (bound == bound.flat[0]).all():
        return literal(bound.flat[0].item(), "python")
    return f'np.array({literal(bound.tolist(), "python")}, "{bound.dtype}")'
