"""The wheel and the sdist, installed outside the checkout with the headless requirements alone."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest

from tests.cases import case
from tests.conformance import first_mismatch

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def names(lines):
    return {re.match(r"[\w-]+", line)[0].lower() for line in lines if line[:1].isalpha()}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """`build` makes the sdist, and then the wheel from that."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", folder, ROOT], check=True, capture_output=True
    )
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def headless(wheel, tmp_path_factory):
    """The command, in a new environment that borrows only the headless requirements from this one."""
    home = tmp_path_factory.mktemp("headless")
    venv.create(home)
    python = shutil.which("python", path=home / ("Scripts" if sys.platform == "win32" else "bin"))
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", wheel], check=True)
    packages = next(home.rglob("site-packages"))
    for name in names((ROOT / "packaging/headless.txt").read_text().splitlines()):
        installed = distribution(name)
        for top in {file.parts[0] for file in installed.files} - {".."}:
            (packages / top).symlink_to(installed.locate_file(top))
    command = shutil.which("rlmodel-studio", path=Path(python).parent)
    return lambda *arguments: subprocess.run([command, *arguments], cwd=home, capture_output=True, text=True)


def test_the_wheel_holds_every_module_and_resource(wheel):
    shipped = set(zipfile.ZipFile(wheel).namelist())
    modules = {path.relative_to(ROOT).as_posix() for path in (ROOT / "rlmodel_studio").rglob("*.py")}
    resources = (path.relative_to(ROOT) for path in (ROOT / "resources").rglob("*") if path.is_file())
    assert (
        modules | {f"rlmodel_studio/{path.as_posix()}" for path in resources if "__pycache__" not in path.parts}
        <= shipped
    )


def test_the_headless_install_inspects_summarises_checks_and_exports(headless, tmp_path):
    found = case("ray0.8-ppo-tf-pendulum-filter")  # its spaces come from the shipped table
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert headless("--version").stdout == f"rlmodel-studio {version}\n"
    assert (
        json.loads(headless("inspect", case("ray2.9-ppo-torch-msgpack").checkpoint, "--json").stdout)["release"]
        == "2.9.3"
    )
    assert f"{found.about_policy['parameters']:,}" in headless("summary", found.checkpoint).stdout
    (tmp_path / "ppo.yaml").write_text("env: CartPole-v1\nlr: 0.001\ngama: 0.9\n")
    assert "gamma" in headless("check", tmp_path / "ppo.yaml").stdout
    for form in ("onnx", "numpy"):
        assert headless("export", found.checkpoint, "--out", tmp_path / form, "--format", form).returncode == 0
        assert first_mismatch(tmp_path / form, form, found.episode) is None


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["export", "PATH", "--out", "out"],
        ["export", "PATH", "--out", "out", "--format", "torch"],
        ["export", "PATH", "--out", "out", "--format", "onnx", "--address", "127.0.0.1:1"],
        ["evaluate", "PATH"],
        ["inspect", "s3://bucket/run"],
    ],
    ids=" ".join,
)
def test_the_headless_install_names_the_command_for_anything_more(headless, arguments):
    done = headless(*(case("ray2.61-ppo-torch-defaults").checkpoint if word == "PATH" else word for word in arguments))
    assert (done.returncode, "pip install" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_every_dependency_is_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pinned = names((ROOT / "packaging/constraints.txt").read_text().splitlines())
    assert names(project["dependencies"] + project["optional-dependencies"]["dev"]) <= pinned
