"""Loads an export in its own runtime, replays an episode at two batch sizes, and compares."""

import math
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError, VerificationError, is_lack_of_memory
from rlmodel_studio.exports.episodes import DRAW_BATCH, DRAWS, MASKED, unmasked_size
from rlmodel_studio.exports.formats import Step, format_named
from rlmodel_studio.exports.manifest import target_name
from rlmodel_studio.exports.ports import Described, state_outputs, with_role
from rlmodel_studio.exports.runner import for_any_batch, from_ports, to_ports
from rlmodel_studio.exports.targets.base import BrokenContract
from rlmodel_studio.exports.targets.table import target_named
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network
from rlmodel_studio.policy.agent import checked_leaf
from rlmodel_studio.spaces.model import Box, Leaf
from rlmodel_studio.spaces.structure import named_leaves
from rlmodel_studio.spaces.text import parse_space

TOLERANCE = 1e-4  # of each number's size, and at least this much
_ROUNDING = 1e-6  # of an output's largest number: float32 cannot resolve a small sum of large terms
_DELAYS = ((0,), (0, 1, 3))  # the rows of a batch start at different steps, so that mixing rows shows
_FALSE_ALARM = 1e-9  # chance that a correct sampler fails the distribution test
_LOWEST = float(np.finfo(np.float32).min)  # at which TFLite Micro's arithmetic stops, short of minus infinity
_LIKELIEST_NOISE = {"uniform": 0.5, "normal": 0.0}  # for a recording, which was made without exploration
OWN_RUN = "RLModel Studio's NumPy run of the checkpoint"
ASSUMED_RUN = "RLModel Studio's NumPy run of the assumed network"
RECORDED = "your recorded episode"


@dataclass(frozen=True)
class Verification:
    """What an export was compared with, and how near it came."""

    compared_with: str
    largest_error: float
    outputs: tuple[str, ...]
    steps: int
    batch_sizes: tuple[int, ...] = tuple(map(len, _DELAYS))
    target_check: str | None = None  # what was checked of the target, and what was not
    not_verified: str | None = None  # why the files could not be run at all

    @classmethod
    def skipped(cls, reason: str) -> "Verification":
        return cls("nothing", math.nan, (), 0, (), not_verified=reason)

    def as_data(self) -> dict[str, Any]:
        return asdict(self) | ({"largest_error": None} if self.not_verified else {})

    def __str__(self) -> str:
        if self.not_verified:
            return f"Not verified: {self.not_verified.rstrip('.')}."
        sizes = " and ".join(map(str, self.batch_sizes))
        steps = "1 step" if self.steps == 1 else f"{self.steps} steps"
        matches = (
            f"Matches {self.compared_with}: largest error {self.largest_error:.1e} in {', '.join(self.outputs)}, "
            f"over {steps} at batch sizes {sizes}."
        )
        return f"{matches}\n{self.target_check}" if self.target_check else matches


class Mismatch(Exception):
    """An output differs from the episode. The text says where, for the caller's own error."""


def verify_folder(folder: Path, manifest: dict[str, Any], against: Path | None, subject: str) -> Verification:
    """Replays an episode in the exported files. Raises VerificationError if they do not load or give other numbers."""
    file, inputs, outputs = against or folder / "episode.npz", manifest["inputs"], manifest["outputs"]
    episode = read_arrays(file)
    has_noise = bool(noise := with_role(inputs, "noise")) and all(name in episode for name in noise)
    episode = _checked_episode(file, episode, manifest)
    feeds = state_outputs(outputs)
    initial = read_arrays(folder / "initial_state.npz") if feeds else {}
    names = _output_names(outputs)
    random: set[str] = set()
    if manifest.get("options", {}).get("sample") and not has_noise:
        drawing = {*with_role(outputs, "action"), *_drawn_outputs(folder)}
        random = {name for name, output in names.items() if output in drawing}
    due = [name for name in names if name in episode and name not in random]
    if not due:
        cause = "it holds no output to compare, such as action_dist_inputs or a deterministic action"
        raise StudioError(file, cause, "Record it as docs/export.md shows.")
    target = target_named(target_name(manifest))
    format_named(manifest["format"]).backend()  # a package that is missing says nothing about the export
    try:
        step = _under_both_names(for_any_batch(target.load(folder, manifest), inputs), outputs)
        errors = [error for delays in _DELAYS for error in _replay(step, inputs, feeds, initial, episode, due, delays)]
        drawn = [name for name in sorted(random) if DRAWS + name in episode]
        first = {name: episode[name][:1] if name in episode else initial[name] for name in inputs}
        _test_distributions(step, first, episode, drawn)
        _test_valid(step, first, manifest)
        target_check = target.check(folder, manifest) or None
    except Exception as error:  # each runtime has errors of its own for a damaged file
        if isinstance(error, StudioError) or is_lack_of_memory(error):  # which say nothing about the export
            raise
        detail = str(error).strip().partition("\n")[0][:300]
        cause = detail if isinstance(error, Mismatch | BrokenContract) else f"it cannot be loaded and run ({detail})"
        advice = "Check that the episode is of this checkpoint, from its first step, with exploration off."
        if manifest.get("unproven") and isinstance(error, Mismatch):
            advice += " If it is, the assumed network is not the one that trained: assume another, or give its code."
        raise VerificationError(
            subject, f"verification failed: {cause}", advice if against else "Do not use this export."
        ) from error
    compared = (*(f"the distribution of {name}" for name in drawn), *due)
    source = RECORDED if against else str(manifest.get("episode_source", OWN_RUN))
    return Verification(source, max(errors), compared, len(episode[due[0]]), target_check=target_check)


