"""Workloads on many small files. A slow mount is stopped early, and rated on the part it did."""

import os
import select
import stat
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from datasets import SMALL, TINY, attributes, small_content
from harness import MiB, run
from trial import TIMEOUT, Sample, Trial, WrongData


def until_deadline(names: Iterator[str], deadline: float) -> Iterator[str]:
    """Yield names until the deadline, but always the first."""
    for name in names:
        yield name
        if time.perf_counter() > deadline:
            return


def check_names(found: Sequence[str], expected: Sequence[str]) -> None:
    if sorted(found) != sorted(expected):
        raise WrongData(f"{len(found):,} names that are not the {len(expected):,} stored")


def read_files(directory: Path, names: Sequence[str], threads: int,
               seconds: float = TIMEOUT) -> int:
    """Read and verify the files in this order until the time is up. Return how many were read."""
    queue, deadline = iter(names), time.perf_counter() + seconds

    def read_some(_: int) -> int:
        count = 0
        for count, name in enumerate(until_deadline(queue, deadline), 1):
            with open(f"{directory}/{name}", "rb") as file:
                if file.read() != small_content(name):
                    raise WrongData(f"wrong bytes in {name}")
        return count

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(read_some, range(threads)))


def list_and_read(trial: Trial, directory: Path, expected: Sequence[str],
                  lister: Callable[[Path], list[str]], threads: int, seconds: float) -> Sample:
    with trial.timed():
        names = lister(directory)
        trial.stop()
        listing = trial.file_rate(len(expected))
        done = read_files(directory, names, threads, seconds)
        trial.stop()
    check_names(names, expected)
    whole = trial.file_rate(len(names))

    # A mount that was stopped early has listed all of the files but read only some. So only the
    # part of each figure that the reads caused is scaled up to all files.
    def scaled(of_listing: float | None, of_whole: float | None) -> float | None:
        if of_listing is None or of_whole is None:
            return None
        return of_listing + (of_whole - of_listing) * len(names) / done

    return replace(whole, value=len(names) / (scaled(listing.seconds, whole.seconds) or 0),
                   cost=scaled(listing.cost, whole.cost),
                   requests=scaled(listing.requests, whole.requests))


def in_listing_order(trial: Trial) -> Sample:
    return list_and_read(trial, trial.path / "small", trial.data.names, os.listdir, 1,
                         trial.cut_off)


def create(trial: Trial) -> Sample:
    store, directory, written = trial.store, trial.path / "created", []
    try:
        directory.mkdir()
        with trial.timed():
            for name in until_deadline(iter(trial.data.names), time.perf_counter() + trial.cut_off):
                with open(directory / name, "wb") as file:
                    file.write(small_content(name))
                    if trial.contender.needs_fsync:
                        file.flush()
                        os.fsync(file.fileno())
                written.append(name)
            trial.stop_when(lambda: store.sizes("created") == [SMALL] * len(written))
        for name in written:
            if store.bucket.get(f"{store.prefix}created/{name}") != small_content(name):
                raise WrongData(f"wrong bytes in {name}")
    finally:
        store.remove("created")
    return trial.file_rate(len(written))


def find(trial: Trial) -> Sample:
    """find prints names in bursts. If it is stopped early, its time ends at the last burst."""
    root, output, ended = trial.path / "tree", bytearray(), False
    with trial.timed(), subprocess.Popen(["find", root], stdout=subprocess.PIPE) as process:
        assert process.stdout
        deadline = time.perf_counter() + trial.cut_off
        while not ended:
            timeout = deadline - time.perf_counter() if output else TIMEOUT
            if timeout < 0 or not select.select([process.stdout], [], [], timeout)[0]:
                process.kill()
                break
            output += (burst := os.read(process.stdout.fileno(), MiB))
            ended = not burst
            trial.stop()
    found = output.decode().split("\n")[:-1]
    files = [root / name for name in trial.data.tree]
    expected = {str(path) for path in (root, *files, *(file.parent for file in files))}
    check_names(found, list(expected if ended else expected.intersection(found)))
    return trial.sample(len(found) / trial.seconds)


def long_listing(trial: Trial) -> Sample:
    """A rival that cannot show the stored attributes has to get only names and sizes right."""
    with trial.timed():
        output = run("ls", "-l", trial.path / "owned", env={"TIME_STYLE": "+%s"}, timeout=TIMEOUT)
    rows = [line.split() for line in output.stdout.splitlines()[1:]]
    check_names([row[-1] for row in rows], trial.data.names)
    for mode, _, uid, gid, size, mtime, name in rows:
        stored = attributes(name)
        right = [mode[:10], uid, gid, mtime] == [stat.filemode(stored["mode"]), *(
            str(stored[field]) for field in ("uid", "gid", "mtime"))]
        if int(size) != TINY or trial.contender.keeps_attributes and not right:
            raise WrongData(f"wrong attributes of {name}: {mode} {uid} {gid} {size} {mtime}")
    return trial.file_rate(len(rows))
