"""Workloads on the mount's caches: the buffer pool, and cache_dir with and without passthrough."""

import os
import resource
import shutil
from collections.abc import Callable
from pathlib import Path

from datasets import POOL_SIZED, SOURCE
from harness import program, run
from large_files import opened, read_through, timed_mapping, timed_read
from trial import TIMEOUT, Sample, Trial


def drop_pages(path: Path) -> None:
    with opened(path) as descriptor:
        os.fsync(descriptor)  # the kernel keeps dirty pages
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def read_once(path: Path, size: int) -> None:
    with opened(path) as descriptor:
        read_through(descriptor, size)


def second_pass(trial: Trial, key: str, size: int) -> Sample:
    before = trial.fetched()
    sample = timed_read(trial, trial.path / key, size)
    if (again := trial.fetched() - before) > 0.05 * size:
        raise AssertionError(f"the second pass fetched {again:,} bytes from the store")
    return sample


def from_pool(trial: Trial) -> Sample:
    with opened(trial.path / POOL_SIZED) as descriptor:
        read_through(descriptor, trial.data.pool_sized_bytes)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    return second_pass(trial, POOL_SIZED, trial.data.pool_sized_bytes)


def warm(trial: Trial, options: str) -> None:
    """Fill cache_dir with the source, and remount so that none of it is in the pool."""
    trial.remount_with(options)
    run(program("s3rdmafs", release=True), "warm", trial.path / SOURCE, timeout=TIMEOUT)
    trial.remount_with(options)


def from_cache_dir(trial: Trial) -> Sample:
    warm(trial, f"cache_dir={trial.disk}")
    return second_pass(trial, SOURCE, trial.data.size)


def into_cache_dir(trial: Trial) -> Sample:
    trial.remount_with(f"cache_dir={trial.disk}")
    return timed_read(trial, trial.path / SOURCE, trial.data.size, huge_pages=trial.data.size)


def bytes_from_disks() -> int:
    """What this process and its finished children have read from block devices."""
    return 512 * sum(resource.getrusage(who).ru_inblock
                     for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def from_the_disk_itself(trial: Trial, path: Path, read: Callable[[], Sample]) -> Sample:
    """Time read(), which is the second use of the file, with nothing in the page cache."""
    read_once(path, trial.data.size)
    for file in trial.disk.rglob("*"):
        if file.is_file():
            drop_pages(file)
    before = bytes_from_disks()
    with trial.expecting("passthrough_opens", 1 if trial.mount else 0):
        sample = read()
    if (amount := bytes_from_disks() - before) < 0.95 * trial.data.size:
        raise AssertionError(f"the reader got only {amount:,} bytes from a disk: is --disk on one?")
    return sample


def file_on_disk(trial: Trial) -> Path:
    """The source, either in the cache_dir of a mount that allows passthrough or as a plain file."""
    if not trial.mount:
        return Path(shutil.copy(trial.data.source, trial.disk))
    warm(trial, f"ro,ttl=inf,cache_dir={trial.disk}")
    return trial.path / SOURCE


def passthrough_read(trial: Trial) -> Sample:
    path, size = file_on_disk(trial), trial.data.size
    return from_the_disk_itself(trial, path, lambda: timed_read(trial, path, size, huge_pages=size))


def passthrough_mapping(trial: Trial) -> Sample:
    path, size = file_on_disk(trial), trial.data.size
    return from_the_disk_itself(trial, path, lambda: timed_mapping(trial, path, huge_pages=size))
