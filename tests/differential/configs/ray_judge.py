"""Runs scripts under this Python's Ray, one after another, and says of each whether it trained a step.

Usage: ray_judge.py SCRIPTS.json VERDICTS.jsonl     (record.py starts it, in a network namespace with loopback alone)

Every config samples in this process. A script that takes too long gets no verdict.
"""

import contextlib
import json
import signal
import sys
import threading

CPU_SECONDS, WALL_SECONDS = 10, 100


class Ended(BaseException):
    """Ends a script, past any `except Exception` in RLlib."""


def first_line(error):
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {lines[0] if lines else ''}"[:110]


def verdict(source):
    names, in_threads = {"__name__": "__main__"}, []

    def end(*_):
        raise Ended

    def note(raised):  # IMPALA learns on a thread
        in_threads.append(raised.exc_value)
        signal.alarm(1)

    threading.excepthook = note
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, end)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    signal.alarm(WALL_SECONDS)
    try:
        exec(compile(source, "train.py", "exec"), names)
        found = "trains", ""
    except Ended:
        found = "none", "it took too long"
    except Exception as error:
        found = "rejects", first_line(error)
    threading.excepthook = lambda _: None
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.alarm(0)
    with contextlib.suppress(Exception):
        names["algorithm"].stop()
    return ("rejects", first_line(in_threads[0])) if in_threads else found


@contextlib.contextmanager
def old_ray():
    import ray

    ray.init(num_cpus=1, include_dashboard=False, object_store_memory=10**8, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()


def main(scripts_path, verdicts_path):
    with open(scripts_path) as file:
        request = json.load(file)
    if request["is_installed"]:
        from rlmodel_studio.jobs.embedded import private_ray
    with private_ray(num_cpus=1) if request["is_installed"] else old_ray():
        import ray.rllib  # noqa: F401 - so that no script's time goes on it

        for seed, source in request["scripts"]:
            with open(verdicts_path, "a") as file:
                file.write(json.dumps([seed, *verdict(source)]) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
