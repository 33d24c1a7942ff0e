"""The logs of a Stable-Baselines3 run, as a trial's columns. It counts no iterations, so its steps stand for them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.agent_runs import agents_in, are_one_run, has_finished, steps_of
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.episode_logs import EVALUATIONS, Episodes, is_monitor_file, read_episodes, read_evaluations
from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.experiments import metric_names as names
from rlmodel_studio.rllib.experiments.columns import LOGGED_NAN, Columns, Pause
from rlmodel_studio.rllib.experiments.event_files import is_event_file, read_event_files
from rlmodel_studio.rllib.experiments.log_files import read_csv_log

_TABLE = "progress.csv"
_STEP_COUNTS = ("time/total_timesteps", "time/total timesteps", "timesteps_total")  # the last is an event's step
_SIGNS = (b"time/fps", b"rollout/ep_rew_mean", b"time/total_timesteps")
_WINDOW = 100  # episodes, as in rollout/ep_rew_mean
_MOST_POINTS = 500  # from Monitor's files
_COMMON_NAMES = {
    "rollout/ep_rew_mean": names.RETURN,
    "rollout/ep_len_mean": names.LENGTH,
    "eval/mean_reward": names.EVALUATION_RETURN,
    "time/time_elapsed": names.TIME,
    "train/approx_kl": names.KL,
    "train/kl_divergence_loss": names.KL,
    "train/explained_variance": names.EXPLAINED_VARIANCE,
    "train/policy_gradient_loss": names.POLICY_LOSS,
    "train/policy_loss": names.POLICY_LOSS,
    "train/actor_loss": names.POLICY_LOSS,
    "train/value_loss": names.VALUE_LOSS,
    "train/critic_loss": names.Q_LOSS,
    "train/loss": names.TOTAL_LOSS,
    "train/ent_coef": names.ALPHA,
    "train/learning_rate": "learning_rate",
}


def is_episode_log(name: str) -> bool:
    return is_monitor_file(name) or name == EVALUATIONS


def is_logger_file(file: Source) -> bool:
    """Whether Stable-Baselines3's logger wrote this table or event file."""
    with suppress(StudioError):
        if (file.name == _TABLE or is_event_file(file.name)) and file.is_file():
            head = file.read(0, 2**13)
            return any(sign in head for sign in _SIGNS)
    return False


def logger_folder(entries: list[Source]) -> Source | None:
    """The folder in which a run's logger wrote, such as PPO_1, if the run has just one."""
    inner = (each for each in entries if each.is_dir() and any(map(is_logger_file, each.children())))
    with suppress(StudioError):
        found = [each for each in inner if not agents_in(each)]
        return found[0] if len(found) == 1 else None
    return None


def is_agents_run(entries: list[Source]) -> bool:
    """Whether a folder with these entries has Stable-Baselines3's logs, and none of Tune's."""
    if any(entry.name in ("result.json", "params.json") or entry.name.startswith("checkpoint_") for entry in entries):
        return False
    if any(is_episode_log(entry.name) or is_logger_file(entry) for entry in entries):
        return True
    return any(entry.name.endswith(".zip") for entry in entries) and logger_folder(entries) is not None


class _BySteps(Columns):
    """Rows that are numbered by their step count."""

    def add_rows(self, logged: Sequence[str], rows: Sequence[Sequence[float | None]]) -> None:
        count = next((logged.index(name) for name in _STEP_COUNTS if name in logged), None)
        kept = [at for at, name in enumerate(logged) if name != names.ITERATION]
        numbered: list[Any] = [[None if count is None else row[count], *(row[at] for at in kept)] for row in rows]
        super().add_rows([names.ITERATION, *(logged[at] for at in kept)], numbered)


def read_agent_logs(run: Source, entries: list[Source], pause: Pause) -> tuple[dict[str, Array], set[str], int]:
    """The columns, the names that were logged, and how many lines are damaged."""
    logged, table = _logged(entries, pause)
    episodes = read_episodes([entry for entry in entries if is_monitor_file(entry.name) and entry.is_file()])
    evaluations = read_evaluations(run / EVALUATIONS) if (run / EVALUATIONS).is_file() else None
    agents = agents if are_one_run(agents := agents_in(run)) else []
    rows: list[Any] = [logged.get(names.ITERATION, ()), evaluations[0] if evaluations else ()]
    if names.RETURN not in logged:
        rows.append(episodes.steps[:: -max(len(episodes.steps) // _MOST_POINTS, 1)])
    if any(map(len, rows)):
        rows.append([count for count in map(steps_of, agents) if count >= 0])
    steps = np.unique(np.concatenate(rows))
    if not len(steps):
        return {}, set(), table.lost + episodes.lost
    columns = {name: _at(steps, logged[names.ITERATION], values) for name, values in logged.items()}
    for name, values in _of_episodes(episodes, steps).items():
        columns[name] = np.where(np.isnan(columns[name]), values, columns[name]) if name in columns else values
    if evaluations:
        columns[names.EVALUATION_RETURN] = _at(steps, *evaluations)
    columns |= {names.ITERATION: steps, names.STEPS: steps, names.DONE: np.zeros(len(steps))}
    columns[names.DONE][-1] = any(map(has_finished, agents))
    return columns, table.names - {names.ITERATION}, table.lost + episodes.lost


def _logged(entries: list[Source], pause: Pause) -> tuple[dict[str, Array], Columns]:
    """What the logger wrote, under its own names and the common ones. Its table has more digits than its events."""
    files, table = list(filter(is_logger_file, entries)), _BySteps(None)
    if not files and (folder := logger_folder(entries)):
        files = list(filter(is_logger_file, folder.children()))
    if csv := next((file for file in files if file.name == _TABLE), None):
        read_csv_log(csv, table, pause)
    elif files:
        read_event_files(files, table, pause)
    logged = table.by_iteration()
    logged |= {common: logged[own] for own, common in _COMMON_NAMES.items() if own in logged}
    if (loss := logged.get("train/entropy_loss")) is not None:
        logged[names.ENTROPY] = np.where(loss == LOGGED_NAN, loss, -loss)
    return logged, table


def _at(steps: Array, own_steps: Array, values: Array) -> Array:
    column = np.full(len(steps), math.nan)
    column[steps.searchsorted(own_steps)] = values
    return column


def _of_episodes(episodes: Episodes, steps: Array) -> dict[str, Array]:
    """At each step count, the means over the last episodes that had ended by then."""
    if not len(episodes.steps):
        return {}
    ends = episodes.steps.searchsorted(steps, "right")
    # Steps well past the last episode are of a later training, which the files do not cover.
    is_covered = (ends > 0) & (steps <= episodes.steps[-1] * 1.05 + episodes.lengths.max())

    def means(values: Array) -> Array:
        windows = (values[max(end - _WINDOW, 0) : end] for end in np.maximum(ends, 1))
        return np.where(is_covered, [window.mean() for window in windows], math.nan)

    times = np.where(is_covered, episodes.times[ends - 1], math.nan)
    with np.errstate(all="ignore"):
        averaged = {names.RETURN: means(episodes.returns), names.LENGTH: means(episodes.lengths)}
    return averaged | {names.TIMESTAMP: times, names.TIME: times - episodes.began_at}
