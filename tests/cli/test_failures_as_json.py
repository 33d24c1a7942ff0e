"""With --json, standard output is one JSON object however a command ends."""

import json

import pytest

from rlmodel_studio.cli import inspect
from rlmodel_studio.cli.main import COMMANDS, main

MORE_ARGUMENTS = {
    "record": ["--out", "episode.npz"],
    "export": ["--out", "out"],
    "upgrade": ["--out", "out"],
    "compare": ["absent.yaml"],
    "report": ["--out", "report.html"],
    "import-weights": ["--into", "absent.yaml"],
}


@pytest.mark.parametrize("command", COMMANDS)
def test_input_that_cannot_be_used(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = [*{"pythons": ["--plan"], "library": ["add"]}.get(command, []), "absent.yaml"]
    assert main([command, *path, *MORE_ARGUMENTS.get(command, []), "--json"]) == 2
    out, err = capsys.readouterr()
    error = json.loads(out)["error"]
    assert error["kind"] == "refused" and error["subject"].endswith("absent.yaml")
    assert err == f"rlmodel-studio: {error['message']}\n"
    assert error["cause"] in error["message"] and error["message"].endswith(error["next_step"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        *(([command], "required") for command in COMMANDS if command != "pythons"),
        (["pythons", "--remove"], "--remove"),
        (["export", "x", "--out", "y", "--format", "cobol"], "cobol"),
        (["summary", "x", "--colour"], "--colour"),
        (["evaluate", "x", "--episodes", "0"], "--episodes"),
        (["expotr", "x"], "unrecognized"),
    ],
    ids=str,
)
def test_wrong_arguments(arguments, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*arguments, "--json"])
    out, err = capsys.readouterr()
    error = json.loads(out)["error"]
    assert error["kind"] == "arguments" and cause in error["cause"] and error["cause"] in err


def test_an_interruption_and_a_fault_of_our_own(monkeypatch, capsys):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(inspect, "run", interrupted)
    assert main(["inspect", "x", "--json"]) == 130
    assert json.loads(capsys.readouterr().out)["error"]["kind"] == "stopped"
    monkeypatch.setattr(inspect, "run", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        main(["inspect", "x", "--json"])
    assert json.loads(capsys.readouterr().out)["error"]["kind"] == "internal"


@pytest.mark.parametrize("arguments", [["absent"], ["--", "--json"]])
def test_without_the_flag_nothing_goes_to_standard_output(arguments, capsys):
    assert main(["inspect", *arguments]) == 2
    assert capsys.readouterr().out == ""
