"""The step that stacks the latest observations."""

from dataclasses import dataclass

import numpy as np

from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import has_started, window
from rlmodel_studio.network.tracing import FLOAT, Tensor, concat
from rlmodel_studio.policy.history import Past
from rlmodel_studio.policy.observed import Observed


@dataclass(frozen=True)
class StackFrames:
    """Joins the last `count` observations along their last axis, oldest first."""

    count: int
    repeats_first: bool = False  # the first frame stands for those before the start, which are otherwise zeros

    def apply(self, seen: Observed, past: Past) -> Observed:
        return Observed.of(_stacked(seen.array("frame stacking").cast(), self))


def _stacked(frame: Tensor, step: StackFrames) -> Tensor:
    frame = frame.reshape(*frame.shape[1:], 1) if len(frame.shape) == 3 else frame
    meaning = f"the last {step.count - 1} frames, oldest first"
    if not step.repeats_first:
        return window(frame, step.count, meaning)
    tracer, started = frame.tracer, has_started(frame.tracer)
    older = tracer.state(np.zeros((*frame.shape[1:-1], step.count - 1), FLOAT), meaning)
    with tracer.layer(Label("window"), "Window"):
        whole = concat([older + frame * (1.0 - started.reshape(1, 1, 1)), frame])
    tracer.remember(older, whole.slice(1, step.count))
    return whole
