"""Writes settings as a YAML file or a script for one release: the templates, and a checkpoint's config."""

import re
from dataclasses import dataclass, field
from typing import Any

from rlmodel_studio.rllib.configs.document import live_config
from rlmodel_studio.rllib.configs.effective import effective_values, public_name
from rlmodel_studio.rllib.configs.kinds import Language
from rlmodel_studio.rllib.configs.literals import literal
from rlmodel_studio.rllib.configs.live import live_node
from rlmodel_studio.rllib.configs.nodes import Code, Config, ConfigTable, ConfigValue, is_known, plain, walk
from rlmodel_studio.rllib.configs.settings import MODULE_FLAG, MULTI_AGENT_KEYS, NO_KEY, RUNNER_FLAG, ReleaseConfig
from rlmodel_studio.rllib.releases.tables import releases_near

_NETWORK = {"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"}
_TEMPLATES: dict[str, dict[str, Any]] = {
    "PPO": {"env": "CartPole-v1", "num_env_runners": 1, "gamma": 0.99, "lr": 3e-4, "num_epochs": 6},
    "DQN": {"env": "CartPole-v1", "gamma": 0.99, "lr": 5e-4, "n_step": 1, "double_q": True, "dueling": True},
    "SAC": {"env": "Pendulum-v1", "gamma": 0.99, "tau": 0.005},
}
# RLlib works these out while it starts, so a saved value was not the user's.
_DERIVED = re.compile(
    r"simple_optimizer|_is_atari|_per_module_overrides|in_evaluation|stats_cls_lookup|_disable_execution_plan_api"
)
_IN_EVALUATION = re.compile(r"in_evaluation|evaluation_config|batch_mode|rollout_fragment_length|multiagent")
_SETTER_ORDER = ("api_stack", "experimental", "environment", "framework", "env_runners", "rollouts", "training")


@dataclass
class Draft:
    """Settings by the keys of one release."""

    algorithm: str | None
    release: str
    values: dict[str, Any] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # settings that hold code

    def __post_init__(self) -> None:
        self.settings = ReleaseConfig(Config(ConfigTable(), self.algorithm), releases_near(self.release)[0])

    def text(self, language: Language) -> str:
        lines = [f"# rlmodel-studio: ray={self.release}"]
        if self.left_out:
            lines.append("# These settings hold code or objects, which a checkpoint cannot give back. Add them again:")
            lines += [f"#   {name if name.isprintable() else repr(name)}" for name in self.left_out]
        return "\n".join(lines + (self._script() if language == "python" else self._yaml())) + "\n"

    def _by_dict_name(self) -> dict[str, Any]:
        return {self.settings.algorithm.spelling(key, "dict"): value for key, value in self.values.items()}

    def _yaml(self) -> list[str]:
        if not self.algorithm:
            return _block(self._by_dict_name(), "")
        return _block({self.algorithm.lower(): {"run": self.algorithm, "config": self._by_dict_name()}}, "")

    def _script(self) -> list[str]:
        release, name = self.settings.release, self.algorithm or "PPO"
        start = 'if __name__ == "__main__":'
        if release.strict or name not in release.config_classes:
            pairs = (f"    {_python(key)}: {_python(value, 4)}," for key, value in self._by_dict_name().items())
            run = f'    tune.run({_python(name)}, config=config, stop={{"training_iteration": 10}})'
            return ["from ray import tune", "", "config = {", *pairs, "}", "", start, run]
        calls: dict[str, list[str]] = {}
        rest = {}
        for key, value in self.values.items():
            if setter := self.settings.algorithm.setter(key):
                calls.setdefault(setter[0], []).append(f"{setter[1]}={_python(value, 8)}")
            else:
                rest[key] = value
        calls |= {"update_from_dict": [_python(rest, 8)]} if rest else {}
        chain = []
        for method in sorted(calls, key=lambda m: _SETTER_ORDER.index(m) if m in _SETTER_ORDER else len(_SETTER_ORDER)):
            short = f"    .{method}({', '.join(calls[method])})"
            long = [f"    .{method}(", *(f"        {argument}," for argument in calls[method]), "    )"]
            chain += [short] if len(short) <= 72 and "\n" not in short else long
        config_class = release.config_classes[name]
        module = re.sub(r"^apex$", "apex_dqn", re.sub(r"(?<=[a-z])(?=[A-UW-Z])", "_", name).lower())
        build = "build_algo" if release.number >= (2, 44) else "build"
        return [
            *(f"from ray.rllib.algorithms.{module} import {config_class}", ""),
            *("config = (", f"    {config_class}()", *chain, ")", ""),
            *(start, f"    algo = config.{build}()", "    for _ in range(10):", "        algo.train()"),
            *("    print(algo.save())", "    algo.stop()"),
        ]


