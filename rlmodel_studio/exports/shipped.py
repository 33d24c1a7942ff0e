"""An export as a policy that can play: its own files, in its own runtime."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError, is_lack_of_memory
from rlmodel_studio.exports.formats import Step, format_named
from rlmodel_studio.exports.manifest import read_manifest, target_name
from rlmodel_studio.exports.ports import usual_names, with_role
from rlmodel_studio.exports.programs import is_written_here, programs_of
from rlmodel_studio.exports.runner import draw_noise, for_any_batch, from_ports, to_ports
from rlmodel_studio.exports.targets.table import target_named
from rlmodel_studio.exports.verification import read_arrays
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.policy.wrapping import Wrapping
from rlmodel_studio.spaces.text import parse_space

_LEAVE_WORK = {"bare": "--bare", "feed_prev_action": "--feed-prev-action"}


@dataclass(frozen=True)
class _Ports:
    """The names of a network's inputs, and its state at the start."""

    inputs: dict[str, Any]
    initial_state: dict[str, Array]


class Shipped:
    """One policy's folder. Nothing is loaded until it plays."""

    def __init__(self, folder: Path) -> None:
        manifest = read_manifest(folder)
        self._folder, self.subject = folder.absolute(), str(folder)
        self.format: str = manifest["format"]
        try:
            self.id = str(manifest["source"]["policy"])
            self.observation_space = parse_space(manifest["observation_space"])
            self.action_space = parse_space(manifest["action_space"])
            options = dict(manifest.get("options", {}))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise StudioError(folder, "its manifest is damaged", "Export the policy again.") from error
        if flags := [flag for option, flag in _LEAVE_WORK.items() if options.get(option)]:
            cause = f"it was exported with {flags[0]}, which leaves part of each step to the caller"
            raise StudioError(folder, cause, "Evaluate an export without that, or the checkpoint.")
        self.samples, self.unproven = bool(options.get("sample")), bool(manifest.get("unproven"))
        self.wrappers = Wrapping.from_data(manifest.get("wrappers"))
        self._manifest, self._names = manifest, usual_names(manifest["inputs"])
        state = read_arrays(folder / "initial_state.npz") if with_role(manifest["inputs"], "state") else {}
        inputs = {usual: manifest["inputs"][name] for name, usual in self._names.items()}
        self.network = _Ports(inputs, {self._names.get(name, name): value for name, value in state.items()})

    @property
    def program(self) -> str | None:
        """The name of its file, if loading that runs code which this user's studio did not write."""
        return next((name for name in programs_of(self._manifest) if not is_written_here(self._folder / name)), None)

    def run(self, sample: bool, seed: int | None) -> "Shipped":
        """Itself: whether it samples was fixed by the export, and its runtime draws the numbers."""
        return self

    @cached_property
    def _step(self) -> Step:
        folder = self._folder / target_named(target_name(self._manifest)).model_folder
        return for_any_batch(format_named(self.format).backend().load(folder), self._manifest["inputs"])

    @cached_property
    def _random(self) -> "np.random.Generator":
        return np.random.default_rng()

    def _in_ports(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The model's own inputs, from those with the usual names."""
        ports, rows = self._manifest["inputs"], len(next(iter(inputs.values())))
        given = to_ports(ports, inputs, rows) | {name: inputs[self._names[name]] for name in with_role(ports, "state")}
        for name in with_role(ports, "noise"):
            given[name] = draw_noise(ports[name]["distribution"], (rows, *ports[name]["shape"][1:]), self._random)
        return given

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        try:
            outputs = from_ports(self._manifest["outputs"], self._step(self._in_ports(inputs)))
        except Exception as error:  # each runtime has errors of its own for a damaged file
            if isinstance(error, StudioError) or is_lack_of_memory(error):
                raise
            detail = str(error).strip().partition("\n")[0][:300]
            raise StudioError(self.subject, f"it cannot be loaded and run ({detail})", "Export it again.") from error
        return {name: np.array(value) for name, value in outputs.items()}
