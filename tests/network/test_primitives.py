from dataclasses import replace

import numpy as np
import pytest

from rlmodel_studio.network.graph import BATCH, FLOAT, Label, Node
from rlmodel_studio.network.primitives import MalformedNetwork, check
from rlmodel_studio.network.tracing import Tracer

INTEGER = np.dtype(np.int64)
X, COUNTS, IMAGE, KERNEL, STATE, LAST = range(6)


@pytest.fixture
def network():
    tracer = Tracer()
    x = tracer.input("x", (4,), FLOAT, "")
    counts = tracer.input("counts", (4,), INTEGER, "")
    image = tracer.input("image", (3, 3, 4), FLOAT, "")
    kernel = tracer.constant(np.ones((2, 2, 4, 1), FLOAT))
    state = tracer.state(np.zeros(4, FLOAT), "")
    with tracer.layer(Label("last"), "Sum"):
        tracer.remember(state, total := x + state)
    return tracer.finish({name: (y, "") for name, y in {"a": counts, "b": image, "c": kernel, "d": total}.items()})


def node(op, *inputs, shape=(BATCH, 4), dtype=FLOAT, **settings):
    return Node(op, inputs, shape, dtype, settings, "last")


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (node("cos", X), "no such primitive"),
        (node("add", X), "number of its inputs is 1, and not 2"),
        (node("concat", axis=1), "it has no input"),
        (node("tanh", LAST), "input 5 is not an earlier node"),
        (node("tanh", -1), "input -1 is not an earlier node"),
        (node("sum", X), r"settings are \[\], and not \['axis'\]"),
        (node("tanh", X, axis=1), r"settings are \['axis'\], and not \[\]"),
        (node("sum", X, axis=-1), "its axis is -1, and not an integer of 0 or more"),
        (node("sum", X, axis=1.0), "its axis is 1.0"),
        (node("conv2d", IMAGE, KERNEL, strides=(0, 1), pads=(0, 0, 0, 0)), r"its strides is \(0, 1\)"),
        (node("conv2d", IMAGE, KERNEL, strides=(1, 1), pads=(0, 0)), r"its pads is \(0, 0\)"),
        (node("conv2d", X, KERNEL, strides=(1, 1), pads=(0, 0, 0, 0)), "cannot be applied to images"),
        (node("sum", X, axis=1), r"gives float32 of shape \(-1, 1\), and is marked as float32 of shape \(-1, 4\)"),
        (node("sum", X, axis=2), "has no axis 2"),
        (node("mean", X, axis=0, shape=(1, 4)), "across the rows of a batch"),
        (node("transpose", X, order=(1, 0), shape=(4, BATCH)), "other than the first has no fixed size"),
        (node("transpose", X, order=(0, 0)), "not an order of the axes"),
        (node("reshape", X, shape=(4,)), "cannot become"),
        (node("reshape", IMAGE), "cannot become"),
        (node("slice", X, axis=1, start=1, stop=5), "values 1 to 5 cannot be taken from 4"),
        (node("concat", X, IMAGE, axis=1), "cannot be joined"),
        (node("add", X, IMAGE), "cannot be combined"),
        (node("matmul", X, X), "one matrix for all rows"),
        (node("take", X, COUNTS, axis=1), "one vector of indices for all rows"),
        (node("take", KERNEL, X, axis=0), "indices of int64, and not float32"),
        (node("tile", X, X), "not a vector to repeat"),
        (node("add", X, COUNTS), "differ in type: float32, int64"),
        (node("tanh", COUNTS, dtype=INTEGER), "takes floats, and not int64"),
        (node("where", COUNTS, X, X), "takes floats, and not int64"),
        (node("equal", COUNTS, COUNTS, dtype=INTEGER), "gives float32 .* marked as int64"),
        (node("argmax", X, keeps_axis=True, shape=(BATCH, 1)), "gives int64 .* marked as float32"),
        (node("cast", X, dtype=np.dtype(object)), "not a type of plain numbers"),
        (node("constant", value=np.zeros(3, FLOAT), shape=(4,)), r"gives float32 of shape \(3,\)"),
    ],
    ids=lambda value: value.op if isinstance(value, Node) else "",
)
def test_a_malformed_node_is_refused_by_its_number_primitive_and_layer(network, wrong, cause):
    with pytest.raises(MalformedNetwork, match=rf"^node 5 \({wrong.op}, in layer last\) is malformed: .*{cause}"):
        check(replace(network, nodes=(*network.nodes[:LAST], wrong)))


def test_a_port_that_does_not_fit_its_node_is_refused(network):
    def with_output(name, **changes):
        return replace(network, outputs=network.outputs | {name: replace(network.outputs[name], **changes)})

    with pytest.raises(MalformedNetwork, match="output d points to node 9"):
        check(with_output("d", node=9))
    with pytest.raises(MalformedNetwork, match=r"output d differs in shape or dtype from its node 1 \(input\)"):
        check(with_output("d", node=COUNTS))
    with pytest.raises(MalformedNetwork, match=r"state_in_0 is float32 .* node 1 gives int64"):
        check(with_output("state_out_0", node=COUNTS, dtype=INTEGER))
    with pytest.raises(MalformedNetwork, match=r"input x points to node 4 \(input\), which is not that input"):
        check(replace(network, inputs=network.inputs | {"x": network.inputs["state_in_0"]}))


def test_tracing_gives_no_network_that_is_malformed():
    tracer = Tracer()
    with pytest.raises(MalformedNetwork, match=r"node 1 \(exp\)"):
        tracer.finish({"y": (tracer.input("x", (2,), np.uint8, "").apply("exp"), "")})
