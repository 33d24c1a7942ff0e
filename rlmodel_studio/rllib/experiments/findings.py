"""Looks in a trial's log for the usual ways in which training goes wrong, and says what it finds in plain words.

Each rule compares a curve with itself, so none depends on an environment's scale of rewards.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.rllib.experiments import metric_names as names
from rlmodel_studio.rllib.experiments.diagnosis import Diagnosis, Finding, Kind
from rlmodel_studio.rllib.experiments.metric_names import metric_title, of_policy, split_policy
from rlmodel_studio.rllib.experiments.naming import value_text
from rlmodel_studio.rllib.experiments.saved import SavedCheckpoint
from rlmodel_studio.rllib.experiments.trends import LEAST_ROWS, ReturnTrend, ending, return_trend
from rlmodel_studio.rllib.experiments.trials import Trial

COLLAPSED_SHARE, NO_ENTROPY = 0.1, 0.02  # Of a choice among actions: a share of its first entropy, or nats.
NARROWED_BY = 20  # Of a Gaussian: how many times narrower than at first.
ABRUPT_ROWS = 5
HIGH_KL, HUGE_KL, SPIKE_FACTOR, SPIKE_SHARE = 0.2, 1.0, 10, 0.02  # PPO aims at a KL of 0.01.
NO_VARIANCE = 0.05
Q_FACTOR = 100  # A Q-value may pass the returns of cut episodes by 1 / (1 - gamma).

_UNIT_GAUSSIAN_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)
_LOSSES = (names.TOTAL_LOSS, names.POLICY_LOSS, names.VALUE_LOSS, names.Q_LOSS, names.Q_MEAN, names.TD_ERROR)
_LEAST_ROWS_OF_LEARNER = 3
_NUMBERED = re.compile(r"(^In [\d,]+ )?iteration(s the|(?= \d))")  # where the word is for a place in the log


@dataclass(frozen=True)
class _Sign:
    """A finding that has yet to get its checkpoint."""

    kind: Kind
    seen: str
    metric: str = ""
    iteration: float | None = None


def diagnose(trial: Trial) -> Diagnosis:
    diagnosis = Diagnosis()
    with np.errstate(all="ignore"):
        signs = list(_Examination(trial, diagnosis).signs())
    # No checkpoint is good that is from after a collapse or a NaN, or of a policy that never learned.
    ruins = [sign.iteration or 0 for sign in signs if sign.kind in ("return-collapse", "not-finite", "return-flat")]
    for sign in signs:
        began = None if sign.iteration is None else int(sign.iteration)
        last_good = _last_before(trial, min(ruins if began is None else [*ruins, began], default=0))
        seen = _NUMBERED.sub(r"\1step\2", sign.seen) if trial.summary.counts_steps else sign.seen
        diagnosis.findings.append(Finding(sign.kind, seen, sign.metric, began, last_good))
    return diagnosis


def _last_before(trial: Trial, iteration: float) -> SavedCheckpoint | None:
    if trial.summary.is_renumbered:
        return None
    earlier = [
        saved for saved in trial.complete_checkpoints if saved.iteration is not None and saved.iteration < iteration
    ]
    return earlier[-1] if earlier else None


class _Examination:
    """Applies the rules to one trial, and notes in the diagnosis what it could and could not judge."""

    def __init__(self, trial: Trial, diagnosis: Diagnosis) -> None:
        self._trial, self._log, self._diagnosis = trial, trial.summary, diagnosis
        self._policies = sorted({split_policy(name)[1] for name in self._log.columns if names.is_learners(name)})
        self._trend: ReturnTrend | None = None
        self._is_learning = False  # Whether the return has risen, and has kept its gain.

    def signs(self) -> Iterator[_Sign]:
        status, log = self._trial.status, self._log
        if status.state == "failed":
            last = log.last(names.ITERATION) if len(log) else 0
            when = f"after iteration {last:,.0f}" if last else "before its first iteration ended"
            cause = f": {status.cause.rstrip('.')}" if status.cause else ""
            yield _Sign("failed", f"The trial crashed {when}{cause}.", iteration=last + 1)
        elif status.error:
            self._diagnosis.remarks.append(f"It was restarted after an error: {status.cause}")
        if log.is_skimmed or not len(log):
            self._skip("the log", "it is still being read" if log.is_skimmed else "it has no rows")
            return
        yield from self._return()
        yield from self._nan_return()
        if not self._policies:
            self._skip("the learner", "no loss is logged")
        for policy in self._policies:
            yield from self._nan_losses(policy)
            for metric, rule in (
                (names.ENTROPY, self._entropy),
                (names.KL, self._kl),
                (names.EXPLAINED_VARIANCE, self._value_function),
                (names.Q_MEAN, self._q_values),
            ):
                yield from self._apply(rule, of_policy(metric, policy))

    def _apply(self, rule: Callable[[str, Array, Array], _Sign | None], metric: str) -> Iterator[_Sign]:
        if metric not in self._log.columns:  # Each algorithm has only some of them.
            return
        values = self._log.column(metric)
        is_logged = ~np.isnan(values)
        least = LEAST_ROWS if metric.startswith(names.EXPLAINED_VARIANCE) else _LEAST_ROWS_OF_LEARNER
        if is_logged.sum() < least:
            self._skip(_subject(metric), f"it needs {least} iterations")
        elif sign := rule(metric, self._log.iterations[is_logged], values[is_logged]):
            yield sign
        else:
            self._diagnosis.passed.append(_subject(metric))

    def _skip(self, subject: str, reason: str) -> None:
        self._diagnosis.not_checked.append(f"{subject} ({reason})")

    def _return(self) -> Iterator[_Sign]:
        trend = self._trend = return_trend(self._log)
        if trend is None:
            self._skip("the return", "too few iterations have one")
        elif trend.fell_at is not None:
            seen = (
                f"The return fell from {value_text(trend.peak)} to {value_text(trend.end)}, "
                f"beginning at iteration {trend.fell_at:,.0f}, and has not recovered."
            )
            yield _Sign("return-collapse", seen, names.RETURN, trend.fell_at)
        elif trend.has_risen:
            self._is_learning = True
            self._diagnosis.passed.append("the return")
        elif trend.rows_of_learning < LEAST_ROWS:
            self._skip("the return", f"it needs {LEAST_ROWS} iterations of learning")
        elif (self._log.iterations[0] > 1 and not self._log.counts_steps) or self._log.is_renumbered:
            self._skip("whether the return rose", "the log begins in the middle of the training")
        elif len(self._policies) > 1 and self._is_contest():
            self._skip("whether the return rose", "what one policy wins, another loses")
        else:
            seen = (
                f"In {self._log.last(names.ITERATION):,.0f} iterations the return never rose clearly: "
                f"it began at {value_text(trend.start)} and ended at {value_text(trend.end)}."
            )
            yield _Sign("return-flat", seen, names.RETURN)

    def _is_contest(self) -> bool:
        """Whether the policies' returns move much more than their sum does."""
        total = self._log.points(names.RETURN)[1]
        own = [self._log.points(of_policy(names.RETURN, policy))[1] for policy in self._policies if policy]
        return any(len(each) and np.ptp(each) > 2 * np.ptp(total) for each in own)

    @property
    def _has_stalled(self) -> bool:
        """Whether the return is known to have collapsed, or never to have risen."""
        trend = self._trend
        return (
            trend is not None
            and not self._is_learning
            and (trend.fell_at is not None or trend.rows_of_learning >= LEAST_ROWS)
        )

    def _nan_return(self) -> Iterator[_Sign]:
        # While no episode has ended, the length is NaN too.
        is_bad = self._not_finite(names.RETURN) & np.isfinite(self._log.column(names.LENGTH))
        if is_bad.any():
            began = self._log.iterations[is_bad.argmax()]
            seen = f"The return was not a finite number at iteration {began:,.0f}, though episodes had ended."
            yield _Sign("not-finite", seen, names.RETURN, began)

    def _nan_losses(self, policy: str) -> Iterator[_Sign]:
        metrics = [of_policy(name, policy) for name in (*_LOSSES, names.ENTROPY)]
        metrics = [metric for metric in metrics if metric in self._log.columns]
        if not metrics:
            return
        is_bad = np.array([self._not_finite(metric) for metric in metrics])
        has_number: Array = np.logical_or.reduce([~np.isnan(self._log.column(metric)) for metric in metrics])
        # The new API stack logs NaN for all of an iteration that had no update. It is a fault if it lasts.
        last_number = len(has_number) - 1 - int(has_number[::-1].argmax()) if has_number.any() else -1
        is_empty = is_bad.any(0) & ~has_number
        after = np.arange(len(has_number)) > last_number
        earlier_gaps = int((is_empty & ~after)[int(has_number.argmax()) :].sum())
        is_lasting = (is_empty & after).sum() > (earlier_gaps if has_number.any() else _LEAST_ROWS_OF_LEARNER - 1)
        is_fault = is_bad.any(0) & (has_number | (after & is_lasting))
        if is_fault.any():
            row = int(is_fault.argmax())
            metric, began = metrics[int(is_bad[:, row].argmax())], self._log.iterations[row]
            what = "NaN" if np.isnan(self._log.column(metric)[row]) else "infinite"
            yield _Sign(
                "not-finite", f"{_sentence_start(metric)} became {what} at iteration {began:,.0f}.", metric, began
            )
        elif self._log.is_from_events:
            self._skip("NaN", "Tune leaves it out of event files")
        else:
            self._diagnosis.passed.append(f"NaN ({policy})" if policy else "NaN")

    def _not_finite(self, metric: str) -> Array:
        return np.asarray(np.isinf(self._log.column(metric)) | self._log.logged_nan.get(metric, False))

    def _entropy(self, metric: str, iterations: Array, values: Array) -> _Sign | None:
        start, end = float(values[0]), ending(values)
        if values.min() >= 0:
            limit = max(COLLAPSED_SHARE * start, NO_ENTROPY)
        else:  # Continuous actions: each has lost the logarithm of how much narrower it has become.
            limit = start - max(round(start / _UNIT_GAUSSIAN_ENTROPY), 1) * math.log(NARROWED_BY)
        if not end < limit or not values.any():
            return None
        low_from = int((values < limit).argmax())
        still_high = np.flatnonzero(values[:low_from] >= (start + limit) / 2)
        fell_from = int(still_high[-1]) + 1 if len(still_high) else 0
        is_abrupt = low_from - fell_from < ABRUPT_ROWS
        # A policy that has mastered its task may rightly become sure of itself.
        if not (self._has_stalled or (is_abrupt and not (self._trend and self._trend.is_near_best_episode))):
            self._diagnosis.remarks.append(f"{_sentence_start(metric)} is down to {end:.3g}, so it hardly explores.")
            return None
        how = f"has been down to {end:.3g} since the first update"
        if low_from:
            how = f"fell from {start:.3g} to {end:.3g}, most of the way by iteration {iterations[low_from]:,.0f}"
        seen = f"{_sentence_start(metric)} {how}."
        return _Sign("entropy-collapse", seen, metric, iterations[fell_from])

    def _kl(self, metric: str, iterations: Array, values: Array) -> _Sign | None:
        usual = float(np.median(values))
        is_spike = (values > max(HIGH_KL, SPIKE_FACTOR * usual)) | (values > HUGE_KL)
        if not is_spike.any():
            return None
        began, highest = iterations[is_spike.argmax()], values.max()
        seen = f"{_sentence_start(metric)} of one update reached {highest:.3g} "
        seen += f"at iteration {iterations[values.argmax()]:,.0f}, where about 0.01 is usual."
        if self._is_learning and is_spike.mean() < SPIKE_SHARE:
            self._diagnosis.remarks.append(f"{seen} The return has held.")
            return None
        return _Sign("kl-spike", seen, metric, began)

    def _value_function(self, metric: str, iterations: Array, values: Array) -> _Sign | None:
        half = len(values) // 2
        explained = float(np.median(values[half:]))
        if not explained < NO_VARIANCE:
            return None
        seen = f"{_sentence_start(metric)} has been about {round(explained, 2) + 0:g} "
        seen += f"since iteration {iterations[half]:,.0f}, where 1 is perfect."
        losses = self._log.points(of_policy(names.VALUE_LOSS, split_policy(metric)[1]))[1][-half:]
        if self._trial.hyperparameters.get("vf_loss_coeff") == 0:
            seen += " With a vf_loss_coeff of 0, the critic is not trained."
        elif len(losses) == half and np.ptp(losses) < 1e-4 * losses.mean():
            seen += f" The value loss is stuck at {losses.mean():.4g}, so all of it is clipped."
        elif not self._has_stalled:
            # With RLlib's default vf_clip_param this is so in most runs, and many of them learn well.
            self._diagnosis.remarks.append(f"{seen} A higher vf_clip_param may let the critic learn.")
            return None
        return _Sign("value-function", seen, metric)

    def _q_values(self, metric: str, iterations: Array, values: Array) -> _Sign | None:
        returns = np.abs([self._log.column(name) for name in (names.RETURN, names.HIGHEST_RETURN, names.LOWEST_RETURN)])
        largest = float(returns[np.isfinite(returns)].max(initial=0))
        limit = Q_FACTOR * max(largest, 1)
        if not np.isfinite(returns).any() or not ending(np.abs(values)) > limit:
            return None
        seen = f"{_sentence_start(metric)} reached {values[-1]:.3g}, "
        seen += f"though no episode's return was beyond ±{value_text(largest)}."
        return _Sign("q-values", seen, metric, iterations[(np.abs(values) > limit / 10).argmax()])


def _subject(metric: str) -> str:
    title, policy = metric_title(split_policy(metric)[0]), split_policy(metric)[1]
    subject = f"the {title if title[1].isupper() or title[1] == ' ' else title[0].lower() + title[1:]}"
    return f"{subject} of {policy}" if policy else subject


def _sentence_start(metric: str) -> str:
    return "T" + _subject(metric)[1:]