def _output_names(outputs: Described) -> dict[str, str]:
    """The output behind each name that an episode may hold: its own, or a usual one that it stands for."""
    names: dict[str, str] = {}
    for name, port in outputs.items():
        usual = [part["stands_for"] for part in (port, *port.get("parts", ())) if "stands_for" in part]
        names |= dict.fromkeys([name, *usual], name)
    return names


def _under_both_names(step: Step, outputs: Described) -> Step:
    def both(inputs: Mapping[str, Array]) -> dict[str, Array]:
        values = step(inputs)
        return {**from_ports(outputs, values), **values}

    return both


def _drawn_outputs(folder: Path) -> set[str]:
    """The outputs of which the export's own episode holds draws."""
    file = folder / "episode.npz"
    names = read_arrays(file) if file.is_file() else ()
    return {name.removeprefix(DRAWS) for name in names if name.startswith(DRAWS)}


def largest_error(step: Step, network: Network, episode: Mapping[str, Array]) -> float:
    """The largest error of a network that is not written to files. Raises Mismatch as an export would."""
    due = [name for name in network.outputs if name in episode]
    feeds = {name: network.state_output(name) for name in network.initial_state}
    return max(_replay(step, network.inputs, feeds, network.initial_state, episode, due, _DELAYS[0]))


def read_arrays(file: Path) -> dict[str, Array]:
    try:
        with file.open("rb") as opened, np.lib.npyio.NpzFile(opened, allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name]) for name in arrays}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = f"it cannot be read as an .npz file of plain arrays ({getattr(error, 'strerror', None) or error})"
        raise StudioError(file, cause, "Write it with numpy.savez, as docs/export.md shows.") from error


def _checked_episode(file: Path, episode: dict[str, Array], manifest: dict[str, Any]) -> dict[str, Array]:
    """The episode with its inputs held to the export's spaces, and as the export's own ports take them.

    A recording has the usual names, whatever the export calls its ports.
    """
    inputs, outputs = manifest["inputs"], manifest["outputs"]
    try:
        spaces: dict[str, Leaf] = {
            leaf.name: leaf.space for leaf in named_leaves("obs", parse_space(manifest["observation_space"]))
        }
    except (StudioError, KeyError):
        spaces = {}  # the manifest's inputs still give each shape
    is_engines = any("parts" in port for port in outputs.values())
    is_in_engine_ports = is_engines and any(name in episode for name in outputs)
    given = {}
    for name, port in inputs.items():
        usual = port.get("stands_for", name)
        key = name if is_in_engine_ports or (name in episode and not is_engines) else usual
        if key in episode:
            leaf = None if is_in_engine_ports else spaces.get(usual)
            leaf = leaf or Box.unbounded(tuple(port["shape"][1:]), port["dtype"])
            value = checked_leaf(f"{file}: {key}", episode.pop(key), leaf, batched=True)
            is_as_taken = is_in_engine_ports or port["role"] in ("state", "noise")
            value = value if is_as_taken else _for_port(file, name, port, value)
            given[name] = value.astype(port["dtype"], copy=False)
        elif not (port["role"] in ("state", "noise") or "fill" in port):
            raise StudioError(file, f"it lacks the input {key}", "Record it as docs/export.md shows.")
    used = [*given.values(), *(episode[name] for name in _output_names(outputs) if name in episode)]
    have_same_steps = len({array.shape[:1] for array in used}) == 1 and used[0].ndim > 0 and len(used[0]) > 0
    if not have_same_steps or any(array.dtype.kind not in "biuf" for array in used):
        raise StudioError(
            file, "its arrays do not all hold numbers, one row for each step", "Record it as docs/export.md shows."
        )
    for name, port in inputs.items():
        if name not in given and port["role"] != "state":
            fill = _LIKELIEST_NOISE[port["distribution"]] if port["role"] == "noise" else port["fill"]
            given[name] = np.full((len(used[0]), *port["shape"][1:]), fill, port["dtype"])
    return episode | given


def _for_port(file: Path, name: str, port: dict[str, Any], value: Array) -> Array:
    try:
        taken: Array = to_ports({name: port}, {port.get("stands_for", name): value}, len(value))[name]
    except ValueError as error:
        cause = f"it fits the export's space, but the manifest describes the input {name} otherwise"
        raise StudioError(file, cause, "The manifest is damaged; export the policy again.") from error
    return taken


