"""Carries a saved config's plain settings to today's keys, and says what became of each."""

import re
from collections.abc import Mapping
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.checkpoints.plain import Opaque
from rlmodel_studio.rllib.configs.literals import Verbatim
from rlmodel_studio.rllib.releases.tables import Release
from rlmodel_studio.rllib.resolve.facts import setting
from rlmodel_studio.rllib.upgrade.options import USER_FILE, Options
from rlmodel_studio.rllib.upgrade.report import Need, UpgradeReport, shown
from rlmodel_studio.rllib.upgrade.restore_guard import CALLBACKS_FILE
from rlmodel_studio.rllib.upgrade.retired import OLD_STACK_ONLY, conversions, why_dropped

OFFLINE = ("BC", "MARWIL", "CQL")
# The plan works these out from the policies themselves.
_REBUILT = {
    **dict.fromkeys(("model", "policy_model_config", "q_model_config"), "the module's model_config, or its class"),
    **dict.fromkeys(("_model_config", "_rl_module_spec"), "the module's model_config, or its class"),
    **dict.fromkeys(("_env_to_module_connector", "_module_to_env_connector"), "written again, or part of the module"),
    "observation_filter": "a connector, or part of the module",
    **dict.fromkeys(("policies", "algorithm_config_overrides_per_module"), "a module spec and overrides for each"),
    **dict.fromkeys(("framework_str", "enable_rl_module_and_learner"), "torch, on the new API stack"),
    "enable_env_runner_and_connector_v2": "torch, on the new API stack",
    **dict.fromkeys(("normalize_actions", "clip_actions"), "set as the policy acted"),
    **dict.fromkeys(("observation_space", "action_space"), "taken from the environment, or from the policy"),
}
_PLANNED = ("env", "policy_mapping_fn", "input_")  # they have lines of their own in the report
_WORKED_OUT = ("in_evaluation", "_per_module_overrides", "_is_online", "stats_cls_lookup", "class", "algo_class")
# Text in these names code, which RLlib would import.
_CODE = ("callbacks_class", "custom_evaluation_function", "env_runner_cls", "_learner_class", "_learner_connector")
_RAYS_OWN = ("ray.rllib.", "<class 'ray.rllib.", "<ray.rllib.")
# What decides the training is kept even where it was the old default. Other old defaults give way to today's.
_TRAINING_SETTERS = ("training", "environment", "multi_agent")
_SAMPLING = ("num_env_runners", "num_envs_per_env_runner", "rollout_fragment_length", "batch_mode")
_ITERATION = ("min_time_s_per_iteration", "min_sample_timesteps_per_iteration", "min_train_timesteps_per_iteration")
_NONE_IS_A_VALUE = ("grad_clip", "min_time_s_per_iteration", "training_intensity")
_EVALUATION_KEYS = ("explore", "env_config", "num_envs_per_env_runner", "batch_mode", "seed", "gamma")
LOCAL: dict[str, Any] = {
    **dict.fromkeys(("num_env_runners", "evaluation_num_env_runners", "num_aggregator_actors_per_learner"), 0),
    **dict.fromkeys(("num_learners", "num_gpus_per_learner", "num_gpus_per_env_runner", "local_gpu_idx"), 0),
    **{key: {} for key in ("custom_resources_per_env_runner", "custom_resources_per_learner")},
    "custom_resources_for_main_process": {},
    "num_cpus_for_main_process": 1,
    "evaluation_parallel_to_training": False,
    "create_local_env_runner": True,
}


