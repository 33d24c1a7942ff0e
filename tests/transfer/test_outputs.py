"""Imported weights give their source model's outputs, which Keras and torch recorded or compute here."""

import re
import warnings

import numpy as np
import pytest
import torch

import rlmodel_studio as studio
from rlmodel_studio.network.graph import next_state
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.rllib.pretrained.nets import stored_net
from rlmodel_studio.transfer.blocks import converted
from rlmodel_studio.transfer.mapping import Mapping
from tests.cases import case
from tests.transfer.helpers import CURRENT, OLD, module_net

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

CARTPOLES = ("ray2.61-ppo-torch-cartpole-trained", "ray2.9-ppo-torch-cartpole-trained")
TARGETS = {
    "keras-mlp": CARTPOLES,
    "torch-mlp": CARTPOLES,
    "keras-conv": ("ray2.61-ppo-torch-cnn",),
    "keras-lstm": ("ray2.61-ppo-torch-lstm-prev-action",),
}
WHOLE = [
    pytest.param(file, target, id=f"{folder}/{file.name} into {target}")
    for folder, targets in TARGETS.items()
    for file in sorted((CURRENT / folder).iterdir())
    for target in targets
    if file.name != "io.npz"
]


def imported(file, name, tmp_path, **choices):
    return studio.open(studio.import_weights(file, case(name).checkpoint, tmp_path / "out", **choices))


def run(policy, inputs, layer_role=None):
    """On inputs as the network takes them, `[batch, time, ...]` where it has a state."""
    network = policy.trace(TraceOptions(bare=True))
    name = next((layer.name for layer in network.layers if layer.role == layer_role), None)
    state = {key: np.repeat(value, len(inputs), 0) for key, value in network.initial_state.items()}
    results = []
    for step in inputs.swapaxes(0, 1) if state else [inputs]:
        outputs, layers = NumpyRun(network, policy.weights).with_layers({"obs": step, **state})
        state = next_state(outputs)
        results.append(layers[name] if layer_role else outputs["action_dist_inputs"])
    return np.stack(results, 1) if state else results[0]


def changed(before, after):
    old, new = before.stored().tensors, after.stored().tensors
    assert list(old) == list(new)
    return {name for name in old if not np.array_equal(old[name], new[name])}


