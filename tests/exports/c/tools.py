"""Writes networks as C, and builds and runs them with the compilers that are installed."""

import shutil
import subprocess
from pathlib import Path

import pytest

from rlmodel_studio.exports.c import backend
from rlmodel_studio.exports.formats import WriteOptions
from rlmodel_studio.network.passes import optimise

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
BOARD = Path(__file__).parent / "board"
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os", "-ffreestanding"]


def needs(*programs):
    absent = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(absent), reason=f"needs {' and '.join(absent)}")


def write_with_rllibs_episode(found, folder):
    """The case as C, with a self-test that holds RLlib's own answers."""
    policy = found.policy()
    backend.write(optimise(policy.network), policy.weights, folder, WriteOptions(episode=found.episode))
    return folder


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_and_run(folder, main, *flags):
    run(folder, "cc", "-std=c99", *STRICT, *flags, main, "policy.c", "-o", "program")
    return run(folder, "./program")


def status_on_cortex_m4(folder):
    """What the self-test gives on QEMU's board, with no C library. It is 255 if the stack outgrew its footprint."""
    flags = ["-std=c99", *STRICT, *CORTEX_M4, "-DPOLICY_SELFTEST_NO_MAIN", f"-DSTACK_BYTES={backend.STACK_BYTES}"]
    run(folder, "arm-none-eabi-gcc", *flags, "-c", "policy.c", "selftest.c", BOARD / "start.c")
    linking = ["-nostdlib", "-T", BOARD / "memory.ld", "start.o", "selftest.o", "policy.o", "-lgcc"]
    run(folder, "arm-none-eabi-gcc", *CORTEX_M4, *linking, "-o", "firmware.elf")
    qemu = ["qemu-system-arm", "-machine", "mps2-an386", "-display", "none", "-semihosting", "-kernel", "firmware.elf"]
    return subprocess.run(qemu, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=120).returncode


def object_sizes(folder):
    """The bytes of policy.o in flash, and those of its variables."""
    text, data, bss = map(int, run(folder, "arm-none-eabi-size", "policy.o").splitlines()[1].split()[:3])
    return text, data + bss
