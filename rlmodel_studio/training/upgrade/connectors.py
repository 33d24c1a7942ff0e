"""What lies between the environment and the module: Ray's own connectors where they are exact, and two of ours."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rlmodel_studio.checkpoint.model import RunningStats, StoredPolicy
from rlmodel_studio.config.literals import literal
from rlmodel_studio.network.tracing import Tracer
from rlmodel_studio.policy.build import prepare_observation
from rlmodel_studio.policy.observations import RAM_SHAPE
from rlmodel_studio.policy.spec import Encode, History, ModelSpec, Normalize, StackFrames
from rlmodel_studio.spaces.model import Box, Discrete, MultiDiscrete, Space
from rlmodel_studio.spaces.structure import leaves

CONNECTOR_FILE = "upgraded_connectors"
FILTER_EPSILON = 1e-6  # today's

_PREVIOUS_STEP = '''
class AddPreviousStep(ConnectorV2):
    """Puts the module's own last action and the last reward beside the observation, so that the Learner has them."""

    modules = {modules}

    def __call__(self, *, rl_module, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes, agents_that_stepped_only=True):
            if (episode.module_id or "default_policy") not in self.modules:
                continue
            if episode.t:
                action, reward = episode.get_actions(-1), episode.get_rewards(-1)
            else:
                module = rl_module[episode.module_id] if episode.module_id else rl_module
                action, reward = module.action_space.sample(), 0.0
                action = tree.map_structure(np.zeros_like, action)
            step = {{"obs": episode.get_observations(-1), "prev_action": action, "prev_reward": np.float32(reward)}}
            episode.set_observations(at_indices=-1, new_data=step)
        return batch
'''
_CLIP_THEN_UNSQUASH = '''
class ClipThenUnsquash(ConnectorV2):
    """Until Ray 1.5 the sampler clipped an action to its bounds, and a wrapper then unsquashed what was left."""

    def __call__(self, *, rl_module, batch, episodes, **kwargs):
        def finish(action, episode_id, agent_id, module_id):
            space = (rl_module[module_id] if module_id else rl_module).action_space
            return unsquash_action(clip_action(action, space), space)

        batch[Columns.ACTIONS_FOR_ENV] = copy.deepcopy(batch[Columns.ACTIONS])
        self.foreach_batch_item_change_in_place(batch=batch, column=Columns.ACTIONS_FOR_ENV, func=finish)
        return batch


def module_to_env_connector(env=None, spaces=None):
    return ClipThenUnsquash()
'''


def stock_connectors(spec: ModelSpec, stored: StoredPolicy, multi_agent: bool) -> list[str]:
    """The source of a connector for each leading step that one of Ray's takes exactly; empty for an idle step."""
    found: list[str] = []
    had_connectors = stored.observation_connectors is not None
    for position, step in enumerate(spec.steps):
        space = prepare_observation(Tracer(), replace(spec, steps=spec.steps[:position])).space
        options = ["multi_agent=True"] * multi_agent
        if isinstance(step, Encode) and isinstance(space, Box) and not step.lone_box and space.shape != RAM_SHAPE:
            found.append("")
            continue
        if isinstance(step, Encode) and _flattens_as_today(step, space):
            name = "FlattenObservations"
        elif isinstance(step, Normalize) and _filters_as_today(step, space) and (stored.agents or not multi_agent):
            # Today's filter is each agent's and the old one was each policy's, so the agents must be known.
            name, state = "MeanStdFilter", step.state
            options += ["de_mean_to_zero=False"] * (not state.subtract_mean)
            options += ["de_std_to_one=False"] * (not state.divide_by_std)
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
    parts = [leaf for _, leaf in leaves(space)]
    return not (
        step.without
        or not step.sorted_keys
        or any(step.scale_ram and leaf.shape == RAM_SHAPE for leaf in parts)
        or any(isinstance(leaf, Discrete) and leaf.start for leaf in parts)
        or any(
            isinstance(leaf, MultiDiscrete) and (any(leaf.starts) or len(leaf.shape) > 1 or not step.multi_discrete)
            for leaf in parts
        )
    )


def _filters_as_today(step: Normalize, space: Space) -> bool:
    """Today's filter raises on a nested observation, and on an image as soon as two EnvRunners merge their counts."""
    stats = step.state.stats[0]
    is_wide_enough = step.epsilon == FILTER_EPSILON or bool((stats.deviation > FILTER_EPSILON).all())
    is_vector = isinstance(space, Box) and len(space.shape) == 1 and space.dtype.kind == "f"
    return is_vector and stats.count > 1 and is_wide_enough


def with_todays_epsilon(stats: RunningStats, epsilon: float) -> RunningStats:
    """Statistics that give the same divisor, `deviation + epsilon`, with today's epsilon."""
    if epsilon == FILTER_EPSILON:
        return stats
    squares = np.square(stats.deviation + epsilon - FILTER_EPSILON) * (stats.count - 1)
    return replace(stats, squared_deviations=squares)


def connector_source(stock: Sequence[str], reading_past: Sequence[str], clips_first: bool) -> tuple[str, list[str]]:
    """The file, and the names of its functions, each of which is the config argument that takes it."""
    inward = [call for call in stock if call] + ["AddPreviousStep()"] * bool(reading_past)
    frames = [call.replace("EnvToModule", "Learner") for call in stock if call.startswith("FrameStacking")]
    classes = sorted({call.partition("(")[0] for call in stock if call} - {"FrameStackingEnvToModule"})
    imports = ["import copy"] * clips_first + ["import numpy as np", "import tree"] * bool(reading_past)
    imports += ["from ray.rllib.connectors.connector_v2 import ConnectorV2"] * bool(reading_past or clips_first)
    imports += [f"from ray.rllib.connectors.env_to_module import {', '.join(classes)}"] * bool(classes)
    parts, names = [_PREVIOUS_STEP.format(modules=literal(reading_past, "python"))] * bool(reading_past), []
    if inward:
        names.append("env_to_module_connector")
        parts.append(f"\ndef {names[-1]}(env=None, spaces=None, device=None):\n    return [{', '.join(inward)}]\n")
    if frames:
        imports.append("from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule")
        imports.append("from ray.rllib.connectors.learner.frame_stacking import FrameStackingLearner")
        names.append("learner_connector")
        parts.append(f"\ndef {names[-1]}(observation_space, action_space):\n    return {frames[0]}\n")
    if clips_first:
        imports.append("from ray.rllib.core.columns import Columns")
        imports.append("from ray.rllib.utils.spaces.space_utils import clip_action, unsquash_action")
        names.append("module_to_env_connector")
        parts.append(_CLIP_THEN_UNSQUASH)
    head = ['"""What the old preprocessors, filters and connectors did, as connectors of today."""', "", *imports, ""]
    return "\n".join([*head, *parts]), names
