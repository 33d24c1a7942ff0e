"""TensorFlow Serving: a SavedModel in a numbered folder, and a request to try it with."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlmodel_studio.exports.targets.base import BrokenContract, Target
from rlmodel_studio.files.arrays import Array


class TFServing(Target):
    """The folder is the server's `--model_base_path`."""

    title = "TensorFlow Serving"
    format = "savedmodel"
    model_folder = "1"

    def add_files(self, folder: Path, manifest: dict[str, Any], first_step: Mapping[str, Array]) -> dict[str, Any]:
        inputs = {name: first_step[name].tolist() for name in manifest["inputs"]}
        request = {"signature_name": "serving_default", "inputs": inputs}
        (folder / "request.json").write_text(json.dumps(request) + "\n", encoding="utf-8")
        return {}

    def check(self, folder: Path, manifest: dict[str, Any]) -> str:
        from tensorflow.core.protobuf import saved_model_pb2

        model = saved_model_pb2.SavedModel.FromString((folder / self.model_folder / "saved_model.pb").read_bytes())
        served = [graph for graph in model.meta_graphs if list(graph.meta_info_def.tags) == ["serve"]]
        if not served:
            raise BrokenContract("the model has no graph with the tag serve")
        signature = served[0].signature_def["serving_default"]
        if signature.method_name != "tensorflow/serving/predict":
            raise BrokenContract("serving_default is not a signature for predicting")
        if set(json.loads((folder / "request.json").read_bytes())["inputs"]) != set(signature.inputs):
            raise BrokenContract("request.json does not have the inputs of serving_default")
        return (
            "TensorFlow Serving itself was not run. The model ran in TensorFlow, and only the server's contract was "
            "checked: a numbered folder, the tag serve, a signature for predicting, and the inputs in request.json."
        )
