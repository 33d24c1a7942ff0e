"""Runs the exported policy. It needs only: pip install onnxruntime

python example.py ENV_ID  plays an episode in that gymnasium environment
python example.py         replays the test episode
"""

import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE))
from agent import Agent, step


def play(env):
    """Plays one episode, and gives its return."""
    agent = Agent()
    observation, info = env.reset()
    agent.reset()
    reward, total, done = 0.0, 0.0, False
    while not done:
        action = agent.act(observation, reward)
        if not agent.valid:
            raise RuntimeError("the observation was not finite")
        observation, reward, terminated, truncated, info = env.step(action)
        total += reward
        done = terminated or truncated
    return total


def replay():
    """Calls the model without the agent, as a program in another language would."""
    episode = np.load(HERE / "episode.npz")
    state = dict(np.load(HERE / "initial_state.npz"))  # start every episode from this
    for time in range(len(episode['sensors'])):
        inputs = {  # the first axis is the batch, so each has one row
            'sensors': np.asarray([episode['sensors'][time]], 'float32'),  # shape (1, 5)
            'prev_reward': np.asarray([episode['prev_reward'][time]], 'float32'),  # shape (1,)
        }
        outputs = step({**inputs, **state})
        state = {'state_in_0': outputs['state_out_0'], 'state_in_1': outputs['state_out_1'], 'state_in_2': outputs['state_out_2'], 'state_in_3': outputs['state_out_3'], 'state_in_4': outputs['state_out_4']}
        print(f"step {time}:", 'action', outputs['action'][0])


if len(sys.argv) > 1:
    import gymnasium

    print("return", play(gymnasium.make(sys.argv[1])))
else:
    replay()
