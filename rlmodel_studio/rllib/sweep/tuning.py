"""Runs the search, or the proof that pretrained weights arrive, under Tune."""

import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs.embedded import private_ray
from rlmodel_studio.rllib.pretrained.hooks import PROOF, attach, proving_hooks
from rlmodel_studio.rllib.pretrained.variants import variants
from rlmodel_studio.rllib.pretrained.warm_start import Start, add_weights
from rlmodel_studio.rllib.sweep.experiment import Arguments
from rlmodel_studio.rllib.sweep.messages import DEFAULT_ITERATIONS, Look, Request, Result, TrialState, Update
from rlmodel_studio.rllib.sweep.saving import SaveBeforeStopping, saved_iteration
from rlmodel_studio.rllib.sweep.starts import arguments_of
from rlmodel_studio.transfer import review

_STATUS = {"PENDING": "waiting", "RUNNING": "running", "PAUSED": "paused", "TERMINATED": "done", "ERROR": "failed"}
_RESOURCES = {"num_env_runners", "num_learners", "evaluation_num_env_runners", "num_cpus_per_env_runner"}
_OURS = ("name", "local_dir", "storage_path", "verbose", "progress_reporter", "raise_on_failed_trial", "resume")
_RATES = ("lr", "actor_lr", "critic_lr", "alpha_lr")
_SECONDS_BETWEEN_UPDATES = 0.25


def search(
    request: Request,
    temp_folder: Path,
    report: Callable[[Update], None],
    cancelled: threading.Event,
    interrupt: Callable[[], None],
) -> Result:
    """Runs the request. Once it is `cancelled`, it calls `interrupt` as soon as its trials have saved."""
    notes: list[str] = []
    arguments = arguments_of(request, temp_folder, notes)
    if weights := request.weights:
        if arguments.get("restore"):
            cause = "it restores a checkpoint, whose weights would replace the pretrained ones"
            raise StudioError(request.config, cause, "Take `restore` out, or give no weights.")
        assert weights.net
        start = add_weights(arguments["config"], weights.net, weights.choices, weights.freeze, weights.policy)
        notes += dict.fromkeys(text for one in start.mappings for text in (review.tally(one), *review.warnings(one)))
        if request.out is None:
            arguments = _proof(arguments, start)
    if request.out:
        arguments = _limited(arguments, request, notes)
        _make_folder(request.out)
    report(Update(0, f"Connecting to {request.address}" if request.address else "Starting Ray", notes=tuple(notes)))

    storage, _, name = (request.out or f"{temp_folder}/proof").rstrip("/").replace(os.sep, "/").rpartition("/")
    stop = arguments.get("stop")
    last = stop.get("training_iteration") if isinstance(stop, dict) else None
    watcher = _Watcher(report, request.iterations_done, last)
    arguments = {key: value for key, value in arguments.items() if key not in _OURS}
    arguments["callbacks"] = [*(arguments.get("callbacks") or ()), watcher, SaveBeforeStopping(cancelled, interrupt)]
    with _ray(request, arguments["config"], temp_folder / "r"):
        tune.run(**arguments, name=name, storage_path=storage or "/", verbose=0, raise_on_failed_trial=False)
        trials = watcher.states()
        if cancelled.is_set():
            trials = tuple(t if t.name in watcher.ended else replace(t, status="cancelled") for t in trials)
        return Result(request.out, trials, cancelled.is_set())


def _make_folder(out: str) -> None:
    try:
        if "://" not in out:
            os.makedirs(out, exist_ok=True)
    except OSError as error:
        raise StudioError(out, f"it cannot be made ({error.strerror})", "Choose another folder.") from error


def _limited(arguments: Arguments, request: Request, notes: list[str]) -> Arguments:
    """Tune's arguments with the user's limits, and a last checkpoint of each trial."""
    stop = arguments.get("stop")
    if request.iterations:
        stop = (stop if isinstance(stop, dict) else {}) | {"training_iteration": request.iterations}
    elif not stop and not arguments.get("time_budget_s"):
        stop = {"training_iteration": DEFAULT_ITERATIONS}
        notes.append(f"The config does not say when to stop, so each trial runs {DEFAULT_ITERATIONS} iterations.")
    arguments = arguments | {"stop": stop, "num_samples": request.samples or arguments.get("num_samples", 1)}
    if isinstance(arguments["config"], AlgorithmConfig):
        checkpoints = arguments["checkpoint_config"] = arguments.get("checkpoint_config") or tune.CheckpointConfig()
        checkpoints.checkpoint_at_end = True
        checkpoints.checkpoint_frequency = request.checkpoint_every or checkpoints.checkpoint_frequency
    return arguments


