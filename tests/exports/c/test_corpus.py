"""The corpus as C, against RLlib's own answers: on this machine, and on QEMU's Cortex-M4."""

import pytest

from rlmodel_studio.exports.c import backend
from tests.cases import BUILT_IN, case
from tests.conformance import first_mismatch
from tests.exports.c.tools import needs, object_sizes, status_on_cortex_m4, write_with_rllibs_episode
from tests.exports.helpers import export

pytestmark = pytest.mark.slow
on_the_board = needs("arm-none-eabi-gcc", "qemu-system-arm")

DENSE, LSTM, CONVOLUTIONAL = map(
    case, ("ray2.61-ppo-torch-cartpole-trained", "ray2.61-ppo-torch-lstm-prev-action", "ray2.61-ppo-torch-cnn")
)
SAMPLE = [case("ray2.3-ppo-torch-attention"), case("ray2.9-ppo-torch-dict-image-complex"), *BUILT_IN[::100]]
ALL = [pytest.param(found, marks=() if found in SAMPLE else pytest.mark.thorough) for found in BUILT_IN]
FOR_THE_BOARD = [
    pytest.param(found, marks=() if found in (DENSE, LSTM, CONVOLUTIONAL) else pytest.mark.thorough)
    for found in BUILT_IN
]


@pytest.mark.parametrize("found", ALL, ids=str)
def test_an_export_gives_rllibs_answers(tmp_path, found):
    assert first_mismatch(export(found.policy(), tmp_path, "c"), "c", found.episode) is None


@on_the_board
@pytest.mark.parametrize("found", FOR_THE_BOARD, ids=str)
def test_a_cortex_m4_gives_rllibs_answers_within_the_stated_footprint(tmp_path, found):
    footprint = backend.footprint(write_with_rllibs_episode(found, tmp_path))
    if max(footprint.flash, footprint.ram) > 3.5 * 2**20:
        pytest.skip("it does not fit the board's 4 MiB")
    assert status_on_cortex_m4(tmp_path) == 0
    flash, variables = object_sizes(tmp_path)
    assert variables == 0
    assert flash <= footprint.flash <= 1.1 * flash + 2048


@on_the_board
def test_the_board_reports_the_step_at_which_a_self_test_fails(tmp_path):
    source = write_with_rllibs_episode(LSTM, tmp_path) / "policy.c"
    source.write_text(source.read_text().replace("state->state_in_1[i] = actor", "state->state_in_1[i] = -actor"))
    assert status_on_cortex_m4(tmp_path) == 2  # the memory shows from the second step
