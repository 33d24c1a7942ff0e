"""Checks the config that a script has made when it is about to train."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rlmodel_studio.errors import Advice, StudioError
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.rllib.configs.check import Question, check_configs, check_project
from rlmodel_studio.rllib.configs.document import read_configs
from rlmodel_studio.rllib.configs.effective import first_value
from rlmodel_studio.rllib.configs.findings import Finding
from rlmodel_studio.rllib.configs.live import live_node
from rlmodel_studio.rllib.configs.nodes import Code, Config, ConfigTable, Entry, GivenEnvironment, is_known, walk
from rlmodel_studio.rllib.configs.project import Project
from rlmodel_studio.rllib.configs.report import BuiltPolicy, Report
from rlmodel_studio.rllib.configs.silencing import without_silenced
from rlmodel_studio.rllib.releases.tables import algorithm_named, full_version
from rlmodel_studio.rllib.script_run.process import STAGES, Consent, first_line, run_script
from rlmodel_studio.spaces.text import parse_space

_MAKER = "__maker__"
_NEEDS_CLUSTER = re.compile(r"without a Ray cluster|Ray has not been started|ray\.init\(\) first")
# Before Ray 2.2 the whole trainer is built here with no workers, which only these can do without.
_TRAIN_ALONE = ("PPO", "DQN", "SAC", "A2C", "PG", "DDPG", "TD3", "SimpleQ", "MARWIL", "BC")
Place = tuple[str | None, int | None]  # a file other than the script, and a line


def run_report(project: Project, question: Question, consent: Consent) -> Report:
    answer = run_script(project, consent, _request(project, question))
    release, remarks = str(answer["ray"]), list[Advice]()
    if question.release and full_version(question.release) != full_version(release):
        remarks.append((f"It ran under Ray {release}, and so not under {question.release}.",))
    question = replace(question, release=release, environment=_environment(answer.get("spaces")))
    read = check_project(project, question)
    live = check_configs([_config(answer)] if "config" in answer else [], replace(question, algorithm=None))
    # What Ray has done outranks what reading suggests.
    findings = [one for one in read.findings if not (answer.get("policies") and one.rule == "network")]
    findings += _placed(live.findings, findings, read, answer)
    failure = answer.get("failure")
    if failure and _is_for_lack_of_cluster(answer, live):
        remarks.append((f"It needs a Ray cluster, which a check does not start, and stopped while {_stage(answer)}.",))
        live = live if live.settings else read
    elif failure:
        said = f"{first_line(failure)} (while {_stage(answer)}, under Ray {release})."
        if any(one.severity == "error" for one in findings):
            remarks.append((f"The run raised {said}",))
        else:
            file, line = _place(project, failure["place"] or _line_named_in(failure["message"], answer))
            findings.append(Finding("run", line, "error", said, "Correct what the message names.", "raises", file=file))
    elif "policies" in answer:
        sampled = "and took a sample" if answer.get("is_sampled") else "but has no environment to sample"
        remarks.append((f"It was run up to where it trains; Ray built the network {sampled}.",))
    else:
        remarks.append(("It was run to its end, and neither began to train nor left a config in a variable.",))
    findings.sort(key=lambda one: (one.file or "", one.line or 0))
    shown, policies = without_silenced(project.text, findings), answer.get("policies", {})
    built = {str(name): _built(policy) for name, policy in policies.items()}
    silenced = read.silenced + len(findings) - len(shown)
    return Report(shown, release, live.settings, silenced, remarks, project, live is not read, built=built)


def _request(project: Project, question: Question) -> dict[str, Any]:
    if project.main.language == "python":
        return {"algorithm": question.algorithm or "PPO"}
    config = read_configs(project.main)[0]
    values = {entry.key: first_value(entry.node) for entry in config.table.live()}
    data = {key: value for key, value in values.items() if is_known(value) and not re.match(r"<.*>", str(value))}
    return {"algorithm": question.algorithm or config.algorithm or "PPO", "config": data}


def _stage(answer: dict[str, Any]) -> str:
    return STAGES[answer["stage"]][1]


def _is_for_lack_of_cluster(answer: dict[str, Any], live: Report) -> bool:
    is_about_workers = answer.get("is_whole_trainer") and "worker" in answer["failure"]["message"].lower()
    needs_workers = is_about_workers and live.settings[0].algorithm.name not in _TRAIN_ALONE
    return bool(needs_workers or _NEEDS_CLUSTER.search(answer["failure"]["message"]))


def _config(answer: dict[str, Any]) -> Config:
    way = "attribute" if answer["is_object"] else "dict"
    entries = [Entry(key, live_node(value), way=way) for key, value in answer["config"].items()]
    algorithm = next(filter(None, map(algorithm_named, answer["algorithms"])), None)
    table = ConfigTable(entries, is_object=answer["is_object"], algorithm=algorithm, custom=answer["is_custom"])
    for node in walk(table):
        if isinstance(node, Code):
            node.name = node.name.removeprefix("<").removesuffix(">")  # so that it compares with a default's name
        if isinstance(node, ConfigTable) and (maker := node.find(_MAKER)):
            node.maker = str(getattr(maker.node, "value", ""))
            node.entries.remove(maker)
    return Config(table, algorithm)


def _environment(spaces: list[str] | None) -> GivenEnvironment:
    with suppress(StudioError):  # a kind of space that the studio does not read
        return GivenEnvironment(None, *(str(parse_space(text)) for text in spaces or ()))
    return GivenEnvironment()


def _built(policy: dict[str, Any]) -> BuiltPolicy:
    layers = []
    for layer in policy["layers"]:
        weights = {role: tuple(shape) for role, shape in layer["weights"].items()}
        shape = None if layer["shape"] is None else tuple(layer["shape"])
        layers.append(Layer(layer["name"], layer["type"], shape, weights=weights))
    return BuiltPolicy(_environment(policy["spaces"]), tuple(layers))


def _placed(live: list[Finding], known: list[Finding], read: Report, answer: dict[str, Any]) -> list[Finding]:
    """The live config's findings that reading has not made already, each at the line that gives the setting."""
    assert read.project
    taken = {(one.file, one.line) for one in known if one.line} if known else set()
    names = {one.key.rpartition(".")[2] for one in known}
    found = []
    for one in live:
        outer, name = one.key.partition(".")[0], one.key.rpartition(".")[2]
        ran_at = answer["lines"].get(outer) or answer["place"]
        written_at = _written_at(read, outer, name)
        file, line = written_at or _place(read.project, ran_at)
        is_moot = one.rule == "network" and "policies" in answer
        if name not in names and written_at not in taken and not is_moot:
            found.append(replace(one, key=one.key.lstrip("_"), line=line, file=file))
    return found


def _written_at(read: Report, outer: str, name: str) -> Place | None:
    given = next(filter(None, (settings.find(outer) for settings in read.settings)), None)
    if given is None or read.project is None:
        return None
    inner = (node.find(name) for node in walk(given.entry.node) if isinstance(node, ConfigTable))
    place = next(filter(None, inner), given.entry).place
    if place is None:
        return None
    file, line = read.project.text.place(place.whole.start)
    return None if file is read.project.text else file.name, line


def _line_named_in(message: str, answer: dict[str, Any]) -> list[Any] | None:
    """Where a setting that Ray's message names was set; or else where the training starts."""
    lines: dict[str, list[Any]] = answer.get("lines", {})
    named = (lines[key] for key in lines if re.search(rf"[`.'\"]{re.escape(key.strip('_'))}\b", message))
    return next(named, None) or answer.get("place") or lines.get("env")


def _place(project: Project, place: list[Any] | None) -> Place:
    if not place:
        return None, None
    return None if place[0] == os.path.abspath(project.main.name) else str(place[0]), int(place[1])
