"""What a script's argparse parser gives when the script is run with no arguments."""

from dataclasses import dataclass, field

from rlmodel_studio.rllib.configs.nodes import Code, ConfigTable, ConfigValue, Entry, Items, Scalar, deep_copy, plain
from rlmodel_studio.rllib.configs.script import values
from rlmodel_studio.rllib.configs.script.values import Arguments

NAMESPACE = "Namespace"
_SWITCHES = {"store_true": False, "store_false": True}


@dataclass(eq=False)
class Parser(ConfigValue):
    """An ArgumentParser, or a group of its arguments."""

    defaults: dict[str, ConfigValue] = field(default_factory=dict)

    def call(self, method: str, arguments: Arguments) -> ConfigValue:
        if method == "add_argument":
            self._add(arguments)
        elif method == "set_defaults":
            self.defaults.update({entry.key: _default(entry.node, None) for entry in arguments.named})
        elif method in ("add_argument_group", "add_mutually_exclusive_group"):
            return self
        elif method in ("parse_args", "parse_known_args") and not any(map(_holds_text, arguments.nodes)):
            entries = [Entry(name, deep_copy(value)) for name, value in self.defaults.items()]
            parsed = ConfigTable(entries, open=True, maker=NAMESPACE)
            return parsed if method == "parse_args" else Items([parsed, ConfigValue()])
        return ConfigValue()

    def _add(self, arguments: Arguments) -> None:
        flags = [flag for flag in map(plain, arguments.nodes) if isinstance(flag, str)]
        flag = next((flag for flag in flags if flag.startswith("--")), flags[0] if flags else "")
        name = plain(arguments.get(None, "dest") or Scalar(flag.lstrip("-").replace("-", "_")))
        action = plain(arguments.get(None, "action") or Scalar(None))
        default = arguments.get(None, "default") or Scalar(_SWITCHES.get(str(action)))
        is_required = arguments.open or plain(arguments.get(None, "required") or Scalar(False)) is not False
        if isinstance(name, str) and name not in self.defaults:  # of two flags with one destination, the first counts
            self.defaults[name] = ConfigValue() if is_required else _default(default, arguments.get(None, "type"))


def _holds_text(node: ConfigValue) -> bool:
    return isinstance(node, Items) and bool(node.items)


def _default(node: ConfigValue, kind: ConfigValue | None) -> ConfigValue:
    if isinstance(node, Scalar) and node.value is None:  # the script expects the flag, or fills the value in later
        return ConfigValue()
    if kind and isinstance(node, Scalar) and isinstance(node.value, str):  # argparse converts a default that is text
        convert = values.BUILTINS.get(kind.name) if type(kind) is Code else None
        is_path = isinstance(kind, Code) and kind.name == "pathlib.Path"
        return values.computed(convert, node) if convert else values.FilePath(node.value) if is_path else ConfigValue()
    return node
