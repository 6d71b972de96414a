"""Workloads on large files."""

import contextlib
import mmap
import multiprocessing
import os
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from contenders import Ours
from curl import Transfer, curl
from datasets import POOL_SIZED, SHARDS, SOURCE
from harness import KiB, MiB, program, run
from trial import TIMEOUT, Sample, Trial, WrongData

RANDOM_READS, RANDOM_SIZE = 2000, 4 * KiB


@contextlib.contextmanager
def opened(path: Path, flags: int = 0) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def blocks(descriptor: int, size: int) -> Iterator[tuple[int, mmap.mmap]]:
    """Reads as dd bs=1M does, into one aligned buffer."""
    with mmap.mmap(-1, min(size, MiB), flags=mmap.MAP_PRIVATE) as buffer:
        for offset in range(0, size, MiB):
            if os.preadv(descriptor, [buffer], offset) < min(size - offset, MiB):
                raise WrongData(f"a short read at {offset:,}")
            yield offset, buffer


def read_through(descriptor: int, size: int) -> None:
    for _ in blocks(descriptor, size):
        pass


def compare(trial: Trial, offset: int, block: bytes) -> None:
    if block != trial.data.content[offset:offset + len(block)]:
        raise WrongData(f"wrong bytes in the {len(block):,} at {offset:,}")


def verify(trial: Trial, descriptor: int, place: range) -> None:
    """Check that the file holds the given byte range of the source.

    Pass the descriptor that was timed, so that this reads with the same flags and sees the same
    cached pages.
    """
    if trial.verifiable:
        for offset, buffer in blocks(descriptor, len(place)):
            compare(trial, place.start + offset, buffer[:len(place) - offset])


def speed(trial: Trial, size: int) -> Sample:
    return trial.sample(size / MiB / trial.seconds)


def timed_read(trial: Trial, key: str, size: int, flags: int = 0) -> Sample:
    with contextlib.ExitStack() as files:
        with trial.timed(2 * size):
            descriptor = files.enter_context(opened(trial.path / key, flags))
            read_through(descriptor, size)
        verify(trial, descriptor, range(size))
    return speed(trial, size)


def curl_read(trial: Trial) -> Sample:
    with trial.timed():
        curl(trial.store, [Transfer(SOURCE, Path(os.devnull), upload=False)])
    verify_object(trial, SOURCE)
    return speed(trial, trial.data.size)


def plain_read(trial: Trial) -> Sample:
    return timed_read(trial, SOURCE, trial.data.size) if trial.mount else curl_read(trial)


def direct_read(trial: Trial) -> Sample:
    return timed_read(trial, SOURCE, trial.data.size, os.O_DIRECT)


def through_mapping(descriptor: int, size: int, use: Callable[[int, bytes], object]) -> None:
    """Read through mmap. This runs in a child process, because an I/O error raises SIGBUS."""
    def work() -> None:
        with mmap.mmap(descriptor, size, mmap.MAP_SHARED, mmap.PROT_READ) as mapping:
            for offset in range(0, size, 64 * KiB):  # small, so malloc reuses its pages
                use(offset, mapping[offset:offset + 64 * KiB])

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join()
    if child.exitcode:
        raise WrongData(f"wrong bytes or none in the mapping: status {child.exitcode}")


def mapped_read(trial: Trial) -> Sample:
    size = trial.data.size
    with contextlib.ExitStack() as files:
        with trial.timed(2 * size):
            descriptor = files.enter_context(opened(trial.path / SOURCE))
            through_mapping(descriptor, size, lambda offset, block: None)
        if trial.verifiable:
            through_mapping(descriptor, size, lambda offset, block: compare(trial, offset, block))
    return speed(trial, size)


