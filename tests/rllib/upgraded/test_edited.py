"""Module files that were changed: the studio gives what torch gives, or refuses and asks for the code."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio.network.graph import next_state
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.policy.refusals import ChoiceNeeded, CodeNeeded
from rlmodel_studio.rllib.checkpoints.saved_classes import SavedClass
from rlmodel_studio.rllib.loading.load import load_policy
from rlmodel_studio.spaces.structure import named_leaves, nest, pick
from tests.cases import TOLERANCE
from tests.properties import examples
from tests.rllib.upgrade.test_corpus import gym_space
from tests.rllib.upgraded.reopening import module_alone, unpacked

LSTM, ATTENTION, SOFT = "ray0.8-ppo-tf-lstm", "ray1.13-ppo-tf-attention-previous", "ray0.8-sac-tf-box"
# Each pattern, with what may take its place.
EDITS = {
    r"torch\.tanh|F\.relu|torch\.sigmoid": ["torch.tanh", "F.relu", "F.gelu", "F.silu", "F.mish", "torch.sin", ""],
    r" [-+*/] ": [" + ", " - ", " * ", " / ", " @ ", " // "],
    r"(?<![\w.])-?\d+(\.\d+)?(?![\w.])": ["0", "1", "2", "-1", "3", "0.5"],
    r"\.float\(\)": ["", ".to(torch.int64).float()", ".half().float()"],
    r"min=|max=": ["min=", "max="],
    r"\.mean\(|\.sum\(": [".mean(", ".sum(", ".amax("],
    r"(?<=[( ])(state_\d|actor_\d|obs)(?=[,) \n])": ["state_0", "state_1", "actor_0", "actor_1", "obs", "obs * 2"],
    r"(?m)(?<=\))$": [" * 2", ".clamp(min=0.1)", ".softmax(-1)", ".reshape(-1)", " + obs.sum(0, keepdim=True)"],
}


def bare_module(name, folder):
    """The module without connectors, so that it takes just what torch is given."""
    return studio.open(module_alone(name, folder)).policies["default_policy"]


def with_text(stored, text):
    return load_policy(replace(stored, saved_class=SavedClass(text)), "edited", assume={"actions": "raw"})


def torch_outputs(stored, text, steps):
    """What RLlib's module of this text gives, for a batch of three over several steps."""
    import torch
    import tree

    namespace = {"__name__": "upgraded_module"}
    exec(text, namespace)
    spaces = {"observation_space": gym_space(stored.model_space), "action_space": gym_space(stored.action_space)}
    module = namespace["Upgraded"](**spaces, model_config=stored.model_config)
    own = {name: torch.tensor(np.array(value)) for name, value in stored.tensors.items() if "target_" not in name}
    module.load_state_dict(own)
    state = {key: torch.tensor(np.stack([value] * 3)) for key, value in module.get_initial_state().items()}
    for inputs in steps:
        obs = nest(
            stored.model_space, {leaf.path: inputs[leaf.name] for leaf in named_leaves("obs", stored.model_space)}
        )
        obs = tree.map_structure(lambda x: torch.tensor(x[:, None] if state else x), obs)  # noqa: B023
        with torch.no_grad():
            batch = {"obs": obs, "state_in": state}
            result = module.forward_inference(batch)
            logits = module.compute_q_values(batch)["qf_preds"] if "actions" in result else result["action_dist_inputs"]
        state = result.get("state_out", {})
        yield logits.numpy().reshape(3, -1)


