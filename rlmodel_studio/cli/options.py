"""The arguments that several commands share."""

import argparse
from collections.abc import Callable
from functools import partial

_ENV_HELP = (
    "FILE.py or FILE.py:NAME to run that file of yours, a gymnasium id, "
    "or my_module:MyEnv-v0 to import the module that registers it (default: the checkpoint's)"
)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_release(parser: argparse.ArgumentParser) -> None:
    about = "the Ray release that runs the config; by default its checkpoint's, or else the installed one"
    parser.add_argument("--ray", metavar="X.Y", help=about)


def add_path(parser: argparse.ArgumentParser, about: str = "") -> None:
    parser.add_argument(
        "path", metavar="PATH", help=f"a checkpoint, any file in it, a trial, an archive or an address{about}"
    )
    parser.add_argument(
        "--best", metavar="METRIC", help="take an experiment's best checkpoint: return, or [min:]METRIC"
    )
    parser.add_argument("--policy", metavar="ID", help="only this policy")


def add_env(parser: argparse.ArgumentParser) -> None:
    about = "a gymnasium id, my_module:MyEnv-v0 or FILE.py:NAME, whose spaces to take if the checkpoint stores none"
    parser.add_argument("--env", metavar="ENV", help=about)


def add_environment(parser: argparse.ArgumentParser, with_agents: bool = True) -> None:
    """The flags that say where a policy plays."""
    parser.add_argument("--env", metavar="ENV", help=_ENV_HELP)
    pairs = {
        "env-config": ("KEY=VALUE", "change one key of the env_config, to a number, a bare word or a list"),
        "agent": (
            "AGENT=POLICY",
            "the policy that plays an agent. AGENT may be a pattern such as 'red_*', "
            "and POLICY another checkpoint, as PATH or PATH:ID",
        ),
    }
    if not with_agents:
        del pairs["agent"]
        parser.set_defaults(agent=[])
    for name, (form, about) in pairs.items():
        read = partial(key_and_value, form=form)
        parser.add_argument(f"--{name}", metavar=form, action="append", default=[], type=read, help=about)


def add_experience(parser: argparse.ArgumentParser) -> None:
    add_environment(parser)
    parser.add_argument("--episode", metavar="FILE.npz", help="recorded observations, in place of an environment")


def add_policy_options(parser: argparse.ArgumentParser, with_code: bool = True) -> None:
    parser.set_defaults(code=None, python=None, requirements=None, code_in_checkpoint=False)
    about = "settings that the checkpoint lacks: the run's params.json, YAML file or script, or just the missing keys"
    parser.add_argument("--config", metavar="FILE", help=about)
    if with_code:
        about = "run this file of yours, which defines the custom model or connectors; FILE:CLASS chooses among several"
        parser.add_argument("--code", metavar="FILE", help=about)
        about = "run the code that PATH holds: a model's classes, or an export's program; only if you trust its author"
        parser.add_argument("--code-in-checkpoint", action="store_true", help=about)
        about = (
            "build the model under this interpreter's Ray, and verify against it; or run the environment in it. "
            "It is remembered for FILE's folder. "
            "`auto` downloads the checkpoint's own Ray into an environment of the studio's"
        )
        parser.add_argument("--python", metavar="EXE", help=about)
        add_requirements(parser)
    for name in ("observation", "action"):
        about = f"what print(env.{name}_space) shows, for a checkpoint that stores no spaces"
        parser.add_argument(f"--{name}-space", metavar="SPACE", help=about)
    about = "the VecNormalize file of a Stable-Baselines3 agent, if it does not lie beside it"
    parser.add_argument("--normalizer", metavar="FILE", help=about)
    about = "settle something that the files do not say; the error that asks for it lists the options"
    parser.add_argument("--assume", metavar="KEY=VALUE", action="append", default=[], type=key_and_value, help=about)


def add_requirements(parser: argparse.ArgumentParser) -> None:
    about = "more packages for the Python that the studio builds; an exact version takes the place of the studio's"
    parser.add_argument("--requirements", metavar="FILE", help=about)


def add_seed_and_sampling(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=at_least(0), default=0, help="of the first episode; the others count up")
    parser.add_argument("--sample", action="store_true", help="draw actions from the policy's distribution")


def at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"it must be {least} or more")
        return int(text)

    return integer


def key_and_value(text: str, form: str = "KEY=VALUE") -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not {form}")
    return key, value
