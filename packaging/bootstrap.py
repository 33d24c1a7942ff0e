"""Makes the environment in .venv from pinned constraints, then opens the app or checks the code.

    python3 packaging/bootstrap.py [ARGUMENT ...]        rlmodel-studio, with these arguments
    python3 packaging/bootstrap.py test [ARGUMENT ...]   pytest, with these arguments
    python3 packaging/bootstrap.py lint                  ruff, ruff format, mypy and lint-imports

It needs only the standard library, and installs again only when the dependencies have changed.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CONSTRAINTS = ROOT / "packaging" / "constraints.txt"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
LINTERS = (["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"])


def succeeds(*command, **options):
    return subprocess.run([str(part) for part in command], check=False, **options).returncode == 0


def require(next_step, *command):
    if not succeeds(*command, stdout=sys.stderr):
        sys.exit(f"bootstrap: `{' '.join(map(str, command))}` failed. {next_step}")


def install(extras):
    wanted = hashlib.sha256(CONSTRAINTS.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = ENVIRONMENT / "installed.txt"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() in (wanted + extras, wanted + "[dev]"):
        return
    print(f"Installing into {ENVIRONMENT}. The first time takes some minutes.", file=sys.stderr, flush=True)
    if not (PYTHON.exists() and succeeds(PYTHON, "-m", "pip", "--version", capture_output=True)):
        next_step = "On Debian or Ubuntu, run: sudo apt-get install -y python3-venv"
        require(next_step, sys.executable, "-m", "venv", "--clear", ENVIRONMENT)
    pip = (PYTHON, "-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check")
    if sys.platform == "linux":
        prefer_cpu_torch(pip)
    require("See pip's message above.", *pip, "--constraint", CONSTRAINTS, "--editable", f"{ROOT}{extras}")
    # Without bytecode, imports take three times as long. Some packages ship files that do not compile.
    succeeds(PYTHON, "-m", "compileall", "-qq", "-j", "0", ENVIRONMENT, ROOT / "rlmodel_studio", capture_output=True)
    stamp.write_text(wanted + extras)


def prefer_cpu_torch(pip):
    """PyPI's torch for Linux brings gigabytes of CUDA, which the studio never uses."""
    pinned = re.search(r"^torch==([\d.]+)", CONSTRAINTS.read_text(), re.MULTILINE)[1]
    command = (*pip, "--no-deps", "--retries", "1", f"torch=={pinned}+cpu")
    if not any(succeeds(*command, *index, capture_output=True) for index in ((), ("--index-url", TORCH_CPU_INDEX))):
        print("No CPU build of torch was found, so the larger default build is installed.", file=sys.stderr)


def provide_qt_libraries():
    """Installs them where that needs no password; anywhere else the app or the tests name the command."""
    probe = "from rlmodel_studio.cli.desktop import *; print(*QT_PACKAGES if missing_qt_library('xcb') else ())"
    packages = subprocess.run([PYTHON, "-P", "-c", probe], check=False, capture_output=True, text=True).stdout.split()
    if packages and shutil.which("apt-get") and os.geteuid() == 0:
        succeeds("apt-get", "update", "-qq", stdout=sys.stderr)
        succeeds("apt-get", "install", "-y", "-qq", *packages, stdout=sys.stderr)


def lint():
    """Stops at the first linter that fails, and gives its exit status."""
    for program, *arguments in LINTERS:
        if status := subprocess.call([PYTHON.parent / program, *arguments], cwd=ROOT):
            return status
    return 0


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what an older Python gets to run
        sys.exit("bootstrap: RLModel Studio needs Python 3.11 or later. Run this script with one.")
    if arguments == ["lint"]:
        install("[dev]")
        return lint()
    is_test = arguments[:1] == ["test"]
    install("[dev]" if is_test else "")
    if sys.platform == "linux":
        provide_qt_libraries()
    if is_test:
        return subprocess.call(
            [PYTHON, "-m", "pytest", *(arguments[1:] or ["-n", "2", "--dist", "loadfile"])], cwd=ROOT
        )
    return subprocess.call([PYTHON, "-P", "-m", "rlmodel_studio", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
