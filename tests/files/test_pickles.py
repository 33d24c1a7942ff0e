import collections
import io
import os
import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

from rlmodel_studio.files.pickles import load_pickle, load_torch_zip
from rlmodel_studio.files.records import DamagedData, Record
from tests.properties import damaged, examples

PROTOCOLS = (2, 3, 4, 5)


@st.composite
def arrays(draw):
    """Arrays in any memory order, and NumPy's scalars."""
    dtype = draw(st.sampled_from(["<f4", ">f8", "<f2", "i1", ">i4", "<u8", "?"]))
    array = draw(numpy_strategies.arrays(dtype, numpy_strategies.array_shapes(min_dims=3, max_dims=3, max_side=4)))
    return draw(st.sampled_from([array, array.T, array[:, ::2], array[:0], array.transpose(1, 0, 2), array[0, 0, 0]]))


def containers(values):
    keys = st.sampled_from(["a", "é\n", 7, None, (1, "b"), 2.5])
    lists, dicts = st.lists(values, max_size=4), st.dictionaries(keys, values, max_size=4)
    return lists | lists.map(tuple) | dicts | dicts.map(collections.OrderedDict)


# Long integers, text and bytes each have opcodes of their own.
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers() | st.integers(-(2**200), 2**200),
    st.floats(allow_nan=False),
    st.text() | st.integers(0, 300).map(lambda length: "𝛑" * length),
    st.binary() | st.binary(min_size=256, max_size=300),
)
VALUES = st.recursive(SCALARS | arrays(), containers, max_leaves=12)


def assert_same(ours, theirs):
    if isinstance(theirs, np.ndarray | np.generic):
        assert ours.dtype.str[1:] == theirs.dtype.str[1:]
        np.testing.assert_array_equal(ours, theirs)
        assert ours.shape == theirs.shape
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, list | tuple):
        assert type(ours) is type(theirs)
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    else:
        assert ours == theirs


@pytest.mark.parametrize("protocol", PROTOCOLS)
@examples(100)
@given(value=VALUES)
def test_data_reads_as_the_standard_reader_gives_it(protocol, value):
    data = pickle.dumps([value, value], protocol)  # the second is a reference to the first
    assert_same(load_pickle(data), pickle.loads(data))


def torch_tensors():
    matrix = torch.arange(24.0).reshape(4, 6)
    return {
        "plain": matrix,
        "view": matrix.T[1:, ::2],
        "long": matrix.long(),
        "scalar": matrix[1, 2],
        "parameter": torch.nn.Parameter(matrix),
        "brain": (matrix / 7).bfloat16(),
    }


@pytest.mark.parametrize("as_zip", [False, True])
def test_torch_tensors_read_as_torch_gives_them(as_zip):
    tensors, file = torch_tensors(), io.BytesIO()
    torch.save(tensors, file)
    ours = load_torch_zip(file.getvalue()) if as_zip else load_pickle(pickle.dumps(tensors))
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(ours[name], tensor.detach().double().numpy())


def test_a_storage_from_a_gpu_reads_like_any_other():
    file = io.BytesIO()
    torch.save(torch.arange(3.0).storage(), file, _use_new_zipfile_serialization=False)
    on_gpu = file.getvalue().replace(b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0")
    assert b"cuda:0" in on_gpu
    storage = Calls(torch.storage._load_from_bytes, on_gpu)
    assert load_pickle(pickle.dumps(Calls(torch._utils._rebuild_tensor_v2, storage, 1, (2,), (1,)))).tolist() == [1, 2]


class Calls:
    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_calls_become_records_and_do_not_run(tmp_path, protocol):
    marker = tmp_path / "ran"
    calls = [
        Calls(os.system, f"touch {marker}"),
        Calls(subprocess.check_call, ["touch", str(marker)]),
        Calls(eval, f"open({str(marker)!r}, 'w')"),
        Calls(pickle.loads, pickle.dumps(Calls(os.mkdir, str(marker)))),
        np.array([Calls(os.mkdir, str(marker))], object),
    ]
    loaded = load_pickle(pickle.dumps(calls, protocol))
    assert [record.short_name for record in loaded[:4]] == ["system", "check_call", "eval", "loads"]
    assert not marker.exists()


def test_a_named_module_is_not_imported():
    assert isinstance(load_pickle(b"\x80\x02cthis\ns\n."), Record)
    assert "this" not in sys.modules


def test_a_tensor_cannot_reach_outside_its_storage():
    storage = torch.arange(3.0).storage()
    for offset, shape, strides in [(2, (2,), (1,)), (0, (2,), (9,)), (0, (10**9,), (0,)), (-1, (2,), (1,))]:
        with pytest.raises(DamagedData):
            load_pickle(pickle.dumps(Calls(torch._utils._rebuild_tensor_v2, storage, offset, shape, strides)))


HOSTILE = {
    "a deeply nested key": b"\x80\x02})" + b"\x85" * 200_000 + b"Ns.",
    "a key that doubles by sharing": b"\x80\x02})" + b"2\x86" * 80 + b"Ns.",
    "a colliding integer key": b"\x80\x02}\x8a\x10" + b"\x01" * 16 + b"Ns.",
    "a length beyond the file": b"\x80\x04\x8e" + (2**40).to_bytes(8, "little") + b".",
    "a huge integer": b"\x80\x02\x8b" + (2**20).to_bytes(4, "little") + b"\x01" * 2**20 + b".",
    "an array larger than its bytes": pickle.dumps(np.zeros(7), 3).replace(b"K\x07\x85", b"J\xff\xff\xff\x7f\x85"),
    "no stop": b"\x80\x04N",
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_input_is_refused(name):
    with pytest.raises(DamagedData):
        load_pickle(HOSTILE[name])


def test_a_huge_memo_index_allocates_nothing():
    assert load_pickle(b"\x80\x02Nr\xff\xff\xff\x7f.") is None


def every_kind_of_value():
    array = np.arange(24, dtype=">f8").reshape(2, 3, 4)
    scalars = [None, True, 7, -300, 2**20, 2**200, 2.5, "𝛑", b"bytes"]
    return [*scalars, array.T, array.astype("i1")[:, ::2], array[0, 0, 0], {(1, "b"): collections.OrderedDict(a=[()])}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "protocol"), [*((every_kind_of_value, protocol) for protocol in PROTOCOLS), (torch_tensors, 4)]
)
def test_mutations_are_read_or_refused(make, protocol):
    outcomes = collections.Counter()

    @examples(500)
    @given(damaged(pickle.dumps(make(), protocol), most_changes=3))
    def read(data):
        try:
            load_pickle(data)
            outcomes["read"] += 1
        except DamagedData:
            outcomes["refused"] += 1

    read()
    assert min(outcomes["read"], outcomes["refused"]) > 20


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_limit_counts_instructions_as_pickletools_counts_them(protocol, monkeypatch):
    values = ["é" * 300, 2**3000, *map(str, range(3000))]
    data = pickle.dumps(values, protocol)
    count = len(list(pickletools.genops(data)))
    monkeypatch.setattr("rlmodel_studio.files.pickle_machine.MAX_OPCODES", count)
    assert load_pickle(data) == values
    monkeypatch.setattr("rlmodel_studio.files.pickle_machine.MAX_OPCODES", count - 1)
    with pytest.raises(DamagedData, match="more than the limit"):
        load_pickle(data)
