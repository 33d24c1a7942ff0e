import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.configuration import set_hypothesis_home_dir

from rlmodel_studio.cli.desktop import require_qt_libraries
from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs.embedded import prepare_environment
from rlmodel_studio.user_folders import data_folder

# Each of these would lead a library back into the real home folder. Without them, all go by HOME.
_FOLDER_VARIABLES = (
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "KERAS_HOME",
    "MPLCONFIGDIR",
    "TORCH_HOME",
)


def _use_a_temporary_home():
    """For this process and its children, where Ray, Keras, Qt and the studio keep results, caches and settings."""
    home = tempfile.mkdtemp(prefix="test-home-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"):
        os.environ[name] = home
    for name in _FOLDER_VARIABLES:
        os.environ.pop(name, None)


def _make_property_tests_repeatable():
    """Each gets the same examples in every run, on a busy machine too, and stores nothing in the checkout."""
    settings.register_profile(
        "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
    )
    settings.load_profile("repeatable")
    set_hypothesis_home_dir(os.path.expanduser("~/.hypothesis"))
    # Hypothesis also draws the literals of imported modules, so a test's examples would depend on what ran before it.
    # It has no setting for this.
    mock.patch("hypothesis.internal.conjecture.providers.is_local_module_file", return_value=False).start()


# Before any test can import Ray, Qt or TensorFlow.
_use_a_temporary_home()
_make_property_tests_repeatable()
prepare_environment()
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# At Ray's own niceness of 15, any other busy process starves its workers for minutes.
os.environ.setdefault("RAY_worker_niceness", "0")
# RLlib would turn TensorFlow's eager mode off for every later test of the process.
os.environ.setdefault("RLLIB_TEST_NO_TF_IMPORT", "1")


@pytest.fixture(autouse=True)
def _empty_library():
    """What one test labels, answers or exports is not remembered in the next."""
    shutil.rmtree(data_folder() / "library", ignore_errors=True)


@pytest.hookimpl(tryfirst=True)
def pytest_configure():
    try:
        if sys.platform == "linux":
            require_qt_libraries("offscreen")
    except StudioError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Adds the markers that follow from a test's folder or its other markers, before `-m` chooses by them."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent / "gui"):
            item.add_marker("window")
        if any(map(item.get_closest_marker, ("ray", "old_ray", "thorough"))):
            item.add_marker("slow")
