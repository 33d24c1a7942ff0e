"""The corpus as test input: each policy with the answers that its own Ray gave."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlmodel_studio.checkpoint.read import read_checkpoint
from rlmodel_studio.policy.load import load_policy
from rlmodel_studio.spaces.text import parse_space

CORPUS = Path(__file__).parent / "corpus"
UNRECOVERABLE = Path(__file__).parent / "unrecoverable"
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Case:
    folder: Path
    policy_id: str = "default_policy"

    def __str__(self):
        return self.folder.name + ("" if self.policy_id == "default_policy" else f":{self.policy_id}")

    @property
    def checkpoint(self):
        return self.folder / "checkpoint"

    @property
    def facts(self):
        return json.loads((self.folder / "case.json").read_text())

    @property
    def about_policy(self):
        return self.facts["policies"][self.policy_id]

    @property
    def episode_file(self):
        return self.folder / "expected" / f"{self.policy_id}.npz"

    @property
    def episode(self):
        return dict(np.load(self.episode_file))

    def stored(self):
        return read_checkpoint(self.checkpoint).policies[self.policy_id]

    def policy(self):
        """With the spaces and choices that a user would give, where the checkpoint lacks them."""
        stored = self.stored()
        spaces = [
            None if getattr(stored, key) else parse_space(self.about_policy[key])
            for key in ("observation_space", "action_space")
        ]
        return load_policy(stored, str(self.checkpoint), *spaces, self.about_policy.get("assume"))


def case(name, policy_id="default_policy"):
    return Case(CORPUS / name, policy_id)


def cases_in(root):
    return [
        Case(file.parent, name)
        for file in sorted(root.glob("*/case.json"))
        for name in json.loads(file.read_text())["policies"]
    ]


ALL = cases_in(CORPUS)
BUILT_IN = [found for found in ALL if not found.facts["needs_code"]]
