import pickle

import pytest

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.provenance import Choice
from rlmodel_studio.policy.refusals import ChoiceNeeded


@pytest.mark.parametrize(
    ("front_end", "words"), [("library", "force=True"), ("command line", "--force"), ("window", "“Replace”")]
)
def test_each_front_end_words_a_remedy_in_its_own_way(front_end, words):
    error = StudioError("out", "it is taken", ("Go on with ", remedies.FORCE, "."))
    sent = pickle.loads(pickle.dumps(error))
    assert sent.remedies == (remedies.FORCE,)
    assert sent.message_in(front_end) == f"out: it is taken. Go on with {words}."


def test_a_users_text_that_looks_like_a_flag_is_no_remedy():
    error = StudioError("--force", "it has no policy '--code'", "Choose one of: --force.")
    assert error.remedies == ()
    assert str(error) == error.message_in("command line") == error.message_in("window")


def test_a_choice_that_a_config_would_settle_offers_both():
    choice = Choice("activation", "it is not saved", {"tanh": "the default"}, config_keys=("fcnet_activation",))
    error = pickle.loads(pickle.dumps(ChoiceNeeded("run", choice)))
    assert [remedy.name for remedy in error.remedies] == ["assume", "config"]
    assert "--" not in str(error)
