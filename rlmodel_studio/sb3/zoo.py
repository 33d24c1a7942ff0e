"""What RL Zoo's files say of a run: its environment, and what was put around that."""

import re
from dataclasses import dataclass, field
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.agent_runs import read_zoo_file
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.wrapping import Wrapper

TIME_FEATURE = "TimeFeatureWrapper"
_DOES = {
    TIME_FEATURE: "appends 1 - step / limit to the observation",
    "AtariWrapper": "skips frames, and gives each as 84×84 grey pixels",
    "HistoryWrapper": "joins the last observations and actions",
    "FlattenObservation": "flattens the observation",
    "MaskVelocityWrapper": "sets the velocities to zero",
    "FrameSkip": "repeats each action",
}
_HARMLESS = ("Monitor", "VecMonitor", "TimeLimit", "DoneOnSuccessWrapper", "TruncatedOnSuccessWrapper", "VecCheckNan")
# The steps after which each registered environment ends an episode. The first pattern that fits counts.
_TIME_LIMITS = {
    "CartPole-v0|MountainCar-v0|Pendulum-v[01]": 200,
    "CartPole-v1|Acrobot-v1": 500,
    "MountainCarContinuous-v0": 999,
    r"BipedalWalker-v[23]": 1600,
    r"BipedalWalkerHardcore-v[23]": 2000,
    r"(Reacher|Fetch(Reach|Push|Slide|PickAndPlace)|Panda(Reach|Push|Slide|PickAndPlace))-v\d": 50,
    r"(Pusher|PandaStack)-v\d": 100,
    "ReacherBulletEnv-v0": 150,
    r"LunarLander(Continuous)?-v[23]": 1000,
    r"(Ant|HalfCheetah|Hopper|Humanoid|Inverted(Double)?Pendulum|Swimmer|Walker2[dD])(BulletEnv)?-v\d": 1000,
}


@dataclass(frozen=True)
class Zoo:
    """The settings of a run of the Zoo. For any other agent they are empty."""

    folder: Source | None = field(default=None, repr=False)
    args: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Source | None) -> "Zoo":
        if folder is None:
            return cls()
        args = read_zoo_file(folder / "args.yml") if (folder / "args.yml").is_file() else {}
        zoo = cls(folder, args, read_zoo_file(folder / "config.yml"))
        if type(zoo.frame_stack) is not int or zoo.frame_stack < 1:
            cause = f"its frame_stack is {str(zoo.frame_stack)[:40]}, and not a number of frames"
            raise StudioError(str(folder / "config.yml"), cause, "Copy it again from the run.")
        return zoo

    @property
    def env(self) -> str | None:
        env = self.args.get("env")
        return env if isinstance(env, str) else None

    @property
    def env_kwargs(self) -> dict[str, Any]:
        given = (self.config.get("env_kwargs"), self.args.get("env_kwargs"))
        return {key: value for each in given if isinstance(each, dict) for key, value in each.items()}

    @property
    def frame_stack(self) -> Any:
        return self.config.get("frame_stack") or 1

    @property
    def normalizes(self) -> bool | None:
        """Whether observations were normalised. The setting may be Python source, which is only searched."""
        if "normalize" not in self.config:
            return None
        setting = self.config["normalize"]
        return bool(setting) and not re.search(r"norm_obs['\"]?\s*[:=]\s*False", str(setting))

    @property
    def wrappers(self) -> list[Wrapper]:
        """Those that may change what the agent reads or gives, from the environment outwards."""
        return [Wrapper(name, _DOES.get(name, "its code is not in the files")) for name in self._names(False)]

    @property
    def harmless_wrappers(self) -> list[Wrapper]:
        return [Wrapper(name, "changes no observation and no action") for name in self._names(True)]

    @property
    def time_limit(self) -> int | None:
        """The limit that TimeFeatureWrapper counted to, if the environment is a well-known one."""
        if re.search(r"test_mode'?: True|TimeLimit", str(self.config.get("env_wrapper"))):
            return None
        if type(given := self.env_kwargs.get("max_episode_steps")) is int and given > 0:
            return given
        return next((limit for ids, limit in _TIME_LIMITS.items() if re.fullmatch(ids, self.env or "")), None)

    def _names(self, harmless: bool) -> list[str]:
        """A setting is a dotted name, a dict of one name and its arguments, or a list of those."""
        settings = (self.config.get(key) for key in ("env_wrapper", "vec_env_wrapper"))
        entries = [entry for each in settings if each for entry in (each if isinstance(each, list) else [each])]
        dotted = [next(iter(entry), "") if isinstance(entry, dict) else str(entry) for entry in entries]
        return [name for each in dotted if ((name := each.rpartition(".")[2]) in _HARMLESS) == harmless]
