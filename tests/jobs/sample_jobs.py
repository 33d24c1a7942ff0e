"""Functions for the runner's tests to run in Ray workers."""

import hashlib
import os

from rlmodel_studio.errors import StudioError


def add(a, b, progress):
    progress(0.5, "half way", {"a": a})
    return a + b, os.getpid()


def spin(progress):
    progress(0, "spinning", os.getpid())
    hashlib.pbkdf2_hmac("sha256", b"native code", b"that no signal handler interrupts", 2**30)


def refuse(progress):
    raise StudioError("model.pkl", "it is empty", "Copy it again.")


def divide_by_zero(progress):
    return 1 / 0
