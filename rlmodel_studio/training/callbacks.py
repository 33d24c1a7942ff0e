"""Callbacks for a training run: they show its network, save its wrappers, and export its checkpoints."""

import functools
import logging
import os
import posixpath
from pathlib import Path
from typing import Any

from pyarrow.fs import FileSystem, LocalFileSystem
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback

from rlmodel_studio.errors import StudioError
from rlmodel_studio.workflows.export import ExportOptions, export, export_output, require_format, select
from rlmodel_studio.workflows.live_summary import live_summary
from rlmodel_studio.workflows.opening import open_checkpoint
from rlmodel_studio.workflows.runners import InProcess
from rlmodel_studio.workflows.wrappers import SAVED_FILE, Folding, live_wrappers, with_wrappers

__all__ = ["ExportCallback", "SummaryCallback", "WrapperCallback"]

SUMMARY_FILE = "model_summary.txt"
_log = logging.getLogger(__name__)


class SummaryCallback(RLlibCallback):  # type: ignore[misc]
    """Prints each policy's layer table and saves it in the trial's folder: `config.callbacks(SummaryCallback)`."""

    def on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        try:
            text = str(live_summary(algorithm))
            print(text, flush=True)
            _save(algorithm, text + "\n")
        except Exception:  # a table is never worth a training run
            _log.exception("RLModel Studio could not list or save this model's layers; training goes on.")


def _save(algorithm: Any, text: str) -> None:
    # Under Tune, `logdir` is a scratch folder that is not copied to the results.
    storage = getattr(algorithm, "_storage", None)
    system, folder = (
        (storage.storage_filesystem, storage.trial_fs_path) if storage else (LocalFileSystem(), algorithm.logdir)
    )
    system.create_dir(folder)
    with system.open_output_stream(posixpath.join(folder, SUMMARY_FILE)) as file:
        file.write(text.encode())


class WrapperCallback(RLlibCallback):  # type: ignore[misc]
    """Saves the environment's wrappers and their statistics in each checkpoint: `config.callbacks(WrapperCallback)`."""

    def on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        # RLlib has no hook for a checkpoint. On the new stack, Tune's way to save one ends in `save_to_path` too.
        if algorithm.config.enable_rl_module_and_learner:
            algorithm.save_to_path = functools.partial(_save_to_path, algorithm, algorithm.save_to_path)
        else:
            algorithm.save_checkpoint = functools.partial(_save_checkpoint, algorithm, algorithm.save_checkpoint)


def _save_to_path(algorithm: Any, save: Any, path: Any = None, **options: Any) -> Any:
    written = save(path, **options)
    is_address = path is not None and "://" in os.fspath(path)
    _add_wrappers(algorithm, os.fspath(path if is_address else written), options.get("filesystem"))
    return written


def _save_checkpoint(algorithm: Any, save: Any, checkpoint_dir: Any) -> Any:
    result = save(checkpoint_dir)
    _add_wrappers(algorithm, os.fspath(checkpoint_dir), None)
    return result


def _add_wrappers(algorithm: Any, folder: str, system: Any) -> None:
    try:
        if system is None:
            system, folder = FileSystem.from_uri(folder if "://" in folder else os.path.abspath(folder))
        path = posixpath.join(folder, SAVED_FILE)
        if system.get_file_info(path).is_file:  # it is an earlier checkpoint's, and must not outlast a failure
            system.delete_file(path)
        content = live_wrappers(algorithm)
        with system.open_output_stream(path) as file:
            file.write(content)
    except StudioError as error:
        _log.warning("RLModel Studio did not save the wrappers; training goes on. %s", error)
    except Exception:  # the checkpoint itself is sound
        _log.exception("RLModel Studio could not save the wrappers; training goes on.")


class ExportCallback(tune.Callback):  # type: ignore[misc]
    """Exports each checkpoint into `exports/` in its trial's folder: `RunConfig(callbacks=[ExportCallback()])`."""

    def __init__(self, format: str = "savedmodel") -> None:
        require_format(format)  # a misspelt name should stop the run at its start, not at its first checkpoint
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
        output = export_output(out, force=True, checkpoint_path=path)
        checkpoint = open_checkpoint(path)
        selection = with_wrappers(select(checkpoint, None), checkpoint, Folding(), is_bare=False)
        reports = export(selection, output, ExportOptions(self._format), InProcess())
        for warning in (*selection.warnings, *reports[0].warnings):
            _log.warning("%s: %s", out, warning)
