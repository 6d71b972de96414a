"""Epochs of training: every file of a dataset is read once, in a shuffled order."""

import contextlib
import os
import random
from collections.abc import Iterable
from pathlib import Path

from caches import bytes_from_disks, drop_pages
from contenders import Ours
from datasets import SMALL, small_content
from harness import MiB, run
from small_files import list_and_read, read_files
from trial import TIMEOUT, Sample, Trial

THREADS = 16
# The mount's mem for the second epoch. With the default, its pool would hold the whole dataset.
POOL_MIB = 256


def shuffled(names: Iterable[str], seed: int) -> list[str]:
    order = sorted(names)
    random.Random(seed).shuffle(order)
    return order


def scan(directory: Path) -> list[str]:
    """Find the files folder by folder, as torchvision's ImageFolder does, and shuffle them."""
    return shuffled((f"{os.path.basename(folder)}/{name}"
                     for folder, _, names in os.walk(directory) for name in names), seed=1)


def first(trial: Trial) -> Sample:
    """Only a rival is stopped early, so that our count of requests covers the whole epoch."""
    seconds = TIMEOUT if isinstance(trial.contender.mount, Ours) else 5 * trial.cut_off
    return list_and_read(trial, trial.path / "set", trial.data.training_set, scan, THREADS, seconds)


def after_first_epoch(trial: Trial) -> Path:
    """The dataset, either on a mount that has read it into cache_dir or as plain files."""
    if trial.mount:
        trial.remount_with(f"ttl=inf,mem={POOL_MIB}M,cache_dir={trial.disk}")
        directory = trial.path / "set"
    else:
        directory = trial.disk / "set"
        for name in trial.data.training_set:
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(small_content(name))
    read_files(directory, scan(directory), THREADS)
    return directory


def drop_page_cache(trial: Trial, directory: Path) -> None:
    if trial.mount:
        for name in shuffled(trial.data.training_set, seed=1):
            drop_pages(directory / name)
    run("sync", "--file-system", trial.disk, timeout=TIMEOUT)  # far quicker than an fsync of each
    for file in trial.disk.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            if file.is_file():
                drop_pages(file)


def disk_reads(trial: Trial) -> int:
    """The bytes that we and the daemon have read from block devices."""
    if not trial.mount:
        return bytes_from_disks()
    counters = Path(f"/proc/{trial.mount.pid}/io").read_text()
    return bytes_from_disks() + int(counters.partition("\nread_bytes:")[2].split()[0])


def second(trial: Trial) -> Sample:
    directory, names = after_first_epoch(trial), shuffled(trial.data.training_set, seed=2)
    drop_page_cache(trial, directory)
    before = disk_reads(trial) + trial.fetched()
    with trial.timed():
        done = read_files(directory, names, THREADS)
    uncached = done * SMALL - (POOL_MIB * MiB if trial.mount else 0)
    if (amount := disk_reads(trial) + trial.fetched() - before) < 0.95 * uncached:
        raise AssertionError(f"only {amount:,} bytes came from a disk: is --disk on one?")
    return trial.file_rate(done)
