"""Builds, lists and removes the Pythons that have a checkpoint's own Ray."""

import sys
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.pickled_code import PickledCode
from rlmodel_studio.policy.stored import StoredPolicy
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.progress import Progress
from rlmodel_studio.pythons import store
from rlmodel_studio.pythons.build import already_built, build
from rlmodel_studio.pythons.order import Order, RequirementsFile
from rlmodel_studio.pythons.plan import Plan, make_plan
from rlmodel_studio.pythons.store import BuiltPython, built_pythons, remove
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.custom_models.recipes import order_for, release_to_build
from rlmodel_studio.user_folders import cache_folder

__all__ = ["BuiltPython", "Plan", "build", "built_pythons", "cache_folder", "remove"]


def python_or_plan(
    stored: StoredPolicy,
    answers: Answers,
    requirements: str | None,
    pickled: PickledCode | None,
    progress: Progress,
) -> Path | Plan:
    """An interpreter that has the policy's Ray, if there is one; and else what building one takes.

    Where the checkpoint's own code is to run, `pickled` decides the version of Python.
    """
    if not isinstance(stored, RllibPolicy):
        raise StudioError(stored.id, "this is not RLlib's, so there is no Ray to build", "Open a checkpoint.")
    own = None if requirements is None else RequirementsFile.read(requirements)
    release = release_to_build(stored, answers.assume.get("release"))
    order = order_for(release, stored.framework, own, pickled.pythons if pickled else None)
    if _is_the_studios_own(order):
        return Path(sys.executable)
    return already_built(order) or make_plan(order, progress)


def with_built_python(code: UserCode, stored: StoredPolicy, answers: Answers) -> UserCode:
    """The code with an interpreter that has the policy's Ray. The user is told of a download before it begins."""
    assert code.auto
    found = python_or_plan(stored, answers, code.auto.requirements, code.pickled, code.auto.progress)
    if isinstance(found, Plan):
        code.auto.announce(str(found))
        found = build(found, code.auto.progress)
    return replace(code, python=str(found))


def _is_the_studios_own(order: Order) -> bool:
    """Whether the studio has all that it asks for. The studio's Keras is too new for RLlib, so this means torch."""
    try:
        ray, torch = metadata.version("ray"), metadata.distribution("torch").name
    except metadata.PackageNotFoundError:  # the headless install
        return False
    titles = [f"Ray {release} with {torch}" for release in (ray, ray.rpartition(".")[0])]
    return order.title in titles and not order.own and "{}.{}".format(*sys.version_info) in order.pythons


def bytes_on_disk() -> int:
    """The size of all built Pythons and their downloads, which share files."""
    return store.bytes_in([store.store_folder(), store.downloads_folder()])
