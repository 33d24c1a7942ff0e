"""The entry point: runs a command, or opens the window when given none."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from itertools import takewhile
from types import ModuleType
from typing import NoReturn

from rlmodel_studio.cli.printing import message_of, say, say_json
from rlmodel_studio.errors import (
    StudioError,
    VerificationError,
    lack_of_space,
    not_installed,
    reporting_lack_of_memory,
    without_credentials,
)
from rlmodel_studio.jobs.stopping import Terminated, sigterm_as_exception
from rlmodel_studio.workflows.cataloguing.aliases import is_alias

PROGRAM = "rlmodel-studio"
COMMANDS = {
    "inspect": "release, algorithm, policies, spaces and config; or an experiment's trials",
    "summary": "the layer table",
    "export": "write a policy as SavedModel, ONNX, LiteRT, torch, Keras, NumPy or C, and verify it",
    "verify": "run an export against its own episode or a recorded one",
    "record": "record an episode under your own RLlib, for verify; this runs the checkpoint's pickles",
    "check": "findings in a config: what RLlib would refuse, or silently ignore",
    "weights": "statistics of every tensor, and a check of their health",
    "compare": "two checkpoints or exports: what differs and which is better, with thresholds for a release gate",
    "evaluate": "the mean return in an environment, yours too, with a threshold for a release gate",
    "robustness": "the return with noise, delay and frozen inputs, and a map of action and value",
    "import-weights": "put pretrained weights into a checkpoint's copy, or into a config's trials",
    "upgrade": "write an old checkpoint again, so that today's Ray restores it and trains on",
    "library": "all your policies: add folders, search, label, prune, and share labels",
    "report": "one HTML page on a model or an experiment, or a Markdown model card",
    "pythons": "list, build or remove the environments that --python auto uses",
    "train": "train on from a checkpoint, with changed settings and periodic checkpoints",
    "sweep": "run a Tune search from a config, from pretrained weights if given",
}


class _Parser(argparse.ArgumentParser):
    """An argument parser that also prints its complaint as JSON, if --json is among the arguments."""

    wants_json = False

    def error(self, message: str) -> NoReturn:
        if self.wants_json:
            _say_failure("arguments", StudioError(self.prog, message, f"Run `{self.prog} --help`."))
        super().error(without_credentials(message))


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0: done. 1: findings, or a failed verification. 2: input that cannot be used. 130, 143: stopped."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    # TensorFlow otherwise fills the terminal with notes about the processor.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    command = arguments[0] if arguments and arguments[0] in COMMANDS else None
    try:
        status = _command(command, arguments[1:]) if command else _window(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        _drop_standard_output()
        return 0
    except (Exception, KeyboardInterrupt) as error:
        kind, failure, status = _explained(error, command or PROGRAM)
        if kind != "internal":
            say(f"{PROGRAM}: {message_of(failure)}", sys.stderr)
        try:
            if _wants_json(arguments):
                _say_failure(kind, failure)
            sys.stdout.flush()
        except OSError:
            _drop_standard_output()
        if kind == "internal":
            raise
        return status


def _explained(error: BaseException, command: str) -> tuple[str, StudioError, int]:
    """The kind of failure, its message and the exit status."""
    if isinstance(error, VerificationError):
        return "verification", error, 1
    if isinstance(error, StudioError):
        return "refused", error, 2
    if isinstance(error, ModuleNotFoundError):
        return "refused", not_installed(error.name or "a package"), 2
    if isinstance(error, KeyboardInterrupt):
        cause, status = ("it was told to stop", 143) if isinstance(error, Terminated) else ("it was interrupted", 130)
        return "stopped", StudioError(command, cause, "Nothing is left half-written."), status
    if reason := lack_of_space(error):
        cause = f"its printed output or a temporary file cannot be written ({reason})"
        return "refused", StudioError(command, cause, "Free some space, or set TMPDIR."), 2
    next_step = "This is a fault of RLModel Studio; please report the traceback."
    return "internal", StudioError(command, f"{type(error).__name__}: {error}", next_step), 1


def _wants_json(arguments: list[str]) -> bool:
    """Told without the parser, which may be what fails."""
    return "--json" in takewhile(lambda argument: argument != "--", arguments)


def _say_failure(kind: str, error: StudioError) -> None:
    parts = {"subject": error.subject, "cause": error.cause, "next_step": error.next_step_in("command line")}
    names = [remedy.name for remedy in error.remedies]
    say_json({"error": {"kind": kind, "message": message_of(error), **parts, "remedies": names}})


def _drop_standard_output() -> None:
    """Python would otherwise try again at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _command(name: str, arguments: list[str]) -> int:
    with sigterm_as_exception(), reporting_lack_of_memory(name):
        module = _imported(f"rlmodel_studio.cli.{name.replace('-', '_')}")
        parser = _Parser(f"{PROGRAM} {name}", description=module.__doc__, allow_abbrev=False)
        parser.wants_json = _wants_json(arguments)
        module.add_arguments(parser)
        status: int = module.run(parser.parse_args(arguments))
    return status


def _imported(name: str) -> ModuleType:
    """A command's module. A short command is mostly imports, so the collector is told to pass over what they made."""
    if name in sys.modules:
        return sys.modules[name]
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        if was_collecting:
            gc.enable()


def _window(arguments: list[str]) -> int:
    from rlmodel_studio.cli.desktop import install_desktop_entry, require_desktop

    listing = "\n".join(f"  {name:<14} {about}" for name, about in COMMANDS.items())
    parser = _Parser(
        PROGRAM,
        usage=f"{PROGRAM} [PATH ...]\n       {PROGRAM} COMMAND ...",
        description="Open, inspect and export Ray RLlib checkpoints of any release.",
        epilog=f"commands (each has its own --help):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.wants_json = _wants_json(arguments)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="what to open in the window")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.add_argument("--install-desktop-entry", action="store_true", help="add the app to the Linux desktop's menu")
    args = parser.parse_args(arguments)
    if args.install_desktop_entry:
        say(f"Wrote {install_desktop_entry()}")
        return 0
    if args.version:
        from importlib.metadata import version

        say(f"{PROGRAM} {version(PROGRAM)}")
        return 0
    for path in args.paths:
        if "://" not in path and not os.path.exists(path) and not is_alias(path):
            raise StudioError(path, "this is neither a command nor a file or folder", f"Run `{PROGRAM} --help`.")
    from rlmodel_studio.gui.pacing.interpreter import stop_automatic_collection

    stop_automatic_collection()
    require_desktop()
    from rlmodel_studio.gui.app import run

    return run(args.paths)
