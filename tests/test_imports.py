"""What `lint-imports` holds of the imports that run, held of those under TYPE_CHECKING too."""

import tomllib
from pathlib import Path

import grimp
import pytest

SETTINGS = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["tool"]["importlinter"]


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("rlmodel_studio", cache_dir=None)


def test_no_package_has_an_import_circle(graph):
    packages = [module for module in graph.modules if graph.find_children(module)]
    assert "rlmodel_studio.gui" in packages
    assert [each for package in packages for each in graph.nominate_cycle_breakers(package)] == []


def test_no_neutral_package_names_a_type_of_rllib(graph):
    [contract] = [each for each in SETTINGS["contracts"] if each["name"].startswith("The neutral packages")]
    users = graph.find_downstream_modules("rlmodel_studio.rllib", as_package=True)
    assert "rlmodel_studio.workflows.readers" in users
    assert [module for module in users if module.startswith(tuple(contract["source_modules"]))] == []
