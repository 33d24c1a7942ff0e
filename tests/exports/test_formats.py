"""Every format against RLlib's own answers, through the checker that knows only the contract."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from rlmodel_studio.exports import numpy_source
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.exports.job import build_export
from rlmodel_studio.exports.options import ExportOptions
from rlmodel_studio.exports.reverify import verify_export
from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.tracing import Tracer
from tests.cases import BUILT_IN, case
from tests.conformance import first_mismatch
from tests.exports.helpers import export

pytestmark = pytest.mark.slow

LSTM = case("ray1.13-ppo-tf-multiagent-lstm", "policy_agent")
OLD_ENVS = Path(os.environ.get("ENVS", Path(os.environ.get("TMPDIR", "/tmp"), "envs")))


def covering_cases():
    """For the slow formats: cases that together use each primitive with each dtype and rank that any case does."""
    uses = {}
    for found in BUILT_IN:
        nodes = found.policy().network.nodes
        uses[found] = {(n.op, n.dtype, len(n.shape), *(nodes[i].dtype for i in n.inputs[:1])) for n in nodes}
    unseen, chosen = set().union(*uses.values()), []
    while unseen:
        chosen.append(max(uses, key=lambda found: len(uses[found] & unseen)))
        unseen -= uses[chosen[-1]]
    return chosen


SLOW = [(form, found) for found in covering_cases() for form in ("savedmodel", "litert", "torch")]


@pytest.mark.parametrize(("form", "case"), [(form, c) for form in ("numpy", "onnx") for c in BUILT_IN] + SLOW, ids=str)
def test_an_export_gives_rllibs_answers(tmp_path, form, case):
    folder = export(case.policy(), tmp_path, form)
    assert first_mismatch(folder, form, case.episode) is None
    if form == "onnx":
        onnx.checker.check_model(folder / "model.onnx", full_check=True)


# None in sys.modules would not do: SciPy, which Keras imports, takes that for the module.
WITHOUT = """
import os, runpy, sys
from importlib.machinery import PathFinder
script, *hidden = sys.argv[1:]
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name in hidden else find(name, *more)
sys.argv, sys.path[0] = [script], os.path.dirname(script)
runpy.run_path(script)
assert not sys.modules.keys() & set(hidden)
"""


def run_without(modules, script):
    return subprocess.check_output([sys.executable, "-c", WITHOUT, script, *modules], text=True)


@pytest.mark.parametrize("form", FORMATS)
def test_the_example_plays_rllibs_episode_with_its_runtime_alone(tmp_path, form):
    folder = export(LSTM.policy(), tmp_path, form)
    np.savez(folder / "episode.npz", **LSTM.episode)
    others = {"tensorflow", "torch", "onnxruntime", "ai_edge_litert"} - {FORMATS[form].runtime.replace("-", "_")}
    printed = run_without(["ray", "rlmodel_studio", *others], folder / "example.py")
    assert printed.splitlines() == [
        f"step {time}: action {action}" for time, action in enumerate(LSTM.episode["action"])
    ]


@pytest.mark.parametrize("form", FORMATS)
def test_no_path_of_this_machine_is_in_an_export(form):
    files = build_export(LSTM.policy(), ExportOptions(form)).files
    places = [str(path).encode() for path in (Path(__file__).parents[2], Path(sys.prefix), "rlmodel-scratch-")]
    assert [name for name, data in files.items() if any(place in data for place in places)] == []


def test_a_saved_model_has_variables_and_only_operators_that_tensorflow_2_8_knows(tmp_path):
    folder = export(LSTM.policy(), tmp_path, "savedmodel")
    shapes = [shape for name, shape in tf.train.list_variables(str(folder / "variables/variables")) if "VALUE" in name]
    dead_value_branch = 7 * 24 + 24 + 24 * 17 + 17 + 17 + 1
    assert sum(np.prod(shape) for shape in shapes) == LSTM.about_policy["parameters"] - dead_value_branch
    model = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    functions = model.meta_graphs[0].graph_def.library.function
    assert not {node.op for function in functions for node in function.node_def} & {"DisableCopyOnRead", "PyFunc"}


def test_a_litert_export_with_state_steps_as_its_main_graph_and_keeps_initial_state(tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    found = case("ray2.9-ppo-tf2-lstm")
    folder = export(found.policy(), tmp_path, "litert")
    initial_state = Interpreter(str(folder / "model.tflite")).get_signature_runner("initial_state")
    state = initial_state(batch_size=np.array(1, np.int32))
    given = {"obs": found.episode["obs"][:1], "prev_reward": np.zeros(1), **state}
    interpreter = Interpreter(str(folder / "model.tflite"))
    interpreter.allocate_tensors()
    for tensor in interpreter.get_input_details():
        interpreter.set_tensor(tensor["index"], given[tensor["name"]].astype(tensor["dtype"]))
    interpreter.invoke()
    outputs = {x["name"]: interpreter.get_tensor(x["index"])[0] for x in interpreter.get_output_details()}
    np.testing.assert_allclose(outputs["action_dist_inputs"], found.episode["action_dist_inputs"][0], 1e-4, 1e-4)


def test_two_outputs_of_one_value_each_name_a_litert_tensor(tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    found = case("ray1.13-dqn-tf-dueling")
    folder = export(found.policy(), tmp_path, "litert")
    names = [tensor["name"] for tensor in Interpreter(str(folder / "model.tflite")).get_output_details()]
    assert sorted(names) == ["action", "action_dist_inputs", "q_values"]
    assert first_mismatch(folder, "litert", found.episode) is None


def test_under_a_path_with_brackets_a_saved_model_warns_and_its_example_runs(tmp_path, monkeypatch):
    folder = tmp_path / "PPO_fcnet_hiddens=[32, 32]"
    (folder / "temp").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "temp"))
    out = export(LSTM.policy(), folder, "savedmodel")
    with pytest.raises(Exception, match="variables"):  # which is why the warning is due
        tf.saved_model.load(str(out))
    assert "brackets" in str(verify_export(out, LSTM.episode_file))
    assert run_without(["ray"], out / "example.py").count("step") == 12
    assert not verify_export(export(LSTM.policy(), folder / "lite", "litert"), None).warnings
    assert not verify_export(out.rename(tmp_path / "plain"), None).warnings


def test_saved_model_cli_runs_an_export(tmp_path):
    found = case("ray0.8-ppo-tf-cartpole-defaults")
    folder = export(found.policy(), tmp_path, "savedmodel")
    command = [Path(sys.executable).with_name("saved_model_cli"), "run", "--dir", folder, "--tag_set", "serve"]
    command += [
        "--signature_def",
        "serving_default",
        "--inputs",
        f"obs={found.episode_file}[obs]",
        "--outdir",
        tmp_path,
    ]
    subprocess.run(command, check=True, capture_output=True)
    np.testing.assert_array_equal(np.load(tmp_path / "action.npy"), found.episode["action"])


REPLAY = """
import json, sys
sys.modules["ray"] = None
import numpy as np, tensorflow as tf
for folder, file in json.loads(sys.argv[1]):
    model, episode = tf.saved_model.load(folder), np.load(file)
    step = model.signatures["serving_default"]
    specs = step.structured_input_signature[1]
    state = model.signatures["initial_state"](batch_size=tf.constant(1)) if "state_in_0" in specs else {}
    for time in range(12):
        given = {k: tf.constant(episode[k][time : time + 1], v.dtype) for k, v in specs.items() if k not in state}
        outputs = step(**given, **state)
        state = {name: outputs[name.replace("_in_", "_out_")] for name in state}
        for name in set(outputs) & set(episode):
            np.testing.assert_allclose(outputs[name][0], episode[name][time], 1e-4, 1e-4)
    print("matches")
