"""What each pass does to the graph. That the numbers stay is shown on random graphs and on the corpus."""

from dataclasses import replace

import numpy as np
import pytest

from rlmodel_studio.network import passes
from rlmodel_studio.network.graph import FLOAT, Label
from rlmodel_studio.network.primitives import MalformedNetwork
from rlmodel_studio.network.tracing import Tracer


def traced(function):
    tracer = Tracer()
    results = function(tracer.input("x", (6,), FLOAT, ""))
    return tracer.finish({f"y{number}": (y, "") for number, y in enumerate(results)})


def ops(network):
    return " ".join(node.op for node in network.nodes if node.op != "input")


def test_what_is_reachable_includes_the_next_value_of_a_state_only_if_asked():
    tracer = Tracer()
    x, state = tracer.input("x", (2,), FLOAT, ""), tracer.state(np.zeros(2, FLOAT), "")
    x.apply("exp")
    y, later = state.apply("tanh"), x.apply("relu")
    assert passes.reachable(tracer.nodes, [y.index]) == [1, 3]
    assert passes.reachable(tracer.nodes, [y.index], {state.index: later.index}) == [0, 1, 3, 4]


def test_dropping_what_is_unused_keeps_inputs_and_moves_layers():
    def layers(x):
        with x.tracer.layer(Label("first"), "Exp"):
            first = x.apply("exp")
        with x.tracer.layer(Label("second"), "Tanh"):
            second = x.apply("tanh")
        return first, second, x.tracer.input("other", (), FLOAT, "")

    network = traced(layers)
    rest = passes.drop_unused(replace(network, outputs={"y1": network.outputs["y1"]}))
    assert (ops(rest), list(rest.inputs), rest.outputs["y1"].node) == ("tanh", ["x", "other"], 1)
    assert {layer.name: layer.node for layer in rest.layers} == {"x": 0, "first": None, "second": 1, "other": 2}


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: [(x * 2.0).apply("exp") + (x * 2.0).apply("exp")], "constant mul exp add"),
        (lambda x: [x / 0.0, x / -0.0], "constant div constant div"),
        (lambda x: [x.slice(0, 2), x.slice(2, 4), x.slice(0, 2)], "slice slice"),
        (lambda x: [x.cast(np.int32), x.cast(np.int64)], "cast cast"),
        (lambda x: [x.apply("normal") - x.apply("normal")], "normal normal sub"),
        (lambda x: [x.reshape(2, 3).reshape(3, 2).reshape(1, 6)], "reshape"),
        (lambda x: [x.reshape(2, 3).flatten().apply("exp")], "exp"),
        (lambda x: [x.reduce("argmax").reshape()], "argmax"),
        (lambda x: [x.reshape(2, 3).reduce("argmax").flatten()], "reshape argmax"),
        (lambda x: [x.reduce("argmax").reshape(1, 1)], "argmax reshape"),
    ],
)
def test_optimising_leaves_these_primitives(function, expected):
    network = traced(function)
    assert ops(passes.optimise(network)) == expected
    assert ops(network) == ops(traced(function))


def test_only_two_subtractions_of_constants_are_kept_apart():
    assert ops(passes.keep_subtractions_apart(traced(lambda x: [x - 1.0 - x]))) == "constant sub sub"
    apart = passes.keep_subtractions_apart(traced(lambda x: [x - 1.0 - 2.0]))
    assert ops(apart) == "constant sub constant constant maximum sub"


def test_a_rule_that_breaks_the_graph_is_refused():
    def rule(node, made):
        return made.add(replace(node, op="add") if node.op == "exp" else node)

    with pytest.raises(MalformedNetwork, match=r"node 1 \(add\)"):
        passes.rewrite(traced(lambda x: [x.apply("exp")]), rule)
