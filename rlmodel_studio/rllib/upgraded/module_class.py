"""The RLModule class around a network: the text that an upgrade writes for it, and recognising that text."""

import ast
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from rlmodel_studio.policy.actions import distribution_parts
from rlmodel_studio.rllib.architectures.spec import Atoms
from rlmodel_studio.rllib.configs.literals import Verbatim, literal
from rlmodel_studio.rllib.upgraded import module_parts as parts
from rlmodel_studio.rllib.upgraded.file_format import Definitions
from rlmodel_studio.rllib.upgraded.syntax import NotOurs, Parts, canonical, match, number
from rlmodel_studio.spaces.model import Box, Dict, Discrete, Space, Tuple
from rlmodel_studio.spaces.structure import nest

SOFT = ("SAC", "CQL")


@dataclass(frozen=True, kw_only=True)
class Outline:
    """Everything that the class's text depends on."""

    name: str
    algorithm: str
    action_space: Space
    has_state: bool
    has_value: bool
    atoms: Atoms = field(default_factory=Atoms)  # of a DQN; only whether there are several is written
    # The rest is for SAC and CQL.
    twin_critics: bool = False
    squash_mean: bool = False
    squash_sample: bool = False
    log_std_range: tuple[float, float] | None = None


def module_classes(outline: Outline) -> list[str]:
    """The text of the module's class, after that of its action distribution if it has its own."""
    if outline.algorithm in SOFT:
        return _soft_module(outline)
    return [_q_module(outline) if outline.algorithm == "DQN" else _policy_module(outline)]


def recognise_module(
    definitions: Definitions, name: str, action_space: Space, has_state: bool, has_value: bool
) -> Outline:
    """The outline that gives exactly the classes in the file. PPO stands for every algorithm that has its text."""
    support = _find("torch.linspace(ANY_low, ANY_high, ANY_count, device=ANY_device)", definitions.get(name))
    clamp = _find("log_std.clamp(ANY_low, ANY_high)", definitions.get(f"{name}Actions"))
    either = (False, True)
    for algorithm, twin_critics, squash_sample in product(("PPO", "APPO", "DQN", *SOFT), either, either):
        outline = Outline(
            name=name,
            algorithm=algorithm,
            action_space=action_space,
            has_state=has_state,
            has_value=has_value,
            atoms=Atoms(2, number(support["low"]), number(support["high"])) if support else Atoms(),
            twin_critics=twin_critics,
            squash_mean=clamp is not None,
            squash_sample=squash_sample or clamp is not None,
            log_std_range=(number(clamp["low"]), number(clamp["high"])) if clamp else None,
        )
        expected: list[Any] = ast.parse("\n".join(module_classes(outline))).body
        if all(canonical(one) == canonical(definitions.get(one.name)) for one in expected):
            return outline
    raise NotOurs(f"has a class {name} that is not as an upgrade writes it for the action space {action_space}")


def _find(pattern: str, definition: ast.stmt | None) -> Parts | None:
    calls = (node for node in ast.walk(definition) if isinstance(node, ast.Call)) if definition else ()
    return next((found for call in calls if (found := match(pattern, call))), None)


def _run(outline: Outline, member: str) -> str:
    return f"unroll(self.{member}, batch)" if outline.has_state else f"self.{member}(batch)"


def _q_module(outline: Outline) -> str:
    atoms, run, run_target = outline.atoms, _run(outline, "network"), _run(outline, "target_network")
    if atoms.count > 1:
        run, run_target = f"self.with_atoms({run})", f"self.with_atoms({run_target})"
    text = parts.Q_MODULE.format(name=outline.name, run=run)
    if atoms.count > 1:
        text += parts.ATOMS.format(low=literal(atoms.low, "python"), high=literal(atoms.high, "python"))
    text += parts.TARGET.format(run_target=run_target)
    return text + (parts.STATE if outline.has_state else parts.NO_STATE)


def _policy_module(outline: Outline) -> str:
    bases, methods = "", ""
    if outline.has_value:
        bases += ", apis.ValueFunctionAPI"
        methods += parts.VALUE.format()
    if outline.algorithm == "APPO":
        bases += ", apis.TargetNetworkAPI, apis.InferenceOnlyAPI"
        logits = f"{_run(outline, 'target_network')}[Columns.ACTION_DIST_INPUTS]"
        methods += parts.TARGET.format(run_target=f"{{apis.TARGET_NETWORK_ACTION_DIST_INPUTS: {logits}}}")
    if outline.has_state:
        methods += parts.STATE
    distribution, run = _distribution(outline.action_space), _run(outline, "network")
    return parts.POLICY_MODULE.format(name=outline.name, bases=bases, distribution=distribution, run=run) + methods


def _soft_module(outline: Outline) -> list[str]:
    name, classes, distribution = outline.name, [], f"{outline.name}Actions"
    if not isinstance(outline.action_space, Box):
        distribution = _distribution(outline.action_space)
    elif outline.squash_mean:
        classes.append(parts.SQUASHED.format(name=name, log_std_range=outline.log_std_range))
    elif outline.squash_sample:
        distribution = "distributions.TorchSquashedGaussian"
    else:
        classes.append(parts.UNSQUASHED.format(name=name))
    twin = outline.twin_critics
    text = parts.SOFT_MODULE.format(name=name, algorithm=outline.algorithm, twin=twin, distribution=distribution)
    if twin:
        text += parts.TWIN.format(name=name)
    elif isinstance(outline.action_space, Discrete):
        text += parts.LONE_DISCRETE_CRITIC
    return [*classes, text]


def _distribution(space: Space) -> str:
    found = distribution_parts(space)
    classes = {
        part.leaf.path: Verbatim(
            "distributions.TorchCategorical"
            if isinstance(part.leaf.space, Discrete)
            else f"distributions.TorchMultiCategorical.get_partial_dist_cls(input_lens={list(part.categories)})"
            if part.categories
            else "distributions.TorchDiagGaussian"
        )
        for part in found
    }
    if not isinstance(space, Tuple | Dict):
        return classes[()]
    return (
        "distributions.TorchMultiDistribution.get_partial_dist_cls(\n"
        f"            child_distribution_cls_struct={_structure(nest(space, classes))},\n"
        f"            input_lens={[part.stop - part.start for part in found]},\n        )"
    )


def _structure(value: Any) -> str:
    """A value as `literal` writes it, but a tuple stays one: the environment gets its action in this structure."""
    if isinstance(value, tuple):
        return f"({', '.join(map(_structure, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, dict):
        return literal({key: Verbatim(_structure(item)) for key, item in value.items()}, "python")
    return str(value)