class NewConfig:
    """The new config, as it is made from the old one.

    `values` holds today's keys. Those at today's default are left out when the config is written.
    """

    def __init__(self, algorithm: str, today: Release, then: Release, report: UpgradeReport, options: Options) -> None:
        self.name, self.today, self._then = algorithm, today.algorithm(algorithm), then.algorithm(algorithm)
        self._unread, self._report, self._options = today.unread, report, options
        self.values: dict[str, Any] = {}
        self._accounted: set[str] = set()

    def carry(self, config: dict[str, Any], is_old_stack: bool, multi_agent: bool) -> None:
        saved = flattened(config)
        # Where only the keys that were set are known, the others had that release's defaults.
        known = {self.key(name) for name in saved}
        for name, value in self._then.defaults.items() if config else ():
            key = self.key(name)
            if key and key not in known and self._decides_training(key) and not _holds_code(value, in_table=True):
                saved[name] = value
        converted = conversions(saved, self.name, is_old_stack, multi_agent)
        # Where two names of one key were saved, the one that was not left empty counts.
        for name in sorted(saved, key=lambda name: (bool(saved[name]), name == "mini_batch_size_per_learner", name)):
            if setting(saved, name, ...) is not ... and name not in converted:
                self._carry(name, saved[name], saved, is_old_stack)
        for name, values in converted.items():
            values = {key: value for key, value in values.items() if not _holds_code(value)}
            self.values |= values
            self._report.change("converted", name, ", ".join(f"{key}={shown(v)}" for key, v in values.items()))
        if is_old_stack and isinstance(size := saved.get("train_batch_size"), int):
            self.values["_train_batch_size_per_learner"] = size // (self.values.get("num_learners") or 1)
            self._report.change("converted", "train_batch_size", "divided among the Learners")
        self._report.changes.sort(key=lambda change: change.key.lstrip("_"))

    def key(self, name: str) -> str | None:
        """Today's key for a name, if today's stack reads it."""
        key = self.today.key(name)
        is_dead = key in OLD_STACK_ONLY or key in self._unread or (key == "epsilon" and self.name != "DQN")
        is_dead |= key == "lr" and self.name in ("SAC", "CQL")
        return None if key is None or is_dead or setting(self.today.defaults, key, ...) is ... else key

    def overrides(self, own: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
        """The training settings in which one policy's config differs from the algorithm's."""
        differing = {name: value for name, value in own.items() if value != shared.get(name, value)}
        found = {key: value for name, value in differing.items() if (key := self.key(name)) and key not in _REBUILT}
        for values in conversions(differing, self.name, True, True).values():
            found |= values
        return {
            key: value
            for key, value in found.items()
            if (self.today.setter(key) or "")[:1] == ("training",) and not _holds_code(value) and "batch" not in key
            if key != "replay_buffer_config"
        }

    def apply_options(self) -> None:
        before = dict(self.values)
        self.values |= LOCAL if self._options.local else {}
        chosen: dict[str, Any] = {}
        for name, value in self._options.settings.items():
            if (key := self.key(name)) is None or key in _REBUILT or key in _CODE:
                cause = f"this is not a plain setting of today's {self.name}, or the upgrade works it out"
                raise StudioError(name, cause, "Check the name; config.py in the result can be edited freely.")
            if isinstance(value, str) and value != "auto" and isinstance(self.get(key), int | float):
                raise StudioError(name, f"{shown(value)} is text", f"Give a value like {shown(self.get(key))}.")
            chosen[key] = value
        self.values |= chosen
        self._keep_batch_size(before, chosen)
        self._make_consistent(chosen)
        self._replace_rejected_values(chosen)
        for key, value in self.values.items():
            if value != (old := before.get(key, self.today.defaults.get(key))):
                reason = "as asked" if key in chosen or key in LOCAL else "so that today's RLlib trains"
                self._report.change("converted", self.public(key), f"{shown(old)} is now {shown(value)}, {reason}")
        if self.get("num_gpus_per_learner") or self.get("num_gpus_per_env_runner"):
            self._report.note("The config asks for GPUs. To resume on one machine without any, upgrade with --local.")

    def report_defaults(self) -> None:
        for key, value in sorted(self.today.defaults.items()):
            is_new = key not in self.values and key not in self._accounted and self.key(key) == key
            if is_new and key not in (*_REBUILT, *_PLANNED, *_WORKED_OUT):
                self._report.change("defaulted", self.public(key), shown(value))

    def get(self, key: str) -> Any:
        return self.values.get(key, self.today.defaults.get(key))

    def public(self, key: str) -> str:
        return (self.today.setter(key) or ("", key))[1]

    def supply(self, key: str, why: str) -> None:
        """Takes a piece of code from the user's file, or else asks for it."""
        name, code = self.public(key), self._options.code
        if code and name in code.names:
            self.values[key] = Verbatim(f"{USER_FILE}.{name}")
            self._report.change("converted", name, f"taken from {code.path.name}")
        else:
            self._report.needs.append(Need(name, why, f"Define `{name}` in a file, and give that with --code."))

    def _decides_training(self, key: str) -> bool:
        return key in (*_SAMPLING, *_ITERATION) or (self.today.setter(key) or ("",))[0] in _TRAINING_SETTERS

    def _carry(self, name: str, value: Any, saved: dict[str, Any], is_old_stack: bool) -> None:
        key, report = self.key(name), self._report
        if key is None:
            report.change("dropped", name, why_dropped(name, self.today.key(name) is not None))
            if is_old_stack:
                self._warn_of_loss(name, value)
            return
        setter = (self.today.setter(key) or ("",))[0]
        if key not in _REBUILT and name.strip("_") not in (key.strip("_"), self.public(key)):
            report.change("renamed", name, self.public(key))
        if key in _REBUILT:
            report.change("converted", name, _REBUILT[key])
        elif key in _WORKED_OUT:
            report.change("dropped", name, "RLlib works it out")
        elif key in _PLANNED:
            pass
        elif key == "evaluation_config":
            self._carry_evaluation(value, saved)
        elif setter == "offline_data" and (is_old_stack or self.name not in OFFLINE):
            if value != self.today.defaults[key]:
                report.change("defaulted", self.public(key), f"{shown(self.today.defaults[key])} (was {shown(value)})")
            self._accounted.add(key)
        elif _holds_code(value) or (key in _CODE and value):
            self._carry_code(key, value)
        else:
            self._carry_data(name, key, value)

    def _carry_data(self, name: str, key: str, value: Any) -> None:
        default = self.today.defaults[key]
        was_default = value == self._then.defaults.get(self._then.key(name) or "", ...)
        is_unset = value is None and key not in _NONE_IS_A_VALUE
        is_unset |= key == "minibatch_size" and value == "auto"
        if value != default and (is_unset or (was_default and not self._decides_training(key))):
            if key not in self._accounted:
                self._report.change("defaulted", self.public(key), f"{shown(default)} (was {shown(value)})")
        else:
            self.values[key] = Verbatim(repr(tuple(value))) if key == "n_step" and isinstance(value, list) else value
        self._accounted.add(key)
        if key == "env_config" and re.search(r"\[|'-?\d+':", repr(value)):
            self._report.note("env_config is carried as plain data: a tuple or array is now a list, and a key is text.")

    def _carry_code(self, key: str, value: Any) -> None:
        if key in self._accounted:  # under its other name
            return
        self._accounted.add(key)
        is_unused = isinstance(value, dict) and not any(value.values())  # the first callbacks were a dict of functions
        if isinstance(value, dict) and key not in _CODE:
            self.values[key] = {name: item for name, item in value.items() if not _holds_code(item)}
            lost = ", ".join(name for name in value if name not in self.values[key])
            self.supply(key, f"Its entries {lost} held code or objects, and are left out.")
        elif is_unused or str(value).startswith(_RAYS_OWN):
            self._report.change("defaulted", self.public(key), "RLlib's own")
        elif str(value).startswith(f"{CALLBACKS_FILE}."):
            self._report.change("converted", self.public(key), "an earlier upgrade's own, which is written again")
        elif key in self.values:
            self._report.change("converted", self.public(key), "written again, with only its frame stacking")
        else:
            self.supply(key, f"It was code ({str(value)[:80]}), which a checkpoint cannot give back; it is left out.")

    def _carry_evaluation(self, value: Any, saved: dict[str, Any]) -> None:
        """Carries `evaluation_config`.

        Old releases saved a whole second config here, in which only what differs was the user's.
        """
        own = {name: item for name, item in flattened(value).items() if item != saved.get(name, ...)}
        for name, item in own.items():
            if (key := self.key(name)) in _EVALUATION_KEYS and not _holds_code(item):
                self.values.setdefault("evaluation_config", {})[key] = item
            elif setting(own, name, None) is not None:
                self._report.change(
                    "dropped", f"evaluation_config.{name}", "set it again in config.py, if it was yours"
                )
        self._accounted.add("evaluation_config")

    def _warn_of_loss(self, name: str, value: Any) -> None:
        """Warns of dropped keys that had changed what the policy learned from."""
        wrappers = {
            "clip_rewards": "Clip rewards in the environment, with gymnasium.wrappers.ClipReward.",
            "horizon": "Limit episodes in the environment, with gymnasium.wrappers.TimeLimit.",
            "_is_atari": "Wrap the environment with ray.rllib.env.wrappers.atari_wrappers.wrap_deepmind.",
            "observation_fn": "Do its work in the environment.",
        }
        if value and name in wrappers:
            self._report.needs.append(
                Need(name, f"It was {shown(value)}, and RLlib no longer does this.", wrappers[name])
            )
        elif name == "exploration_config" and isinstance(value, dict):
            kind = str(value.get("type", "StochasticSampling")).strip("<>'").rpartition(".")[2]
            if kind not in ("StochasticSampling", "EpsilonGreedy"):
                self._report.note(f"Today's stack has no {kind} exploration, so {self.name}'s own takes its place.")
        elif (name, value) in (("opt_type", "rmsprop"), ("vtrace", False), ("noisy", True)):
            self._report.note(f"Today's {self.name} has no {name}={shown(value)}, so it trains on without.")

    def _keep_batch_size(self, before: Mapping[str, Any], chosen: Mapping[str, Any]) -> None:
        """Keeps the size of the whole batch.

        With another number of Learners, each one's share changes, and the whole batch does not.
        """
        key = "_train_batch_size_per_learner"
        learners = [values.get("num_learners") or 1 for values in (before, self.values)]
        if key in chosen or not all(isinstance(number, int) for number in (*learners, self.get("train_batch_size"))):
            return
        if "train_batch_size" in chosen:
            self.values[key] = chosen["train_batch_size"] // learners[1]
        elif before.get(key):
            self.values[key] = before[key] * learners[0] // learners[1]

    def _make_consistent(self, chosen: Mapping[str, Any]) -> None:
        """Adjusts the settings that depend on each other. Old releases adjusted these quietly, where today's raises."""
        fixes: dict[str, Any] = {}
        batch = self.get("_train_batch_size_per_learner") or self.get("train_batch_size")
        fragment, minibatch = self.get("rollout_fragment_length"), self.get("minibatch_size")
        counts = (batch, self.get("num_env_runners") or 1, self.get("num_envs_per_env_runner"))
        if not all(isinstance(count, int) and count > 0 for count in counts):
            return  # RLlib's own check says what is wrong
        if isinstance(fragment, int) and fragment > 0:
            is_uneven = batch * (self.get("num_learners") or 1) % (counts[1] * counts[2] * fragment)
            steps = self.get("n_step")
            if (self.name == "PPO" and is_uneven) or (isinstance(steps, int) and fragment < steps):
                fixes["rollout_fragment_length"] = "auto"
            if self.name in ("IMPALA", "APPO") and isinstance(minibatch, int) and minibatch % fragment:
                fixes["minibatch_size"] = None
        if isinstance(minibatch, int) and minibatch > batch:
            fixes["minibatch_size"] = batch if self.name == "PPO" else None
        if self.name in ("PPO", "APPO", "IMPALA") and self.get("explore") is False:
            fixes["explore"] = True  # today's loss needs the probability of a sampled action, and raises without
        if self.name == "CQL":
            fixes["lr"] = None  # its own default fails SAC's check
        if self.name in OFFLINE and not self.get("num_learners") and not self.get("dataset_num_iters_per_learner"):
            fixes["dataset_num_iters_per_learner"] = 1
        self.values |= {key: value for key, value in fixes.items() if key not in chosen}

    def _replace_rejected_values(self, chosen: Mapping[str, Any]) -> None:
        """Replaces the values that an old release took, or that `--local` leaves behind, and that today's rejects."""
        fixes: dict[str, Any] = {}
        if isinstance(mode := self.get("gym_env_vectorize_mode"), str):
            fixes["gym_env_vectorize_mode"] = mode.lower()  # Ray 2.42 to 2.48 took "SYNC" and "ASYNC"
        if self.name == "APPO":
            fixes["learner_queue_size"] = self.today.defaults["learner_queue_size"]  # a circular buffer replaced it
        if self.name == "BC":
            fixes["beta"] = 0.0  # any other would make it MARWIL
        if not (self.get("evaluation_num_env_runners") or self.get("num_offline_eval_runners")):
            fixes["evaluation_parallel_to_training"] = False
        is_parallel = fixes.get("evaluation_parallel_to_training", self.get("evaluation_parallel_to_training"))
        if self.get("evaluation_duration") == "auto" and not is_parallel:  # "auto" lasts as long as the training step
            fixes |= {key: self.today.defaults[key] for key in ("evaluation_duration", "evaluation_duration_unit")}
        self.values |= {key: value for key, value in fixes.items() if key not in chosen and value != self.get(key)}


def flattened(config: Any) -> dict[str, Any]:
    """The config with the keys of the old `multiagent` section at its top."""
    saved = dict(config) if isinstance(config, dict) else {}
    section = saved.pop("multiagent", None)
    return (section if isinstance(section, dict) else {}) | saved


def _holds_code(value: Any, in_table: bool = False) -> bool:
    """Whether a value was a class or a function. JSON and msgpack keep only a text for what is not data."""
    if isinstance(value, dict | list):
        return any(_holds_code(item) for item in (value.values() if isinstance(value, dict) else value))
    marks: tuple[str, ...] = ("<class ", "<function ", "<bound ", "__not_serializable__")
    if in_table:
        marks += ("<",)
    return isinstance(value, Opaque) or (isinstance(value, str) and value.startswith(marks))
