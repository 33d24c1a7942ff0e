"""An MLflow model with the flavours `onnx` and `python_function`."""

import json
import os
import platform
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rlmodel_studio.exports.formats import Step
from rlmodel_studio.exports.targets.base import BrokenContract, Target
from rlmodel_studio.exports.targets.engines import session_of
from rlmodel_studio.files.arrays import Array

_REQUIREMENTS = ("mlflow", "numpy", "onnxruntime")
_FLAVOURS: dict[str, dict[str, Any]] = {
    "onnx": {"data": "model.onnx", "providers": ["CPUExecutionProvider"]},
    "python_function": {
        "loader_module": "mlflow.onnx",
        "data": "model.onnx",
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
    },
}


class MLflow(Target):
    """The folder is the model: `mlflow.pyfunc.load_model` and `mlflow models serve` take it as it is."""

    title = "MLflow"
    format = "onnx"

    def add_files(self, folder: Path, manifest: dict[str, Any], first_step: Mapping[str, Array]) -> dict[str, Any]:
        import yaml

        python = platform.python_version()
        model = {
            "flavors": _FLAVOURS | {"python_function": _FLAVOURS["python_function"] | {"python_version": python}},
            "signature": {side: json.dumps(_tensor_specs(manifest[side])) for side in ("inputs", "outputs")},
            "metadata": {key: value for key, value in manifest["source"].items() if value is not None},
        }
        files = {
            "MLmodel": model,
            "python_env.yaml": {
                "python": python,
                "build_dependencies": ["pip"],
                "dependencies": ["-r requirements.txt"],
            },
            "conda.yaml": {
                "channels": ["conda-forge"],
                "dependencies": [f"python={python}", "pip", {"pip": list(_REQUIREMENTS)}],
            },
        }
        for name, content in files.items():
            (folder / name).write_text(yaml.safe_dump(content), encoding="utf-8")
        (folder / "requirements.txt").write_text("\n".join(_REQUIREMENTS) + "\n", encoding="utf-8")
        return {}

    def load(self, folder: Path, manifest: dict[str, Any]) -> Step:
        _require_own_loader(folder)
        if not _is_installed():
            return super().load(folder, manifest)
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # By default, both report their use.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import mlflow.pyfunc

        model = mlflow.pyfunc.load_model(folder.absolute().as_uri(), suppress_warnings=True)
        return lambda inputs: model.predict(dict(inputs))

    def check(self, folder: Path, manifest: dict[str, Any]) -> str:
        if _is_installed():
            return "It ran in mlflow.pyfunc, under its signature."
        signature, session = _read_model(folder)["signature"], session_of(folder)
        for side, ports in (("inputs", session.get_inputs()), ("outputs", session.get_outputs())):
            listed = [(spec["name"], spec["tensor-spec"]["shape"][1:]) for spec in json.loads(signature[side])]
            if listed != [(port.name, port.shape[1:]) for port in ports]:
                raise BrokenContract(f"the signature in MLmodel does not list the model's {side}")
        return (
            "MLflow is not installed, so it was not run. The model ran in ONNX Runtime, "
            "and the names and shapes in the signature of MLmodel were checked against it."
        )


def _is_installed() -> bool:
    return find_spec("mlflow") is not None and find_spec("pandas") is not None  # mlflow-skinny leaves pandas out


def _read_model(folder: Path) -> Any:
    import yaml

    return yaml.safe_load((folder / "MLmodel").read_bytes())


def _require_own_loader(folder: Path) -> None:
    """MLflow imports whatever module the file names, and verifying an ONNX export must run no code from it."""
    flavours = _read_model(folder)["flavors"]
    flavours["python_function"].pop("python_version", None)
    if flavours != _FLAVOURS:
        raise BrokenContract("the flavours in MLmodel are not those that an export has")


def _tensor_specs(ports: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"name": name, "type": "tensor", "tensor-spec": {"dtype": port["dtype"], "shape": [-1, *port["shape"][1:]]}}
        for name, port in ports.items()
    ]