def drawn_steps(space):
    found = gym_space(space)
    found.seed(0)
    leaves = named_leaves("obs", space)
    rows = [[found.sample() for _ in range(3)] for _ in range(3)]
    steps = [{leaf.name: np.stack([pick(row, leaf.path) for row in batch]) for leaf in leaves} for batch in rows]
    # Some bounds are the largest float, and sums of such values overflow.
    return [{name: x.clip(-3, 3) if x.dtype.kind == "f" else x for name, x in step.items()} for step in steps]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [LSTM, ATTENTION, SOFT, "ray2.3-dqn-torch-rainbow", "ray2.9-ppo-torch-dict-image-complex"]
)
def test_a_random_edit_is_followed_exactly_or_refused(tmp_path, name):
    stored, outcomes = bare_module(name, tmp_path), Counter()
    text, steps = stored.saved_class.text, drawn_steps(stored.model_space)
    edits = [
        (found.start(), found.end(), replacement)
        for pattern, replacements in EDITS.items()
        for found in re.finditer(pattern, text)
        for replacement in replacements
    ]

    @examples(150)
    @given(st.sampled_from(edits))
    def follow_or_refuse(edit):
        start, end, replacement = edit
        edited = text[:start] + replacement + text[end:]
        try:
            policy = with_text(stored, edited)
        except CodeNeeded as error:
            assert "code" in [remedy.name for remedy in error.remedies]
            outcomes["refused"] += 1
            return
        try:
            expected = list(torch_outputs(stored, edited, steps))
        except (RuntimeError, TypeError, ValueError, NameError, AttributeError):
            return  # Ray could not have saved this one
        run = NumpyRun(policy.network, policy.weights)
        state = {key: np.repeat(value, 3, axis=0) for key, value in policy.network.initial_state.items()}
        for inputs, logits in zip(steps, expected, strict=True):
            outputs = run(inputs | state)
            np.testing.assert_allclose(outputs["action_dist_inputs"], logits, TOLERANCE, TOLERANCE, err_msg=edited)
            state = next_state(outputs)
        outcomes["followed"] += edited != text

    follow_or_refuse()
    assert min(outcomes["followed"], outcomes["refused"]) >= 5


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        (LSTM, "0.2 * total", "0.25 * total", "line"),
        (LSTM, "import torch\n", "import torch\ntorch.tanh = torch.sin\n", "line"),
        (LSTM, "import torch\n", "import torch\nFORMAT_VERSION = 3\n", "format version 3"),
        (LSTM, "TorchCategorical", "TorchDeterministic", "not as an upgrade writes it"),
        (LSTM, "        return {\n", "        return {\n            Columns.ACTIONS: obs,\n", "other outputs"),
        (LSTM, "        return {\n", "        torch = F\n        return {\n", "line"),
        (LSTM, "np.zeros((", "np.zeros((99999999999, ", "limit"),
        (LSTM, "obs = batch[Columns.OBS]", f"obs = batch[Columns.OBS]{' + 1' * 900}", "nested too deeply"),
        (LSTM, "def unroll", "def (", "not valid Python"),
        (SOFT, "torch.tanh(self.loc)", "self.loc", "not as an upgrade writes it"),
        (SOFT, "UpgradedNetwork(), nn.Identity()", "UpgradedNetwork(), nn.Tanh()", "not as an upgrade writes it"),
    ],
    ids=lambda value: value[:24],
)
def test_what_is_not_understood_is_refused_with_its_cause(tmp_path, name, old, new, cause):
    stored = bare_module(name, tmp_path)
    assert old in stored.saved_class.text
    with pytest.raises(CodeNeeded, match=cause):
        with_text(stored, stored.saved_class.text.replace(old, new))


def test_a_changed_comment_or_docstring_changes_nothing(tmp_path):
    stored = bare_module(LSTM, tmp_path)
    text = stored.saved_class.text.replace("Keras 1's LSTM", "My cell") + "\n# tried on Tuesday\n"
    assert with_text(stored, text).summary() == with_text(stored, stored.saved_class.text).summary()


@pytest.mark.parametrize(
    ("name", "pipeline", "old", "new"),
    [
        (SOFT, "action_connectors", "clip_action(action, space)", "action"),
        (ATTENTION, "observation_connectors", "episode.get_rewards(-1)", "1.0"),
    ],
)
def test_a_changed_connector_stops_the_run(tmp_path, name, pipeline, old, new):
    stored = studio.open(unpacked(name, tmp_path)).policies["default_policy"]
    connectors = tuple(
        replace(connector, saved_class=SavedClass(connector.saved_class.text.replace(old, new)))
        if connector.saved_class
        else connector
        for connector in getattr(stored, pipeline)
    )
    with pytest.raises(ChoiceNeeded, match="upgraded_connectors"):
        load_policy(replace(stored, **{pipeline: connectors}), "edited").trace(TraceOptions())
