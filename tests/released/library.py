"""Describes the library as the release's manual names it, in whichever studio is imported."""

import warnings
from operator import attrgetter

import numpy as np

import rlmodel_studio as studio
from tests.released import inputs
from tests.released.shapes import arguments_of, shape_of

NAMES = ["StudioError", "VerificationError", "check", "compare", "evaluate", "export", "import_weights", "open"]
NAMES += ["upgrade", "verify", "warm_start", "weights"]


def signatures():
    checkpoint = studio.open(inputs.SAMPLE)
    policy = checkpoint.policy()
    agent = policy.agent()
    functions = {name: getattr(studio, name) for name in NAMES}
    functions |= {
        "checkpoint.policy": checkpoint.policy,
        "policy.summary": policy.summary,
        "policy.agent": policy.agent,
        "agent.reset": agent.reset,
        "agent.act": agent.act,
    }
    return {name: arguments_of(function) for name, function in functions.items()}


def callback_signatures():
    """Apart from the others, because importing these loads RLlib."""
    from rlmodel_studio.training.callbacks import ExportCallback, SummaryCallback

    return {"ExportCallback": arguments_of(ExportCallback), "SummaryCallback": arguments_of(SummaryCallback)}


def members(thing, names):
    return {name: attrgetter(name)(thing) for name in names.split()}


def _checkpoint(path):
    checkpoint = studio.open(path)
    found = members(checkpoint, "path release algorithm iteration timesteps env config notes")
    names = "stack framework config observation_space action_space tensors"
    found["policies"] = {name: members(stored, names) for name, stored in checkpoint.policies.items()}
    return found


def _policy(path):
    policy = studio.open(path).policy()
    agent = policy.agent()
    observation = np.load(inputs.episode(path.parent.name))["obs"][0]
    found = members(policy, "id observation_space action_space parameters assumptions")
    return found | {"summary()": policy.summary(), "reset()": agent.reset(), "act()": agent.act(observation, 0.0)}


def _reports(folder):
    names = "folder format largest_error assumptions"
    exported = studio.export(studio.open(inputs.FILTERED).policy(), folder / "out", "numpy")
    return {"export": members(exported, names), "verify": members(studio.verify(folder / "out"), names)}


def _findings(folder):
    names = "key line severity message fix rule"
    return {
        "file": [members(finding, names) for finding in studio.check(folder / "faulty.yaml")],
        "dict": [members(finding, names) for finding in studio.check({"gama": 0.9}, ray="2.9")],
    }


def _health(folder):
    report = studio.weights(folder / "broken.npz")
    names = "count mean std minimum maximum norm zeros not_finite"
    return {
        "statistics": {name: members(statistics, names) for name, statistics in report.statistics.items()},
        "findings": [members(finding, "kind layer message") for finding in report.findings],
        "not_checked": report.not_checked,
    }


def _evaluation(_):
    return members(studio.evaluate(inputs.OLDER, episodes=1), "env returns lengths mean std cut_short")


def _comparison(old, new, **options):
    comparison = studio.compare(old, new, **options)
    tensors = [
        members(tensor, "name status old_shape new_shape")
        | {"change": tensor.change and members(tensor.change, "largest relative")}
        for tensor in comparison.tensors
    ]
    return members(comparison, "failures not_compared") | {
        "config": [members(setting, "key status old new") for setting in comparison.config],
        "tensors": tensors,
        "behaviour.measures()": comparison.behaviour and comparison.behaviour.measures(),
    }


def _errors(folder):
    """Each is caught by the class that the manual gives for it."""
    found = {}
    try:
        studio.open(folder / "absent")
    except studio.StudioError as error:
        found["open"] = members(error, "subject cause next_step")
    try:
        studio.open(inputs.SAMPLE).policy().agent().act(np.zeros(5))
    except studio.StudioError as error:
        found["act"] = members(error, "subject cause next_step")
    studio.export(studio.open(inputs.SAMPLE).policy(), folder / "out", "numpy")
    try:
        studio.verify(folder / "out", against=inputs.episode(inputs.OLDER.parent.name))
    except studio.VerificationError as error:
        found["verify"] = members(error, "subject cause next_step")
    return found


def _import(folder):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return {"result": studio.import_weights(inputs.WEIGHT_FILE, inputs.OLDER, folder / "out")}


RESULTS = {
    "checkpoint": lambda _: _checkpoint(inputs.SAMPLE),
    "checkpoint of Ray 0.8": lambda _: _checkpoint(inputs.FILTERED),
    "checkpoint of a custom model": lambda _: _checkpoint(inputs.CUSTOM),
    "policy with discrete actions": lambda _: _policy(inputs.RECURRENT),
    "policy with continuous actions": lambda _: _policy(inputs.FILTERED),
    "reports": _reports,
    "findings": _findings,
    "health": _health,
    "evaluation": _evaluation,
    "comparison": lambda _: _comparison(inputs.OLDER, inputs.SAMPLE, max_kl=0.0),
    "comparison without behaviour": lambda _: _comparison(inputs.FILTERED, inputs.SAMPLE),
    "errors": _errors,
    "import_weights": _import,
    "upgrade": lambda _: {"result": studio.upgrade(inputs.OLDER, None)},
}


def shape_of_result(name, folder):
    inputs.write_small_files(folder)
    return shape_of(RESULTS[name](folder))