def _block(values: dict[str, Any], margin: str) -> list[str]:
    lines = []
    for key, value in values.items():
        if isinstance(value, dict) and value:
            lines += [f"{margin}{literal(key, 'yaml')}:", *_block(value, margin + "  ")]
        else:
            lines.append(f"{margin}{literal(key, 'yaml')}: {literal(value, 'yaml')}")
    return lines


def _python(value: Any, indent: int = 0) -> str:
    text, margin = literal(value, "python"), " " * indent
    if not isinstance(value, dict) or len(text) <= 40:
        return text
    pairs = "".join(f"{margin}    {_python(key)}: {_python(item, indent + 4)},\n" for key, item in value.items())
    return f"{{\n{pairs}{margin}}}"


def template(algorithm: str, release: str) -> Draft:
    draft = Draft(algorithm, release)
    settings = draft.settings
    draft.values = {settings.key(name): value for name, value in _TEMPLATES[algorithm].items()}
    if algorithm == "SAC" and settings.release.number < (1, 10):
        draft.values["env"] = "Pendulum-v0"
    if settings.reads_model_config:
        homes = ["model_config"]
    else:
        homes = ["policy_model_config", "q_model_config"] if algorithm == "SAC" else ["model"]
    draft.values |= {settings.key(home): _NETWORK for home in homes}
    return draft


def from_saved(config: dict[str, Any], model_config: dict[str, Any], algorithm: str | None, release: str) -> Draft:
    """What a saved config changes from the defaults. `model_config` is the one that the policy's module got."""
    found = live_config(config, algorithm)
    draft = Draft(found.algorithm, release)
    settings = ReleaseConfig(found, draft.settings.release)
    if settings.reads_model_config and model_config:
        own = {key: value for key, value in model_config.items() if key in settings.module_defaults}
        found = live_config(config | {settings.key("model_config"): own}, algorithm)
        settings = ReleaseConfig(found, draft.settings.release)
    for value in sorted(effective_values(settings), key=lambda value: value.name != "env"):
        if not value.given or not value.differs or _DERIVED.fullmatch(value.given.key):
            continue
        key, name = value.given.key, public_name(settings, value.given.key)
        parts = [child for child in value.children if child.differs and child.given]
        if any(child.name == "type" for child in parts) or (
            parts and key not in ("model", settings.key("model_config"))
        ):
            parts = [child for child in value.children if child.given]  # these may replace the default, not add to it
        if key == "evaluation_config":  # some releases save it merged with the whole config
            entries = value.given.entry.node.entries if isinstance(value.given.entry.node, ConfigTable) else []
            differing = (e for e in entries if e.key not in config or plain(e.node) != plain(live_node(config[e.key])))
            data = {
                e.key: plain(e.node) for e in differing if _is_data(e.node, "") and not _IN_EVALUATION.fullmatch(e.key)
            }
            draft.values |= {key: data} if data and data != value.default else {}
        elif parts:
            data = {
                c.name: _data(c.given.entry.node) for c in parts if c.given and _is_data(c.given.entry.node, c.name)
            }
            draft.left_out += [f"{name}.{child.name}" for child in parts if child.name not in data]
            draft.values |= {key: data} if data else {}
        elif key in MULTI_AGENT_KEYS[:3]:
            draft.left_out += [name] if list(settings.policies or ()) != ["default_policy"] else []
        elif _is_data(value.given.entry.node, key):
            draft.values[key] = plain(value.given.entry.node)
        else:
            draft.left_out.append(name)
    if flags := [key for key in (MODULE_FLAG, RUNNER_FLAG) if key in draft.values]:
        draft.values = {key: draft.values[key] for key in flags} | draft.values  # they reset other settings
    for stray in settings.strays:
        if stray.key == NO_KEY and stray.path == stray.name and _is_data(stray.entry.node, stray.name):
            draft.values[stray.name] = plain(stray.entry.node)
    return draft


def _is_data(node: ConfigValue, name: str) -> bool:
    """A class is given back by its name only as a `type`, where RLlib looks names up."""
    return name == "type" or (is_known(plain(node)) and not any(isinstance(part, Code) for part in walk(node)))


def _data(node: ConfigValue) -> Any:
    return plain(node).strip("<>") if isinstance(node, Code) else plain(node)