def verify_object(trial: Trial, key: str) -> None:
    bucket, offset = trial.store.bucket, 0
    body = bucket.s3.get_object(Bucket=bucket.name, Key=trial.store.prefix + key)["Body"]
    while block := body.read(256 * KiB):
        compare(trial, offset, block)
        offset += len(block)
    if offset != trial.data.size:
        raise WrongData(f"an object of {offset:,} bytes")


def write(trial: Trial) -> Sample:
    key, store, source, size = "written", trial.store, trial.data.source, trial.data.size

    def stored() -> bool:
        head = store.bucket.head(store.prefix + key)
        return bool(head and head["ContentLength"] == size)

    try:
        with trial.timed(3 * size):
            if trial.mount:
                run("dd", f"if={source}", f"of={trial.path / key}", "bs=1M", timeout=TIMEOUT)
            else:
                curl(store, [Transfer(key, source, upload=True)])
            trial.stop_when(stored)
        if trial.verifiable:
            verify_object(trial, key)
    finally:
        store.remove(key)
    return speed(trial, size)


def readers(count: int) -> Callable[[Trial], Sample]:
    def measure(trial: Trial) -> Sample:
        def read(number: int) -> int:
            descriptor = files.enter_context(opened(trial.path / f"shards/{number:02}"))
            read_through(descriptor, len(trial.data.shard(number)))
            return descriptor

        with contextlib.ExitStack() as files, ThreadPoolExecutor(count) as threads:
            with trial.timed(2 * trial.data.size):
                descriptors = list(threads.map(read, range(SHARDS)))
            for number, descriptor in enumerate(descriptors):
                verify(trial, descriptor, trial.data.shard(number))
        return speed(trial, trial.data.size)
    return measure


def read_at_random(trial: Trial) -> int:
    """Return the number of reads done before the cut-off. They cover at most 1% of the file."""
    places = range(0, trial.data.size, RANDOM_SIZE)
    offsets = random.Random(0).sample(places, min(RANDOM_READS, len(places) // 100))
    read = []
    with opened(trial.path / SOURCE) as descriptor, trial.timed(trial.data.size):
        deadline = time.perf_counter() + trial.cut_off
        for offset in offsets:
            read.append(os.pread(descriptor, RANDOM_SIZE, offset))
            if time.perf_counter() > deadline:
                break
    for offset, block in zip(offsets, read):
        if len(block) != RANDOM_SIZE:
            raise WrongData(f"a short read at {offset:,}")
        compare(trial, offset, block)
    return len(read)


def random_rate(trial: Trial) -> Sample:
    return trial.sample(read_at_random(trial) / trial.seconds)


def fetched(trial: Trial) -> int:
    relay = trial.store.relay
    by_http = relay.fetched() if relay else trial.counter("http_get_bytes")
    return by_http + trial.counter("rdma_get_bytes")


def read_amplification(trial: Trial) -> Sample:
    before = fetched(trial)
    asked = read_at_random(trial) * RANDOM_SIZE
    return trial.sample((fetched(trial) - before) / asked)


def second_pass(trial: Trial, key: str, size: int) -> Sample:
    before = fetched(trial)
    sample = timed_read(trial, key, size)
    if (again := fetched(trial) - before) > 0.05 * size:
        raise AssertionError(f"the second pass fetched {again:,} bytes from the store")
    return sample


def from_pool(trial: Trial) -> Sample:
    with opened(trial.path / POOL_SIZED) as descriptor:
        read_through(descriptor, trial.data.pool_sized_bytes)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    return second_pass(trial, POOL_SIZED, trial.data.pool_sized_bytes)


def from_disk(trial: Trial) -> Sample:
    assert isinstance(usual := trial.contender.mount, Ours)
    caching = Ours(f"cache_dir={trial.directory / 'cache'},{usual.options}")
    trial.start_mount(caching)
    run(program("s3rdmafs", release=True), "warm", trial.path / SOURCE, timeout=TIMEOUT)
    trial.start_mount(caching)
    return second_pass(trial, SOURCE, trial.data.size)
