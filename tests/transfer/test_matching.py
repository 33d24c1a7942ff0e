import functools
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.pretrained.nets import stored_net
from rlmodel_studio.transfer import review
from rlmodel_studio.transfer.mapping import Ambiguous, Mapping
from rlmodel_studio.workflows import import_weights
from tests.cases import case
from tests.properties import examples
from tests.transfer.helpers import CURRENT, MLP, OLD, by_role, module_net, source_of, torch_tensors

read_source = functools.cache(import_weights.read_source)
RESIDUAL = {"conv": (8, 8, 3, 3), "bn": (8,)}
ACTOR = {"actor/0": "a", "actor/1": "b", "logits": "c"}


def proposal(target=None, ordered=True, **layers):
    return Mapping.propose(source_of(torch_tensors(**layers), ordered), target or module_net())


def test_a_plain_model_goes_to_the_actor_and_on_request_to_the_critic():
    mapping = proposal(a=(4, 32), b=(32, 32), c=(32, 2))
    assert by_role(mapping) == ACTOR
    assert by_role(mapping.copied_to_critic()) == ACTOR | {"critic/0": "a", "critic/1": "b"}
    assert by_role(mapping.backbone_only()) == {"actor/0": "a", "actor/1": "b"}
    assert list(review.counts(mapping).values()) == [3, 3, 160 + 1056 + 66, 160 + 1056 + 33, 0]


def test_a_shared_trunk_with_two_heads_fills_both_towers():
    mapping = proposal(a=(4, 32), b=(32, 32), c=(32, 2), d=(32, 1))
    assert by_role(mapping) == ACTOR | {"critic/0": "a", "critic/1": "b", "value": "d"}


@pytest.mark.parametrize("ordered", [True, False])
def test_towers_named_as_stable_baselines_names_them(ordered):
    towers = {f"mlp__{name}_net__{i}": (4 if i == 0 else 32, 32) for name in ("policy", "value") for i in (0, 2)}
    assert by_role(proposal(None, ordered, **towers, action_net=(32, 2), value_net=(32, 1))) == {
        "actor/0": "mlp.policy_net.0",
        "actor/1": "mlp.policy_net.2",
        "logits": "action_net",
        "critic/0": "mlp.value_net.0",
        "critic/1": "mlp.value_net.2",
        "value": "value_net",
    }


def test_a_separate_critics_head_does_not_go_onto_a_shared_trunk():
    layers = {"a": (4, 32), "b": (32, 32), "c": (32, 2), "vf__0": (4, 32), "vf__1": (32, 32), "vf__2": (32, 1)}
    assert by_role(proposal(module_net(vf_share_layers=True), **layers)) == ACTOR


def test_a_head_trained_on_a_deeper_trunk_is_left_out():
    assert by_role(proposal(a=(4, 32), b=(32, 32), x=(32, 32), c=(32, 2))) == {"actor/0": "a", "actor/1": "b"}


@examples(30)
@given(st.integers(1, 12).flatmap(lambda count: st.lists(st.sampled_from([4, 8]), min_size=count, max_size=count)))
def test_numbers_order_sorted_names_whatever_the_widths(sizes):
    layers = {f"net__{2 * i}": pair for i, pair in enumerate(zip([4, *sizes], [*sizes, 2], strict=True))}
    tensors = dict(sorted(torch_tensors(**layers).items()))
    mapping = Mapping.propose(source_of(tensors, ordered=False), module_net(fcnet_hiddens=sizes))
    due = {f"actor/{i}": f"net.{2 * i}" for i in range(len(sizes))} | {"logits": f"net.{2 * len(sizes)}"}
    assert by_role(mapping) == due


def test_a_residual_network_whose_order_was_lost_is_listed_as_people_write_it():
    shapes = {"conv1": (8, 3, 3, 3), "bn1": (8,)}
    shapes |= {f"layer{n}.{name}{m}": shape for n in (2, 10) for m in (1, 2) for name, shape in RESIDUAL.items()}
    shapes["fc"] = (5, 8)
    tensors = {f"{name}.weight": np.ones(shapes[name], "f4") for name in sorted(shapes)}
    assert list(source_of(tensors, ordered=False).blocks) == list(shapes)


def test_two_equal_models_are_asked_about_and_one_answer_settles_the_rest():
    layers = {f"{name}__{i}": pair for name in ("model", "ema") for i, pair in enumerate([(4, 32), (32, 32), (32, 2)])}
    mapping = proposal(**layers)
    with pytest.raises(Ambiguous, match=r"mlp\.0 could take model\.0 or ema\.0"):
        mapping.tensors()
    mapping = mapping.choose("encoder.actor_encoder.net.mlp.0", "ema.0")
    mapping.check()
    assert by_role(mapping) == {"actor/0": "ema.0", "actor/1": "ema.1", "logits": "ema.2"}


