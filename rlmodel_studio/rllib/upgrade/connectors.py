"""What lies between the environment and the module: Ray's own connectors where they are exact, and two of ours."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rlmodel_studio.policy.build import prepared_observation
from rlmodel_studio.policy.encoding import RAM_SHAPE, Encode
from rlmodel_studio.policy.filters import Normalize, RunningStats
from rlmodel_studio.policy.frames import StackFrames
from rlmodel_studio.policy.history import History
from rlmodel_studio.rllib.architectures.model_spec import ModelSpec
from rlmodel_studio.rllib.checkpoints.connectors import CLIP_THEN_UNSQUASH
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.configs.literals import literal
from rlmodel_studio.rllib.upgraded import connector_parts as parts
from rlmodel_studio.rllib.upgraded.connector_parts import PREVIOUS_STEP
from rlmodel_studio.rllib.upgraded.file_format import FOOTER_IMPORT, footer
from rlmodel_studio.spaces.model import Box, Discrete, MultiDiscrete, Space
from rlmodel_studio.spaces.structure import leaves

FILTER_EPSILON = 1e-6  # today's


def stock_connectors(spec: ModelSpec, stored: RllibPolicy, multi_agent: bool) -> list[str]:
    """The source of a connector for each leading step that one of Ray's takes exactly; empty for an idle step."""
    found: list[str] = []
    had_connectors = stored.observation_connectors is not None
    for position, step in enumerate(spec.steps):
        space = prepared_observation(spec, position).space
        options = ["multi_agent=True"] if multi_agent else []
        if isinstance(step, Encode) and isinstance(space, Box) and not step.lone_box and space.shape != RAM_SHAPE:
            found.append("")
            continue
        if isinstance(step, Encode) and _flattens_as_today(step, space):
            name = "FlattenObservations"
        elif isinstance(step, Normalize) and _filters_as_today(step, space) and (stored.agents or not multi_agent):
            # Today's filter is each agent's and the old one was each policy's, so the agents must be known.
            name, state = "MeanStdFilter", step.state
            if not state.subtract_mean:
                options.append("de_mean_to_zero=False")
            if not state.divide_by_std:
                options.append("de_std_to_one=False")
            options.append(f"clip_by_value={literal(state.clip or float('inf'), 'python')}")
        elif isinstance(step, StackFrames) and had_connectors:
            name = "FrameStackingEnvToModule"
            options.append(f"num_frames={step.count}")
        elif isinstance(step, History) and step.actions and step.rewards:
            name = "PrevActionsPrevRewards"
            options += [f"n_prev_actions={step.actions}", f"n_prev_rewards={step.rewards}"]
        else:
            break
        found.append(f"{name}({', '.join(options)})")
    return found


def _flattens_as_today(step: Encode, space: Space) -> bool:
    found = [leaf for _, leaf in leaves(space)]
    return not (
        step.without
        or not step.sorted_keys
        or any(step.scale_ram and leaf.shape == RAM_SHAPE for leaf in found)
        or any(isinstance(leaf, Discrete) and leaf.start for leaf in found)
        or any(
            isinstance(leaf, MultiDiscrete) and (any(leaf.starts) or len(leaf.shape) > 1 or not step.multi_discrete)
            for leaf in found
        )
    )


def _filters_as_today(step: Normalize, space: Space) -> bool:
    """Whether today's MeanStdFilter would do what this step does.

    Today's filter raises on a nested observation, and on an image as soon as two EnvRunners merge their counts.
    """
    stats = step.state.stats[0]
    is_wide_enough = step.epsilon == FILTER_EPSILON or bool((stats.deviation > FILTER_EPSILON).all())
    is_vector = isinstance(space, Box) and len(space.shape) == 1 and space.dtype.kind == "f"
    rounds_alike = step.keeps_dtype or not (isinstance(space, Box) and space.dtype == np.float16)
    return is_vector and stats.count > 1 and is_wide_enough and rounds_alike


def with_todays_epsilon(stats: RunningStats, epsilon: float) -> RunningStats:
    """Statistics that give the same divisor, `deviation + epsilon`, with today's epsilon."""
    if epsilon == FILTER_EPSILON:
        return stats
    squares = np.square(stats.deviation + epsilon - FILTER_EPSILON) * (stats.count - 1)
    return replace(stats, squared_deviations=squares)


def connector_source(stock: Sequence[str], reading_past: Sequence[str], clips_first: bool) -> tuple[str, list[str]]:
    """The file, and the names of its functions, each of which is the config argument that takes it."""
    inward = [call for call in stock if call]
    frames = [call.replace("EnvToModule", "Learner") for call in stock if call.startswith("FrameStacking")]
    stock_classes = sorted({call.partition("(")[0] for call in inward} - {"FrameStackingEnvToModule"})
    pieces, own_classes = list[str](), list[str]()
    if reading_past:
        pieces.append(parts.PREVIOUS_STEP_CLASS.format(modules=literal(reading_past, "python")))
        own_classes.append(PREVIOUS_STEP)
        inward.append(f"{PREVIOUS_STEP}()")
    if inward:
        pieces.append(
            f"\ndef env_to_module_connector(env=None, spaces=None, device=None):\n    return [{', '.join(inward)}]\n"
        )
    if frames:
        pieces.append(f"\ndef learner_connector(observation_space, action_space):\n    return {frames[0]}\n")
    if clips_first:
        pieces.append(parts.CLIP_THEN_UNSQUASH_CLASS)
        own_classes.append(CLIP_THEN_UNSQUASH)

    body = "\n".join(pieces)
    imports = [line for use, line in parts.IMPORTS.items() if use in body]
    if stock_classes:
        imports.append(parts.STOCK_IMPORT.format(", ".join(stock_classes)))
    if own_classes:
        imports.append(FOOTER_IMPORT)
        body += f"\n\n{footer(own_classes)}"
    imports.sort(key=lambda line: (line.startswith("from"), line))
    return "\n".join([parts.HEAD, *imports, "", body]), [name for name in parts.FUNCTIONS if f"def {name}(" in body]
