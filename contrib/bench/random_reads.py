"""Workloads that read large files at random places."""

import contextlib
import os
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from datasets import SOURCE
from harness import KiB, MiB
from large_files import compare, mapped, opened, speed
from trial import Sample, Trial, WrongData

SMALL_READS, SMALL_BLOCK = 2000, 4 * KiB
MAPPED_BYTES = 100


def read_at_random(trial: Trial, threads: int, block: int, count: int) -> int:
    """Return the number of reads done before the cut-off. Each thread has a file of its own."""
    shards = trial.data.shards(threads)

    def read(key: str, descriptor: int, deadline: float) -> dict[int, bytes]:
        place, done = shards[key], {}
        for offset in random.Random(key).sample(place[::block], max(count // threads, 1)):
            done[offset] = os.pread(descriptor, block, offset - place.start)
            if time.perf_counter() > deadline:
                break
        return done

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(threads) as pool:
        descriptors = [stack.enter_context(opened(trial.path / key)) for key in shards]
        with trial.timed():
            deadlines = [time.perf_counter() + trial.cut_off] * threads
            results = list(pool.map(read, shards, descriptors, deadlines))
    for done in results:
        for offset, data in done.items():
            if len(data) != block:
                raise WrongData(f"a short read at {offset:,}")
            compare(trial, offset, data)
    return sum(map(len, results))


def read_small_blocks(trial: Trial) -> int:
    """The reads cover at most 1% of the file."""
    return read_at_random(trial, 1, SMALL_BLOCK,
                          min(SMALL_READS, trial.data.size // SMALL_BLOCK // 100))


def small_rate(trial: Trial) -> Sample:
    return trial.sample(read_small_blocks(trial) / trial.seconds)


def read_amplification(trial: Trial) -> Sample:
    before = trial.fetched()
    asked = read_small_blocks(trial) * SMALL_BLOCK
    return trial.sample((trial.fetched() - before) / asked)


def readers(threads: int, block: int) -> Callable[[Trial], Sample]:
    """The reads cover at most an eighth of the data, so that fetching all of it does not pay."""
    def measure(trial: Trial) -> Sample:
        done = read_at_random(trial, threads, block, trial.data.size // block // 8)
        return speed(trial, done * block)
    return measure


def mapped_bytes(trial: Trial) -> Sample:
    """The MiB that are fetched for single bytes of a mapping, including late read-ahead."""
    offsets = random.Random(0).sample(range(trial.data.size), MAPPED_BYTES)

    def work() -> list[bytes]:
        mapping = mapped(trial.path / SOURCE, trial.data.size)
        return [mapping[offset:offset + 1] for offset in offsets]

    def check(found: list[bytes]) -> None:
        for offset, byte in zip(offsets, found):
            compare(trial, offset, byte)

    before, after = trial.fetched(), -1
    trial.timed_in_child(work, check)
    while after != (after := trial.fetched()):
        time.sleep(trial.cut_off / 20)
    return trial.sample((after - before) / MiB)
