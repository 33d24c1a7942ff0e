"""The corpus as C, against RLlib's own answers."""

import pytest

from tests.cases import BUILT_IN
from tests.conformance import first_mismatch
from tests.exports.helpers import export


@pytest.mark.thorough
@pytest.mark.parametrize("found", BUILT_IN, ids=str)
def test_every_policy_gives_rllibs_answers(tmp_path, found):
    assert first_mismatch(export(found.policy(), tmp_path, "c"), "c", found.episode) is None
