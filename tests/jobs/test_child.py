import math
import sys

import pytest

from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs.child import ChildEnded, run_in_child
from rlmodel_studio.spaces.text import parse_space


def test_the_result_and_a_studio_error_come_back():
    assert run_in_child(math.hypot, (3, 4)) == 5
    with pytest.raises(StudioError, match="not a space"):
        run_in_child(parse_space, ("Boks",))


def test_progress_is_relayed_from_a_process_with_the_given_environment():
    steps, script = [], "(lambda report: report(0.5, __import__('os').environ['WORD']))"
    run_in_child(Evaluated(script), (), lambda *step: steps.append(step), {"WORD": "half"})
    assert steps == [(0.5, "half")]


def test_a_child_that_gives_no_answer_is_reported_with_its_last_line():
    with pytest.raises(ChildEnded, match=r"code 1 \(out of luck\)"):
        run_in_child(sys.exit, ("out of luck",))


class Evaluated:
    """Becomes a function in the child, which cannot import this file."""

    def __init__(self, source):
        self.source = source

    def __reduce__(self):
        return eval, (self.source,)
