"""Finds the environment and the agents' mapping in the user's code. A checkpoint's names cause no import here."""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import os
import re
import sys
from typing import Any, Callable, NamedTuple

from ....user_code.worker.absent import used
from ....user_code.worker.messages import Refusal
from ...custom_models.worker import guards
from ...custom_models.worker.callers import is_users_file
from ...custom_models.worker.user_file import UserModule
from .script import Script

_GYMS = ("gymnasium", "gym")
_FACTORY_NAME = re.compile(r"(?!_)\w*(env|creator)\w*$", re.IGNORECASE)
_MAPPING_NAME = re.compile("map|polic|agent", re.IGNORECASE)


class Found(NamedTuple):
    """An environment's name, and what makes it: a gym that has this id, or else a class or a factory."""

    name: str
    gym: Any = None
    creator: Any = None
    is_rllibs: bool = False  # whether RLlib would call the creator itself, with the config as one argument


class Code:
    """The user's file or module, once it has run. With neither, it has only the ids of the installed gym."""

    def __init__(self, request: dict[str, Any], registered: dict[str, Callable[..., Any]]) -> None:
        self._registered = registered
        self._script: Script | None = None
        self.names: dict[str, Any] = {}
        if request["path"]:
            user = UserModule(request["path"], request["source"])
            self.names = user.names
            self._script = Script(request["path"], request["source"], user.own_names)
        elif request["module"]:
            sys.path += request["search_path"]
            if request["folder"] and os.path.isdir(request["folder"]):
                os.chdir(request["folder"])
                sys.path.append(request["folder"])
            with guards.until_training():
                self.names = vars(importlib.import_module(request["module"]))
        elif request["emulator"]:
            _import_emulator(request["emulator"])

    def environment(self, chosen: str | None, trained: str | None) -> Found:
        """The one that the user chose; or else the one that the checkpoint trained in; or else the only one."""
        offered = self._offered()
        name = chosen or trained or (offered[0] if len(offered) == 1 else None)
        found = self._named(name, is_trained=name == trained) if name else None
        if found and not chosen and offered and _is_gyms_own(found):
            found = None  # the user gave a file for the environment that is in it
        if found:
            return found
        listed = ", ".join(offered) or "none that the studio can tell"
        if self._script and name in self._script.registered_names() and name not in self._registered:
            cause = f"it registers {name!r} only as it trains, and with values that are set there"
            raise Refusal(cause, "Move `register_env` to the top level, or name a factory, as in FILE:make_env.")
        if not self._script:
            raise Refusal(f"no environment {name!r} is registered or defined", "Correct the name.")
        example = f"Put its name after the file's, as in FILE:{offered[0] if offered else 'MyEnv'}."
        if name is None:
            raise Refusal(f"nothing says which environment to take from it (it has: {listed})", example)
        whose = "" if chosen else "the checkpoint's "
        raise Refusal(f"it neither defines nor registers {whose}environment {name!r} (it has: {listed})", example)

    def mapping(self, saved_name: str | None) -> Any:
        """The function that gives each agent's policy, if the code has one."""
        # The checkpoint may name a mapping of the user's, and no other code.
        if saved_name and _MAPPING_NAME.search(saved_name) and is_users(self.names.get(saved_name)):
            return self.names[saved_name]
        given = self._script.mapping() if self._script else None
        return next(filter(callable, (given, self.names.get("policy_mapping_fn"))), None)

    def _named(self, name: str, is_trained: bool) -> Found | None:
        creator = self._registered.get(name)
        if creator is None and self._script and name in self._script.registered_names():
            creator = self._script.creator(name)
            if creator is None:
                return None
        if creator is not None:
            return Found(name, creator=creator, is_rllibs=True)
        value = self.names.get(name)
        lacking = used(value)
        if lacking:
            raise lacking
        # The checkpoint may name an environment's class, and no other code of the file.
        if _is_env_class(value) or (callable(value) and not is_trained):
            return Found(name, creator=value, is_rllibs=is_trained)
        gym = self._gym_with(name)
        return Found(name, gym=gym) if gym else None

    def _gym_with(self, name: str) -> Any:
        """The gym in which this id is registered. Where no code has imported one, that is the installed one."""
        for imports in (False, True):
            for package in _GYMS:
                with contextlib.suppress(ImportError):
                    gym = importlib.import_module(package) if imports else sys.modules.get(package)
                    if gym and _versions(gym, name):
                        return gym
        return None

    def _offered(self) -> list[str]:
        """The names that a user could choose, with the likeliest first."""
        registered = {*self._registered, *(self._script.registered_names() if self._script else ())}
        own = {name: value for name, value in self.names.items() if is_users(value)}
        factories = [name for name, value in own.items() if inspect.isfunction(value) and _FACTORY_NAME.match(name)]
        classes = [name for name, value in own.items() if _is_env_class(value) and not _is_wrapper(value)]
        return [*sorted(registered), *sorted(factories), *sorted(classes)]


def _import_emulator(name: str) -> None:
    """It registers the games. An old gym has them itself."""
    if importlib.util.find_spec(name) or not importlib.util.find_spec("gym"):
        importlib.import_module(name)


def _specs_of(gym: Any) -> dict[str, Any]:
    registry = gym.envs.registry
    return dict(registry if isinstance(registry, dict) else registry.env_specs)


def _versions(gym: Any, name: str) -> list[str]:
    stem = re.sub(r"-v\d+$", "", name)
    return [each for each in _specs_of(gym) if re.sub(r"-v\d+$", "", each) == stem]


def _is_gyms_own(found: Found) -> bool:
    if found.gym is None:
        return False
    spec = _specs_of(found.gym)[_versions(found.gym, found.name)[-1]]
    return str(getattr(spec, "entry_point", "")).startswith(f"{found.gym.__name__}.envs.")


def is_users(value: Any) -> bool:
    """Whether it is a class or a function, and neither Python's nor a well-known library's."""
    if not (isinstance(value, type) or inspect.isfunction(value)):
        return False
    file = getattr(sys.modules.get(value.__module__), "__file__", None)
    return isinstance(file, str) and is_users_file(file) and not value.__module__.startswith("pettingzoo.")


def _is_env_class(value: Any) -> bool:
    return isinstance(value, type) and hasattr(value, "reset") and hasattr(value, "step")


def _is_wrapper(kind: type) -> bool:
    return any(base.__name__ == "Wrapper" for base in kind.__mro__)
