"""A reader of another framework, added as docs/extending.md says, gets every job."""

import json
from dataclasses import dataclass

import gymnasium
import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.bundled import resource
from rlmodel_studio.cli.main import main
from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import dense
from rlmodel_studio.policy.actions import ActionHead
from rlmodel_studio.policy.bindings import Binding
from rlmodel_studio.policy.blueprint import Blueprint, Heads, TraceOptions
from rlmodel_studio.policy.build import build
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.provenance import Provenance
from rlmodel_studio.policy.stored import Checkpoint, StoredPolicy
from rlmodel_studio.spaces.known import known_spaces
from rlmodel_studio.workflows import readers, reading

ENV = "CartPole-v1"
GAINS = [0.0, 0.3, 2.0, 1.0]  # push to the side that the pole falls to


@dataclass(frozen=True, kw_only=True)
class StoredGains(StoredPolicy):
    reader_name = "gains"


@dataclass(frozen=True, kw_only=True)
class Linear(Blueprint):
    def body(self, seen, past, names):
        return Heads(dense(seen.array("the layer"), Label("gains", "logits"), 2, bias=False))


class GainsReader:
    name = StoredGains.reader_name

    def read(self, place):
        if not place.file.name.endswith(".gains"):
            return None
        gains = np.float32(json.loads(bytes(place.file.read())))
        stored = StoredGains(framework="tf", tensors={"gains": np.stack([-gains, gains], axis=1)})
        return Checkpoint(source=place.file, kind="policy", policies={stored.id: stored})

    def load(self, stored, path, answers, code, progress):
        observations, actions = known_spaces(ENV)
        blueprint = Linear(observation_space=observations, steps=(), action_space=actions, head=ActionHead())
        return Policy(
            id=stored.id,
            blueprint=blueprint,
            network=build(blueprint, TraceOptions())[0],
            weights={"logits/kernel": stored.tensors["gains"]},
            bindings=(Binding("gains", "logits/kernel", "same", "live"),),
            provenance=Provenance(source=path, release=None, algorithm=None),
        )

    def with_config(self, checkpoint, config):
        return checkpoint

    def settings(self, stored):
        return {}

    def trial_checkpoints(self, checkpoint):
        return []


@pytest.fixture
def file(tmp_path, monkeypatch):
    known = [*readers.readers(), GainsReader()]
    for module in (readers, reading):
        monkeypatch.setattr(module, "readers", lambda: iter(known))
    (tmp_path / "pole.gains").write_text(json.dumps(GAINS))
    return tmp_path / "pole.gains"


def return_by_hand(seed):
    env, total, done = gymnasium.make(ENV), 0, False
    observation, _ = env.reset(seed=seed)
    while not done:
        observation, reward, terminated, truncated, _ = env.step(int(observation @ np.float32(GAINS) > 0))
        total, done = total + reward, terminated or truncated
    return total


def test_it_plays_as_its_formula_does(file):
    assert studio.evaluate(file, env=ENV, episodes=2).returns == [return_by_hand(0), return_by_hand(1)]


def test_it_is_inspected_exported_and_compared_with_an_rllib_policy(file, tmp_path, capsys):
    assert main(["inspect", str(file), "--json"]) == 0
    about = json.loads(capsys.readouterr().out)["policies"]["default_policy"]
    assert (about["parameters"], about["refusal"]) == (8, None)
    assert list(studio.weights(file).statistics) == ["gains"]
    assert main(["export", str(file), "--format", "onnx", "--out", str(tmp_path / "out")]) == 0
    assert 0.5 < studio.compare(file, resource("samples", "cartpole")).behaviour.measures()["agreement"] < 1