@pytest.mark.parametrize(("file", "target"), WHOLE)
def test_loaded_whole_a_file_gives_its_models_outputs(file, target, tmp_path):
    recorded = np.load(file.parent / "io.npz")
    found = run(imported(file, target, tmp_path).policy(), recorded["inputs"])
    np.testing.assert_allclose(found, recorded["outputs"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("copy_to_critic", [False, True])
@pytest.mark.parametrize("target", CARTPOLES)
@pytest.mark.parametrize(
    ("name", "features"),
    [
        ("keras-backbone/backbone.weights.h5", "keras-backbone"),
        ("torch-backbone/backbone.pt", "torch-backbone"),
        ("keras-mlp/model.h5", "keras-backbone"),
        ("torch-mlp/model.safetensors", "torch-backbone"),
    ],
)
def test_a_backbone_changes_only_its_layers(name, features, target, copy_to_critic, tmp_path):
    copy = imported(CURRENT / name, target, tmp_path, backbone="mlp" in name, copy_to_critic=copy_to_critic)
    towers, recorded = ("actor", "critic")[: 1 + copy_to_critic], np.load(CURRENT / features / "io.npz")
    hidden = {binding.stored for binding in copy.policy().bindings if str(binding.role).startswith(towers)}
    assert changed(studio.open(case(target).checkpoint), copy) == hidden
    assert len(hidden) == 4 * len(towers)
    for tower in towers:
        np.testing.assert_allclose(run(copy.policy(), recorded["inputs"], f"{tower}/1"), recorded["outputs"], atol=1e-5)


@pytest.mark.parametrize("name", ["weights_only.h5", "whole_model.h5", "weights.npy"])
def test_keras_2_files_bring_back_rllibs_outputs_in_a_custom_model(name, tmp_path):
    custom = case("ray0.8-ppo-tf-custom-keras")
    zeros = {key: np.zeros_like(tensor) for key, tensor in custom.stored().tensors.items()}
    np.savez(tmp_path / "zeros.npz", **zeros)
    blank = studio.import_weights(tmp_path / "zeros.npz", custom.checkpoint, tmp_path / "blank")
    assert not any(tensor.any() for tensor in studio.open(blank).stored().tensors.values())

    tensors = studio.open(studio.import_weights(OLD / name, blank, tmp_path / "out")).stored().tensors

    def dense(x, layer):
        return x @ tensors[f"default_policy/{layer}/kernel"] + tensors[f"default_policy/{layer}/bias"]

    hidden = np.maximum(dense(custom.episode["obs"], "layer1"), 0)
    np.testing.assert_allclose(dense(hidden, "out"), custom.episode["action_dist_inputs"], atol=1e-5)
    np.testing.assert_allclose(dense(hidden, "value")[:, 0], custom.episode["value"], atol=1e-5)


@pytest.mark.parametrize("name", ["backbone_only.h5", "supervised_model.h5"])
def test_a_keras_2_backbone_changes_only_its_layer(name, tmp_path):
    copy = imported(OLD / name, "ray0.8-ppo-tf-custom-keras", tmp_path)
    before = studio.open(case("ray0.8-ppo-tf-custom-keras").checkpoint)
    assert changed(before, copy) == {"default_policy/layer1/kernel", "default_policy/layer1/bias"}
    assert copy.stored().tensors["default_policy/layer1/kernel"].sum() == pytest.approx(5.394948842469603)


@pytest.mark.parametrize(
    ("name", "convolutions", "widths"),
    [("ray2.61-ppo-torch-cnn", 3, (30, 17, 4)), ("ray1.13-ppo-tf-vision", 2, (180, 11, 5))],
    ids=["a module that flattens channels last", "convolutions in place of the dense layers"],
)
def test_a_torch_cnn_that_flattens_channels_first(name, convolutions, widths, tmp_path):
    torch.manual_seed(0)
    nn, policy = torch.nn, case(name).policy()
    layers, channels = [], 3
    for node in [node for node in policy.network.nodes if node.op == "conv2d"][:convolutions]:
        top, bottom, left, right = node.settings["pads"]
        window = policy.network.nodes[node.inputs[1]].shape[:2]
        convolution = nn.Conv2d(channels, channels := node.shape[-1], window, node.settings["strides"])
        layers += [nn.ZeroPad2d((left, right, top, bottom)), convolution, nn.ReLU()]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(*widths[:2]), nn.ReLU(), nn.Linear(*widths[1:], bias=False))
    torch.save(model.state_dict(), tmp_path / "cnn.pt")
    images = 5 * torch.randn(6, *policy.observation_space.shape)
    found = run(imported(tmp_path / "cnn.pt", name, tmp_path).policy(), images.numpy())
    np.testing.assert_allclose(found, model(images.permute(0, 3, 1, 2)).detach(), atol=1e-5)


@pytest.mark.parametrize("suffix", ["keras", "h5", "weights.h5"])
@pytest.mark.parametrize("kind", ["nested", "nested twice", "subclassed", "two towers"])
def test_keras_models_as_people_build_them(kind, suffix, tmp_path):
    import keras

    def dense(units, name=None):
        return keras.layers.Dense(units, "tanh" if units == 32 else None, bias_initializer="random_normal", name=name)

    class Subclassed(keras.Model):
        def __init__(self, **arguments):
            super().__init__(**arguments)
            self.stem, self.middle, self.head = dense(32), dense(32), dense(2)

        def call(self, x):
            return [self.head(self.middle(self.stem(x)))]

    x, inputs = keras.Input((4,)), np.random.default_rng(0).normal(size=(5, 4)).astype("f4")
    backbone = keras.Sequential([keras.Input((4,)), keras.layers.Dense(32), keras.layers.Activation("tanh"), dense(32)])
    model = {
        "nested": lambda: keras.Model(x, dense(2)(backbone(x))),
        "nested twice": lambda: keras.Sequential([x, *(keras.Sequential([dense(32, "fc")]) for _ in "ab"), dense(2)]),
        "subclassed": Subclassed,
        "two towers": lambda: keras.Model(x, [dense(units)(dense(32)(dense(32)(x))) for units in (2, 1)]),
    }[kind]()
    due, file = keras.tree.flatten(model(inputs))[0], tmp_path / f"model.{suffix}"
    (model.save_weights if suffix == "weights.h5" else model.save)(file)
    if (kind, suffix) == ("two towers", "weights.h5"):  # nothing in it says which layer belongs to which tower
        with pytest.raises(studio.StudioError, match="ambiguous"):
            imported(file, CARTPOLES[0], tmp_path)
    else:
        with warnings.catch_warnings(record=True, action="always") as given:
            copy = imported(file, CARTPOLES[0], tmp_path)
        np.testing.assert_allclose(run(copy.policy(), inputs), due, atol=1e-5)
        assert not [one for one in given if re.search("trained on|not carried", str(one.message))]


def test_a_torch_lstm_goes_into_tensorflows_nameless_list(tmp_path):
    torch.manual_seed(0)
    nn, weights = torch.nn, case("ray2.9-ppo-tf2-lstm").policy().weights
    sizes = [weights[f"{role}/kernel"].shape for role in ("actor/0", "actor/1", "memory/logits")]
    model = nn.ModuleDict(
        {
            "body": nn.Sequential(nn.Linear(*sizes[0]), nn.Tanh(), nn.Linear(*sizes[1]), nn.Tanh()),
            "memory": nn.LSTM(sizes[1][1], sizes[2][0], batch_first=True),
            "head": nn.Linear(*sizes[2]),
        }
    )
    torch.save(model.state_dict(), tmp_path / "lstm.pt")
    inputs = torch.randn(3, 7, sizes[0][0])
    found = run(imported(tmp_path / "lstm.pt", "ray2.9-ppo-tf2-lstm", tmp_path).policy(), inputs.numpy())
    np.testing.assert_allclose(found, model.head(model.memory(model.body(inputs))[0]).detach(), atol=1e-5)


@pytest.mark.parametrize(("source", "target"), [CARTPOLES, CARTPOLES[::-1]])
def test_a_checkpoints_policy_crosses_stacks_with_its_value(source, target, tmp_path):
    policy, episode = imported(case(source).checkpoint, target, tmp_path).policy(), case(source).episode
    outputs = NumpyRun(policy.network, policy.weights)({"obs": episode["obs"]})
    for name in ("action_dist_inputs", "value"):
        np.testing.assert_allclose(outputs[name], episode[name], rtol=1e-4, atol=1e-4)


def test_a_policy_that_was_saved_as_one_vector_gives_its_layers():
    old = case("ray0.6.6-ppo-tf-shared")
    source = stored_net(old.stored(), "checkpoint", old.policy().observation_space, old.policy().action_space)
    target = module_net("Box(-1, 1, (5,))", "Discrete(3)", fcnet_hiddens=[6, 6], vf_share_layers=True)
    layers = {new.role: converted(source, own, new) for own, new in Mapping.propose(source, target).pairs}
    x = old.episode["obs"]
    for role, activation in (("actor/0", np.tanh), ("actor/1", np.tanh), ("logits", np.asarray)):
        x = activation(x @ layers[role]["kernel"] + layers[role]["bias"])
    np.testing.assert_allclose(x, old.episode["action_dist_inputs"], atol=1e-5)
