"""The worker that builds RLlib's models and connectors from the user's code."""

from functools import partial

from rlmodel_studio.policy.provenance import RAY
from rlmodel_studio.user_code import process

_WORKER = process.Worker("rllib.custom_models.worker.serve", RAY, builds_pythons=True)
run_worker, raised = partial(process.run_worker, _WORKER), partial(process.raised, _WORKER)
