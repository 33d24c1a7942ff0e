import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.rllib.configs.check import check_source
from rlmodel_studio.rllib.configs.source import ConfigSyntaxError, ConfigText, applied, read_source, write_source
from rlmodel_studio.workflows.config_editing import analyse
from rlmodel_studio.workflows.config_files import TypedEnvironment
from tests.properties import examples
from tests.rllib.configs.checking import EXPECTED, SAMPLES, fixed, keys, script

# Faults in the installed Ray's own examples, each confirmed in its sources.
TRUE_FAULTS = {
    ("parametric_actions_cartpole_embeddings_learnt_by_model.py", "action_mask_key"),  # nothing reads it
    ("ppo_with_torch_lr_schedulers.py", "evaluation_config.exploration"),  # the key is `explore`
    # Old-stack examples that never leave the new stack, or only for DQN while their default is PPO.
    ("parametric_actions_cartpole.py", "model.custom_model"),
    ("parametric_actions_cartpole_embeddings_learnt_by_model.py", "model.custom_model"),
    ("parametric_actions_cartpole_embeddings_learnt_by_model.py", "framework"),
    ("replay_buffer_api.py", "model"),
    ("replay_buffer_api.py", "replay_buffer_config.type"),
    ("replay_buffer_api.py", "replay_buffer_config.zero_init_states"),
}


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_samples_give_the_expected_findings_however_they_are_saved(name, encoding, newline, tmp_path, capsys):
    path, expected = tmp_path / name, EXPECTED[name]
    path.parent.mkdir(exist_ok=True)
    path.write_text((SAMPLES / name).read_text(), encoding, newline=newline)
    assert main(["check", str(path), "--ray", expected["ray"], "--json"]) == int(bool(expected["findings"]))
    found = json.loads(capsys.readouterr().out)["findings"]
    assert [(f["key"], f["line"]) for f in found] == [(f["key"], f["line"]) for f in expected["findings"]]
    before = path.read_bytes()
    write_source(read_source(path), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", [name for name in EXPECTED if EXPECTED[name]["findings"]])
def test_every_sample_is_cured_by_its_fixes(name):
    ray = EXPECTED[name]["ray"]
    assert keys(fixed(read_source(SAMPLES / name), ray), ray) == []


@pytest.mark.slow
def test_the_installed_rays_examples_raise_only_true_faults():
    reports = {
        path: check_source(read_source(path))
        for path in (Path(find_spec("ray").origin).parent / "rllib" / "examples").rglob("*.py")
    }
    assert sum(bool(report.settings) for report in reports.values()) > 40
    assert {(path.name, finding.key) for path, report in reports.items() for finding in report.findings} <= TRUE_FAULTS


@pytest.mark.parametrize(
    ("text", "language", "line"),
    [
        ("a = 1\nb = {\n  'x': 1 2,\n}\n", "python", 3),
        ("env: x\nlr: 0.1\n  gamma: 1\n", "yaml", 3),
        ("env: x\nmodel: [1, 2\nlr: 1\n", "yaml", 2),
        ("env: x\n\tlr: 1\n", "yaml", 2),
        ('{\n"env": "x"\n"lr": 1}', "json", 3),
    ],
)
def test_a_syntax_error_gets_its_line(text, language, line):
    with pytest.raises(ConfigSyntaxError, match=f"line {line} "):
        check_source(ConfigText(text, language))


def test_nothing_in_a_file_is_run(tmp_path):
    made = tmp_path / "made"
    assert keys(script(f"open({str(made)!r}, 'w')\nPPOConfig().training(gama=open({str(made)!r}, 'w'))"), "2.9")
    assert keys(ConfigText(f"env: x\ngama: !!python/object/apply:os.mkdir [{made}]\nlr: 0.1", "yaml"), "2.9")
    assert not made.exists()


@pytest.mark.parametrize(
    "source",
    [
        ConfigText("a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "yaml"),
        ConfigText("[" * 5000 + "]" * 5000, "json"),
        ConfigText("[" * 5000 + "]" * 5000, "yaml"),
        script("a = [1]\n" + "a = [a, a]\n" * 60 + "PPOConfig().training(lr=a)"),
        ConfigText("name: not a config\nsteps: [a, b]\njobs: 2", "yaml"),
    ],
)
def test_what_is_not_a_config_or_is_past_the_limits_is_refused(source):
    with pytest.raises(studio.StudioError):
        check_source(source, "2.9")


def test_a_script_that_would_never_end_is_checked_all_the_same():
    loops = "".join(f"{'    ' * depth}for i{depth} in range(150):\n" for depth in range(6)) + "    " * 6 + "x = 9**9**9"
    assert keys(script(f"{loops}\ndef f():\n    return f() + f()\nPPOConfig().training(gama=f())"), "2.9") == ["gama"]


ODD_VALUES = [
    "None",
    "True",
    "-1",
    "0",
    "2.5",
    "1e400",
    '"x"',
    "é😀",
    "[]",
    "[None]",
    "[[1]]",
    "[1, 2]",
    "{}",
    '{"a": 1}',
]


@st.composite
def damaged_samples(draw):
    """A sample in which some lines are dropped, misspelt, given an odd value, or preceded by another line."""
    source = read_source(SAMPLES / draw(st.sampled_from(list(EXPECTED))))
    lines = source.text.split("\n")
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(lines) - 1))
        line, other = lines[at], draw(st.sampled_from(tuple(lines)))
        key, mark, _ = line.partition(":" if ":" in line else "=")
        changed = f"{key}{mark} {draw(st.sampled_from(ODD_VALUES))}{',' if line.endswith(',') else ''}"
        lines[at : at + 1] = draw(st.sampled_from([[changed], [], [other, line], [line.replace("e", "", 1)]]))
    return ConfigText("\n".join(lines), source.language)


@pytest.mark.slow
@examples(250)
@given(damaged_samples(), st.sampled_from(["0.8", "1.13", "2.9", "2.20", "2.61"]))
def test_damaged_samples_never_crash_and_fixes_always_parse(source, ray):
    for finding in analyse(source, ray, 0, TypedEnvironment()).findings:
        if finding.edits:
            after = analyse(
                ConfigText(applied(source.text, finding.edits), source.language), ray, 0, TypedEnvironment()
            )
            assert "syntax" not in [finding.rule for finding in after.findings], (finding, source.text)


def test_check_does_not_import_ray():
    code = "import sys; from rlmodel_studio.cli.main import main; main(sys.argv[1:]); print('ray' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, "check", SAMPLES / "hill_climb.py"], capture_output=True, text=True
    )
    assert "observation_filter" in done.stdout and done.stdout.endswith("False\n")


def test_a_failed_save_leaves_the_file_as_it_was(tmp_path):
    path = tmp_path / "a.py"
    path.write_bytes(b"# coding: latin-1\nx = '\xe9'\n")
    source = read_source(path)
    with pytest.raises(studio.StudioError, match="cannot be saved"):
        write_source(ConfigText(source.text + "😀", "python", path, source.encoding), path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"# coding: latin-1\nx = '\xe9'\n"]
