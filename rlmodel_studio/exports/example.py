"""Writes agent.py and example.py, which run an export with its format's runtime alone."""

import re
from pathlib import Path
from typing import Any

from rlmodel_studio.exports import runner
from rlmodel_studio.exports.formats import Format

_AGENT = '''\
{runner}

# The model. `step` takes and gives a dict of arrays, named as in manifest.json, with the batch as their first axis.
FOLDER = Path(__file__).resolve().parent
HERE = FOLDER{model_folder}

{load}

class Agent(Runner):
    """The policy in this folder. `seed` is for an export that takes its noise as an input."""

    def __init__(self, batch_size=None, seed=None):
        super().__init__(FOLDER, step, batch_size, seed)
'''
_EXAMPLE = '''\
"""Runs the exported policy. It needs only: pip install {runtime}

{usage}  plays an episode in that gymnasium environment
{plain_usage}  replays the test episode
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
{check}        observation, reward, terminated, truncated, info = env.step(action)
        total += reward
        done = terminated or truncated
    return total


def replay():
    """Calls the model without the agent, as a program in another language would."""
    episode = np.load(HERE / "episode.npz")
{start}    for time in range(len(episode[{steps!r}])):
        inputs = {{  # the first axis is the batch, so each has one row
{inputs}
        }}
        outputs = step({given})
{carry}        print(f"step {{time}}:", {actions})


if len(sys.argv) > 1:
    import gymnasium

    print("return", play(gymnasium.make(sys.argv[1])))
else:
    replay()
'''
_START = '    state = dict(np.load(HERE / "initial_state.npz"))  # start every episode from this\n'
_CHECK = '        if not agent.valid:\n            raise RuntimeError("the observation was not finite")\n'


def agent_source(manifest: dict[str, Any], form: Format) -> str:
    """The text of agent.py: the runner, and the format's own way to load the model. None of the user's text goes in."""
    folder = manifest["model_folder"]
    return _AGENT.format(
        runner=Path(runner.__file__).read_text(encoding="utf-8"),
        model_folder=f' / "{folder}"' if folder else "",
        load=form.backend().EXAMPLE,
    )


def example_source(manifest: dict[str, Any], form: Format) -> str:
    """The text of example.py. Names go in as literals, and the environment's id only if it is a plain one."""
    given = {name: port for name, port in manifest["inputs"].items() if port["role"] != "state"}
    inputs = [
        f"            {name!r}: np.asarray([episode[{name!r}][time]], {port['dtype']!r}),"
        f"  # shape {(1, *port['shape'][1:])}"
        for name, port in given.items()
    ]
    outputs = manifest["outputs"]
    states = ", ".join(f"{port['feeds']!r}: outputs[{name!r}]" for name, port in outputs.items() if "feeds" in port)
    actions = [name for name, port in outputs.items() if port["role"] == "action"]
    environment = manifest["source"]["environment"] or ""
    usage = f"python example.py {environment if re.fullmatch(r'[A-Za-z0-9_/.-]+-v[0-9]+', environment) else 'ENV_ID'}"
    return _EXAMPLE.format(
        runtime=form.runtime,
        usage=usage,
        plain_usage="python example.py".ljust(len(usage)),
        check=_CHECK if any(port["role"] == "valid" for port in outputs.values()) else "",
        steps=next(iter(given), next(iter(manifest["inputs"]))),
        start=_START if states else "",
        inputs="\n".join(inputs),
        given="{**inputs, **state}" if states else "inputs",
        carry=f"        state = {{{states}}}\n" if states else "",
        actions=", ".join(f"{name!r}, outputs[{name!r}][0]" for name in actions),
    )