def _replay(
    step: Step,
    input_names: Collection[str],
    feeds: Mapping[str, str],
    initial: Mapping[str, Array],
    episode: Mapping[str, Array],
    due: list[str],
    delays: tuple[int, ...],
) -> Iterator[float]:
    """Plays the episode in a batch whose rows start after these delays. Yields each output's error at each step."""
    state = {name: np.repeat(row, len(delays), axis=0) for name, row in initial.items()}
    floors = {name: floor_for(episode[name]) for name in due}
    for tick in range(len(episode[due[0]])):
        times = np.maximum(tick - np.array(delays), 0)
        for name, rows in state.items():
            rows[times == 0] = initial[name]
        outputs = step({name: episode[name][times] if name in episode else state[name] for name in input_names})
        state = {name: np.array(outputs[output]) for name, output in feeds.items()}
        for name in due:
            yield compare(name, outputs[name], episode[name][times], floors[name], times)


def floor_for(expected: Array) -> float:
    """The error that any number of an output may have, however small that number is."""
    return TOLERANCE + _ROUNDING * unmasked_size(expected)


def compare(name: str, output: Array, due: Array, floor: float, times: Array) -> float:
    """The largest error in a batch whose rows are at these steps. Raises Mismatch if it is too large."""
    got, expected = np.asarray(output, np.float64), due.astype(np.float64)
    if got.shape != expected.shape:
        raise Mismatch(f"{name} has shape {got.shape[1:]}, and {expected.shape[1:]} was expected")
    # A masked logit is huge or infinite, so its rounding error says nothing about the others.
    is_masked = (expected < -MASKED) & np.isclose(np.maximum(got, _LOWEST), np.maximum(expected, _LOWEST), TOLERANCE)
    got, expected = np.where(is_masked, 0, got), np.where(is_masked, 0, expected)
    errors = np.abs(got - expected)
    allowed = floor + TOLERANCE * np.abs(expected) if output.dtype.kind == "f" else 0
    wrong = ~(np.isfinite(errors) & (errors <= allowed))
    if wrong.any():
        row = np.argwhere(wrong)[0][0]
        raise Mismatch(
            f"at step {times[row]}, in a batch of {len(times)}, {name} is {got[wrong][0]:.7g} "
            f"and {expected[wrong][0]:.7g} was expected"
        )
    return float(errors.max())


def _test_valid(step: Step, first: Mapping[str, Array], manifest: dict[str, Any]) -> None:
    """Spoils one number of each input in turn. Only that row may be invalid, and its action and state stay finite."""
    outputs = manifest["outputs"]
    for valid in with_role(outputs, "valid"):
        for name, port in manifest["inputs"].items():
            if first[name].dtype.kind != "f" or port["role"] == "state" or not first[name].size:
                continue
            inputs = {key: np.repeat(row, 4, axis=0) for key, row in first.items()}
            inputs[name].reshape(4, -1)[1:, -1] = np.nan, np.inf, -np.inf
            values = step(inputs)
            if np.asarray(values[valid], bool).tolist() != [True, False, False, False]:
                raise Mismatch(f"{valid} does not tell the rows in which {name} is not finite")
            for kept in (*with_role(outputs, "action"), *with_role(outputs, "state")):
                if not np.isfinite(values[kept]).all():
                    raise Mismatch(f"{kept} is not finite where {name} is not")


def _test_distributions(step: Step, row: Mapping[str, Array], episode: Mapping[str, Array], names: list[str]) -> None:
    """A two-sample Kolmogorov-Smirnov test of each number of each random output, on the first step's inputs."""
    if not names:
        return
    count = len(episode[DRAWS + names[0]])
    first = {name: np.repeat(value, DRAW_BATCH, axis=0) for name, value in row.items()}
    batches = [{name: np.array(value) for name, value in step(first).items()} for _ in range(count // DRAW_BATCH)]
    limit = math.sqrt(-math.log(_FALSE_ALARM / 2) / count)
    for name in names:
        got = np.concatenate([batch[name] for batch in batches]).reshape(count, -1)
        expected = episode[DRAWS + name].reshape(count, -1)
        for one, other in zip(np.sort(got, axis=0).T, np.sort(expected, axis=0).T, strict=True):
            if max(_largest_lead(one, other), _largest_lead(other, one)) > limit:
                raise Mismatch(f"{name} is not drawn from the policy's distribution")


def _largest_lead(one: Array, other: Array) -> float:
    """How far the distribution function of one sorted sample gets above that of the other, rounding aside."""
    own_counts = np.arange(1, len(one) + 1)
    other_counts = np.searchsorted(other, one + TOLERANCE * (1 + np.abs(one)), "right")
    return float((own_counts - other_counts).max() / len(one))
