"""One config under review, and the wording that the rules share."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rlmodel_studio.rllib.configs.findings import Finding, Severity
from rlmodel_studio.rllib.configs.nodes import ConfigTable, Entry, Scalar, options
from rlmodel_studio.rllib.configs.rewrite import Edits, Rewriter
from rlmodel_studio.rllib.configs.settings import Given, ReleaseConfig, Section, section_of
from rlmodel_studio.rllib.configs.source import ConfigText

_MOST_WITH_FIXES = 100


@dataclass
class Review:
    """One config under review, with the findings so far."""

    settings: ReleaseConfig
    source: ConfigText | None
    findings: list[Finding] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.edit = Rewriter(self.source)
        self.release, self.algorithm = self.settings.release, self.settings.algorithm
        self.ray = f"Ray {self.release.name}"
        self.who = self.algorithm.name or "RLlib"

    def add(
        self, rule: str, given: Given, message: str, fix: str, edits: Edits = None, severity: Severity = "error"
    ) -> None:
        place = given.entry.place
        span = (place.key or place.whole) if place else given.entry.node.span
        file, line = self.source.place(span.start) if self.source and span else (self.source, None)
        other_file = file.name if file and file is not self.source else None
        if other_file or not all(self.edit.source.is_own(edit.start) for edit in edits or ()):
            edits = None  # only the file that is checked is ever changed
        self.findings.append(
            Finding(given.path, line, severity, message, fix, rule, span, tuple(edits or ()), other_file)
        )

    def anchor(self, *names: str) -> Given:
        """Where to report something: at the first of these settings that is given, or else where the config begins."""
        start = Entry("env", Scalar(None, span=self.settings.config.span or self.settings.table.span))
        return next(filter(None, map(self.settings.find, (*names, "env"))), Given(start, "env", "env", "env"))

    @property
    def is_swamped(self) -> bool:
        """Whether there are so many findings that looking for each one's fix would take long, and help nobody."""
        return len(self.findings) >= _MOST_WITH_FIXES

    def code(self, value: Any) -> str:
        text = self.edit.literal(value)
        return text if len(text) < 70 else text[:67] + "..."

    def how_to_set(self, path: str, value: str = "...") -> str:
        """The way to write a key, or a key inside one, in this config."""
        outer, _, inner = path.partition(".")
        key = self.settings.key(outer)
        value = f"{{{self.code(inner)}: {value}}}" if inner else value
        by_setter = self.settings.table.is_object or any(entry.by_setter for entry in self.settings.table.entries)
        if by_setter and (setter := self.algorithm.setter(key)):
            return f"`.{setter[0]}({setter[1]}={value})`"
        return f"`{self.code(self.algorithm.spelling(key, 'dict'))}: {value}`"

    @property
    def old_stack_switch(self) -> dict[str, Any]:
        names = ("enable_rl_module_and_learner", "enable_env_runner_and_connector_v2", "_enable_learner_api")
        return {key: False for name in names if (key := self.algorithm.key(name))}

    @property
    def how_to_use_old_stack(self) -> str:
        return f"switch to the old stack by setting {' and '.join(self.old_stack_switch)} to False"

    def model_scopes(self) -> list[Section]:
        """Every dict of the old stack's model settings."""
        settings = self.settings
        scopes = settings.sections("model", settings.model_defaults)
        for name in ("policy_model_config", "q_model_config"):
            if isinstance(own := settings.default(name), dict):
                scopes += settings.sections(name, self.release.model | own)
        return scopes

    def module_scopes(self) -> list[Section]:
        """Every dict of settings for the default RLModule. A custom module may read any key."""
        settings = self.settings
        if not settings.has_model_config or self.algorithm.name == "DreamerV3" or settings.custom:
            return []
        defaults, spec = settings.module_defaults, settings.changed("rl_module_spec")
        specs = module_specs(spec.entry.node) if spec else {}
        plain_specs = {name: table for name, table in (specs or {}).items() if is_default_module(table)}
        scopes = [
            section_of(inner, f"rl_module_spec.{name}model_config".replace("*", ""), defaults)
            for name, table in plain_specs.items()
            for inner in options(table.get("model_config") or table.get("model_config_dict") or ConfigTable())
            if isinstance(inner, ConfigTable)
        ]
        shared = settings.sections("model_config", defaults)
        if specs is not None and len(plain_specs) == len(specs):
            for scope in scopes + shared if specs else ():  # each adds to the other, so neither is the whole
                scope.open |= any(other.given for other in (shared if scope in scopes else scopes))
            return scopes + shared
        return [scope for scope in scopes + shared if scope.maker == "DefaultModelConfig"]


def module_specs(node: Any) -> dict[str, ConfigTable] | None:
    """The RLModuleSpecs by module id and a dot, "*" standing for every module; None if they cannot be known."""
    if not isinstance(node, ConfigTable) or node.open or not node.maker.endswith("RLModuleSpec"):
        return None
    if not node.maker.startswith("Multi"):
        return {"*": node}
    inner = node.get("rl_module_specs") or node.get("module_specs") or ConfigTable()
    if not isinstance(inner, ConfigTable) or inner.open:
        return None
    if inner.maker:
        return module_specs(inner)
    specs = {f"{entry.key}.": entry.node for entry in inner.live() if isinstance(entry.node, ConfigTable)}
    return specs if len(specs) == len(inner.live()) else None


def is_default_module(spec: ConfigTable) -> bool:
    classes = (spec.get(name) for name in ("0", "module_class", "catalog_class"))
    return not spec.open and all(node is None or getattr(node, "value", True) is None for node in classes)


def closest(name: str, names: Iterable[str], cutoff: float = 0.78) -> str | None:
    names = [candidate for candidate in names if candidate != name]
    lowered = name.lower().replace("-", "_").strip()
    same_letters = (candidate for candidate in names if sorted(candidate) == sorted(lowered))
    return next(iter(difflib.get_close_matches(lowered, names, 1, cutoff)), None) or next(same_letters, None)
