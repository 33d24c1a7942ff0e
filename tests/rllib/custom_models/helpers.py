"""The custom cases, and the environments that hold their Ray releases."""

import os
import tempfile
from functools import cache
from pathlib import Path

import pytest

import rlmodel_studio as studio
from tests.cases import ALL, Case, cases_in
from tests.conformance import model_code

CASES = Path(__file__).parent / "cases"
CUSTOM = [found for found in ALL + cases_in(CASES) if found.facts["needs_code"]]
TODAY = [found for found in CUSTOM if found.facts["ray"].startswith("2.61")]
EARLIER = [found for found in CUSTOM if found not in TODAY]
_ENVS = Path(os.environ.get("ENVS", Path(tempfile.gettempdir(), "envs")))


def own_case(name):
    return Case(CASES / name)


def code_of(found):
    return model_code(found.folder, found.facts)


def python_of(found):
    major, minor, patch = found.facts["ray"].split(".")
    for name in (major + minor + patch, major + minor):
        if (python := _ENVS / f"r{name}" / "bin" / "python").exists():
            return python
    pytest.fail(f"make-envs.sh has not built Ray {found.facts['ray']}")


@cache
def built(found, python=None):
    """Once for each process, since importing RLlib takes most of a test's time."""
    checkpoint = studio.open(found.checkpoint)
    lacking = [key for key in ("observation_space", "action_space") if not getattr(checkpoint.stored(), key)]
    return checkpoint.policy(code=code_of(found), python=python, **{key: found.about_policy[key] for key in lacking})
