"""Finds the processes that a test started, to watch them end."""

import time

import psutil


def ray_processes(parent=None):
    """The Ray driver below `parent`, first, and everything that it started."""
    drivers = [child for child in psutil.Process(parent).children() if "rlmodel_studio.jobs.driver" in child.cmdline()]
    return [process for driver in drivers for process in (driver, *driver.children(recursive=True))]


def survivors(processes, seconds=5):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + seconds
    while (alive := list(filter(is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive
