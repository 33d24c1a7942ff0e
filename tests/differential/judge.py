"""Holds the studio's exports to the random cases that tests/corpus/writers/random_cases.py wrote under a real Ray.

Usage: python -m tests.differential.judge FOLDER_OF_CASES [PATTERN]

Each case is opened whole, and as each partial copy that people make. A truthful user, who knows the recipe, answers
what the studio asks. The export then replays what `env.step` received.
"""

import json
import math
import re
import runpy
import shutil
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import rlmodel_studio as studio
from rlmodel_studio.policy.refusals import ConfigNeeded, SpacesNeeded
from rlmodel_studio.rllib.resolve.releases import version_of
from rlmodel_studio.spaces.structure import leaves
from rlmodel_studio.spaces.text import parse_space
from tests.cases import TOLERANCE

EXACT = "exact"  # with no question
ASKED = "exact after asking"
NOTED = "exact after a note"  # the files cannot show it; the export said what it assumed, and took the correction
STOPPED = "stopped by name"  # for the user's own code or a lost filter, which no answer brings back
REFUSED = "refused"
WRONG = "WRONG"
CRASHED = "CRASHED"
_NO_TRUE_ANSWER = ("connectors", "filter")
_HARMLESS_OWN_CODE = ("collector", "policy that learns", "runner that logs", "callbacks")


@dataclass(frozen=True)
class Verdict:
    copy: str
    agent: str
    outcome: str
    detail: str = ""


def space_text(recipe):
    kind = recipe["kind"]
    if kind == "box":
        return f"Box({recipe['low']}, {recipe['high']}, {tuple(recipe['shape'])}, {recipe['dtype']})"
    if kind == "discrete":
        return f"Discrete({recipe['n']}, start={recipe['start']})"
    if kind in ("multi_discrete", "multi_binary"):
        return f"MultiDiscrete({recipe['nvec']})" if "nvec" in recipe else f"MultiBinary({recipe['n']})"
    parts = [space_text(part) for part in recipe["parts"]]
    if kind == "tuple":
        return f"Tuple({', '.join(parts)})"
    return f"Dict({', '.join(f'{key!r}: {part}' for key, part in zip(recipe['keys'], parts, strict=True))})"


def returned_keys(recipe, dict_type, path=()):
    """The dotted keys of an observation, in the order of the OrderedDict that the environment returned."""
    keys = recipe.get("keys") or list(range(len(recipe.get("parts", ()))))
    entries = list(zip(keys, recipe.get("parts", ()), strict=True))
    for key, part in entries[::-1] if dict_type == "reversed" else entries:
        if "keys" in recipe:
            yield ".".join(map(str, (*path, key)))
        yield from returned_keys(part, dict_type, (*path, key))


def partial_copies(checkpoint, policy_id, scratch):
    """By name: the path to open. Each lacks something that people leave behind."""

    def copied(name, source, *left_out):
        return name, shutil.copytree(source, scratch / name / source.name, ignore=shutil.ignore_patterns(*left_out))

    yield "whole", checkpoint
    if inner := next(checkpoint.glob("checkpoint_*"), None):
        yield copied("checkpoint folder alone", inner)
        yield copied("checkpoint file alone", inner, "*.tune_metadata")
        yield copied("params.json alone", checkpoint, "*.tune_metadata", "params.pkl", "result.json")
        yield copied("no metadata", checkpoint, "*.tune_metadata")
        return
    yield copied("no JSON files", checkpoint, "rllib_checkpoint.json", "metadata.json", ".tune_metadata")
    if (checkpoint / "policies" / policy_id).is_dir():
        yield copied("policy alone", checkpoint / "policies" / policy_id)
    if (checkpoint / "env_runner").is_dir():
        yield copied("no env_runner", checkpoint, "env_runner")
    for modules in ("learner_group/learner/rl_module", "learner/module_state"):
        if (checkpoint / modules / policy_id).is_dir():
            yield copied("module alone", checkpoint / modules / policy_id)


def first_difference(policy, episode, scratch):
    """Exports the policy and replays the episode; describes the first action that differs."""
    out = studio.export(policy, tempfile.mkdtemp(dir=scratch), "numpy").folder
    step, inputs = (
        runpy.run_path(str(out / "policy.py"))["step"],
        json.loads((out / "manifest.json").read_text())["inputs"],
    )
    state = dict(np.load(out / "initial_state.npz")) if "state_in_0" in inputs else {}
    for time in range(len(episode["prev_reward"])):
        given = {name: episode[name][time : time + 1] for name in inputs if name not in state}
        if any(value.shape[1:] != tuple(inputs[name]["shape"][1:]) for name, value in given.items()):
            return "it takes other observations"
        outputs = step(**state, **{name: value.astype(inputs[name]["dtype"]) for name, value in given.items()})
        state = {name: outputs[name.replace("_in_", "_out_")] for name in state}
        for name in (name for name in episode if name.startswith("action")):
            got, due = np.ravel(outputs[name]), np.ravel(episode[name][time])
            if got.shape != due.shape or not np.allclose(got, due, TOLERANCE, TOLERANCE):
                is_tie = got.dtype.kind == "i" and np.diff(np.sort(outputs["action_dist_inputs"][0])).min() < 1e-6
                return None if is_tie else f"step {time}, {name}: {got}, where the environment got {due}"
    return None


