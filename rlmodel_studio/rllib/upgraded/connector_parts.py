"""The fixed pieces of a generated connector file.

Checkpoints hold this text, and are recognised by it: a change here needs a new version in `file_format`.
"""

CONNECTOR_FILE = "upgraded_connectors"
HEAD = '"""What the old preprocessors, filters and connectors did, as connectors of today."""\n'
FUNCTIONS = ("env_to_module_connector", "learner_connector", "module_to_env_connector")

# By the name whose use calls for it.
IMPORTS = {
    "copy.": "import copy",
    "np.": "import numpy as np",
    "tree.": "import tree",
    "ConnectorV2": "from ray.rllib.connectors.connector_v2 import ConnectorV2",
    "FrameStackingEnvToModule(": (
        "from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule"
    ),
    "FrameStackingLearner(": "from ray.rllib.connectors.learner.frame_stacking import FrameStackingLearner",
    "Columns.": "from ray.rllib.core.columns import Columns",
    "unsquash_action(": "from ray.rllib.utils.spaces.space_utils import clip_action, unsquash_action",
}
STOCK_IMPORT = "from ray.rllib.connectors.env_to_module import {}"

PREVIOUS_STEP = "AddPreviousStep"
PREVIOUS_STEP_CLASS = '''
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
CLIP_THEN_UNSQUASH_CLASS = '''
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
