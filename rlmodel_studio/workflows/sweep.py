"""Runs a Tune search from a config, or the proof that pretrained weights reach its trials."""

from dataclasses import replace

from rlmodel_studio.rllib.sweep.client import Search, default_out
from rlmodel_studio.rllib.sweep.messages import DEFAULT_ITERATIONS, Request, Result, TrialState, Update, Weights
from rlmodel_studio.workflows.import_weights import read_source

__all__ = [
    "DEFAULT_ITERATIONS",
    "Request",
    "Result",
    "Search",
    "TrialState",
    "Update",
    "Weights",
    "default_out",
    "prepare",
]


def prepare(request: Request) -> Search:
    """The search, ready to run or cancel. Its files are read now, so that a fault shows before the slow work."""
    if weights := request.weights:
        net = read_source(weights.file, weights.from_policy, weights.normalizer)
        request = replace(request, weights=replace(weights, net=net))
    return Search(request)
