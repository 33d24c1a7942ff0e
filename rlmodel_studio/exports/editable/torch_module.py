"""The source of a torch module, with a state dict."""

import io
import runpy
from collections.abc import Mapping
from pathlib import Path

import torch

from rlmodel_studio.exports.editable.torch_source import TABLE as TABLE
from rlmodel_studio.exports.editable.torch_source import ModuleSource
from rlmodel_studio.exports.formats import PLAIN, Step, WriteOptions
from rlmodel_studio.exports.torch_program import step_of
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network

EXAMPLE = """\
import runpy

import torch

module = runpy.run_path(str(HERE / "model.py"))["load"]()


def step(inputs):
    with torch.no_grad():
        outputs = module(**{name: torch.tensor(value) for name, value in inputs.items()})
    return {name: value.detach().numpy() for name, value in outputs.items()}
"""


def write(network: Network, weights: Mapping[str, Array], folder: Path, options: WriteOptions = PLAIN) -> None:
    source = ModuleSource(network, weights)
    (folder / "model.py").write_text(source.text(), encoding="utf-8")
    file = io.BytesIO()  # on a full disk, torch's own writer aborts the process
    torch.save({name: torch.tensor(value).contiguous() for name, value in source.state_dict.items()}, file)
    (folder / "state_dict.pt").write_bytes(file.getbuffer())


def load(folder: Path) -> Step:
    return step_of(runpy.run_path(str(folder / "model.py"))["load"]())
