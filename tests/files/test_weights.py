import contextlib
import json
import pickle
import random
import zipfile

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.files.weights import hdf5
from rlmodel_studio.files.weights.read import is_weight_file, read_weights
from tests.properties import damaged, examples
from tests.transfer.helpers import CURRENT, OLD

INDEXED = {
    root / name: about["tensors"]
    for root in (CURRENT, OLD)
    for name, about in json.loads((root / "index.json").read_text())["files"].items()
}


def read(path):
    return read_weights(LocalSource(path))


def name_of(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", INDEXED, ids=name_of)
def test_a_sample_gives_the_models_tensors_and_not_the_optimizers(path, tmp_path):
    renamed = tmp_path / "no-suffix"
    renamed.write_bytes(path.read_bytes())
    due = sorted((tuple(t["shape"]), t["sum"]) for name, t in INDEXED[path].items() if not name.startswith("optimizer"))
    found = sorted((tensor.shape, tensor.sum(dtype=np.float64)) for tensor in read(renamed).tensors.values())
    assert is_weight_file(LocalSource(renamed))
    assert [shape for shape, _ in found] == [shape for shape, _ in due]
    assert [total for _, total in found] == pytest.approx([total for _, total in due], abs=1e-4)


@pytest.mark.parametrize("zipped", [True, False], ids=["zip", "before torch 1.6"])
@pytest.mark.parametrize("wrap", ["bare", "lightning", "data parallel", "whole model", "bfloat16"])
def test_torch_files_as_people_save_them(wrap, zipped, tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.ReLU(), torch.nn.Linear(5, 2))
    model = model.bfloat16() if wrap == "bfloat16" else model
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(1, 3, dtype=model[0].weight.dtype)).sum().backward()
    optimizer.step()
    saved = {
        "lightning": {"state_dict": model.state_dict(), "opt": optimizer.state_dict(), "loss": torch.ones(3)},
        "data parallel": {"net": torch.nn.DataParallel(model).state_dict(), "epoch": 3},
        "whole model": model,
    }.get(wrap, model.state_dict())
    torch.save(saved, tmp_path / "model.pt", _use_new_zipfile_serialization=zipped)
    found = read(tmp_path / "model.pt")
    assert list(found.tensors) == list(model.state_dict())
    for name, tensor in model.state_dict().items():
        np.testing.assert_array_equal(found.tensors[name], tensor.float().numpy())
    assert wrap != "whole model" or found.layers["0"].settings == {"activation": "relu"}


def test_numpy_lists_and_nested_dicts(tmp_path):
    kernel, bias = np.ones((3, 5), np.float32), np.zeros(5, np.float32)
    np.save(tmp_path / "list.npy", np.array([kernel, bias], object))
    np.savez_compressed(tmp_path / "nested.npz", about="text", weights={"policy": {"a/kernel": kernel, "a/bias": bias}})
    assert list(read(tmp_path / "list.npy").tensors) == ["0", "1"]
    assert list(read(tmp_path / "nested.npz").tensors) == ["a/kernel", "a/bias"]


@pytest.mark.parametrize("kind", ["torch", "npy", "npz", "pickle"])
def test_no_code_runs(kind, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    saved = {"a.weight": np.ones((2, 2), np.float32), "extra": Payload()}
    with (tmp_path / "file").open("wb") as file:
        write = {"torch": lambda f, x: torch.save(x, f), "pickle": lambda f, x: pickle.dump(x, f)}
        (write | {"npy": np.save, "npz": np.savez})[kind](file, saved)
    assert list(read(tmp_path / "file").tensors) == ["a.weight"]
    assert not (tmp_path / "ran").exists()


def _virtual(file, other):
    layout = h5py.VirtualLayout((4,), "f4")
    layout[:] = h5py.VirtualSource(other, "values", (4,))
    file.create_virtual_dataset("x", layout)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("add", "cause"),
    [
        (lambda file, other: file.__setitem__("x", h5py.ExternalLink(other, "values")), "is a link"),
        (lambda file, other: file.__setitem__("x", h5py.SoftLink("/fine")), "is a link"),
        (lambda file, other: file.create_dataset("x", (4,), "f4", external=[(other, 0, 16)]), "in another file"),
        (_virtual, "in another file"),
        (lambda f, _: f.create_dataset("x", (4,), "f4", compression=32015, allow_unknown_filter=True), "plug-in"),
        (lambda file, _: file.create_dataset("x", (2**20, 2**20), "f4", chunks=True), "limit of 200 times"),
        (lambda file, _: file.create_group("a").__setitem__("loop", file["a"]), "40 levels"),
    ],
)
def test_hdf5_that_reaches_outside_or_has_no_end_is_refused(add, cause, tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["values"] = np.ones(4, "f4")
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file["fine"] = np.ones((2, 2), "f4")
        add(file, str(tmp_path / "other.h5"))
    with pytest.raises(StudioError, match=cause):
        read(tmp_path / "model.h5")


def test_a_zip_that_expands_past_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "w.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.npy", b"")
        archive.infolist()[0].file_size = 2**31
    with pytest.raises(StudioError, match="limit of 200 times"):
        read(tmp_path / "w.npz")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a weight file"),
        (b"kernel,bias\n", "not a weight file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (pickle.dumps({"epoch": 3}), "holds no weights"),
    ],
)
def test_other_files_are_named_for_what_they_are(data, cause, tmp_path):
    (tmp_path / "model.pt").write_bytes(data)
    with pytest.raises(StudioError, match=cause):
        read(tmp_path / "model.pt")


@pytest.mark.slow
@pytest.mark.parametrize("path", INDEXED, ids=name_of)
def test_damage_gives_one_error(path, tmp_path):
    data, file = path.read_bytes(), tmp_path / "damaged"
    file.write_bytes(data[: len(data) // 2])
    with pytest.raises(StudioError):
        read(file)

    @examples(25)
    @given(damaged(data, most_changes=3, within=900))
    def read_or_refuse(content):
        file.write_bytes(content)
        with contextlib.suppress(StudioError):
            read(file)

    if not data.startswith(b"\x89HDF"):  # Each such read starts a process.
        read_or_refuse()


@pytest.mark.slow
def test_damage_that_hangs_the_hdf5_library_ends_at_the_limit(tmp_path, monkeypatch):
    data, dice = bytearray((OLD / "supervised_model.h5").read_bytes()), random.Random(226)
    for _ in range(8):
        data[dice.randrange(len(data))] = dice.randrange(256)
    (tmp_path / "model.h5").write_bytes(data)
    monkeypatch.setattr(hdf5, "MAX_SECONDS", 2)
    with pytest.raises(StudioError, match="damaged"):
        read(tmp_path / "model.h5")


def test_a_zipped_module_is_not_taken_for_a_keras_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "module.zip", "w") as archive:
        for name in ("metadata.json", "module_state.pkl"):
            archive.writestr(name, "{}")
    assert not is_weight_file(LocalSource(tmp_path / "module.zip"))
