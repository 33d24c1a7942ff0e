import os

from rlmodel_studio.jobs.embedded import prepare_environment

# Before any test can import Ray, Qt or TensorFlow.
prepare_environment()
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("OMP_NUM_THREADS", "1")
