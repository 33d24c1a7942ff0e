"""Callbacks for a training run: one shows each trial's network, the other exports each checkpoint."""

import logging
import posixpath
from pathlib import Path
from typing import Any

from pyarrow.fs import LocalFileSystem
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.formats import format_named
from rlmodel_studio.exports.isolation import in_fit_process
from rlmodel_studio.exports.job import build_export, export_output, write_exports
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.summary import summary_text
from rlmodel_studio.rllib.architectures.spec import TraceOptions
from rlmodel_studio.rllib.checkpoints.read import read_checkpoint
from rlmodel_studio.rllib.live_layers import module_layers, policy_layers
from rlmodel_studio.rllib.loading.load import load_policy

__all__ = ["ExportCallback", "SummaryCallback"]

SUMMARY_FILE = "model_summary.txt"
_log = logging.getLogger(__name__)


class SummaryCallback(RLlibCallback):  # type: ignore[misc]
    """Prints each policy's layer table and saves it in the trial's folder: `config.callbacks(SummaryCallback)`."""

    def on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        try:
            text = "\n\n".join(summary_text(f"Policy: {name}", layers) for name, layers in _tables(algorithm).items())
            print(text, flush=True)
            _save(algorithm, text + "\n")
        except Exception:  # a table is never worth a training run
            _log.exception("RLModel Studio could not list or save this model's layers; training goes on.")


def _tables(algorithm: Any) -> dict[str, tuple[Layer, ...]]:
    if algorithm.config.enable_rl_module_and_learner:  # the Learner has the critic, which an EnvRunner may lack
        results = algorithm.learner_group.foreach_learner(
            lambda learner: {name: module_layers(module.unwrapped()) for name, module in learner.module.items()}
        )
        return dict(next(iter(results)).get())
    return dict(algorithm.env_runner.foreach_policy(lambda policy, name: (name, policy_layers(policy))))


def _save(algorithm: Any, text: str) -> None:
    # Under Tune, `logdir` is a scratch folder that is not copied to the results.
    storage = getattr(algorithm, "_storage", None)
    system, folder = (
        (storage.storage_filesystem, storage.trial_fs_path) if storage else (LocalFileSystem(), algorithm.logdir)
    )
    system.create_dir(folder)
    with system.open_output_stream(posixpath.join(folder, SUMMARY_FILE)) as file:
        file.write(text.encode())


class ExportCallback(tune.Callback):  # type: ignore[misc]
    """Exports each checkpoint into `exports/` in its trial's folder: `RunConfig(callbacks=[ExportCallback()])`."""

    def __init__(self, format: str = "savedmodel") -> None:
        format_named(format)  # a misspelt name should stop the run at its start, not at its first checkpoint
        self._format = format

    def on_checkpoint(self, iteration: int, trials: Any, trial: Any, checkpoint: Any, **info: Any) -> None:
        is_local = isinstance(checkpoint.filesystem, LocalFileSystem)
        # Tune uploads what is in `local_path` to remote storage.
        folder = Path(checkpoint.path).parent if is_local else Path(trial.local_path)
        try:
            with checkpoint.as_directory() as path:
                self._export(path, folder / "exports" / Path(checkpoint.path).name)
        except StudioError as error:
            _log.warning("RLModel Studio did not export this checkpoint; training goes on. %s", error)
        except Exception:  # this runs in Tune's driver, where it would end every trial
            _log.exception("RLModel Studio could not export this checkpoint; training goes on.")

    def _export(self, path: str, out: Path) -> None:
        output = export_output(out, force=True, source=path)
        policies = {name: stored for name, stored in read_checkpoint(path).policies.items() if not stored.is_fixed}
        bundles = {
            name if len(policies) > 1 else None: in_fit_process(
                self._format, build_export, load_policy(stored, path), self._format, TraceOptions()
            )
            for name, stored in policies.items()
        }
        for warning in write_exports(bundles, output)[0].warnings:
            _log.warning("%s: %s", out, warning)
