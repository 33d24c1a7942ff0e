"""The environment and the offline data: both lay outside the checkpoint, which only names them."""

import re
from typing import Any

from rlmodel_studio.rllib.checkpoints.plain import Opaque
from rlmodel_studio.rllib.configs.literals import Verbatim
from rlmodel_studio.rllib.upgrade.config_source import space_source
from rlmodel_studio.rllib.upgrade.options import Options
from rlmodel_studio.rllib.upgrade.report import Need, UpgradeReport, shown
from rlmodel_studio.rllib.upgrade.settings import NewConfig
from rlmodel_studio.spaces.model import Space

_UNNAMED, _FILE = "environment", "upgraded_env"
_SPACES_ONLY = '''"""The old checkpoint named no environment, and RLlib needs one to restore an Algorithm."""

import gymnasium
import numpy as np
from gymnasium import spaces


class SpacesOnly(gymnasium.Env):
    def __init__(self, config=None):
        self.observation_space = {}
        self.action_space = {}

    def reset(self, *, seed=None, options=None):
        raise NotImplementedError("Set your own environment in config.py, or upgrade again with --code.")
'''


def carry_environment(
    settings: NewConfig,
    config: dict[str, Any],
    report: UpgradeReport,
    options: Options,
    spaces: tuple[Space, Space] | None,
) -> dict[str, str]:
    """Gives any file that the config now needs. `spaces` are a single agent's."""
    if options.code and "env" in options.code.names:
        settings.supply("env", "")
        return {}
    saved = options.settings.get("env", config.get("env"))
    if not saved and spaces:
        settings.values["env"] = Verbatim(f"{_FILE}.SpacesOnly")
        why = "None was saved, so one stands in that has the spaces and cannot be stepped."
        report.needs.append(Need("env", why, "To sample, define `env` in a file and give that with --code."))
        return {_FILE: _SPACES_ONLY.format(*map(space_source, spaces))}
    name = _name(saved)
    current = gymnasium_id(name)
    settings.values["env"] = current or name
    if current and current != name:
        report.change("converted", "env", f"{name} is retired, and {current} takes its place")
    elif name != saved:
        report.change("converted", "env", f"the name {shown(name)}")
    if not current and not (options.code and options.code.registers_env):
        why = f"{shown(name)} is not one of gymnasium's environments." if saved else "None was saved."
        how = (
            f"Call ray.tune.register_env({shown(name)}, ...) before restoring; "
            "or define `env` in a file and give that with --code; or give --set env=ID."
        )
        report.needs.append(Need("env", why, how))
    return {}


def _name(saved: Any) -> str:
    """The name of a saved environment. A class is known by its own name, under which it can be registered."""
    if not isinstance(saved, str) or not saved:
        return _UNNAMED
    if isinstance(saved, Opaque) or saved.startswith("<class"):
        return str(next(reversed(re.findall(r"\w+", saved)), _UNNAMED))
    return str(saved)


def gymnasium_id(name: str) -> str | None:
    """The id itself if gymnasium has it, or else the version that replaced it."""
    from gymnasium import registry

    if name in registry:
        return name
    stem = re.sub(r"-v\d+$", "", name)
    later = [spec for spec in registry.values() if stem != name and spec.id == f"{stem}-v{spec.version}"]
    return max(later, key=lambda spec: spec.version or 0).id if later else None


def carry_input(
    settings: NewConfig, config: dict[str, Any], report: UpgradeReport, options: Options, is_old_stack: bool
) -> None:
    """Sets the data set of an offline algorithm.

    Ray opens the data set as it restores, so a path from another machine would make the checkpoint useless.
    """
    given = {settings.key(name) for name in options.settings}
    if "input_" not in given:
        saved = config.get("input_", config.get("input"))
        why = (
            f"Today's {settings.name} trains from a data set, and restores and acts without one. It was {shown(saved)}."
        )
        report.needs.append(Need("input", why, "To train on, give --set input=PATH."))
    elif is_old_stack and not given & {"input_read_method", "input_read_episodes", "input_read_sample_batches"}:
        settings.values |= {"input_read_method": "read_json", "input_read_sample_batches": True}
        report.note("The data set is taken to be the old stack's JSON; --set input_read_method=... says otherwise.")
