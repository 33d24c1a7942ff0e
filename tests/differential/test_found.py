"""Random cases of old releases on which an export once differed in silence, or was refused for no reason."""

from pathlib import Path

import pytest

from tests.differential import judge

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize(
    "name",
    [
        "ray0.8-eager-lstm",
        "ray0.8-multi-discrete-in-the-slot-of-a-box",
        "ray1.2-integers-printed-without-dtype",
        "ray1.4-byte-action-unsquashed",
        "ray1.4-eager-algorithm-not-named",
        "ray2.3-two-filters-on-integers",
    ],
)
def test_every_copy_gives_what_the_environment_got(name):
    outcomes = {verdict.outcome for verdict in judge.judge_case(CASES / name)}
    assert outcomes and outcomes <= {judge.EXACT, judge.ASKED, judge.NOTED}


def test_whole_numbers_that_ray_scaled_to_fractions_are_refused():
    verdicts = judge.judge_case(CASES / "ray1.4-integer-action-unsquashed")
    assert {(verdict.outcome, "got fractions" in verdict.detail) for verdict in verdicts} == {(judge.REFUSED, True)}
