"""The corpus as test input: each agent with the answers that its own Stable-Baselines3 gave."""

import base64
import json
import pickle
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import rlmodel_studio as studio

CORPUS = Path(__file__).parent / "corpus"
EXTRACTORS = CORPUS / "writers" / "extractors.py"
RUN = CORPUS / "sb2.9-run"


@dataclass(frozen=True)
class Case:
    folder: Path

    def __str__(self):
        return self.folder.name

    @property
    def agent(self):
        return next(self.folder.glob("*.zip"))

    @property
    def facts(self):
        return json.loads((self.folder / "case.json").read_text())

    @property
    def episode(self):
        return dict(np.load(self.folder / "expected.npz"))

    def policy(self, **more):
        return studio.open(self.agent).policy(assume=self.facts["assume"], **more)

    def copy_to(self, folder):
        return Case(shutil.copytree(self.folder, folder / self.folder.name))


def case(name):
    return Case(CORPUS / name)


ALL = [Case(file.parent) for file in sorted(CORPUS.glob("*/case.json")) if "refused" not in file.parent.name]
BUILT_IN = [found for found in ALL if not found.facts["needs_code"]]


def edit_zip(agent, edit):
    """Rewrites an agent. `edit` takes its members by name, and its `data`."""
    with zipfile.ZipFile(agent) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    saved, data = members["data"], json.loads(members["data"])
    edit(members, data)
    if members.get("data") == saved:
        members["data"] = json.dumps(data).encode()
    with zipfile.ZipFile(agent, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def serialized(value):
    """An entry of `data` for what JSON cannot hold. Bytes are a pickle already."""
    return {":serialized:": base64.b64encode(value if isinstance(value, bytes) else pickle.dumps(value)).decode()}
