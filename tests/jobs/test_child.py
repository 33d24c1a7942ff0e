import math
import re
import subprocess
import sys

import psutil
import pytest

from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs.child import ChildEnded, ChildTimedOut, run_in_child
from rlmodel_studio.spaces.text import parse_space
from tests.jobs.processes import survivors

REPORT_PID = "report(0, __import__('os').getpid())"
HOLD_INTERPRETER = "__import__('re').match('(a*)*b', 'a' * 100)"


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


def test_a_child_that_holds_its_interpreter_is_killed_at_the_time_limit():
    with pytest.raises(ChildTimedOut, match="limit of 1 s"):
        run_in_child(re.match, ("(a*)*b", "a" * 100), seconds=1)


def test_an_exception_from_progress_ends_a_child_that_holds_its_interpreter():
    def cancel(_, pid):
        children.append(psutil.Process(pid))
        raise InterruptedError

    children = []
    with pytest.raises(InterruptedError):
        run_in_child(Evaluated(f"lambda report: ({REPORT_PID}, {HOLD_INTERPRETER})"), (), cancel)
    assert not survivors(children, seconds=0)


@pytest.mark.slow
@pytest.mark.parametrize(("work", "seconds"), [("__import__('time').sleep(300)", None), (HOLD_INTERPRETER, 4)])
def test_a_child_does_not_outlive_a_parent_that_is_killed(work, seconds):
    script = f"""
from rlmodel_studio.jobs.child import run_in_child
class Work:
    def __reduce__(self):
        return eval, ("lambda report: ({REPORT_PID}, {work})",)
run_in_child(Work(), (), lambda _, pid: print(pid, flush=True), seconds={seconds})
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    assert not survivors([child], seconds=30)


class Evaluated:
    """Becomes a function in the child, which cannot import this file."""

    def __init__(self, source):
        self.source = source

    def __reduce__(self):
        return eval, (self.source,)
