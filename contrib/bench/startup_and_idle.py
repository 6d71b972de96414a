"""Workloads that measure the time to mount, and the CPU time of an idle mount or gateway."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from datasets import SOURCE
from harness import MiB, is_mounted
from large_files import opened, verify
from trial import Sample, Trial, WrongData


def start_up(trial: Trial) -> Sample:
    """The time until a file can be looked up.

    A thread of our own polls for the mount, because the harness checks only every 20 ms.
    """
    failed = threading.Event()

    def look_up() -> int:
        while not is_mounted(trial.path) and not failed.wait(0.001):
            pass
        size = (trial.path / SOURCE).stat().st_size
        trial.stop()
        return size

    trial.unmount()
    with ThreadPoolExecutor(1) as thread, trial.timed():
        size = thread.submit(look_up)
        try:
            trial.start_mount()
        finally:
            failed.set()
        if size.result() != trial.data.size:
            raise WrongData(f"a size of {size.result():,}")
    return trial.sample(1000 * trial.seconds)


def idle_period(trial: Trial) -> Sample:
    """Time an idle period. Read first, to start connections and threads that might stay busy."""
    with opened(trial.path / SOURCE) as descriptor:
        verify(trial, descriptor, range(MiB))
    time.sleep(trial.cut_off / 4)
    with trial.timed():
        time.sleep(trial.cut_off)
    return trial.sample(0)


def idle_mount(trial: Trial) -> Sample:
    return trial.sample(1000 * (idle_period(trial).cpu_seconds or 0) / trial.seconds)


def idle_gateway(trial: Trial) -> Sample:
    return trial.sample(1000 * (idle_period(trial).store_cpu_seconds or 0) / trial.seconds)