class User:
    """Knows the recipe, and says only what is asked."""

    def __init__(self, case, agent):
        facts = json.loads((case / "case.json").read_text())
        self.case, self.agent, self.recipe, self.release = case, agent, facts["recipe"], facts["ray"]
        self.about = self.recipe["agents"][agent]
        self.config, self.spaces, self.assume = None, {}, {}

    def policy(self, path):
        checkpoint = studio.open(path, config=self.config)
        policy_id = self.about["policy"] if self.about["policy"] in checkpoint.policies else None
        with warnings.catch_warnings(action="ignore"):  # a config that is given later makes some answers needless
            return checkpoint.policy(policy_id, **self.spaces, assume=self.assume)

    def give_spaces(self):
        given = bool(self.spaces)
        # The policy of agents with different bounds was given the first one's.
        first = next(about for about in self.recipe["agents"].values() if about["policy"] == self.about["policy"])
        self.spaces = {key: space_text(first[key]) for key in ("observation_space", "action_space")}
        return not given

    def give_config(self):
        file = self.case / "checkpoint" / "params.pkl"
        is_new, self.config = file.exists() and self.config is None, file if file.exists() else None
        return is_new

    def answer(self, choice):
        """False where nothing true can be said."""
        if choice.config_keys and choice.key != "activation" and self.give_config():
            return True
        if choice.key in ("ram", "dtype"):
            return self.give_spaces()
        value = self.truth(choice)
        if value is None or self.assume.get(choice.key) == value:
            return choice.key == "activation" and self.give_config()
        self.assume[choice.key] = value
        return True

    def truth(self, choice):
        config = self.recipe["config"]
        if choice.key == "activation":
            return self.activation() if self.activation() in choice.options else None
        if choice.key == "actions":
            scalers = [options for name, options in self.recipe.get("module_to_env", ()) if name == "scale"]
            for options in [{"normalize_actions": True, **config}, *scalers[::-1]]:
                if options.get("normalize_actions") or options.get("clip_actions"):
                    return "unsquash" if options["normalize_actions"] else "clip"
            return "raw"
        if choice.key == "history" and self.recipe["stack"] == "new":
            counts = next(options for name, options in self.recipe["env_to_module"] if name == "history")
            return f"{counts['n_prev_actions']},{counts['n_prev_rewards']}"
        if choice.key == "dict-order" and self.recipe["dict_type"] == "plain":
            return "sorted"
        if choice.key == "dict-order":
            return ",".join(returned_keys(self.about["observation_space"], self.recipe["dict_type"]))
        if choice.key == "own-code" and self.recipe.get("own_code") in _HARMLESS_OWN_CODE:
            return "harmless"
        lstm_gate = "hard" if self.release.startswith("0.8.6") else "sigmoid"
        return {"agent": self.agent, "release": self.release, "lstm-gate": lstm_gate}.get(choice.key)

    def activation(self):
        config = self.recipe["config"]
        if self.recipe["algorithm"] in ("DDPG", "TD3"):
            return config.get("actor_hidden_activation", "relu")
        if self.recipe["algorithm"] == "SAC":
            return (config.get("policy_model") or config["policy_model_config"]).get("fcnet_activation")
        overrides = self.recipe.get("overrides", {}).get(self.about["policy"], {}).get("model", {})
        return {**config["model"], **overrides}.get("fcnet_activation", "tanh")

    def correct_notes(self, policy):
        """Corrects what the export said that it had assumed. False if it said nothing that the user can correct."""
        optional = [choice for choice in policy.provenance.choices if choice.key not in self.assume]
        corrected = [self.answer(choice) for choice in optional if choice.key in ("dict-order", "agent")]
        says_no_config = any(note.startswith("No config was found") for note in policy.assumptions)
        return any(corrected) or (says_no_config and self.give_config())

    def is_told_of_connectors(self, policy):
        """A module alone says that it takes prepared observations, and that is all that it can say."""
        had_more = self.recipe.get("env_to_module") or self.recipe.get("module_to_env") or "own_code" in self.recipe
        had_more = had_more or len(self.recipe["agents"]) > 1
        return had_more and any("saved on its own has no connectors" in note for note in policy.assumptions)


