"""RLlib's TensorFlow policies need Keras 2, which is not among the studio's dependencies."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.transfer.helpers import CURRENT, ENVS

pytestmark = pytest.mark.old_ray


def run(framework, folder, **settings):
    environment = {key: value for key, value in os.environ.items() if key != "RLLIB_TEST_NO_TF_IMPORT"} | settings
    arguments = [
        Path(__file__).with_name("tensorflow_run.py"),
        framework,
        CURRENT / "keras-mlp/get_weights.npz",
        folder,
    ]
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("framework", ["tf", "tf2"])
def test_with_keras_2_a_remote_runners_first_sample_comes_from_the_files_weights(framework, tmp_path):
    done = run(framework, tmp_path, TF_USE_LEGACY_KERAS="1", PYTHONPATH=str(ENVS / "tf_keras"))
    assert done.returncode == 0, done.stderr[-3000:]
    print(framework, difference := np.loadtxt(tmp_path / "differences.txt").item())
    assert difference < 1e-5


def test_with_keras_3_the_line_says_what_to_install(tmp_path):
    done = run("tf2", tmp_path)
    assert "TF_USE_LEGACY_KERAS=1" in done.stderr.splitlines()[-1]
