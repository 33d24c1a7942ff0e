"""Calls the library with a cluster's address. Usage: on_a_cluster.py FOLDER --address ADDRESS --json"""

import json
import sys
from pathlib import Path

import rlmodel_studio as studio

folder, address, messages = Path(sys.argv[1]), sys.argv[3], []
studio.export(folder / "team", folder / "out", "onnx", address=address, progress=lambda _, text: messages.append(text))
evaluation = studio.evaluate(folder / "trained", episodes=2, address=address)
upgrade = studio.upgrade(folder / "old", folder / "upgraded", local=True, address=address)
ran_here = sorted({"onnxruntime", "gymnasium.envs.classic_control"} & sys.modules.keys())
found = {"messages": messages, "returns": evaluation.returns, "upgrade": upgrade.verdict, "ran here": ran_here}
print(json.dumps(found))
