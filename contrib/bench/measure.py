"""Runs the trials in turn, and keeps their results."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from contenders import Contender
from datasets import Data, fill
from free_memory import small_pages_kept
from stores import Store
from trial import Sample, Trial
from workloads import Workload

FAILURES = AssertionError, BotoCoreError, ClientError, OSError, subprocess.TimeoutExpired


@dataclass
class Cell:
    """One cell of the results table: the samples of one workload on one contender."""

    workload: Workload
    contender: Contender
    runs: int
    samples: list[Sample] = field(default_factory=list)
    failure: str = ""  # if any run fails, all of the samples are discarded

    def __str__(self) -> str:
        return f"{self.workload.key}: {self.contender.key}"


def run_trial(cell: Cell, store: Store, data: Data, cut_off: float) -> Sample:
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=data.scratch)))
        disk = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=data.disk)))
        if cell.workload.delay is not None:
            store = stack.enter_context(store.behind_relay(cell.workload.delay, directory))
        if cell.contender.through_gateway:
            store = stack.enter_context(store.behind_gateway(directory))
        trial = Trial(cell.contender, store, data, directory, disk, cut_off)
        try:
            trial.start_mount()
            sample = cell.workload.measure(trial)
            trial.check_transport()
            trial.unmount()
        finally:
            # Kill the mount: unmount() could raise an exception, which would hide a Ctrl-C.
            if trial.mount:
                trial.mount.kill()
    return sample


def add_sample(cell: Cell, store: Store, data: Data, cut_off: float) -> str:
    """Run one trial, and return a few words on its outcome."""
    try:
        cell.samples.append(run_trial(cell, store, data, cut_off))
    except FAILURES as problem:
        cell.samples, cell.failure = [], str(problem) or repr(problem)
        return f"FAILED: {cell.failure}"
    return f"{cell.samples[-1].value:,.1f} {cell.workload.unit}"


def measure_all(cells: Sequence[Cell], store_of: Callable[[Contender], Store], data: Data,
                cut_off: float) -> None:
    for store, dataset in dict.fromkeys((store_of(cell.contender), dataset)
                                        for cell in cells if cell.contender.store
                                        for dataset in cell.workload.datasets):
        fill(store, dataset, data)

    with small_pages_kept(6 * data.size):
        # Interleave the runs, so that a drift in the machine's speed affects all contenders alike.
        for run in range(1, max(cell.runs for cell in cells) + 1):
            for cell in (cell for cell in cells if run <= cell.runs and not cell.failure):
                began = time.monotonic()
                outcome = add_sample(cell, store_of(cell.contender), data, cut_off)
                print(f"run {run}: {cell}: {outcome} ({time.monotonic() - began:.1f} s)",
                      file=sys.stderr)
