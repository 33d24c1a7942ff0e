import numpy as np
import pytest

from rlmodel_studio.analysis.statistics import change, histogram, statistics

RNG = np.random.default_rng(0)
TENSORS = {
    "several pieces": RNG.standard_normal((700, 300), np.float32),
    "transposed": RNG.standard_normal((30, 50), np.float32).T,
    "small spread, large mean": 1e6 + RNG.standard_normal(200_000) * 1e-3,
    "half precision": (RNG.standard_normal(5000) * 1000).astype(np.float16),
    "integers on the edges": np.arange(-20, 21),
    "near the largest float": np.array([-3e38, 0, 3e38], np.float32),
    "not finite": np.array([np.nan, -np.inf, 1, 0, 2.5, np.inf], np.float32),
    "constant": np.zeros(7, np.float32),
    "scalar": np.array(0.25, np.float32),
}


@pytest.mark.parametrize("name", TENSORS)
def test_statistics_and_histogram_equal_numpys(name):
    tensor = TENSORS[name]
    values = tensor[np.isfinite(tensor)].astype(np.float64)
    found = statistics(tensor)
    assert (found.count, found.zeros, found.not_finite) == (tensor.size, (values == 0).sum(), tensor.size - values.size)
    assert (found.minimum, found.maximum) == (values.min(), values.max())
    assert [found.mean, found.std, found.norm] == pytest.approx(
        [values.mean(), values.std(), np.linalg.norm(values)], 1e-7
    )
    counts, edges = np.histogram(values, 40)
    np.testing.assert_array_equal(histogram(tensor, 40).counts, counts)
    np.testing.assert_array_equal(histogram(tensor, 40).edges, edges)


@pytest.mark.parametrize("tensor", [np.zeros((0, 3)), np.full(4, np.nan)], ids=["empty", "all NaN"])
def test_a_tensor_without_numbers_has_no_statistics(tensor):
    assert np.isnan(statistics(tensor).mean)
    assert histogram(tensor, 10).counts.sum() == 0


def test_change_equals_numpys_whatever_the_memory_order():
    old = TENSORS["several pieces"]
    new = np.asfortranarray(old + RNG.standard_normal(old.shape, np.float32))
    step, found = new.astype(np.float64) - old, change(old, new)
    expected = [np.abs(step).max(), np.linalg.norm(step), np.linalg.norm(step) / np.linalg.norm(old.astype(np.float64))]
    assert [found.largest, found.distance, found.relative] == pytest.approx(expected, 1e-12)


def test_a_new_nan_is_a_change_and_an_old_one_is_not():
    assert np.isnan(change(np.zeros(2), np.array([0, np.nan])).largest)
    assert change(TENSORS["not finite"], TENSORS["not finite"]).largest == 0
