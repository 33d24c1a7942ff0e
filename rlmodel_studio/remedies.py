"""Remedies: what a user can give so that an error goes away, as each front end offers it."""

from dataclasses import dataclass, replace
from typing import Literal

FrontEnd = Literal["library", "command line", "window"]


@dataclass(frozen=True)
class Remedy:
    """One thing to give. It stands in the middle of an error's next step, in the words of the front end."""

    name: str
    argument: str  # in the library
    flag: str  # on the command line
    control: str  # in the window
    button: str  # the text of the window's button that leads to that control
    value: str | None = None  # what to give, if the error knows it

    def worded(self, front_end: FrontEnd) -> str:
        return {"library": self.argument, "command line": self.flag, "window": self.control}[front_end]


SPACES = Remedy(
    "spaces",
    "the arguments observation_space and action_space",
    "--observation-space and --action-space",
    "the Observation space and the Action space",
    "Give the spaces…",
)
ENV = Remedy("env", "the argument env", "--env", "the Environment field", "Choose the environment…")
ENV_CONFIG = Remedy(
    "env_config", "the argument env_config", "--env-config KEY=VALUE", "the field env_config", "Change the env_config…"
)
AGENT = Remedy("agents", "the argument agents", "--agent AGENT=POLICY", "the field Agents", "Choose who plays…")
CONFIG = Remedy("config", "the argument config", "--config FILE", "“Choose a config…”", "Choose a config…")
CODE = Remedy("code", "the argument code", "--code FILE", "“Build from your code…”", "Build from your code…")
UPGRADE_CODE = replace(CODE, control="the field Your code", button="Choose your code…")
PYTHON = Remedy("python", "the argument python", "--python EXE", "another Python", "Use another Python…")
AUTO_PYTHON = Remedy("auto_python", 'python="auto"', "--python auto", "“Build a Python…”", "Build a Python…")
REQUIREMENTS = Remedy(
    "requirements",
    "a file given as the argument requirements",
    "a file given with --requirements",
    "the Requirements file of “Build a Python…”",
    "Give requirements…",
)
CODE_IN_CHECKPOINT = Remedy(
    "code_in_checkpoint",
    "code_in_checkpoint=True",
    "--code-in-checkpoint",
    "“Run the checkpoint's code…”",
    "Run the checkpoint's code…",
)
BUILT_PYTHONS = Remedy("pythons", "built_pythons()", "`rlmodel-studio pythons`", "“Built Pythons…”", "Built Pythons…")
AS_SAVED = Remedy("as_saved", "as_saved=True", "--as-saved", "“Restore it as saved”", "Restore it as saved")
ASSUME = Remedy("assume", "the argument assume", "--assume", "“Answer this…”", "Answer this…")
NORMALIZER = Remedy("assume", "the argument normalizer", "--normalizer FILE", "“Answer this…”", "Answer this…")
SOURCE_NORMALIZER = replace(NORMALIZER, control="the Normaliser field of “Import weights…”")
POLICY = Remedy("policy", "its id", "--policy", "the Policy list", "Choose a policy…")
BEST = Remedy("best", "the argument best", "--best METRIC", "“Best” in the Checkpoints tab", "Show the trials")
FORCE = Remedy("force", "force=True", "--force", "“Replace”", "Replace")
MAPPING = Remedy(
    "mapping",
    "the argument mapping",
    "--map TARGET=SOURCE or --skip TARGET",
    "the column Source layer",
    "Choose the source…",
)
SETTING = Remedy("setting", "the argument settings", "--set KEY=VALUE", "the field Other settings", "Change a setting…")
RUN = Remedy("run", "run=True", "--run", "“Run the script…”", "Run the script…")
RELEASE = Remedy("release", "the argument ray", "--ray", "the Ray box", "Choose the release…")
SCRIPT_ARGUMENTS = Remedy("arguments", "the argument arguments", "--args", "the field Arguments", "Give arguments…")


def assuming(key: str, value: str) -> Remedy:
    answer = f"{key}={value}"
    argument = f"assume={{{key!r}: {value!r}}}"
    return Remedy("assume", argument, f"--assume {answer}", f"the answer {answer}", f"Answer {answer}", answer)


def exporting_as(name: str) -> Remedy:
    return Remedy("format", f"format={name!r}", f"--format {name}", f"the Format {name}", f"Choose {name}", name)
