import functools

import pytest

from rlmodel_studio.files.weights import keras

_read_once = functools.cache(keras.read_hdf5)


@pytest.fixture(autouse=True)
def _each_hdf5_file_is_read_once(monkeypatch):
    """Each read starts a process, and these tests use the same few files."""
    monkeypatch.setattr(keras, "read_hdf5", _read_once)