"""


@pytest.mark.old_ray
@pytest.mark.parametrize("env", ["r086", "r113", "r29"], ids=["tensorflow 2.2", "tensorflow 2.8", "tensorflow 2.15"])
def test_saved_models_load_in_old_tensorflows(tmp_path, env):
    cases = covering_cases()
    folders = [str(export(found.policy(), tmp_path / str(i), "savedmodel")) for i, found in enumerate(cases)]
    pairs = json.dumps([(folder, str(found.episode_file)) for folder, found in zip(folders, cases, strict=True)])
    printed = subprocess.check_output([OLD_ENVS / env / "bin/python", "-c", REPLAY, pairs], text=True)
    assert printed.split() == ["matches"] * len(cases)


def test_onnx_is_written_without_tensorflow_or_torch(tmp_path):
    script = tmp_path / "write.py"
    policy = f"studio.open({str(LSTM.checkpoint)!r}).policy('policy_agent')"
    script.write_text(f"import rlmodel_studio as studio; print(studio.export({policy}, r'{tmp_path}/out', 'onnx'))")
    assert "Matches" in run_without(["tensorflow", "torch", "ray", "PySide6"], script)
    assert [(opset.domain, opset.version) for opset in onnx.load(tmp_path / "out/model.onnx").opset_import] == [
        ("", 13)
    ]


def test_the_library_exports_a_saved_model_after_rllib_turned_eager_mode_off(tmp_path):
    script = f"""
import ray.rllib, tensorflow, rlmodel_studio as studio
assert not tensorflow.executing_eagerly()
studio.export(studio.open({str(LSTM.checkpoint)!r}).policy("policy_agent"), {str(tmp_path / "out")!r})
"""
    environment = {key: value for key, value in os.environ.items() if key != "RLLIB_TEST_NO_TF_IMPORT"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
    assert first_mismatch(tmp_path / "out", "savedmodel", LSTM.episode) is None


def test_a_layers_name_does_not_become_code(tmp_path):
    """A custom model may name its layers after the keys of a stored space."""
    tracer = Tracer()
    x = tracer.input("obs", (2,), np.float32, "")
    with tracer.layer(Label('a"] + exit() + W["b\n'), "Scale"):
        y = x * np.array([2, 3], np.float32)
    numpy_source.write(tracer.finish({"y": (y, "")}), {}, tmp_path)
    assert numpy_source.load(tmp_path)({"obs": np.ones((1, 2))})["y"].tolist() == [[2, 3]]


def test_the_manuals_bound_onnx_step_gives_rllibs_actions(tmp_path):
    import onnxruntime

    found = case("ray2.61-ppo-torch-cartpole-trained")
    folder = export(found.policy(), tmp_path / "out", "onnx")
    manual = (Path(__file__).parents[2] / "docs" / "export.md").read_text(encoding="utf-8")
    names = {"np": np, "onnxruntime": onnxruntime, "session": onnxruntime.InferenceSession(folder / "model.onnx")}
    exec(manual.partition("## The fastest step")[2].split("```")[1].removeprefix("python"), names)
    assert [names["act"](observation) for observation in found.episode["obs"]] == found.episode["action"].tolist()
    assert len(set(found.episode["action"].tolist())) > 1
