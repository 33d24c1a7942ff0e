"""A filter over values that vary little around a large mean, such as a latitude, keeps its digits in every format."""

from pathlib import Path

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.tracing import Tracer
from tests.conformance import first_mismatch
from tests.exports.helpers import export

pytestmark = pytest.mark.slow

GPS = Path(__file__).parent / "samples" / "filter-gps"  # written by Ray 2.61, with an episode that it recorded


@pytest.mark.parametrize("form", FORMATS)
def test_a_filter_over_a_latitude_gives_rllibs_answers(tmp_path, form):
    folder = export(studio.open(GPS / "checkpoint").policy(), tmp_path, form)
    assert first_mismatch(folder, form, dict(np.load(GPS / "episode.npz"))) is None


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("shape", [(1,), (8,), (2, 4)], ids=str)
@pytest.mark.parametrize(("dtype", "spread"), [("float32", 1e-6), ("float64", 1e-8)])
def test_no_runtime_reorders_or_narrows_the_subtraction(tmp_path, form, shape, dtype, spread):
    """The steps are a filter's, with no clipping between them and the layer that an optimiser could fold them into."""
    random, size = np.random.default_rng(0), np.prod(shape)
    mean = np.array([48.137, -11.575, 1.7e9, 1024.0, -2.0, 6.371e6, 3e-4, 0.1])[:size].reshape(shape)
    deviation = np.abs(mean) * spread
    tracer = Tracer()
    x = tracer.input("obs", shape, dtype, "")
    with tracer.layer(Label("dense", "dense"), "Dense"):
        coarse = mean.astype(np.float32)
        x = x - mean if dtype == "float64" else x - coarse - (mean - coarse)
        y = (x.cast() / deviation).flatten() @ tracer.weight("kernel", size, 3) + tracer.weight("bias", 3)
    kernel, bias = random.normal(size=(size, 3)).astype("f4"), random.normal(size=3).astype("f4")
    backend = FORMATS[form].backend()
    backend.write(tracer.finish({"y": (y, "")}), {"dense/kernel": kernel, "dense/bias": bias}, tmp_path)
    step = backend.load(tmp_path)
    for batch in (1, 50):
        obs = (mean + deviation * random.normal(size=(batch, *shape))).astype(dtype)
        due = ((obs.astype(np.float64) - mean) / deviation).reshape(batch, -1) @ kernel + bias
        np.testing.assert_allclose(step({"obs": obs})["y"], due, rtol=1e-4, atol=1e-4)
    if size == 1:  # a sensor that reads infinity is for the filter to clip
        assert np.isinf(step({"obs": np.full((1, 1), np.inf, dtype)})["y"]).all()
