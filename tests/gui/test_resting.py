"""The worker's Ray ends after a quiet spell."""

import psutil
import pytest

from rlmodel_studio.bundled import resource
from tests.gui.driving import click

pytestmark = pytest.mark.ray


def test_a_quiet_worker_ends_its_ray_and_the_next_job_starts_another(studio, qtbot):
    worker, before = studio.session.worker, set(psutil.Process().children(recursive=True))
    studio.drop(resource("samples", "cartpole"))
    play = studio.show("Play")
    worker.quiet.setInterval(0)
    for _ in range(2):
        with qtbot.waitSignal(worker.rested, timeout=240_000):
            click(play.evaluate)
        assert studio.window.jobs.count.text() == "1 done" and "resting" in studio.window.status.worker.text()
        qtbot.waitUntil(lambda: set(psutil.Process().children(recursive=True)) <= before, timeout=30_000)
