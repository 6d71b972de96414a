"""What a mount costs when it is not working."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from datasets import SOURCE
from harness import MiB, is_mounted
from large_files import opened, verify
from trial import Sample, Trial, WrongData


def start_up(trial: Trial) -> Sample:
    """Until a file can be looked up. The harness itself looks only every 20 ms."""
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


def rest(trial: Trial) -> Sample:
    """After some work, so that there are connections and threads that might stay busy."""
    with opened(trial.path / SOURCE) as descriptor:
        verify(trial, descriptor, range(MiB))
    time.sleep(trial.cut_off / 4)
    with trial.timed():
        time.sleep(trial.cut_off)
    return trial.sample(0)


def idle_mount(trial: Trial) -> Sample:
    return trial.sample(1000 * (rest(trial).cpu_seconds or 0) / trial.seconds)


def idle_gateway(trial: Trial) -> Sample:
    return trial.sample(1000 * (rest(trial).store_cpu_seconds or 0) / trial.seconds)
