import os
import sys

import pytest

from rlmodel_studio.cli.desktop import require_qt_libraries
from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs.embedded import prepare_environment

# Before any test can import Ray, Qt or TensorFlow.
prepare_environment()
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# At Ray's own niceness of 15, any other busy process starves its workers for minutes.
os.environ.setdefault("RAY_worker_niceness", "0")
# RLlib would turn TensorFlow's eager mode off for every later test of the process.
os.environ.setdefault("RLLIB_TEST_NO_TF_IMPORT", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_configure():
    try:
        if sys.platform == "linux":
            require_qt_libraries("offscreen")
    except StudioError as error:
        raise pytest.UsageError(str(error)) from None
