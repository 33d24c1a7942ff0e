"""The files of a C export, as a firmware engineer uses them."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.c import backend
from rlmodel_studio.exports.c.binding import CompiledPolicy
from rlmodel_studio.exports.formats import WriteOptions
from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import dense
from rlmodel_studio.network.tracing import Tracer
from tests.cases import case
from tests.exports.c.tools import STRICT, build_and_run, needs, run, write_with_rllibs_episode

pytestmark = pytest.mark.slow

CARTPOLE, LSTM = case("ray2.61-ppo-torch-cartpole-trained"), case("ray2.61-ppo-torch-lstm-prev-action")
MANUAL = Path(__file__).parents[3] / "docs" / "c.md"
TWO_POLICIES = """
#include <cstdio>
#include <initializer_list>
#include "pilot/policy.h"
#include "scout/policy.h"

static void draw(pilot_state &state)
{
    pilot_inputs in = {};
    pilot_outputs out;
    pilot_reset(&state);
    for (int step = 0; step < 64; step++) {
        pilot_step(&state, &in, &out);
        std::printf("%d", static_cast<int>(out.action));
    }
    std::printf("\\n");
}

int main()
{
    static pilot_state pilot;
    static scout_state scout;
    scout_reset(&scout);
    for (unsigned seed : {1, 1, 2}) {
        pilot_seed(&pilot, seed);
        draw(pilot);
    }
    draw(pilot);
}
"""


def block_after(heading, number):
    return MANUAL.read_text().partition(heading)[2].split("```")[2 * number + 1].partition("\n")[2]


@needs("c++", "nm")
def test_two_named_policies_link_into_cpp_and_a_seed_repeats_its_draws(tmp_path):
    studio.export(LSTM.policy(), tmp_path / "pilot", "c", name="pilot", sample=True)
    studio.export(CARTPOLE.policy(), tmp_path / "scout", "c", name="scout")
    run(tmp_path, "cc", "-std=c99", *STRICT, "-O2", "-ffreestanding", "-fno-stack-protector", "-c", "pilot/policy.c")
    symbols = [line.split()[-2:] for line in run(tmp_path, "nm", "policy.o").splitlines()]
    assert {name for kind, name in symbols if kind not in "tr"} == {"pilot_reset", "pilot_seed", "pilot_step"}

    (tmp_path / "main.cpp").write_text(TWO_POLICIES)
    run(tmp_path, "c++", "-std=c++11", *STRICT, "main.cpp", "policy.o", "-x", "c++", "scout/policy.c", "-o", "both")
    first, again, other_seed, next_episode = run(tmp_path, "./both").split()
    assert first == again and len({first, other_seed, next_episode}) == 3
    assert build_and_run(tmp_path / "pilot", "selftest.c") == "passed: 12 steps\n"
    assert build_and_run(tmp_path / "pilot", "example.c").count("action ") == 10


def test_a_renamed_valid_and_replayable_export_passes_its_self_test(tmp_path):
    options = {"valid": True, "noise_input": True, "float32": True, "rename": {"obs": "sensors", "action": "errno"}}
    folder = studio.export(
        case("ray2.61-ppo-torch-continuous-meanstd").policy(), tmp_path / "out", "c", **options
    ).folder
    assert "double" not in (folder / "policy.c").read_text()
    assert {"sensors", "noise_0", "errno_", "valid"} <= set(re.findall(r"\w+", (folder / "policy.h").read_text()))
    assert build_and_run(folder, "selftest.c", "-O3", "-Wdouble-promotion") == "passed: 12 steps\n"


@needs("c++")
def test_no_name_or_text_of_the_users_becomes_code(tmp_path):
    names = ["class", "class_", "float", "linux", "INT64_MAX", "int64_t", "_Bool", "2 é */", "in", "w"]
    text = 'ends */ #error here /* and ??/\n\\\n"é {} %s */'
    tracer, outputs = Tracer(), {}
    for name in names:
        state = tracer.state(np.zeros(2, np.float32), text)
        x = tracer.input(name, (2,), np.float32, text) + state
        tracer.remember(state, x)
        outputs[name] = dense(x, Label(text, text), 2, "tanh"), text
    kernel, bias = np.float32([[1, 2], [3, 4]]) / 50, np.float32([0.5, -0.5])
    inputs = {name: np.float32([[number, 1]]) for number, name in enumerate(names)}
    network = tracer.finish(outputs)
    backend.write(network, {f"{text}/kernel": kernel, f"{text}/bias": bias}, tmp_path)
    run(tmp_path, "c++", "-std=gnu++17", *STRICT, "-fsyntax-only", "-x", "c++", "policy.c", "example.c")
    got = CompiledPolicy(tmp_path, flags=["-std=c99", *STRICT])(inputs | network.initial_state)
    for name in names:
        np.testing.assert_allclose(got[name], np.tanh(inputs[name] @ kernel + bias), atol=1e-6)


@pytest.mark.parametrize("prefix", ["", "2fast", "my-policy", "_policy", "a__b", "x */", "é", "a\n", "a" * 41])
def test_a_prefix_that_c_cannot_have_is_refused(tmp_path, prefix):
    with pytest.raises(StudioError, match="C names cannot start with it"):
        studio.export(CARTPOLE.policy(), tmp_path / "out", "c", name=prefix)


@pytest.mark.parametrize(
    ("compiler", "reason"), [("no-such-cc", "no C compiler was found"), ("false", "builds nothing")]
)
def test_without_a_compiler_the_files_are_written_and_said_not_to_be_verified(tmp_path, monkeypatch, compiler, reason):
    monkeypatch.setenv("CC", compiler)
    report = studio.export(CARTPOLE.policy(), tmp_path / "out", "c")
    assert not report.verified and "Not verified" in str(report) and reason in str(report)
    assert "Matches" not in str(report) and reason in json.dumps(
        json.loads((report.folder / "manifest.json").read_text())
    )
    with pytest.raises(StudioError, match=reason):
        studio.verify(report.folder)
    monkeypatch.delenv("CC")
    assert studio.verify(report.folder, CARTPOLE.episode_file).verified


@pytest.mark.parametrize("file", ["policy.c", "policy.h"])
def test_c_that_this_studio_did_not_write_is_not_played_without_consent(tmp_path, file):
    folder = studio.export(CARTPOLE.policy(), tmp_path / "out", "c").folder
    (folder / "stdint.h").write_text("#error only the two files may be compiled\n")
    assert studio.evaluate(folder, env="CartPole-v1", episodes=1).mean > 100
    (folder / file).write_text((folder / file).read_text() + "/* edited */\n")
    with pytest.raises(StudioError, match=f"loading its {file} can run any code"):
        studio.evaluate(folder, env="CartPole-v1", episodes=1)


def test_the_stated_ram_holds_the_structs_and_a_deep_network_reuses_its_scratch_space(tmp_path):
    tracer = Tracer()
    x = tracer.input("obs", (64,), np.float32, "")
    for _ in range(8):
        x = dense(x, Label("layer", "layer"), 64, "tanh")
    weights = {"layer/kernel": np.eye(64, dtype=np.float32), "layer/bias": np.ones(64, np.float32)}
    backend.write(tracer.finish({"y": (x, "")}), weights, tmp_path, WriteOptions())
    sizes = " + ".join(f"sizeof(policy_{name})" for name in ("state", "inputs", "outputs"))
    main = f'#include <stdio.h>\n#include "policy.h"\nint main(void) {{ printf("%zu", {sizes}); return 0; }}\n'
    (tmp_path / "main.c").write_text(main)
    assert int(build_and_run(tmp_path, "main.c")) == 4 * 64 * 4 == backend.footprint(tmp_path).ram - backend.STACK_BYTES


def test_more_weights_than_a_compiler_can_take_are_refused_at_once(tmp_path):
    tracer = Tracer()
    y = dense(tracer.input("obs", (5000,), np.float32, ""), Label("big", "big"), 5000, bias=False)
    with pytest.raises(StudioError, match="25,000,000 weights"):
        backend.write(tracer.finish({"y": (y, "")}), {"big/kernel": np.broadcast_to(0, (5000, 5000))}, tmp_path)


@pytest.mark.thorough
@needs("node")
def test_the_manuals_webassembly_build_gives_rllibs_actions_in_node(tmp_path):
    pytest.importorskip("ziglang")
    write_with_rllibs_episode(CARTPOLE, tmp_path)
    (tmp_path / "web.c").write_text(block_after("## In a browser", 0))
    replay = f"for (const obs of {CARTPOLE.episode['obs'].tolist()}) console.log(act(obs));"
    (tmp_path / "play.mjs").write_text(block_after("## In a browser", 2) + replay)
    build = block_after("## In a browser", 1).partition("\n")[2].replace("python ", f"{sys.executable} ")
    run(tmp_path, shutil.which("bash"), "-ec", build)
    assert list(map(int, run(tmp_path, "node", "play.mjs").split()[1:])) == CARTPOLE.episode["action"].tolist()