def judge_copy(user, path, scratch):
    episode, outcome = dict(np.load(user.case / "expected" / f"{user.agent}.npz")), EXACT
    while True:
        try:
            policy = user.policy(path)
            if choices := policy.provenance.open_choices:
                if not user.answer(choices[0]):
                    return (STOPPED if choices[0].key in (*_NO_TRUE_ANSWER, "own-code") else REFUSED), choices[0].cause
                outcome = ASKED if outcome == EXACT else outcome
                continue
            try:
                difference = first_difference(policy, episode, scratch)
            except KeyError as error:
                difference = f"it has no input or output {error}"
        except studio.StudioError as error:
            is_answered = isinstance(error, SpacesNeeded) and user.give_spaces()
            is_answered = is_answered or (isinstance(error, SpacesNeeded | ConfigNeeded) and user.give_config())
            if not is_answered:
                return REFUSED, error.cause
            outcome = ASKED if outcome == EXACT else outcome
            continue
        if difference is None:
            return outcome, ""
        if user.is_told_of_connectors(policy):
            return STOPPED, "a module alone takes prepared observations"
        if not user.correct_notes(policy):
            return WRONG, difference
        outcome = NOTED


def has_failed_in_silence(case, release, recipe):
    """Whether Ray gave an environment NaN, an action of the wrong size, or another policy's or agent's."""
    policies = {about["policy"] for about in recipe["agents"].values()}
    if release.startswith("2.0.") and recipe["config"].get("enable_connectors") and len(policies) > 1:
        return True  # its EnvRunnerV2 queues every agent for the policy that a loop before ended with
    swaps_axes = recipe["stack"] == "new" and (2, 42) <= version_of(release) < (2, 53)
    for agent, about in recipe["agents"].items():
        if swaps_axes and "MultiDiscrete" in space_text(about["action_space"]):
            return True  # to_deterministic() puts the batch last, which can fit in size by chance
        episode = np.load(case / "expected" / f"{agent}.npz")
        actions = [episode[name] for name in episode if name.startswith("action")]
        size = sum(math.prod(leaf.shape) for _, leaf in leaves(parse_space(space_text(about["action_space"]))))
        if sum(action[0].size for action in actions) != size or any(np.isnan(action).any() for action in actions):
            return True
    return False


def judge_case(case):
    """The verdicts on one case; none if Ray itself failed on it."""
    facts, verdicts = json.loads((case / "case.json").read_text()), []
    if "rejected" in facts or has_failed_in_silence(case, facts["ray"], facts["recipe"]):
        return []
    for agent, about in facts["recipe"]["agents"].items():
        with tempfile.TemporaryDirectory() as scratch:
            for name, path in partial_copies(case / "checkpoint", about["policy"], Path(scratch)):
                try:
                    verdicts.append(Verdict(name, agent, *judge_copy(User(case, agent), path, scratch)))
                except Exception:
                    verdicts.append(Verdict(name, agent, CRASHED, traceback.format_exc(limit=-3)))
    return verdicts


def main(folder, pattern=""):
    counts, refusals = {}, Counter()
    for file in sorted(Path(folder).glob("*/case.json")):
        if not re.search(pattern, file.parent.name):
            continue
        verdicts, tally = judge_case(file.parent), counts.setdefault(file.parent.name.rpartition("-")[0], Counter())
        tally.update(["trained" if verdicts else "failed in Ray", *(verdict.outcome for verdict in verdicts)])
        for verdict in verdicts:
            if verdict.outcome in (WRONG, CRASHED):
                print(f"{verdict.outcome} {file.parent.name}, {verdict.copy}, {verdict.agent}: {verdict.detail}")
        for cause in {verdict.detail for verdict in verdicts if verdict.outcome in (REFUSED, STOPPED)}:
            copies = {verdict.copy for verdict in verdicts if verdict.detail == cause}
            refusals[f"{file.parent.name}, {'whole' if 'whole' in copies else min(copies)}: {cause}"] += 1
    print(*(f"not exported: {text}" for text in refusals), sep="\n")
    columns = ("trained", "failed in Ray", EXACT, ASKED, NOTED, STOPPED, REFUSED, WRONG, CRASHED)
    counts["all"] = sum(counts.values(), Counter())
    print(f"| release and stack | {' | '.join(columns)} |")
    for name, tally in counts.items():
        print(f"| {name} | {' | '.join(str(tally[column]) for column in columns)} |")
    return int(counts["all"][WRONG] + counts["all"][CRASHED] > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
