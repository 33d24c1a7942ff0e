import pytest

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.releases.tables import release_names, releases_near


def test_the_main_releases_have_tables():
    assert {"0.8", "1.13", "2.3", "2.9", "2.20", "2.40", "2.61"} <= set(release_names())


@pytest.mark.parametrize(
    ("version", "names"),
    [
        ("2.9.3", ["2.9"]),
        ("2.19", ["2.20", "2.10"]),
        ("0.7.6", ["0.8.4"]),
        ("0.8.5", ["0.8.4", "0.8"]),
        ("0.8.7", ["0.8"]),
        ("3.0.0.dev0", ["2.61"]),
    ],
)
def test_a_release_gets_its_own_table_or_its_neighbours(version, names):
    assert [release.name for release in releases_near(version)] == names


def test_text_that_is_no_release_is_refused():
    with pytest.raises(StudioError, match="not a Ray release"):
        releases_near("latest")


@pytest.mark.parametrize(
    ("ray", "normalize", "clip", "workers"),
    [("0.8", False, True, "num_workers"), ("2.9", True, False, "num_rollout_workers")],
)
def test_defaults_and_names_are_those_of_the_release(ray, normalize, clip, workers):
    ppo = releases_near(ray)[0].algorithm("PPO")
    assert (ppo.defaults["normalize_actions"], ppo.defaults["clip_actions"]) == (normalize, clip)
    assert ppo.key("num_env_runners") == workers
