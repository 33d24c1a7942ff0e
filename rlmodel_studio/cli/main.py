"""The entry point: runs a command, or opens the window when given none."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from rlmodel_studio.cli.printing import say
from rlmodel_studio.errors import StudioError, VerificationError, not_installed

PROGRAM = "rlmodel-studio"
COMMANDS = {
    "inspect": "release, algorithm, policies, spaces and config; or an experiment's trials",
    "summary": "the layer table",
    "export": "write a policy as SavedModel, ONNX, LiteRT, torch.export or NumPy, and verify it",
    "verify": "run an export against its own episode or a recorded one",
    "check": "findings in a config: what RLlib would refuse, or silently ignore",
    "weights": "statistics of every tensor, and a check of their health",
    "compare": "two checkpoints in config, weights and behaviour, with thresholds for a release gate",
    "evaluate": "the mean return in a gymnasium environment",
    "import-weights": "put pretrained weights into a checkpoint's copy, or into a config's trials",
    "upgrade": "write an old checkpoint again, so that today's Ray restores it and trains on",
    "sweep": "run a Tune search from a config, from pretrained weights if given",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0: done. 1: findings, or a failed verification. 2: input that cannot be used."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    # TensorFlow otherwise fills the terminal with notes about the processor.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    try:
        status = (
            _command(arguments[0], arguments[1:]) if arguments[:1] and arguments[0] in COMMANDS else _window(arguments)
        )
        sys.stdout.flush()
        return status
    except StudioError as error:
        say(f"{PROGRAM}: {error}", sys.stderr)
        return 1 if isinstance(error, VerificationError) else 2
    except ModuleNotFoundError as error:
        say(f"{PROGRAM}: {not_installed(error.name or 'a package')}", sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130


def _command(name: str, arguments: list[str]) -> int:
    module = importlib.import_module(f"rlmodel_studio.cli.{name.replace('-', '_')}")
    parser = argparse.ArgumentParser(f"{PROGRAM} {name}", description=module.__doc__, allow_abbrev=False)
    module.add_arguments(parser)
    status: int = module.run(parser.parse_args(arguments))
    return status


def _window(arguments: list[str]) -> int:
    from rlmodel_studio.cli.desktop import install_desktop_entry, require_desktop

    listing = "\n".join(f"  {name:<14} {about}" for name, about in COMMANDS.items())
    parser = argparse.ArgumentParser(
        PROGRAM,
        usage=f"{PROGRAM} [PATH ...]\n       {PROGRAM} COMMAND ...",
        description="Open, inspect and export Ray RLlib checkpoints of any release.",
        epilog=f"commands (each has its own --help):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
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
        if "://" not in path and not os.path.exists(path):
            raise StudioError(path, "this is neither a command nor a file or folder", f"Run `{PROGRAM} --help`.")
    gc.disable()  # The imports make no garbage, and the window collects on its own thread.
    require_desktop()
    from rlmodel_studio.gui.app import run

    return run(args.paths)