def _proof(arguments: Arguments, start: Start) -> Arguments:
    """One iteration of each trial at learning rate 0."""
    config = arguments["config"]
    for key in _RATES:
        if getattr(config, key, None) is not None:
            setattr(config, key, 0.0)
    config.lr_schedule = None
    for overrides in config.algorithm_config_overrides_per_module.values():
        overrides.update({key: 0.0 for key in _RATES if key in overrides})
    if config.evaluation_interval:
        config.evaluation_interval = 1
    attach(config, proving_hooks(start.policy_id, start.plans))
    return {"run_or_experiment": arguments["run_or_experiment"], "config": config, "stop": {"training_iteration": 1}}


@contextmanager
def _ray(request: Request, config: Any, temp_folder: Path) -> Iterator[None]:
    if request.address:
        try:
            ray.init(address=request.address, logging_level="ERROR")
        except Exception as error:
            advice = "Check the address, and that the cluster runs the same Ray and Python as this machine."
            raise StudioError(request.address, f"the Ray cluster could not be reached: {error}", advice) from error
        try:
            yield
        finally:
            ray.shutdown()
        return
    configs = variants(config, _RESOURCES) if isinstance(config, AlgorithmConfig) else []
    needs = [one.algo_class.default_resource_request(one).required_resources for one in configs]
    # Tune would wait for ever for processors that this machine lacks. With more declared, a trial is merely slow.
    processors = max([os.cpu_count() or 1, *(math.ceil(need.get("CPU", 0)) for need in needs)])
    with private_ray(processors, temp_folder):
        present = ray.cluster_resources()
        for kind, count in (item for need in needs for item in need.items()):
            if count > present.get(kind, 0):
                cause = f"a trial needs {count:g} {kind}, and this machine has {present.get(kind, 0):g}"
                raise StudioError(request.config, cause, "Ask for less, or give a cluster's address.")
        yield


class _Watcher(tune.Callback):  # type: ignore[misc]
    """The Tune callback that reports each trial to the client."""

    def __init__(self, report: Callable[[Update], None], first: int, last: int | None) -> None:
        """The trials go from iteration `first` to `last`, if that is known."""
        self._report, self._first, self._length = report, first, last - first if last else math.inf
        self._trials: list[Any] = []
        self._total, self._last_time = 1, 0.0
        self._last: tuple[TrialState, ...] = ()
        self.ended: set[str] = set()

    def setup(self, total_num_samples: int | None = None, **_: Any) -> None:
        self._total = total_num_samples or 1

    def on_step_end(self, iteration: int, trials: list[Any], **_: Any) -> None:
        self._trials = trials
        just_ended = {str(trial) for trial in trials if trial.is_finished()} - self.ended
        self.ended |= just_ended
        # An ending is never held back: after the last one there is no later step to report it.
        is_due = just_ended or time.monotonic() - self._last_time >= _SECONDS_BETWEEN_UPDATES
        if not is_due or (states := self.states()) == self._last:
            return
        self._last, self._last_time, total = states, time.monotonic(), max(self._total, len(states))
        shares = [1.0 if s.name in self.ended else self._share(s.iteration) for s in states]
        running = sum(state.status == "running" for state in states)
        self._report(
            Update(sum(shares) / total, f"{len(self.ended)} of {total} trials ended, {running} running", states)
        )

    def _share(self, iteration: int) -> float:
        return min(max(iteration - self._first, 0) / self._length, 1)

    def states(self) -> tuple[TrialState, ...]:
        return tuple(map(_state, self._trials))


def _state(trial: Any) -> TrialState:
    result = trial.last_result or {}
    mean = result.get("env_runners", {}).get("episode_return_mean")
    return TrialState(
        name=str(trial),
        status=_STATUS[trial.status],
        settings={key: f"{v:.4g}" if isinstance(v, float) else str(v) for key, v in trial.evaluated_params.items()},
        iteration=result.get("training_iteration", 0),
        episode_return=None if mean is None or math.isnan(mean) else float(mean),
        error=_last_error(str(trial.get_error())) if trial.status == "ERROR" else None,
        looks=tuple(Look(*row) for row in result.get(PROOF, ())),
        saved_iteration=saved_iteration(trial),
    )


def _last_error(trace: str) -> str:
    errors = re.findall(r"^[\w.]*(?:Error|Exception|NotFound)\b.*", trace, re.MULTILINE)
    return str((errors or trace.strip().splitlines() or ["it gave no reason"])[-1])
