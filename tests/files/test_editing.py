import io
import pickle

import numpy as np
import pytest
import torch

from rlmodel_studio.files.editing import editable
from rlmodel_studio.files.records import DamagedData


@pytest.mark.parametrize("size", [3, 200], ids=["inside a frame", "outside"])
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_python_loads_the_edited_pickle(protocol, size):
    kept, changed = np.zeros((size, size), "f4"), np.asfortranarray(np.zeros((size, size + 1), "f4"))
    inner = {"state": {"kept": kept, "changed": changed, "optimizer": [kept.copy()], "power": np.float32(0.1)}}
    nests = protocol > 2  # where byte strings are bytes
    saved = {"before": "a", "worker": pickle.dumps(inner, protocol) if nests else inner, "after": ["a", range(3)]}
    values = np.random.default_rng(0).normal(size=changed.shape).astype("f4")

    outer = editable(pickle.dumps(saved, protocol))
    data = outer.nested(outer.root["worker"]) if nests else outer
    state = (data.root if nests else data.root["worker"])["state"]
    data.overwrite(state["changed"], values)
    data.replace(state, "optimizer", None)
    data.replace(state, "power", 0.9)
    outer.replace(outer.root, "before", {})

    for loads in (pickle.loads, pickle._loads):
        loaded = loads(outer.dump())
        state = (loads(loaded["worker"]) if nests else loaded["worker"])["state"]
        assert (loaded["before"], loaded["after"]) == ({}, ["a", range(3)])
        assert (state["optimizer"], state["power"]) == (None, 0.9)
        np.testing.assert_array_equal(state["changed"], values)
        np.testing.assert_array_equal(state["kept"], kept)


def test_torchs_safe_loader_takes_the_edited_zip():
    file, values = io.BytesIO(), np.arange(6, dtype="f4").reshape(3, 2)
    torch.save({"strided": torch.zeros(2, 3).T, "kept": torch.ones(2), "state": {0: torch.ones(2)}}, file)
    data = editable(file.getvalue())
    data.overwrite(data.root["strided"], values)
    data.replace(data.root, "state", {})
    data.replace(data.root, "groups", groups := [{"lr": 0.0, "betas": (0.9, 0.99), "fused": None, "params": [0, 999]}])
    with pytest.raises(DamagedData, match="plain data"):
        data.replace(data.root, "kept", [print])
    loaded = torch.load(io.BytesIO(data.dump()), weights_only=True)
    assert loaded["groups"] == groups
    assert (loaded["strided"].tolist(), loaded["kept"].tolist(), loaded["state"]) == (values.tolist(), [1, 1], {})