def test_square_layers_whose_order_the_format_lost_are_asked_about():
    mapping = proposal(module_net(fcnet_hiddens=[32] * 3), False, first=(4, 32), lower=(32, 32), upper=(32, 32))
    assert by_role(mapping) == {"actor/0": "first"}
    assert [row.options for row in mapping.rows.values() if row.options] == [("lower", "upper")] * 2


def test_interleaved_towers_without_names_are_asked_about():
    kernels = [np.ones(shape, "f4") for shape in [(4, 32), (4, 32), (32, 32), (32, 32), (32, 2), (32, 1)]]
    arrays = [array for kernel in kernels for array in (kernel, kernel[0])]
    with pytest.raises(Ambiguous):
        Mapping.propose(source_of({str(i): array for i, array in enumerate(arrays)}), module_net()).check()


def test_one_output_may_be_a_value_or_an_action():
    layers = {"a": (4, 32), "b": (32, 32), "c": (32, 1)}
    mapping = proposal(module_net(actions="Box(-1, 1, (1,))"), **layers)
    with pytest.raises(Ambiguous):
        mapping.check()
    as_critic = mapping.choose("encoder.critic_encoder.net.mlp.0", "a")
    mapping.choose("encoder.actor_encoder.net.mlp.0", "a").check()
    assert by_role(as_critic) == {"critic/0": "a", "critic/1": "b", "value": "c"}
    assert by_role(proposal(module_net(actions="Box(-1, 1, (1,))", free_log_std=True), **layers)) == ACTOR


def test_matching_nothing_is_an_error():
    with pytest.raises(StudioError, match=r"none of its layers \(dense 5 → 7\) is matched"):
        proposal(a=(5, 7)).check()


def test_names_win_over_order_in_a_model_that_is_not_recognised():
    target = source_of(torch_tensors(first=(8, 8), second=(8, 8)))
    mapping = proposal(target, net__second=(8, 8), net__first=(8, 8))
    assert by_role(mapping) == {"first": "net.first", "second": "net.second"}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("names", [("W{}", "b{}"), ("fc{}_w", "fc{}_b"), ("l{}.weight", "l{}.bias")])
def test_a_square_kernel_takes_the_layout_that_its_neighbours_show(names, transposed):
    kernels = [np.random.default_rng(i).normal(size=shape) for i, shape in enumerate([(4, 32), (32, 32)])]
    tensors = {}
    for i, kernel in enumerate(kernels):
        tensors |= {names[0].format(i): kernel.T if transposed else kernel, names[1].format(i): kernel[0]}
    target = stored_net(case("ray2.61-ppo-torch-cartpole-trained").stored(), "checkpoint")
    found = Mapping.propose(source_of(tensors), target).tensors()["encoder.actor_encoder.net.mlp.2.weight"]
    np.testing.assert_allclose(found, kernels[1].T, rtol=1e-6)


def test_values_that_are_not_finite_are_refused():
    tensors = torch_tensors(a=(4, 32))
    tensors["a.bias"][0] = np.nan
    target = stored_net(case("ray2.61-ppo-torch-cartpole-trained").stored(), "checkpoint")
    with pytest.raises(StudioError, match="a holds NaN"):
        Mapping.propose(source_of(tensors), target).tensors()


@pytest.mark.parametrize(
    ("file", "target", "warning"),
    [
        (MLP, module_net(fcnet_activation="relu"), "hidden_a was trained with activation tanh, but .* has relu"),
        (MLP, module_net(actions="Discrete(5)"), r"has 2 outputs, but .* needs 5 for the action space Discrete\(5\)"),
        (MLP, module_net(actions="Box(-1, 1, (2,))"), "With free_log_std it would fit"),
        (MLP, module_net(actions="Box(-1, 1, (1,))"), "read as means and then log deviations"),
        (MLP, module_net("Box(-1, 1, (6,))"), r"mlp\.2 is loaded, but .*mlp\.0, which feeds it, is not"),
        (CURRENT / "torch-mlp" / "state_dict.pt", module_net(), "does not record its activations"),
        (OLD / "supervised_model.h5", module_net(fcnet_hiddens=[16]), "trained with activation relu"),
    ],
)
def test_warnings(file, target, warning):
    assert any(re.search(warning, text) for text in review.warnings(Mapping.propose(read_source(file), target)))


CNN = {"observations": "Box(-1, 1, (8, 8, 3))", "conv_filters": [[6, 3, 2]]}


