import collections
import io
import os
import pickle
import pickletools
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

from rlmodel_studio.files.pickle_count import has_more_than
from rlmodel_studio.files.pickles import load_pickle, load_torch_zip
from rlmodel_studio.files.records import DamagedData, Record

PROTOCOLS = (2, 3, 4, 5)


def random_value(rng, depth=0):
    kind = rng.randrange(10 if depth < 4 else 7)
    if kind == 7:
        return [random_value(rng, depth + 1) for _ in range(rng.randrange(5))]
    if kind == 8:
        return tuple(random_value(rng, depth + 1) for _ in range(rng.randrange(5)))
    if kind == 9:
        keys = [rng.choice(["a", "é\n", 7, None, (1, "b"), 2.5]) for _ in range(4)]
        return rng.choice([dict, collections.OrderedDict])((key, random_value(rng, depth + 1)) for key in keys)
    dtype = rng.choice(["<f4", ">f8", "<f2", "i1", ">i4", "<u8", "?"])
    array = (np.random.default_rng(rng.randrange(99)).random((2, 3, 4)) * 100).astype(dtype)
    views = [array, array.T, array[:, ::2], array[:0], array.transpose(1, 0, 2), array[0, 0, 0]]
    return [
        None,
        True,
        rng.getrandbits(rng.choice([7, 15, 31, 200])) - 5,
        rng.random(),
        "𝛑" * rng.randrange(300),
        rng.randbytes(rng.randrange(300)),
        rng.choice(views),
    ][kind]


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
def test_data_reads_as_the_standard_reader_gives_it(protocol):
    rng = random.Random(protocol)
    for _ in range(200):
        value = random_value(rng)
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


def test_mutations_are_read_or_refused():
    rng, outcomes = random.Random(0), collections.Counter()
    seeds = [pickle.dumps([random_value(rng) for _ in range(6)], protocol) for protocol in PROTOCOLS]
    seeds.append(pickle.dumps(torch_tensors()))
    for _ in range(4000):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            load_pickle(bytes(data))
            outcomes["read"] += 1
        except DamagedData:
            outcomes["refused"] += 1
    assert min(outcomes["read"], outcomes["refused"]) > 100


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_instructions_are_counted_as_pickletools_counts_them(protocol):
    rng = random.Random(protocol)
    values = [*(random_value(rng) for _ in range(200)), "é" * 300, b"\n." * 200, 2**3000, *map(str, range(3000))]
    data = pickle.dumps(values, protocol)
    count, padded = len(list(pickletools.genops(data))) - 1, memoryview(data + bytes(10))
    assert [has_more_than(most, padded, 0) for most in (0, count - 1, count, 10 * count)] == [True, True, False, False]
