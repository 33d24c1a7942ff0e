"""Every setting's effective value, beside its default."""

from dataclasses import dataclass
from typing import Any

from rlmodel_studio.rllib.configs.nodes import UNKNOWN, Alternatives, ConfigTable, ConfigValue, Items, plain
from rlmodel_studio.rllib.configs.settings import Given, ReleaseConfig, Section


@dataclass(frozen=True)
class EffectiveValue:
    """One setting as it takes effect, whether it was given or is the default."""

    name: str
    default: Any
    given: Given | None = None
    children: tuple["EffectiveValue", ...] = ()

    @property
    def differs(self) -> bool:
        if self.children:
            return any(child.differs for child in self.children)
        return self.given is not None and plain(self.given.entry.node) != self.default

    @property
    def first(self) -> Any:
        """The value in the first trial of a search."""
        if self.children:
            return {child.name: child.first for child in self.children}
        if self.given is None:
            return self.default
        return first_value(self.given.entry.node) if self.given.entry.certain else UNKNOWN


def first_value(node: ConfigValue) -> Any:
    if isinstance(node, Alternatives):
        return first_value(node.options[0]) if node.searched and node.options else UNKNOWN
    if isinstance(node, Items) and not node.open:
        return [first_value(item) for item in node.items]
    if isinstance(node, ConfigTable) and not node.open:
        return {entry.key: first_value(entry.node) if entry.certain else UNKNOWN for entry in node.live()}
    return plain(node)


def public_name(settings: ReleaseConfig, key: str) -> str:
    name = settings.algorithm.spelling(key, "dict")
    setter = settings.algorithm.setter(key)
    return setter[1] if name.startswith("_") and setter else name


def section_defaults(settings: ReleaseConfig, key: str) -> dict[str, Any] | None:
    if key == settings.key("model_config"):
        return settings.module_defaults
    default = settings.model_defaults if key == "model" else settings.defaults.get(key)
    return default if isinstance(default, dict) and key not in ("policies", "multiagent") else None


def scope_values(settings: ReleaseConfig, scope: Section) -> tuple[EffectiveValue, ...]:
    defaults = scope.defaults
    if scope.maker == "DefaultModelConfig":  # it brings its own defaults, which win over the algorithm's
        defaults = settings.release.module or defaults
    names = sorted({name for name, default in defaults.items() if default != -1} | set(scope.given))
    return tuple(EffectiveValue(name, Section(defaults).default(name), scope.find(name)) for name in names)


def effective_values(settings: ReleaseConfig) -> list[EffectiveValue]:
    values = []
    for key in settings.defaults.keys() - settings.algorithm.retired.keys() - {"multiagent"}:
        defaults = section_defaults(settings, key)
        children = scope_values(settings, settings.sections(key, defaults)[0]) if defaults is not None else ()
        values.append(EffectiveValue(public_name(settings, key), settings.default(key), settings.find(key), children))
    return sorted(values, key=lambda value: (value.name.startswith("_"), value.name.casefold()))