@pytest.mark.parametrize(
    ("layers", "target", "warning"),
    [
        (lambda nn: [nn.Linear(4, 32), nn.Dropout(), nn.LeakyReLU(0.2)], {"fcnet_activation": "LeakyReLU"}, "0.2, but"),
        (lambda nn: [nn.Linear(4, 32), nn.LayerNorm(32)], {"fcnet_use_layernorm": True}, "1e-05, but .* has 0.001"),
        (lambda nn: [nn.Conv2d(3, 6, 3), nn.ReLU()], CNN, "strides 1×1, but .* has 2×2"),
        (lambda nn: [nn.Conv2d(3, 6, 3, 2), nn.ReLU(), nn.MaxPool2d(2)], CNN, r"MaxPool2d layer \(2\)"),
        (lambda nn: [nn.Conv2d(3, 6, 3, 2), nn.ReLU()], CNN, "does not record its layers' padding"),
    ],
)
def test_what_a_whole_torch_model_computes_differently_is_named(layers, target, warning, tmp_path):
    import torch

    torch.save(torch.nn.Sequential(*layers(torch.nn)), tmp_path / "model.pt")
    found = review.warnings(Mapping.propose(import_weights.read_source(tmp_path / "model.pt"), module_net(**target)))
    assert any(re.search(warning, text) for text in found), found


@pytest.mark.parametrize(
    ("shape", "layers", "target", "warning"),
    [
        (
            (4,),
            lambda k: [k.Dense(32), k.LeakyReLU()],
            {"fcnet_activation": "LeakyReLU"},
            "0.3, but .* leaky_relu 0.01",
        ),
        ((4,), lambda k: [k.Dense(32), k.ReLU(6)], {"fcnet_activation": "relu"}, "relu6, but"),
        ((8, 8, 3), lambda k: [k.Conv2D(6, 3, 2)], CNN, "padding valid, but .* has same"),
        ((8, 8, 3), lambda k: [k.Conv2D(6, 3, dilation_rate=2)], CNN, r"dilation_rate \[2, 2\]"),
        (
            (5, 4),
            lambda k: [k.Dense(32), k.Dense(32), k.LSTM(9, activation="relu")],
            {"use_lstm": True, "lstm_cell_size": 9},
            "cell activation relu, but .* has tanh",
        ),
    ],
)
def test_what_a_whole_keras_model_computes_differently_is_named(shape, layers, target, warning, tmp_path):
    import keras

    keras.Sequential([keras.Input(shape), *layers(keras.layers)]).save(tmp_path / "model.keras")
    found = review.warnings(Mapping.propose(import_weights.read_source(tmp_path / "model.keras"), module_net(**target)))
    assert any(re.search(warning, text) for text in found), found


def test_layers_that_were_made_in_another_order_than_they_run():
    mapping = proposal(module_net(fcnet_hiddens=[32, 16]), c=(16, 2), b=(32, 16), a=(4, 32))
    assert by_role(mapping) == ACTOR
    assert not any("was trained on" in text for text in review.warnings(mapping))
    assert "c fits pi.net.mlp.0, but" in review.warnings(proposal(a=(4, 32), c=(32, 2), b=(32, 32)))[0]


def test_a_model_that_fits_has_no_warning():
    assert review.warnings(Mapping.propose(read_source(MLP), module_net())) == []


def test_a_layer_that_does_not_fit_cannot_be_chosen():
    with pytest.raises(StudioError, match=r"does not fit .* These fit: action_logits"):
        Mapping.propose(read_source(MLP), module_net()).choose("pi.net.mlp.0", "hidden_a")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_mapping_is_used_as_it_is(encoding, tmp_path):
    source, file = read_source(MLP), tmp_path / "mapping.json"
    mapping = Mapping.propose(source, module_net()).copied_to_critic().choose("encoder.actor_encoder.net.mlp.2", None)
    file.write_text(mapping.to_json().decode(), encoding, newline="\r\n")
    assert by_role(Mapping.read(source, module_net(), file)) == by_role(mapping)
    with pytest.raises(StudioError, match=r"mapping\.json: it does not suit the config: it has no layer"):
        Mapping.read(source, module_net(vf_share_layers=True), file)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "format version 2"),
        ({"format": None}, "not a saved mapping"),
        ({"layers": [1]}, "not laid out"),
    ],
)
def test_other_files_are_not_taken_for_a_mapping(change, cause, tmp_path):
    mapping = Mapping.propose(read_source(MLP), module_net())
    (tmp_path / "mapping.json").write_text(json.dumps(json.loads(mapping.to_json()) | change))
    with pytest.raises(StudioError, match=cause):
        Mapping.read(mapping.source, mapping.target, tmp_path / "mapping.json")


def test_layers_are_frozen_by_either_name():
    mapping = Mapping.propose(read_source(CURRENT / "torch-mlp" / "state_dict.pt"), module_net())
    for patterns in (["backbone"], ["encoder"], ["backbone.0", "*.mlp.2"]):
        assert [block.role for block in mapping.frozen(patterns)] == ["actor/0", "actor/1"]
    with pytest.raises(StudioError, match="no layer that is loaded is called 'back'"):
        mapping.frozen(["back"])
