"""Every runtime, on random networks, against a plain formula for each primitive."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.network import numpy_run
from rlmodel_studio.network.graph import RANDOM
from rlmodel_studio.network.passes import optimise
from rlmodel_studio.network.primitives import PRIMITIVES
from rlmodel_studio.network.tracing import Tracer
from tests.network.formulas import FORMULAS
from tests.network.random_graphs import ROWS, RandomGraph

STUDIO = "the studio's own run"
QUICK = (STUDIO, "numpy", "onnx")  # the others take a second or two for each graph


def case(runtime, *others):
    return pytest.param(runtime, *others, marks=() if runtime in QUICK else pytest.mark.slow)


RUNTIMES = [case(runtime) for runtime in (STUDIO, *FORMATS)]
GRAPHS = [case(runtime, seed) for runtime in (STUDIO, *FORMATS) for seed in range(30 if runtime in QUICK else 3)]
random_graph = cache(RandomGraph)


def loaded(runtime, network, weights, folder):
    if runtime == STUDIO:
        return numpy_run.NumpyRun(network, weights)
    backend = FORMATS[runtime].backend()
    backend.write(optimise(network), weights, folder)
    return backend.load(folder)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_each_runtimes_table_has_every_primitive_and_no_other(runtime):
    if runtime == STUDIO:
        table = numpy_run.make_table(seed=0)
    elif runtime == "litert":
        table = FORMATS[runtime].backend().make_table()
    else:
        table = FORMATS[runtime].backend().TABLE
    assert table.keys() == PRIMITIVES.keys()


def test_a_random_graph_has_every_primitive_that_is_not_random():
    assert FORMULAS.keys() == PRIMITIVES.keys() - set(RANDOM)
    assert {node.op for node in random_graph(0).network.nodes} >= FORMULAS.keys()


@pytest.mark.parametrize(("runtime", "seed"), GRAPHS)
def test_a_runtime_gives_what_the_formulas_give(tmp_path, runtime, seed):
    graph = random_graph(seed)
    step = loaded(runtime, graph.network, graph.weights, tmp_path)
    for rows in (slice(0, ROWS), slice(1, 2)):
        outputs = step({name: array[rows] for name, array in graph.inputs.items()})
        assert outputs.keys() == graph.expected.keys()
        for name, expected in graph.expected.items():
            port = graph.network.outputs[name]
            about = f"{name}: {graph.network.nodes[port.node]}"
            assert (outputs[name].shape, outputs[name].dtype) == (expected[rows].shape, port.dtype), about
            np.testing.assert_allclose(outputs[name], expected[rows], rtol=1e-4, atol=1e-4, err_msg=about)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_random_primitives_draw_from_their_distributions_and_each_node_anew(tmp_path, runtime):
    tracer = Tracer()
    x = tracer.input("x", (50,), np.float32, "")
    network = tracer.finish({f"{op}_{number}": (x.apply(op), "") for op in RANDOM for number in range(2)})
    drawn = loaded(runtime, network, {}, tmp_path)({"x": np.zeros((100, 50), np.float32)})
    for op, distribution in {"uniform": stats.uniform, "normal": stats.norm}.items():
        first, second = drawn[f"{op}_0"], drawn[f"{op}_1"]
        assert (first.shape, first.dtype) == ((100, 50), np.float32)
        assert stats.kstest(first.ravel(), distribution.cdf).pvalue > 1e-9
        assert stats.pearsonr(first.ravel(), second.ravel()).pvalue > 1e-9
