"""The Keras model and the torch module: their layers, fine-tuning them, and the way back into a checkpoint."""

import runpy

import keras
import numpy as np
import pytest
import torch

import rlmodel_studio as studio
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.rllib.pretrained.nets import stored_net
from rlmodel_studio.transfer.mapping import Mapping
from rlmodel_studio.workflows.import_weights import read_source
from tests.cases import BUILT_IN, case
from tests.conformance import first_mismatch
from tests.exports.helpers import export

pytestmark = pytest.mark.slow

FORMS = ("keras", "torch-module")
LSTM = case("ray2.9-ppo-tf2-lstm")
VARIED = [case("ray0.8-ppo-tf-cartpole-defaults"), LSTM, *(
    next(found for found in BUILT_IN if all(word in str(found) for word in words))
    for words in (("ray2.61", "ppo", "lstm"), ("attention",), ("torch", "cnn"), ("sac", "torch"))
)]  # fmt: skip


def inputs_of(found, policy):
    rows = len(found.episode["action_dist_inputs"])
    start = {name: np.repeat(value, rows, 0) + 1 for name, value in policy.network.initial_state.items()}
    return {name: (start | found.episode)[name].astype(port.dtype) for name, port in policy.network.inputs.items()}


def fine_tuned(form, folder, inputs):
    """The file that a user saves after a step of training, and the outputs of the model in it."""
    if form == "keras":
        model = keras.saving.load_model(folder / "model.keras")
        head = keras.Model(model.input, model.output["action_dist_inputs"])
        head.compile(keras.optimizers.SGD(0.05), "mse", run_eagerly=True)
        head.train_on_batch(inputs, np.ones_like(head(inputs)))
        model.save(folder.parent / "tuned.keras")
        return folder.parent / "tuned.keras", np.asarray(head(inputs))
    module = runpy.run_path(str(folder / "model.py"))["load"]()
    tensors = {name: torch.tensor(value) for name, value in inputs.items()}
    ((module(**tensors)["action_dist_inputs"] - 1) ** 2).mean().backward()
    torch.optim.SGD(module.parameters(), 0.05).step()
    torch.save(module.state_dict(), folder.parent / "tuned.pt")
    return folder.parent / "tuned.pt", module(**tensors)["action_dist_inputs"].detach().numpy()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("found", VARIED, ids=str)
def test_it_gives_rllibs_answers_and_comes_back_fine_tuned(tmp_path, form, found):
    policy = found.policy()
    folder, inputs = export(policy, tmp_path, form), inputs_of(found, policy)
    assert first_mismatch(folder, form, found.episode) is None
    file, due = fine_tuned(form, folder, inputs)

    copy = studio.import_weights(file, into=found.checkpoint, out=tmp_path / "copy", **spaces_of(found))
    imported = studio.open(copy).policy(**spaces_of(found))
    before, after = (NumpyRun(each.network, each.weights)(inputs)["action_dist_inputs"] for each in (policy, imported))
    np.testing.assert_allclose(after, due, rtol=1e-4, atol=1e-4)
    assert np.abs(before - due).max() > 1e-3


def spaces_of(found):
    keys = () if found.stored().observation_space else ("observation_space", "action_space")
    return {key: found.about_policy[key] for key in keys}


def test_the_keras_model_has_named_layers_of_keras_itself(tmp_path):
    model = keras.saving.load_model(export(LSTM.policy(), tmp_path, "keras") / "model.keras", safe_mode=True)
    kinds = {layer.name: type(layer).__name__ for layer in model.layers if layer.weights}
    assert kinds["memory_logits"] == kinds["memory_value"] == "Dense" and sorted(set(kinds.values())) == [
        "Dense",
        "LSTM",
    ]


def test_the_torch_module_is_made_of_torchs_own_layers(tmp_path):
    module = runpy.run_path(str(export(LSTM.policy(), tmp_path, "torch-module") / "model.py"))["load"]()
    assert {type(layer) for layer in module.children()} == {torch.nn.Linear, torch.nn.LSTMCell}
    assert not list(module.parameters(recurse=False))


def test_a_keras_model_samples_in_predict_too(tmp_path):
    found = VARIED[0]
    model = keras.saving.load_model(export(found.policy(), tmp_path, "keras", sample=True) / "model.keras")
    actions = model.predict({"obs": np.repeat(found.episode["obs"][:1], 4000, 0)}, batch_size=2000, verbose=0)["action"]
    logits = found.episode["action_dist_inputs"][0]
    assert abs(actions.mean() - 1 / (1 + np.exp(logits[0] - logits[1]))) < 0.04  # five standard errors


@pytest.mark.thorough
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("found", BUILT_IN, ids=str)
def test_all_of_the_corpus_gives_rllibs_answers_and_comes_back_whole(tmp_path, form, found):
    policy = found.policy()
    folder = export(policy, tmp_path, form)
    assert first_mismatch(folder, form, found.episode) is None
    target = stored_net(found.stored(), str(found), policy.observation_space, policy.action_space)
    mapping = Mapping.propose(read_source(folder / ("model.keras" if form == "keras" else "state_dict.pt")), target)
    in_use = {layer.name for layer in policy.network.layers if not layer.unused} & target.blocks.keys()
    assert {mapping.rows[name].reason for name in in_use} == {"role"}
    for name, tensor in mapping.tensors().items():
        if name not in target.copies and not (form == "keras" and "bias_" in name):  # Keras has the two biases' sum
            np.testing.assert_array_equal(tensor, target.tensors[name], name)
