"""Remedies: what a user can give so that an error goes away, as each front end offers it."""

from dataclasses import dataclass
from typing import Literal

FrontEnd = Literal["library", "command line", "window"]


@dataclass(frozen=True)
class Remedy:
    name: str
    argument: str  # in the library
    flag: str  # on the command line
    control: str  # in the window

    def worded(self, front_end: FrontEnd) -> str:
        return {"library": self.argument, "command line": self.flag, "window": self.control}[front_end]


SPACES = Remedy(
    "spaces",
    "the arguments observation_space and action_space",
    "--observation-space and --action-space",
    "the observation space and the action space",
)
ENV = Remedy("env", "the argument env", "--env", "the Environment field")
CONFIG = Remedy("config", "the argument config", "--config FILE", "Choose a config…")
CODE = Remedy("code", "the argument code", "--code FILE", "Build it from your file…")
UPGRADE_CODE = Remedy("code", "the argument code", "--code FILE", "the field Your code")
PYTHON = Remedy("python", "the argument python", "--python EXE", "a Python of your own")
ASSUME = Remedy("assume", "the argument assume", "--assume", "the export dialog")
POLICY = Remedy("policy", "its id", "--policy", "the list of policies")
BEST = Remedy("best", "the argument best", "--best METRIC", "Best")
FORCE = Remedy("force", "force=True", "--force", "Replace")
MAPPING = Remedy("mapping", "the argument mapping", "--map TARGET=SOURCE or --skip TARGET", "the table of layers")
SETTING = Remedy("setting", "the argument settings", "--set KEY=VALUE", "the upgrade's form")


def assuming(key: str, value: str) -> Remedy:
    return Remedy("assume", f"assume={{{key!r}: {value!r}}}", f"--assume {key}={value}", f"the answer {key}={value}")


def exporting_as(format_name: str) -> Remedy:
    return Remedy("format", f"format={format_name!r}", f"--format {format_name}", f"the format {format_name}")
