import pytest

from tests.rllib.experiments.logs import unpack_diagnosed


@pytest.fixture(scope="session")
def diagnosed(tmp_path_factory):
    return unpack_diagnosed(tmp_path_factory.mktemp("diagnosed"))
