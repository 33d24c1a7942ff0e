"""An export in two halves: a job that builds and verifies the files, wherever it runs, and the client's safe write."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from rlmodel_studio.exports.example import agent_source, example_source
from rlmodel_studio.exports.folders import EXPORT, INDEX, make_index, subfolder_names
from rlmodel_studio.exports.formats import PLAIN, CompiledBackend, WriteOptions, format_named
from rlmodel_studio.exports.interface import interface_of, settled, traced_network
from rlmodel_studio.exports.isolation import with_eager_tensorflow
from rlmodel_studio.exports.manifest import MANIFEST, METADATA_KEY, as_json, make_manifest
from rlmodel_studio.exports.options import ExportOptions
from rlmodel_studio.exports.precision.writing import Smaller, write_smaller
from rlmodel_studio.exports.programs import note_as_written_here
from rlmodel_studio.exports.report import ExportReport, report_of
from rlmodel_studio.exports.targets.table import target_named
from rlmodel_studio.exports.vectors import port_episode, reference_episode, write_vectors
from rlmodel_studio.exports.verification import Verification, verify_folder
from rlmodel_studio.files.listing import file_hash
from rlmodel_studio.files.output import Output
from rlmodel_studio.files.scratch import reporting_disk_faults, scratch_folder
from rlmodel_studio.files.staging import Content, FileOnDisk
from rlmodel_studio.network.passes import optimise
from rlmodel_studio.policy.on_disk import free_large_copies
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.progress import Progress, no_progress


@dataclass(frozen=True)
class Bundle:
    """A verified export that is not in its place yet."""

    files: dict[str, Content]  # by relative path
    manifest: dict[str, Any]
    verification: Verification


def build_export(
    policy: Policy,
    options: ExportOptions,
    place: Path | None = None,
    smaller: Smaller | None = None,
    progress: Progress = no_progress,
) -> Bundle:
    """The export's files. Raises VerificationError unless they give the policy's numbers in their runtime.

    They stay in the client's empty folder `place`. Where that is out of reach, as on a cluster, they come as bytes.
    A precision other than float32 needs its kernels, `smaller`.
    """
    if place and os.access(place, os.W_OK):
        with reporting_disk_faults("export"):
            return _build(policy, settled(options), place, smaller, progress)
    with scratch_folder("export") as folder:
        bundle = _build(policy, settled(options), folder, smaller, progress)
        files = {name: x.path.read_bytes() if isinstance(x, FileOnDisk) else x for name, x in bundle.files.items()}
        return replace(bundle, files=dict(files))


def build_export_anywhere(
    policy: Policy, options: ExportOptions, place: Path, smaller: Smaller | None, progress: Progress
) -> Bundle:
    """The job of an export: `build_export`, in a child process if this one cannot write the format."""
    return with_eager_tensorflow(options.format, build_export, policy, options, place, smaller, progress=progress)


def _build(policy: Policy, options: ExportOptions, folder: Path, smaller: Smaller | None, progress: Progress) -> Bundle:
    assert (options.precision == "float32") == (smaller is None), "a smaller precision comes with its proof"
    free_large_copies(policy)  # of the checkpoint
    manifest = _write(policy, options, folder, smaller, progress)
    free_large_copies(policy)  # that the back end made
    form = format_named(options.format)
    backend, lack = form.backend(), None
    if isinstance(backend, CompiledBackend):
        manifest["footprint"], lack = asdict(backend.footprint(folder)), backend.why_it_cannot_run()
    progress(0.7, f"Verifying in {form.runtime}")
    verification = Verification.skipped(lack) if lack else verify_folder(folder, manifest, None, policy.subject)
    # Running an export may have left bytecode.
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts[-2:])
    on_disk = {path.relative_to(folder).as_posix(): FileOnDisk(path, file_hash(path)) for path in paths}
    hashes = {name: on_disk[name].sha256 for name in sorted(on_disk)}
    manifest |= {"verification": verification.as_data(), "files": list(on_disk), "sha256": hashes}
    return Bundle({**on_disk, MANIFEST: as_json(manifest)}, manifest, verification)


def _write(
    policy: Policy, options: ExportOptions, folder: Path, smaller: Smaller | None, progress: Progress
) -> dict[str, Any]:
    """Writes every file but the manifest, and gives that as far as it is known."""
    form, target = format_named(options.format), target_named(options.target)
    traced = traced_network(policy, options)
    interface = interface_of(policy, traced, options)
    policy.require_finite(traced)
    progress(0.05, "Running a test episode")
    # The episode is of the network as it was traced, so that a fault in any later change to it shows.
    rounded = smaller.rounding.applied_to(policy) if smaller else policy
    source, reference = reference_episode(rounded, traced, options)
    episode = port_episode(rounded, interface, reference)
    manifest = make_manifest(policy, interface, options)
    manifest["episode_source"] = f"{source} with its kernels in {options.precision}" if smaller else source
    progress(0.1, f"Loading {form.runtime}")
    backend = form.backend()

    progress(0.4, f"Writing {form.title}")
    interface, model_folder = replace(interface, network=optimise(interface.network)), folder / target.model_folder
    model_folder.mkdir(exist_ok=True)
    metadata = {METADATA_KEY: json.dumps(manifest)}
    told = WriteOptions(options.precision, options.name or PLAIN.prefix, metadata, episode)
    if smaller:
        proof = write_smaller(options.format, interface.network, rounded, smaller, model_folder, told)
        manifest["precision"] = asdict(proof)
    elif not target.write_model(interface, policy.weights, model_folder):
        backend.write(interface.network, policy.weights, model_folder, told)
    write_vectors(folder, manifest, episode, interface.network.initial_state)
    (folder / "agent.py").write_text(agent_source(manifest, form), encoding="utf-8")
    (folder / "example.py").write_text(example_source(manifest, form), encoding="utf-8")
    if options.target:
        first_step = {name: array[:1] for name, array in episode.items()} | interface.network.initial_state
        manifest["target"] |= target.add_files(folder, manifest, first_step)
    return manifest


def export_output(out: str | os.PathLike[str], force: bool, source: str) -> Output:
    """The folder for the exports of the checkpoint at `source`. Raises now, before any work, if it will not do."""
    return Output(out, EXPORT, force, [source])


def write_exports(bundles: Mapping[str | None, Bundle], output: Output) -> list[ExportReport]:
    """Writes all or nothing. The bundle under None goes into the folder itself, any other into a subfolder."""
    names = subfolder_names(key for key in bundles if key is not None)
    files: dict[str, Content] = {}
    reports = []
    for key, bundle in bundles.items():
        place = "" if key is None else f"{names[key]}/"
        files |= {place + name: content for name, content in bundle.files.items()}
        reports.append(report_of(output.folder / place, bundle.manifest, bundle.verification))
    if names:
        files[INDEX] = make_index({name: bundles[key].manifest for key, name in names.items()})
    output.write(files)
    for bundle in bundles.values():
        note_as_written_here(bundle.manifest)
    return reports
