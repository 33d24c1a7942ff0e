import shutil

import numpy as np
import pytest
from hypothesis import given

import rlmodel_studio as studio
from rlmodel_studio import StudioError
from tests.cases import case
from tests.properties import damaged, examples


def module_alone(name, folder):
    return shutil.copytree(case(name).checkpoint / "learner/module_state/default_policy", folder / "module")


@pytest.mark.parametrize("what", ["ppo-tf2-module-lstm", "ppo-tf2-module-cnn", "appo-tf2-module-dense"])
def test_a_learners_tensorflow_checkpoint_gives_the_weights_that_its_policy_listed(tmp_path, what):
    listed = case(f"ray2.9-{what}").policy().weights
    named = studio.open(module_alone(f"ray2.9-{what}", tmp_path)).policy().weights
    assert named.keys() == listed.keys()
    for role, weight in listed.items():
        np.testing.assert_array_equal(named[role], weight)


def test_a_missing_or_short_data_file_is_named(tmp_path):
    [data] = module_alone("ray2.20-ppo-tf2-dense", tmp_path).glob("*/*.data-*")
    data.write_bytes(data.read_bytes()[:100])
    with pytest.raises(StudioError, match=r"data-00000-of-00001: .*damaged"):
        studio.open(tmp_path)
    data.unlink()
    with pytest.raises(StudioError, match=r"data-00000-of-00001: .*missing"):
        studio.open(tmp_path)


def test_a_mutated_index_is_read_or_refused(tmp_path):
    [index] = module_alone("ray2.20-ppo-tf2-dense", tmp_path).glob("*/*.index")
    refused = []

    @examples(150)
    @given(damaged(index.read_bytes(), most_changes=3))
    def read(content):
        index.write_bytes(content)
        try:
            studio.open(tmp_path).policy()
        except StudioError:
            refused.append(content)

    read()
    assert len(refused) > 50
