"""The checker against what three real Ray releases did with seeded scripts."""

import pytest

from tests.differential.configs import generate
from tests.differential.configs.score import CAUGHT, CLEAN, FALSE_ALARM, FALSE_ERROR, MISSED, outcomes


@pytest.mark.slow
@pytest.mark.parametrize("release", generate.RELEASES)
def test_what_ray_rejects_gets_an_error_and_what_it_trains_gets_none(release):
    found = outcomes(release)
    rejected = len(found[CAUGHT]) + len(found[MISSED])
    assert sum(map(len, found.values())) >= 500 and min(rejected, len(found[CLEAN])) >= 200
    assert found[FALSE_ERROR] == found[FALSE_ALARM] == []
    assert len(found[CAUGHT]) >= 0.95 * rejected, found[MISSED]
