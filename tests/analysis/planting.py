"""Real checkpoints with some of their tensors changed."""

from dataclasses import replace

from rlmodel_studio.rllib.checkpoints.read import read_checkpoint
from rlmodel_studio.workflows.loading import load_model
from tests.cases import case


def edited(checkpoint, edits):
    """Each edit changes a copy of the tensor of that name in place."""
    stored = checkpoint.policies["default_policy"]
    tensors = {name: tensor.copy() for name, tensor in stored.tensors.items()}
    for name, edit in edits.items():
        edit(tensors[name])
    return replace(checkpoint, policies={"default_policy": replace(stored, tensors=tensors)})


def model_of(name, edits=None):
    return load_model(edited(read_checkpoint(case(name).checkpoint), edits or {}), "default_policy")
