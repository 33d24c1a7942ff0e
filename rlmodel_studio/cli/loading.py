"""Turns the flags of `options.add_policy_options` into a checkpoint and its models."""

import argparse
import os
import sys
from collections.abc import Iterable
from dataclasses import replace

from rlmodel_studio.cli.printing import say, say_notes, say_warnings, stage_printer
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.provenance import Choice, unused_assumptions
from rlmodel_studio.policy.refusals import CodeNeeded
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.policy.user_code import AutoPython, UserCode, remember_python, remembered_python
from rlmodel_studio.spaces.text import parse_space
from rlmodel_studio.workflows import opening
from rlmodel_studio.workflows.loading import keep_with_config, last_code_file, load_model


def open_checkpoint(args: argparse.Namespace) -> Checkpoint:
    return opening.open_checkpoint(args.path, args.best, args.config, args.env)


def given_spaces(args: argparse.Namespace) -> Answers:
    observations = None if args.observation_space is None else parse_space(args.observation_space)
    actions = None if args.action_space is None else parse_space(args.action_space)
    return Answers(observations, actions)


class Loader:
    """Loads models with the answers that the flags give, and the code that they allow to run."""

    def __init__(self, args: argparse.Namespace, runs_code: bool = True, code_is_last_resort: bool = False) -> None:
        self._code_is_last_resort = code_is_last_resort
        self.answers = replace(given_spaces(args), assume=dict(args.assume)).with_normalizer(args.normalizer)
        self.code = _allowed_code(args) if runs_code else None
        self._asked: list[Choice] = []
        self._has_built = False
        self._config: str | None = getattr(args, "config", None)
        self._said: set[str] = set()

    def __call__(self, checkpoint: Checkpoint, policy_id: str) -> Model:
        model = load_model(checkpoint, policy_id, self.answers, None if self._code_is_last_resort else self.code)
        if self._code_is_last_resort and self.code and not model.policy:
            model = load_model(checkpoint, policy_id, self.answers, self.code)
        self._say_what_is_remembered(model)
        if model.policy:
            self._asked += model.choices
            self._has_built = True
            self.remember_python()
        return model

    def _say_what_is_remembered(self, model: Model) -> None:
        """Says once where answers came from that the flags do not give, and which file built the model before."""
        notes = []
        if model.answers != self.answers:
            notes.append("using the answers that the library remembers. `library label --forget-answers` drops them.")
        if isinstance(model.obstacle, CodeNeeded) and not self.code and (file := last_code_file(model)):
            notes.append(
                f"it was last built with --code {file.path}{', which has changed since' if file.has_changed else ''}."
            )
        say_notes(note for note in notes if note not in self._said)
        self._said.update(notes)
        if model.obstacle is None and (self._config or model.stored.spaces_from not in (None, model.checkpoint.env)):
            keep_with_config(model, self._config)

    def to_analyse(self, checkpoint: Checkpoint, policy_ids: Iterable[str]) -> list[Model]:
        """Models that need no network, unless the user has asked for their code to build one."""
        models = [self(checkpoint, policy_id) for policy_id in policy_ids]
        for model in models if self.code and not self._code_is_last_resort else ():
            model.built()
        return models

    def remember_python(self) -> None:
        """Keeps an interpreter that has worked, for the folder of the code's file."""
        if self.code and self.code.path and self.code.python and not self.code.auto:
            remember_python(os.path.dirname(self.code.path), self.code.python)

    def warn_of_unused_answers(self) -> None:
        if self._has_built:
            say_warnings(unused_assumptions(self.answers.assume, self._asked))


def _allowed_code(args: argparse.Namespace) -> UserCode | None:
    if args.code is None and args.python is None and args.requirements is None and not args.code_in_checkpoint:
        return None
    code = UserCode.of(args.code, args.python, auto_python(args), args.code_in_checkpoint)
    return with_remembered_python(code) if args.python is None else code


def auto_python(args: argparse.Namespace) -> AutoPython:
    return AutoPython(args.requirements, lambda download: say_notes([download]), stage_printer())


def with_remembered_python(code: UserCode) -> UserCode:
    if code.path and (remembered := remembered_python(os.path.dirname(code.path))):
        say(f"Note: using {remembered}, as last time for this folder. --python chooses another.", sys.stderr)
        return replace(code, python=remembered)
    return code
