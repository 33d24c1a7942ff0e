import sys
import tempfile
from pathlib import Path

import psutil

import rlmodel_studio
from rlmodel_studio.jobs.launcher import ChildProcess
from tests.jobs.processes import survivors

PIPES = "from rlmodel_studio.jobs.pipes import *; incoming, answers = take_pipes()\n"


def python(script, **options):
    return ChildProcess([sys.executable, "-u", "-c", script], **options)


def test_messages_go_both_ways_and_a_print_goes_to_the_log():
    with python(PIPES + "for word in receive(incoming): print('got', word); send(answers, word * 2)") as child:
        child.send("a")
        child.send("b")
        child.ask_to_end()
        assert list(child.messages()) == ["aa", "bb"]
        assert (child.wait(), child.last_log_line()) == (0, "got b")


def test_closing_ends_what_the_child_started_even_after_the_child_itself_ended():
    script = PIPES + "import subprocess; send(answers, subprocess.Popen(['sleep', '300']).pid)"
    with python(script) as child:
        grandchild = psutil.Process(next(child.messages()))
        assert child.wait() == 0 and grandchild.is_running()
    assert not survivors([grandchild])


def test_a_message_to_a_dead_child_is_no_error():
    with python("raise SystemExit(3)") as child:
        assert child.wait() == 3
        child.send(bytes(2**20))
        assert (list(child.messages()), child.last_log_line()) == ([], "it gave no reason")


def test_a_long_log_is_emptied_and_goes_on():
    with python(PIPES + "print('x' * 1000); send(answers, 0); incoming.read(); print('later')") as child:
        next(messages := child.messages())
        assert child.wait(0.01) is None
        child.limit_log(100)
        child.ask_to_end()
        assert (list(messages), child.wait(), child.log_tail().strip()) == ([], 0, "later")


def test_a_child_runs_where_there_is_no_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with python(PIPES + "send(answers, 1)") as child:
        assert (list(child.messages()), child.last_log_line()) == ([1], "it gave no reason")


def test_no_other_module_starts_a_process():
    sources = Path(rlmodel_studio.__file__).parent.rglob("*.py")
    starters = sorted(path.name for path in sources if "import subprocess" in path.read_text("utf-8"))
    assert starters == ["binding.py", "launcher.py"]  # A C export has a copy of the first, and no studio.
