"""Workloads that read or write large files from start to end."""

import contextlib
import mmap
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from curl import Transfer, curl
from datasets import SOURCE
from harness import GiB, KiB, MiB, run
from trial import TIMEOUT, Sample, Trial, WrongData


@contextlib.contextmanager
def opened(path: Path, flags: int = 0) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def blocks(descriptor: int, size: int, block: int = MiB) -> Iterator[tuple[int, mmap.mmap]]:
    """Reads as dd does, into one aligned buffer."""
    with mmap.mmap(-1, min(size, block), flags=mmap.MAP_PRIVATE) as buffer:
        for offset in range(0, size, block):
            if os.preadv(descriptor, [buffer], offset) < min(size - offset, block):
                raise WrongData(f"a short read at {offset:,}")
            yield offset, buffer


def read_through(descriptor: int, size: int, block: int = MiB) -> None:
    for _ in blocks(descriptor, size, block):
        pass


def compare(trial: Trial, offset: int, block: bytes) -> None:
    if block != trial.data.content[offset:offset + len(block)]:
        raise WrongData(f"wrong bytes in the {len(block):,} at {offset:,}")


def compare_all(trial: Trial, offset: int, memory: memoryview) -> None:
    for start in range(0, len(memory), MiB):
        compare(trial, offset + start, bytes(memory[start:start + MiB]))


def verify(trial: Trial, descriptor: int, place: range) -> None:
    """Check that the file holds the given byte range of the source.

    Pass the descriptor that was timed, so that this reads with the same flags and sees the same
    cached pages.
    """
    if trial.verifiable:
        for offset, buffer in blocks(descriptor, len(place)):
            compare(trial, place.start + offset, buffer[:len(place) - offset])


def speed(trial: Trial, size: int) -> Sample:
    return trial.sample(size / MiB / trial.seconds, size / GiB)


def timed_read(trial: Trial, path: Path, size: int, flags: int = 0,
               huge_pages: int = 0) -> Sample:
    with contextlib.ExitStack() as files:
        with trial.timed(huge_pages):
            descriptor = files.enter_context(opened(path, flags))
            read_through(descriptor, size)
        verify(trial, descriptor, range(size))
    return speed(trial, size)


def curl_read(trial: Trial) -> Sample:
    with trial.timed():
        curl(trial.store, [Transfer("GET", SOURCE, Path(os.devnull))])
    verify_object(trial, SOURCE, range(trial.data.size))
    return speed(trial, trial.data.size)


def plain_read(trial: Trial) -> Sample:
    if not trial.mount:
        return curl_read(trial)
    return timed_read(trial, trial.path / SOURCE, trial.data.size)


def direct_read(trial: Trial) -> Sample:
    return timed_read(trial, trial.path / SOURCE, trial.data.size, os.O_DIRECT)


def mapped(path: Path, size: int) -> mmap.mmap:
    with opened(path) as descriptor:
        return mmap.mmap(descriptor, size, mmap.MAP_SHARED, mmap.PROT_READ)


def timed_mapping(trial: Trial, path: Path, huge_pages: int = 0) -> Sample:
    size = trial.data.size

    def work() -> memoryview:
        mapping = mapped(path, size)
        for _ in range(0, size, 64 * KiB):  # small, so malloc reuses its pages
            mapping.read(64 * KiB)
        return memoryview(mapping)

    def check(memory: memoryview) -> None:
        if trial.verifiable:
            compare_all(trial, 0, memory)

    trial.timed_in_child(work, check, huge_pages)
    return speed(trial, size)


def mapped_read(trial: Trial) -> Sample:
    return timed_mapping(trial, trial.path / SOURCE)


def readers(threads: int, files: int, block: int = MiB) -> Callable[[Trial], Sample]:
    """The threads share out that many files, which together are as large as the source."""
    def measure(trial: Trial) -> Sample:
        shards = trial.data.shards(files)

        def read(key: str) -> int:
            descriptor = stack.enter_context(opened(trial.path / key))
            read_through(descriptor, len(shards[key]), block)
            return descriptor

        with contextlib.ExitStack() as stack, ThreadPoolExecutor(threads) as pool:
            with trial.timed(trial.data.size if threads > 1 else 0):
                descriptors = list(pool.map(read, shards))
            for descriptor, place in zip(descriptors, shards.values()):
                verify(trial, descriptor, place)
        return speed(trial, trial.data.size)
    return measure


def verify_object(trial: Trial, key: str, place: range) -> None:
    bucket, size = trial.store.bucket, 0
    body = bucket.s3.get_object(Bucket=bucket.name, Key=trial.store.prefix + key)["Body"]
    while block := body.read(256 * KiB):
        compare(trial, place.start + size, block)
        size += len(block)
    if size != len(place):
        raise WrongData(f"an object of {size:,} bytes")


def timed_write(trial: Trial, objects: Mapping[str, range], work: Callable[[], object]) -> Sample:
    """Time work() until the store has the objects, each of which holds a range of the source."""
    store, size = trial.store, trial.data.size

    def stored(key: str) -> bool:
        head = store.bucket.head(store.prefix + key)
        return bool(head and head["ContentLength"] == len(objects[key]))

    try:
        # Each file has write buffers. The gateway also keeps the objects in huge pages.
        with trial.timed(len(objects) * size // 4 + size * (trial.contender.store == "gateway")):
            work()
            trial.stop_when(lambda: all(map(stored, objects)))
        if trial.verifiable:
            for key, place in objects.items():
                verify_object(trial, key, place)
    finally:
        for key in objects:
            store.remove(key)
    return speed(trial, size)


def write(trial: Trial) -> Sample:
    key, source = "written", trial.data.source

    def work() -> None:
        if trial.mount:
            run("dd", f"if={source}", f"of={trial.path / key}", "bs=1M",
                *["conv=fsync"] * trial.contender.needs_fsync, timeout=TIMEOUT)
        else:
            curl(trial.store, [Transfer("PUT", key, source)])

    return timed_write(trial, {key: range(trial.data.size)}, work)


def writers(threads: int, block: int) -> Callable[[Trial], Sample]:
    """Each thread writes and syncs a file of its own. Together they are as large as the source."""
    def measure(trial: Trial) -> Sample:
        objects = {f"written{number}": place
                   for number, place in enumerate(trial.data.shards(threads).values())}
        content = memoryview(trial.data.content)

        def write_one(key: str) -> None:
            place = objects[key]
            with open(trial.path / key, "wb") as file:
                for offset in place[::block]:
                    file.write(content[offset:min(offset + block, place.stop)])
                file.flush()
                os.fsync(file.fileno())

        with ThreadPoolExecutor(threads) as pool:
            return timed_write(trial, objects, lambda: list(pool.map(write_one, objects)))
    return measure
